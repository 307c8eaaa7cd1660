"""Relates covariates to membership without moving the clusters.

With the clusters' parameters held at their estimates, a multinomial logit for the unseen cluster is fitted by maximum
likelihood (Bakk and Kuha, 2018). This is the third step of Vermunt (2010), with each row's own likelihoods in place of
a table of classification errors. The variance has two parts: this step's own, and that which the fit passes on.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from mixtab.analysis.external import External, Terms
from mixtab.analysis.significance import wald_interval
from mixtab.errors import ConvergenceWarning
from mixtab.posterior.separation import UNBOUNDED
from mixtab.posterior.tables import odds_table
from mixtab.results.fit import FitResult

_PRIOR_SD = 2.0  # as for the covariates of a fit
_TRACE_OF_PRIOR_SD = 1e3  # under EM


@dataclass(frozen=True, eq=False)
class MembershipLogit:
    """Log odds by term and cluster, which add up to zero over the clusters."""

    coefficients: np.ndarray
    draws: np.ndarray  # with both parts of the variance
    covariance: np.ndarray  # of the flattened coefficients

    @classmethod
    def fit(cls, external: External, design: np.ndarray, weights: np.ndarray) -> "MembershipLogit":
        """`weights` are the table's own, or zero for a row that does not count."""
        evidence, basis = external.evidence(), helmert(external.fit.k)
        lift = np.kron(np.eye(design.shape[1]), basis)  # from free coordinates to flattened coefficients
        ridge = (_TRACE_OF_PRIOR_SD if external.fit.method == "em" else _PRIOR_SD) ** -2

        def log_shares(free: np.ndarray) -> np.ndarray:
            return log_softmax(design @ free.reshape(-1, len(basis)) @ basis, axis=1)

        def residuals(log_prior: np.ndarray, evidence: np.ndarray) -> np.ndarray:
            return (softmax(log_prior + evidence, axis=-1) - np.exp(log_prior)) @ basis.T

        def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
            log_prior = log_shares(free)
            value = ridge * free @ free / 2 - weights @ logsumexp(log_prior + evidence, axis=1)
            return value, ridge * free - ((design.T * weights) @ residuals(log_prior, evidence)).ravel()

        def information(free: np.ndarray) -> np.ndarray:
            before, after = np.exp(log_prior := log_shares(free)), softmax(log_prior + evidence, axis=1)
            lost = _spread(design, before, weights) - _spread(design, after, weights)
            return lift @ lost @ lift.T + ridge * np.eye(len(free))

        free = minimize(loss, np.zeros(len(lift)), jac=True, hess=information, method="trust-exact").x
        log_prior, inverse = log_shares(free), np.linalg.inv(information(free))
        scores = residuals(log_prior, evidence) * (weights > 0)[:, None]
        own = inverse
        if not external.sampling.is_simple:
            variability = external.sampling.covariance(lambda rows: by_row_product(design[rows], scores[rows]))
            own = inverse @ (variability + ridge * np.eye(len(free))) @ inverse
        # One Newton step from here says where each other value of the fit's parameters would have led.
        gradients = external.over_draws(
            lambda _, each, rows: design[rows].T * weights[rows] @ residuals(log_prior[rows], each)
        )
        passed_on = (gradients - gradients.mean(0)).reshape(len(gradients), -1) @ inverse
        noise = external.fit.posterior.rng(21).multivariate_normal(0 * free, own, len(passed_on), method="eigh")
        shape = (design.shape[1], external.fit.k)
        return cls(
            (free @ lift).reshape(shape),
            ((free + passed_on + noise) @ lift).reshape(-1, *shape),
            lift.T @ (own + passed_on.T @ passed_on / len(passed_on)) @ lift,
        )


def by_row_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each row's outer product, flattened."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def _spread(design: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum over the rows of x x' times the covariance of the clusters' indicators."""
    products = by_row_product(design, chances)
    diagonal = ((design.T * weights) @ products).reshape(design.shape[1], design.shape[1], -1)
    own = np.einsum("abk,kl->akbl", diagonal, np.eye(chances.shape[1])).reshape(products.shape[1], -1)
    return own - (products.T * weights) @ products


def regress(fit: FitResult, df: Any, covariates: Sequence[str], reference: int, prob: float) -> pd.DataFrame:
    external = External.read(fit, df, covariates).of_units()
    weights = external.table.unit_weights * external.complete(external.columns)
    terms = Terms.of(external.columns, weights)
    logit = MembershipLogit.fit(external, terms.matrix, weights)
    for (name, _), slopes in zip(terms.names, logit.coefficients[1:], strict=True):
        if np.ptp(slopes) > UNBOUNDED:
            warnings.warn(
                f"The covariate {name!r} separates clusters perfectly, so its odds ratio has no finite estimate. "
                "Merge its levels, or leave it out.",
                ConvergenceWarning,
                stacklevel=3,
            )
    others = np.delete(np.arange(fit.k), reference)
    wanted = np.kron(terms.to_own_units, np.eye(fit.k)[others] - np.eye(fit.k)[reference])
    mean, sd = wanted @ logit.coefficients.ravel(), np.sqrt(np.abs(np.diag(wanted @ logit.covariance @ wanted.T)))
    figures = {"mean": mean, **wald_interval(mean, sd, prob, external.sampling.degrees_of_freedom)}
    return odds_table(terms.names, fit.clusters[others], figures)
