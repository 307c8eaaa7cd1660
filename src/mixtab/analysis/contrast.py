"""Tests whether an outcome differs between clusters, corrected for classification error.

If the outcome depends on the clustered columns only through the cluster, its expectation in a row is the memberships
times the clusters' means. So least squares on the memberships finds those means: this is the correction of Bolck, Croon
and Hagenaars (2004) with proportional assignment. A label is a set of 0/1 outcomes. With adjusting columns, the
memberships take those into account too, and the columns get one slope for all clusters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from mixtab.analysis.displayed import Displayed, p_text, text_table
from mixtab.analysis.external import External, Terms
from mixtab.analysis.regression import MembershipLogit, by_row_product
from mixtab.analysis.significance import holm, quadratic_p_value, two_sided, wald_interval
from mixtab.data.survey import Sampling
from mixtab.display.blocks import Block, Paragraph
from mixtab.display.wording import counted, listed, short
from mixtab.errors import DataError, SchemaError
from mixtab.posterior.describe import Outcome
from mixtab.results.fit import FitResult


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(Displayed):
    """An outcome across the clusters.

    Attributes
    ----------
    p_value, statistic, df
        The score test that all clusters have the same mean, or the same shares of the levels.
    pairs
        For each pair of clusters and each level, the `difference` of `first` minus `second`, with `sd`, `lower`,
        `upper`, `p_value`, and Holm's `p_adjusted`.
    means
        Each cluster's mean or share, at the means of the adjusting columns.
    rows
        How many rows had the outcome and the adjusting columns.
    """

    outcome: str
    adjust: tuple[str, ...]
    statistic: float
    df: int
    p_value: float
    pairs: pd.DataFrame
    means: pd.DataFrame
    rows: int
    prob: float

    def blocks(self) -> list[Block]:
        adjusted = f", adjusted for {listed(self.adjust)}" if self.adjust else ""
        forms = dict.fromkeys(["mean", "difference", "lower", "upper"], ".4g") | {"p_adjusted": ".3f"}
        hidden = ["sd", "p_value"] + ["level"] * (not self.means["level"].any())
        return [
            Paragraph(f"{short(self.outcome)} by cluster{adjusted}", "title"),
            Paragraph(
                f"Test of any difference: chi-square {self.statistic:.1f} on {counted(self.df, 'degree')} of freedom, "
                f"{p_text(self.p_value)}, from {counted(self.rows, 'row')}."
            ),
            *(text_table(table.drop(columns=hidden, errors="ignore"), forms) for table in (self.means, self.pairs)),
            Paragraph(f"{self.prob:.0%} intervals, corrected for classification error.", "hint"),
        ]


def contrast(fit: FitResult, df: Any, outcome: str, adjust: Sequence[str], prob: float) -> Contrast:
    external = External.read(fit, df, [outcome, *adjust])
    (target, *adjusters), table, k = external.columns, external.table, fit.k
    _require_unseen(fit, target)
    adjustable = external.complete(adjusters)
    used = adjustable & ~np.isnan(target.values) & (table.weights > 0)
    weights = table.weights * used
    if not used.any():
        raise DataError(f"No row has both {outcome!r} and all of {list(adjust)}. Adjust for fewer columns.")
    values, levels = _indicators(target, used)
    others = Terms.of(adjusters, weights).matrix

    if adjusters:
        by_unit = pd.DataFrame(others).where(pd.Series(adjustable), axis=0).groupby(table.unit_of_row).transform("mean")
        design = by_unit.fillna(0.0).to_numpy()
        logit = MembershipLogit.fit(external, design, table.unit_weights * by_unit[0].notna().to_numpy())
        membership = softmax(design @ logit.coefficients + external.evidence(), axis=1)
    else:
        membership = fit.posterior.membership_of(table)
    predictors = np.hstack([membership, others[:, 1:]])
    inverse = np.linalg.pinv((predictors.T * weights) @ predictors, hermitian=True)
    coefficients = inverse @ (predictors.T * weights) @ values
    residuals, influence = (values - predictors @ coefficients) * used[:, None], predictors @ inverse[:, :k]

    def shifts(drawn: np.ndarray, evidence: np.ndarray, rows: slice) -> np.ndarray:
        drawn = softmax(design[rows] @ logit.draws + evidence, axis=-1) if adjusters else drawn
        return (influence[rows].T * weights[rows]) @ drawn @ coefficients[:k]

    passed_on = external.over_draws(shifts)
    passed_on = (passed_on - passed_on.mean(0)).reshape(len(passed_on), -1)
    covariance = external.sampling.covariance(lambda rows: by_row_product(influence[rows], residuals[rows]))
    covariance += passed_on.T @ passed_on / len(passed_on)

    # A cluster in which the outcome was never seen has no mean.
    means = np.where((weights @ membership > 1e-6)[:, None], coefficients[:k], np.nan)
    freedom = external.sampling.degrees_of_freedom
    statistic, df_test = _score_test(membership, others, values, weights, external.sampling)
    return Contrast(
        target.source.name,
        tuple(column.source.name for column in adjusters),
        statistic,
        df_test,
        quadratic_p_value(statistic, df_test, freedom),
        _pairs(fit.clusters, levels, means, covariance, prob, freedom),
        _means(fit.clusters, levels, means, covariance, prob, freedom, target.is_rate),
        round(weights.sum() if external.sampling.are_counts else used.sum()),
        prob,
    )


def _require_unseen(fit: FitResult, target: Outcome) -> None:
    encoding = fit.posterior.model.encoding
    if (name := target.source.name) in [*encoding.inputs, encoding.labels and encoding.labels.name]:
        raise SchemaError(
            f"The fit has used {name!r} to place the rows, so it cannot be an outcome. See fit.coefficients() for a "
            "covariate, or fit again without it."
        )


def _indicators(target: Outcome, used: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """(row, level), and the levels. Of two levels, the second says it all."""
    values = np.where(used, target.values, 0.0)[:, None]
    if not target.source.levels:
        return values, [""]
    codes = np.arange(len(target.source.levels))[len(target.source.levels) == 2 :]
    return 1.0 * (values == codes), [str(target.source.levels[code]) for code in codes]


def _score_test(
    membership: np.ndarray, others: np.ndarray, values: np.ndarray, weights: np.ndarray, sampling: Sampling
) -> tuple[float, int]:
    """If the clusters do not differ, errors in the memberships do not matter; so the fit's uncertainty drops out."""
    both = np.hstack([membership[:, 1:], values])
    left = both - others @ np.linalg.solve((others.T * weights) @ others, (others.T * weights) @ both)
    clusters, residuals = np.hsplit(left * (weights > 0)[:, None], [membership.shape[1] - 1])
    score = ((clusters.T * weights) @ residuals).ravel()
    covariance = sampling.covariance(lambda rows: by_row_product(clusters[rows], residuals[rows]))
    variances, axes = np.linalg.eigh(covariance)
    real = variances > 1e-10 * variances[-1]  # the shares of a label's levels add up to 1
    return float(((score @ axes[:, real]) ** 2 / variances[real]).sum()), int(real.sum())


def _pairs(
    clusters: pd.Index, levels: list[str], means: np.ndarray, covariance: np.ndarray, prob: float, freedom: float
) -> pd.DataFrame:
    first, second = np.array(list(combinations(range(len(clusters)), 2))).T
    wanted = np.kron(np.eye(len(clusters))[first] - np.eye(len(clusters))[second], np.eye(len(levels)))
    difference, sd = (means[first] - means[second]).ravel(), np.sqrt(np.abs(((wanted @ covariance) * wanted).sum(1)))
    with np.errstate(all="ignore"):
        p_values = two_sided(difference / sd, freedom)
    labels = [(clusters[a], clusters[b], level) for a, b in zip(first, second, strict=True) for level in levels]
    return pd.DataFrame(labels, columns=["first", "second", "level"]).assign(
        difference=difference,
        **wald_interval(difference, sd, prob, freedom),
        p_value=p_values,
        p_adjusted=holm(p_values),
    )


def _means(
    clusters: pd.Index,
    levels: list[str],
    means: np.ndarray,
    covariance: np.ndarray,
    prob: float,
    freedom: float,
    is_rate: bool,
) -> pd.DataFrame:
    figures = {"mean": means.ravel(), **wald_interval(means.ravel(), np.sqrt(np.diag(covariance)), prob, freedom)}
    if is_rate:  # the correction can overshoot the range of a share
        figures |= {name: figures[name].clip(0, 1) for name in ("mean", "lower", "upper")}
    labels = [(cluster, level) for cluster in clusters for level in levels]
    return pd.DataFrame(labels, columns=["cluster", "level"]).assign(**figures)
