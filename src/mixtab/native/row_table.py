"""A table on the tape whose entries a row program works out, several times faster than the tape itself would."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mixtab.native.lanes import BLOCK, add_to, address_of, at, store
from mixtab.native.routines import Call, Count, Floats, Ints, Routine, Slots, helper, run, unpack
from mixtab.native.row_machine import clear, new_cursor
from mixtab.native.row_program import RowProgram
from mixtab.native.schedule import aligned_zeros


class _Table(NamedTuple):
    cursor: Ints
    forward: Ints
    backward: Ints
    finish: Ints
    n_rows: Count
    coefficient_slots: Slots
    entry_slots: Slots  # cluster, row
    values: Floats  # the tape's
    adjoints: Floats
    coefficients: Floats
    gradient: Floats
    block: Floats  # score, row in block


@dataclass(frozen=True, eq=False)
class RowTable:
    program: RowProgram
    outputs: list[np.ndarray]  # one array of slots, by cluster and row

    @property
    def operands(self) -> list[np.ndarray]:
        return [self.program.slots]

    def pruned(self, needed: np.ndarray) -> "RowTable | None":
        return self if needed[self.outputs[0]].any() else None

    def moved(self, position: np.ndarray) -> "RowTable":
        return RowTable(replace(self.program, slots=position[self.program.slots]), [position[self.outputs[0]]])

    def bind(self, values: np.ndarray, adjoints: np.ndarray) -> tuple[Call, Call]:
        (k, n_rows), slots, cursor = self.outputs[0].shape, self.program.slots, new_cursor()
        coefficients, gradient = np.zeros((2, len(slots)))
        calls = self.program.bind(cursor, coefficients, gradient)
        record = _Table(
            cursor, calls[0].handle, calls[1].handle, calls[2].handle, n_rows, slots, self.outputs[0].ravel(), values,
            adjoints, coefficients, gradient, aligned_zeros((k + 1) * BLOCK),
        )  # fmt: skip
        return _forward.bind(record, calls), _backward.bind(record, calls)


@helper
def _move_to(t: _Table, start: int) -> None:
    clear(t.block)
    t.cursor[0], t.cursor[1] = start // BLOCK, address_of(t.block, 0)


@Routine
def _forward(address: int) -> float:
    t = unpack(address, _Table)
    for i in range(len(t.coefficients)):
        t.coefficients[i] = t.values[t.coefficient_slots[i]]
    for start in range(0, t.n_rows, BLOCK):
        _move_to(t, start)
        run(t.forward)
        for j in range(len(t.block) // BLOCK - 1):
            for row in range(min(BLOCK, t.n_rows - start)):
                entry = at(t.block, row) + at(t.block, (j + 1) * BLOCK + row)
                store(t.values, at(t.entry_slots, j * t.n_rows + start + row), entry)
    return 0.0


@Routine
def _backward(address: int) -> float:
    t = unpack(address, _Table)
    last = (t.n_rows - 1) // BLOCK * BLOCK
    for start in range(last, -1, -BLOCK):
        _move_to(t, start)
        if start < last:  # the last block's registers are still as the forward pass left them
            run(t.forward)
            clear(t.block)
        for j in range(len(t.block) // BLOCK - 1):
            for row in range(min(BLOCK, t.n_rows - start)):
                adjoint = at(t.adjoints, at(t.entry_slots, j * t.n_rows + start + row))
                store(t.block, (j + 1) * BLOCK + row, adjoint)
                add_to(t.block, row, adjoint)
        run(t.backward)
    run(t.finish)
    for i in range(len(t.gradient)):
        t.adjoints[t.coefficient_slots[i]] += t.gradient[i]
    return 0.0
