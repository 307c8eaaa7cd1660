"""K-means, and how far two partitions agree."""

import numpy as np
from scipy.cluster.vq import vq
from scipy.optimize import linear_sum_assignment

_STARTS, _STEPS = 8, 50


def kmeans(points: np.ndarray, k: int) -> np.ndarray:
    """The best of several seeded starts. SciPy's own loop always takes every step, and fails on few distinct rows."""
    rng = np.random.default_rng(0)
    return min((_descend(points, _spread_centres(points, k, rng)) for _ in range(_STARTS)), key=lambda r: r[0])[1]


def _spread_centres(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """As in k-means++."""
    centres, squares = [points[rng.integers(len(points))]], np.full(len(points), np.inf)
    while len(centres) < k and (squares := np.minimum(squares, ((points - centres[-1]) ** 2).sum(1))).any():
        centres.append(points[rng.choice(len(points), p=squares / squares.sum())])
    return np.array(centres)


def _descend(points: np.ndarray, centres: np.ndarray) -> tuple[float, np.ndarray]:
    previous = None
    for _ in range(_STEPS):
        groups, distances = vq(points, centres, check_finite=False)
        if previous is not None and (groups == previous).all():
            break
        members = (groups == np.unique(groups)[:, None]).astype(points.dtype)
        centres, previous = members @ points / members.sum(1, keepdims=True), groups
    return float(distances @ distances), groups


def crosstab(
    first: np.ndarray, second: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    return np.bincount(first * shape[1] + second, weights, shape[0] * shape[1]).reshape(shape).astype(float)


def matched(groups: np.ndarray, clusters: np.ndarray, k: int) -> np.ndarray:
    """The groups, each renumbered as the cluster that it is most like."""
    return linear_sum_assignment(crosstab(groups, clusters, (k, k)), maximize=True)[1][groups]


def adjusted_rand_index(first: np.ndarray, second: np.ndarray) -> float:
    counts = crosstab(first, second, (first.max() + 1, second.max() + 1))
    both, in_first, in_second, total = (
        np.sum(n * (n - 1)) for n in (counts, counts.sum(1), counts.sum(0), counts.sum())
    )
    chance, most = in_first * in_second / max(total, 1), (in_first + in_second) / 2
    return 1.0 if both == most else float((both - chance) / (most - chance))
