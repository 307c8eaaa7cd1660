"""Finds the dependence within K clusters, together with the clusters.

A table is described in three ways: with independent columns; with regressions among them, and spreads that the
clusters share; and with regressions, and each cluster's own spreads. Each can be misled. Independent columns make
clusters out of correlation, shared spreads make them out of outliers, and free spreads out of curvature. They are seldom
misled alike, so the clusters kept are those on which two descriptions agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import entr

from mixtab.choosing.structure import Structure, Terms, find_structure, with_structure
from mixtab.data.dataset import Dataset
from mixtab.data.table import is_missing
from mixtab.inference.job import Job
from mixtab.inference.search import Search, climb_from
from mixtab.model.model import Model
from mixtab.posterior.criteria import Pointwise
from mixtab.posterior.membership import mean_membership

_MOST_ROWS = 5_000
_AGREE = 0.4  # in adjusted Rand index
_REFINEMENTS = 2


@dataclass(frozen=True, eq=False)
class Description:
    """A model at its best mode."""

    model: Model
    point: np.ndarray
    membership: np.ndarray
    bic: Pointwise  # each row's log-likelihood less its part of the BIC's penalty, so higher is better
    structure: Structure

    @property
    def weights(self) -> np.ndarray:
        return self.bic.weights

    @property
    def entropy(self) -> float:
        """Relative: 1 where every row is sure of its cluster, and 0 where the rows say nothing of it."""
        before = entr(np.average(self.membership, 0, self.weights)).sum()
        return float(1 - np.average(entr(self.membership).sum(1), weights=self.weights) / before) if before > 1e-9 else 1.0

    def agreement(self, other: "Description") -> float:
        """The adjusted Rand index of the two partitions, under the rows' weights."""
        k = self.model.k
        cells = np.bincount(self.membership.argmax(1) * k + other.membership.argmax(1), self.weights, k * k).reshape(k, k)
        both, first, second = ((part**2).sum() / cells.sum() ** 2 for part in (cells, cells.sum(1), cells.sum(0)))
        return float((both - first * second + 1e-9) / ((first + second) / 2 - first * second + 1e-9))


@dataclass(frozen=True, eq=False)
class Descriptions:
    """Where no dependence is found, all three are the same."""

    independent: Description
    shared: Description
    free: Description

    @property
    def dependent(self) -> Description:
        return max(self.free, self.shared, key=lambda description: description.bic.total)

    @cached_property
    def _best_pair(self) -> tuple[float, Description]:
        return max(
            (self.free.agreement(self.shared), self.dependent),
            (self.independent.agreement(self.free), self.free),
            (self.independent.agreement(self.shared), self.shared),
            key=lambda pair: pair[0],
        )

    @property
    def agreement(self) -> float:
        return self._best_pair[0]

    @property
    def chosen(self) -> Description:
        """The better of the two that agree most. If none do, the dependence misleads, and is left out."""
        if self.agreement < _AGREE or self.free is self.independent:
            return self.independent
        if self.free.agreement(self.shared) > self.agreement - 0.05:
            return self.dependent
        return self._best_pair[1]


class DependenceFinder:
    """For one table. A large one is judged on a sample, which is the same for every K."""

    def __init__(self, model: Model, data: Dataset, cores: int) -> None:
        self._model, self._data, self._cores, self._sample = model, data, cores, data
        if (table := data.table.sample(_MOST_ROWS, np.random.default_rng(0))) is not data.table:
            self._sample = Dataset.of(table, data.weights_are)
        table = self._sample.table
        self._scales_from = data.table if any(is_missing(v).all() for v in table.values.values()) else table

    @cached_property
    def _terms(self) -> Terms:
        return Terms.of(self._model, self._sample.table)

    def describe(self, k: int, known: np.ndarray | None = None) -> Descriptions:
        """`known` is a point near the best mode of the model as it stands, if it has been fitted already."""
        model = replace(self._model, k=k)
        if known is None:
            independent = self._searched(model, {}, [])
        else:
            independent = self._climbed(model, {}, mean_membership(model, self._sample.table, known[None], 1))
        if not (structure := find_structure(self._terms, independent.membership)):
            return Descriptions(independent, independent, independent)
        shared = self._with_dependence(model, structure, [independent.membership], share_spreads=True)
        if shared.model.size == self._related(model, shared.structure, False).size:  # there are no spreads to share
            return Descriptions(independent, shared, shared)
        starts = [independent.membership, shared.membership]
        return Descriptions(independent, shared, self._with_dependence(model, structure, starts, share_spreads=False))

    def model_and_start(self, description: Description) -> tuple[Model, np.ndarray]:
        """For the whole table: the model, and memberships from which to climb to the same mode."""
        model, table = description.model, self._data.table
        if self._sample is self._data:
            return model, description.membership
        start = mean_membership(model, table, description.point[None], self._cores)
        return Model.resolve(model.encoding, table, model.k, model.concentration, model.membership), start

    def _with_dependence(
        self, model: Model, structure: Structure, starts: Sequence[np.ndarray], share_spreads: bool
    ) -> Description:
        """Other clusters call for other parents, so the two are found by turns."""
        best = self._searched(self._related(model, structure, share_spreads), structure, starts)
        for _ in range(_REFINEMENTS):
            if (structure := find_structure(self._terms, best.membership)) == best.structure:
                break
            refined = self._climbed(self._related(model, structure, share_spreads), structure, best.membership)
            if refined.bic.total <= best.bic.total:
                break
            best = refined
        return best

    def _related(self, model: Model, structure: Structure, share_spreads: bool) -> Model:
        return with_structure(model, self._scales_from, structure, share_spreads)

    def _job(self, model: Model, starts: Sequence[np.ndarray] = ()) -> Job:
        return Job(model, self._sample, np.random.default_rng(0), self._cores, memberships=tuple(starts), short_search=True)

    def _searched(self, model: Model, structure: Structure, starts: Sequence[np.ndarray]) -> Description:
        mode = Search(job := self._job(model, starts)).run()[0][0]
        return self._described(job, structure, mode.point, mode.discount)

    def _climbed(self, model: Model, structure: Structure, start: np.ndarray) -> Description:
        (summit,) = climb_from(job := self._job(model), [start])
        return self._described(job, structure, summit.point, summit.discount)

    def _described(self, job: Job, structure: Structure, point: np.ndarray, discount: float) -> Description:
        log_likelihood, membership = job.density.evaluator().predict(point)
        n_rows, weights = self._sample.n_observations, self._sample.table.unit_weights
        by_row = log_likelihood - (discount + job.model.size * np.log(n_rows) / 2) / n_rows
        return Description(job.model, point, membership, Pointwise(by_row, 0 * by_row, weights, 1), structure)
