"""Traces a formula for one symbolic row, whose data are placeholders on the tape."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.basic import ARange
from pytensor.tensor.elemwise import DimShuffle

from mixtab.native import machine as op
from mixtab.native.tape import Tape, Traced
from mixtab.native.tracing import REARRANGING, Interpreter, Untraceable, graph_of, kind_of

_MOST_CHOICES = 64  # that an index may take from row to row; each costs every row

type Operation = tuple[int, int, int, int]  # its slot, its kind, and its operands


@dataclass(frozen=True, eq=False)
class RowTrace:
    outputs: np.ndarray  # a slot for each cluster
    operations: list[Operation]  # those that depend on the data
    data: dict[int, np.ndarray]  # each placeholder's value in every row


@dataclass(frozen=True, eq=False)
class _Data:
    """What depends on the data alone, for a table of the first row and for all. Their shapes show the rows' axis."""

    first: Any
    whole: Any

    @cached_property
    def row_axis(self) -> int | None:
        sizes = zip(np.shape(self.first), np.shape(self.whole), strict=True)
        axes = [axis for axis, (one, many) in enumerate(sizes) if one != many]
        if len(axes) > 1 or (axes and np.shape(self.first)[axes[0]] != 1):
            raise Untraceable("an operation that mixes rows")
        return axes[0] if axes else None

    def columns(self) -> np.ndarray:
        """One for each entry of `first`."""
        if (axis := self.row_axis) is None:
            raise Untraceable("the number of rows")
        return np.moveaxis(self.whole, axis, -1).reshape(np.size(self.first), self.whole.shape[axis])


def trace_row(
    formula: Callable[..., Any],
    data: Mapping[str, np.ndarray],
    parameters: Mapping[str, Any],
    tape: Tape,
    k: int,
    may_choose: bool,
) -> RowTrace:
    """`formula` takes `data`, of two rows or more, and `parameters` by name, and returns (row, cluster).

    Only if it `may_choose` can it pick parameters by an index that differs from row to row.
    """
    interpreter = _RowInterpreter(tape, _MOST_CHOICES * may_choose)
    inputs: list[Any] = [_Data(array[:1], array) for array in data.values()]
    inputs += [value for value in parameters.values() if isinstance(value, Traced | np.ndarray)]
    with np.errstate(all="ignore"):
        result = interpreter.placeholders(interpreter.run(graph_of(formula, (), {**data, **parameters}), inputs))
    slots = tape.slots(result)
    if slots.ndim > 1 and len(slots) > 1:
        raise Untraceable("a parameter with a value for each row")
    return RowTrace(np.broadcast_to(slots, (1, k))[0], interpreter.operations(), interpreter.data)


class _RowInterpreter(Interpreter):
    def __init__(self, tape: Tape, most_choices: int) -> None:
        super().__init__(tape)
        self._most_choices = most_choices
        self.data: dict[int, np.ndarray] = {}
        self._first_slot = len(tape)
        self._known: dict[_Data, Any] = {}

    def placeholders(self, value: Any) -> Any:
        """Data as the symbolic row has them. What is the same in all rows is a constant, and can settle a branch."""
        if not isinstance(value, _Data):
            return value
        if value not in self._known:
            columns = np.asarray(value.columns(), float)
            varies = (columns != columns[:, :1]).any(1)
            if varies.any():
                slots = self.tape.slots(columns[:, 0]).copy() if not varies.all() else np.zeros(len(columns), np.int32)
                slots[varies] = self.tape.placeholders(int(varies.sum()))
                self.data |= zip(slots[varies].tolist(), columns[varies], strict=True)
            self._known[value] = Traced(slots.reshape(value.first.shape)) if varies.any() else value.first
        return self._known[value]

    def operations(self) -> list[Operation]:
        by_row, operations = set(self.data), []
        for slot, operation, left, right in self.tape.operations(self._first_slot):
            if left in by_row or right in by_row:
                by_row.add(slot)
                operations.append((slot, operation, left, right))
        return operations

    def node(self, node: Apply, inputs: list[Any]) -> list[Any]:
        if _Data not in map(type, inputs) or kind_of(node.op.__class__) is OpFromGraph:
            return super().node(node, inputs)
        if Traced not in map(type, inputs):
            return self._on_data(node, inputs)
        if type(node.op).__name__ not in REARRANGING:
            return super().node(node, [self.placeholders(value) for value in inputs])
        for i, (variable, value) in enumerate(zip(node.inputs, inputs, strict=True)):
            if isinstance(value, _Data):
                if "float" in getattr(variable, "dtype", ""):
                    value = self.placeholders(value)
                elif value.row_axis is None or _counts_rows(variable):  # a shape, or an index that keeps rows in place
                    value = value.first
                else:
                    return [self._chosen_by_row(node, inputs, i)]
                inputs = [*inputs[:i], value, *inputs[i + 1 :]]
        return super().node(node, inputs)

    def external(self, node: Apply, inputs: list[Any]) -> list[Any]:
        by_row = {*self.data, *(slot for slot, *_ in self.operations())}
        if any(not by_row.isdisjoint(value.slots.flat) for value in inputs if isinstance(value, Traced)):
            raise Untraceable("an operation that the row machine lacks")
        return super().external(node, inputs)

    def _on_data(self, node: Apply, inputs: list[Any]) -> list[Any]:
        first = super().node(node, [value.first if isinstance(value, _Data) else value for value in inputs])
        whole = super().node(node, [value.whole if isinstance(value, _Data) else value for value in inputs])
        results = [_Data(*pair) for pair in zip(first, whole, strict=True)]
        had_rows = any(isinstance(value, _Data) and value.row_axis is not None for value in inputs)
        if had_rows and not type(node.op).__name__.startswith("Shape") and results[0].row_axis is None:
            raise Untraceable("an operation that mixes rows")
        return [
            each.first if each.row_axis is None and np.array_equal(each.first, each.whole) else each for each in results
        ]

    def _chosen_by_row(self, node: Apply, inputs: list[Any], place: int) -> Any:
        """With an index that differs by row: the sum, over its values, of what each picks where it applies."""
        index = inputs[place]
        columns = index.columns()
        choices, chosen = np.unique(columns[0], return_inverse=True)
        if (columns != columns[0]).any() or len(choices) > self._most_choices or index.first.dtype == bool:
            raise Untraceable("an index that differs by row")
        conditions = self.tape.placeholders(len(choices))
        self.data |= {slot: 1.0 * (chosen == i) for i, slot in enumerate(conditions.tolist())}
        picks = [
            self.tape.slots(self.node(node, [*inputs[:place], np.full_like(index.first, c), *inputs[place + 1 :]])[0])
            for c in choices
        ]
        if len(picks) == 1:
            return Traced(picks[0])
        applies = Traced(conditions.reshape(-1, *[1] * picks[0].ndim))
        return self.reduce("Add", self.tape.apply(op.WHEN, Traced(np.array(picks)), applies), (0,))


def _counts_rows(index: Variable) -> bool:
    while index.owner and isinstance(index.owner.op, DimShuffle):
        index = index.owner.inputs[0]
    return index.owner is not None and isinstance(index.owner.op, ARange)
