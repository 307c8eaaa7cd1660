"""Compiled routines that call each other by address, without Python or its lock.

A routine takes the address of a record, a named tuple of arrays that holds all it reads and writes.
Calling by address lets numba compile and cache each routine alone; a direct call would optimise
the callee again inside every caller, and leave callers stale when it changes.
"""

import ctypes
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

import numba as nb
import numpy as np
from llvmlite import ir
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

Floats = Annotated[np.ndarray, nb.float64[::1]]
Floats2 = Annotated[np.ndarray, nb.float64[:, ::1]]
Ints = Annotated[np.ndarray, nb.int64[::1]]
Ints2 = Annotated[np.ndarray, nb.int64[:, ::1]]
Slots = Annotated[np.ndarray, nb.uint32[::1]]  # unsigned, so that indexing needs no test for negatives
Count = Annotated[int, nb.int64]

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "_nrt": False}
helper = nb.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)


class _Cache(FunctionCache):
    """numba's disk cache, less the quarter of a second in which it first imports its whole compiler.

    Routines use none of numba's run-time, so their machine code needs nothing from it.
    """

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


class Routine:
    """Decorator. The function is compiled, or read from numba's cache, when it is first needed."""

    def __init__(self, function: Callable[..., Any], signature: Any = None) -> None:
        self._function = function
        self._signature = signature or nb.float64(nb.intp)

    @cached_property
    def compiled(self) -> Any:
        compiled: Any = CFunc(self._function, (self._signature.args, self._signature.return_type), {}, dict(_OPTIONS))
        compiled._cache = _Cache(self._function)
        compiled.compile()
        return compiled

    def bind(self, record: Any, *keep_alive: object) -> "Call":
        return Call(self.compiled.ctypes, record, keep_alive)


class Call:
    """A routine with its record. Call it from Python, or give `handle` to `run` in another routine."""

    def __init__(self, function: Any, record: Any = None, keep_alive: object = None) -> None:
        self.record, self._function, self._keep_alive = record, function, keep_alive
        self._packed = np.zeros(1, np.int64) if record is None else _pack(record)
        self.address = self._packed.ctypes.data
        self.handle = np.array([ctypes.cast(function, ctypes.c_void_p).value, self.address], np.int64)

    @classmethod
    def into_python(cls, function: Callable[[], float]) -> "Call":
        return cls(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_ssize_t)(lambda _: function()))

    def __call__(self) -> float:
        return self._function(self.address)


def _field_types(record_class: Any) -> list[Any]:
    return [annotation.__metadata__[0] for annotation in record_class.__annotations__.values()]


def _pack(record: Any) -> np.ndarray:
    """The record as numba lays it out in memory, its arrays borrowed."""
    words: list[int] = []
    for name, field, expected in zip(record._fields, record, _field_types(type(record)), strict=True):
        if expected == nb.int64:
            words.append(field)
            continue
        if field.dtype != str(expected.dtype) or field.ndim != expected.ndim or not field.flags.c_contiguous:
            raise TypeError(f"{type(record).__name__}.{name} must be {expected}")
        words += [0, 0, field.size, field.itemsize, field.ctypes.data, *field.shape, *field.strides]
    return np.array(words, np.int64)


@intrinsic
def unpack(_: Any, address: Any, record_class: Any) -> Any:
    record = nb.types.BaseTuple.from_types(_field_types(record_class.instance_class), record_class.instance_class)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], context.get_value_type(record).as_pointer()))

    return record(nb.intp, record_class), emit


@intrinsic
def run(_: Any, handle: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = context.make_array(handle)(context, builder, arguments[0]).data
        function, record = (builder.load(builder.gep(words, [ir.IntType(64)(i)])) for i in (0, 1))
        pointer = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)]).as_pointer()
        return builder.call(builder.inttoptr(function, pointer), [record])

    return nb.float64(handle), emit
