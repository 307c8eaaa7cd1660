"""Runs nutpie's NUTS on the whitened density, with no Python between the two."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numba as nb
import numpy as np
import nutpie
import pyarrow
from nutpie import _lib
from nutpie.sample import CompiledModel

from mixtab.inference.job import Job
from mixtab.inference.whitening import Whitening
from mixtab.native.routines import Call, Floats, Ints, Routine, run, unpack
from mixtab.progress import Progress
from mixtab.threads import thread_map

# nutpie's names -> ArviZ's
_STATISTICS = {
    "logp": "lp",
    "diverging": "diverging",
    "energy": "energy",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


class _Target(NamedTuple):
    density: Ints
    point: Floats
    gradient: Floats


_DOUBLES = nb.types.CPointer(nb.float64)


@partial(Routine, signature=nb.int64(nb.intp, _DOUBLES, _DOUBLES, _DOUBLES, nb.intp))
def _log_density(size: int, point: Any, gradient: Any, value: Any, address: int) -> int:
    target = unpack(address, _Target)
    for i in range(size):
        target.point[i] = point[i]
    value[0] = check = run(target.density)
    for i in range(size):
        gradient[i] = target.gradient[i]
        check += target.gradient[i]
    return 0 if math.isfinite(check) else 4  # nutpie takes 4 as a divergence


@partial(Routine, signature=nb.int64(nb.intp, nb.intp, _DOUBLES, _DOUBLES, nb.intp))
def _copy_draw(size: int, _: int, point: Any, draw: Any, address: int) -> int:
    for i in range(size):
        draw[i] = point[i]
    return 0


@dataclass(frozen=True)
class _Model(CompiledModel):
    target: Call
    start: np.ndarray

    @property
    def n_dim(self) -> int:
        return len(self.start)

    def _make_sampler(self, settings: Any, _: Any, cores: int, *reporting: Any) -> Any:
        size, sizes = self.n_dim, {"coordinate": self.n_dim}
        model = _lib.PyMcModel(
            _lib.LogpFunc(*self.target.handle.tolist(), self.target),
            _lib.ExpandFunc(size, size, _copy_draw.compiled.address, 0, self.target),
            _lib.PyVariable.new_variables(["white"], ["float64"], [(size,)], sizes, {"white": ("coordinate",)}),
            size, sizes, {}, lambda seed: self.start, None,
        )  # fmt: skip
        return _lib.PySampler.from_pymc(settings, cores, model, *reporting)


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

        sampler = _start(job, whitenings[chain], settings, seeds[chain], max(job.cores // len(whitenings), 1), watch)
        try:
            while not abandoned.is_set():
                with suppress(TimeoutError):
                    return _collect(sampler.wait(timeout=0.1), whitenings[chain], settings)
                progress(done.mean(), "sampling")
        except KeyboardInterrupt:
            sampler.cancel()
            raise
        return sampler.cancel()

    try:
        points, statistics = zip(*thread_map(run_chain, range(len(whitenings)), job.cores), strict=True)
    finally:
        abandoned.set()
    return Chains(np.array(points), {name: np.array([chain[name] for chain in statistics]) for name in statistics[0]})


def _start(job: Job, whitening: Whitening, settings: Settings, rng: np.random.Generator, cores: int, watch: Any) -> Any:
    whitened = whitening.bind(job.density.evaluator(cores))
    target = _log_density.bind(
        _Target(whitened.handle, whitened.record.white, whitened.record.white_gradient), whitened
    )
    return nutpie.sample(
        _Model(None, target, _first_point(whitened, rng)),
        draws=settings.draws * settings.thin,
        tune=settings.tune,
        chains=1,
        cores=1,
        seed=int(rng.integers(1, 2**63)),
        target_accept=settings.target_accept,
        maxdepth=settings.max_depth,
        progress_bar=False,
        progress_callback=watch,
        progress_rate=100,
        blocking=False,
        return_raw_trace=True,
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


def _collect(trace: Any, whitening: Whitening, settings: Settings) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    (draws,), (statistics,) = trace.get_arrow_trace()
    white = pyarrow.array(draws.column("white")).flatten().to_numpy().reshape(draws.num_rows, -1)
    kept = {
        ours: pyarrow.array(statistics.column(theirs)).to_numpy(zero_copy_only=False)[settings.tune :]
        for theirs, ours in _STATISTICS.items()
    }
    points = whitening.to_points(_thinned(white[settings.tune :], settings.thin, axis=0))
    return points, _thinned_statistics(kept, settings.thin)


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
