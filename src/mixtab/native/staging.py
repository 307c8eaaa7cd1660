"""Runs a formula again and again on new data, for many draws of its parameters at once.

Whatever depends on the parameters alone is worked out once. The rest becomes a flat list of NumPy calls, because for a
few rows the time goes on finding out what to call.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise

from mixtab.native.tracing import REARRANGING, Interpreter, graph_of

_NUMPY = Interpreter(None)


@dataclass(frozen=True, eq=False, slots=True)
class ByDraw:
    """An array with the draws on an extra last axis."""

    array: np.ndarray
    is_fixed: bool = False  # the same on every call
    parts: dict[Any, "ByDraw"] = field(default_factory=dict)  # of a fixed one, by index, so that they are fixed too


class Staged:
    """For arguments like these: the same fixed ones, and others with the same axes of length 1."""

    def __init__(self, formula: Callable[..., Any], arguments: tuple, named: Mapping[str, Any]) -> None:
        graph = graph_of(formula, tuple(map(_one_draw, arguments)), {k: _one_draw(v) for k, v in named.items()})
        given = [(j, x) for j, x in enumerate((*arguments, *named.values())) if isinstance(x, ByDraw | np.ndarray)]
        self._places: dict[Variable, int] = {}
        self._values: list[Any] = []  # None where it differs from call to call
        self._by_draw: list[bool] = []
        self._inputs: list[tuple[int, int]] = []
        self._steps: list[tuple[Callable[..., Any], list[int], int]] = []
        for variable, (position, x) in zip(graph.inputs, given, strict=True):
            fixed = x.array if isinstance(x, ByDraw) and x.is_fixed else None
            self._places[variable] = place = self._new(fixed, isinstance(x, ByDraw))
            self._inputs += [(position, place)] * (fixed is None)
        for node in graph.nodes:
            self._stage(node)
        self._is_list = isinstance(graph.outputs, list)
        self._outputs = list(map(self._place, graph.outputs if self._is_list else [graph.outputs]))

    def __call__(self, arguments: tuple) -> Any:
        """`arguments` has the named ones last."""
        values = self._values.copy()
        for position, place in self._inputs:
            values[place] = x.array if isinstance(x := arguments[position], ByDraw) else x
        get = values.__getitem__
        for function, operands, place in self._steps:
            values[place] = function(*map(get, operands))
        results = [ByDraw(values[place]) if self._by_draw[place] else values[place] for place in self._outputs]
        return results if self._is_list else results[0]

    def _new(self, value: Any, by_draw: bool) -> int:
        self._values.append(value)
        self._by_draw.append(by_draw)
        return len(self._values) - 1

    def _place(self, variable: Variable) -> int:
        if isinstance(variable, Constant) and variable not in self._places:
            is_float = "float" in getattr(variable, "dtype", "")
            self._places[variable] = self._new(np.asarray(variable.data, float) if is_float else variable.data, False)
        return self._places[variable]

    def _step(self, function: Callable[..., Any], operands: list[int], by_draw: bool) -> int:
        varying = {place for _, place in self._inputs} | {place for *_, place in self._steps}
        if varying.isdisjoint(operands):
            return self._new(function(*(self._values[place] for place in operands)), by_draw)
        self._steps.append((function, operands, place := self._new(None, by_draw)))
        return place

    def _stage(self, node: Apply) -> None:
        operation, name = node.op, type(node.op).__name__
        if isinstance(operation, CheckAndRaise):
            self._places[node.outputs[0]] = self._place(node.inputs[0])
            return
        operands = list(map(self._place, node.inputs))
        flags = [self._by_draw[place] for place in operands]
        by_draw = any(flags)
        function: Callable[..., Any]
        if isinstance(operation, Elemwise):
            function = _elementwise(node)
            for j, variable in enumerate(node.inputs):
                if by_draw and not flags[j] and not all(variable.type.broadcastable):  # a single number fits any axes
                    operands[j] = self._step(_with_draw_axis, [operands[j]], True)
        elif isinstance(operation, DimShuffle):
            function = _shuffling(operation, by_draw)
        elif by_draw and name in ("Shape", "Shape_i"):
            function, by_draw = lambda x: _perform(node, 0, x[..., 0]), False
        elif isinstance(operation, CAReduce) and (ufunc := _ufunc(operation.scalar_op)):
            axes = tuple(range(node.inputs[0].type.ndim)) if operation.axis is None else operation.axis
            function = partial(ufunc.reduce, axis=axes)
        elif name == "Subtensor" and not any(flags[1:]):  # which indexes from the front, and so leaves the draws
            function = partial(_indexed, node)
        elif by_draw and name in REARRANGING and all(map(_is_float, np.compress(flags, node.inputs))):
            function = partial(_rearranged, node, 0, flags)
        else:
            function = partial(_draw_by_draw, node, 0, flags) if by_draw else partial(_perform, node, 0)
        self._places[node.outputs[0]] = self._step(function, operands, by_draw)
        for number, output in enumerate(node.outputs[1:], 1):
            further = partial(_draw_by_draw, node, number, flags) if by_draw else partial(_perform, node, number)
            self._places[output] = self._step(further, operands, by_draw)


def _one_draw(value: Any) -> Any:
    return value.array[..., 0] if isinstance(value, ByDraw) else value


def _with_draw_axis(array: Any) -> np.ndarray:
    return np.asarray(array)[..., None]


def _is_float(variable: Variable) -> bool:
    return "float" in getattr(variable, "dtype", "")


def _perform(node: Apply, output: int, *inputs: Any) -> Any:
    return _NUMPY.node(node, list(inputs))[output]


def _indexed(node: Apply, *inputs: Any) -> Any:
    node.op.perform(node, inputs, result := [[None]])
    return result[0][0]


def _ufunc(scalar_op: Any) -> Any:
    return getattr(np, (getattr(scalar_op, "nfunc_spec", None) or [""])[0], None)


def _elementwise(node: Apply) -> Callable[..., Any]:
    """NumPy's own function, unless its rules for whole numbers and truth values could differ from PyTensor's."""
    if type(node.op.scalar_op).__name__ == "Cast" and _is_float(node.outputs[0]):
        return partial(np.asarray, dtype=float)
    function = _ufunc(node.op.scalar_op)
    if function is None or not (any(map(_is_float, node.inputs)) or node.outputs[0].type.dtype == "bool"):
        return partial(_perform, node, 0)
    return (lambda *xs: reduce(function, xs)) if len(node.inputs) != node.op.scalar_op.nfunc_spec[1] else function


def _shuffling(operation: DimShuffle, by_draw: bool) -> Callable[[Any], np.ndarray]:
    order = [*operation.drop, *operation.shuffle, *[operation.input_ndim] * by_draw]
    index = (*[0] * len(operation.drop), *(None if axis == "x" else slice(None) for axis in operation.new_order))
    return lambda x: np.asarray(x).transpose(order)[index]


def _rearranged(node: Apply, output: int, flags: list[bool], *inputs: Any) -> np.ndarray:
    """Rearrange the entries' numbers, and then fetch all draws of each entry."""
    n_draws = max(x.shape[-1] for x, flag in zip(inputs, flags, strict=True) if flag)
    entries, numbered, start = [], list(inputs), 0
    for j, (x, flag) in enumerate(zip(inputs, flags, strict=True)):
        if _is_float(node.inputs[j]):
            x = x if flag else _with_draw_axis(x)
            entries.append((x if x.shape[-1] == n_draws else x.repeat(n_draws, -1)).reshape(-1, n_draws))
            numbered[j] = np.arange(start, start := start + len(entries[-1])).reshape(x.shape[:-1])
    chosen = np.asarray(_perform(node, output, *numbered), int)
    return (entries[0] if len(entries) == 1 else np.concatenate(entries))[chosen]


def _draw_by_draw(node: Apply, output: int, flags: list[bool], *inputs: Any) -> np.ndarray:
    n_draws = max(x.shape[-1] for x, flag in zip(inputs, flags, strict=True) if flag)
    draws = (
        [x[..., d % x.shape[-1]] if flag else x for x, flag in zip(inputs, flags, strict=True)] for d in range(n_draws)
    )
    return np.stack([_perform(node, output, *one) for one in draws], axis=-1)
