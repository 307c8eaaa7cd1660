"""Families for amounts and proportions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import logit

from mixtab.families.base import ExponentialFamily, Tensor, Terms
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter, location, positive, probability, spread
from mixtab.families.real import normal_terms

_SMALLEST = np.finfo(float).tiny  # a draw must not underflow out of the support


class Gamma(ExponentialFamily):
    """Mean `mu` and shape `alpha`; the standard deviation is mu / sqrt(alpha)."""

    support = "positive"
    parameter_names = ("mu", "alpha")
    alternatives = {"": ("lognormal",)}

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        shape = np.clip(2 * (column.mean / column.sd) ** 2, 1, None)
        # 1 / sqrt(alpha) is the spread of the logarithm, which must not fall below the step between values.
        ceiling = max(column.map(np.log).resolution ** -2, 2 * shape)
        return {"mu": positive(column.mean or 1.0), "alpha": positive(shape, ceiling=ceiling)}

    def terms(self, value: Tensor, mu: Tensor, alpha: Tensor) -> Terms:
        normaliser = alpha * (pt.log(alpha) - pt.log(mu)) - pt.gammaln(alpha)
        return [(-value, alpha / mu), (pt.log(value), alpha - 1), (1, normaliser)]

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return np.maximum(rng.gamma(alpha, mu / alpha), _SMALLEST)

    def expected(self, mu: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return mu


class Lognormal(ExponentialFamily):
    """`mu` and `sigma` are the mean and standard deviation of the logarithm, as in PyMC."""

    support = "positive"
    parameter_names = ("mu", "sigma")
    alternatives = {"": ("gamma",)}

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        logs = column.map(np.log)
        return {"mu": location(logs.mean, logs.sd), "sigma": spread(logs.sd, logs.resolution)}

    def constants(self, column: Observed) -> dict[str, np.ndarray]:
        return {"centre": np.asarray(column.positive.map(np.log).mean)}

    def terms(self, value: Tensor, mu: Tensor, sigma: Tensor, centre: Tensor) -> Terms:
        return [*normal_terms(pt.log(value), mu, sigma, centre), (-pt.log(value), 1)]

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return rng.lognormal(mu, sigma)

    def expected(self, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return np.exp(mu + sigma**2 / 2)


class _Hurdle(ExponentialFamily, abstract=True):
    """Zero with probability 1 - `psi`, and otherwise a value of the family `above_zero`."""

    support = "non-negative"
    above_zero: Any

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        psi = probability(column.positive.weights.sum() / column.weights.sum())
        return {"psi": psi, **self.above_zero.parameters(column.positive)}

    def constants(self, column: Observed) -> dict[str, np.ndarray]:
        return self.above_zero.constants(column)

    def terms(self, value: Tensor, psi: Tensor, **rest: Tensor) -> Terms:
        above = (value > 0).astype("float64")
        inner = self.above_zero.terms(pt.switch(above, value, 1.0), **rest)
        return [(1, pt.log1p(-psi)), (above, pt.log(psi) - pt.log1p(-psi)), *((above * s, f) for s, f in inner)]

    def draw(self, rng: Generator, like: np.ndarray, psi: np.ndarray, **rest: np.ndarray) -> np.ndarray:
        return np.where(rng.random(psi.shape) < psi, self.above_zero.draw(rng, like, **rest), 0.0)

    def expected(self, psi: np.ndarray, **rest: np.ndarray) -> np.ndarray:
        return psi * self.above_zero.expected(**rest)


class HurdleGamma(_Hurdle):
    """Above zero with probability `psi`, and then gamma with mean `mu` and shape `alpha`."""

    above_zero = Gamma()
    parameter_names = ("psi", "mu", "alpha")
    alternatives = {"": ("hurdle_lognormal",)}


class HurdleLognormal(_Hurdle):
    """Above zero with probability `psi`, and then lognormal."""

    above_zero = Lognormal()
    parameter_names = ("psi", "mu", "sigma")
    alternatives = {"": ("hurdle_gamma",)}


class Beta(ExponentialFamily):
    """Mean `mu` and precision `nu`; the variance is mu (1 - mu) / (1 + nu)."""

    support = "unit"
    parameter_names = ("mu", "nu")

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        variance = column.mean * (1 - column.mean)
        precision = max(2 * variance / column.sd**2 - 1, 2.0)
        ceiling = max(column.map(logit).resolution ** -2 / variance, 2 * precision)
        return {"mu": replace(probability(0.5), typical=column.mean), "nu": positive(precision, ceiling=ceiling)}

    def terms(self, value: Tensor, mu: Tensor, nu: Tensor) -> Terms:
        a, b = mu * nu, (1 - mu) * nu
        return [(pt.log(value), a - 1), (pt.log1p(-value), b - 1), (1, pt.gammaln(nu) - pt.gammaln(a) - pt.gammaln(b))]

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, nu: np.ndarray) -> np.ndarray:
        return np.clip(rng.beta(mu * nu, (1 - mu) * nu), _SMALLEST, np.nextafter(1, 0))

    def expected(self, mu: np.ndarray, nu: np.ndarray) -> np.ndarray:
        return mu
