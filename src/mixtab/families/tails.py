"""Tail probabilities and limited means, for censored values."""

import numpy as np
import pytensor.tensor as pt
from scipy.special import ndtr

from mixtab.families.base import Tensor


def normal_log_tail(standard: Tensor, above: bool) -> Tensor:
    """Through the scaled complementary error function, which keeps its digits however far out the limit is."""
    z = (standard if above else -standard) / np.sqrt(2)
    far, near = pt.maximum(z, 0.0), pt.minimum(z, 0.0)
    return pt.log(pt.erfcx(far)) - far * far + pt.log(pt.erfc(near)) - np.log(2)


def normal_limited_mean(lower: float, upper: float, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    def excess(distance: np.ndarray) -> np.ndarray:
        z = distance / sigma
        return distance * ndtr(z) + sigma * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    return mu + (excess(lower - mu) if np.isfinite(lower) else 0) - (excess(mu - upper) if np.isfinite(upper) else 0)


def lognormal_limited_mean(lower: float, upper: float, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    low, high = (np.log(lower) - mu) / sigma if lower > 0 else -np.inf, (np.log(upper) - mu) / sigma
    at_limits = max(lower, 0) * ndtr(low) + (upper * ndtr(-high) if np.isfinite(upper) else 0)
    return at_limits + np.exp(mu + sigma**2 / 2) * (ndtr(high - sigma) - ndtr(low - sigma))
