"""Runs nutpie's NUTS on the whitened density, with no Python between the two."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mixtab.engine.density import Evaluator
from mixtab.inference.job import Job
from mixtab.inference.whitening import Whitening
from mixtab.native.routines import Call
from mixtab.native.sampler import Chain, Draws, Target
from mixtab.progress import Progress
from mixtab.threads import thread_map


@dataclass(frozen=True)
class Settings:
    draws: int
    tune: int
    target_accept: float
    max_depth: int
    thin: int = 1


class Chains(NamedTuple):
    points: np.ndarray  # chain, draw, coordinate
    statistics: dict[str, np.ndarray]

    def after(self, earlier: "Chains") -> "Chains":
        """Each chain appended to its earlier one, and thinned to the same length."""
        both = {name: np.hstack([earlier.statistics[name], values]) for name, values in self.statistics.items()}
        return Chains(_thinned(np.hstack([earlier.points, self.points]), 2, axis=1), _thinned_statistics(both, 2))


def sample(job: Job, whitenings: Sequence[Whitening], settings: Settings, progress: Progress) -> Chains:
    """One chain for each whitening. Each has a sampler to itself, so that it can have its own mode and memory."""
    seeds, done, abandoned = job.rng.spawn(len(whitenings)), np.zeros(len(whitenings)), threading.Event()

    def run_chain(chain: int) -> Any:
        def watch(reports: Any) -> None:
            done[chain] = reports[0].finished_draws / reports[0].total_draws

        evaluator = job.density.evaluator(max(job.cores // len(whitenings), 1))
        sampler = _start(evaluator, whitenings[chain], settings, seeds[chain], watch)
        try:
            while not abandoned.is_set():
                with suppress(TimeoutError):
                    return _collect(sampler.wait(timeout=0.1), whitenings[chain], settings.thin)
                evaluator.raise_failure()
                progress(done.mean(), "sampling")
        finally:
            sampler.cancel()
            evaluator.raise_failure()

    try:
        points, statistics = zip(*thread_map(run_chain, range(len(whitenings)), job.cores), strict=True)
    finally:
        abandoned.set()
    return Chains(np.array(points), {name: np.array([chain[name] for chain in statistics]) for name in statistics[0]})


def _start(
    evaluator: Evaluator, whitening: Whitening, settings: Settings, rng: np.random.Generator, watch: Any
) -> Chain:
    whitened = whitening.bind(evaluator)
    return Chain(
        Target(whitened, whitened.record.white, whitened.record.white_gradient),
        _first_point(whitened, rng),
        draws=settings.draws * settings.thin,
        tune=settings.tune,
        seed=int(rng.integers(1, 2**63)),
        target_accept=settings.target_accept,
        maxdepth=settings.max_depth,
        progress_callback=watch,
        progress_rate=100,
    )


def _first_point(whitened: Call, rng: np.random.Generator) -> np.ndarray:
    """A draw from the normal approximation, pulled towards the mode if it lands far below it."""
    white = whitened.record.white
    top, start = whitened(), rng.standard_normal(len(white))
    for _ in range(10):
        white[:] = start
        if whitened() > top - len(white) - 10:
            break
        start = start / 2
    return start


def _collect(draws: Draws, whitening: Whitening, thin: int) -> Draws:
    white, statistics = draws
    return whitening.to_points(_thinned(white, thin, axis=0)), _thinned_statistics(statistics, thin)


def _thinned(values: np.ndarray, step: int, axis: int) -> np.ndarray:
    """One draw from each run of `step`, and always an odd number apart.

    NUTS tends to cross the posterior at each draw, so draws an even number apart are on the same side of it.
    """
    runs = np.arange(values.shape[axis] // step)
    return values if step == 1 else values.take(step * runs + (runs % 2) * (step % 2 == 0), axis)


def _thinned_statistics(statistics: dict[str, np.ndarray], step: int) -> dict[str, np.ndarray]:
    diverging = statistics["diverging"]
    diverging = diverging.reshape(*diverging.shape[:-1], -1, step).any(-1)  # thinning must not hide one
    return {name: _thinned(values, step, axis=-1) for name, values in statistics.items()} | {"diverging": diverging}
