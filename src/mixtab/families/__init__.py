"""The distributions that columns can have. No other package knows one from another."""

from mixtab.errors import SchemaError, did_you_mean
from mixtab.families.base import FAMILIES, ExponentialFamily, Family
from mixtab.families.compositions import Composition
from mixtab.families.count_vectors import DirichletMultinomial, Multinomial
from mixtab.families.counts import (
    Binomial,
    NegativeBinomial,
    Poisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from mixtab.families.derived import Answer, Answers, OneHot
from mixtab.families.discrete_weibull import DiscreteWeibull
from mixtab.families.labels import Bernoulli, Categorical, Ordinal
from mixtab.families.mv_normal import MvNormal
from mixtab.families.positive import Beta, Gamma, HurdleGamma, HurdleLognormal, Lognormal
from mixtab.families.priors import Prior
from mixtab.families.real import Normal, StudentT

__all__ = [
    "Answer",
    "Answers",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Composition",
    "DirichletMultinomial",
    "DiscreteWeibull",
    "ExponentialFamily",
    "Family",
    "Gamma",
    "HurdleGamma",
    "HurdleLognormal",
    "Lognormal",
    "Multinomial",
    "MvNormal",
    "NegativeBinomial",
    "Normal",
    "OneHot",
    "Ordinal",
    "Poisson",
    "Prior",
    "StudentT",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
    "family_named",
]


def family_named(name: str) -> type[Family]:
    key = name.strip().lower().replace(" ", "_").replace("-", "_")
    if found := FAMILIES.get(name) or FAMILIES.get(key):
        return found
    hint = did_you_mean(name, FAMILIES) or f" Choose from {list(FAMILIES)}, or define your own class first."
    raise SchemaError(f"There is no family {name!r}.{hint}")
