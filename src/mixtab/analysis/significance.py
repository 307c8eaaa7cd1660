"""Reference distributions that allow for a variance estimated from few PSUs, and for testing many things."""

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtri, stdtr, stdtrit

from mixtab.posterior.tables import require_probability


def wald_interval(estimate: np.ndarray, sd: np.ndarray, prob: float, freedom: float) -> dict[str, np.ndarray]:
    require_probability(prob)
    half = sd * (ndtri((1 + prob) / 2) if np.isinf(freedom) else stdtrit(freedom, (1 + prob) / 2))
    return {"sd": sd, "lower": estimate - half, "upper": estimate + half}


def two_sided(ratio: np.ndarray, freedom: float) -> np.ndarray:
    return 2 * stdtr(min(freedom, 1e9), -np.abs(ratio))


def quadratic_p_value(statistic: float, df: int, freedom: float) -> float:
    """Chi-square, or the adjusted F of Korn and Graubard (1990) for a design with `freedom` degrees of freedom."""
    if np.isinf(freedom):
        return float(chdtrc(df, statistic))
    left = freedom - df + 1
    return float(fdtrc(df, left, statistic * left / (freedom * df)))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted so that the chance of any false alarm among them is no more than each one's level."""
    order, adjusted = np.argsort(p_values), np.empty_like(p_values)
    adjusted[order] = np.fmax.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.where(np.isnan(p_values), np.nan, np.minimum(adjusted, 1.0))
