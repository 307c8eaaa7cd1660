"""A source of scores: row programs that run on rows of their own, each of which adds to one row of the kernel's.

They serve formulas that apply to few of the rows, and the rows that make up a unit. To keep their memory small,
they run forwards twice: before the kernel's first block, and again after its last, to run backwards.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixtab.native.lanes import BLOCK, add, address_of, at, broadcast_block, load_block, store
from mixtab.native.routines import Call, Floats, Ints, Ints2, Routine, helper, run, unpack
from mixtab.native.row_program import RowProgram
from mixtab.native.schedule import aligned_zeros


class _Scattered(NamedTuple):
    outer: Ints  # the kernel's cursor
    cursor: Ints
    forward: Ints2
    backward: Ints2
    finish: Ints2
    starts: Ints  # of each program's rows in `places`, and their end
    places: Ints  # in `by_row`, of each row's first score
    block: Floats  # score, row in block
    by_row: Floats  # block, score, row in block: the scores, which the adjoints then replace


@dataclass(frozen=True, eq=False)
class Scattered:
    programs: list[RowProgram]
    targets: list[np.ndarray]  # for each program, the kernel's row that each of its rows adds to
    n_blocks: int
    k: int
    slots: np.ndarray  # the programs', one after another

    def bind(self, outer: np.ndarray, coefficients: np.ndarray, gradient: np.ndarray) -> list[Call]:
        cursor, size = np.zeros(2, np.int64), (self.k + 1) * BLOCK
        ends = np.cumsum([len(program.slots) for program in self.programs])[:-1]
        memory = zip(self.programs, np.split(coefficients, ends), np.split(gradient, ends), strict=True)
        calls = [program.bind(cursor, *own) for program, *own in memory]
        blocks, rows = np.divmod(np.concatenate(self.targets), BLOCK)
        record = _Scattered(
            outer, cursor, *(np.array([call.handle for call in stage]) for stage in zip(*calls, strict=True)),
            np.cumsum([0, *map(len, self.targets)]), blocks * size + rows, aligned_zeros(size),
            aligned_zeros(self.n_blocks * size),
        )  # fmt: skip
        return [routine.bind(record, calls) for routine in (_forward, _backward, _finish)]


@helper
def _clear(array: Floats) -> None:
    for i in range(0, len(array), BLOCK):
        store(array, i, broadcast_block(0.0))


@helper
def _score(s: _Scattered, program: int, start: int) -> None:
    _clear(s.block)
    s.cursor[0], s.cursor[1] = (start - s.starts[program]) // BLOCK, address_of(s.block, 0)
    run(s.forward[program])


@Routine
def _forward(address: int) -> float:
    s = unpack(address, _Scattered)
    size = len(s.block)
    if s.outer[0] == 0:
        _clear(s.by_row)
        for program in range(len(s.forward)):
            for start in range(s.starts[program], s.starts[program + 1], BLOCK):
                _score(s, program, start)
                for row in range(min(BLOCK, s.starts[program + 1] - start)):
                    place = at(s.places, start + row)
                    for i in range(0, size, BLOCK):
                        s.by_row[np.uint64(place + i)] += at(s.block, row + i)
    for i in range(0, size, BLOCK):
        store(s.outer[1], i, add(load_block(s.outer[1], i), load_block(s.by_row, s.outer[0] * size + i)))
    return 0.0


@Routine
def _backward(address: int) -> float:
    s = unpack(address, _Scattered)
    for i in range(0, len(s.block), BLOCK):
        store(s.by_row, s.outer[0] * len(s.block) + i, load_block(s.outer[1], i))
    return 0.0


@Routine
def _finish(address: int) -> float:
    s = unpack(address, _Scattered)
    for program in range(len(s.forward)):
        first, end = s.starts[program], s.starts[program + 1]
        last = first + (end - first - 1) // BLOCK * BLOCK
        for start in range(last, first - 1, -BLOCK):
            if start < last:  # the last block's registers are still as the forward pass left them
                _score(s, program, start)
            _clear(s.block)
            for row in range(min(BLOCK, end - start)):
                place = at(s.places, start + row)
                for i in range(0, len(s.block), BLOCK):
                    s.block[np.uint64(row + i)] = at(s.by_row, place + i)
            s.cursor[0], s.cursor[1] = (start - first) // BLOCK, address_of(s.block, 0)
            run(s.backward[program])
        run(s.finish[program])
    return 0.0
