"""A family for counts that may vary less than a Poisson, or more."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from scipy.special import gamma, gammaincc

from mixtab.families.base import Family, Tensor
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter, positive

_LARGEST_SHAPE = 40.0  # a standard deviation of 3% of the mean; powers beyond it could overflow
_LOG_OF_NOTHING = 1e6  # stands for the infinite log of 1 / 0, and keeps its gradient finite
_SUMMED = 48  # terms of the mean; an integral gives the rest


class DiscreteWeibull(Family):
    """The whole part of a Weibull (Nakagawa and Osaki, 1975): P(count ≥ x) = exp(-(x / `scale`) ** `shape`).

    A `shape` of 1 is the geometric distribution, and higher ones are narrower.

    Parameters
    ----------
    scale, shape : Prior, optional
        Priors in place of the defaults.

    Examples
    --------
    >>> DiscreteWeibull(given=["income"])
    DiscreteWeibull(given=['income'])
    """

    support = "count"
    parameter_names = ("scale", "shape")
    location = "scale"
    takes_shift = True

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        centre = column.mean + 0.5
        shape = np.clip(1.5 * centre / column.sd, 1, _LARGEST_SHAPE / 4)
        return {"scale": positive(centre), "shape": positive(shape, width=1.0, ceiling=_LARGEST_SHAPE)}

    def log_density(self, value: Tensor, scale: Tensor, shape: Tensor, shift: Any = 0.0) -> Tensor:
        # The cumulative hazard at value + 1, and then its parts below and above the value.
        hazard = pt.exp(shape * (pt.log1p(value) - shift - pt.log(scale)))
        log_ratio = pt.switch(value > 0, pt.log1p(1 / pt.maximum(value, 1)), _LOG_OF_NOTHING)
        below, above = hazard * pt.exp(-shape * log_ratio), hazard * -pt.expm1(-shape * log_ratio)
        return pt.log(-pt.expm1(-above)) - below

    def draw(self, rng: Generator, like: np.ndarray, scale: np.ndarray, shape: np.ndarray) -> np.ndarray:
        return np.floor(scale * rng.weibull(np.broadcast_to(shape, scale.shape)))

    def expected(self, scale: np.ndarray, shape: np.ndarray) -> np.ndarray:
        """The sum of P(count ≥ x) over x from 1."""
        total = scale * gamma(1 + 1 / shape) * gammaincc(1 / shape, ((_SUMMED + 0.5) / scale) ** shape)
        for count in range(1, _SUMMED + 1):
            total += np.exp(-((count / scale) ** shape))
        return total
