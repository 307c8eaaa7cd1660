"""Starts for a model with dependence, from normal clusters that share one covariance.

That model's EM steps have a closed form, so dozens of starts cost less than one climb of the real model. It finds
clusters that lie side by side along a narrow direction, which any search by distance would miss.
"""

import numpy as np
from scipy.special import softmax

from mixtab.choosing.structure import Terms

_STEPS = 30
_MOST_TERMS = 80
_LABEL_NOISE = 0.3  # of a term's variance, so that no cluster gains by holding one level alone
_LEAST_NOISE = 1e-3
_OUTLIER = 4.0  # standard deviations
_SMALLEST = 0.1  # of the average cluster; a smaller one is a clump of outliers
_ALIKE = 1.0  # in log-likelihood


def whiten(terms: Terms) -> np.ndarray:
    """The terms, turned and scaled so that each has a variance of 1 less that of the noise allowed for."""
    used = np.argsort(terms.is_label, kind="stable")[:_MOST_TERMS]
    values, seen, weights = terms.values[:, used], terms.seen[:, used], terms.weights / terms.weights.sum()
    noise = np.diag(np.where(terms.is_label[used], _LABEL_NOISE, _LEAST_NOISE))
    for _ in range(8 * (not seen.all())):  # a gap at its column's mean would be an outlier among correlated columns
        precision = np.linalg.inv((values.T * weights) @ values + noise)
        values = np.where(seen, values, values - 0.7 * values @ precision / np.diag(precision))
    for _ in range(2):
        values = values - weights @ values
        variances, axes = np.linalg.eigh((values.T * weights) @ values + noise)
        values = np.clip(values @ axes / np.sqrt(variances), -_OUTLIER, _OUTLIER)
        noise = (axes.T @ noise @ axes) / np.sqrt(np.outer(variances, variances))
    return values - weights @ values


def best_memberships(white: np.ndarray, weights: np.ndarray, starts: np.ndarray, count: int) -> list[np.ndarray]:
    """The best few unlike results of EM from all `starts`, which are (start, row, cluster), at once."""
    membership, shares = np.ascontiguousarray(starts.mT, np.float32), weights / weights.sum()
    points, weighted = white.T.astype(np.float32), (white * shares[:, None]).astype(np.float32)
    for _ in range(_STEPS):
        sizes = membership @ shares + 1e-9
        means = membership @ weighted / sizes[..., None]
        within = np.eye(len(points)) * 1.001 - (means.mT * sizes[:, None]) @ means
        slopes = np.linalg.solve(within, means.mT).mT
        scores = slopes.astype(np.float32) @ points
        scores += (np.log(sizes) - (slopes * means).sum(-1) / 2)[..., None].astype(np.float32)
        membership = softmax(scores, axis=1)
    entropy = -(membership * np.log(membership + 1e-30)).sum(1) @ shares
    heights = weights.sum() * (entropy + (sizes * np.log(sizes)).sum(1) - np.linalg.slogdet(within)[1] / 2)
    kept: list[int] = []
    for start in np.argsort(-heights):
        if sizes[start].min() * sizes.shape[1] > _SMALLEST and all(heights[k] - heights[start] > _ALIKE for k in kept):
            kept.append(int(start))
    return [membership[start].T.astype(float) for start in kept[:count]]
