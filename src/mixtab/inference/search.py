"""The search for the best modes: many fresh starts, then splits and merges until nothing improves.

It has a random stream of its own, so that the clusters found do not depend on the fit's seed.
"""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mixtab.engine.density import Density
from mixtab.errors import DataError
from mixtab.inference.climb import SAME_HEIGHT, Climber, Mode
from mixtab.inference.job import Job
from mixtab.inference.spurious import SpuriousGains
from mixtab.inference.starts import Start, Starts, has_dependence
from mixtab.posterior.history import SearchRun
from mixtab.threads import thread_map

_SHORT_RUN = 20  # steps, after which only the promising starts go on
_PROMISING = 30.0  # log units behind the leader
_SAMPLE_ROWS = (5_000, 50_000)  # a large table is searched on samples of these sizes
_MOST_SPLITS = 30
_MOST_ROUNDS = 12
_MOST_ATTEMPTS = 4  # whole searches, made until two starts agree on the best mode
_REPEATED_WORK = 300_000  # rows x parameters x attempts that may go on reaching that agreement
_LAST_CLIMBS = 10


class Summit(NamedTuple):
    """A mode, with the memberships of the job's rows there."""

    point: np.ndarray
    height: float
    log_likelihood: float
    membership: np.ndarray
    discount: float  # the part of the height that is owed to tiny or collapsed clusters


def climb_from(job: Job, memberships: Sequence[np.ndarray], prior_weight: float = 1.0) -> list[Summit]:
    """The mode above each start, in the order given, without any search.

    Parameters
    ----------
    job
        The model and its rows.
    memberships
        Arrays of shape (row, cluster), for the rows of `job.density.table`.
    prior_weight
        1 climbs the posterior, and `TRACE_OF_PRIOR` the likelihood.
    """
    search, evaluator = Search(job, prior_weight), job.density.evaluator(job.cores)
    return [
        Summit(m.point, m.height, evaluator.log_likelihood(m.point), evaluator.predict(m.point)[1], m.discount)
        for m in search.finish(job.density, search.points_from(memberships))
    ]


class Search:
    """Finds modes of the log-likelihood plus `prior_weight` times the log-prior."""

    def __init__(self, job: Job, prior_weight: float = 1.0) -> None:
        self._job, self._k, self._prior_weight = job, job.model.k, prior_weight
        self._rng, self._local = np.random.default_rng(job.search_seed), threading.local()
        self._dependent, self._origin = has_dependence(job.model), np.zeros(job.model.size)
        self._climbs = self._starts = 0
        self._gains: dict[Density, SpuriousGains] = {}
        self._starts_at_best, self._spurious = 1, (0.0, "")

    def run(self, known: Sequence[np.ndarray] = ()) -> tuple[list[Mode], SearchRun]:
        """The distinct modes of the whole table, best first. With `known` points the search is short."""
        if not (modes := [mode for mode in self._search(known) if np.isfinite(mode.height)]):
            raise DataError(
                "Some row is impossible in every cluster, from every start. If you wrote a family, make its `support` "
                "match its distribution; if you gave priors, widen them."
            )
        for _ in range(_LAST_CLIMBS):
            if not modes[0].finished:
                modes = _distinct(self.finish(self._job.density, [modes[0].point]) + modes[1:])
        return modes, SearchRun(max(self._starts, 1), self._starts_at_best, modes[0].finished, *self._spurious)

    def _search(self, known: Sequence[np.ndarray]) -> list[Mode]:
        job = self._job
        if self._k == 1 or job.mode is not None:
            return self.finish(job.density, [self._origin if job.mode is None else job.mode])
        is_short = bool(known) or (job.short_search and bool(job.memberships))
        points = [*known[:6], *self.points_from(job.memberships)]
        for stage, rows in enumerate(_SAMPLE_ROWS):
            table = job.density.table.sample(max(rows, 400 * self._k), self._rng)
            density = job.density if table is job.density.table else Density(job.model, table)
            starts, modes = Starts(job.model, table), self.finish(density, points)
            if stage == 0:
                modes = self._explore(density, starts, modes, is_short)
            else:
                modes = self._improve(density, starts, _distinct(modes), patience=0)
            if density is job.density:
                return modes
            points = [mode.point for mode in modes[:6]]
        return _distinct(self.finish(job.density, [m.point for m in modes[:3] if m.merit > modes[0].merit - 10]))

    def _explore(self, density: Density, starts: Starts, given: list[Mode], is_short: bool) -> list[Mode]:
        """Search from fresh starts, and again from others if that is cheap and the best mode was reached only once."""
        count = self._job.starts or (8 if is_short else min(12 + 6 * self._k, 72))
        work = (len(density.table) + 4 * density.model.size * self._dependent) * density.model.size
        attempts = 1 if is_short else _REPEATED_WORK // work
        modes: list[Mode] = []
        reached: list[Mode] = []  # by starts that owe nothing to each other
        for _ in range(int(np.clip(attempts, 1, _MOST_ATTEMPTS))):
            fresh = given + self._try(density, starts.fresh(count), _distinct(given))
            improved = self._improve(density, starts, _distinct(fresh), patience=0 if is_short else self._k // 3 + 1)
            reached += fresh + [mode for mode in improved[:1] if mode.merit > _distinct(fresh)[0].merit + SAME_HEIGHT]
            modes, self._starts, given = _distinct(modes + improved), self._starts + count + len(given), []
            self._starts_at_best = sum(mode.merit >= modes[0].merit - SAME_HEIGHT for mode in reached)
            if self._starts_at_best > 1:
                break
        highest = max(modes, key=lambda mode: mode.height)
        if highest.height > modes[0].height + 1:
            self._spurious = highest.height - modes[0].height, highest.doubt
        return modes

    def _improve(self, density: Density, starts: Starts, modes: list[Mode], patience: int) -> list[Mode]:
        """Change the best mode in many ways; when that fails, the next best, up to `patience` times."""
        failures = 0
        for _ in range(_MOST_ROUNDS):
            best, base = modes[0], modes[min(failures, len(modes) - 1)]
            found = self._try(density, self._changes(density, starts, base), modes)
            modes = _distinct(modes + found)
            failures = 0 if modes[0].merit > best.merit + 0.1 else failures + 1
            if failures > patience:
                break
        return modes

    def _changes(self, density: Density, starts: Starts, mode: Mode) -> list[Start]:
        log_likelihood, membership = self._climber(density).evaluator.predict(mode.point)
        weighted = membership * density.table.unit_weights[:, None]
        # A cluster is cheap to dissolve if it is small, or if its rows have another to go to.
        cost = (weighted * -np.log(np.maximum(1 - membership, 1e-8))).sum(0)
        pairs = np.array(list(permutations(range(self._k), 2)))
        odds = 1 / (1 + np.argsort(np.argsort(cost))[pairs[:, 0]]) ** 2
        pairs = self._rng.choice(pairs, min(len(pairs), _MOST_SPLITS), replace=False, p=odds / odds.sum())
        return [
            *(partial(starts.split, membership, freed, divided) for freed, divided in pairs),
            *(partial(starts.gather, membership, freed, log_likelihood) for freed in np.argsort(cost)[[0, 0, 0, 1]]),
            *[partial(starts.move_outliers, membership, log_likelihood)] * min(self._k + 1, 8),
        ]

    def _try(self, density: Density, starts: Sequence[Start], rivals: list[Mode]) -> list[Mode]:
        """Climb a little from every start, and all the way from the promising ones."""

        def short_run(start_and_rng: tuple[Start, Generator]) -> Mode:
            start, rng = start_and_rng
            return self._short_run(density, start(rng))

        self._find_origin(density)
        runs = thread_map(short_run, zip(starts, self._rng.spawn(len(starts)), strict=True), self._job.cores)
        runs.sort(key=lambda run: -run.height)
        leader = max(mode.merit for mode in [runs[0], *rivals[:1]])
        finished: list[Mode] = []
        for _ in range(2):  # the second time, in case the leaders proved spurious
            going_on = max(len(runs) // 3, sum(run.height >= leader - _PROMISING for run in runs))
            finished += self.finish(density, [run.point for run in runs[len(finished) : going_on]])
            leader = max(mode.merit for mode in [*finished, *rivals[:1]])
        return finished

    def _find_origin(self, density: Density) -> None:
        """Strong correlations take an M-step long to learn, so learn the whole table's once and start all there."""
        if self._dependent and not self._origin.any():
            alike = np.full((len(density.table), self._k), 1 / self._k)
            self._origin = self._climber(density).m_step(alike, self._origin, 200, 0.01).point

    def _short_run(self, density: Density, membership: np.ndarray) -> Mode:
        climber = self._climber(density)
        point = climber.m_step(membership, self._origin, 60 if self._dependent else 12).point
        self._report()
        # The prior keeps the first steps off the boundaries, from which there is no way back.
        return climber.climb(point, _SHORT_RUN, 1e-3, max(self._prior_weight, 0.1))

    def refit(self, point: np.ndarray) -> Mode:
        """The mode near the estimate from a like table. Its memberships give a second start, off any limits."""
        density = self._job.density
        membership = self._climber(density).evaluator.predict(point)[1]
        return max(self.finish(density, [point, *self.points_from([membership])]), key=lambda mode: mode.merit)

    def points_from(self, memberships: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Parameters that suit each of these memberships of the job's rows."""
        if memberships:
            self._find_origin(self._job.density)
        return [
            run.point for run in thread_map(partial(self._short_run, self._job.density), memberships, self._job.cores)
        ]

    def finish(self, density: Density, points: Sequence[np.ndarray]) -> list[Mode]:
        """The mode above each point."""
        cores = self._job.cores if len(density.parts) > 1 and len(points) < 8 else 1

        def to_the_top(point: np.ndarray) -> Mode:
            climber = self._climber(density, cores)
            if self._prior_weight < 1e-3:
                point = climber.climb(point, 100, 1e-3, 1e-3).point
            self._report()
            return climber.summit(point, self._prior_weight)

        modes = thread_map(to_the_top, points, self._job.cores // cores)
        if modes and density not in self._gains:
            self._gains[density] = SpuriousGains(density)
        return self._gains[density].discount(self._climber(density, cores).evaluator, modes) if modes else []

    def _climber(self, density: Density, cores: int = 1) -> Climber:
        if getattr(self._local, "key", None) != (density, cores):
            self._local.key, self._local.climber = (density, cores), Climber(density.evaluator(cores))
        return self._local.climber

    def _report(self) -> None:
        self._climbs += 1
        self._job.progress(0.3 * self._climbs / (self._climbs + 30 * self._k), "searching for clusters")


def _distinct(modes: list[Mode]) -> list[Mode]:
    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.merit):
        if not any(mode.is_like(other) for other in kept):
            kept.append(mode)
    return kept
