"""A family's parameter: its prior, its range and its shape; and the kinds that many families share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mixtab.errors import SchemaError
from mixtab.families.links import Link, Number, Simplex, scalar_link
from mixtab.families.priors import Prior, sizes_of_arguments


@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter of a family or a membership part of your own, where a bare `Prior` does not say enough.

    Parameters
    ----------
    prior : Prior
        Its prior.
    typical, scale : float
        Where the search starts, and the size of a plausible change.
    bounds : (float, float)
        Its range.
    floor, ceiling : float
        Limits that cut any prior short, so that a cluster cannot collapse.
    levels : tuple of str
        The names of its entries, if each cluster has a vector.
    vector_link : optional
        The transformation of a vector whose entries constrain each other.
    clusters : {"each", "shared", "zero-sum", "zero"}
        Each cluster has its own, all have one, theirs add up to zero, or theirs are all zero.

    Examples
    --------
    >>> effect = mt.Parameter(mt.Prior("ZeroSumNormal", sigma=2), clusters="zero-sum")
    """

    prior: Prior
    typical: Number = 0.0
    scale: Number = 1.0
    bounds: tuple[float, float] = (-np.inf, np.inf)
    floor: Number = -np.inf
    ceiling: Number = np.inf
    levels: tuple[str, ...] = ()
    vector_link: Link | None = None
    clusters: Literal["each", "shared", "zero-sum", "zero"] = "each"

    @classmethod
    def from_prior(cls, prior: Prior) -> "Parameter":
        """A parameter whose range is its prior's support."""
        widths = [prior.arrays[name] for name in ("sigma", "b", "beta", "s") if name in prior.arrays]
        widths += [prior.hyperpriors[name].typical() for name in ("sigma", "b", "s") if name in prior.hyperpriors]
        return cls(prior, prior.typical(), widths[0] if widths else 1.0, prior.bounds())

    @property
    def link(self) -> Link:
        lower, upper = np.maximum(self.bounds[0], self.floor), np.minimum(self.bounds[1], self.ceiling)
        return self.vector_link or scalar_link(lower, upper, self.typical, self.scale)

    @cached_property
    def hyperparameters(self) -> dict[str, "Parameter"]:
        """Those of its prior's arguments that have priors themselves: one for all clusters, at each level."""
        levels = self.levels if self.clusters == "each" else ()
        return {
            name: replace(Parameter.from_prior(prior), levels=levels, clusters="shared")
            for name, prior in self.prior.hyperpriors.items()
        }

    def is_on_floor(self, by_cluster: np.ndarray) -> bool:
        return bool(np.all(self.floor > 0) and (by_cluster < 1.05 * self.floor).any())

    def with_prior(self, prior: Prior, where: str) -> "Parameter":
        """This parameter under a user's prior. `where` names it in errors."""
        vector_priors = {"Dirichlet", "ZeroSumNormal"} & {prior.name, self.prior.name}
        if vector_priors and prior.name != self.prior.name:
            raise SchemaError(f"{where} cannot take {prior!r}; use a prior like {self.prior!r}.")
        if sizes_of_arguments(prior) - {len(self.levels)}:
            allowed = f"one number, or one for each of {list(self.levels)}" if self.levels else "one number"
            raise SchemaError(f"{where}: each argument of {prior!r} must be {allowed}; all clusters share a prior.")
        if vector_priors:
            return replace(self, prior=prior)
        lower, upper = prior.bounds()
        if lower < self.bounds[0] or upper > self.bounds[1] or (self.vector_link and (lower, upper) != self.bounds):
            raise SchemaError(
                f"{where} lies in {self.bounds} but {prior!r} covers {(lower, upper)}; "
                f"use a prior such as {self.prior.name} or a TruncatedNormal with those limits."
            )
        if np.any(self.floor >= upper) or np.any(self.ceiling <= lower):
            raise SchemaError(f"{where}: {prior!r} allows only spreads below the column's resolution; widen it.")
        return replace(self, prior=prior, bounds=(lower, upper))


def location(mean: Number, sd: Number, levels: tuple[str, ...] = ()) -> Parameter:
    return Parameter(Prior.default("Normal", mu=mean, sigma=2.5 * sd), mean, sd, levels=levels)


def spread(sd: Number, floor: Number, levels: tuple[str, ...] = ()) -> Parameter:
    """A standard deviation. Clusters are narrower than the column, but must not collapse onto tied values."""
    return replace(positive(0.7 * sd, width=1.0), floor=floor, levels=levels)


def positive(typical: Number, width: float = 1.5, ceiling: float = np.inf) -> Parameter:
    prior = Prior.default("LogNormal", mu=np.log(typical), sigma=width)
    return Parameter(prior, typical, bounds=(0, np.inf), ceiling=ceiling)


def probability(typical: float) -> Parameter:
    return Parameter(Prior.default("Beta", alpha=1, beta=1), float(np.clip(typical, 0.01, 0.99)), bounds=(0, 1))


def probabilities(typical: np.ndarray, levels: tuple) -> Parameter:
    # A flat prior adds a row to every level, which outweighs the data when levels are many.
    prior = Prior.default("Dirichlet", a=float(np.clip(20 / len(levels), 0.5, 1)))
    return Parameter(prior, levels=tuple(map(str, levels)), vector_link=Simplex.around(typical))
