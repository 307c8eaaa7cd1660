"""Evaluates PyTensor formulas without compiling them: with NumPy on numbers, and onto a tape on traced arrays."""

import importlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise

from mixtab.native import machine as op
from mixtab.native.reference import Compiled
from mixtab.native.tape import Traced, Value

_DIRECT = {
    "Sub": op.SUBTRACT, "Reciprocal": op.RECIPROCAL, "Exp": op.EXP, "Expm1": op.EXPM1, "Log": op.LOG, "Log1p": op.LOG1P,
    "Softplus": op.SOFTPLUS, "Sigmoid": op.SIGMOID, "GammaLn": op.LOG_GAMMA, "Erf": op.ERF, "Erfc": op.ERFC,
    "Erfcx": op.ERFCX, "I0e": op.I0E, "Sin": op.SIN, "Cos": op.COS, "ArcTan": op.ARCTAN, "Abs": op.ABSOLUTE,
    "LT": op.LESS, "EQ": op.EQUAL, "Add": op.ADD, "Mul": op.MULTIPLY, "AND": op.MULTIPLY, "Pow": op.POWER,
    "Sqrt": op.SQUARE_ROOT, "Maximum": op.MAXIMUM,
}  # fmt: skip

# The other scalar operations, in terms of those; `f(name, *arguments)` applies one.
_COMPOSED: dict[str, Callable[..., Value]] = {
    "Neg": lambda f, x: f("Sub", 0.0, x),
    "Sqr": lambda f, x: f("Mul", x, x),
    "TrueDiv": lambda f, x, y: f("Mul", x, f("Reciprocal", y) if isinstance(y, Traced) else 1 / np.asarray(y, float)),
    "Identity": lambda f, x: x,
    "Cast": lambda f, x: x,
    "Invert": lambda f, x: f("EQ", x, 0.0),
    "GT": lambda f, x, y: f("LT", y, x),
    "GE": lambda f, x, y: f("Invert", f("LT", x, y)),
    "LE": lambda f, x, y: f("GE", y, x),
    "NEQ": lambda f, x, y: f("Invert", f("EQ", x, y)),
    "OR": lambda f, x, y: f("GT", f("Add", x, y), 0.0),
    "IsNan": lambda f, x: f("NEQ", x, x),
    "IsInf": lambda f, x: f("EQ", f("Abs", x), np.inf),
    "Sign": lambda f, x: f("Sub", f("GT", x, 0.0), f("LT", x, 0.0)),
    "Minimum": lambda f, x, y: f("Switch", f("LT", x, y), x, y),
    "Clip": lambda f, x, low, high: f("Minimum", f("Maximum", x, low), high),
    "Log1mexp": lambda f, x: f("Log", f("Neg", f("Expm1", x))),
    "Tanh": lambda f, x: f("Sub", f("Mul", 2.0, f("Sigmoid", f("Mul", 2.0, x))), 1.0),
    "I0": lambda f, x: f("Mul", f("I0e", x), f("Exp", f("Abs", x))),
}

REARRANGING = {
    "Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "Join", "MakeVector", "Alloc", "Reshape", "SpecifyShape",
    "ExtractDiag", "ScalarFromTensor", "TensorFromScalar", "Split", "JoinDims", "SplitDims",
}  # fmt: skip


class Untraceable(Exception):
    """A formula does something that this way of recording it has no operation for."""


@dataclass(frozen=True, eq=False)
class _Graph:
    inputs: list[Variable]
    nodes: list[Apply]
    outputs: Any

    @cached_property
    def plan(self) -> tuple[dict[Variable, Any], list[tuple[Apply, list[Variable]]]]:
        """All that depends on no input; and the other nodes, with their operands."""
        leaves = [x for node in self.nodes for x in _operands(node)]
        _map_leaves(leaves.append, self.outputs)
        fixed, steps = {x: x.data for x in leaves if isinstance(x, Constant)}, []
        for node in self.nodes:
            if all(x in fixed for x in _operands(node)):
                results = Interpreter(None).node(node, [fixed[x] for x in _operands(node)])
                fixed.update(zip(node.outputs, results, strict=True))
            else:
                steps.append((node, _operands(node)))
        return fixed, steps


def evaluate(formula: Callable[..., Any], *arguments: Any, tape: Any = None, **named: Any) -> Any:
    """The result of `formula`, a function of PyTensor tensors that returns tensors, alone or in lists and tuples.

    Arrays and traced arrays become its tensors; other arguments must be hashable and reach it as they are.
    The graph is built once for each formula and pattern of shapes.
    """
    values = (*arguments, *named.values())
    graph = graph_of(formula, arguments, named)
    with np.errstate(all="ignore"):
        return Interpreter(tape).run(graph, [value for value in values if isinstance(value, Traced | np.ndarray)])


def graph_of(formula: Callable[..., Any], arguments: tuple, named: Mapping[str, Any]) -> _Graph:
    return _build(formula, tuple(named), tuple(_pattern(value) for value in (*arguments, *named.values())))


def _pattern(value: Any) -> tuple[bool, Hashable]:
    if isinstance(value, Traced | np.ndarray):
        return True, tuple(1 if size == 1 else None for size in _array(value).shape)
    return False, value


def _array(value: Any) -> np.ndarray:
    return value.slots if isinstance(value, Traced) else value


def _map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    return [_map_leaves(function, item) for item in nest] if isinstance(nest, list | tuple) else function(nest)


def _operands(node: Apply) -> list[Variable]:
    # Links keep parameters valid and tables are validated, so PyMC's checks of both are left out.
    return node.inputs[:1] if isinstance(node.op, CheckAndRaise) else node.inputs


def _sort_nodes(outputs: Any) -> list[Apply]:
    ordered: dict[Apply, None] = {}
    stack: list[Variable] = []
    _map_leaves(stack.append, outputs)
    while stack:
        node = stack[-1].owner
        if node is not None and node not in ordered:
            if waiting := [x for x in _operands(node) if x.owner is not None and x.owner not in ordered]:
                stack += waiting
                continue
            ordered[node] = None
        stack.pop()
    return list(ordered)


@lru_cache(maxsize=1024)
def _build(formula: Callable[..., Any], names: tuple[str, ...], patterns: tuple) -> _Graph:
    values = [pt.tensor(shape=detail, dtype="float64") if is_array else detail for is_array, detail in patterns]
    n_positional = len(values) - len(names)
    result = formula(*values[:n_positional], **dict(zip(names, values[n_positional:], strict=True)))
    outputs = _map_leaves(lambda x: x if isinstance(x, Variable) else pt.constant(np.asarray(x, float)), result)
    return _Graph([value for value in values if isinstance(value, Variable)], _sort_nodes(outputs), outputs)


@lru_cache(maxsize=1024)
def _inner_graph(node: Apply) -> _Graph:
    outputs = list(node.op.inner_outputs)
    return _Graph(node.op.inner_inputs, _sort_nodes(outputs), outputs)


@cache
def kind_of(op_class: type) -> type | None:
    """The base class that decides how an operation is run. PyTensor's classes are slow under `isinstance`."""
    kinds = (Elemwise, DimShuffle, CheckAndRaise, CAReduce, OpFromGraph)
    return next((kind for kind in kinds if issubclass(op_class, kind)), None)


@cache
def _numpy_function(scalar_op: Any) -> Callable[..., Any]:
    name = type(scalar_op).__name__
    if name == "Softplus":
        return lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    if name in ("Cast", "Identity"):
        return lambda x: x
    if not getattr(scalar_op, "nfunc_spec", None):
        return np.vectorize(scalar_op.impl)
    path, arity, _ = scalar_op.nfunc_spec
    module, _, function_name = path.rpartition(".")
    function = getattr(importlib.import_module(module or "numpy"), function_name)
    return (lambda *xs: reduce(function, xs)) if arity == 2 else function


class Interpreter:
    def __init__(self, tape: Any) -> None:
        self.tape = tape

    def run(self, graph: _Graph, inputs: list[Value]) -> Any:
        fixed, steps = graph.plan
        known = fixed | dict(zip(graph.inputs, inputs, strict=True))
        for node, operands in steps:
            known.update(zip(node.outputs, self.node(node, [known[x] for x in operands]), strict=True))
        return _map_leaves(known.__getitem__, graph.outputs)

    def node(self, node: Apply, inputs: list[Any]) -> list[Any]:
        if kind_of(node.op.__class__) is OpFromGraph:
            return self.run(_inner_graph(node), inputs)
        try:
            return self._natively(node, inputs)
        except Untraceable:
            return self.external(node, inputs)

    def external(self, node: Apply, inputs: list[Any]) -> list[Any]:
        is_traced = tuple(isinstance(value, Traced) for value in inputs)
        return self.tape.external(*Compiled.of(node, [_array(value) for value in inputs], is_traced))

    def _natively(self, node: Apply, inputs: list[Any]) -> list[Any]:
        operation, first = node.op, inputs[0] if inputs else None
        traced, kind = Traced in map(type, inputs), kind_of(operation.__class__)
        if kind is Elemwise and len(node.outputs) == 1:
            return [self._elementwise(node, inputs, traced)]
        if kind is DimShuffle:
            kept = np.asarray(_array(first)).transpose([*operation.shuffle, *operation.drop])
            sizes = iter(kept.shape)
            moved = kept.reshape([1 if axis == "x" else next(sizes) for axis in operation.new_order])
            return [Traced(moved) if traced else moved]
        if kind is CheckAndRaise:
            return inputs
        name = type(operation).__name__
        if not traced or name in ("Shape", "Shape_i"):
            return _perform(node, [_array(value) for value in inputs])
        if name in REARRANGING and not _has_traced_index(node, inputs):
            is_data = [
                isinstance(v, Traced) or "float" in getattr(x, "dtype", "")
                for x, v in zip(node.inputs, inputs, strict=True)
            ]
            inputs = [self.tape.slots(v) if data else v for v, data in zip(inputs, is_data, strict=True)]
            return [Traced(np.asarray(slots, np.int32)) for slots in _perform(node, inputs)]
        if kind is CAReduce:
            return [self.reduce(type(operation.scalar_op).__name__, first, operation.axis)]
        if name == "Dot" or type(getattr(operation, "core_op", None)).__name__ == "Dot":
            left, right = (self.tape.slots(value) for value in inputs)
            products = self.tape.apply(op.MULTIPLY, Traced(left[..., None]), Traced(right[..., None, :, :]))
            return [self.reduce("Add", products, (products.slots.ndim - 2,))]
        if name == "CumOp" and operation.mode == "add":
            totals = self._running_total(np.moveaxis(_array(first), operation.axis, 0))
            return [Traced(np.moveaxis(totals, 0, operation.axis))]
        raise Untraceable(name)

    def _elementwise(self, node: Apply, inputs: list[Any], traced: bool) -> Value:
        name = type(node.op.scalar_op).__name__
        if name == "Second":
            filled = np.broadcast_arrays(*map(_array, inputs))[1]
            return Traced(filled) if isinstance(inputs[1], Traced) else filled
        dtype = node.outputs[0].type.dtype
        if traced and name == "Cast" and "float" not in dtype and "float" in node.inputs[0].type.dtype:
            raise Untraceable("rounding")
        if traced:
            return self._scalar(name, *inputs)
        if "float" in dtype:  # PyTensor types small constants as float32, whose logarithms would lose digits
            dtype, inputs = "float64", [np.asarray(value, float) for value in inputs]
        return np.asarray(_numpy_function(node.op.scalar_op)(*inputs), dtype)

    def _scalar(self, name: str, *inputs: Any) -> Any:
        if name == "Switch":
            return self._switch(*inputs)
        if name == "Pow" and isinstance(inputs[1], Traced):
            return self._scalar("Exp", self._scalar("Mul", inputs[1], self._scalar("Log", inputs[0])))
        if name == "Pow" and np.all(inputs[1] == 2):
            return self._scalar("Sqr", inputs[0])
        if name == "Pow" and np.all(inputs[1] == 0.5):
            return self._scalar("Sqrt", inputs[0])
        if name in _COMPOSED:
            return _COMPOSED[name](self._scalar, *inputs)
        if name not in _DIRECT:
            raise Untraceable(name)
        if len(inputs) == 1 and name not in ("Add", "Mul", "Maximum"):
            return self.tape.apply(_DIRECT[name], inputs[0])
        return reduce(lambda x, y: self.tape.apply(_DIRECT[name], x, y), inputs)

    def _switch(self, condition: Any, chosen: Any, other: Any) -> Value:
        if not isinstance(condition, Traced):
            return Traced(np.where(condition, self.tape.slots(chosen), self.tape.slots(other)))
        halves = [(chosen, condition), (other, self._scalar("Invert", condition))]
        if self.tape.inside_support:
            possible = [half for half, _ in halves if isinstance(half, Traced) or not np.all(half == -np.inf)]
            if len(possible) == 1:
                return Traced(np.broadcast_arrays(self.tape.slots(possible[0]), condition.slots)[0])
        return self.tape.apply(op.ADD, *(self.tape.apply(op.WHEN, *half) for half in halves))

    def reduce(self, name: str, value: Any, axes: tuple[int, ...] | None) -> Value:
        slots = value.slots
        axes = tuple(range(slots.ndim)) if axes is None else axes
        slots = np.moveaxis(slots, axes, range(len(axes)))
        if slots.size == 0:
            return np.zeros(slots.shape[len(axes) :])
        slots = slots.reshape(-1, *slots.shape[len(axes) :])
        while (half := len(slots) // 2) > 0:
            paired = self._scalar(name, Traced(slots[:half]), Traced(slots[half : 2 * half]))
            slots = np.concatenate([paired.slots, slots[2 * half :]])
        return Traced(slots[0, ...])

    def _running_total(self, slots: np.ndarray) -> np.ndarray:
        """Along the first axis, from the totals of pairs, so that no long chain of sums waits on itself."""
        totals = slots.copy()
        if len(slots) > 1:
            totals[1::2] = self._running_total(self.tape.apply(op.ADD, Traced(slots[:-1:2]), Traced(slots[1::2])).slots)
            totals[2::2] = self.tape.apply(op.ADD, Traced(totals[1:-1:2]), Traced(slots[2::2])).slots
        return totals


def _has_traced_index(node: Apply, inputs: list[Any]) -> bool:
    return "Subtensor" in type(node.op).__name__ and any(isinstance(value, Traced) for value in inputs[1:])


def _perform(node: Apply, inputs: list[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]
