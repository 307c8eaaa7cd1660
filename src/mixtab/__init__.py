"""Bayesian clustering of tables whose columns are of different kinds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mixtab.errors import ConvergenceWarning, DataError, SchemaError

if TYPE_CHECKING:
    from mixtab import datasets
    from mixtab.data.files import read
    from mixtab.families import (
        Answer,
        Answers,
        Bernoulli,
        Beta,
        Binomial,
        Categorical,
        Composition,
        DirichletMultinomial,
        DiscreteWeibull,
        Family,
        Gamma,
        HurdleGamma,
        HurdleLognormal,
        Lognormal,
        Multinomial,
        MvNormal,
        NegativeBinomial,
        Normal,
        OneHot,
        Ordinal,
        Poisson,
        Prior,
        StudentT,
        ZeroInflatedNegativeBinomial,
        ZeroInflatedPoisson,
    )
    from mixtab.families.parameters import Parameter
    from mixtab.fit import Fit
    from mixtab.loading import load
    from mixtab.mixture import Mixture
    from mixtab.model.membership import Membership
    from mixtab.schema import Schema
    from mixtab.sweeping import sweep
    from mixtab.sweeps import Sweep

__all__ = [
    "Answer",
    "Answers",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Composition",
    "ConvergenceWarning",
    "DataError",
    "DirichletMultinomial",
    "DiscreteWeibull",
    "Family",
    "Fit",
    "Gamma",
    "HurdleGamma",
    "HurdleLognormal",
    "Lognormal",
    "Membership",
    "Mixture",
    "Multinomial",
    "MvNormal",
    "NegativeBinomial",
    "Normal",
    "OneHot",
    "Ordinal",
    "Parameter",
    "Poisson",
    "Prior",
    "Schema",
    "SchemaError",
    "StudentT",
    "Sweep",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
    "datasets",
    "load",
    "read",
    "sweep",
]

_HOMES = {
    "Fit": "fit",
    "load": "loading",
    "Parameter": "families.parameters",
    "read": "data.files",
    "Membership": "model.membership",
    "Mixture": "mixture",
    "Schema": "schema",
    "Sweep": "sweeps",
    "sweep": "sweeping",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, since PyMC and ArviZ take seconds to import."""
    if name == "__version__":
        return import_module("importlib.metadata").version("mixtab")
    if name not in __all__:
        raise AttributeError(f"module 'mixtab' has no attribute {name!r}")
    if name == "datasets":
        return import_module("mixtab.datasets")
    return getattr(import_module(f"mixtab.{_HOMES.get(name, 'families')}"), name)


def __dir__() -> list[str]:
    return __all__
