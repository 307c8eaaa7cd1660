"""PyTensor's scalar operations in terms of what every database has, and so that none can raise an error."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import special, stats

from mixtab.sql.expressions import Expressions, Scalar

_KNOTS = np.linspace(-30, 30, 121)  # log odds of a tail


def exp(e: Expressions, x: Scalar) -> Scalar:
    """Limited, since PostgreSQL refuses to underflow or overflow, even in a later product."""
    return e.node("EXP(GREATEST(LEAST(_0_, 150), -150))", x)


def log(e: Expressions, x: Scalar) -> Scalar:
    return e.node("LN(GREATEST(_0_, 1e-300))", x)


def divide(e: Expressions, x: Scalar, y: Scalar) -> Scalar:
    return e.multiply(x, 1 / y) if isinstance(y, float) and y else e.node("_0_ / NULLIF(_1_, 0)", x, y)


def subtract(e: Expressions, x: Scalar, y: Scalar) -> Scalar:
    return e.add(x, e.multiply(-1.0, y))


def largest(e: Expressions, *values: Scalar) -> Scalar:
    return _extreme(e, "GREATEST", -np.inf, values)


def smallest(e: Expressions, *values: Scalar) -> Scalar:
    return _extreme(e, "LEAST", np.inf, values)


def _extreme(e: Expressions, function: str, neutral: float, values: tuple[Scalar, ...]) -> Scalar:
    kept = list(dict.fromkeys(value for value in values if value != neutral))
    if len(kept) > 50:  # SQLite's functions take only so many arguments
        kept = [_extreme(e, function, neutral, tuple(kept[start : start + 50])) for start in range(0, len(kept), 50)]
    return kept[0] if len(kept) == 1 else e.node(f"{function}({', '.join(f'_{i}_' for i in range(len(kept)))})", *kept)


def _softplus(e: Expressions, x: Scalar) -> Scalar:
    return e.node("GREATEST(_0_, 0) + LN(1 + EXP(-LEAST(ABS(_0_), 150)))", x)


def _expm1(e: Expressions, x: Scalar) -> Scalar:
    return e.case(e.test("ABS(_0_) < 1e-8", x), x, e.add(exp(e, x), -1.0))


def _log_gamma(e: Expressions, x: Scalar) -> Scalar:
    """Stirling's series, three steps up from x. It is good to 3e-7."""
    z = e.add(largest(e, x, 1e-100), 3.0)
    series = "(_0_ - 0.5) * LN(_0_) - _0_ + _1_ + (_2_ + (_3_ + _4_ / (_0_ * _0_)) / (_0_ * _0_)) / _0_"
    stirling = e.node(series, z, float(np.log(2 * np.pi) / 2), 1 / 12, -1 / 360, 1 / 1260)
    return subtract(e, stirling, log(e, e.node("_0_ * (_1_ - 2) * (_1_ - 1)", x, z)))


@cache
def _erfcx_coefficients() -> list[float]:
    """Of a polynomial in t = 2 / (2 + x) that is erfcx(x) / t to eight digits, highest power first."""
    t = (1 + np.polynomial.chebyshev.chebpts1(200)) / 2
    return np.polyfit(t, special.erfcx(2 / t - 2) / t, 12).tolist()


def _erfcx(e: Expressions, x: Scalar) -> Scalar:
    t = divide(e, 2.0, e.add(e.node("ABS(_0_)", x), 2.0))
    of_size: Scalar = 0.0
    for coefficient in _erfcx_coefficients():
        of_size = e.multiply(e.add(of_size, coefficient), t)
    return e.case(e.test("_0_ >= 0", x), of_size, subtract(e, e.multiply(2.0, exp(e, e.multiply(x, x))), of_size))


def _erfc(e: Expressions, x: Scalar) -> Scalar:
    of_size = e.multiply(exp(e, e.multiply(-1.0, x, x)), _erfcx(e, e.node("ABS(_0_)", x)))
    return e.case(e.test("_0_ >= 0", x), of_size, subtract(e, 2.0, of_size))


def _sigmoid(e: Expressions, x: Scalar) -> Scalar:
    return divide(e, 1.0, e.add(exp(e, e.multiply(-1.0, x)), 1.0))


def _log_odds_below(e: Expressions, family: stats.rv_continuous, *arguments: Scalar) -> Scalar:
    """Of a gamma or a beta whose shapes are numbers, interpolated on the scale on which it is nearly straight."""
    *shapes, x = arguments
    if not all(isinstance(shape, float) for shape in shapes):
        raise NotImplementedError("an incomplete gamma or beta function whose shape differs by row")
    quantiles = np.where(
        _KNOTS < 0, family.ppf(special.expit(_KNOTS), *shapes), family.isf(special.expit(-_KNOTS), *shapes)
    )
    at = log(e, x) if family is stats.gamma else subtract(e, log(e, x), log(e, subtract(e, 1.0, x)))
    with np.errstate(divide="ignore"):
        places, firsts = np.unique((np.log if family is stats.gamma else special.logit)(quantiles), return_index=True)
    knots = [(float(p), float(_KNOTS[i])) for p, i in zip(places, firsts, strict=True) if np.isfinite(p)]
    lines = [(x1, (y1 - y0) / (x1 - x0), y0 - x0 * (y1 - y0) / (x1 - x0)) for (x0, y0), (x1, y1) in pairwise(knots)]
    branches = " ".join(f"WHEN _0_ < {end:.16e} THEN _0_ * {a:.16e} + {b:.16e}" for end, a, b in lines[:-1])
    return e.node(f"CASE {branches} ELSE _0_ * _1_ + _2_ END", at, *lines[-1][1:])


def _power(e: Expressions, x: Scalar, power: Scalar) -> Scalar:
    if power in (1.0, 2.0, 3.0, 4.0):
        return e.multiply(*[x] * int(power))  # type: ignore[arg-type]
    return exp(e, e.multiply(power, log(e, x)))


FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "Add": Expressions.add,
    "Mul": Expressions.multiply,
    "Switch": Expressions.case,
    "AND": Expressions.all_of,
    "OR": Expressions.any_of,
    "Invert": Expressions.negation,
    "IsNan": Expressions.is_missing,
    "Sub": subtract,
    "TrueDiv": divide,
    "Exp": exp,
    "Log": log,
    "Maximum": largest,
    "Minimum": smallest,
    "Softplus": _softplus,
    "Sigmoid": _sigmoid,
    "Expm1": _expm1,
    "GammaLn": _log_gamma,
    "Erfcx": _erfcx,
    "Erfc": _erfc,
    "Pow": _power,
    "Neg": lambda e, x: e.multiply(-1.0, x),
    "Sqr": lambda e, x: e.multiply(x, x),
    "Reciprocal": lambda e, x: divide(e, 1.0, x),
    "Sqrt": lambda e, x: e.node("SQRT(GREATEST(_0_, 0))", x),
    "Abs": lambda e, x: e.node("ABS(_0_)", x),
    "Sign": lambda e, x: e.node("SIGN(_0_)", x),
    "ArcTan": lambda e, x: e.node("ATAN(_0_)", x),
    "Log1p": lambda e, x: log(e, e.add(x, 1.0)),
    "Log1mexp": lambda e, x: log(e, e.multiply(-1.0, _expm1(e, x))),
    "Erf": lambda e, x: subtract(e, 1.0, _erfc(e, x)),
    "Clip": lambda e, x, lower, upper: smallest(e, largest(e, x, lower), upper),
    "IsInf": lambda e, x: 0.0,
    "LT": lambda e, x, y: e.compare("<", x, y),
    "LE": lambda e, x, y: e.compare("<=", x, y),
    "GT": lambda e, x, y: e.compare(">", x, y),
    "GE": lambda e, x, y: e.compare(">=", x, y),
    "EQ": lambda e, x, y: e.compare("=", x, y),
    "NEQ": lambda e, x, y: e.negation(e.compare("=", x, y)),
    "GammaInc": lambda e, *xs: _sigmoid(e, _log_odds_below(e, stats.gamma, *xs)),
    "GammaIncC": lambda e, *xs: _sigmoid(e, e.multiply(-1.0, _log_odds_below(e, stats.gamma, *xs))),
    "BetaInc": lambda e, *xs: _sigmoid(e, _log_odds_below(e, stats.beta, *xs)),
}
