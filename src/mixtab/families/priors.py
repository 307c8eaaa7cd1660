"""Priors as data: the name of a PyMC distribution and its arguments."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.distribution import support_point
from pymc.logprob.transforms import IntervalTransform
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable

from mixtab.errors import SchemaError, did_you_mean

UNCOMPILED = Mode(linker="py", optimizer=None)  # for graphs run once: even folding constants would call a compiler
_VECTOR_PRIORS = ("Dirichlet", "ZeroSumNormal")
_NAMES = (*pm.distributions.continuous.__all__, *_VECTOR_PRIORS)


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A PyMC distribution, by name, in the column's own units. Every cluster gets the same one.

    >>> Prior("Beta", alpha=1, beta=3)
    Prior('Beta', alpha=1, beta=3)
    """

    name: str
    items: tuple[tuple[str, Any], ...]

    def __init__(self, name: str, /, **arguments: Any) -> None:
        _require_known(name)
        parameters = inspect.signature(getattr(pm, name).dist).parameters.values()
        known = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        for key, value in arguments.items():
            if key not in known:
                raise SchemaError(
                    f"{key!r} is not among the arguments of pm.{name}, {known}.{did_you_mean(key, known)}"
                )
            if np.asarray(value).dtype.kind not in "iuf" or np.ndim(value) > 1:
                raise SchemaError(f"Prior {name!r}: {key}={value!r} must be a number, or a list with one per level.")
        self._store(name, arguments)
        self._require_proper()

    @classmethod
    def default(cls, name: str, /, **arguments: Any) -> "Prior":
        """A prior known to be valid. Checking one takes longer than all else done to a column."""
        _require_known(name)
        prior = cls.__new__(cls)
        prior._store(name, arguments)  # noqa: SLF001
        return prior

    def _store(self, name: str, arguments: dict[str, Any]) -> None:
        plain = {key: np.asarray(value).tolist() for key, value in arguments.items()}
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "items", tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in plain.items()))

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.items)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {key: np.asarray(value, float) for key, value in self.items}

    def __repr__(self) -> str:
        return f"Prior({', '.join([repr(self.name), *(f'{key}={value!r}' for key, value in self.items)])})"

    def bounds(self) -> tuple[float, float]:
        """The ends of the support."""
        distribution = self._distribution()
        transform = transforms._default_transform(distribution.owner.op, distribution)  # noqa: SLF001
        if isinstance(transform, IntervalTransform):
            lower, upper, *_ = transform.get_a_and_b(distribution.owner.inputs)
            return float(_evaluate(lower).max()), float(_evaluate(upper).min())
        ends = {"log": (0, np.inf), "logodds": (0, 1), "simplex": (0, 1), "circular": (-np.pi, np.pi)}
        return ends.get(getattr(transform, "name", ""), (-np.inf, np.inf))

    def typical(self) -> np.ndarray:
        """A value in the bulk of the distribution."""
        return _evaluate(support_point(self._distribution()))

    def _distribution(self) -> TensorVariable:
        arrays = self.arrays
        if self.name in _VECTOR_PRIORS:
            size = max([2, *(value.size for value in arrays.values())])
            return _distribution(self.name, (size,), arrays)
        return getattr(pm, self.name).dist(**arrays)

    def _require_proper(self) -> None:
        try:
            with np.errstate(all="ignore"):
                proper = bool(np.isfinite(_evaluate(pm.logp(self._distribution(), self.typical()))).all())
        except TypeError as error:
            raise SchemaError(f"{self!r} does not have the arguments of pm.{self.name}: {error}.") from None
        except ValueError:
            proper = False
        if not proper:
            raise SchemaError(
                f"{self!r} has zero width or an argument out of range; see pm.{self.name} for the ranges."
            )


def _require_known(name: str) -> None:
    if name not in _NAMES or "Flat" in name:
        raise SchemaError(f"{name!r} is not a proper continuous PyMC distribution.{did_you_mean(name, _NAMES)}")


def prior_log_density(name: str, value: TensorVariable, /, **arguments: TensorVariable) -> TensorVariable:
    return pm.logp(_distribution(name, value.shape[-1:], arguments), value, warn_rvs=False)


def _distribution(name: str, last_axis: Any, arguments: dict[str, Any]) -> TensorVariable:
    if name == "Dirichlet":
        arguments = {key: value * pt.ones(last_axis) for key, value in arguments.items()}
    elif name == "ZeroSumNormal":
        arguments = {**arguments, "shape": (last_axis[0],)}
    return getattr(pm, name).dist(**arguments)


def _evaluate(expression: Any) -> np.ndarray:
    return np.asarray(pt.as_tensor(expression).eval(mode=UNCOMPILED))
