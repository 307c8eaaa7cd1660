"""What a family may know of its column when it scales its priors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Observed:
    """A column's values, without the missing ones, and their row weights. Labels come as codes from 0."""

    values: np.ndarray
    weights: np.ndarray
    levels: tuple = ()

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, levels: tuple = ()) -> "Observed":
        seen = ~np.isnan(values).reshape(len(values), -1).all(1) & (weights > 0)
        return cls(values[seen], weights[seen], levels)

    @cached_property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights)) if len(self.values) else 0.0

    @cached_property
    def sd(self) -> float:
        """The standard deviation, or a stand-in of the right size if the values are all alike."""
        if len(self.values) == 0 or np.ptp(self.values) == 0:
            return abs(self.mean) or 1.0
        return float(np.sqrt(np.average((self.values - self.mean) ** 2, weights=self.weights)))

    @cached_property
    def resolution(self) -> float:
        """The usual step between neighbouring distinct values: 1 for ages in years."""
        steps = np.diff(np.unique(self.values))
        steps = steps[steps > 1e-12 * self.sd]  # smaller ones are rounding in the last bits
        return float(np.quantile(steps, 0.5, method="lower")) if len(steps) else self.sd / 100

    @property
    def frequencies(self) -> np.ndarray:
        """Each level's share of the rows, smoothed so that none is zero."""
        counts = np.bincount(self.values.astype(int), self.weights, len(self.levels)) + 0.5
        return counts / counts.sum()

    @property
    def positive(self) -> "Observed":
        keep = self.values > 0
        return Observed(self.values[keep], self.weights[keep])

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Observed":
        return Observed.of(function(self.values), self.weights) if len(self.values) else self
