"""The reference back end: PyTensor's own compilation and gradient, for each operation that the tape lacks.

The machine calls back into Python for these, and runs the rest of the formula as usual. An operation is compiled
once, whatever family, prior, table or K it serves.
"""

import threading
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply
from pytensor.tensor.elemwise import Elemwise

from mixtab.errors import SchemaError
from mixtab.native.routines import Call

_LOCK = threading.RLock()  # neither PyTensor's compiler nor its functions may be entered by two threads


class Operation:
    """One of PyTensor's, on inputs of these types. `is_traced` says which of them depend on the parameters."""

    def __init__(self, op: Any, types: tuple, is_traced: tuple[bool, ...]) -> None:
        self.is_traced, self.is_elementwise = is_traced, isinstance(op, Elemwise)
        traced = zip(types, is_traced, strict=True)
        self._inputs = [kind.clone(dtype="float64")() if flag else kind() for kind, flag in traced]
        # The tape holds all as floats, whole numbers and truth values too.
        operands = [
            x if x.type == kind or "float" in kind.dtype else x.astype(kind.dtype) for x, kind in self._with(types)
        ]
        self._outputs = [pt.as_tensor(output).astype("float64") for output in op(*operands, return_list=True)]
        self._adjoints = [output.type() for output in self._outputs]
        try:
            self._gradients = pytensor.grad(
                None,
                [x for x, flag in self._with(is_traced) if flag],
                known_grads=dict(zip(self._outputs, self._adjoints, strict=True)),
                disconnected_inputs="ignore",
            )
        except (NotImplementedError, pytensor.gradient.NullTypeGradError) as error:
            raise SchemaError(
                f"A prior or a family of your own applies {op} to a parameter, and PyTensor has no gradient for that. "
                "Make that argument a number, or use another distribution."
            ) from error

    def _with(self, others: tuple) -> Any:
        return zip(self._inputs, others, strict=True)

    def _compiled(self, inputs: list, outputs: list, mode: Any = None) -> Any:
        try:
            return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore", allow_input_downcast=True)
        except OSError as error:
            error.add_note(
                "A prior or a family of your own needs PyTensor's compiler, which needs a folder to write in. "
                "Before starting Python, set PYTENSOR_FLAGS=base_compiledir=<a writable folder>."
            )
            raise

    @cached_property
    def shapes(self) -> Any:
        return self._compiled(self._inputs, [output.shape for output in self._outputs], Mode("py", "fast_run"))

    @cached_property
    def values(self) -> Any:
        return self._compiled(self._inputs, self._outputs)

    @cached_property
    def gradients(self) -> Any:
        """Of the traced inputs, given the inputs and then the outputs' adjoints."""
        return self._compiled(self._inputs + self._adjoints, self._gradients)


_operation = cache(Operation)


@dataclass(frozen=True, eq=False)
class Compiled:
    """An operation's place on a tape. Inputs that are traced, and all outputs, are arrays of slots."""

    operation: Operation
    inputs: list[Any]
    outputs: list[np.ndarray]

    @classmethod
    def of(cls, node: Apply, inputs: list[Any], is_traced: tuple[bool, ...]) -> "tuple[Compiled, list[tuple]]":
        """With no outputs yet, and the shapes that they need."""
        with _LOCK:
            if isinstance(node.op, Elemwise):  # on flat arrays, so that one compilation serves all shapes
                types = tuple(pt.TensorType(x.dtype.replace("32", "64"), (None,)) for x in node.inputs)
                inputs = np.broadcast_arrays(*inputs)  # type: ignore[assignment]
                operation = _operation(Elemwise(node.op.scalar_op), types, is_traced)
                return cls(operation, [x.ravel() for x in inputs], []), [inputs[0].shape] * len(node.outputs)
            operation = _operation(node.op, tuple(x.type for x in node.inputs), is_traced)
            stand_ins = [np.zeros(x.shape) if flag else x for x, flag in zip(inputs, is_traced, strict=True)]
            return cls(operation, inputs, []), [tuple(shape) for shape in operation.shapes(*stand_ins)]

    @property
    def operands(self) -> list[np.ndarray]:
        return [x for x, flag in zip(self.inputs, self.operation.is_traced, strict=True) if flag]

    def pruned(self, needed: np.ndarray) -> "Compiled | None":
        """Without the entries, such as the far side of a branch, whose slots are not `needed`."""
        kept = np.any([needed[output] for output in self.outputs], 0) if self.operation.is_elementwise else None
        if kept is None:
            return self if any(needed[output].any() for output in self.outputs) else None
        if not kept.any():
            return None
        return replace(self, inputs=[x[kept.ravel()] for x in self.inputs], outputs=[x[kept] for x in self.outputs])

    def moved(self, position: np.ndarray) -> "Compiled":
        inputs = [position[x] if flag else x for x, flag in zip(self.inputs, self.operation.is_traced, strict=True)]
        return replace(self, inputs=inputs, outputs=[position[x] for x in self.outputs])

    def bind(self, values: np.ndarray, adjoints: np.ndarray) -> tuple[Call, Call]:
        return Call.into_python(lambda: self._forward(values)), Call.into_python(
            lambda: self._backward(values, adjoints)
        )

    def _forward(self, values: np.ndarray) -> float:
        with _LOCK:
            for slots, result in zip(self.outputs, self.operation.values(*self._arguments(values)), strict=True):
                values[slots] = result
        return 0.0

    def _backward(self, values: np.ndarray, adjoints: np.ndarray) -> float:
        incoming = [adjoints[slots] for slots in self.outputs]
        with _LOCK:
            gradients = self.operation.gradients(*self._arguments(values), *incoming)
        for slots, gradient in zip(self.operands, gradients, strict=True):
            # As in the machine, a zero adjoint stays zero through a branch that is not finite.
            is_reached = np.any(incoming, 0) if self.operation.is_elementwise else True
            np.add.at(adjoints, slots, np.where(is_reached, gradient, 0.0))
        return 0.0

    def _arguments(self, values: np.ndarray) -> list[Any]:
        return [values[x] if flag else x for x, flag in zip(self.inputs, self.operation.is_traced, strict=True)]
