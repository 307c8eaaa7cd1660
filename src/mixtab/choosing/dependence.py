"""Finds the dependence within K clusters, together with the clusters.

A table is described in three ways: with independent columns; with regressions among them, and spreads that the
clusters share; and with regressions, and each cluster's own spreads. Each can be misled. Independent columns make
clusters out of correlation, shared spreads make them out of outliers, and free spreads out of curvature. They are
seldom misled alike, so the clusters kept are those on which two descriptions agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import entr

from mixtab.choosing.discriminant import best_memberships, whiten
from mixtab.choosing.slices import all_are_slices, some_pair_are_slices
from mixtab.choosing.structure import Structure, Terms, find_structure, unequal_slopes, with_options, with_structure
from mixtab.data.dataset import Dataset
from mixtab.data.table import is_missing
from mixtab.inference.climb import Climber, Mode
from mixtab.inference.job import Job
from mixtab.inference.search import Search
from mixtab.inference.spurious import SpuriousGains
from mixtab.inference.starts import Starts
from mixtab.model.model import Model
from mixtab.posterior.criteria import Pointwise
from mixtab.posterior.membership import mean_membership
from mixtab.threads import thread_map

_MOST_ROWS = 5_000
_AGREE, _OVERRULE, _SAME = 0.4, 0.7, 0.9  # in adjusted Rand index
_CLIMBS = 2
_FAR = 12.0  # in any unconstrained coordinate
_REFINEMENTS = 2


@dataclass(frozen=True, eq=False)
class Description:
    """A model at its best mode."""

    model: Model
    point: np.ndarray
    membership: np.ndarray
    bic: Pointwise  # each row's log-likelihood less its part of the BIC's penalty, so higher is better
    structure: Structure
    white: np.ndarray  # the rows, whitened

    @property
    def weights(self) -> np.ndarray:
        return self.bic.data.table.unit_weights

    @cached_property
    def entropy(self) -> float:
        """Relative: 1 where every row is sure of its cluster, and 0 where the rows say nothing of it."""
        before = entr(np.average(self.membership, 0, self.weights)).sum()
        return (
            float(1 - np.average(entr(self.membership).sum(1), weights=self.weights) / before) if before > 1e-9 else 1.0
        )

    @cached_property
    def are_slices(self) -> bool:
        return all_are_slices(self.white, self.bic.data.table.weights, self.membership)

    @property
    def has_slices(self) -> bool:
        return some_pair_are_slices(self.white, self.bic.data.table.weights, self.membership)

    @property
    def n_links(self) -> int:
        return sum(map(len, self.structure.values()))

    @cached_property
    def score(self) -> Pointwise:
        """The extended BIC, which also charges each parent for having been picked from among all columns."""
        charge = self.n_links * np.log(len(self.model.columns)) / self.weights.sum()
        return replace(self.bic, elpd=self.bic.elpd - charge)

    def agreement(self, other: "Description") -> float:
        return agreement(self.membership, other.membership, self.weights)


def agreement(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """The adjusted Rand index of two sets of memberships, for rows with weights."""
    k = first.shape[1]
    cells = np.bincount(first.argmax(1) * k + second.argmax(1), weights, k * k).reshape(k, k)
    both, one, other = ((part**2).sum() / cells.sum() ** 2 for part in (cells, cells.sum(1), cells.sum(0)))
    return float((both - one * other + 1e-9) / ((one + other) / 2 - one * other + 1e-9))


@dataclass(frozen=True, eq=False)
class Descriptions:
    """Where no dependence is found, all three are the same."""

    independent: Description
    shared: Description
    free: Description

    @property
    def dependent(self) -> Description:
        return max(self.free, self.shared, key=_by_bic)

    @property
    def agreement(self) -> float:
        """Between the two that agree most."""
        return max(self.free.agreement(self.shared), *map(self.independent.agreement, (self.free, self.shared)))

    @cached_property
    def chosen(self) -> Description:
        """The two with dependence have their regressions in common, so they must agree closely to be believed.

        If neither is confirmed by the other or by the independent one, the dependence misleads, and is left out.
        """
        if self.free.agreement(self.shared) >= _OVERRULE:
            return self.dependent
        nearer = max(self.free, self.shared, key=self.independent.agreement)
        return nearer if self.independent.agreement(nearer) >= _AGREE else self.independent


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

    @cached_property
    def _white(self) -> np.ndarray:
        return whiten(self._terms)

    def describe(self, k: int, known: np.ndarray | None = None) -> Descriptions:
        """`known` is a point near the best mode of the model as it stands, if it has been fitted already."""
        model = replace(self._model, k=k)
        if known is None:
            independent = self._searched(model)
        else:
            independent = self._climbed(model, {}, [mean_membership(model, self._sample.table, known[None], 1)])
        if not (structure := find_structure(self._terms, independent.membership)):
            return Descriptions(independent, independent, independent)
        sharing, free = (self._related(model, structure, share_spreads) for share_spreads in (True, False))
        shared = self._climbed(sharing, structure, self._starts(sharing, independent.membership))
        shared = self._refined(shared, share_spreads=True)
        if sharing.size == free.size:  # there are no spreads to share
            return Descriptions(independent, shared, shared)
        own = self._climbed(
            self._related(model, shared.structure, False), shared.structure, [shared.membership], shared
        )
        if independent.agreement(shared) < _SAME:
            own = max(own, self._climbed(free, structure, [independent.membership], own), key=_by_bic)
        return Descriptions(independent, shared, self._refined(own, share_spreads=False))

    def loosened(self, description: Description) -> Description:
        """Slopes for each cluster where they pay; and if they do, parents and spreads to suit them.

        Either step is refused if it changes the clusters much, as they would then be kinds of regression.
        """
        model, structure = description.model, description.structure
        for _ in range(2 if model.k > 1 else 0):
            if not (names := unequal_slopes(self._terms, description.membership, structure)):
                break
            model = with_options(model, self._scales_from, {name: {"slopes": "each"} for name in names})
            found = self._climbed(model, structure, [description.membership], description)
            if found.bic.total <= description.bic.total or found.agreement(description) < _OVERRULE:
                break
            description, structure = found, find_structure(self._terms, found.membership)
            model = self._related(replace(self._model, k=model.k), structure, share_spreads=False)
        return description

    def for_whole_table(self, description: Description) -> tuple[Model, np.ndarray]:
        """The model with its priors scaled from all rows, and the same mode in its coordinates."""
        model = description.model
        if self._sample is self._data:
            return model, description.point
        whole = Model.resolve(model.encoding, self._data.table, model.k, model.concentration, model.membership)
        return whole, np.clip(whole.unconstrain(model.constrain(description.point[None]))[0], -_FAR, _FAR)

    def _starts(self, model: Model, independent: np.ndarray) -> list[np.ndarray]:
        if model.k == 1:
            return [independent]
        table, rng = self._sample.table, np.random.default_rng(0)
        fresh = [start(rng) for start in Starts(model, table).fresh(8 + 4 * min(model.k, 8))]
        found = best_memberships(self._white, table.weights, np.array([independent, *fresh]), _CLIMBS)
        return [independent, *(start for start in found if agreement(start, independent, table.weights) < _SAME)]

    def _refined(self, best: Description, share_spreads: bool) -> Description:
        """Other clusters call for other parents, so the two are found by turns."""
        for _ in range(_REFINEMENTS):
            if (structure := find_structure(self._terms, best.membership)) == best.structure:
                break
            model = self._related(replace(self._model, k=best.model.k), structure, share_spreads)
            before, best = best, max(best, self._climbed(model, structure, [best.membership], best), key=_by_bic)
            if before.agreement(best) > _SAME:
                break
        return best

    def _related(self, model: Model, structure: Structure, share_spreads: bool) -> Model:
        return with_structure(model, self._scales_from, structure, share_spreads)

    def _job(self, model: Model) -> Job:
        return Job(model, self._sample, np.random.default_rng(0), self._cores)

    def _searched(self, model: Model) -> Description:
        job = self._job(model)
        return self._described(job, {}, Search(job).run()[0][0])

    def _climbed(
        self, model: Model, structure: Structure, starts: Sequence[np.ndarray], like: Description | None = None
    ) -> Description:
        """The best mode above these memberships. Parameters that the model has in common with `like` start there."""
        job, origin = self._job(model), model.carried_over(like.model, like.point) if like else np.zeros(model.size)
        weights, gains = job.density.table.weights, SpuriousGains(job.density)

        def climb(start: np.ndarray) -> Mode:
            climber = Climber(job.density.evaluator())
            mode = climber.climb(climber.m_step(start, origin, 60).point, 250, 0.02, remeasure=16)
            mode = replace(mode, sizes=weights @ climber.evaluator.predict(mode.point)[1])
            return gains.discount(climber.evaluator, [mode])[0]

        return self._described(job, structure, max(thread_map(climb, starts, self._cores), key=lambda mode: mode.merit))

    def _described(self, job: Job, structure: Structure, mode: Mode) -> Description:
        log_likelihood, membership = job.density.evaluator().predict(mode.point)
        n_rows, by_row = self._sample.n_observations, np.zeros(len(self._sample.distinct))
        penalty = mode.discount + job.model.size * np.log(n_rows) / 2
        by_row[self._sample.informative] = np.nan_to_num(log_likelihood, nan=-1e9, neginf=-1e9) - penalty / n_rows
        bic = Pointwise(by_row, 0 * by_row, self._sample, 1)
        return Description(job.model, mode.point, membership, bic, structure, self._white)


def _by_bic(description: Description) -> float:
    return description.bic.total
