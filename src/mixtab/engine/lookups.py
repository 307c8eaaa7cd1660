"""A source of scores: the sum of the table entries that each row's codes pick.

Clusters lie along the lanes, so that an entry is one load. Eight rows go together, which gives the processor
independent sums to work on, and are then turned to lie along the rows as the kernel has them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixtab.native.lanes import (
    BLOCK,
    LANES,
    TILE,
    add,
    along_clusters,
    along_rows,
    at,
    broadcast,
    load,
    load_tile,
    store,
)
from mixtab.native.routines import Call, Count, Floats, Ints, Routine, Slots, unpack
from mixtab.native.schedule import aligned_zeros


class _Lookups(NamedTuple):
    cursor: Ints
    n_tiles: Count
    n_codes: Count
    width: Count
    codes: Slots  # tile, lookup, row in tile: offsets into `entries`
    entries: Floats  # entry, lane
    gradient: Floats
    partial_gradient: Floats  # zero between passes


@dataclass(frozen=True, eq=False)
class Lookups:
    codes: np.ndarray
    slots: np.ndarray  # entry, lane

    def bind(self, cursor: np.ndarray, entries: np.ndarray, gradient: np.ndarray) -> list[Call]:
        record = _Lookups(
            cursor, len(self.codes), self.codes.shape[1], self.slots.shape[1], self.codes.ravel(), entries, gradient,
            aligned_zeros(len(gradient)),
        )  # fmt: skip
        return [routine.bind(record) for routine in (_forward, _backward, _finish)]


@Routine
def _forward(address: int) -> float:
    cursor, n_tiles, n_codes, width, codes, entries, _, _ = unpack(address, _Lookups)
    first, scores = cursor[0] * (BLOCK // TILE), cursor[1]
    for tile in range(first, min(first + BLOCK // TILE, n_tiles)):
        for lane in range(0, width, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = broadcast(0.0)
            for i in range(tile * n_codes * TILE, (tile + 1) * n_codes * TILE, TILE):
                s0, s1 = add(s0, load(entries, at(codes, i) + lane)), add(s1, load(entries, at(codes, i + 1) + lane))
                s2 = add(s2, load(entries, at(codes, i + 2) + lane))
                s3 = add(s3, load(entries, at(codes, i + 3) + lane))
                s4 = add(s4, load(entries, at(codes, i + 4) + lane))
                s5 = add(s5, load(entries, at(codes, i + 5) + lane))
                s6 = add(s6, load(entries, at(codes, i + 6) + lane))
                s7 = add(s7, load(entries, at(codes, i + 7) + lane))
            by_cluster = along_rows((s0, s1, s2, s3, s4, s5, s6, s7))
            for j in range(LANES):
                place = (1 + lane + j) * BLOCK + (tile - first) * TILE
                store(scores, place, add(load_tile(scores, place), by_cluster[j]))
    return 0.0


@Routine
def _backward(address: int) -> float:
    cursor, n_tiles, n_codes, width, codes, _, _, partial = unpack(address, _Lookups)
    first, adjoints = cursor[0] * (BLOCK // TILE), cursor[1]
    for tile in range(first, min(first + BLOCK // TILE, n_tiles)):
        for lane in range(0, width, LANES):
            place = (1 + lane) * BLOCK + (tile - first) * TILE
            a0, a1 = load_tile(adjoints, place), load_tile(adjoints, place + BLOCK)
            a2, a3 = load_tile(adjoints, place + 2 * BLOCK), load_tile(adjoints, place + 3 * BLOCK)
            by_row = along_clusters((a0, a1, a2, a3))
            for i in range(tile * n_codes * TILE, (tile + 1) * n_codes * TILE, TILE):
                for row in range(TILE):
                    offset = at(codes, i + row) + lane
                    store(partial, offset, add(load(partial, offset), by_row[row]))
    return 0.0


@Routine
def _finish(address: int) -> float:
    _, _, _, _, _, _, gradient, partial = unpack(address, _Lookups)
    for i in range(0, len(gradient), LANES):
        store(gradient, i, load(partial, i))
        store(partial, i, broadcast(0.0))
    return 0.0
