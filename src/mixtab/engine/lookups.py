"""A source of scores: the sum of the table entries that each row's codes pick.

Small tables are joined into one over the combinations that occur, so that several columns cost a row as one.
Clusters lie along the lanes, so that an entry is one load. Eight rows go together, which gives the processor
independent sums to work on, and are then turned to lie along the rows as the kernel has them.
"""

import heapq
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mixtab.native.lanes import (
    BLOCK,
    LANES,
    TILE,
    WIDE,
    add,
    add_to,
    along_rows,
    at,
    broadcast,
    broadcast_wide,
    load_along_clusters,
    load_like,
    store,
)
from mixtab.native.routines import Call, Count, Floats, Ints, Routine, Slots, helper, unpack
from mixtab.native.row_program import in_blocks
from mixtab.native.schedule import aligned_zeros
from mixtab.native.tape import ZERO

_LARGEST_JOINT = 512  # a joint table of more entries falls out of the fastest cache
_ROWS_PER_JOINT_ENTRY = 3  # looking up so many costs about as much as one entry of a joint table

type Lookup = tuple[np.ndarray, np.ndarray]  # each row's entry; and the tape's slots by entry and cluster


class _Lookups(NamedTuple):
    cursor: Ints
    n_tiles: Count
    n_codes: Count
    width: Count
    codes: Slots  # tile, lookup, row in tile: offsets into `entries`
    joins: Slots  # for each joint entry, the offsets of the two earlier ones that it adds up
    factors: Floats  # the first entries, which come from the tape
    gradient: Floats
    entries: Floats  # entry, lane
    adjoints: Floats  # zero between passes


def lanes_for(k: int) -> int:
    return LANES if k <= LANES else -(-k // WIDE) * WIDE


@dataclass(frozen=True, eq=False)
class Lookups:
    codes: np.ndarray
    joins: np.ndarray
    slots: np.ndarray  # entry, lane

    @classmethod
    def of(cls, lookups: list[Lookup]) -> "Lookups":
        given, n_rows = np.vstack([slots for _, slots in lookups]), len(lookups[0][0])
        width, most = lanes_for(given.shape[1]), min(n_rows // _ROWS_PER_JOINT_ENTRY, _LARGEST_JOINT)
        starts = np.cumsum([0, *(len(slots) for _, slots in lookups)]).tolist()
        waiting = sorted((len(slots), start, codes) for (codes, slots), start in zip(lookups, starts, strict=False))
        done, joins, end = [], [np.zeros((0, 2), int)], starts[-1]
        while len(waiting) > 1:  # the two smallest first
            size, start, codes = heapq.heappop(waiting)
            other_size, other_start, other_codes = waiting[0]
            joint, pairs = pd.factorize(codes * other_size + other_codes) if other_size <= most else (None, None)
            if pairs is None or len(pairs) > most:
                done.append((size, start, codes))
                continue
            heapq.heapreplace(waiting, (len(pairs), end, np.asarray(joint)))
            joins.append(np.column_stack([start + pairs // other_size, other_start + pairs % other_size]))
            end += len(pairs)
        return cls(
            in_blocks([(start + codes) * width for _, start, codes in done + waiting], n_rows, TILE, np.uint32),
            (np.vstack(joins) * width).astype(np.uint32).ravel(),
            np.pad(given, ((0, 0), (0, width - given.shape[1])), constant_values=ZERO),
        )

    def bind(self, cursor: np.ndarray, factors: np.ndarray, gradient: np.ndarray) -> list[Call]:
        width = self.slots.shape[1]
        memory = (aligned_zeros(len(factors) + len(self.joins) // 2 * width) for _ in range(2))
        record = _Lookups(
            cursor,
            len(self.codes),
            self.codes.shape[1],
            width,
            self.codes.ravel(),
            self.joins,
            factors,
            gradient,
            *memory,
        )
        routines = (_forward, _backward, _finish) if width == LANES else (_forward_wide, _backward_wide, _finish_wide)
        return [routine.bind(record) for routine in routines]


# Each of these works on vectors as wide as `zero`, which holds `step` lanes.


@helper
def _join(t: _Lookups, zero: Any, step: int) -> None:
    for i in range(0, len(t.factors), step):
        store(t.entries, i, load_like(t.factors, i, zero))
    for lane in range(0, t.width, step):
        for j in range(len(t.joins) // 2):
            a, b = at(t.joins, 2 * j) + lane, at(t.joins, 2 * j + 1) + lane
            joint = add(load_like(t.entries, a, zero), load_like(t.entries, b, zero))
            store(t.entries, len(t.factors) + j * t.width + lane, joint)


@helper
def _plus_entry(total: Any, t: _Lookups, code: int, lane: int) -> Any:
    return add(total, load_like(t.entries, at(t.codes, code) + lane, total))


@helper
def _score(t: _Lookups, zero: Any, step: int) -> None:
    first, scores = t.cursor[0] * (BLOCK // TILE), t.cursor[1]
    if first == 0:
        _join(t, zero, step)
    for tile in range(first, min(first + BLOCK // TILE, t.n_tiles)):
        for lane in range(0, t.width, step):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero
            for i in range(tile * t.n_codes * TILE, (tile + 1) * t.n_codes * TILE, TILE):
                s0, s1 = _plus_entry(s0, t, i, lane), _plus_entry(s1, t, i + 1, lane)
                s2, s3 = _plus_entry(s2, t, i + 2, lane), _plus_entry(s3, t, i + 3, lane)
                s4, s5 = _plus_entry(s4, t, i + 4, lane), _plus_entry(s5, t, i + 5, lane)
                s6, s7 = _plus_entry(s6, t, i + 6, lane), _plus_entry(s7, t, i + 7, lane)
            by_cluster = along_rows((s0, s1, s2, s3, s4, s5, s6, s7))
            for j in range(step):
                add_to(scores, (1 + lane + j) * BLOCK + (tile - first) * TILE, by_cluster[j])


@helper
def _accumulate(t: _Lookups, zero: Any, step: int) -> None:
    first, adjoints = t.cursor[0] * (BLOCK // TILE), t.cursor[1]
    for tile in range(first, min(first + BLOCK // TILE, t.n_tiles)):
        for lane in range(0, t.width, step):
            by_row = load_along_clusters(adjoints, (1 + lane) * BLOCK + (tile - first) * TILE, zero)
            for i in range(tile * t.n_codes * TILE, (tile + 1) * t.n_codes * TILE, TILE):
                for row in range(TILE):
                    add_to(t.adjoints, at(t.codes, i + row) + lane, by_row[row])


@helper
def _split(t: _Lookups, zero: Any, step: int) -> None:
    for lane in range(0, t.width, step):
        for j in range(len(t.joins) // 2 - 1, -1, -1):
            joint = load_like(t.adjoints, len(t.factors) + j * t.width + lane, zero)
            store(t.adjoints, len(t.factors) + j * t.width + lane, zero)
            add_to(t.adjoints, at(t.joins, 2 * j) + lane, joint)
            add_to(t.adjoints, at(t.joins, 2 * j + 1) + lane, joint)
    for i in range(0, len(t.gradient), step):
        store(t.gradient, i, load_like(t.adjoints, i, zero))
        store(t.adjoints, i, zero)


# One routine for each width, so that a fit compiles only what it needs.


@Routine
def _forward(address: int) -> float:
    _score(unpack(address, _Lookups), broadcast(0.0), LANES)
    return 0.0


@Routine
def _backward(address: int) -> float:
    _accumulate(unpack(address, _Lookups), broadcast(0.0), LANES)
    return 0.0


@Routine
def _finish(address: int) -> float:
    _split(unpack(address, _Lookups), broadcast(0.0), LANES)
    return 0.0


@Routine
def _forward_wide(address: int) -> float:
    _score(unpack(address, _Lookups), broadcast_wide(0.0), WIDE)
    return 0.0


@Routine
def _backward_wide(address: int) -> float:
    _accumulate(unpack(address, _Lookups), broadcast_wide(0.0), WIDE)
    return 0.0


@Routine
def _finish_wide(address: int) -> float:
    _split(unpack(address, _Lookups), broadcast_wide(0.0), WIDE)
    return 0.0
