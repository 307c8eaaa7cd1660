"""Shares that add up to a constant."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator

from mixtab.errors import SchemaError
from mixtab.families.base import ExponentialFamily, Tensor, Terms, zero_where_missing
from mixtab.families.blocks import Block
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter, positive, probabilities


class Composition(Block, ExponentialFamily):
    """Dirichlet shares of a whole, with means `p` and precision `alpha`.

    A share of 0 counts as half the smallest share seen in the table, since the density has no value there.

    Parameters
    ----------
    columns
        The parts.
    total
        What they add up to in every row, apart from rounding: 1 by default, or 100 for percentages.

    Examples
    --------
    >>> Composition(["food", "rent", "other"], total=100).total
    100
    """

    support = "non-negative"
    parameter_names = ("p", "alpha")
    option_names = ("columns", "total")
    tolerance = 0.05  # of the total

    def __init__(self, columns: Iterable[str] | None = None, **settings: Any) -> None:
        super().__init__(columns, **settings)
        if not isinstance(self.total, int | float) or not 0 < self.total < np.inf:
            raise SchemaError(f"composition: total={self.total!r} must be a number above 0.")

    @property
    def total(self) -> float:
        return self.options.get("total", 1)

    def objection_to_rows(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        excess = np.nansum(values, axis=1) / self.total - 1
        bad = np.where(np.isnan(values).any(1), excess, np.abs(excess)) > self.tolerance
        found = np.nansum(values[bad.argmax()]) if bad.any() else self.total
        return bad, f"its parts add up to {found:.6g} and not {self.total:g}; correct them, or give the true total="

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        parts = [Observed.of(part / self.total, column.weights) for part in column.values.T]
        means = np.array([part.mean for part in parts]) + 1e-3 / len(parts)
        means /= means.sum()
        precision = max(2 * (means @ (1 - means)) / sum(part.sd**2 for part in parts) - 1, 2.0)
        # A cluster must not collapse onto rows whose rounded shares are all alike.
        ceiling = np.clip(max(part.narrowest() for part in parts) ** -2 / 4, 4 * precision, 1e8)
        return {"p": probabilities(means, self.columns), "alpha": positive(precision, ceiling=ceiling)}

    def constants(self, column: Observed) -> dict[str, np.ndarray]:
        return {"smallest": np.asarray(np.min(column.values, where=column.values > 0, initial=self.total) / 2)}

    def terms(self, value: Tensor, p: Tensor, alpha: Tensor, smallest: Tensor) -> Terms:
        seen, a = 1.0 - pt.isnan(value), alpha[:, None] * p
        log_shares = self._log_shares(value, smallest)[0]
        # The last share follows from the others, so it adds no dimension.
        in_own_units = pt.minimum(seen.sum(-1), len(self.columns) - 1) * np.log(self.total)
        return [
            (log_shares, a),
            (-seen, pt.gammaln(a)),
            (1, pt.gammaln(alpha)),
            (-log_shares.sum(-1) - in_own_units, 1),
        ]

    def missing_cells_term(self, value: Tensor, most_missing: int, p: Tensor, alpha: Tensor, smallest: Tensor) -> Any:
        """The missing parts together are one more part of a Dirichlet, whose size is what the others leave."""
        missing = pt.isnan(value)
        a = pt.switch(missing.any(-1), alpha * pt.switch(missing, p, 0.0).sum(-1), 1.0)
        return (a - 1) * self._log_shares(value, smallest)[1] - pt.gammaln(a)

    def _log_shares(self, value: Tensor, smallest: Tensor) -> tuple[Tensor, Tensor]:
        """Of each part, with 0 for a missing one; and of the missing parts together."""
        missing = pt.isnan(value)
        parts = pt.switch(missing, 0.0, pt.maximum(zero_where_missing(value), smallest))
        left = pt.switch(missing.any(-1), pt.maximum(self.total - parts.sum(-1), smallest), 0.0)
        whole = parts.sum(-1) + left
        return pt.log(pt.switch(missing, 1.0, parts / whole[..., None])), pt.log(pt.switch(left > 0, left / whole, 1.0))

    def draw(self, rng: Generator, like: np.ndarray, p: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return self.fill(rng, np.full(p.shape, np.nan), like, p=p, alpha=alpha)

    def fill(self, rng: Generator, values: np.ndarray, like: np.ndarray, **parameters: Any) -> np.ndarray:
        missing = np.isnan(values)
        masses = (rng.gamma(parameters["alpha"][..., None] * parameters["p"]) + 1e-300) * missing
        left = np.maximum(self.total - np.nansum(values, axis=-1, keepdims=True), 0)
        return np.where(missing, left * (masses / np.maximum(masses.sum(-1, keepdims=True), 1e-300)), values)

    def expected(self, p: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return self.total * p
