"""Which cluster of one K carries on as which of the next."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from mixtab.posterior.draws import evenly
from mixtab.posterior.membership import mean_membership
from mixtab.posterior.posterior import Posterior

_ROWS, _DRAWS = 2_000, 10  # enough to match clusters, and next to no time


def inherited_hues(posteriors: Sequence[Posterior]) -> list[list[int]]:
    """For fits of rising K, each cluster's place in the palette. Of two that split, the larger keeps the colour."""
    weights = posteriors[0].counted_weights
    rows = evenly(len(weights), _ROWS)
    memberships = [_rough_membership(posterior, rows) for posterior in posteriors]
    hues = [list(range(memberships[0].shape[1]))]
    for before, after in pairwise(memberships):
        parents, heirs = linear_sum_assignment((before * weights[rows, None]).T @ after, maximize=True)
        kept = {heir: hues[-1][parent] for parent, heir in zip(parents, heirs, strict=True)}
        unused = count(len(kept))
        hues.append([kept[cluster] if cluster in kept else next(unused) for cluster in range(after.shape[1])])
    return hues


def _rough_membership(posterior: Posterior, rows: np.ndarray) -> np.ndarray:
    points = posterior.draws.flat[evenly(len(posterior.draws.flat), _DRAWS)]
    return mean_membership(posterior.model, posterior.data.distinct.take(rows), points, 1)


def crosstab(
    first: np.ndarray, second: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """The rows in each pair of groups, for two divisions of the same rows."""
    return np.bincount(first * shape[1] + second, weights, shape[0] * shape[1]).reshape(shape).astype(float)


def numbered_like(posterior: Posterior, earlier: Posterior) -> Posterior:
    """A new fit of the same model, with the numbers that its clusters had in the earlier one."""
    overlap = (earlier.membership * earlier.counted_weights[:, None]).T @ posterior.membership
    order, draws = linear_sum_assignment(overlap, maximize=True)[1], posterior.draws
    if (order == np.arange(len(order))).all():
        return posterior
    points = posterior.model.permute(draws.flat, np.tile(order, (len(draws.flat), 1))).reshape(draws.points.shape)
    return replace(posterior, draws=replace(draws, points=points, mixing=None))
