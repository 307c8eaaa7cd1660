"""A source of scores made of other sources, which run on rows of their own.

Each of those rows adds to one of the kernel's. That serves formulas for few of the rows, and the rows of a unit.
A row may also come in several copies, one for each value of a missing cell, whose probabilities are added up.

To keep their memory small, the inner sources run forwards twice: before the kernel's first block, and again after
its last, to run backwards.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixtab.engine.kernel import exp_below, log_and_reciprocal
from mixtab.engine.lookups import lanes_for
from mixtab.engine.sources import Sources, rounded_up
from mixtab.native.lanes import (
    BLOCK,
    WIDE,
    add,
    add_to,
    address_of,
    at,
    broadcast_block,
    broadcast_wide,
    larger,
    load_block,
    load_wide,
    scale,
    store,
    subtract,
)
from mixtab.native.routines import Call, Count, Floats, Floats2, Ints, Ints2, Routine, helper, run, unpack
from mixtab.native.row_machine import clear, new_cursor
from mixtab.native.schedule import aligned_zeros


class _Nested(NamedTuple):
    outer: Ints  # the kernel's cursor
    cursor: Ints
    forward: Ints2
    backward: Ints2
    finish: Ints2
    n_linear: Count
    n_copies: Count
    sign: Count
    # The rows in the order of the kernel's, with the place of each in its block, and where each block's begin.
    rows: Ints
    places: Ints
    starts: Ints
    offsets: Floats  # copy and row
    block: Floats  # score, row in block
    by_copy: Floats2  # cluster, copy and row: the scores; then each copy's share; then the scores' adjoints
    totals: Floats2  # cluster, row
    adjoints: Floats2  # of the totals


def copies_of(n_rows: int, n_copies: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the copy that each inner row stands for. Repeats of the last row fill each copy's last vector."""
    copies, rows = np.indices((n_copies, rounded_up(n_rows, WIDE))).reshape(2, -1)
    return np.minimum(rows, n_rows - 1), copies


@dataclass(frozen=True, eq=False)
class Nested:
    sources: Sources
    offsets: np.ndarray
    targets: np.ndarray  # the kernel's row that each row adds to
    n_copies: int
    sign: int
    n_outer: int
    k: int

    @property
    def slots(self) -> np.ndarray:
        return self.sources.slots

    def bind(self, outer: np.ndarray, factors: np.ndarray, gradient: np.ndarray) -> list[Call]:
        cursor, rows = new_cursor(), np.argsort(self.targets, kind="stable")
        handles, calls = self.sources.bind(cursor, factors, gradient)
        offsets, n_rows = aligned_zeros(rounded_up(len(self.offsets), BLOCK)), rounded_up(len(rows), WIDE)
        offsets[: len(self.offsets)] = self.offsets
        record = _Nested(
            outer, cursor, handles[0], handles[1], handles[2],
            len(self.sources.linear), self.n_copies, self.sign, rows,
            self.targets[rows] % BLOCK, np.searchsorted(self.targets[rows], np.arange(0, self.n_outer + BLOCK, BLOCK)),
            offsets, aligned_zeros((1 + lanes_for(self.k)) * BLOCK),
            *(aligned_zeros(self.k * size).reshape(self.k, -1) for size in (len(offsets), n_rows, n_rows)),
        )  # fmt: skip
        return [routine.bind(record, calls) for routine in (_forward, _backward, _finish)]


@helper
def _score(s: _Nested, start: int, first_source: int) -> None:
    clear(s.block)
    s.cursor[0], s.cursor[1] = start // BLOCK, address_of(s.block, 0)
    for source in range(first_source, len(s.forward)):
        run(s.forward[source])


@helper
def _add_up_copies(s: _Nested, scores: Floats, totals: Floats) -> None:
    step, end = len(totals), len(totals) * s.n_copies
    for i in range(0, step, WIDE):
        top, norm = load_wide(scores, i), broadcast_wide(0.0)
        if s.n_copies == 1:
            store(totals, i, top)
            continue
        for place in range(i + step, end, step):
            top = larger(top, load_wide(scores, place))
        for place in range(i, end, step):
            power = exp_below(subtract(load_wide(scores, place), top))
            store(scores, place, power)
            norm = add(norm, power)
        log_norm, factor = log_and_reciprocal(norm)
        store(totals, i, add(top, log_norm))
        for place in range(i, end, step):
            store(scores, place, scale(factor, load_wide(scores, place)))


@Routine
def _forward(address: int) -> float:
    s = unpack(address, _Nested)
    block, k = s.outer[0], len(s.totals)
    if block == 0:
        for start in range(0, len(s.offsets), BLOCK):
            _score(s, start, 0)
            common = add(load_block(s.block, 0), load_block(s.offsets, start))
            for j in range(k):
                store(s.by_copy[j], start, add(common, load_block(s.block, (j + 1) * BLOCK)))
        for j in range(k):
            _add_up_copies(s, s.by_copy[j], s.totals[j])
    for i in range(s.starts[block], s.starts[block + 1]):
        for j in range(k):
            add_to(s.outer[1], (j + 1) * BLOCK + at(s.places, i), s.sign * at(s.totals[j], at(s.rows, i)))
    return 0.0


@Routine
def _backward(address: int) -> float:
    s = unpack(address, _Nested)
    for i in range(s.starts[s.outer[0]], s.starts[s.outer[0] + 1]):
        for j in range(len(s.totals)):
            store(s.adjoints[j], at(s.rows, i), s.sign * at(s.outer[1], (j + 1) * BLOCK + at(s.places, i)))
    return 0.0


@Routine
def _finish(address: int) -> float:
    s = unpack(address, _Nested)
    (k, step), last = s.totals.shape, len(s.offsets) - BLOCK
    for j in range(k):
        shares, adjoints = s.by_copy[j], s.adjoints[j]
        for first in range(0, step * s.n_copies, step):
            for i in range(0, step, WIDE):
                share = load_wide(shares, first + i) if s.n_copies > 1 else broadcast_wide(1.0)
                store(shares, first + i, scale(share, load_wide(adjoints, i)))
        for i in range(step * s.n_copies, len(shares), WIDE):
            store(shares, i, broadcast_wide(0.0))
    for start in range(last, -1, -BLOCK):
        # The last block's registers are still as the forward pass left them.
        _score(s, start, s.n_linear if start < last else len(s.forward))
        common = broadcast_block(0.0)
        for j in range(k):
            store(s.block, (j + 1) * BLOCK, load_block(s.by_copy[j], start))
            common = add(common, load_block(s.by_copy[j], start))
        store(s.block, 0, common)
        for source in range(len(s.backward)):
            run(s.backward[source])
    for source in range(len(s.finish)):
        run(s.finish[source])
    return 0.0
