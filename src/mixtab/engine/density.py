"""The compiled log-posterior of a whole table, and the predictions for any rows."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtab.data.table import Table
from mixtab.engine.controls import Controls
from mixtab.engine.kernel import FROZEN, GIVEN
from mixtab.engine.recording import record
from mixtab.engine.shard import Prediction, Shard
from mixtab.model.model import Model
from mixtab.native.routines import Call, Floats, Floats2, Ints2, Routine, run, unpack
from mixtab.threads import thread_map

# Shards depend on the table alone, and are added in order, so the number of cores never changes a result.
_SHARD_ROWS = (8_192, 65_536)
_SHARDS = 16
_CHUNK_VALUES = 4_000_000
_DRAWS_PER_BATCH = 1_000


class Density:
    """Read-only, and shared by threads; each takes an `evaluator` of its own."""

    def __init__(self, model: Model, table: Table, log_shares: np.ndarray | None = None) -> None:
        self.model, self.table = model, table
        self.parts = table.split(int(np.clip(len(table) // _SHARDS + 1, *_SHARD_ROWS)))
        self.recordings = [
            record(model, table.take(part), part.start == 0, None if log_shares is None else log_shares[part])
            for part in self.parts
        ]
        self.offset = sum(r.layouts[0].offsets @ r.layouts[0].weights for r in self.recordings)

    def evaluator(self, cores: int = 1) -> "Evaluator":
        return Evaluator(self, cores)


class _Sum(NamedTuple):
    shards: Ints2  # empty if they have been run already
    values: Floats  # one a shard, then the constant
    gradients: Floats2
    gradient: Floats


@Routine
def _add_shards(address: int) -> float:
    shards, values, gradients, gradient = unpack(address, _Sum)
    for i in range(len(gradient)):
        gradient[i] = 0.0
    value = values[len(gradients)]
    for s in range(len(gradients)):
        if len(shards):
            values[s] = run(shards[s])
        value += values[s]
        for i in range(len(gradient)):
            gradient[i] += gradients[s, i]
    return value


class Evaluator:
    """`call()` returns the log-posterior at `controls.point`, and leaves its gradient in `gradient`."""

    def __init__(self, density: Density, cores: int) -> None:
        self.density, size = density, density.model.size
        self.controls, self.gradient = Controls.of(size), np.zeros(size)
        gradients, values = np.zeros((len(density.parts), size)), np.full(len(density.parts) + 1, density.offset)
        self.shards = [
            Shard(recording, density.model.k, self.controls, gradient)
            for recording, gradient in zip(density.recordings, gradients, strict=True)
        ]
        calls = [shard.call for shard in self.shards]
        handles = np.array([call.handle for call in calls])
        if cores == 1 or len(calls) == 1:
            self.call = _add_shards.bind(_Sum(handles, values, gradients, self.gradient), calls)
            return
        pool, add = ThreadPoolExecutor(cores), _add_shards.bind(_Sum(handles[:0], values, gradients, self.gradient))

        def in_parallel() -> float:
            values[:-1] = list(pool.map(Call.__call__, calls))
            return add()

        self.call = Call.into_python(in_parallel)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        self.controls.point[:] = point
        return self.call(), self.gradient.copy()

    def log_likelihood(self, point: np.ndarray) -> float:
        weight, self.controls.prior_weight[0] = self.controls.prior_weight[0], 0.0
        value, _ = self(point)
        self.controls.prior_weight[0] = weight
        return value

    def predict(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log-likelihood and memberships at one point."""
        parts = [shard.predict(point[None]) for shard in self.shards]
        return np.concatenate([p.log_likelihood[0] for p in parts]), np.concatenate([p.membership for p in parts])

    @contextmanager
    def frozen(self, membership: np.ndarray | None = None) -> Iterator[None]:
        """Hold the memberships at these, or at those of the last gradient: the objective of an M-step."""
        if membership is not None:
            for shard, part in zip(self.shards, self.density.parts, strict=True):
                shard.set_membership(membership[part])
            with self.controls.in_mode(GIVEN):
                self(np.zeros_like(self.gradient))
        with self.controls.in_mode(FROZEN):
            yield

    @cached_property
    def frozen_call(self) -> Call:
        """Like `call` within `frozen()`."""
        return self.controls.frozen(self.call)

    def raise_failure(self) -> None:
        """Raise what went wrong in Python, if `call` was made from a thread that is not Python's."""
        for call in (self.call, *(call for shard in self.shards for call in shard.tape.externals)):
            call.raise_failure()


def predict[R](
    model: Model,
    table: Table,
    points: np.ndarray,
    keep: Callable[[Prediction, slice], R],
    cores: int,
    *,
    each_draw: bool = False,
    log_likelihood: bool = True,
) -> list[R]:
    """What `keep` takes from the prediction for each chunk of rows. Only a chunk is ever held for all draws."""
    by_row = len(points) * (log_likelihood + each_draw * model.k)
    size = int(np.clip(min(_CHUNK_VALUES // max(by_row, 1), max(len(table) // 2 + 1, 512)), 64, _SHARD_ROWS[1]))

    parts = table.split(size)
    # With a single chunk, the cores share its draws instead.
    batches = _split(len(points), _DRAWS_PER_BATCH) if len(parts) == 1 else [slice(None)]

    def chunk(part: slice) -> R:
        recording = record(model, table.take(part), with_prior=False)

        def of_batch(batch: slice) -> Prediction:
            shard = Shard(recording, model.k, Controls.of(model.size), np.zeros(model.size))
            return shard.predict(points[batch], each_draw, log_likelihood)

        return keep(_joined(thread_map(of_batch, batches, cores), each_draw), part)

    return thread_map(chunk, parts, cores)


def _joined(batches: list[Prediction], each_draw: bool) -> Prediction:
    if len(batches) == 1:
        return batches[0]
    log_likelihood, membership, log_prior = zip(*batches, strict=True)
    joined = np.concatenate(membership) if each_draw else np.average(membership, 0, list(map(len, log_prior)))
    return Prediction(np.concatenate(log_likelihood), joined, np.concatenate(log_prior))


def _split(n_rows: int, largest: int) -> list[slice]:
    edges = np.linspace(0, n_rows, -(-n_rows // largest) + 1).round().astype(int).tolist()
    return list(map(slice, edges, edges[1:]))
