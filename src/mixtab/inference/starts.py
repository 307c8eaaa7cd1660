"""Memberships from which to start climbing: fresh ones, and changes to those of a known mode."""

import numpy as np
from numpy.random import Generator

from mixtab.data.embedding import embed
from mixtab.data.encoding import Encoding
from mixtab.data.table import Table


class Starts:
    def __init__(self, encoding: Encoding, table: Table, k: int) -> None:
        self._points, self._weights, self._k = embed(encoding, table), table.weights, k
        self._norms = np.einsum("ij,ij->i", self._points, self._points)
        self._labelled = np.flatnonzero(~np.isnan(table.labels))
        self._labels = table.labels[self._labelled].astype(int)

    def fresh(self, rng: Generator) -> np.ndarray:
        """k-means++ on some of the features, since any of them may be noise; or, now and then, pure chance."""
        if rng.random() < 0.2:
            return self._keeping_labels(rng.dirichlet(np.full(self._k, 0.3), len(self._points)))
        used = np.less(rng.random(self._points.shape[1]), float(rng.choice([0.3, 0.6, 1.0, 1.0])))
        used[rng.integers(len(used))] = True
        points = self._points[:, used]
        norms, distances = np.einsum("ij,ij->i", points, points), np.empty((self._k, len(points)), np.float32)
        for cluster in range(self._k):
            known = self._labelled[self._labels == cluster]
            nearest = np.maximum(distances[:cluster].min(0), 0) if cluster else 1.0
            centre = points[known].mean(0) if len(known) else points[_pick(rng, self._weights * nearest)]
            distances[cluster] = norms - 2 * points @ centre + centre @ centre
        membership = self._keeping_labels(np.eye(self._k)[distances.argmin(0)])
        for _ in range(rng.integers(3)):
            weighted = (membership * self._weights[:, None]).astype(np.float32)
            centres = weighted.T @ points / (weighted.sum(0)[:, None] + 1e-9)
            membership = self._keeping_labels(np.eye(self._k)[((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)])
        return membership

    def split(self, membership: np.ndarray, freed: int, divided: int, rng: Generator) -> np.ndarray:
        """Dissolve one cluster, and use it for one side of another, cut across a direction in which that is wide."""
        membership = _without(membership, freed)
        weights = (membership[:, divided] * self._weights).astype(np.float32) + 1e-12
        centre, direction = (
            weights @ self._points / weights.sum(),
            rng.standard_normal(self._points.shape[1], np.float32),
        )
        for _ in range(rng.choice([1, 2, 6])):
            direction = (weights * (self._points @ direction - centre @ direction)) @ self._points
            direction /= np.linalg.norm(direction) + 1e-30
        side = self._points @ direction > centre @ direction
        membership[side, freed], membership[side, divided] = membership[side, divided], 0.0
        return self._keeping_labels(membership)

    def gather(self, membership: np.ndarray, freed: int, log_likelihood: np.ndarray, rng: Generator) -> np.ndarray:
        """Dissolve one cluster, and start it again round a badly explained row. This finds small clusters."""
        membership, worst_first = _without(membership, freed), np.argsort(log_likelihood)
        count = int(np.exp(rng.uniform(np.log(2), np.log(max(len(membership) / 10, 3)))))
        if rng.random() < 0.3:
            rows = worst_first[:count]
        else:
            seed = self._points[worst_first[int(len(membership) ** rng.random()) - 1]]
            rows = np.argsort(self._norms - 2 * self._points @ seed)[:count]
        membership[rows] = np.eye(self._k)[freed]
        return self._keeping_labels(membership)

    def move_outliers(self, membership: np.ndarray, log_likelihood: np.ndarray, rng: Generator) -> np.ndarray:
        """Hand the worst rows to another cluster. A cluster widens to hold an outlier, and then never lets go."""
        membership, worst = membership.copy(), np.argsort(log_likelihood)[: rng.choice([1, 2, 4, 8, 16, 32])]
        if rng.random() < 0.5:
            membership[worst] = np.eye(self._k)[rng.integers(self._k)]
        else:
            membership[worst] = 0.0
        return self._keeping_labels(membership)

    def _keeping_labels(self, membership: np.ndarray) -> np.ndarray:
        membership[self._labelled] = np.eye(self._k)[self._labels]
        return membership


def _without(membership: np.ndarray, cluster: int) -> np.ndarray:
    rest = membership + 1e-200
    rest[:, cluster] = 0.0
    return rest / (rest @ np.ones(rest.shape[1]))[:, None]


def _pick(rng: Generator, weights: np.ndarray) -> int:
    cumulative = np.cumsum(weights + 1e-12)
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))
