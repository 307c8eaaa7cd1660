"""Pareto-smoothed importance sampling (Vehtari et al., 2024) for many rows at once."""

import numpy as np
from scipy.special import softmax


def smooth_log_weights(log_ratios: np.ndarray, efficiency: float = 1.0) -> np.ndarray:
    """Smooth each row of (row, draw) in place, leaving its largest ratio at most 0; return each Pareto k.

    A row whose ratios are all alike needs no smoothing, and gets k = 0. Draws of low relative `efficiency` repeat
    each other, so more of them go into the tail.
    """
    n_rows, n_draws = log_ratios.shape
    log_ratios -= log_ratios.max(1, keepdims=True)
    n_tail = int(3 * np.sqrt(n_draws / efficiency) if n_draws * efficiency > 225 else n_draws / 5)
    if n_tail < 5:
        return np.full(n_rows, np.inf)
    rows = np.arange(n_rows)[:, None]
    top = np.argpartition(log_ratios, -n_tail - 1, axis=1)[:, -n_tail - 1 :]
    top = top[rows, log_ratios[rows, top].argsort(1)]
    ratios = np.exp(log_ratios[rows, top])
    cutoff, excess = ratios[:, :1], ratios[:, 1:] - ratios[:, :1]
    with np.errstate(all="ignore"):
        k, sigma = _fit_generalised_pareto(excess)
        quantiles = cutoff + sigma * np.expm1(-k * np.log1p(-(np.arange(n_tail) + 0.5) / n_tail)) / k
        flat = excess[:, -1:] < 1e-9
        usable = np.isfinite(quantiles).all(1, keepdims=True) & ~flat
        log_ratios[rows, top[:, 1:]] = np.where(usable, np.minimum(np.log(quantiles), 0), log_ratios[rows, top[:, 1:]])
    return np.where(flat, 0.0, np.where(usable, k, np.inf))[:, 0]


def _fit_generalised_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens' (2009) estimate, with k drawn towards 0.5 by ten pseudo-observations."""
    n = excess.shape[1]
    grid = 30 + int(np.sqrt(n))
    quartile = np.maximum(excess[:, int(n / 4 + 0.5) - 1, None], 1e-30 * excess[:, -1:])
    thetas = 1 / excess[:, -1:] + (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / (3 * quartile)
    # The logarithm of a product of four saves three logarithms.
    padded = np.pad(excess, ((0, 0), (0, -n % 4))).reshape(len(excess), 4, -1).transpose(1, 0, 2).copy()
    ks = np.empty_like(thetas)
    for j in range(grid):
        ks[:, j] = np.log((1 - thetas[:, j, None] * padded).prod(0)).sum(1) / n
    theta = (softmax(n * (np.log(-thetas / ks) - ks - 1), axis=1) * thetas).sum(1, keepdims=True)
    k = np.log1p(-theta * excess).mean(1, keepdims=True)
    return (n * k + 5) / (n + 10), -k / theta
