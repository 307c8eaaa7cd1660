"""Rank-normalised split R-hat, and bulk and tail ESS (Vehtari et al., 2021), for all parameters at once.

ArviZ gives the same numbers one parameter at a time, which takes longer than the sampling.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from mixtab.threads import thread_map

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT = 0.001  # of the draws
_TAILS = (0.05, 0.95)
_AT_ONCE = 48


class Mixing(NamedTuple):
    """Each by parameter; NaN for a constant, or with fewer than four draws."""

    rhat: np.ndarray
    ess: np.ndarray
    tail_ess: np.ndarray

    @property
    def extremes(self) -> tuple[float, float, float]:
        """The largest R-hat, and the smallest bulk and tail ESS."""
        return self.worst_rhat, float(np.fmin.reduce(self.ess)), float(np.fmin.reduce(self.tail_ess))

    @property
    def worst_rhat(self) -> float:
        return float(np.fmax.reduce(self.rhat))

    @property
    def least_ess(self) -> float:
        return float(np.fmin(*self.extremes[1:]))


def measure_mixing(draws: np.ndarray, cores: int = 1) -> Mixing:
    """For draws of shape (chain, draw, parameter)."""
    if draws.shape[1] < 4 or not draws.shape[2]:
        return Mixing(*np.full((3, draws.shape[2]), np.nan))
    return Mixing(*_in_blocks(_measure, draws, cores))


def relative_efficiency(draws: np.ndarray, cores: int = 1) -> float:
    """The parameters' average ESS of the mean, for each draw. As in ArviZ, a single chain counts as independent."""
    if len(draws) == 1 or draws.shape[1] < 4:
        return 1.0

    def of_block(split: np.ndarray) -> np.ndarray:
        return np.where(np.ptp(split, axis=(1, 2)) > 0, _ess(split), split[0].size)

    return float(_in_blocks(of_block, draws, cores).mean() / (len(draws) * draws.shape[1]))


def _in_blocks(measure: Callable[[np.ndarray], np.ndarray], draws: np.ndarray, cores: int) -> np.ndarray:
    """`measure` takes (parameter, half of a chain, draw), and returns parameters on its last axis."""

    def of_block(start: int) -> np.ndarray:
        block, half = draws[..., start : start + _AT_ONCE].transpose(2, 0, 1), draws.shape[1] // 2
        with np.errstate(all="ignore"):
            return measure(np.concatenate([block[..., :half], block[..., -half:]], axis=1))

    return np.concatenate(thread_map(of_block, range(0, draws.shape[2], _AT_ONCE), cores), axis=-1)


def _measure(split: np.ndarray) -> np.ndarray:
    bulk, ordered = _normal_scores(split)
    middle = (ordered[:, ordered.shape[1] // 2 - 1] + ordered[:, ordered.shape[1] // 2]) / 2
    folded, _ = _normal_scores(np.abs(split - middle[:, None, None]))
    quantiles = (ordered[:, int(share * (ordered.shape[1] - 1)), None, None] for share in _TAILS)
    tails = np.fmin(*(_ess((split <= quantile).astype(np.float32)) for quantile in quantiles))
    return np.where(ordered[:, 0] < ordered[:, -1], [np.fmax(_rhat(bulk), _rhat(folded)), _ess(bulk), tails], np.nan)


def _normal_scores(split: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat = split.reshape(len(split), -1)
    size, order = flat.shape[1], flat.argsort(1)
    ordered = np.take_along_axis(flat, order, 1)
    # A chain that stays put makes ties, which share the mean of their first and last ranks.
    ranks, changes = np.arange(size, dtype=np.int32), np.diff(ordered, prepend=np.nan, append=np.nan) != 0
    first = np.maximum.accumulate(ranks * changes[:, :-1], axis=1)
    last = np.minimum.accumulate(np.where(changes[:, 1:], ranks, size)[:, ::-1], axis=1)[:, ::-1]
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))[first + last], 1)
    return scores.reshape(split.shape), ordered


def _rhat(split: np.ndarray) -> np.ndarray:
    n = split.shape[2]
    return np.sqrt((n - 1) / n + split.mean(2).var(1, ddof=1) / split.var(2, ddof=1).mean(1))


def _ess(split: np.ndarray) -> np.ndarray:
    _, chains, n = split.shape
    means, length = split.mean(2), fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(split - means[..., None], length)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(1), length)[:, :n] / n
    within, total = covariance[:, :1] * n / (n - 1), covariance[:, :1] + means.var(1, ddof=1)[:, None]
    rho = 1 - (within - covariance) / total
    rho[:, 0] = 1
    # Geyer's rule: add pairs of lags while they stay positive, and let no pair exceed the one before.
    pairs = rho[:, : max((n - 1) // 2, 1) * 2].reshape(len(rho), -1, 2).sum(2)
    counted = np.logical_and.accumulate(pairs > 0, axis=1)
    counted[:, -1] = False
    next_even = np.take_along_axis(rho, 2 * counted.sum(1, keepdims=True), 1)[:, 0]
    time = 2 * (np.minimum.accumulate(pairs, axis=1) * counted).sum(1) - 1 + np.maximum(next_even, 0)
    return chains * n / np.maximum(time, 1 / np.log10(chains * n))
