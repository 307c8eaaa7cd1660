"""Rank-normalised split R-hat and bulk ESS (Vehtari et al., 2021), for all parameters at once.

ArviZ gives the same numbers one parameter at a time, which takes longer than the sampling.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from mixtab.threads import thread_map

_AT_ONCE = 48


def rhat_and_ess(draws: np.ndarray, cores: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """For draws of shape (chain, draw, parameter). NaN for a constant, or with fewer than four draws."""
    if draws.shape[1] < 4 or not draws.shape[2]:
        return np.full(draws.shape[2], np.nan), np.full(draws.shape[2], np.nan)
    starts = range(0, draws.shape[2], _AT_ONCE)
    parts = thread_map(lambda start: _measure(draws[..., start : start + _AT_ONCE].transpose(2, 0, 1)), starts, cores)
    rhat, ess = np.concatenate(parts, axis=1)
    return rhat, ess


def _measure(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk, ordered = _normal_scores(split)
    middle = (ordered[:, ordered.shape[1] // 2 - 1] + ordered[:, ordered.shape[1] // 2]) / 2
    tails, _ = _normal_scores(np.abs(split - middle[:, None, None]))
    with np.errstate(all="ignore"):
        return np.where(ordered[:, 0] < ordered[:, -1], [np.fmax(_rhat(bulk), _rhat(tails)), _ess(bulk)], np.nan)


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
