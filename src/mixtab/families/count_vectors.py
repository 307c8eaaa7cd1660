"""Families for how a row's total is split over several count columns.

The total is conditioned on. Where cells are missing, so is the total of the others.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator

from mixtab.families.base import ExponentialFamily, Tensor, Terms, zero_where_missing
from mixtab.families.blocks import Block
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter, positive, probabilities


def _log_ways(counts: Tensor) -> Tensor:
    return pt.gammaln(counts.sum(-1) + 1) - pt.gammaln(counts + 1).sum(-1)


def _probability_seen(value: Tensor, p: Tensor) -> Tensor:
    missing = pt.isnan(value)
    return pt.switch(missing.any(-1), pt.switch(missing, 0.0, p).sum(-1), 1.0)


class _CountVector(Block, abstract=True):
    support = "count"
    row_probabilities: Any
    """(rng, **parameters) -> the probabilities by which one row is split."""

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        totals = column.weights @ np.nan_to_num(column.values) + 0.5
        return {"p": probabilities(totals / totals.sum(), self.columns)}

    def draw(self, rng: Generator, like: np.ndarray, **parameters: np.ndarray) -> np.ndarray:
        p = self.row_probabilities(rng, **parameters) * ~np.isnan(like) + 1e-300
        return rng.multinomial(np.nansum(like, axis=-1).astype(int), p / p.sum(-1, keepdims=True))

    def fill(self, rng: np.random.Generator, values: np.ndarray, like: np.ndarray, **parameters: Any) -> np.ndarray:
        missing, seen = np.isnan(values), np.nan_to_num(values)
        p = self.row_probabilities(rng, **parameters)
        # The cells seen measure the row's size; another row's total stands in for a prior worth one count.
        exposure = (p * ~missing).sum(-1) + 1 / np.maximum(np.nansum(like, axis=-1), 1)
        size = rng.gamma(seen.sum(-1) + 1, 1 / exposure)
        partial = np.where(missing, rng.poisson(size[..., None] * p), values)
        return np.where(missing.all(-1, keepdims=True), self.draw(rng, like, **parameters), partial)

    def expected(self, p: np.ndarray, **_: np.ndarray) -> np.ndarray:
        return p

    def features(self, values: np.ndarray, levels: tuple) -> np.ndarray:
        totals = values.sum(-1, keepdims=True)
        return values / np.where(totals > 0, totals, np.nan)


class Multinomial(_CountVector, ExponentialFamily):
    """Counts that divide a row's total among several columns.

    Parameters
    ----------
    columns : list of str
        The counts. Their total in each row is taken as given.
    p : Prior, optional
        A Dirichlet prior for the columns' probabilities.

    Examples
    --------
    >>> schema = mt.Schema({"channel": mt.Multinomial(columns=["web", "shop", "phone"])})
    """

    parameter_names = ("p",)

    def terms(self, value: Tensor, p: Tensor) -> Terms:
        counts = zero_where_missing(value)
        return [(counts, pt.log(p)), (_log_ways(counts), 1)]

    def missing_cells_term(self, value: Tensor, most_missing: int, p: Tensor) -> Tensor:
        return -zero_where_missing(value).sum(-1) * pt.log(_probability_seen(value, p))

    def exposure(self, values: np.ndarray) -> np.ndarray:
        return np.nansum(values, axis=-1)

    def row_probabilities(self, rng: Generator, p: np.ndarray) -> np.ndarray:
        return p


class DirichletMultinomial(_CountVector):
    """A multinomial whose probabilities vary from row to row, as Dirichlet(`alpha` x `p`).

    Parameters
    ----------
    columns : list of str
        The counts. Their total in each row is taken as given.
    p, alpha : Prior, optional
        Priors for the mean probabilities and the total concentration.

    Examples
    --------
    >>> schema = mt.Schema({"basket": mt.DirichletMultinomial(columns=["fruit", "meat", "wine"])})
    """

    parameter_names = ("p", "alpha")

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        return super().parameters(column) | {"alpha": positive(20.0, width=2.0, ceiling=1e6)}

    def log_density(self, value: Tensor, p: Tensor, alpha: Tensor) -> Tensor:
        counts, a, total = zero_where_missing(value), alpha[:, None] * p, alpha * _probability_seen(value, p)
        cells = pt.switch(counts > 0, pt.gammaln(counts + a) - pt.gammaln(a), 0.0)
        return cells.sum(-1) + (pt.gammaln(total) - pt.gammaln(total + counts.sum(-1))) + _log_ways(counts)

    def row_probabilities(self, rng: Generator, p: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        masses = rng.gamma(alpha[..., None] * p) + 1e-300
        return masses / masses.sum(-1, keepdims=True)
