"""Families for amounts and proportions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import logit

from mixtab.errors import DataError
from mixtab.families.base import ExponentialFamily, Tensor, Terms
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter, location, positive, probability, spread
from mixtab.families.real import normal_terms, standardising
from mixtab.families.tails import lognormal_limited_mean, normal_log_tail

_SMALLEST = np.finfo(float).tiny  # a draw must not underflow out of the support


# Beyond this shape, a gamma's log-density loses its digits; and long before it, a gamma is a normal.
_LARGEST_SHAPE = 1e9


def _narrowest_on_log_scale(column: Observed) -> float:
    """A floor for all clusters. Values rounded to a step also need one that depends on the mean: `_narrowest`."""
    return _narrowest(column) / column.values.max() if column.step else column.map(np.log).narrowest()


def _narrowest(column: Observed) -> np.ndarray:
    return np.asarray(column.narrowest(integrated=True) if column.step else 0.0)


class Gamma(ExponentialFamily):
    """Amounts above zero, with a tail to the right.

    Parameters
    ----------
    mu, alpha : Prior, optional
        Priors for the mean and the shape. The standard deviation is mu / sqrt(alpha).

    Examples
    --------
    >>> schema = mt.Schema({"spend": mt.Gamma(given=["income"]), "income": "gamma"})
    """

    support = "positive"
    parameter_names = ("mu", "alpha")
    takes_shift = may_be_rounded = True

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        shape = np.clip(2 * (column.mean / column.sd) ** 2, 1, None)
        if shape > _LARGEST_SHAPE / 10:
            raise DataError(
                f"its values vary by only {column.sd:.3g} around {column.mean:.9g}, which is too little for a gamma. "
                "Use 'normal'"
            )
        # 1 / sqrt(alpha) is the spread of the logarithm.
        ceiling = np.clip(_narrowest_on_log_scale(column) ** -2, 2 * shape, _LARGEST_SHAPE)
        return {"mu": positive(column.mean or 1.0), "alpha": positive(shape, ceiling=ceiling)}

    def constants(self, column: Observed) -> dict[str, np.ndarray]:
        return {"unit": np.asarray(column.mean or 1.0), "narrowest": _narrowest(column)}

    def terms(
        self, value: Tensor, mu: Tensor, alpha: Tensor, unit: Tensor, narrowest: Tensor, shift: Any = 0.0
    ) -> Terms:
        alpha = alpha / pt.maximum(alpha * pt.sqr(narrowest / mu), 1.0)
        x, rate = value / unit, alpha / (mu / unit)
        normaliser = alpha * pt.log(rate) - pt.gammaln(alpha)
        return [(-x * pt.exp(-shift), rate), (pt.log(x) - shift, alpha), (1, normaliser), (-pt.log(value), 1)]

    def log_tail(self, value: Tensor, above: bool, mu: Tensor, alpha: Tensor, **_: Tensor) -> Tensor:
        return pt.log((pt.gammaincc if above else pt.gammainc)(alpha, alpha * value / mu) + _SMALLEST)

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return np.maximum(rng.gamma(alpha, mu / alpha), _SMALLEST)

    def expected(self, mu: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return mu


class Lognormal(ExponentialFamily):
    """Amounts above zero whose logarithm is normal.

    Parameters
    ----------
    mu, sigma : Prior, optional
        Priors for the mean and the standard deviation of the logarithm, as in PyMC.

    Examples
    --------
    >>> schema = mt.Schema({"income": mt.Lognormal(censored=(None, 200_000))})
    """

    support = "positive"
    parameter_names = ("mu", "sigma")
    takes_shift = is_additive = may_be_rounded = True

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        logs = column.map(np.log)
        return {"mu": location(logs.mean, logs.sd), "sigma": spread(logs.robust_sd, _narrowest_on_log_scale(column))}

    def constants(self, column: Observed) -> dict[str, np.ndarray]:
        return standardising(column.map(np.log)) | {"narrowest": _narrowest(column)}

    def terms(self, value: Tensor, mu: Tensor, sigma: Tensor, narrowest: Tensor, **rest: Tensor) -> Terms:
        # The limit is on the spread in the column's units, which is about the mean times sigma.
        sigma = pt.maximum(sigma, pt.minimum(narrowest * pt.exp(-mu), 0.5))
        return [*normal_terms(pt.log(value), mu, sigma, **rest), (-pt.log(value), 1)]

    def log_tail(self, value: Tensor, above: bool, mu: Tensor, sigma: Tensor, **_: Tensor) -> Tensor:
        return normal_log_tail((pt.log(value) - mu) / sigma, above)

    limited_mean = staticmethod(lognormal_limited_mean)

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return rng.lognormal(mu, sigma)

    def expected(self, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return np.exp(mu + sigma**2 / 2)


class _Hurdle(ExponentialFamily, abstract=True):
    """Zero with probability 1 - `psi`, and otherwise a value of the family `above_zero`."""

    support = "non-negative"
    takes_shift = may_be_rounded = True
    above_zero: Any

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        psi = probability(column.positive.weights.sum() / column.weights.sum())
        return {"psi": psi, **self.above_zero.parameters(column.positive)}

    def constants(self, column: Observed) -> dict[str, np.ndarray]:
        return self.above_zero.constants(column.positive)

    def terms(self, value: Tensor, psi: Tensor, **rest: Tensor) -> Terms:
        above = (value > 0).astype("float64")
        inner = self.above_zero.terms(pt.switch(above, value, 1.0), **rest)
        return [(1, pt.log1p(-psi)), (above, pt.log(psi) - pt.log1p(-psi)), *((above * s, f) for s, f in inner)]

    def log_tail(self, value: Tensor, above: bool, psi: Tensor, **rest: Tensor) -> Tensor:
        inner = pt.log(psi) + self.above_zero.log_tail(value, above, **rest)
        return inner if above else pt.log(1 - psi + pt.exp(inner))

    def draw(self, rng: Generator, like: np.ndarray, psi: np.ndarray, **rest: np.ndarray) -> np.ndarray:
        return np.where(rng.random(psi.shape) < psi, self.above_zero.draw(rng, like, **rest), 0.0)

    def expected(self, psi: np.ndarray, **rest: np.ndarray) -> np.ndarray:
        return psi * self.above_zero.expected(**rest)


class HurdleGamma(_Hurdle):
    """Amounts that are often exactly zero, and otherwise gamma.

    Parameters
    ----------
    psi : Prior, optional
        A prior for the probability of a value above zero.
    mu, alpha : Prior, optional
        Priors for the mean and the shape of the values above zero.

    Examples
    --------
    >>> schema = mt.Schema({"wine": mt.HurdleGamma(psi=mt.Prior("Beta", alpha=2, beta=2))})
    """

    above_zero = Gamma()
    parameter_names = ("psi", "mu", "alpha")


class HurdleLognormal(_Hurdle):
    """Amounts that are often exactly zero, and otherwise lognormal.

    Parameters
    ----------
    psi : Prior, optional
        A prior for the probability of a value above zero.
    mu, sigma : Prior, optional
        Priors for the mean and the standard deviation of the logarithm of the values above zero.

    Examples
    --------
    >>> schema = mt.Schema({"claims": mt.HurdleLognormal(shared=["sigma"])})
    """

    above_zero = Lognormal()
    parameter_names = ("psi", "mu", "sigma")


class Beta(ExponentialFamily):
    """Proportions strictly between 0 and 1.

    Parameters
    ----------
    mu, nu : Prior, optional
        Priors for the mean and the precision. The variance is mu (1 - mu) / (1 + nu).

    Examples
    --------
    >>> schema = mt.Schema({"share_online": mt.Beta(shared=["nu"])})
    """

    support = "unit"
    parameter_names = ("mu", "nu")
    may_be_rounded = True

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        variance = column.mean * (1 - column.mean)
        precision = max(2 * variance / column.sd**2 - 1, 2.0)
        ceiling = max(column.map(logit).narrowest() ** -2 / variance, 2 * precision)
        return {"mu": replace(probability(0.5), typical=column.mean), "nu": positive(precision, ceiling=ceiling)}

    def terms(self, value: Tensor, mu: Tensor, nu: Tensor) -> Terms:
        a, b = mu * nu, (1 - mu) * nu
        return [(pt.log(value), a - 1), (pt.log1p(-value), b - 1), (1, pt.gammaln(nu) - pt.gammaln(a) - pt.gammaln(b))]

    def log_tail(self, value: Tensor, above: bool, mu: Tensor, nu: Tensor, **_: Tensor) -> Tensor:
        a, b = mu * nu, (1 - mu) * nu
        return pt.log((pt.betainc(b, a, 1 - value) if above else pt.betainc(a, b, value)) + _SMALLEST)

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, nu: np.ndarray) -> np.ndarray:
        return np.clip(rng.beta(mu * nu, (1 - mu) * nu), _SMALLEST, np.nextafter(1, 0))

    def expected(self, mu: np.ndarray, nu: np.ndarray) -> np.ndarray:
        return mu
