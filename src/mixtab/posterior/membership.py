"""Who belongs where: memberships, shares, and clusters that hold nobody of their own."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from mixtab.data.table import Table
from mixtab.engine.density import predict
from mixtab.model.model import Model

_SHARE_ROWS = 20_000
_TWIN_OVERLAP = 0.6  # two normals one standard deviation apart overlap by 0.62
_FEW_ROWS = 5


def mean_membership(model: Model, table: Table, points: np.ndarray, cores: int) -> np.ndarray:
    return np.concatenate(predict(model, table, points, lambda p, _: p.membership, cores, log_likelihood=False))


def mean_shares(model: Model, fitted: Table, values: dict[str, np.ndarray]) -> np.ndarray:
    """(draw, cluster). With covariates, the average over the rows, or over a sample of a large table."""
    if "share" in model.of_membership and not model.covariates:
        return values["share"]
    sample = fitted.sample(_SHARE_ROWS, np.random.default_rng(0))
    designs, places = np.unique(model.design(sample), axis=0, return_inverse=True)
    weights = np.bincount(places, sample.unit_weights) / sample.unit_weights.sum()
    step = max(100_000 // (len(designs) * model.k), 1)
    needed = {name: values[name] for name in model.of_membership}
    return np.concatenate(
        [
            weights
            @ model.shares_by_row({name: array[start : start + step] for name, array in needed.items()}, designs)
            for start in range(0, len(values[model.variables[0].name]), step)
        ]
    )


@dataclass(frozen=True)
class RedundantClusters:
    empty: tuple[int, ...]
    twins: tuple[tuple[int, int], ...]

    def __bool__(self) -> bool:
        return bool(self.empty or self.twins)


def find_redundant(
    model: Model, n_rows: float, shares: np.ndarray, membership: np.ndarray, weights: np.ndarray
) -> RedundantClusters:
    """Twins draw on the same rows. An empty cluster is the best for no row, or unsurely for what may be very few.

    `shares` are by draw. An empty cluster drifts from one chance clump of rows to another, so its mean size can be
    large; the draws in between give it away.
    """
    n_known = len(model.encoding.known_clusters)
    weighted, assigned = membership * weights[:, None], membership.argmax(1)
    k, sizes = membership.shape[1], weighted.sum(0)
    sure = np.bincount(assigned, membership.max(1) > 0.9, k)
    few = min(_FEW_ROWS / n_rows, 0.1 / k) * (sure == 0)
    tiny, drifting = sizes / sizes.sum() < few, np.quantile(shares, 0.05, axis=0) < few
    spread = (weighted / np.maximum(sizes, 1e-300)).T
    twins = tuple(
        (a, b)
        for b in range(n_known, k)
        for a in range(b)
        if not (tiny[a] or tiny[b]) and np.minimum(spread[a], spread[b]).sum() > _TWIN_OVERLAP
    )
    unused = tiny | drifting | (np.bincount(assigned, minlength=k) == 0)
    return RedundantClusters(
        tuple(c for c in range(n_known, k) if unused[c] and not any(c in pair for pair in twins)), twins
    )


def best_match(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each cluster of one set of memberships, its counterpart in another."""
    return linear_sum_assignment((first * weights[:, None]).T @ second, maximize=True)[1]


def disagreement(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """The share of rows that two sets of memberships place differently, once their clusters are matched."""
    return float(np.average(np.abs(first - second[:, best_match(first, second, weights)]).sum(1) / 2, weights=weights))
