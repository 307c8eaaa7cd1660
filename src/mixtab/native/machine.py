"""Runs a tape of scalar operations forwards for its values and backwards for their gradient."""

import math
from typing import Any, NamedTuple

import numba as nb
from llvmlite import binding
from numba.extending import get_cython_function_address

from mixtab.native.routines import Floats, Ints2, Routine, Slots, helper, unpack

# Operations from LESS on have no gradient.
(
    CONSTANT, INPUT, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, WHEN, EXP, EXPM1, LOG, LOG1P, SOFTPLUS, SIGMOID,
    LOG_GAMMA, ERF, ERFC, ERFCX, I0E, SIN, COS, ARCTAN, ABSOLUTE, LESS, EQUAL,
) = range(25)  # fmt: skip


def _from_scipy(name: str) -> Any:
    binding.add_symbol(f"mixtab_{name}", get_cython_function_address("scipy.special.cython_special", name))
    return nb.types.ExternalFunction(f"mixtab_{name}", nb.float64(nb.float64, nb.intc))


_erfcx, _i0e, _i1e = _from_scipy("__pyx_fuse_1erfcx"), _from_scipy("i0e"), _from_scipy("i1e")
_ERF_SLOPE = 2 / math.sqrt(math.pi)


class Machine(NamedTuple):
    runs: Ints2  # operation, first slot, end: each slot's value comes from the slots `left` and `right`
    left: Slots
    right: Slots
    values: Floats
    adjoints: Floats


@helper
def _digamma(x: float) -> float:
    if not x > 0:
        return math.nan
    shift = 0.0
    while x < 10:
        shift += (2 * x + 1) / (x * (x + 1))
        x += 2
    r = 1 / (x * x)
    return math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132)))) - shift


@helper
def _log_gamma(x: float) -> float:
    """Stirling's series after shifting the argument up, at a third of the cost of libm's."""
    if not x > 0:
        return math.lgamma(x)
    product = 1.0
    while x < 10:
        product *= x * (x + 1)
        x += 2
    r = 1 / (x * x)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / x
    return (x - 0.5) * math.log(x) - x + 0.9189385332046727 + series - (math.log(product) if product != 1 else 0.0)


@helper
def _value(operation: int, x: float, y: float) -> float:
    if operation == DIVIDE:
        return x / y
    if operation == POWER:
        return x**y
    if operation == WHEN:
        return x if y != 0 else 0.0
    if operation == EXP:
        return math.exp(x)
    if operation == EXPM1:
        return math.expm1(x)
    if operation == LOG:
        return math.log(x)
    if operation == LOG1P:
        return math.log1p(x)
    if operation == SOFTPLUS:
        return x if x > 36 else math.log(1 + math.exp(x)) if x > -5 else math.log1p(math.exp(x))
    if operation == SIGMOID:
        return 1 / (1 + math.exp(-x))
    if operation == LOG_GAMMA:
        return _log_gamma(x)
    if operation == ERF:
        return math.erf(x)
    if operation == ERFC:
        return math.erfc(x)
    if operation == ERFCX:
        return _erfcx(x, 0)
    if operation == I0E:
        return _i0e(x, 0)
    if operation == SIN:
        return math.sin(x)
    if operation == COS:
        return math.cos(x)
    if operation == ARCTAN:
        return math.atan(x)
    if operation == ABSOLUTE:
        return abs(x)
    return 1.0 if (x < y if operation == LESS else x == y) else 0.0


@helper
def _slopes(operation: int, x: float, y: float, value: float) -> tuple[float, float]:
    if operation == DIVIDE:
        return 1 / y, -value / y
    if operation == POWER:
        return y * x ** (y - 1), value * math.log(x) if x > 0 else 0.0
    if operation == WHEN:
        slope = 1.0 if y != 0 else 0.0
    elif operation == EXP:
        slope = value
    elif operation == EXPM1:
        slope = value + 1
    elif operation == LOG:
        slope = 1 / x
    elif operation == LOG1P:
        slope = 1 / (1 + x)
    elif operation == SOFTPLUS:
        slope = math.exp(x - value)
    elif operation == SIGMOID:
        slope = value * (1 - value)
    elif operation == LOG_GAMMA:
        slope = _digamma(x)
    elif operation == ERF:
        slope = _ERF_SLOPE * math.exp(-x * x)
    elif operation == ERFC:
        slope = -_ERF_SLOPE * math.exp(-x * x)
    elif operation == ERFCX:
        slope = 2 * x * value - _ERF_SLOPE
    elif operation == I0E:
        slope = _i1e(x, 0) - math.copysign(value, x)
    elif operation == SIN:
        slope = math.cos(x)
    elif operation == COS:
        slope = -math.sin(x)
    elif operation == ARCTAN:
        slope = 1 / (1 + x * x)
    else:
        slope = math.copysign(1.0, x)
    return slope, 0.0


@Routine
def forward(address: int) -> float:
    runs, left, right, values, _ = unpack(address, Machine)
    for r in range(len(runs)):
        operation, slots = runs[r, 0], range(nb.uint64(runs[r, 1]), nb.uint64(runs[r, 2]))
        if operation == ADD:
            for i in slots:
                values[i] = values[left[i]] + values[right[i]]
        elif operation == SUBTRACT:
            for i in slots:
                values[i] = values[left[i]] - values[right[i]]
        elif operation == MULTIPLY:
            for i in slots:
                values[i] = values[left[i]] * values[right[i]]
        else:
            for i in slots:
                values[i] = _value(operation, values[left[i]], values[right[i]])
    return 0.0


@Routine
def backward(address: int) -> float:
    """Carry the adjoints back to the inputs. A zero adjoint stays zero through a branch that is not finite."""
    runs, left, right, values, adjoints = unpack(address, Machine)
    for r in range(len(runs) - 1, -1, -1):
        operation, slots = runs[r, 0], range(nb.uint64(runs[r, 1]), nb.uint64(runs[r, 2]))
        if operation <= SUBTRACT:
            sign = 1.0 if operation == ADD else -1.0
            for i in slots:
                adjoint = adjoints[i]
                adjoints[left[i]] += adjoint
                adjoints[right[i]] += sign * adjoint
        elif operation == MULTIPLY:
            for i in slots:
                adjoint, a, b = adjoints[i], left[i], right[i]
                if adjoint != 0:
                    adjoints[a] += adjoint * values[b]
                    adjoints[b] += adjoint * values[a]
        elif operation < LESS:
            for i in slots:
                adjoint, a, b = adjoints[i], left[i], right[i]
                if adjoint != 0:
                    by_left, by_right = _slopes(operation, values[a], values[b], values[i])
                    adjoints[a] += adjoint * by_left
                    adjoints[b] += adjoint * by_right
    return 0.0
