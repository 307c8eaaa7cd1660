"""Directions along which a cluster might divide. Each function projects every row, given the cluster's weights."""

import numpy as np
from numpy.random import Generator

_MOST_WHITENED = 40  # columns at a time; whitening costs their square
_NARROWEST = 1e-5  # of the largest variance; what is narrower is rounding


def wide(points: np.ndarray, weights: np.ndarray, rng: Generator) -> np.ndarray:
    """A random direction, turned some way towards the first principal component."""
    centre, direction = weights @ points / weights.sum(), rng.standard_normal(points.shape[1], np.float32)
    for _ in range(rng.choice([1, 2, 6])):
        direction = (weights * (points @ direction - centre @ direction)) @ points
        direction /= np.linalg.norm(direction) + 1e-30
    return points @ direction


def single_column(points: np.ndarray, weights: np.ndarray, rng: Generator) -> np.ndarray:
    """The widest of a few columns, since some are constant in the cluster."""
    some = points[:, rng.integers(points.shape[1], size=2)]
    return some[:, (weights @ (some - weights @ some / weights.sum()) ** 2).argmax()]


def component(points: np.ndarray, weights: np.ndarray, rng: Generator) -> np.ndarray:
    """Any principal component, most often one of the first few."""
    white = whiten(points, weights, rng)
    return white[:, int((white.shape[1] + 1) ** rng.random()) - 1]


def least_normal(points: np.ndarray, weights: np.ndarray, rng: Generator) -> np.ndarray:
    """A direction, however narrow, in which the rows are far from normal: one unit of FastICA (Hyvärinen, 1999)."""
    white = whiten(points, weights, rng)
    direction = rng.standard_normal(white.shape[1], np.float32)
    for _ in range(20):
        squashed = np.tanh(white @ (direction := direction / (np.linalg.norm(direction) + 1e-30)))
        direction = (weights * squashed) @ white - weights @ (1 - squashed**2) * direction
    return white @ direction


def whiten(points: np.ndarray, weights: np.ndarray, rng: Generator) -> np.ndarray:
    """The principal components, widest first, each with unit variance."""
    points = points[:, rng.permutation(points.shape[1])[:_MOST_WHITENED]]
    centred = points - weights @ points / weights.sum()
    variances, axes = np.linalg.eigh((centred.T * weights) @ centred / weights.sum())
    real = np.flatnonzero(variances >= _NARROWEST * max(variances[-1], 0))[::-1]
    return (centred @ axes[:, real] / np.sqrt(variances[real] + 1e-20)).astype(np.float32)


def upper_group(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows above a cut that starts at the mean and moves towards the gap between two groups."""
    total, weighted = weights.sum(), weights * values
    upper = values > weighted.sum() / total
    for _ in range(2):
        if not 1e-6 < (size := weights @ upper) / total < 1 - 1e-6:
            break
        upper = values > (weighted @ upper / size + weighted @ ~upper / (total - size)) / 2
    return upper
