"""Vectors of doubles that move through the processor as one.

LLVM will not vectorise a loop over a handful of clusters, nor any loop that calls libm. It does split a vector
that is wider than the processor's own.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numba as nb
from llvmlite import binding, ir
from numba.extending import intrinsic, models, register_model


def _has_avx512() -> bool:
    if (chosen := nb.config.CPU_FEATURES) is not None:
        return "+avx512f" in chosen
    try:
        return bool(binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:  # LLVM cannot tell on every platform
        return False


LANES = 4  # along a few clusters
WIDE = 8 if _has_avx512() else 4  # along rows, along the tape, and along more clusters
SEVERAL = 2 * WIDE  # for functions whose steps would wait for each other in one vector
BLOCK = 8 * WIDE  # as many rows as the processor's registers can sum at once
TILE = 8  # the rows that are turned together between lying along clusters and lying along rows
_INDEX, _WORD = ir.IntType(32), ir.IntType(64)


def _doubles(width: int) -> Any:
    return ir.VectorType(ir.DoubleType(), width)


class _LanesType(nb.types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"mixtab_lanes_{width}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _doubles(lanes_type.width))


@dataclass(frozen=True, eq=False)
class Lanes:
    """A vector while its routine is compiled. Arithmetic on it emits instructions, in the order written."""

    builder: Any
    code: Any

    @property
    def width(self) -> int:
        return self.code.type.count

    def code_of(self, other: "Lanes | float") -> Any:
        return other.code if isinstance(other, Lanes) else _doubles(self.width)([float(other)] * self.width)

    def _arithmetic(self, name: str, other: "Lanes | float", reflected: bool = False) -> "Lanes":
        operands = [self.code, self.code_of(other)][:: -1 if reflected else 1]
        # A flag of its own keeps numba from adding "reassoc", which would undo the care taken over rounding.
        return Lanes(self.builder, getattr(self.builder, name)(*operands, flags=["contract"]))

    def _compare(self, relation: str, other: "Lanes | float") -> "Lanes":
        return Lanes(self.builder, self.builder.fcmp_ordered(relation, self.code, self.code_of(other), flags=["nsz"]))

    __add__ = __radd__ = partialmethod(_arithmetic, "fadd")
    __mul__ = __rmul__ = partialmethod(_arithmetic, "fmul")
    __sub__, __rsub__ = partialmethod(_arithmetic, "fsub"), partialmethod(_arithmetic, "fsub", reflected=True)
    __rtruediv__ = partialmethod(_arithmetic, "fdiv", reflected=True)
    __lt__, __gt__, equals = (partialmethod(_compare, "<"), partialmethod(_compare, ">"), partialmethod(_compare, "=="))

    def shuffled(self, order: list[int], other: "Lanes | None" = None) -> "Lanes":
        """The entries at these places, in this vector followed by `other`."""
        mask = ir.VectorType(_INDEX, len(order))(order)
        return Lanes(self.builder, self.builder.shuffle_vector(self.code, (other or self).code, mask))

    def split(self, width: int) -> "list[Lanes]":
        return [self.shuffled(list(range(start, start + width))) for start in range(0, self.width, width)]

    def square_root(self) -> "Lanes":
        signature = ir.FunctionType(self.code.type, [self.code.type])
        root = self.builder.module.declare_intrinsic(f"llvm.sqrt.v{self.width}f64", (), signature)
        return Lanes(self.builder, self.builder.call(root, [self.code], fastmath=["contract"]))


def where(condition: Any, chosen: Any, other: Any) -> Any:
    builder = condition.builder
    return Lanes(builder, builder.select(condition.code, condition.code_of(chosen), condition.code_of(other)))


def maximum(a: Any, b: Any) -> Any:
    """`b` wherever either is NaN."""
    return where(a > b, a, b)


def lanewise(formula: Callable[..., Any], n_results: int = 1, width: int | None = None) -> Any:
    """Makes a formula on `Lanes` callable from a routine, with a vector or a number for each argument.

    The results have this `width`, by default that of the widest argument.
    """

    def typed(_: Any, *operands: Any) -> Any:
        lanes = _LanesType(width or max(getattr(operand, "width", 0) for operand in operands))
        result_type = lanes if n_results == 1 else nb.types.UniTuple(lanes, n_results)

        def vector(builder: Any, code: Any) -> Lanes:
            if isinstance(code.type, ir.VectorType):
                return Lanes(builder, code)
            first = builder.insert_element(_doubles(1)(ir.Undefined), code, _INDEX(0))
            return Lanes(builder, first).shuffled([0] * lanes.width)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vectors = [vector(builder, builder.extract_value(arguments[0], i)) for i in range(len(operands))]
            result = formula(*vectors)
            if n_results == 1:
                return result.code
            return context.make_tuple(builder, result_type, [vectors[0].code_of(each) for each in result])

        return result_type(nb.types.StarArgTuple.from_types(operands)), emit

    return intrinsic(typed)


def _across(combine: Callable[[Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = Lanes(builder, arguments[0])
        while vector.width > 1:
            vector = combine(*vector.split(vector.width // 2))
        return builder.extract_element(vector.code, _INDEX(0))

    return intrinsic(lambda _, vector: (nb.float64(vector), emit))


def _add_products(total: Any, a: Lanes, b: Lanes) -> Any:
    """Two chains of sums, so that fewer steps wait for each other."""
    (first, second), *pairs = zip(a.split(WIDE), b.split(WIDE), strict=True)
    other = first * second
    for x, y in pairs:
        total, other = other, total + x * y
    return total + other


def _transposed(*vectors: Lanes) -> list[Lanes]:
    count, width, joined = len(vectors), vectors[0].width, list(vectors)
    while len(joined) > 1:
        joined = [a.shuffled(list(range(2 * a.width)), b) for a, b in zip(joined[::2], joined[1::2], strict=True)]
    return [joined[0].shuffled(list(range(lane, count * width, width))) for lane in range(width)]


@intrinsic
def along_rows(_: Any, by_row: Any) -> Any:
    """From a tile's vectors along the clusters, one for each row, to one along the rows for each cluster."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [Lanes(builder, builder.extract_value(arguments[0], i)) for i in range(TILE)]
        return context.make_tuple(builder, signature.return_type, [each.code for each in _transposed(*vectors)])

    return nb.types.UniTuple(_LanesType(TILE), by_row.dtype.width)(by_row), emit


broadcast, broadcast_wide, broadcast_several, broadcast_block = (
    lanewise(lambda x: x, width=width) for width in (LANES, WIDE, SEVERAL, BLOCK)
)
add, subtract, larger = lanewise(operator.add), lanewise(operator.sub), lanewise(maximum)
scale, add_scaled = lanewise(operator.mul), lanewise(lambda total, scalar, vector: total + scalar * vector)
largest, total = _across(maximum), _across(operator.add)
add_products = lanewise(_add_products, width=WIDE)  # a wide vector, plus the products of two blocks folded onto it
unless_zero = lanewise(lambda x, condition: where(condition.equals(0), 0, x))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """To an entry of the first argument, which is an array or the address of some doubles."""
    if isinstance(signature.args[0], nb.types.Integer):
        data = builder.inttoptr(arguments[0], ir.DoubleType().as_pointer())
    else:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


@intrinsic
def address_of(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.ptrtoint(_pointer(context, builder, *call), _WORD)

    return nb.intp(array, nb.intp), emit


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """array[index] for an index known not to be negative."""
    return getattr(array, "dtype", nb.float64)(array, nb.intp), lambda context, builder, *call: builder.load(
        _pointer(context, builder, *call)
    )


def _load(builder: Any, pointer: Any, width: int) -> Any:
    return builder.load(builder.bitcast(pointer, _doubles(width).as_pointer()), align=8)


@intrinsic
def load_like(_: Any, array: Any, index: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return _load(builder, _pointer(context, builder, *call), like.width)

    return like(array, nb.intp, like), emit


def _loading(width: int) -> Any:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return _load(builder, _pointer(context, builder, *call), width)

    return intrinsic(lambda _, array, index: (_LanesType(width)(array, nb.intp), emit))


load, load_wide, load_several, load_block = map(_loading, (LANES, WIDE, SEVERAL, BLOCK))


@intrinsic
def load_along_clusters(_: Any, array: Any, index: Any, like: Any) -> Any:
    """The reverse of `along_rows`, from clusters that lie a block apart."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _pointer(context, builder, signature, arguments)
        vectors = [
            Lanes(builder, _load(builder, builder.gep(first, [_WORD(j * BLOCK)]), TILE)) for j in range(like.width)
        ]
        return context.make_tuple(builder, signature.return_type, [each.code for each in _transposed(*vectors)])

    return nb.types.UniTuple(like, TILE)(array, nb.intp, like), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(_pointer(context, builder, signature, arguments), arguments[2].type.as_pointer())
        builder.store(arguments[2], pointer, align=8)

    return nb.void(array, nb.intp, vector), emit


@intrinsic
def add_to(_: Any, array: Any, index: Any, value: Any) -> Any:
    """For a vector or a number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(_pointer(context, builder, signature, arguments), arguments[2].type.as_pointer())
        builder.store(builder.fadd(builder.load(pointer, align=8), arguments[2], flags=["contract"]), pointer, align=8)

    return nb.void(array, nb.intp, value), emit


def _picked(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Pointers to array[slots[index]] and those after it, from arguments that begin with those."""
    array, slots = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 1))
    places = (builder.load(builder.gep(slots, [builder.add(arguments[2], _WORD(i))])) for i in range(WIDE))
    return [builder.gep(array, [builder.zext(place, _WORD)]) for place in places]


@intrinsic
def gather(_: Any, array: Any, slots: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        vector = _doubles(WIDE)(ir.Undefined)
        for lane, pointer in enumerate(_picked(context, builder, *call)):
            vector = builder.insert_element(vector, builder.load(pointer), _INDEX(lane))
        return vector

    return _LanesType(WIDE)(array, slots, nb.intp), emit


@intrinsic
def scatter_add(_: Any, array: Any, slots: Any, index: Any, vector: Any) -> Any:
    """One lane after another, since two may pick the same entry."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for lane, pointer in enumerate(_picked(context, builder, signature, arguments)):
            entry = builder.extract_element(arguments[3], _INDEX(lane))
            builder.store(builder.fadd(builder.load(pointer), entry), pointer)

    return nb.void(array, slots, nb.intp, vector), emit
