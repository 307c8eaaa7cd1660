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
        """The step from the typical row's value to the next distinct one: 1 for ages in years."""
        distinct, places = np.unique(self.values, return_inverse=True)
        steps, weights = np.diff(distinct), np.bincount(places, self.weights)[:-1]
        real = steps > 1e-12 * self.sd  # smaller ones are rounding in the last bits
        if not real.any():
            return self.sd / 100
        return float(np.quantile(steps[real], 0.5, method="inverted_cdf", weights=weights[real]))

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
