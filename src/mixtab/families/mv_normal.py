"""A block of correlated normal columns."""

from itertools import combinations
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator

from mixtab.errors import SchemaError
from mixtab.families.base import ExponentialFamily, Tensor, Terms, zero_where_missing
from mixtab.families.blocks import Block
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter, location, spread
from mixtab.families.priors import Prior
from mixtab.families.real import HALF_LOG_2PI, standardising

MAX_COLUMNS = 40
_STRONGEST = 0.9999  # so that a cluster cannot collapse onto a line


class MvNormal(Block, ExponentialFamily):
    """Several columns of numbers, with a full correlation matrix in each cluster.

    Parameters
    ----------
    columns : list of str
        The columns of the block. Its name in the schema is free.
    mu, sigma : Prior, optional
        Priors for the means and the standard deviations.
    partial_corr : Prior, optional
        A prior for each pair's correlation with the columns before its first held fixed. Any values in (-1, 1) make
        a valid matrix. The plain correlations are reported as `corr`.

    Examples
    --------
    >>> schema = mt.Schema({"body": mt.MvNormal(columns=["height", "weight"])})
    """

    parameter_names = ("mu", "sigma", "partial_corr")

    @property
    def _pairs(self) -> tuple[str, ...]:
        return tuple(f"{first} ~ {second}" for first, second in combinations(self.columns, 2))

    def _margins(self, column: Observed) -> list[Observed]:
        return [Observed.of(values, column.weights) for values in column.values.T]

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        if len(self.columns) > MAX_COLUMNS:
            raise SchemaError(f"mv_normal takes up to {MAX_COLUMNS} columns, not {len(self.columns)}; split the block.")
        mean, sd, robust_sd, floor = np.array(
            [(m.mean, m.sd, m.robust_sd, m.narrowest()) for m in self._margins(column)]
        ).T
        prior = Prior.default("TruncatedNormal", mu=0, sigma=(len(self.columns) - 1) ** -0.5, lower=-1, upper=1)
        return {
            "mu": location(mean, sd, self.columns),
            "sigma": spread(robust_sd, floor, self.columns),
            "partial_corr": Parameter(prior, bounds=(-1, 1), floor=-_STRONGEST, ceiling=_STRONGEST, levels=self._pairs),
        }

    def constants(self, column: Observed) -> dict[str, np.ndarray]:
        margins = [standardising(margin) for margin in self._margins(column)]
        return {name: np.array([margin[name] for margin in margins]) for name in margins[0]}

    def _root(self, xp: Any, sigma: Any, partial_corr: Any) -> Any:
        """The Cholesky factor of the covariance, in PyTensor or NumPy."""
        size = len(self.columns)
        pair_at = np.zeros((size, size), int)
        pair_at.T[np.triu_indices(size, 1)] = np.arange(len(self._pairs))
        partial = partial_corr[..., pair_at] * np.tri(size, k=-1)
        log_left = xp.log1p(-partial * partial)
        return sigma[..., None] * (partial + np.eye(size)) * xp.exp((xp.cumsum(log_left, axis=-1) - log_left) / 2)

    def _precision(self, sigma: Tensor, partial_corr: Tensor) -> tuple[Tensor, Tensor]:
        """The inverse of the covariance, and half the log of the covariance's determinant."""
        root, size = self._root(pt, sigma, partial_corr), len(self.columns)
        rows: list[Tensor] = []
        for i, unit in enumerate(np.eye(size)):
            known = (root[:, i, :i, None] * pt.stack(rows, axis=1)).sum(1) if rows else 0.0
            rows.append((unit - known) / root[:, i, i, None])
        inverse, diagonal = pt.stack(rows, axis=1), np.arange(size)
        return (inverse[..., None] * inverse[..., None, :]).sum(1), pt.log(root[:, diagonal, diagonal]).sum(-1)

    def terms(
        self, value: Tensor, mu: Tensor, sigma: Tensor, partial_corr: Tensor, centre: Tensor, unit: Tensor
    ) -> Terms:
        precision, log_scale = self._precision(sigma / unit, partial_corr)
        x, m = zero_where_missing((value - centre) / unit), (mu - centre) / unit
        slope = (precision * m[:, None, :]).sum(-1)
        i, j = np.triu_indices(len(self.columns))
        return [
            (x, slope),
            (x[..., i] * x[..., j] * np.where(i == j, -0.5, -1.0), precision[:, i, j]),
            (1, -log_scale - (m * slope).sum(-1) / 2),
            (-HALF_LOG_2PI * len(self.columns) - pt.switch(pt.isnan(value), 0.0, pt.log(unit)).sum(-1), 1),
        ]

    def missing_cells_term(
        self,
        value: Tensor,
        most_missing: int,
        mu: Tensor,
        sigma: Tensor,
        partial_corr: Tensor,
        centre: Tensor,
        unit: Tensor,
    ) -> Any:
        # Integrating one cell out of a normal is one step of Gaussian elimination on its precision.
        cells = pt.argsort(~pt.isnan(value[:, 0]), axis=-1, kind="stable")[:, :most_missing]
        missing = pt.arange(most_missing) < pt.isnan(value).sum(-1, keepdims=True)
        if most_missing == len(self.columns):  # every cell gets its step, so none needs sorting
            cells, missing = np.arange(most_missing)[None], pt.isnan(value)
        missing, precision = missing.astype("float64"), self._precision(sigma / unit, partial_corr)[0]
        deviation = (zero_where_missing(value - centre) - (mu - centre)) / unit
        pull = missing * (precision[:, cells].swapaxes(0, 1) * deviation[..., None, :]).sum(-1)
        precision = precision[:, cells[:, :, None], cells[:, None, :]].swapaxes(0, 1)
        precision, total = missing[..., None] * precision * missing[..., None, :], 0.0
        for j in range(most_missing):
            pivot = precision[..., 0, 0] + (1 - missing[..., j])
            total += (pull[..., 0] * pull[..., 0] / pivot - pt.log(pivot)) / 2 + HALF_LOG_2PI * missing[..., j]
            ratio = precision[..., 1:, 0] / pivot[..., None]
            pull = pull[..., 1:] - ratio * pull[..., :1]
            precision = precision[..., 1:, 1:] - ratio[..., None] * precision[..., :1, 1:]
        return total

    def _covariance(self, sigma: np.ndarray, partial_corr: np.ndarray) -> np.ndarray:
        root = self._root(np, sigma, partial_corr)
        return root @ root.mT

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, **shape: np.ndarray) -> np.ndarray:
        return mu + (self._root(np, **shape) @ rng.standard_normal((*mu.shape, 1)))[..., 0]

    def fill(self, rng: np.random.Generator, values: np.ndarray, like: np.ndarray, **parameters: Any) -> np.ndarray:
        # A free draw, moved by its regression on the cells seen, is a draw given those cells.
        free, seen = self.draw(rng, like, **parameters), ~np.isnan(values)
        covariance = self._covariance(parameters["sigma"], parameters["partial_corr"])
        among_seen = np.where(seen[..., None] & seen[..., None, :], covariance, np.eye(values.shape[-1]))
        shift = covariance @ np.linalg.solve(among_seen, np.where(seen, values - free, 0.0)[..., None])
        return np.where(seen, values, free + shift[..., 0])

    def expected(self, mu: np.ndarray, **_: np.ndarray) -> np.ndarray:
        return mu

    def reported(self, levels: tuple, **parameters: np.ndarray) -> dict[str, tuple[np.ndarray, tuple[str, ...]]]:
        correlation = self._covariance(np.ones_like(parameters["sigma"]), parameters["partial_corr"])
        return {"corr": (correlation[..., *np.triu_indices(len(self.columns), 1)], self._pairs)}
