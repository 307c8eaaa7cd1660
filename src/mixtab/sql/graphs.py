"""Translates a PyTensor graph into scalar expressions, by running it on arrays of them."""

from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, Elemwise

from mixtab.native.tracing import Interpreter
from mixtab.sql.expressions import Expressions, Node, Scalar
from mixtab.sql.functions import FUNCTIONS

_NUMERIC = Interpreter(None)
_MOVING = {"DimShuffle", "Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "Reshape", "Shape", "Shape_i"}
_UNCHANGED = {"Cast", "Identity", "SpecifyShape"}


def translate(e: Expressions, outputs: list[Variable], known: dict[Variable, np.ndarray]) -> list[np.ndarray]:
    """An array of dtype object holds expressions; whatever depends on none is worked out as numbers.

    `known` starts with the inputs, and keeps all that is found for the next call.
    """

    def value_of(variable: Variable) -> Any:
        return variable.data if isinstance(variable, Constant) else known[variable]

    with np.errstate(all="ignore"):
        for node in toposort(outputs, blockers=known):
            found = _apply(e, node, [value_of(variable) for variable in node.inputs])
            known.update(zip(node.outputs, map(_numbers_if_possible, found, node.outputs), strict=True))
    return [value_of(output) for output in outputs]


def _is_symbolic(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _numbers_if_possible(value: Any, variable: Variable) -> Any:
    if not _is_symbolic(value) or any(isinstance(entry, Node) for entry in value.flat):
        return value
    return value.astype(float if "float" in variable.type.dtype else variable.type.dtype)


def as_scalars(array: Any) -> np.ndarray:
    return array if _is_symbolic(array) else np.asarray(array, float).astype(object)


def _apply(e: Expressions, node: Apply, inputs: list[Any]) -> list[Any]:
    op = node.op
    first: Any = inputs[0] if inputs else None
    name = type(getattr(op, "scalar_op", getattr(op, "core_op", op))).__name__
    if isinstance(op, CheckAndRaise):  # of parameters, which are valid
        return [first]
    if not any(map(_is_symbolic, inputs)):
        return _NUMERIC.node(node, inputs)
    if isinstance(op, OpFromGraph):
        return translate(e, list(op.inner_outputs), dict(zip(op.inner_inputs, inputs, strict=True)))
    if name in _UNCHANGED or name in ("ScalarFromTensor", "TensorFromScalar"):
        return [first]
    if name == "Second":
        return [np.broadcast_arrays(*inputs)[1]]
    if isinstance(op, Elemwise) and name in FUNCTIONS:
        each = np.frompyfunc(lambda *scalars: _scalar(e, node, name, scalars), len(inputs), 1)
        return [np.asarray(each(*map(as_scalars, inputs)), object)]
    if isinstance(op, CAReduce) and name in FUNCTIONS:
        return [_reduce(e, name, first, op.axis)]
    if name in _MOVING and not any(map(_is_symbolic, inputs[1:])):
        return [np.asarray(found, getattr(found, "dtype", object)) for found in _NUMERIC.node(node, inputs)]
    if name.startswith("AdvancedSubtensor") and len(inputs) == 2 and not _is_symbolic(first):
        return [_by_level(e, node, first, inputs[1])]
    if name == "MakeVector":
        return [np.stack([as_scalars(scalar) for scalar in inputs])]
    if name == "Alloc":
        return [np.broadcast_to(first, tuple(map(int, inputs[1:])))]
    if name == "Join":
        axis, arrays = (op.axis, inputs) if hasattr(op, "axis") else (int(first), inputs[1:])
        return [np.concatenate([as_scalars(array) for array in arrays], axis)]
    raise NotImplementedError(f"the operation {name}")


def _scalar(e: Expressions, node: Apply, name: str, scalars: tuple[Scalar, ...]) -> Scalar:
    def of_numbers(*arrays: np.ndarray) -> np.ndarray:
        typed = [a != 0 if x.type.dtype == "bool" else a for a, x in zip(arrays, node.inputs, strict=True)]
        return _NUMERIC.node(node, typed)[0]

    if name in ("Add", "Mul", "Switch") or (found := e.folded(of_numbers, scalars)) is None:
        return FUNCTIONS[name](e, *scalars)
    return found


def _reduce(e: Expressions, name: str, array: np.ndarray, axes: tuple[int, ...] | None) -> np.ndarray:
    axes = tuple(range(array.ndim)) if axes is None else axes
    moved = np.moveaxis(array, axes, range(-len(axes), 0))
    found = np.empty(moved.shape[: array.ndim - len(axes)], object)
    for index in np.ndindex(found.shape):
        scalars = tuple(moved[index].flat)
        extreme = {"Maximum": np.max, "Minimum": np.min}.get(name)
        folded = extreme and e.folded(lambda *each: extreme(np.broadcast_arrays(*each), axis=0), scalars)  # noqa: B023
        found[index] = FUNCTIONS[name](e, *scalars) if folded is None else folded
    return found


def _by_level(e: Expressions, node: Apply, numbers: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Numbers indexed by one label."""
    if len(set(index.flat)) > 1 or not (label := index.flat[0]).table:
        raise NotImplementedError("indexing by a value that is not a label")
    by_level = [_NUMERIC.node(node, [numbers, np.full(index.shape, int(i))])[0] for i in np.nan_to_num(label.table)]
    found, stacked = np.empty(by_level[0].shape, object), np.stack(by_level, axis=-1)
    for position in np.ndindex(found.shape):
        found[position] = e.lookup(label.arguments[0], stacked[position])
    return found
