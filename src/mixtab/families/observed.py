"""What a family may know of its column when it scales its priors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_ROUNDING_SD = 12**-0.5  # in steps
_CROWD = 20  # rows at one value; fewer may be chance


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
    def _tally(self) -> tuple[np.ndarray, np.ndarray]:
        distinct, places = np.unique(self.values, return_inverse=True)
        return distinct, np.bincount(places, self.weights)

    def quantile(self, share: float) -> float:
        distinct, weights = self._tally
        return float(distinct[np.searchsorted(np.cumsum(weights), share * weights.sum())]) if len(distinct) else 0.0

    @cached_property
    def robust_sd(self) -> float:
        """The standard deviation, unless a few extreme values have made that many times too large."""
        return min(self.sd, 2 * (self.quantile(0.95) - self.quantile(0.05)) or self.sd)

    @cached_property
    def resolution(self) -> float:
        """The step from the typical row's value to the next distinct one: 1 for ages in years."""
        steps, weights = np.diff(self._tally[0]), self._tally[1][:-1]
        real = steps > 1e-12 * self.robust_sd  # smaller ones are rounding in the last bits
        if not real.any():
            return self.sd / 100
        return float(np.quantile(steps[real], 0.5, method="inverted_cdf", weights=weights[real]))

    @cached_property
    def step(self) -> float:
        """The resolution, if the values were rounded to it and so repeat; otherwise 0."""
        distinct, weights = self._tally
        if len(distinct) < 2 or weights.sum() < max(_CROWD, 1.5 * len(distinct)):
            return 0.0
        steps = (distinct - self.quantile(0.5)) / self.resolution
        return self.resolution if np.average(np.abs(steps - steps.round()) < 0.01, weights=weights) > 0.95 else 0.0

    @cached_property
    def _peaks(self) -> np.ndarray:
        """The distinct values that hold a crowd of rows, and over twice as many as those a step away on average."""
        distinct, weights = self._tally
        adjacent = np.diff(distinct) < 1.5 * self.resolution
        beside = np.append(weights[1:] * adjacent, 0) + np.append(0, weights[:-1] * adjacent)
        return np.flatnonzero((weights >= max(_CROWD, weights.sum() / 20)) & (beside < 0.92 * weights))

    @property
    def is_coarse(self) -> bool:
        """Whether some group of rows is narrower than the step, so that a density would misstate its probabilities."""
        if not self.step:
            return False
        distinct, weights = self._tally
        # People favour some numbers, which makes peaks too; but those have many rows again two steps away.
        around = np.abs(distinct - distinct[self._peaks, None]) < 2.5 * self.step
        return bool((around @ weights < 2.2 * weights[self._peaks]).any())

    @property
    def has_few_values(self) -> bool:
        """So few that they could be levels."""
        return len(self._tally[0]) <= min(12, self.weights.sum() / 5)

    def narrowest(self, integrated: bool = False) -> float:
        """The smallest standard deviation that a cluster may have.

        Below half a step, a density makes rounded values more than certain; one that is `integrated` over each step
        does not. And a cluster on one crowded value must be wide enough to reach some other rows as well.
        """
        distinct, weights = self._tally
        floor = self.resolution * (_ROUNDING_SD if integrated and self.is_coarse else 0.5)
        for peak in self._peaks if len(distinct) > 1 else ():
            nearest = np.argsort(distances := np.abs(distinct - distinct[peak]))[1:]
            others = np.cumsum(weights[nearest])
            reach = distances[nearest[np.searchsorted(others, min(weights[peak] / 4, others[-1] / 2))]]
            floor = max(floor, min(reach / 4, self.robust_sd / 4))
        return float(floor)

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
