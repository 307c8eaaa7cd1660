"""Memberships from which to start climbing: fresh ones, and changes to those of a known mode."""

from collections.abc import Callable
from functools import partial
from itertools import cycle, islice

import numpy as np
import pandas as pd
from numpy.random import Generator

from mixtab.data.embedding import embed, measurements
from mixtab.data.table import Table
from mixtab.inference import directions
from mixtab.model.model import Model

type Start = Callable[[Generator], np.ndarray]
type Projection = Callable[[np.ndarray, Generator], np.ndarray]


class Starts:
    """Every start is a (row, cluster) array, in which rows with known labels keep them."""

    def __init__(self, model: Model, table: Table) -> None:
        self._points, self._weights, self._k = _by_unit(embed(model.encoding, table), table), table.weights, model.k
        self._norms = np.einsum("ij,ij->i", self._points, self._points)
        self._labelled = np.flatnonzero(~np.isnan(table.labels))
        self._labels = table.labels[self._labelled].astype(int)
        self._wide: Projection = partial(directions.wide, self._points)
        self._column: Projection = partial(directions.single_column, self._points)
        # Where a model allows for correlation, the widest direction is often one that all clusters share.
        self._hidden: list[Projection] = []
        if has_dependence(model) and (numbers := measurements(model.encoding, table)).shape[1] > 1:
            self._numbers = numbers = _by_unit(numbers, table)
            self._hidden = [partial(directions.least_normal, numbers), partial(directions.component, numbers)]

    def fresh(self, count: int) -> list[Start]:
        """A mix of kinds, since each finds modes that the others miss."""
        kinds: list[Start] = [self._k_means, partial(self._divide, [self._column]), self._k_means, self._random]
        if self._hidden:
            divide = partial(self._divide, self._hidden)
            kinds = [divide, self._whitened_k_means, partial(self._divide, [*self._hidden, self._wide]), divide, *kinds]
        else:
            kinds += [self._k_means, partial(self._divide, [self._column, self._wide])]
        return list(islice(cycle(kinds), count))

    def _random(self, rng: Generator) -> np.ndarray:
        return self._keeping_labels(rng.dirichlet(np.full(self._k, 0.3), len(self._points)))

    def _k_means(self, rng: Generator) -> np.ndarray:
        """On some of the features, since any of them may be noise."""
        used = np.less(rng.random(self._points.shape[1]), float(rng.choice([0.3, 0.6, 1.0, 1.0])))
        used[rng.integers(len(used))] = True
        return self._lloyd(self._points[:, used], int(rng.integers(3)), rng)

    def _whitened_k_means(self, rng: Generator) -> np.ndarray:
        return self._lloyd(directions.whiten(self._numbers, self._weights, rng), 10, rng)

    def _lloyd(self, points: np.ndarray, steps: int, rng: Generator) -> np.ndarray:
        """k-means++, and some steps of k-means."""
        norms, distances = np.einsum("ij,ij->i", points, points), np.empty((self._k, len(points)), np.float32)
        for cluster in range(self._k):
            known = self._labelled[self._labels == cluster]
            nearest = np.maximum(distances[:cluster].min(0), 0) if cluster else 1.0
            centre = points[known].mean(0) if len(known) else points[_pick(rng, self._weights * nearest)]
            distances[cluster] = norms - 2 * points @ centre + centre @ centre
        membership = self._keeping_labels(np.eye(self._k)[distances.argmin(0)])
        for _ in range(steps):
            weighted = (membership * self._weights[:, None]).astype(np.float32)
            centres = weighted.T @ points / (weighted.sum(0)[:, None] + 1e-9)
            membership = self._keeping_labels(np.eye(self._k)[((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)])
        return membership

    def _divide(self, projections: list[Projection], rng: Generator) -> np.ndarray:
        """From a single cluster, cut one in two until there are enough."""
        membership = np.zeros((len(self._points), self._k))
        membership[:, 0] = 1.0
        for new in range(1, self._k):
            self._cut(membership, _pick(rng, (self._weights @ membership[:, :new]) ** 2), new, projections, rng)
        return self._keeping_labels(membership)

    def _cut(self, membership: np.ndarray, old: int, new: int, projections: list[Projection], rng: Generator) -> None:
        weights = (membership[:, old] * self._weights).astype(np.float32) + 1e-12
        side = directions.upper_group(projections[rng.integers(len(projections))](weights, rng), weights)
        membership[side, new], membership[side, old] = membership[side, old], 0.0

    def split(self, membership: np.ndarray, freed: int, divided: int, rng: Generator) -> np.ndarray:
        """Dissolve one cluster, and use it for one side of another."""
        membership = _without(membership, freed)
        self._cut(membership, divided, freed, [*self._hidden * 3, *[self._wide] * 3, self._column], rng)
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


def _by_unit(points: np.ndarray, table: Table) -> np.ndarray:
    """Every row at the mean of its unit, so that a start never divides one."""
    if table.units is None:
        return points
    return pd.DataFrame(points).groupby(table.unit_of_row).transform("mean").to_numpy(np.float32)


def _without(membership: np.ndarray, cluster: int) -> np.ndarray:
    rest = membership + 1e-200
    rest[:, cluster] = 0.0
    return rest / (rest @ np.ones(rest.shape[1]))[:, None]


def _pick(rng: Generator, weights: np.ndarray) -> int:
    cumulative = np.cumsum(weights + 1e-12)
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))


def has_dependence(model: Model) -> bool:
    """Whether the model lets columns be correlated within a cluster."""
    return model.has_dependence or any(
        c.family.is_vector and c.family.support == "real" for c in model.encoding.columns
    )
