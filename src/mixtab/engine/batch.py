"""The log-posterior and its gradient at many points at once."""

from typing import NamedTuple

import numpy as np

from mixtab.engine.density import Density
from mixtab.native.routines import Floats, Floats2, Ints, Routine, run, unpack
from mixtab.threads import thread_map

_ROWS_PER_CALL = 10_000_000  # rows x points between returns to Python, which is where Ctrl-C is seen


class _Batch(NamedTuple):
    density: Ints
    point: Floats
    gradient: Floats
    points: Floats2
    values: Floats
    gradients: Floats2


@Routine
def _run_batch(address: int) -> float:
    b = unpack(address, _Batch)
    for n in range(len(b.points)):
        for i in range(len(b.point)):
            b.point[i] = b.points[n, i]
        b.values[n] = run(b.density)
        for i in range(len(b.point)):
            b.gradients[n, i] = b.gradient[i]
    return 0.0


class Batch:
    def __init__(self, density: Density, cores: int) -> None:
        self._evaluators = [density.evaluator() for _ in range(cores)]
        self._per_call = max(_ROWS_PER_CALL // len(density.table), 1) * cores

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, cores = np.ascontiguousarray(points), len(self._evaluators)
        values, gradients = np.empty(len(points)), np.empty_like(points)
        for start in range(0, len(points), self._per_call):
            edges = np.linspace(start, min(start + self._per_call, len(points)), cores + 1).astype(int)
            calls = [
                _run_batch.bind(_Batch(e.call.handle, e.controls.point, e.gradient, points[s], values[s], gradients[s]))
                for e, s in zip(self._evaluators, map(slice, edges, edges[1:]), strict=True)
            ]
            thread_map(lambda call: call(), calls, cores if len(points) > 1 else 1)
        return values, gradients
