"""Records scalar operations on arrays of slots."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mixtab.native import machine as op
from mixtab.native.schedule import External, Program, schedule

ZERO, ONE = 0, 1  # the slots of these constants
_WORTH_MERGING = 48  # in smaller arrays, looking for repeats costs more than it saves
_ON_NUMBERS: dict[int, Callable[[float, float], float]] = {
    op.ADD: np.add,
    op.SUBTRACT: np.subtract,
    op.MULTIPLY: np.multiply,
    op.RECIPROCAL: lambda x, _: np.reciprocal(x),
    op.LOG: lambda x, _: np.log(x),
}


@dataclass(frozen=True, eq=False)
class Traced:
    """An array whose entries depend on the tape's inputs, held as the slot of each."""

    slots: np.ndarray


type Value = Traced | np.ndarray


class Tape:
    def __init__(self, n_inputs: int) -> None:
        self.inside_support = False  # while true, formulas' branches for impossible values are left out
        self._size = 0
        self._operation: np.ndarray = np.empty(4096, np.int8)
        self._left: np.ndarray = np.empty(4096, np.int32)
        self._right: np.ndarray = np.empty(4096, np.int32)
        self._depth: np.ndarray = np.empty(4096, np.int32)
        self._numbers: np.ndarray = np.empty(4096)
        self._constants = {0.0: ZERO, 1.0: ONE}
        self._scalars: dict[tuple[int, int, int], int] = {}
        self._externals: dict[int, list[External]] = {}  # by depth
        self._recent: dict[tuple, np.ndarray] = {}
        self._append(op.CONSTANT, 2)
        self._numbers[[ZERO, ONE]] = 0.0, 1.0
        self.inputs = Traced(self._append(op.INPUT, n_inputs))

    def __len__(self) -> int:
        return self._size

    def placeholders(self, count: int) -> np.ndarray:
        """Slots that stand for data. Nothing that is scheduled may depend on them."""
        slots = self._append(op.CONSTANT, count)
        self._numbers[slots] = np.nan
        return slots

    def operations(self, start: int) -> Iterator[tuple[int, int, int, int]]:
        """Each slot from `start` on, with its operation and its operands."""
        fields = (array[start : self._size].tolist() for array in (self._operation, self._left, self._right))
        return zip(range(start, self._size), *fields, strict=True)

    def number(self, slot: int) -> float | None:
        """The slot's value, if it is a constant."""
        return self._numbers.item(slot) if self._operation.item(slot) == op.CONSTANT else None

    def constant(self, number: float) -> int:
        if number not in self._constants:
            self._constants[number] = slot = self._append(op.CONSTANT, 1).item()
            self._numbers[slot] = number
        return self._constants[number]

    def scalar(self, operation: int, a: int, b: int | None = None) -> int:
        """`apply` on single slots, far quicker to record. The same operation always gives the same slot."""
        if operation == op.MULTIPLY and ONE in (a, b):
            return a if b in (ONE, None) else b  # type: ignore[return-value]
        key = (operation, a, a if b is None else b)
        if key not in self._scalars:
            self._scalars[key] = self._new_scalar(*key)
        return self._scalars[key]

    def _new_scalar(self, operation: int, a: int, b: int) -> int:
        x, y = self.number(a), self.number(b)
        if x is not None and y is not None:
            return self.constant(float(_ON_NUMBERS[operation](x, y)))
        if operation == op.LOG:
            return self.apply(operation, Traced(np.array(a, np.int32))).slots.item()
        if (operation == op.ADD and a == ZERO) or (operation in (op.ADD, op.SUBTRACT) and b == ZERO):
            return a + b
        slot = self._reserve(1).start
        self._operation[slot], self._left[slot], self._right[slot] = operation, a, b
        self._depth[slot] = max(self._depth.item(a), self._depth.item(b)) + 1
        return slot

    def slots(self, value: Value | float) -> np.ndarray:
        if isinstance(value, Traced):
            return value.slots
        numbers = np.asarray(value, float)
        flat, codes = numbers.ravel(), slice(None)
        if flat.size == 1 and flat[0] in (0, 1):
            return np.full(numbers.shape, int(flat[0]), np.int32)
        if flat.size > _WORTH_MERGING:
            codes, flat = pd.factorize(flat, use_na_sentinel=False)
        new = self._append(op.CONSTANT, flat.size)
        self._numbers[new] = flat
        return np.where(flat == 0, ZERO, np.where(flat == 1, ONE, new))[codes].reshape(numbers.shape)

    def apply(self, operation: int, left: Value | float, right: Value | float | None = None) -> Traced:
        a = self.slots(left)
        b = a if right is None else self.slots(right)
        if a.shape != b.shape:
            zeros = np.zeros(np.broadcast_shapes(a.shape, b.shape), np.int32)
            a, b = a + zeros, b + zeros
        if a.ndim > 1 and len(a) > a.shape[-1]:  # the machine is fastest along long rows of adjacent slots
            return Traced(self._simplified(operation, a.T.ravel(), b.T.ravel()).reshape(a.T.shape).T)
        return Traced(self._simplified(operation, a.ravel(), b.ravel()).reshape(a.shape))

    def external(self, external: Any, shapes: list[tuple[int, ...]]) -> list[Traced]:
        """Record an `External`, a dataclass whose `outputs` are yet to be given these shapes and their slots."""
        outputs = [self._append(op.EXTERNAL, math.prod(shape)).reshape(shape) for shape in shapes]
        depth = 1 + max(int(self._depth[slots].max(initial=0)) for slots in external.operands)
        for slots in outputs:
            self._depth[slots] = depth
        self._externals.setdefault(depth, []).append(replace(external, outputs=outputs))
        return [Traced(slots) for slots in outputs]

    def _simplified(self, operation: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Slots for the results: ones that hold them already where algebra says so, else new ones."""
        known = self._known_results(operation, a, b)
        if known is None or (todo := known < 0).all():
            return self._record(operation, a, b)
        if todo.any():
            known[todo] = self._record(operation, a[todo], b[todo])
        return known

    def _known_results(self, operation: int, a: np.ndarray, b: np.ndarray) -> np.ndarray | None:
        if operation in (op.LOG, op.LOG1P):
            return self._known_logarithms(operation, a)
        if operation not in (op.ADD, op.SUBTRACT, op.MULTIPLY, op.WHEN) or not a.size or min(a.min(), b.min()) > ONE:
            return None
        if operation == op.ADD:
            known = np.where(a == ZERO, b, np.where(b == ZERO, a, -1))
            if (tail := (a == ONE) & (self._operation[b] == op.ERF)).any():  # PyMC counts on this for 1 + erf(x)
                negated = self._record(op.SUBTRACT, np.zeros_like(b[tail]), self._left[b[tail]])
                known[tail] = self._record(op.ERFC, negated, negated)
            return known
        if operation == op.SUBTRACT:
            return np.where(b == ZERO, a, -1)
        if operation == op.MULTIPLY:
            return np.where((a == ZERO) | (b == ONE), a, np.where((b == ZERO) | (a == ONE), b, -1))
        return np.where((a == ZERO) | (b == ONE), a, -1)

    def _known_logarithms(self, operation: int, a: np.ndarray) -> np.ndarray:
        """Undo an exp or a sigmoid, which is faster and keeps the digits of probabilities near 0 and 1."""
        made_by, left, right = self._operation[a], self._left[a], self._right[a]
        known = np.where(a == (ONE if operation == op.LOG else ZERO), ZERO, -1).astype(np.int32)
        complement = (made_by == op.SUBTRACT) & (left == (ONE if operation == op.LOG else ZERO))
        complement &= self._operation[right] == op.SIGMOID
        if complement.any():
            logit = self._left[right[complement]]
            known[complement] = self._record(op.SUBTRACT, np.zeros_like(logit), self._record(op.SOFTPLUS, logit, logit))
        if operation == op.LOG:
            known = np.where(made_by == op.EXP, left, known)
            if (sigmoid := made_by == op.SIGMOID).any():
                logit = left[sigmoid]
                known[sigmoid] = self._record(op.SUBTRACT, logit, self._record(op.SOFTPLUS, logit, logit))
        return known

    def _record(self, operation: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if a.size > _WORTH_MERGING:
            codes, pairs = pd.factorize(a.astype(np.int64) << 32 | b)
            return self._append(operation, len(pairs), pairs >> 32, pairs & 0xFFFFFFFF)[codes]
        key = (operation, a.tobytes(), b.tobytes())
        if key not in self._recent:
            self._recent[key] = self._append(operation, a.size, a, b)
        return self._recent[key]

    def _reserve(self, count: int) -> slice:
        new = slice(self._size, self._size + count)
        self._size = new.stop
        if new.stop > len(self._left):
            arrays = self._operation, self._left, self._right, self._depth, self._numbers
            self._operation, self._left, self._right, self._depth, self._numbers = (
                np.resize(array, 2 * new.stop) for array in arrays
            )
        return new

    def _append(
        self, operation: int, count: int, a: np.ndarray | None = None, b: np.ndarray | None = None
    ) -> np.ndarray:
        new = self._reserve(count)
        self._operation[new] = operation
        if a is None or b is None:
            self._left[new] = self._right[new] = self._depth[new] = 0
        else:
            self._left[new], self._right[new] = a, b
            self._depth[new] = np.maximum(self._depth[a], self._depth[b]) + 1
        return np.arange(new.start, new.stop, dtype=np.int32)

    def schedule(self, outputs: list[np.ndarray]) -> Program:
        used = slice(self._size)
        numbers = np.where(self._operation[used] == op.CONSTANT, self._numbers[used], 0.0)
        operands = np.array([self._left[used], self._right[used]])
        return schedule(self._operation[used], operands, self._depth[used], numbers, outputs, self._externals)
