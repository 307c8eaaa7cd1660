"""Hands a compiled log-density to nutpie: as a function pointer if it can, and otherwise through Python."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numba as nb
import numpy as np
import pyarrow

from mixtab.native.routines import Call, Floats, Ints, Routine, run, unpack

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

type Draws = tuple[np.ndarray, dict[str, np.ndarray]]  # by draw and coordinate; and the sampler's statistics


@dataclass(frozen=True, eq=False)
class Target:
    """`call()` returns the log-density at `point`, and leaves its gradient in `gradient`."""

    call: Call
    point: np.ndarray
    gradient: np.ndarray


class Chain:
    """One chain, which starts at once in a thread of nutpie's. `settings` are those of `nutpie.sample`."""

    def __init__(self, target: Target, start: np.ndarray, by_pointer: bool | None = None, **settings: Any) -> None:
        import nutpie

        self._by_pointer, self._tune = takes_pointers() if by_pointer is None else by_pointer, settings["tune"]
        model = _pointer_model(target, start) if self._by_pointer else _python_model(target, start)
        self._sampler = nutpie.sample(
            model, chains=1, cores=1, progress_bar=False, blocking=False, return_raw_trace=self._by_pointer, **settings
        )
        self._is_running = True

    def cancel(self) -> None:
        if self._is_running:
            self._is_running = False
            with suppress(ValueError):  # it has failed already
                self._sampler.cancel()

    def wait(self, timeout: float) -> Draws:
        """The draws after tuning. Raises TimeoutError if they are not ready."""
        trace = self._sampler.wait(timeout=timeout)
        self._is_running = False
        if not self._by_pointer:
            statistics = {ours: trace.sample_stats[theirs].to_numpy()[0] for theirs, ours in _STATISTICS.items()}
            return trace.posterior["point"].to_numpy()[0], statistics
        (draws,), (columns,) = trace.get_arrow_trace()
        points = pyarrow.array(draws.column("point")).flatten().to_numpy().reshape(draws.num_rows, -1)
        return points[self._tune :], {
            ours: pyarrow.array(columns.column(theirs)).to_numpy(zero_copy_only=False)[self._tune :]
            for theirs, ours in _STATISTICS.items()
        }


@cache
def takes_pointers() -> bool:
    """Whether nutpie's private interface is as we know it, by a trial on a standard normal."""
    point, gradient = np.zeros(2), np.zeros(2)

    def log_density() -> float:
        gradient[:] = -point
        return -float(point @ point) / 2

    try:
        chain = Chain(Target(Call.into_python(log_density), point, gradient), np.ones(2), True, draws=2, tune=2, seed=1)
        points, statistics = chain.wait(timeout=60)
        return np.allclose(statistics["lp"], -(points**2).sum(1) / 2)
    except Exception:
        return False


def _python_model(target: Target, start: np.ndarray) -> Any:
    from nutpie.compiled_pyfunc import from_pyfunc

    def log_density(point: np.ndarray) -> tuple[float, np.ndarray]:
        target.point[:] = point
        value = target.call()
        return value if np.isfinite(target.gradient).all() else math.nan, target.gradient.copy()

    return from_pyfunc(
        len(start), lambda: log_density, lambda *_: lambda point: {"point": point.copy()}, [np.dtype(float)],
        [start.shape], ["point"], make_initial_point_fn=lambda _: start,
    )  # fmt: skip


def _pointer_model(target: Target, start: np.ndarray) -> Any:
    from nutpie import _lib
    from nutpie.sample import CompiledModel

    size, sizes = len(start), {"coordinate": len(start)}
    call = _log_density.bind(_Target(target.call.handle, target.point, target.gradient), target)
    model = _lib.PyMcModel(
        _lib.LogpFunc(*call.handle.tolist(), call),
        _lib.ExpandFunc(size, size, _copy_draw.compiled.address, 0, call),
        _lib.PyVariable.new_variables(["point"], ["float64"], [(size,)], sizes, {"point": ("coordinate",)}),
        size, sizes, {}, lambda _: start, None,
    )  # fmt: skip

    class Model(CompiledModel):
        n_dim = size

        def _make_sampler(self, settings: Any, _: Any, cores: int, *reporting: Any) -> Any:
            return _lib.PySampler.from_pymc(settings, cores, model, *reporting)

    return Model(None)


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
