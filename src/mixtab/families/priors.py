"""Priors as data: the name of a PyMC distribution and its arguments."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorVariable

from mixtab.errors import SchemaError, did_you_mean

UNCOMPILED = Mode(linker="py", optimizer=None)  # for graphs run once: even folding constants would call a compiler
_VECTOR_PRIORS = ("Dirichlet", "ZeroSumNormal")
_DEFAULT_PRIORS = ("Normal", "TruncatedNormal", "LogNormal", "Beta", "Gamma", *_VECTOR_PRIORS)  # known without PyMC
_ENDS = ("lower", "upper", "m")  # arguments that set a distribution's support


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A PyMC distribution, by name, in the column's own units. Every cluster gets the same one.

    Parameters
    ----------
    name : str
        A continuous distribution, "Dirichlet" or "ZeroSumNormal".
    **arguments
        Each a number, a list with one number a level, or another `Prior`. That makes the argument a parameter which
        the clusters share, named `<column>_<parameter>_<argument>`.

    Examples
    --------
    >>> Prior("Beta", alpha=1, beta=3)
    Prior('Beta', alpha=1, beta=3)
    >>> list(Prior("Normal", mu=40, sigma=Prior("HalfNormal", sigma=10)).hyperpriors)
    ['sigma']
    """

    name: str
    items: tuple[tuple[str, Any], ...]

    def __init__(self, name: str, /, **arguments: Any) -> None:
        import pymc as pm

        _require_known(name)
        parameters = inspect.signature(getattr(pm, name).dist).parameters.values()
        known = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        for key, value in arguments.items():
            if key not in known:
                raise SchemaError(
                    f"{key!r} is not among the arguments of pm.{name}, {known}.{did_you_mean(key, known)}"
                )
            if isinstance(value, Prior):
                if key in _ENDS:
                    raise SchemaError(f"Prior {name!r}: {key} sets the parameter's range, so it must be a number.")
                if value.name in _VECTOR_PRIORS:
                    raise SchemaError(f"Prior {name!r}: {key} cannot take {value!r}; use a prior of one number.")
            elif np.asarray(value).dtype.kind not in "iuf" or np.ndim(value) > 1:
                raise SchemaError(
                    f"Prior {name!r}: {key}={value!r} must be a number, a list with one per level, or a mt.Prior."
                )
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
        plain = {k: v if isinstance(v, Prior) else np.asarray(v).tolist() for k, v in arguments.items()}
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "items", tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in plain.items()))

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.items)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The arguments that are numbers."""
        return {key: np.asarray(value, float) for key, value in self.items if not isinstance(value, Prior)}

    @property
    def hyperpriors(self) -> dict[str, "Prior"]:
        """The arguments that have priors of their own."""
        return {key: value for key, value in self.items if isinstance(value, Prior)}

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as in a schema's TOML form."""
        return {"prior": self.name, **self.arguments, **{key: p.to_dict() for key, p in self.hyperpriors.items()}}

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> "Prior":
        arguments = {key: cls.from_dict(v) if isinstance(v, dict) else v for key, v in plain.items() if key != "prior"}
        return cls(str(plain.get("prior")), **arguments)

    def to_code(self) -> str:
        return repr(self).replace("Prior(", "mt.Prior(")

    def __repr__(self) -> str:
        return f"Prior({', '.join([repr(self.name), *(f'{key}={value!r}' for key, value in self.items)])})"

    def bounds(self) -> tuple[float, float]:
        """The ends of the support."""
        from pymc.distributions import transforms
        from pymc.logprob.transforms import IntervalTransform

        distribution = self._distribution()
        transform = transforms._default_transform(distribution.owner.op, distribution)  # noqa: SLF001
        if isinstance(transform, IntervalTransform):
            lower, upper, *_ = transform.get_a_and_b(distribution.owner.inputs)
            return float(_evaluate(lower).max()), float(_evaluate(upper).min())
        ends = {"log": (0, np.inf), "logodds": (0, 1), "simplex": (0, 1), "circular": (-np.pi, np.pi)}
        return ends.get(getattr(transform, "name", ""), (-np.inf, np.inf))

    def typical(self) -> np.ndarray:
        """A value in the bulk of the distribution."""
        from pymc.distributions.distribution import support_point

        return _evaluate(support_point(self._distribution()))

    def _distribution(self) -> TensorVariable:
        import pymc as pm

        arrays = self.arrays | {key: prior.typical() for key, prior in self.hyperpriors.items()}
        if self.name in _VECTOR_PRIORS:
            size = max([2, *(value.size for value in arrays.values())])
            return _distribution(self.name, (size,), arrays)
        return getattr(pm, self.name).dist(**arrays)

    def _is_proper(self) -> bool:
        import pymc as pm

        try:
            with np.errstate(all="ignore"):
                return bool(np.isfinite(_evaluate(pm.logp(self._distribution(), self.typical()))).all())
        except TypeError as error:
            raise SchemaError(f"{self!r} does not have the arguments of pm.{self.name}: {error}.") from None
        except ValueError:
            return False

    def _require_proper(self) -> None:
        for key, prior in self.hyperpriors.items():
            # Arguments are limited by 0 or by 1, so a value beyond each shows whether the prior reaches too far.
            lower, upper = prior.bounds()
            for value in [max(lower / 2, -0.5)] * (lower < 0) + [min((1 + upper) / 2, 1.5)] * (upper > 1):
                if not Prior.default(self.name, **self.arguments | {key: value})._is_proper():  # noqa: SLF001
                    raise SchemaError(
                        f"{self!r}: {key} cannot be {value:g}, which its prior allows. Give it one with the right "
                        "range, such as HalfNormal for a scale."
                    )
        if not self._is_proper():
            raise SchemaError(
                f"{self!r} has zero width or an argument out of range; see pm.{self.name} for the ranges."
            )


def _require_known(name: str) -> None:
    if name in _DEFAULT_PRIORS:
        return
    import pymc as pm

    names = (*pm.distributions.continuous.__all__, *_VECTOR_PRIORS)
    if name not in names or "Flat" in name:
        raise SchemaError(f"{name!r} is not a proper continuous PyMC distribution.{did_you_mean(name, names)}")


def sizes_of_arguments(prior: Prior) -> set[int]:
    """The lengths of its lists, and of those in its hyperpriors."""
    return {a.size for a in prior.arrays.values() if a.ndim}.union(*map(sizes_of_arguments, prior.hyperpriors.values()))


def prior_log_density(name: str, value: TensorVariable, /, **arguments: TensorVariable) -> TensorVariable:
    import pymc as pm

    return pm.logp(_distribution(name, value.shape[-1:], arguments), value, warn_rvs=False)


def _distribution(name: str, last_axis: Any, arguments: dict[str, Any]) -> TensorVariable:
    import pymc as pm

    if name == "Dirichlet":
        arguments = {key: value * pt.ones(last_axis) for key, value in arguments.items()}
    elif name == "ZeroSumNormal":
        arguments = {**arguments, "support_shape": (last_axis[0],)}
    return getattr(pm, name).dist(**arguments)


def _evaluate(expression: Any) -> np.ndarray:
    return np.asarray(pt.as_tensor(expression).eval(mode=UNCOMPILED))
