"""Compiled routines that call each other by address, without Python or its lock.

A routine takes the address of a record, a named tuple of arrays that holds all it reads and writes.
Calling by address lets numba compile and cache each routine alone; a direct call would optimise
the callee again inside every caller, and leave callers stale when it changes.
"""

import ctypes
import itertools
import math
import threading
import weakref
from collections.abc import Callable, Generator
from functools import cache, cached_property
from typing import Annotated, Any, cast

import numba as nb
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from mixtab.native.compiling import OPTIONS, compile_function

Floats = Annotated[np.ndarray, nb.float64[::1]]
Floats2 = Annotated[np.ndarray, nb.float64[:, ::1]]
Ints = Annotated[np.ndarray, nb.int64[::1]]
Ints2 = Annotated[np.ndarray, nb.int64[:, ::1]]
Slots = Annotated[np.ndarray, nb.uint32[::1]]  # unsigned, so that indexing needs no test for negatives
Count = Annotated[int, nb.int64]

helper = nb.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **OPTIONS)

_WORD = ir.IntType(64)
_HOLDING_THE_LOCK = ctypes.PYFUNCTYPE(ctypes.c_double, ctypes.c_ssize_t)
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_ssize_t)


class Routine:
    """Decorator. The function is compiled, or read from numba's cache, when it is first needed."""

    def __init__(self, function: Callable[..., Any], signature: Any = None) -> None:
        self._function = function
        self._signature = signature or nb.float64(nb.intp)

    @cached_property
    def compiled(self) -> Any:
        return compile_function(self._function, self._signature)

    def bind(self, record: Any, *keep_alive: object) -> "Call":
        return Call(self.compiled.ctypes, self.compiled.address, record, keep_alive)

    def bind_brief(self, record: Any) -> "Call":
        """For calls so brief that letting go of Python's lock, and waiting to get it back, would cost far more."""
        return Call(_HOLDING_THE_LOCK(self.compiled.address), self.compiled.address, record)


class Call:
    """A routine with its record. Call it from Python, or give `handle` to `run` in another routine."""

    def __init__(self, function: Any, entry: int, record: Any = None, keep_alive: object = None) -> None:
        self.record, self._function, self._keep_alive = record, function, keep_alive
        self._packed = np.zeros(1, np.int64) if record is None else _pack(record)
        self.address = self._packed.ctypes.data
        self.handle = np.array([entry, self.address], np.int64)

    @classmethod
    def into_python(cls, function: Callable[[], float]) -> "Call":
        """A call that compiled code can make into Python.

        No exception can pass through compiled code. After one, the call returns NaN at once, which winds up any loop,
        and the exception is raised where Python called the compiled code.
        """

        # A generator resumes inside its `try`. A function would meet a waiting Ctrl-C before it got there.
        def serve() -> Generator[float, int]:
            value = math.nan
            while True:
                try:
                    yield value
                    value = math.nan if owner() in _failures else float(function())
                except GeneratorExit:
                    return
                except BaseException as error:
                    value = math.nan
                    _failures[cast(Call, owner())] = threading.get_ident(), error

        next(server := serve())
        pointer = _CALLBACK(server.send)
        owner = weakref.ref(call := cls(pointer, ctypes.cast(pointer, ctypes.c_void_p).value or 0))
        return call

    def __call__(self) -> float:
        value = self._function(self.address)
        if _failures:
            for call, (thread, _) in _failures.copy().items():
                if thread == threading.get_ident():
                    call.raise_failure()
        return value

    def raise_failure(self) -> None:
        """Raise what went wrong in Python, if compiled code made this call from a thread of its own."""
        if failure := _failures.pop(self, None):
            raise failure[1]


_failures: dict[Call, tuple[int, BaseException]] = {}  # with the thread in which each happened


def _field_types(record_class: Any) -> list[Any]:
    return [annotation.__metadata__[0] for annotation in record_class.__annotations__.values()]


def _pack(record: Any) -> np.ndarray:
    """A word for each number; and for each array, which is borrowed, its address and its shape."""
    words: list[int] = []
    for name, field, (dtype, ndim) in zip(record._fields, record, _field_forms(record.__class__), strict=True):
        if not ndim:
            words.append(field)
            continue
        if field.dtype != dtype or field.ndim != ndim or not field.flags.c_contiguous:
            raise TypeError(f"{type(record).__name__}.{name} must be a contiguous {dtype} array of {ndim} dimensions")
        words += [field.ctypes.data, *field.shape]
    return np.array(words, np.int64)


@cache
def _field_forms(record_class: Any) -> list[tuple[np.dtype, int]]:
    return [(np.dtype(str(getattr(t, "dtype", t))), getattr(t, "ndim", 0)) for t in _field_types(record_class)]


@intrinsic
def unpack(_: Any, address: Any, record_class: Any) -> Any:
    record = nb.types.BaseTuple.from_types(_field_types(record_class.instance_class), record_class.instance_class)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.inttoptr(arguments[0], _WORD.as_pointer())
        words = (builder.load(builder.gep(start, [_WORD(i)])) for i in itertools.count())

        def array_of(kind: Any) -> Any:
            array, itemsize = context.make_array(kind)(context, builder), _WORD(kind.dtype.bitwidth // 8)
            data, shape = builder.inttoptr(next(words), array.data.type), [next(words) for _ in range(kind.ndim)]
            strides = list(itertools.accumulate(shape[:0:-1], builder.mul, initial=itemsize))[::-1]
            context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
            return array._getvalue()  # noqa: SLF001

        return context.make_tuple(builder, record, [next(words) if t == nb.int64 else array_of(t) for t in record])

    return record(nb.intp, record_class), emit


@intrinsic
def run(_: Any, handle: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = context.make_array(handle)(context, builder, arguments[0]).data
        function, record = (builder.load(builder.gep(words, [_WORD(i)])) for i in (0, 1))
        pointer = ir.FunctionType(ir.DoubleType(), [_WORD]).as_pointer()
        return builder.call(builder.inttoptr(function, pointer), [record])

    return nb.float64(handle), emit
