"""Wild cells: a few values, such as typing errors, that lie far beyond all others of their column.

No family describes them, and one is enough to take over a cluster or the choice of K. So they are set aside: they say
nothing of their row's cluster, the row's other cells count as usual, and the diagnostics name them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

_FEWEST_ROWS = 20
_FEW, _FEW_SHARE, _GAP = 4, 0.001, 3.0  # so few values are wild if this many times as far out as any other
_SOME_SHARE, _HUGE_GAP = 0.02, 100.0
_TAIL_ROWS = 20
_TAIL_GAPS = 8.0  # a power-law tail leaves so wide a gap about once in a thousand columns


@dataclass(frozen=True)
class Fences:
    """Values beyond these are wild."""

    lower: float
    upper: float
    centre: float
    share: float  # of the fitted rows that were beyond them

    def excludes(self, values: np.ndarray, zero_is_usual: bool = False) -> np.ndarray:
        return ((values < self.lower) | (values > self.upper)) & ~(zero_is_usual & (values == 0))

    def log_density(self, values: Any, xp: Any = np) -> Any:
        """A heavy tail that all clusters share, so that a wild row still scores as unlikely."""
        reach = min(self.upper - self.centre, self.centre - self.lower)
        return np.log(self.share * reach) - 2 * xp.log(xp.abs(values - self.centre))


def find_fences(values: np.ndarray, weights: np.ndarray, on_log_scale: bool = False) -> Fences | None:
    """None if no value is wild. `on_log_scale` also looks for amounts that are absurdly close to zero."""
    seen = ~np.isnan(values) & (weights > 0)
    if on_log_scale:
        seen &= values > 0
    values, weights = values[seen], weights[seen]
    if weights.sum() < _FEWEST_ROWS:
        return None
    distinct, places = np.unique(values, return_inverse=True)
    weights = np.bincount(places, weights)
    centre = distinct[np.searchsorted(np.cumsum(weights), weights.sum() / 2)]
    reach = _reach(distinct - centre, weights)
    lower, upper = centre - reach, centre + reach
    if on_log_scale:
        usual = distinct <= upper
        lower = max(lower, centre * np.exp(-_reach(np.log(distinct[usual] / centre), weights[usual])))
    beyond = (distinct < lower) | (distinct > upper)
    if not beyond.any():
        return None
    return Fences(float(lower), float(upper), float(centre), float(weights[beyond].sum() / weights.sum()))


def _reach(deviations: np.ndarray, weights: np.ndarray) -> float:
    """The distance from the median beyond which the sorted, distinct values are wild; infinite if none is."""
    if len(deviations) < 3:
        return np.inf
    # Without this margin, a 4 among rare counts of 0 and 1 would be four times as far out as any other.
    margin = 2 * np.quantile(np.diff(deviations), 0.25, method="lower")
    order, total = np.argsort(-np.abs(deviations), kind="stable"), weights.sum()
    logs, further = np.log(np.abs(deviations[order]) + margin), np.cumsum(weights[order])
    gaps, most = -np.diff(logs), max(_SOME_SHARE * total, 1.5)
    needed = np.log(np.where(further[:-1] <= max(_FEW, _FEW_SHARE * total), _GAP, _HUGE_GAP))
    for last in np.flatnonzero((gaps > needed) & (further[:-1] <= most))[::-1]:
        # Hill's estimate of how heavy the tail is, from the rows that come next.
        ranks = further[last] + np.arange(0.5, min(_TAIL_ROWS, total / 4))
        tail = logs[np.searchsorted(further, ranks)]
        if gaps[last] > _TAIL_GAPS * (tail - tail[-1]).mean():
            return float(np.exp(logs[last + 1] + min(gaps[last] / 2, np.log(10))))
    return np.inf
