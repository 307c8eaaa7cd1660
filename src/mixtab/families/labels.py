"""Families for labels. Values are codes from 0, in the order of the levels."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import expit, logit

from mixtab.errors import DataError, SchemaError
from mixtab.families.base import Family, Tensor
from mixtab.families.links import Increasing
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter, probabilities, probability
from mixtab.families.priors import Prior


def draw_codes(rng: Generator, p: np.ndarray) -> np.ndarray:
    """One index for each vector of probabilities on the last axis."""
    chance = rng.random(p.shape[:-1])
    if p.shape[-1] > 12:
        return (p[..., :-1].cumsum(-1) <= chance[..., None]).sum(-1)
    codes, below = np.zeros(chance.shape, np.int32), np.zeros(chance.shape)
    for level in range(p.shape[-1] - 1):  # NumPy is slow along a short last axis
        below += p[..., level]
        codes += chance >= below
    return codes


def _indicators(value: Tensor, n_levels: Any) -> Tensor:
    return pt.eq(value[..., None], pt.arange(n_levels)).astype("float64")


class _Labels(Family, abstract=True):
    support = "label"
    option_names: ClassVar[tuple[str, ...]] = ("levels",)
    takes_shift = True

    def __init__(self, levels: Iterable[Any] | None = None, **priors: Any) -> None:
        super().__init__(levels=levels, **priors)
        if (declared := self.options.get("levels")) is None:
            return
        plain = isinstance(declared, tuple) and all(isinstance(x, str | int | float) and x == x for x in declared)
        if not plain or len({str(level) for level in declared}) < len(declared) or len(set(declared)) < len(declared):
            raise SchemaError(f"{self.name}: levels={declared!r} must be a list of distinct texts or numbers.")
        if objection := self.objection_to_levels(declared):
            raise SchemaError(f"{self.name} {objection}.")

    def objection_to_levels(self, levels: tuple) -> str | None:
        if len(levels) < 2:
            return f"has the one level {list(levels)}; leave the column out, or declare all its `levels=`"
        return None

    def features(self, values: np.ndarray, levels: tuple) -> np.ndarray:
        return np.where(np.isnan(values)[..., None], np.nan, values[..., None] == np.arange(len(levels)))

    def feature_names(self, levels: tuple) -> tuple[str, ...]:
        return tuple(map(str, levels))

    def draw(self, rng: Generator, like: np.ndarray, **parameters: np.ndarray) -> np.ndarray:
        return draw_codes(rng, self.expected(**parameters))


class Bernoulli(_Labels):
    """A label with two levels, such as no and yes.

    Parameters
    ----------
    levels : list, optional
        The two levels; by default the column's own, with the affirmative last.
    p : Prior, optional
        A prior for the probability of the second level.

    Examples
    --------
    >>> schema = mt.Schema({"smoker": mt.Bernoulli(levels=["never", "ever"], p=mt.Prior("Beta", alpha=1, beta=3))})
    """

    parameter_names = ("p",)

    def levels_from(self, found: tuple, ordered: bool) -> tuple:
        if found in ((0,), (1,)):  # a flag that nobody, or everybody, has
            return (False, True) if isinstance(found[0], bool) else (0, 1)
        return found

    def objection_to_levels(self, levels: tuple) -> str | None:
        if len(levels) > 2:
            return f"has {len(levels)} levels, among them {list(levels[:5])}, but takes two; use 'categorical'"
        return super().objection_to_levels(levels)

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        return {"p": probability(column.mean)}

    def log_density(self, value: Tensor, p: Tensor, shift: Any = None) -> Tensor:
        if shift is None:
            return pt.switch(value > 0, pt.log(p), pt.log1p(-p))
        log_odds = pt.log(p) - pt.log1p(-p)
        return value * log_odds + value * shift - pt.log1p(pt.exp(log_odds) * pt.exp(shift))

    def draw(self, rng: Generator, like: np.ndarray, **parameters: np.ndarray) -> np.ndarray:
        return rng.random(parameters["p"].shape) < parameters["p"]

    def expected(self, p: np.ndarray) -> np.ndarray:
        return p

    def features(self, values: np.ndarray, levels: tuple) -> np.ndarray:
        return values

    def feature_names(self, levels: tuple) -> tuple[str, ...]:
        return (str(levels[1]),)


class Categorical(_Labels):
    """A label whose levels have no order.

    Parameters
    ----------
    levels : list, optional
        By default the column's own. List any that only new rows will have.
    p : Prior, optional
        A Dirichlet prior for the levels' probabilities.

    Examples
    --------
    >>> schema = mt.Schema({"region": mt.Categorical(levels=["city", "town", "country"])})
    """

    parameter_names = ("p",)

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        return {"p": probabilities(column.frequencies, column.levels)}

    def log_density(self, value: Tensor, p: Tensor, shift: Any = None) -> Tensor:
        if shift is None:
            return pt.log(p).T[value[:, 0].astype("int64")]
        chosen = _indicators(value, p.shape[-1])
        return (chosen * pt.log(p)).sum(-1) + (chosen * shift).sum(-1) - pt.log((p * pt.exp(shift)).sum(-1))

    def expected(self, p: np.ndarray) -> np.ndarray:
        return p


class Ordinal(_Labels):
    """A label whose levels have an order, such as a rating.

    P(level ≤ j) is the logistic function of the j-th cutpoint minus `mu`.

    Parameters
    ----------
    levels : list, optional
        From lowest to highest. Needed unless the levels start with numbers, are the steps of a usual scale, or come
        in an ordered Categorical.
    mu, cutpoints : Prior, optional
        Priors for the clusters' locations, which add up to zero, and for the cutpoints, which they share.

    Examples
    --------
    >>> schema = mt.Schema({"size": mt.Ordinal(levels=["small", "medium", "large"])})
    """

    parameter_names = ("mu", "cutpoints")
    is_ordered = True

    def levels_from(self, found: tuple, ordered: bool) -> tuple:
        if not ordered:
            raise DataError(
                f"its levels ({', '.join(map(repr, found[:8]))}{', ...' * (len(found) > 8)}) have no known order; list "
                "them from lowest to highest, as in mt.Ordinal(levels=[lowest, ..., highest])"
            )
        return found

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        return {
            "mu": Parameter(Prior.default("ZeroSumNormal", sigma=2.5), clusters="zero-sum"),
            "cutpoints": Parameter(
                Prior.default("Normal", mu=0, sigma=4),
                levels=tuple(f"{low}|{high}" for low, high in pairwise(column.levels)),
                vector_link=Increasing.around(logit(np.cumsum(column.frequencies)[:-1])),
                clusters="shared",
            ),
        }

    def log_density(self, value: Tensor, mu: Tensor, cutpoints: Tensor, shift: Any = None) -> Tensor:
        # A difference of logistics, written as a product so that it keeps its digits in the tails.
        cutpoints = cutpoints[0]  # all clusters have the same
        log_gap = pt.log(-pt.expm1(cutpoints[:-1] - cutpoints[1:]))[:, None]
        if shift is not None:
            chosen = _indicators(value, cutpoints.shape[0] + 1)
            has_upper, has_lower = chosen[..., :-1], chosen[..., 1:]
            upper, lower = (has_upper * cutpoints).sum(-1) - shift, (has_lower * cutpoints).sum(-1) - shift
            # Both tails in one logarithm, and the row's exponentials apart from the cluster's.
            above, below = has_upper.sum(-1) * pt.exp(-upper), has_lower.sum(-1) * pt.exp(lower)
            tails = pt.log1p(above * pt.exp(mu) + below * pt.exp(-mu) + above * below)
            return (chosen[..., 1:-1] * log_gap[:, 0]).sum(-1) - tails
        distance = cutpoints[:, None] - mu
        log_above = -pt.softplus(distance)
        log_below = distance + log_above
        by_level = pt.concatenate([log_below[:1], log_below[1:] + log_above[:-1] + log_gap, log_above[-1:]])
        return by_level[value[:, 0].astype("int64")]

    def expected(self, mu: np.ndarray, cutpoints: np.ndarray) -> np.ndarray:
        # PyMC draws from the prior without the constraint; sorting makes them draws with it.
        return np.diff(expit(np.sort(cutpoints) - mu[..., None]), prepend=0, append=1)
