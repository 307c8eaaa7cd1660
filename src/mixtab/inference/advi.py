"""ADVI: the normal in unconstrained space with the highest ELBO.

It starts from the normal approximation at the best mode and takes natural-gradient steps. Gradients are taken
along the draws' paths only (Roeder et al., 2017), so their noise vanishes as the posterior nears a normal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from mixtab.inference.job import Job
from mixtab.inference.peaks import rival_of_peaks, weigh
from mixtab.inference.search import Search
from mixtab.inference.whitening import Whitening
from mixtab.posterior.draws import Draws, draws_for_rows
from mixtab.posterior.history import AdviRun, Ending, History
from mixtab.posterior.psis import smooth_log_weights
from mixtab.posterior.relabel import order_by_share
from mixtab.progress import Progress

_AUTO_FULL_RANK = 1_000  # parameters; each step costs their square
_STEPS_PER_ROUND = 5
_MOST_ROUNDS = 40
_LEVEL = 0.1  # a gain in ELBO too small to matter
_FALL = 1.0  # a loss that matters, if it is beyond the noise too
_SLOWEST = 0.03

type Gradients = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # the log-posterior and its gradient, by point


@dataclass(frozen=True, eq=False)
class _Normal:
    """mean + noise @ root, where a root of one dimension is a diagonal."""

    mean: np.ndarray
    root: np.ndarray

    def points(self, noise: np.ndarray) -> np.ndarray:
        return self.mean + (noise @ self.root if self.root.ndim == 2 else noise * self.root)

    def log_density(self, noise: np.ndarray) -> np.ndarray:
        volume = np.linalg.slogdet(self.root)[1] if self.root.ndim == 2 else np.log(self.root).sum()
        return -((noise**2).sum(1) + len(self.mean) * np.log(2 * np.pi)) / 2 - volume

    def stepped(self, noise: np.ndarray, gradients: np.ndarray, rate: float, laplace: Whitening) -> "_Normal":
        if self.root.ndim == 1:
            residual = gradients * self.root + noise
            # A diagonal knows nothing of correlations; the mean would crawl along them without the Hessian.
            white_step = _at_most(laplace.stretch(laplace.scale * gradients.mean(0)), 1.0)
            shift = laplace.scale * laplace.stretch(white_step)
            return _Normal(
                self.mean + rate * shift, self.root * np.exp(rate / 2 * _at_most((residual * noise).mean(0), 1.0))
            )
        residual = _at_most(gradients @ self.root.T + noise, 20.0)
        # The change of shape has the rank of the batch, so its size and its product are cheap.
        size = np.linalg.norm(residual, 2) * (np.sqrt(len(noise)) + np.sqrt(noise.shape[1])) / len(noise)
        change = (noise.T @ (residual @ self.root) + residual.T @ (noise @ self.root)) / (4 * len(noise))
        return _Normal(
            self.mean + rate * _at_most(residual.mean(0), 1.0) @ self.root, self.root + min(rate, 1.5 / size) * change
        )


def _at_most(values: np.ndarray, limit: float) -> np.ndarray:
    return np.clip(values, -limit, limit)


class Pace(NamedTuple):
    steps_per_round: int
    pairs: int  # of draws behind a step
    averaged_rounds: int


def fit_advi(job: Job, draws: int, rank: str) -> Draws:
    modes, search = Search(job).run()
    peaks = weigh(job, modes)
    # Many rows make each gradient dear, but also make the posterior more nearly normal.
    pairs = int(np.clip(1_000_000 // len(job.density.table), 4, 32))
    pace, n_rows = Pace(_STEPS_PER_ROUND, pairs, 1 if pairs < 8 else 4), len(job.data.distinct)
    points, statistics, run = approximate(
        job.batch, peaks[0].whitening, job.rng, draws, rank, n_rows, pace, job.progress
    )
    history = History(search, rival_of_peaks(job, peaks), advi=run)
    return Draws("advi", order_by_share(job.model, job.data.table, points)[None], statistics, history)


def approximate(
    batch: Gradients,
    laplace: Whitening,
    rng: Generator,
    draws: int,
    rank: str,
    n_rows: int,
    pace: Pace,
    progress: Progress,
) -> tuple[np.ndarray, dict[str, np.ndarray], AdviRun]:
    """Draws from the best normal near `laplace`, their statistics, and the record of the run."""
    size = len(laplace.centre)
    full_rank = size <= _AUTO_FULL_RANK if rank == "auto" else rank == "full"
    root = laplace.stretch(np.eye(size)) * laplace.scale if full_rank else laplace.scale
    normal, ending = _optimise(batch, _Normal(laplace.centre, root), laplace, rng, pace, progress)

    noise = rng.standard_normal((draws, size))
    points, log_q, log_p = normal.points(noise), normal.log_density(noise), np.full(draws, np.nan)
    used = draws_for_rows(draws, n_rows)
    log_p[used] = np.nan_to_num(batch(points[used])[0], nan=-np.inf, neginf=-np.inf)
    ratios = (log_p - log_q)[used]
    pareto_k = float(smooth_log_weights(ratios[None].copy())[0])
    efficiency = float(1 / (softmax(ratios) ** 2).sum() / len(ratios))
    run = AdviRun("full" if full_rank else "mean-field", ending, float(ratios.mean()), pareto_k, efficiency)
    return points, {"lp": log_p[None], "log_q": log_q[None]}, run


def _optimise(
    batch: Gradients, normal: _Normal, laplace: Whitening, rng: Generator, pace: Pace, progress: Progress
) -> tuple[_Normal, Ending]:
    """Step until a round brings no gain, then average smaller steps."""

    def one_round(normal: _Normal, rate: float) -> tuple[list[_Normal], np.ndarray]:
        path, elbos = [], []
        for _ in range(pace.steps_per_round):
            noise = rng.standard_normal((pace.pairs, len(normal.mean)))
            noise = np.vstack([noise, -noise])
            values, gradients = batch(normal.points(noise))
            if (finite := np.isfinite(values + gradients.sum(1))).any():
                elbos.append((values - normal.log_density(noise))[finite].mean())
                normal = normal.stepped(noise[finite], gradients[finite], rate, laplace)
            path.append(normal)
        return path, np.array(elbos)

    best, best_noise, rate = -np.inf, 0.0, 0.5
    ending: Ending = "out of steps"
    for round_ in range(_MOST_ROUNDS):
        progress(0.3 + 0.6 * round_ / (round_ + 4), "fitting the approximation")
        path, elbos = one_round(normal, rate)
        if _has_fallen(elbos, best, best_noise):  # the steps are too long: take the round again with shorter ones
            if (rate := rate / 2) < _SLOWEST:
                return normal, "fell"
            continue
        normal, gain = path[-1], elbos.mean() - best
        best, best_noise = elbos.mean(), elbos.std()
        if gain < _LEVEL:
            ending = "levelled off"
            break
    count, means, roots = 0, np.zeros_like(normal.mean), np.zeros_like(normal.root)
    for _round in range(pace.averaged_rounds):
        path, elbos = one_round(normal, 0.4 * rate)
        normal, count = path[-1], count + len(path)
        means, roots = means + sum(step.mean for step in path), roots + sum(step.root for step in path)
    return _Normal(means / count, roots / count), "fell" if _has_fallen(elbos, best, best_noise) else ending


def _has_fallen(elbos: np.ndarray, before: float, noise: float) -> bool:
    """Whether a round's estimates of the ELBO lie clearly below an earlier round's. One wild draw does not count."""
    return not len(elbos) or bool(np.median(elbos) < before - _FALL - 3 * noise)
