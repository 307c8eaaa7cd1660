"""Finds the columns that do not separate clusters, by BIC (Marbac and Sedki, 2017).

A column is kept if parameters of its own in each cluster gain more likelihood than they cost. Memberships and the
choice of columns are improved in turn; then each column near the border is tried both ways.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, ndtri

from mixtab.data.dataset import Dataset
from mixtab.data.embedding import features_by_column
from mixtab.data.table import is_missing
from mixtab.inference.climb import Climber
from mixtab.inference.job import Job
from mixtab.inference.search import Search
from mixtab.model.model import Model
from mixtab.threads import one_blas_thread

_ROWS = 10_000
_PRIOR_WEIGHT = 0.01  # near the maximum likelihood, but off the limits at which a column could not be judged
_MOST_ROUNDS = 20
_BORDER = 3.0  # a column whose rough gain is within this factor of its cost gets an exact trial
_MOST_TRIALS = 12


class Selection(NamedTuple):
    shared: tuple[str, ...]  # the columns that do not separate clusters
    k: int  # at which they were chosen
    score: float  # the gain in log-likelihood over a single cluster, less the cost of the parameters


def select_columns(model: Model, data: Dataset, ks: Iterable[int] = (), cores: int = 1) -> Selection:
    """The columns that should become `shared=True`.

    Parameters
    ----------
    model, data
        The schema as declared, on its rows. Columns that take part in a `given=` are always kept.
    ks
        The numbers of clusters to try, by default the model's own. They are tried upwards while BIC improves, and the
        selection of the best is returned. If no column separates anything, none is named.
    """
    # Known labels say that there are clusters, whatever a single one would score.
    best, failures = Selection((), 1, -np.inf if model.encoding.labels else 0.0), 0
    if len(data.table.first_rows) > _ROWS:
        data = Dataset.of(data.table.sample(_ROWS, np.random.default_rng(0)))
    with one_blas_thread():
        selector = _Selector(model, data, cores)
        for k in sorted(k for k in ks or [model.k] if k > 1):
            found = selector.at(k)
            best, failures = (found, 0) if found.score > best.score else (best, failures + 1)
            if failures == 2:
                break
    return best


class _Trial(NamedTuple):
    kept: frozenset[str]
    score: float
    membership: np.ndarray


class _Selector:
    """Columns that are not kept are left out of the trial models, which is the same as sharing them, and quicker."""

    def __init__(self, model: Model, data: Dataset, cores: int) -> None:
        self._model, self._data, self._cores = model, data, cores
        self._price = np.log(data.n_observations) / 2  # of a parameter
        parents = {parent.name for part in model.columns.values() for parent in part.parents}
        self._fixed = frozenset(
            name
            for name, part in model.columns.items()
            if part.parents or any(source.name in parents for source in part.column.modelled)
        )
        self._optional = [name for name in model.columns if name not in self._fixed]
        single = self._job(frozenset(model.columns), 1)
        self._pooled = self._log_densities(single.model, Search(single, _PRIOR_WEIGHT).run()[0][0].point)
        self._associated = self._fixed | _associated(model, data)

    def at(self, k: int) -> Selection:
        # Among many columns of noise the search can miss the clusters, so it also starts without those.
        starts = [kept for kept in dict.fromkeys([self._associated, frozenset(self._model.columns)]) if kept]
        whole = self._job(frozenset(self._model.columns), k)
        best = max((self._alternate(whole, self._try(kept, k)) for kept in starts), key=lambda trial: trial.score)
        best = self._settle_borders(whole, max(best, self._try(best.kept, k), key=lambda trial: trial.score))
        return Selection(tuple(name for name in self._model.columns if name not in best.kept), k, float(best.score))

    def _alternate(self, whole: Job, trial: _Trial) -> _Trial:
        for _ in range(_MOST_ROUNDS):
            kept = self._fixed | {name for name, worth in self._worth(whole, trial).items() if worth > 1}
            if kept == trial.kept or not kept:
                break
            if (new := self._try(kept, whole.model.k, trial.membership)).score <= trial.score:
                break
            trial = new
        return trial

    def _settle_borders(self, whole: Job, trial: _Trial) -> _Trial:
        for _ in range(_MOST_ROUNDS):
            before, worth = trial, self._worth(whole, trial)
            # The rough gain flatters a kept column, as the others have settled around it, and slights any other.
            doubts = {name: 1 / max(w, 1e-9) if name in trial.kept else w for name, w in worth.items()}
            for name in sorted(doubts, key=lambda name: -doubts[name])[:_MOST_TRIALS]:
                if doubts[name] > 1 / _BORDER and (kept := trial.kept ^ {name}):
                    trial = max(trial, self._try(kept, whole.model.k, trial.membership), key=lambda each: each.score)
            if trial is before:
                break
        return trial

    def _try(self, kept: frozenset[str], k: int, start: np.ndarray | None = None) -> _Trial:
        """From `start` if there is one, and otherwise by the whole search."""
        job, single = self._job(kept, k), self._job(kept, 1)
        search = Search(job, _PRIOR_WEIGHT)
        mode = search.run()[0][0] if start is None else search.finish(job.density, search.points_from([start]))[0]
        evaluator, baseline = job.density.evaluator(), Search(single, _PRIOR_WEIGHT).run()[0][0].point
        gain = (
            evaluator.log_likelihood(mode.point) - mode.discount - single.density.evaluator().log_likelihood(baseline)
        )
        return _Trial(kept, gain - self._price * (job.model.size - single.model.size), evaluator.predict(mode.point)[1])

    def _worth(self, whole: Job, trial: _Trial) -> dict[str, float]:
        """Each column's gain over its cost, with the memberships that the other kept columns give."""
        model, table = whole.model, self._data.table
        point = Climber(whole.density.evaluator()).m_step(trial.membership, np.zeros(model.size), 50, 0.01).point
        own, worth = self._log_densities(model, point), {}
        for name in self._optional:
            others = log_softmax(np.log(trial.membership + 1e-300) - own[name] * (name in trial.kept), axis=1)
            gain = table.unit_weights @ logsumexp(others + own[name] - self._pooled[name], axis=1)
            varying = [v for v in model.by_column[name].values() if v.parameter.clusters != "shared"]
            extra = sum(
                (v.span.stop - v.span.start) * (1 - (v.parameter.clusters == "each") / model.k) for v in varying
            )
            worth[name] = gain / (self._price * extra) if extra else 0.0
        return worth

    def _log_densities(self, model: Model, point: np.ndarray) -> dict[str, np.ndarray]:
        """By column: (row, cluster), summed over each row's unit, and zero where the column is missing."""
        table, values, found = self._data.table, model.constrain(point[None]), {}
        for name in self._optional:
            seen, by_unit = ~is_missing(table.values[name]), np.zeros((len(table), model.k))
            if seen.any():
                parameters = {key: array[0] for key, array in model.parameters_of(name, values).items()}
                densities = model.columns[name].log_density(table.values[name][seen], parameters)
                np.add.at(by_unit, table.unit_of_row[seen], densities)
            found[name] = by_unit[table.unit_of_row]
        return found

    def _job(self, kept: frozenset[str], k: int) -> Job:
        parts = {name: part for name, part in self._model.columns.items() if name in kept}
        encoding = replace(self._model.encoding, columns=tuple(part.column for part in parts.values()))
        if k == 1:
            encoding = replace(encoding, labels=None)
        model = replace(self._model, encoding=encoding, columns=parts, k=k)
        return Job(model, self._data, np.random.default_rng(0), self._cores)


def _associated(model: Model, data: Dataset) -> frozenset[str]:
    """The columns that go with some other beyond chance, as any two that separate the same clusters do."""
    table, features = data.table, features_by_column(model.encoding, data.table)
    points = np.hstack(features)
    points = (points - np.average(points, axis=0, weights=table.weights)) * np.sqrt(table.weights)[:, None]
    points /= np.maximum(np.linalg.norm(points, axis=0), 1e-30)
    owners = np.repeat(np.arange(len(features)), [each.shape[1] for each in features])
    strongest = np.abs(points.T @ points * (owners[:, None] != owners)).max(1)
    beyond_chance = strongest * np.sqrt(table.weights.sum()) > -ndtri(0.01 / len(owners))
    return frozenset(model.encoding.columns[owner].name for owner in owners[beyond_chance])
