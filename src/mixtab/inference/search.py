"""The search for the highest modes: many fresh starts, then splits and merges until nothing improves."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations

import numpy as np
from numpy.random import Generator

from mixtab.errors import DataError
from mixtab.inference.climb import SAME_HEIGHT, Climber, Mode
from mixtab.inference.job import Job
from mixtab.inference.starts import Starts
from mixtab.model.density import Density
from mixtab.threads import thread_map

_SHORT_RUN = 20  # steps, after which only the promising starts go on
_PROMISING = 30.0  # log units behind the leader
_SAMPLE_ROWS = (5_000, 50_000)  # a large table is searched in miniatures of these sizes
_MOST_SPLITS = 30
_MOST_ROUNDS = 12

type Start = Callable[[Generator], np.ndarray]


class Search:
    """Finds modes of the log-likelihood plus `prior_weight` times the log-prior."""

    def __init__(self, job: Job, prior_weight: float = 1.0) -> None:
        self._job, self._k, self._prior_weight = job, job.space.k, prior_weight
        self._local = threading.local()
        self._climbs = 0
        self._heights: dict[Density, list[float]] = {}

    def tally(self) -> tuple[int, int]:
        """How many starts were made on the first table searched, and how many reached its best value."""
        heights = np.array(next(iter(self._heights.values()), [0.0]))
        return len(heights), int((heights >= heights.max() - SAME_HEIGHT).sum())

    def modes(self, known: Sequence[np.ndarray] = ()) -> list[Mode]:
        """The distinct modes of the whole table, highest first. With `known` points the search is shorter."""
        if modes := [mode for mode in self._search(known) if np.isfinite(mode.height)]:
            return modes
        raise DataError(
            "Some row is impossible in every cluster, from every start. If you wrote a family, make its `support` "
            "match its distribution; if you gave priors, widen them."
        )

    def _search(self, known: Sequence[np.ndarray]) -> list[Mode]:
        job, modes = self._job, [Mode(0.0, point) for point in known]
        if self._k == 1:
            return self._polish(job.density, [Mode(0.0, np.zeros(job.space.size))])
        for stage, rows in enumerate(_SAMPLE_ROWS):
            table = job.density.table.sample(max(rows, 400 * self._k), job.rng)
            density = job.density if table is job.density.table else Density(job.space, table)
            starts, modes = Starts(job.space.encoding, table, self._k), self._polish(density, modes[:6])
            if stage == 0:
                fresh = [starts.fresh] * min(8 if known else 12 + 6 * self._k, 72)
                modes = _distinct(modes + self._try(density, fresh, modes))
            modes = self._improve(density, starts, modes, thorough=stage == 0 and not known)
            if density is job.density:
                return modes
        return self._polish(job.density, [mode for mode in modes[:3] if mode.height > modes[0].height - 10])

    def _improve(self, density: Density, starts: Starts, modes: list[Mode], thorough: bool) -> list[Mode]:
        """Change the best mode in many ways; when that fails, the next best."""
        failures = 0
        for _ in range(_MOST_ROUNDS):
            best, base = modes[0], modes[min(failures, len(modes) - 1)]
            found = self._try(density, self._changes(density, starts, base), modes)
            modes = _distinct(modes + found)
            failures = 0 if modes[0].height > best.height + 0.1 else failures + 1
            if failures > (self._k // 3 + 1 if thorough else 0):
                break
        return modes

    def _changes(self, density: Density, starts: Starts, mode: Mode) -> list[Start]:
        log_likelihood, membership = self._climber(density).evaluator.predict(mode.point)
        weighted = membership * density.table.weights[:, None]
        # A cluster is cheap to dissolve if it is small, or if its rows have another to go to.
        cost = (weighted * -np.log(np.maximum(1 - membership, 1e-8))).sum(0)
        pairs = np.array(list(permutations(range(self._k), 2)))
        odds = 1 / (1 + np.argsort(np.argsort(cost))[pairs[:, 0]]) ** 2
        pairs = self._job.rng.choice(pairs, min(len(pairs), _MOST_SPLITS), replace=False, p=odds / odds.sum())
        return [
            *(partial(starts.split, membership, freed, divided) for freed, divided in pairs),
            *(partial(starts.gather, membership, freed, log_likelihood) for freed in np.argsort(cost)[[0, 0, 0, 1]]),
            *[partial(starts.move_outliers, membership, log_likelihood)] * min(self._k + 1, 8),
        ]

    def _try(self, density: Density, starts: Sequence[Start], rivals: list[Mode]) -> list[Mode]:
        def short_run(start_and_rng: tuple[Start, Generator]) -> Mode:
            (start, rng), climber = start_and_rng, self._climber(density)
            point = climber.m_step(start(rng), np.zeros(density.space.size)).point
            self._report()
            # The prior keeps the first steps off the boundaries, from which there is no way back.
            return climber.climb(point, _SHORT_RUN, 1e-3, max(self._prior_weight, 0.1))

        runs = thread_map(short_run, zip(starts, self._job.rng.spawn(len(starts)), strict=True), self._job.cores)
        runs.sort(key=lambda run: -run.height)
        leader = max(mode.height for mode in [runs[0], *rivals[:1]])
        going_on = max(len(runs) // 3, sum(run.height > leader - _PROMISING for run in runs))
        finished = self._finish(density, runs[:going_on])
        self._heights.setdefault(density, []).extend([m.height for m in finished] + [-np.inf] * (len(runs) - going_on))
        return finished

    def _finish(self, density: Density, modes: list[Mode], cores: int = 1) -> list[Mode]:
        def finish(mode: Mode) -> Mode:
            climber, point = self._climber(density, cores), mode.point
            if self._prior_weight < 1e-3:
                point = climber.climb(point, 100, 1e-3, 1e-3).point
            self._report()
            return climber.summit(point, self._prior_weight)

        return thread_map(finish, modes, self._job.cores // cores)

    def _polish(self, density: Density, modes: list[Mode]) -> list[Mode]:
        return _distinct(self._finish(density, modes, self._job.cores if len(density.parts) > 1 else 1))

    def _climber(self, density: Density, cores: int = 1) -> Climber:
        if getattr(self._local, "key", None) != (density, cores):
            self._local.key, self._local.climber = (density, cores), Climber(density.evaluator(cores))
        return self._local.climber

    def _report(self) -> None:
        self._climbs += 1
        self._job.progress(0.3 * self._climbs / (self._climbs + 30 * self._k), "searching for clusters")


def _distinct(modes: list[Mode]) -> list[Mode]:
    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.height):
        if not any(mode.is_like(other) for other in kept):
            kept.append(mode)
    return kept
