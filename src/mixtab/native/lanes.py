"""Four doubles that move through the processor as one.

LLVM will not vectorise a loop over a handful of clusters, nor any loop that calls libm's exp.
"""

import math
from collections.abc import Callable
from typing import Any

import numba as nb
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)


class _LanesType(nb.types.Type):
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_lanes = _LanesType("mixtab_lanes")


def _emitter(build: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, arguments: build(builder, *arguments)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANES)(order))


def _broadcast(builder: Any, scalar: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0)), [0] * LANES)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.fmuladd.v4f64"), [a, b, c])


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _across(builder: Any, combine: Callable[[Any, Any], Any], vector: Any) -> Any:
    for order in ([1, 0, 3, 2], [2, 3, 0, 1]):
        vector = combine(vector, _shuffle(builder, vector, order))
    return builder.extract_element(vector, ir.IntType(32)(0))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(builder.bitcast(_pointer(context, builder, *call), _VECTOR.as_pointer()), align=8)

    return _lanes(array, nb.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(_pointer(context, builder, signature, arguments), _VECTOR.as_pointer())
        builder.store(arguments[2], pointer, align=8)

    return nb.void(array, nb.intp, _lanes), emit


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """array[index] for an index known not to be negative."""
    return array.dtype(array, nb.intp), lambda context, builder, *call: builder.load(_pointer(context, builder, *call))


@intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    return _lanes(nb.float64), _emitter(_broadcast)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _lanes(_lanes, _lanes), _emitter(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def scale(_: Any, scalar: Any, vector: Any) -> Any:
    return _lanes(nb.float64, _lanes), _emitter(lambda builder, s, v: builder.fmul(_broadcast(builder, s), v))


@intrinsic
def add_scaled(_: Any, total: Any, scalar: Any, vector: Any) -> Any:
    emit = _emitter(lambda builder, total, s, v: _multiply_add(builder, _broadcast(builder, s), v, total))
    return _lanes(_lanes, nb.float64, _lanes), emit


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return _lanes(_lanes, _lanes), _emitter(_larger)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    return nb.float64(_lanes), _emitter(lambda builder, v: _across(builder, lambda a, b: _larger(builder, a, b), v))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    return nb.float64(_lanes), _emitter(lambda builder, v: _across(builder, builder.fadd, v))


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """exp of numbers up to zero, to 1e-14. It stops at exp(-300), so that products never turn denormal."""

    def build(builder: Any, x: Any) -> Any:
        def constant(value: float) -> Any:
            return _VECTOR([value] * LANES)

        x = _larger(builder, constant(-300.0), x)
        rounder = constant(1.5 * 2**52 + 1023)  # adding it leaves the biased exponent in the low bits
        shifted = _multiply_add(builder, x, constant(1 / math.log(2)), rounder)
        rest = _multiply_add(builder, builder.fsub(shifted, rounder), constant(-math.log(2)), x)
        square = builder.fmul(rest, rest)
        series = constant(0.0)
        for order in range(10, -1, -2):
            low, high = (constant(1 / math.factorial(n)) for n in (order, order + 1))
            pair = _multiply_add(builder, high, rest, low)
            series = pair if order == 10 else _multiply_add(builder, series, square, pair)
        power = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS([52] * LANES))
        return builder.fmul(series, builder.bitcast(power, _VECTOR))

    return _lanes(_lanes), _emitter(build)
