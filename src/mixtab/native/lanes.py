"""Four doubles that move through the processor as one.

LLVM will not vectorise a loop over a handful of clusters, nor any loop that calls libm.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numba as nb
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

LANES = 4
DOUBLES, INTEGERS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


class _LanesType(nb.types.Type):
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, DOUBLES)


_lanes = _LanesType("mixtab_lanes")


@dataclass(frozen=True, eq=False)
class Lanes:
    """A vector while its routine is compiled. Arithmetic on it emits instructions, in the order written."""

    builder: Any
    code: Any

    def _code_of(self, other: "Lanes | float") -> Any:
        return other.code if isinstance(other, Lanes) else DOUBLES([float(other)] * LANES)

    def _arithmetic(self, name: str, other: "Lanes | float", reflected: bool = False) -> "Lanes":
        operands = [self.code, self._code_of(other)][:: -1 if reflected else 1]
        # A flag of its own keeps numba from adding "reassoc", which would undo the care taken over rounding.
        return Lanes(self.builder, getattr(self.builder, name)(*operands, flags=["contract"]))

    def _compare(self, relation: str, other: "Lanes | float") -> "Lanes":
        return Lanes(self.builder, self.builder.fcmp_ordered(relation, self.code, self._code_of(other), flags=["nsz"]))

    __add__ = __radd__ = partialmethod(_arithmetic, "fadd")
    __mul__ = __rmul__ = partialmethod(_arithmetic, "fmul")
    __sub__, __rsub__ = partialmethod(_arithmetic, "fsub"), partialmethod(_arithmetic, "fsub", reflected=True)
    __rtruediv__ = partialmethod(_arithmetic, "fdiv", reflected=True)
    __lt__, __gt__, equals = (partialmethod(_compare, "<"), partialmethod(_compare, ">"), partialmethod(_compare, "=="))

    def shuffled(self, order: list[int]) -> "Lanes":
        mask = ir.VectorType(_INDEX, LANES)(order)
        return Lanes(self.builder, self.builder.shuffle_vector(self.code, self.code, mask))


def where(condition: Any, chosen: Any, other: Any) -> Any:
    builder = condition.builder
    return Lanes(builder, builder.select(condition.code, condition._code_of(chosen), condition._code_of(other)))


def maximum(a: Any, b: Any) -> Any:
    """`b` wherever either is NaN."""
    return where(a > b, a, b)


def _repeated(builder: Any, scalar: Any) -> Lanes:
    return Lanes(builder, builder.insert_element(DOUBLES(ir.Undefined), scalar, _INDEX(0))).shuffled([0] * LANES)


def lanewise(formula: Callable[..., Any], n_results: int = 1) -> Any:
    """Makes a formula on `Lanes` callable from a routine, with a vector or a number for each argument."""
    result_type = _lanes if n_results == 1 else nb.types.UniTuple(_lanes, n_results)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        codes = [builder.extract_value(arguments[0], i) for i in range(len(signature.args[0]))]
        operands = [Lanes(builder, code) if code.type == DOUBLES else _repeated(builder, code) for code in codes]
        result = formula(*operands)
        if n_results == 1:
            return result.code
        return context.make_tuple(builder, result_type, [operands[0]._code_of(each) for each in result])

    return intrinsic(lambda _, *operands: (result_type(nb.types.StarArgTuple.from_types(operands)), emit))


def _across(combine: Callable[[Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = Lanes(builder, arguments[0])
        for order in ([1, 0, 3, 2], [2, 3, 0, 1]):
            vector = combine(vector, vector.shuffled(order))
        return builder.extract_element(vector.code, _INDEX(0))

    return intrinsic(lambda _, vector: (nb.float64(_lanes), emit))


broadcast, add, larger = lanewise(lambda x: x), lanewise(operator.add), lanewise(maximum)
scale, add_scaled = lanewise(operator.mul), lanewise(lambda total, scalar, vector: total + scalar * vector)
largest, total = _across(maximum), _across(operator.add)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """array[index] for an index known not to be negative."""
    return array.dtype(array, nb.intp), lambda context, builder, *call: builder.load(_pointer(context, builder, *call))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(builder.bitcast(_pointer(context, builder, *call), DOUBLES.as_pointer()), align=8)

    return _lanes(array, nb.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(_pointer(context, builder, signature, arguments), DOUBLES.as_pointer())
        builder.store(arguments[2], pointer, align=8)

    return nb.void(array, nb.intp, _lanes), emit


def _picked(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Pointers to array[slots[index]] and the three after it, from arguments that begin with those."""
    array, slots = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 1))
    places = (builder.load(builder.gep(slots, [builder.add(arguments[2], INTEGERS.element(i))])) for i in range(LANES))
    return [builder.gep(array, [builder.zext(place, INTEGERS.element)]) for place in places]


@intrinsic
def gather(_: Any, array: Any, slots: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        vector = DOUBLES(ir.Undefined)
        for lane, pointer in enumerate(_picked(context, builder, *call)):
            vector = builder.insert_element(vector, builder.load(pointer), _INDEX(lane))
        return vector

    return _lanes(array, slots, nb.intp), emit


@intrinsic
def scatter_add(_: Any, array: Any, slots: Any, index: Any, vector: Any) -> Any:
    """One lane after another, since two may pick the same entry."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for lane, pointer in enumerate(_picked(context, builder, signature, arguments)):
            entry = builder.extract_element(arguments[3], _INDEX(lane))
            builder.store(builder.fadd(builder.load(pointer), entry), pointer)

    return nb.void(array, slots, nb.intp, _lanes), emit
