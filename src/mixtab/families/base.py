"""What the rest of mixtab may ask of a family."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from mixtab.errors import SchemaError, did_you_mean
from mixtab.families.links import Simplex
from mixtab.families.observed import Observed
from mixtab.families.options import READING_OPTIONS, reading_options
from mixtab.families.parameters import Parameter
from mixtab.families.priors import UNCOMPILED, Prior
from mixtab.families.registry import FAMILIES, pickled_with_class
from mixtab.families.supports import SUPPORTS

type Tensor = TensorVariable
type Terms = list[tuple[Any, Any]]

SLOPE = "slope"  # the parameter that `given=` adds
_DRAWS_FOR_MEAN = 200
# Any family takes them, and none of its formulas depends on them.
_COMMON_OPTIONS = ("given", "slopes", "shared", *READING_OPTIONS)


class Family:
    """The distribution of one column within a cluster. These options are common to all families.

    For a family of your own, set `support` and write `parameters` and `distribution`. In formulas a value has shape
    (row, 1) and a parameter (cluster,). Vectors of either add a last axis, in which NaN marks a missing cell.

    Parameters
    ----------
    given : list of str, optional
        Columns that this one depends on within a cluster: its parents. Not for blocks of columns.
    slopes : {"shared", "each"}
        Whether all clusters have the same slopes on the parents, which is the default, or each its own.
    slope : Prior, optional
        A prior for those slopes.
    shared : list of str or True, optional
        Parameters that all clusters have in common. With True, the column does not separate clusters.
    missing : list, optional
        Values that stand for no answer, such as 999.
    missing_when : list, optional
        Another column, and then its values, in the rows to which this question was not put.
    censored : (float or None, float or None), optional
        A lower and an upper limit, at which a value means "this or beyond". For one column of numbers.
    **priors : Prior
        By the name of a parameter, in place of its default.

    Examples
    --------
    >>> mt.Poisson(given=["age"], slopes="each", missing=[999])
    Poisson(given=['age'], slopes='each', missing=[999])
    """

    name: ClassVar[str]
    support: ClassVar[str] = "real"
    parameter_names: ClassVar[tuple[str, ...]] = ()
    option_names: ClassVar[tuple[str, ...]] = ()
    is_vector: ClassVar[bool] = False
    is_ordered: ClassVar[bool] = False  # its labels, as a parent, enter as their positions
    is_derived: ClassVar[bool] = False  # its value is worked out from `table_columns`, and is no column itself
    n_given: ClassVar[int] = 0  # trailing sources that are conditioned on, not modelled

    location: ClassVar[str] = ""  # the parameter that `given=` moves, where a guess from its name would be wrong
    takes_shift: ClassVar[bool] = False  # its density takes `shift=`, the move on the link's scale, and is faster so
    is_additive: ClassVar[bool] = False  # a value, as a parent, is `mu` plus noise of scale `sigma`
    may_be_rounded: ClassVar[bool] = False  # it has a density throughout its support, which can be integrated
    options: dict[str, Any]
    priors: dict[str, Prior]

    # Overriding methods name the parameters that they take, which no signature here could match.
    distribution: Any
    """A method that takes the parameters by name, and returns the PyMC distribution from `.dist`."""

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if cls.support not in SUPPORTS:
            raise SchemaError(f"{cls.__name__}.support is {cls.support!r}; use one of {list(SUPPORTS)}.")
        if not abstract:
            cls.name = vars(cls).get("name") or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
            if cls.name in FAMILIES and FAMILIES[cls.name].__module__.startswith("mixtab."):
                raise SchemaError(f"{cls.name!r} is a built-in family; give {cls.__name__} another `name`.")
            FAMILIES[cls.name] = cls

    def __init__(self, **settings: Any) -> None:
        given = {key: value for key, value in settings.items() if value is not None}
        options = {key: _plain(given.pop(key)) for key in self.option_names if key in given}
        options |= self._common_options(**{key: _plain(given.pop(key)) for key in _COMMON_OPTIONS if key in given})
        if self.parameter_names:
            slope = (SLOPE,) if "given" in options else ()
            self._require_known(given, self.parameter_names + slope + self.option_names + _COMMON_OPTIONS)
        for key, value in given.items():
            if not isinstance(value, Prior):
                raise SchemaError(f"{self.name}: {key}={value!r} must be a prior, such as mt.Prior('Normal', sigma=1).")
        vars(self).update(options=options, priors=given)

    def _common_options(
        self, given: Any = (), slopes: Any = "shared", shared: Any = (), **reading: Any
    ) -> dict[str, Any]:
        """Checked, and without those that have their default value."""
        given = tuple(dict.fromkeys(str(name).strip() for name in (given if isinstance(given, tuple) else [given])))
        shared = (shared,) if isinstance(shared, str) else shared
        if slopes not in ("shared", "each"):
            raise SchemaError(f"{self.name}: slopes={slopes!r} must be 'shared' or 'each'.")
        if slopes == "each" and not given:
            raise SchemaError(f"{self.name}: slopes='each' needs columns to depend on, as in given=['age'].")
        if not isinstance(shared, bool | tuple):
            raise SchemaError(f"{self.name}: shared={shared!r} must be a list of its parameters, or True for all.")
        if slopes == "each" and shared is True:
            raise SchemaError(f"{self.name}: shared=True includes the slopes; list the parameters to share instead.")
        if self.parameter_names and isinstance(shared, tuple):
            self._require_known(shared, self.parameter_names)
        options = {"given": given, "slopes": slopes == "each" and slopes, "shared": shared}
        takes_limits = self.kind != "label" and not self.is_vector
        return {key: value for key, value in options.items() if value} | reading_options(
            self.name, takes_limits, **reading
        )

    @property
    def limits(self) -> tuple[float, float]:
        """Those of `censored=`, infinite where there is none."""
        lower, upper = self.options.get("censored", (None, None))
        return -np.inf if lower is None else float(lower), np.inf if upper is None else float(upper)

    @property
    def given(self) -> tuple[str, ...]:
        """The columns that this one depends on within a cluster: its parents."""
        return self.options.get("given", ())

    @property
    def own_priors(self) -> dict[str, Prior]:
        """The user's priors, without the one for the slopes."""
        return {name: prior for name, prior in self.priors.items() if name != SLOPE or not self.given}

    def with_options(self, **options: Any) -> Self:
        """The same family with other values for some options; None restores the default."""
        changed, merged = copy(self), {k: _plain(v) for k, v in (self.options | options).items() if v is not None}
        common = self._common_options(**{key: merged.pop(key) for key in _COMMON_OPTIONS if key in merged})
        vars(changed)["options"] = merged | common
        if self.given and not changed.given:
            vars(changed)["priors"] = self.own_priors
        return changed

    def bare(self) -> Self:
        """Without priors and common options, so that columns with like formulas can share one graph."""
        bare = self.with_options(**dict.fromkeys(_COMMON_OPTIONS))
        vars(bare)["priors"] = {}
        return bare

    def __reduce_ex__(self, protocol: Any) -> Any:
        return super().__reduce_ex__(protocol) if FAMILIES.get(self.name) is type(self) else pickled_with_class(self)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A family is immutable; make another {type(self).__name__}.")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *self.options.items()))

    def __repr__(self) -> str:
        settings = {key: list(value) if isinstance(value, tuple) else value for key, value in self.options.items()}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in (settings | self.priors).items())})"

    def _require_known(self, given: Iterable[str], known: tuple[str, ...]) -> None:
        for key in given:
            if key not in known:
                raise SchemaError(f"{self.name} has no {key!r}; it takes {list(known)}.{did_you_mean(key, known)}")

    # Reading a column

    @property
    def kind(self) -> str:
        return SUPPORTS[self.support].kind

    def sources(self, name: str) -> tuple[str | int, ...]:
        """The table's columns that make up the value. A number stands for a constant column."""
        return (name,)

    def table_columns(self, name: str) -> tuple[str, ...]:
        """The columns of the user's table that the family describes."""
        return tuple(s for s in self.sources(name)[: -self.n_given or None] if isinstance(s, str))

    def levels_from(self, found: tuple, ordered: bool) -> tuple:
        """The levels to use, given those in the column and whether they have an order. Raises DataError."""
        return found

    def objection_to_levels(self, levels: tuple) -> str | None:
        """Why the family cannot have these levels, with the mend."""
        return None

    def objection_to_rows(self, values: np.ndarray) -> tuple[np.ndarray, str] | None:
        """Rows whose cells, each valid alone, do not go together; and the mend."""
        return None

    # The model

    def parameters(self, column: Observed) -> Mapping[str, Prior | Parameter]:
        """Each parameter's default prior, scaled from the column."""
        raise SchemaError(f"{type(self).__name__} must define `parameters` and `distribution`.")

    def resolve(self, name: str, column: Observed) -> dict[str, Parameter]:
        """The parameters, with the user's priors in place of the defaults."""
        resolved = {
            key: Parameter.from_prior(value) if isinstance(value, Prior) else value
            for key, value in self.parameters(column).items()
        }
        self._require_known(self.own_priors, tuple(resolved))
        resolved |= {key: resolved[key].with_prior(p, f"{key} of {name!r}") for key, p in self.own_priors.items()}
        shared = tuple(resolved) if self.options.get("shared") is True else self.options.get("shared", ())
        self._require_known(shared, tuple(resolved))
        for key in shared:  # contrasts between clusters that are all alike are zero
            resolved[key] = replace(
                resolved[key], clusters="zero" if resolved[key].clusters == "zero-sum" else "shared"
            )
        return resolved

    def location_of(self, parameters: Mapping[str, Parameter]) -> tuple[str, str]:
        """The parameter that `given=` moves, and its link: "identity", "log", "logit" or "softmax"."""
        unbounded = [name for name, parameter in parameters.items() if parameter.bounds == (-np.inf, np.inf)]
        name = next(
            name for name in (self.location, "mu", "p", *unbounded, *list(parameters)[::-1]) if name in parameters
        )
        if isinstance(parameters[name].vector_link, Simplex):
            return name, "softmax"
        lower, upper = parameters[name].bounds
        return name, "identity" if lower < 0 or self.is_additive else "logit" if upper <= 1 else "log"

    def constants(self, column: Observed) -> dict[str, np.ndarray]:
        """Numbers from the column that the density takes beside the parameters."""
        return {}

    def _log_density(self, value: Tensor, **parameters: Tensor) -> Tensor:
        import pymc as pm

        return pm.logp(self.distribution(**parameters), value, warn_rvs=False)

    log_density: Any = _log_density
    """(value, **parameters, **constants) -> the log-density by row and cluster."""

    def _log_tail(self, value: Tensor, above: bool, **parameters: Tensor) -> Tensor:
        import pymc as pm

        below = pm.logcdf(self.distribution(**parameters), value, warn_rvs=False)
        return pt.log1mexp(pt.minimum(below, -1e-15)) if above else below

    log_tail: Any = _log_tail
    """(value, above, **parameters, **constants) -> log P(X > value) or log P(X < value), for `censored=`."""

    # Results. These take NumPy arrays of any leading shape.

    def _draw(self, rng: np.random.Generator, like: np.ndarray, **parameters: np.ndarray) -> np.ndarray:
        import pymc as pm

        return pm.draw(self.distribution(**parameters), random_seed=rng, mode=UNCOMPILED)

    draw: Any = _draw
    """(rng, like, **parameters) -> new values. What is conditioned on, such as totals, comes from `like`."""

    def fill(self, rng: np.random.Generator, values: np.ndarray, like: np.ndarray, **parameters: Any) -> np.ndarray:
        """`values` with its missing cells drawn given the others."""
        return np.where(np.isnan(values), self.draw(rng, like, **parameters), values)

    def _expected(self, **parameters: np.ndarray) -> np.ndarray:
        import pymc as pm
        from pymc.distributions.moments.means import mean as distribution_mean
        from pymc.exceptions import UndefinedMomentException

        distribution = self.distribution(**parameters)
        with suppress(NotImplementedError, ValueError, UndefinedMomentException):
            if np.isfinite(mean := distribution_mean(distribution).eval(mode=UNCOMPILED)).all():
                return mean
        with suppress(NotImplementedError):  # there is no mean, or PyMC has no formula for it
            return pm.icdf(distribution, 0.5).eval(mode=UNCOMPILED)
        return np.mean(pm.draw(distribution, _DRAWS_FOR_MEAN, random_seed=0, mode=UNCOMPILED), axis=0)

    expected: Any = _expected
    """(**parameters) -> the expectation of `features`, or the median if there is none."""

    def _limited_mean(self, lower: float, upper: float, **parameters: np.ndarray) -> np.ndarray | None:
        return None

    limited_mean: Any = _limited_mean
    """(lower, upper, **parameters) -> the mean of the values cut off at those limits, if it has a closed form."""

    def features(self, values: np.ndarray, levels: tuple) -> np.ndarray:
        """What a profile averages, by row: the value, or an indicator for each level."""
        return values

    def exposure(self, values: np.ndarray) -> np.ndarray:
        """How much each row says about the features: its total, where those are proportions of one."""
        return np.ones(len(values))

    def feature_names(self, levels: tuple) -> tuple[str, ...]:
        """The names of the features, if there are several or they need one."""
        return ()

    def reported(self, levels: tuple, **parameters: np.ndarray) -> dict[str, tuple[np.ndarray, tuple[str, ...]]]:
        """Quantities that follow from the parameters and that users want beside them, with their entries' names."""
        return {}


class ExponentialFamily(Family, abstract=True):
    """A family whose log-density is a sum of products, each of a statistic and a function of the parameters.

    The statistics are then computed once, however many distinct values the column has.
    """

    terms: Any
    """(value, **parameters, **constants) -> pairs of statistic and factor."""

    missing_cells_term: Any = None
    """(value, most_missing, ...) -> what to add for up to so many missing cells, which `terms` reads as zeros."""

    def log_density(self, value: Tensor, **parameters: Tensor) -> Tensor:
        total = sum_of_terms(self.terms(value, **parameters))
        if self.missing_cells_term:
            total += self.missing_cells_term(value, len(self.sources("")) - 1, **parameters)
        return total


def sum_of_terms(terms: Terms) -> Tensor:
    products = [pt.mul(*term) for term in terms]
    return pt.add(*(product.sum(-1) if product.ndim == 3 else product for product in products))


def zero_where_missing(value: Tensor) -> Tensor:
    return pt.switch(pt.isnan(value), 0.0, value)


def _plain(value: Any) -> Any:
    """Options as hashable Python values, whatever container or NumPy type they came in."""
    if isinstance(value, np.generic):
        return value.item()
    return tuple(map(_plain, value)) if np.iterable(value) and not isinstance(value, str) else value
