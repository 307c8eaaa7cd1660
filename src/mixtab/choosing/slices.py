"""Tells slices of one trait from groups.

Slices describe a trait that many columns share with fewer parameters than regressions need, so they can win on any
criterion. But along the line that joins them the rows form a single bell curve. `white` is from `discriminant.whiten`.
"""

from itertools import combinations

import numpy as np

_ON_A_LINE = 0.7  # of the variance between clusters
# Two equal normal clusters, as far apart as the two halves of a bell curve, have an excess kurtosis of -0.8.
_BELL_SKEWNESS, _BELL_KURTOSIS = 0.4, 0.8
_RIDGE = 0.05


def all_are_slices(white: np.ndarray, weights: np.ndarray, membership: np.ndarray) -> bool:
    if membership.shape[1] == 1 or white.shape[1] < 2:
        return False
    weighted = membership * weights[:, None]
    means = weighted.T @ white / np.sqrt(weighted.sum(0) + 1e-9)[:, None]
    _, spreads, directions = np.linalg.svd(means, full_matrices=False)
    return bool(spreads[0] ** 2 > _ON_A_LINE * (spreads**2).sum()) and _is_bell(white @ directions[0], weights)


def some_pair_are_slices(white: np.ndarray, weights: np.ndarray, membership: np.ndarray) -> bool:
    for first, second in combinations(membership.T * weights + 1e-12, 2):
        both = (first + second) / (first + second).sum()
        centred = white - both @ white
        covariance = (centred.T * both) @ centred + _RIDGE * np.eye(white.shape[1])
        if _is_bell(centred @ np.linalg.solve(covariance, first @ centred), both):
            return True
    return False


def _is_bell(values: np.ndarray, weights: np.ndarray) -> bool:
    centred = values - np.average(values, weights=weights)
    variance, third, fourth = (np.average(centred**power, weights=weights) for power in (2, 3, 4))
    is_symmetric = abs(third) < _BELL_SKEWNESS * variance**1.5
    return bool(is_symmetric and abs(fourth - 3 * variance**2) < _BELL_KURTOSIS * variance**2)
