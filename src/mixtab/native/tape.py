"""Records scalar operations on arrays of slots. The same operation on the same operands always has the same slot."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixtab.native import machine as op
from mixtab.native.appending import COUNT, MOST_SLOTS, N_INDEXED, ONE, OPERATION, SIZE, ZERO, Entries, append
from mixtab.native.schedule import External, Program, schedule

__all__ = ["ONE", "ZERO", "Tape", "Traced", "Value"]


@dataclass(eq=False, slots=True)
class Traced:
    """An array whose entries depend on the tape's inputs, held as the slot of each."""

    slots: np.ndarray


type Value = Traced | np.ndarray


class Tape:
    def __init__(self, n_inputs: int) -> None:
        self.inside_support = False  # while true, formulas' branches for impossible values are left out
        self._state = np.zeros(4, np.int64)
        self._operation, self._depth, self._results = np.zeros((3, 0), np.int32)
        self._operands, self._requests = np.zeros((2, 0, 2), np.int32)
        self._constants: dict[float, int] = {}
        self._scalars: dict[tuple[int, int, int], int] = {}
        self._externals: dict[int, list[External]] = {}  # by depth
        self.slots(np.array([0.0, 1.0]))
        self.inputs = Traced(self._leaves(op.INPUT, n_inputs))

    def __len__(self) -> int:
        return self._state.item(SIZE)

    def slots(self, value: Value | float) -> np.ndarray:
        if type(value) is Traced:
            return value.slots
        numbers = np.asarray(value, float)
        if numbers.size == 1:
            return np.array(self.constant(numbers.item()), np.int32, ndmin=numbers.ndim)
        self._make_room(numbers.size)
        np.add(numbers.ravel(), 0.0, out=self._requests[: numbers.size].view(float)[:, 0])  # which clears the sign of 0
        return self._append(op.CONSTANT, numbers.size).reshape(numbers.shape).copy()

    def apply(self, operation: int, left: Value | float, right: Value | float | None = None) -> Traced:
        a = self.slots(left)
        b = a if right is None else self.slots(right)
        shape = a.shape if a.shape == b.shape else np.broadcast(a, b).shape
        # The machine is fastest along long rows of adjacent slots.
        order: Any = "F" if len(shape) > 1 and shape[0] > shape[-1] else "C"
        self._make_room(count := math.prod(shape))
        self._requests[:count, 0].reshape(shape, order=order)[...] = a
        self._requests[:count, 1].reshape(shape, order=order)[...] = b
        return Traced(self._append(operation, count).copy().reshape(shape, order=order))

    def constant(self, number: float) -> int:
        if number not in self._constants:
            self._make_room(1)
            self._requests.view(float)[0, 0] = number + 0.0
            self._constants[number] = self._append(op.CONSTANT, 1).item()
        return self._constants[number]

    def scalar(self, operation: int, a: int, b: int | None = None) -> int:
        """`apply` on single slots."""
        key = (operation, a, a if b is None else b)
        if operation == op.MULTIPLY and ONE in key[1:]:
            return key[1] * key[2]
        if key not in self._scalars:
            self._make_room(1)
            _, self._requests[0, 0], self._requests[0, 1] = key
            self._scalars[key] = self._append(operation, 1).item()
        return self._scalars[key]

    def placeholders(self, count: int) -> np.ndarray:
        """Slots that stand for data. Nothing that is scheduled may depend on them."""
        return self._leaves(op.EXTERNAL, count)

    def external(self, external: Any, shapes: list[tuple[int, ...]]) -> list[Traced]:
        """Record an `External`, a dataclass whose `outputs` are yet to be given these shapes and their slots."""
        depth = 1 + max(int(self._depth[slots].max(initial=0)) for slots in external.operands)
        outputs = [self._leaves(op.EXTERNAL, math.prod(shape), depth).reshape(shape) for shape in shapes]
        self._externals.setdefault(depth, []).append(replace(external, outputs=outputs))
        return [Traced(slots) for slots in outputs]

    def number(self, slot: int) -> float | None:
        """The slot's value, if it is a constant."""
        return self._numbers.item(slot) if self._operation.item(slot) == op.CONSTANT else None

    def operations(self, start: int) -> Iterator[tuple[int, int, int, int]]:
        """Each slot from `start` on that is no leaf, with its operation and its operands."""
        slots = start + np.flatnonzero(self._depth[start : len(self)])
        return zip(slots.tolist(), self._operation[slots].tolist(), *self._operands[slots].T.tolist(), strict=True)

    def schedule(self, outputs: list[np.ndarray]) -> Program:
        used = slice(len(self))
        is_constant = self._operation[used] == op.CONSTANT
        numbers, operands = np.where(is_constant, self._numbers[used], 0.0), self._operands[used].T * ~is_constant
        return schedule(self._operation[used], operands, self._depth[used], numbers, outputs, self._externals)

    def _leaves(self, operation: int, count: int, depth: int = 0) -> np.ndarray:
        self._make_room(0, count)
        new = slice(len(self), len(self) + count)
        self._operation[new], self._operands[new], self._depth[new], self._state[SIZE] = (
            operation,
            ZERO,
            depth,
            new.stop,
        )
        return np.arange(new.start, new.stop, dtype=np.int32)

    def _append(self, operation: int, count: int) -> np.ndarray:
        self._state[OPERATION], self._state[COUNT] = operation, count
        self._run()
        return self._results[:count]

    def _make_room(self, n_requests: int, n_leaves: int = 0) -> None:
        size = self._state.item(SIZE) + MOST_SLOTS * n_requests + n_leaves + 1
        if size <= len(self._depth) and n_requests <= len(self._results):
            return
        if size > len(self._depth):
            more = (0, max(2 ** size.bit_length(), 2**13) - len(self._depth))
            self._operation, self._depth = np.pad(self._operation, more), np.pad(self._depth, more)
            self._operands = np.pad(self._operands, (more, (0, 0)))
            self._numbers = self._operands.view(float).ravel()
            self._index, self._state[N_INDEXED] = np.zeros(2 * len(self._depth), np.int32), 0
        if n_requests > len(self._results):
            length = max(2 * n_requests, 2**10)
            self._requests, self._results = np.zeros((length, 2), np.int32), np.zeros(length, np.int32)
        entries = Entries(
            self._state, self._operation, self._operands.ravel(), self._numbers, self._depth, self._index,
            self._requests.ravel(), self._results,
        )  # fmt: skip
        self._run = append.bind_brief(entries)
