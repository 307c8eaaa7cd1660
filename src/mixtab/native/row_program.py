"""Writes weighted sums and their steps as the instructions of the row machine."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from mixtab.native import machine as op
from mixtab.native import row_machine as rm
from mixtab.native.lanes import BLOCK, WIDE
from mixtab.native.routines import Call
from mixtab.native.row_algebra import Column, Step, Sum
from mixtab.native.row_machine import ABSENT, RowMachine
from mixtab.native.schedule import aligned_zeros
from mixtab.native.tape import ONE, ZERO, Tape


@dataclass(frozen=True, eq=False)
class RowProgram:
    instructions: np.ndarray
    terms: np.ndarray
    data: np.ndarray  # block, column, row in block
    slots: np.ndarray  # the tape's, for each term's coefficient
    n_values: int
    n_adjoints: int

    def bind(self, cursor: np.ndarray, coefficients: np.ndarray, gradient: np.ndarray) -> list[Call]:
        """The machine's three routines, with memory of their own for one thread."""
        memory = map(aligned_zeros, (len(self.terms) * WIDE, self.n_values, self.n_adjoints))
        machine = RowMachine(
            cursor,
            self.instructions,
            self.terms,
            self.data.shape[1],
            self.data.ravel(),
            coefficients,
            gradient,
            *memory,
        )
        return [routine.bind(machine) for routine in (rm.forward, rm.backward, rm.finish)]


def in_blocks(columns: list[np.ndarray], n_rows: int, size: int = BLOCK, dtype: type = float) -> np.ndarray:
    """(block, column, row in block). Copies of the last row fill the last block, so that it holds valid data."""
    n_full, n_left = divmod(n_rows, size)
    shape = (n_full + bool(n_left), len(columns), size)
    blocks = aligned_zeros(int(np.prod(shape))).reshape(shape) if dtype is float else np.zeros(shape, dtype)
    for j, column in enumerate(columns):
        blocks[:n_full, j] = column[: n_full * size].reshape(n_full, size)
        if n_left:
            blocks[-1, j] = column[-1]
            blocks[-1, j, :n_left] = column[n_full * size :]
    return blocks


class RowWriter:
    """Gathers formulas into one program. Its scores are what all clusters have in common, and then each cluster's."""

    def __init__(self, tape: Tape, n_rows: int) -> None:
        self._tape, self._n_rows = tape, n_rows
        self._instructions: list[list[int]] = []
        self._terms: list[list[int]] = []
        self._slots: list[int] = []
        self._data: dict[bytes, int] = {}
        self._n_values = self._n_adjoints = 0

    def add(self, scores: list[Sum], rows: np.ndarray | None = None) -> None:
        """Add each cluster's sum to its score. `rows` has each row's place in the sums' columns, or -1 to skip it."""
        common = {term: slot for term, slot in scores[0].items() if all(other.get(term) == slot for other in scores)}
        sums = [common, *({term: slot for term, slot in own.items() if term not in common} for own in scores)]
        self._rows, self._uses, start = rows, _count_uses(sums), len(self._instructions)
        self._is_branched = any(isinstance(term, Step) and term.operation == op.WHEN for term in self._uses)
        # Adjoints are dead once the formula's instructions have run backwards, so all formulas share their memory.
        self._places: dict[Column | Step | None, tuple[int, int, int]] = {None: (ABSENT, ABSENT, 0)}
        self._next_adjoint = 0
        mask = None if rows is None or rows.min() >= 0 else Column(1.0 * (rows >= 0))
        if mask:
            self._places[mask] = (self._column(mask.values), ABSENT, rm.IS_DATA)
        for register, total in enumerate(sums):
            if total:
                self._write(rm.SCORE, total, mask)[rm.RESULT] = register * BLOCK
        self._plan_backward(self._instructions[start:])

    def program(self) -> RowProgram:
        return RowProgram(
            np.array(self._instructions, np.int64).reshape(-1, 5),
            np.array(self._terms, np.int64).reshape(-1, 3),
            in_blocks([np.frombuffer(column) for column in self._data], self._n_rows),
            np.array(self._slots, np.int32),
            self._n_values,
            self._n_adjoints,
        )

    def _column(self, values: np.ndarray) -> int:
        return self._data.setdefault(values.tobytes(), len(self._data) * BLOCK)

    def _place(self, term: Column | Step | None) -> tuple[int, int, int]:
        """Where its value and its adjoint lie, and its flags. A step is written when it is first needed."""
        if term not in self._places:
            if isinstance(term, Column):
                values = term.values if self._rows is None else term.values[self._rows]
                self._places[term] = (self._column(values), ABSENT, rm.IS_DATA)
            elif term:
                instruction = self._write(term.operation, term.sum, term.second)
                instruction[rm.RESULT], instruction[rm.RESULT_ADJOINT] = self._n_values, self._next_adjoint
                self._places[term] = (self._n_values, self._next_adjoint, 0)
                self._n_values += BLOCK * (1 if term.operation == rm.SUM else 2)
                self._next_adjoint += BLOCK
                self._n_adjoints = max(self._n_adjoints, self._next_adjoint)
        return self._places[term]

    def _write(self, operation: int, total: Sum, second: Column | Step | None) -> list[int]:
        terms: list[tuple[Column | Step | None, int]] = [(None, total.get(None, ZERO))]
        for term, slot in total.items():
            is_sum = isinstance(term, Step) and term.operation == rm.SUM and None not in term.sum
            if is_sum and slot == ONE and self._uses[term] == 1:  # it needs no register of its own
                terms += term.sum.items()  # type: ignore[union-attr]
            elif term:
                terms.append((term, slot))
        terms.append((second, ZERO))
        places = [self._place(term) for term, _ in terms]
        self._instructions.append([operation, len(self._terms), len(self._terms) + len(terms) - 1, 0, 0])
        for (value, adjoint, flags), (_, slot) in zip(places, terms, strict=True):
            flags |= rm.HAS_GRADIENT * (self._tape.number(slot) is None) | rm.MAY_BE_INFINITE * self._is_branched
            self._terms.append([value, adjoint, flags])
            self._slots.append(slot)
        return self._instructions[-1]

    def _plan_backward(self, instructions: list[list[int]]) -> None:
        """Mark the first term to reach each adjoint, which saves clearing them, and skip steps that none reaches."""
        reached = set()
        for instruction in reversed(instructions):
            operation, first, last, _, adjoint = instruction
            if operation != rm.SCORE and (adjoint not in reached or operation in op.COMPARISONS):
                instruction[rm.RESULT_ADJOINT] = ABSENT
                continue
            for term in [self._terms[last]] * (operation in (op.MULTIPLY, op.MAXIMUM)) + self._terms[first + 1 : last]:
                if term[rm.ADJOINT] != ABSENT and term[rm.ADJOINT] not in reached:
                    reached.add(term[rm.ADJOINT])
                    term[rm.FLAGS] |= rm.FIRST_TO_ADD


def _count_uses(sums: list[Sum]) -> Counter[Column | Step | None]:
    uses: Counter[Column | Step | None] = Counter()
    waiting = [term for total in sums for term in total]
    while waiting:
        term = waiting.pop()
        uses[term] += 1
        if uses[term] == 1 and isinstance(term, Step):
            waiting += [*term.sum, term.second]
    return uses
