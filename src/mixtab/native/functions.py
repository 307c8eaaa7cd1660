"""The functions that densities spend their time in, on a vector of numbers and to about 1e-14.

The public ones return the value and the slope, which share most of their work.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

from mixtab.native.lanes import Lanes, maximum, where

_LOG_2 = math.log(2)
_MANTISSA = 52  # bits
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


def _polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    """Lowest power first. Neighbours are joined in pairs (Estrin), so that few steps wait for each other."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = [low + high * x for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)]
    return _polynomial(x * x, [*pairs, *coefficients[2 * len(pairs) :]])


def _twice_arctanh(x: Any, largest: float, n_terms: int) -> Any:
    """Which is log((1 + x) / (1 - x)). Chebyshev's polynomials shorten the series, for x up to `largest`."""
    series = Polynomial([2 / n for n in range(3, 61, 2)]).convert([0, largest**2], Chebyshev)
    return x * _polynomial(x * x, [2.0, *series.truncate(n_terms).convert(kind=Polynomial).coef.tolist()])


def _whole(number: int, like: Lanes) -> Any:
    return ir.VectorType(ir.IntType(64), like.width)([number] * like.width)


def _bits(x: Lanes) -> Any:
    return x.builder.bitcast(x.code, ir.VectorType(ir.IntType(64), x.width))


def exp_in_range(x: Any) -> Any:
    """For numbers between -708 and 709."""
    builder, rounder = x.builder, 1.5 * 2**_MANTISSA + 1023  # adding it leaves the biased exponent in the low bits
    shifted = x * (1 / _LOG_2) + rounder
    power = builder.shl(_bits(shifted), _whole(_MANTISSA, x))
    series = _polynomial(x - (shifted - rounder) * _LOG_2, [1 / math.factorial(n) for n in range(12)])
    return series * Lanes(builder, builder.bitcast(power, x.code.type))


def _exp_or_zero(x: Any) -> Any:
    return where(x < -708, 0, exp_in_range(maximum(-708, x)))


def log_of_positive(x: Any) -> Any:
    """Splits x into a power of two and a number within a factor of root two from 1."""
    builder, (one, root_half) = x.builder, np.array([1, 0.5**0.5]).view(np.int64).tolist()
    bits = builder.add(_bits(x), _whole(one - root_half, x))
    biased = builder.trunc(builder.lshr(bits, _whole(_MANTISSA, x)), ir.VectorType(ir.IntType(32), x.width))
    mantissa = builder.add(builder.and_(bits, _whole(2**_MANTISSA - 1, x)), _whole(root_half, x))
    exponent: Any = Lanes(builder, builder.sitofp(biased, x.code.type))
    near_one: Any = Lanes(builder, builder.bitcast(mantissa, x.code.type))
    ratio = (near_one - 1) * (1 / (near_one + 1))
    return (exponent - 1023) * _LOG_2 + _twice_arctanh(ratio, 3 - 8**0.5, 6)


def exp(x: Any) -> tuple[Any, Any]:
    value = where(x > 709, math.inf, _exp_or_zero(x))
    return value, value


def log(x: Any) -> tuple[Any, Any]:
    """Numbers below 2e-308 count as zero."""
    finite = where(x < math.inf, log_of_positive(x), x)
    return where(x < 0, math.nan, where(x < np.finfo(float).tiny, -math.inf, finite)), 1 / x


def expm1(x: Any) -> tuple[Any, Any]:
    slope = exp(x)[0]
    series = x * _polynomial(x, [1 / math.factorial(n) for n in range(1, 13)])
    return where(x * x < 0.1, series, slope - 1), slope


def square_root(x: Any) -> tuple[Any, Any]:
    root = x.square_root()
    return root, 0.5 / root


def log1p(x: Any) -> tuple[Any, Any]:
    rounded = 1 + x
    value, slope = log(rounded)
    lost = (x - (rounded - 1)) * slope
    return value + where(lost < 1, lost, 0), slope


def softplus(x: Any) -> tuple[Any, Any]:
    small = _exp_or_zero(where(x > 0, 0 - x, x))
    value, slope = _twice_arctanh(small * (1 / (2 + small)), 1 / 3, 9), 1 / (1 + small)
    return where(x > 0, x + value, value), where(x > 0, slope, small * slope)


def sigmoid(x: Any) -> tuple[Any, Any]:
    small = _exp_or_zero(where(x > 0, 0 - x, x))
    large = 1 / (1 + small)
    return where(x > 0, large, small * large), small * large * large


def log_gamma(x: Any) -> tuple[Any, Any]:
    """Stirling's series, after dividing x(x + 1)...(x + 7) out of small numbers. NaN below zero."""
    is_small, ends = x < 8, x * (x + 7)
    outer, inner = ends * (ends + 12), (ends + 6) * (ends + 10)
    log_product, per_product = log(where(is_small, where(x < 0, math.nan, outer * inner), 1))
    product_slope = where(is_small, (2 * x + 7) * ((2 * ends + 12) * inner + (2 * ends + 16) * outer), 0)
    value, slope = log_gamma_of_large(where(is_small, x + 8, x))
    return value - log_product, slope - product_slope * per_product


def log_gamma_of_large(x: Any) -> tuple[Any, Any]:
    """From 8 upwards."""
    log_x, per_x = log_of_positive(x), 1 / x
    square = per_x * per_x
    value = (x - 0.5) * log_x - x + math.log(2 * math.pi) / 2 + per_x * _polynomial(square, _STIRLING)
    return value, log_x - 0.5 * per_x - square * _polynomial(square, [(2 * n + 1) * c for n, c in enumerate(_STIRLING)])
