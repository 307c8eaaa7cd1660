"""Maps from unconstrained numbers to parameters, with zero mapped to a typical value.

The formulas are static and take the link's fields as arguments, so that one graph serves every column.
`constrain` returns the parameter and the log of the Jacobian. Vector links act on the last axis.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.linalg import helmert
from scipy.special import logit

type Tensor = TensorVariable
type Number = float | np.ndarray

# A stored draw can sit exactly on a bound, by rounding; this keeps its unconstrained value finite.
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Link:
    is_vector: ClassVar[bool] = False
    n_tied: ClassVar[int] = 0  # how many of a vector's entries follow from the others
    constrain: ClassVar[Any]
    unconstrain: ClassVar[Any]

    @property
    def constants(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(value, float) for name, value in vars(self).items()}


@dataclass(frozen=True, eq=False)
class Real(Link):
    centre: Number
    scale: Number

    @staticmethod
    def constrain(free: Tensor, centre: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        return centre + scale * free, pt.log(scale) + pt.zeros_like(free)

    @staticmethod
    def unconstrain(value: Tensor, centre: Tensor, scale: Tensor) -> Tensor:
        return (value - centre) / scale


@dataclass(frozen=True, eq=False)
class OneSided(Link):
    bound: Number
    side: Number
    offset: Number

    @staticmethod
    def constrain(free: Tensor, bound: Tensor, side: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
        shifted = free + offset
        return bound + side * pt.exp(shifted), shifted

    @staticmethod
    def unconstrain(value: Tensor, bound: Tensor, side: Tensor, offset: Tensor) -> Tensor:
        return _safe_log(side * (value - bound)) - offset


@dataclass(frozen=True, eq=False)
class Between(Link):
    lower: Number
    width: Number
    offset: Number

    @staticmethod
    def constrain(free: Tensor, lower: Tensor, width: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
        shifted = free + offset
        return lower + width * pt.sigmoid(shifted), pt.log(width) + shifted - 2 * pt.softplus(shifted)

    @staticmethod
    def unconstrain(value: Tensor, lower: Tensor, width: Tensor, offset: Tensor) -> Tensor:
        fraction = (value - lower) / width
        return _safe_log(fraction) - pt.log(pt.maximum(1 - fraction, 1e-15)) - offset


def scalar_link(lower: Number, upper: Number, typical: Number, scale: Number) -> Link:
    """The link onto (lower, upper). A typical value outside it gives way to one inside."""
    has_lower, has_upper = np.isfinite(lower).all(), np.isfinite(upper).all()
    if has_lower and has_upper:
        fraction = (typical - lower) / (upper - lower)
        return Between(lower, upper - lower, logit(np.where((fraction > 0) & (fraction < 1), fraction, 0.5)))
    if has_lower or has_upper:
        bound, side = (lower, 1.0) if has_lower else (upper, -1.0)
        distance = side * (typical - bound)
        return OneSided(bound, side, np.log(np.where(distance > 0, distance, np.abs(bound) / 2 + (bound == 0))))
    return Real(typical, scale)


@dataclass(frozen=True, eq=False)
class Simplex(Link):
    """Stick-breaking, under which the coordinates of a Dirichlet posterior are independent."""

    offset: np.ndarray
    is_vector = True
    n_tied = 1

    @classmethod
    def around(cls, typical: np.ndarray) -> "Simplex":
        return cls(np.log(typical[:-1] / np.cumsum(typical[::-1])[::-1][1:]))

    @staticmethod
    def constrain(free: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
        shifted = free + offset
        log_left = -pt.cumsum(pt.softplus(shifted), axis=-1)
        log_value = pt.concatenate([shifted + log_left, log_left[..., -1:]], axis=-1)
        return pt.exp(log_value), log_value.sum(-1)

    @staticmethod
    def unconstrain(value: Tensor, offset: Tensor) -> Tensor:
        left = pt.cumsum(value[..., ::-1], axis=-1)[..., ::-1]
        return _safe_log(value[..., :-1]) - _safe_log(left[..., 1:]) - offset


@dataclass(frozen=True, eq=False)
class Increasing(Link):
    offset: np.ndarray
    is_vector = True

    @classmethod
    def around(cls, typical: np.ndarray) -> "Increasing":
        return cls(np.concatenate([typical[:1], np.log(np.diff(typical))]))

    @staticmethod
    def constrain(free: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
        shifted = free + offset
        steps = pt.concatenate([shifted[..., :1], pt.exp(shifted[..., 1:])], axis=-1)
        return pt.cumsum(steps, axis=-1), shifted[..., 1:].sum(-1)

    @staticmethod
    def unconstrain(value: Tensor, offset: Tensor) -> Tensor:
        return pt.concatenate([value[..., :1], _safe_log(value[..., 1:] - value[..., :-1])], axis=-1) - offset


@dataclass(frozen=True, eq=False)
class ZeroSum(Link):
    """One value a cluster, adding up to zero. The basis is orthonormal, so no cluster is special."""

    basis: np.ndarray
    is_vector = True
    n_tied = 1

    @classmethod
    def over(cls, k: int) -> "ZeroSum":
        return cls(helmert(k))

    @staticmethod
    def constrain(free: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
        return (free[..., None] * basis).sum(-2), pt.zeros_like(free).sum(-1)

    @staticmethod
    def unconstrain(value: Tensor, basis: Tensor) -> Tensor:
        return (value[..., None, :] * basis).sum(-1)


class Shares(ZeroSum):
    """The softmax of a zero-sum vector."""

    @staticmethod
    def constrain(free: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
        logits = ZeroSum.constrain(free, basis)[0]
        log_value = logits - pt.log(pt.exp(logits).sum(-1, keepdims=True))
        return pt.exp(log_value), log_value.sum(-1) + pt.log(basis.shape[1].astype("float64")) / 2

    @staticmethod
    def unconstrain(value: Tensor, basis: Tensor) -> Tensor:
        return ZeroSum.unconstrain(_safe_log(value), basis)


def _safe_log(value: Tensor) -> Tensor:
    return pt.log(pt.maximum(value, _TINY))
