"""Families for numbers of either sign."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator

from mixtab.errors import SchemaError
from mixtab.families.base import ExponentialFamily, Family, Tensor, Terms
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter, location, spread
from mixtab.families.priors import Prior
from mixtab.families.tails import normal_limited_mean, normal_log_tail

HALF_LOG_2PI = np.log(2 * np.pi) / 2


def normal_terms(value: Tensor, mu: Tensor, sigma: Tensor, centre: Tensor, unit: Tensor, shift: Any = 0.0) -> Terms:
    # Standardised, or a large offset would cancel every digit of the square, and extreme units would overflow.
    x, m, width = (value - centre) / unit - shift / unit, (mu - centre) / unit, sigma / unit
    precision = 1 / (width * width)
    slope = m * precision
    return [(x, slope), (-x * x / 2, precision), (1, -pt.log(sigma) - m * slope / 2), (-HALF_LOG_2PI, 1)]


def standardising(column: Observed) -> dict[str, np.ndarray]:
    return {"centre": np.asarray(column.quantile(0.5)), "unit": np.asarray(column.robust_sd)}


class _LocationScale(Family, abstract=True):
    option_names = ("resolution",)
    takes_shift = is_additive = may_be_rounded = True

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        floor = self.options.get("resolution", column.narrowest(integrated=True))
        if not isinstance(floor, int | float) or not 0 < floor < np.inf:
            raise SchemaError(f"{self.name}: resolution={floor!r} must be a number above 0.")
        return {"mu": location(column.mean, column.sd), "sigma": spread(column.robust_sd, floor)}

    def constants(self, column: Observed) -> dict[str, np.ndarray]:
        return standardising(column)

    def expected(self, mu: np.ndarray, **_: np.ndarray) -> np.ndarray:
        return mu


class Normal(_LocationScale, ExponentialFamily):
    """Numbers that lie evenly on both sides of their mean.

    Parameters
    ----------
    mu, sigma : Prior, optional
        Priors for the mean and the standard deviation.
    resolution : float, optional
        The smallest `sigma` that a cluster may have, in place of the floor found from the column.

    Examples
    --------
    >>> schema = mt.Schema({"age": "normal", "weight": mt.Normal(given=["age"])})
    """

    parameter_names = ("mu", "sigma")

    def terms(self, value: Tensor, **parameters: Tensor) -> Terms:
        return normal_terms(value, **parameters)

    def log_tail(self, value: Tensor, above: bool, mu: Tensor, sigma: Tensor, **_: Tensor) -> Tensor:
        return normal_log_tail((value - mu) / sigma, above)

    limited_mean = staticmethod(normal_limited_mean)

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return rng.normal(mu, sigma)


class StudentT(_LocationScale):
    """Numbers with outliers: like the normal, but with heavier tails.

    Parameters
    ----------
    mu, sigma, nu : Prior, optional
        Priors for the centre, the scale and the degrees of freedom, which stay above 1.
    resolution : float, optional
        The smallest `sigma` that a cluster may have, in place of the floor found from the column.

    Examples
    --------
    >>> schema = mt.Schema({"profit": mt.StudentT(shared=["nu"])})
    """

    parameter_names = ("mu", "sigma", "nu")

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        nu = Parameter(Prior.default("Gamma", alpha=2, beta=0.1), 10.0, bounds=(0, np.inf))
        return super().parameters(column) | {"nu": replace(nu, floor=1.0)}  # below 1 there is no mean

    def log_density(
        self, value: Tensor, mu: Tensor, sigma: Tensor, nu: Tensor, centre: Tensor, unit: Tensor, shift: Any = 0.0
    ) -> Tensor:
        width = nu * pt.sqr(sigma / unit)
        peak = pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2) - pt.log(np.pi * width) / 2 - pt.log(unit)
        deviation = (value - centre) / unit - shift / unit - (mu - centre) / unit
        return peak - (nu + 1) / 2 * pt.log1p(pt.sqr(deviation) * (1 / width))

    def log_tail(self, value: Tensor, above: bool, mu: Tensor, sigma: Tensor, nu: Tensor, **_: Tensor) -> Tensor:
        z = (value - mu) / sigma * (1 if above else -1)
        far = pt.betainc(nu / 2, 0.5, nu / (nu + z * z + 1e-12)) / 2
        return pt.log(pt.switch(z > 0, far, 1 - far))

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, sigma: np.ndarray, nu: np.ndarray) -> np.ndarray:
        return mu + sigma * rng.standard_t(nu)
