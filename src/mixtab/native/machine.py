"""Runs a tape, a vector of slots at a time: forwards for its values and backwards for their gradient."""

import ctypes
import math
import re
from typing import Any, NamedTuple

import numba as nb
from llvmlite import binding
from numba.extending import get_cython_function_address
from scipy import special
from scipy.special import cython_special

from mixtab.native import functions
from mixtab.native.lanes import (
    WIDE,
    add,
    at,
    broadcast_wide,
    gather,
    lanewise,
    largest,
    load_wide,
    scale,
    scatter_add,
    store,
    subtract,
    total,
    where,
)
from mixtab.native.routines import Floats, Ints, Ints2, Routine, Slots, helper, run, unpack

# After MAXIMUM only the left operand has a gradient, comparisons have none, and from POWER on slots go one at a time.
(
    CONSTANT, INPUT, ADD, SUBTRACT, MULTIPLY, MAXIMUM, RECIPROCAL, WHEN, EXP, LOG, LOG1P, SOFTPLUS, SIGMOID,
    LOG_GAMMA, EXPM1, SQUARE_ROOT, ABSOLUTE, LESS, EQUAL, POWER, ERF, ERFC, ERFCX, I0E, SIN, COS, ARCTAN, EXTERNAL,
) = range(28)  # fmt: skip

COMPARISONS = (LESS, EQUAL)

SAME, ADJACENT, SCATTERED = range(3)  # how an operand's slots lie along a run

_SPECIAL = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_int)
_CALLBACKS: list[Any] = []  # compiled code holds only their addresses


def from_scipy(name: str, symbol: str) -> Any:
    """SciPy's C function, under whatever name Cython gave it; or failing that, a far slower call into Python."""
    exported = getattr(cython_special, "__pyx_capi__", {})
    named = [key for key in exported if re.fullmatch(rf"(__pyx_fuse_\d+)?{name}", key)]
    found = [key for key in named if '"double (double, int __pyx_skip_dispatch)"' in repr(exported[key])]
    if found:
        address = get_cython_function_address(cython_special.__name__, found[0])
    else:
        _CALLBACKS.append(_SPECIAL(lambda x, _: getattr(special, name)(x)))
        address = ctypes.cast(_CALLBACKS[-1], ctypes.c_void_p).value
    binding.add_symbol(symbol, address)
    return nb.types.ExternalFunction(symbol, nb.float64(nb.float64, nb.intc))


_erfcx, _i0e, _i1e = (from_scipy(name, f"mixtab_{name}") for name in ("erfcx", "i0e", "i1e"))
_ERF_SLOPE = 2 / math.sqrt(math.pi)

_exp, _log, _log1p = lanewise(functions.exp, 2), lanewise(functions.log, 2), lanewise(functions.log1p, 2)
_softplus, _sigmoid = lanewise(functions.softplus, 2), lanewise(functions.sigmoid, 2)
_log_gamma, _expm1 = lanewise(functions.log_gamma, 2), lanewise(functions.expm1, 2)
_log_gamma_of_large = lanewise(functions.log_gamma_of_large, 2)
_square_root = lanewise(functions.square_root, 2)
_absolute = lanewise(lambda x: (where(x < 0, 0 - x, x), where(x < 0, -1, 1)), 2)
_maximum = lanewise(lambda x, y: (where(x < y, y, x), where(x < y, 0, 1)), 2)
_less = lanewise(lambda x, y: (where(x < y, 1, 0), 0), 2)
_equal = lanewise(lambda x, y: (where(x.equals(y), 1, 0), 0), 2)
_reciprocal = lanewise(lambda x: (1 / x, -1 * (1 / x) * (1 / x)), 2)
_when = lanewise(lambda x, y: (where(y.equals(0), 0, x), where(y.equals(0), 0, 1)), 2)
# A zero adjoint stays zero through a branch that is not finite.
carry = lanewise(lambda adjoint, slope: where(adjoint.equals(0), 0, adjoint * slope))


class Machine(NamedTuple):
    # Operation, first slot and end; then for the left and the right operand, its pattern and whether it is constant.
    runs: Ints2
    left: Slots
    right: Slots
    values: Floats
    slopes: Floats  # by the left operand, for the operations after MULTIPLY
    adjoints: Floats
    # The calls that make up the runs of EXTERNAL operations, and where each run's begin.
    external_forward: Ints2
    external_backward: Ints2
    external_starts: Ints


@helper
def _fetch(array: Floats, slots: Slots, pattern: int, first: int, start: int, i: int) -> Any:
    """The operand for a vector of slots from `i`, in a run whose slot `start` has its operand at `first`."""
    if pattern == ADJACENT:
        return load_wide(array, first + i - start)
    return broadcast_wide(at(array, first)) if pattern == SAME else gather(array, slots, i)


@helper
def vector_function(operation: int, x: Any, y: Any) -> Any:
    if operation == LOG_GAMMA:
        return _log_gamma_of_large(x) if largest(subtract(8.0, x)) <= 0 else _log_gamma(x)
    if operation == LOG1P:
        return _log1p(x)
    if operation == SOFTPLUS:
        return _softplus(x)
    if operation == EXP:
        return _exp(x)
    if operation == LOG:
        return _log(x)
    if operation == SIGMOID:
        return _sigmoid(x)
    if operation == RECIPROCAL:
        return _reciprocal(x)
    if operation == WHEN:
        return _when(x, y)
    if operation == MAXIMUM:
        return _maximum(x, y)
    if operation == SQUARE_ROOT:
        return _square_root(x)
    if operation == EXPM1:
        return _expm1(x)
    if operation == ABSOLUTE:
        return _absolute(x)
    return _less(x, y) if operation == LESS else _equal(x, y)


@helper
def scalar_function(operation: int, x: float, y: float) -> tuple[float, float]:
    if operation == POWER:
        return x**y, y * x ** (y - 1)
    if operation == ERF:
        return math.erf(x), _ERF_SLOPE * math.exp(-x * x)
    if operation == ERFC:
        return math.erfc(x), -_ERF_SLOPE * math.exp(-x * x)
    if operation == ERFCX:
        value = _erfcx(x, 0)
        return value, 2 * x * value - _ERF_SLOPE
    if operation == I0E:
        value = _i0e(x, 0)
        return value, _i1e(x, 0) - math.copysign(value, x)
    if operation == SIN:
        return math.sin(x), math.cos(x)
    if operation == COS:
        return math.cos(x), -math.sin(x)
    return math.atan(x), 1 / (1 + x * x)


@Routine
def forward(address: int) -> float:
    """Returns zero, or NaN if an external operation has failed."""
    runs, left, right, values, slopes, _, externals, _, starts = unpack(address, Machine)
    failed = 0.0
    for r in range(len(runs)):
        operation, start, end, left_pattern, right_pattern = runs[r, 0], runs[r, 1], runs[r, 2], runs[r, 3], runs[r, 5]
        if operation == EXTERNAL:
            for i in range(starts[r], starts[r + 1]):
                failed += run(externals[i])
            continue
        if operation >= POWER:
            for i in range(start, end):
                values[i], slopes[i] = scalar_function(operation, values[left[i]], values[right[i]])
            continue
        a, b = at(left, start), at(right, start)
        for i in range(start, end, WIDE):
            x, y = _fetch(values, left, left_pattern, a, start, i), _fetch(values, right, right_pattern, b, start, i)
            if operation == MULTIPLY:
                value = scale(x, y)
            elif operation == ADD:
                value = add(x, y)
            elif operation == SUBTRACT:
                value = subtract(x, y)
            else:
                value, slope = vector_function(operation, x, y)
                store(slopes, i, slope)
            store(values, i, value)
    return failed


@Routine
def backward(address: int) -> float:
    """Carry the adjoints back to the inputs."""
    runs, left, right, values, slopes, adjoints, _, externals, starts = unpack(address, Machine)
    for r in range(len(runs) - 1, -1, -1):
        operation, start, end = runs[r, 0], runs[r, 1], runs[r, 2]
        if operation == EXTERNAL:
            for i in range(starts[r], starts[r + 1]):
                run(externals[i])
            continue
        for side in range(2 if operation <= MAXIMUM else 0 if LESS <= operation <= EQUAL else 1):
            pattern, is_constant, other_pattern = runs[r, 3 + 2 * side], runs[r, 4 + 2 * side], runs[r, 5 - 2 * side]
            if is_constant:
                continue
            slots, others = (right, left) if side else (left, right)
            first, other, summed = at(slots, start), at(others, start), broadcast_wide(0.0)
            sign = -1.0 if side and operation == SUBTRACT else 1.0
            for i in range(start, end, WIDE):
                if operation < MULTIPLY:
                    carried = scale(sign, load_wide(adjoints, i))
                elif operation == MULTIPLY:
                    carried = carry(load_wide(adjoints, i), _fetch(values, others, other_pattern, other, start, i))
                else:
                    slope = load_wide(slopes, i)
                    carried = carry(load_wide(adjoints, i), subtract(1.0, slope) if side else slope)
                if pattern == ADJACENT:
                    store(adjoints, first + i - start, add(load_wide(adjoints, first + i - start), carried))
                elif pattern == SAME:
                    summed = add(summed, carried)
                else:
                    scatter_add(adjoints, slots, i, carried)
            if pattern == SAME:
                adjoints[first] += total(summed)
    return 0.0
