"""Families for numbers of either sign."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator

from mixtab.errors import SchemaError
from mixtab.families.base import ExponentialFamily, Family, Tensor, Terms
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter, location, spread
from mixtab.families.priors import Prior

HALF_LOG_2PI = np.log(2 * np.pi) / 2


def normal_terms(value: Tensor, mu: Tensor, sigma: Tensor, centre: Tensor) -> Terms:
    # Measured from the column's centre, or a large offset would cancel every digit of the square.
    x, m, precision = value - centre, mu - centre, 1 / (sigma * sigma)
    slope = m * precision
    return [(x, slope), (-x * x / 2, precision), (1, -pt.log(sigma) - m * slope / 2), (-HALF_LOG_2PI, 1)]


class _LocationScale(Family, abstract=True):
    option_names = ("resolution",)

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        resolution = self.options.get("resolution", column.resolution)
        if not isinstance(resolution, int | float) or not 0 < resolution < np.inf:
            raise SchemaError(f"{self.name}: resolution={resolution!r} must be a number above 0.")
        return {"mu": location(column.mean, column.sd), "sigma": spread(column.sd, resolution)}

    def expected(self, mu: np.ndarray, **_: np.ndarray) -> np.ndarray:
        return mu


class Normal(_LocationScale, ExponentialFamily):
    """Mean `mu` and standard deviation `sigma`, which stays above `resolution=` (by default the column's)."""

    parameter_names = ("mu", "sigma")
    alternatives = {"skew": ("gamma", "hurdle_gamma"), "": ("student_t",)}

    def constants(self, column: Observed) -> dict[str, np.ndarray]:
        return {"centre": np.asarray(column.mean)}

    def terms(self, value: Tensor, mu: Tensor, sigma: Tensor, centre: Tensor) -> Terms:
        return normal_terms(value, mu, sigma, centre)

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return rng.normal(mu, sigma)


class StudentT(_LocationScale):
    """Centre `mu`, scale `sigma` and degrees of freedom `nu`: a normal that allows for outliers."""

    parameter_names = ("mu", "sigma", "nu")
    alternatives = {"skew": ("lognormal", "hurdle_lognormal")}

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        nu = Parameter(Prior.default("Gamma", alpha=2, beta=0.1), 10.0, bounds=(0, np.inf))
        return super().parameters(column) | {"nu": replace(nu, floor=1.0)}  # below 1 there is no mean

    def log_density(self, value: Tensor, mu: Tensor, sigma: Tensor, nu: Tensor) -> Tensor:
        width = nu * sigma * sigma
        peak = pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2) - pt.log(np.pi * width) / 2
        return peak - (nu + 1) / 2 * pt.log1p(pt.sqr(value - mu) * (1 / width))

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, sigma: np.ndarray, nu: np.ndarray) -> np.ndarray:
        return mu + sigma * rng.standard_t(nu)
