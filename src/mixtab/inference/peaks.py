"""Modes weighed by the posterior mass around them, and the rival of the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixtab.engine.density import predict
from mixtab.inference.climb import Mode
from mixtab.inference.job import Job
from mixtab.inference.whitening import Whitening
from mixtab.posterior.draws import evenly
from mixtab.posterior.history import Rival
from mixtab.posterior.membership import disagreement

COMPETITIVE = 3.0  # log units below the best mode: a twentieth as probable
_WORTH_WEIGHING = 10.0  # log units of height below the best mode
_MOST_PEAKS = 4
_ROWS_TO_COMPARE = 2_000
_DRAWS_TO_COMPARE = 200


@dataclass(frozen=True, eq=False)
class Peak:
    """A mode with its normal approximation."""

    mode: Mode
    whitening: Whitening

    @property
    def log_mass(self) -> float:
        return self.mode.merit + self.whitening.log_volume


def weigh(job: Job, modes: Sequence[Mode], known: Sequence[Peak] = ()) -> list[Peak]:
    """The modes that may hold much of the posterior, heaviest first."""
    peaks = list(known)
    top = max(mode.merit for mode in [*modes, *(peak.mode for peak in known)])
    for mode in modes[:_MOST_PEAKS]:
        if mode.merit > top - _WORTH_WEIGHING and not any(mode.is_like(peak.mode) for peak in peaks):
            peaks.append(Peak(mode, Whitening.at_mode(job, mode.point)))
    return sorted(peaks, key=lambda peak: -peak.log_mass)


def rival_of_peaks(job: Job, peaks: Sequence[Peak], draws: np.ndarray | None = None) -> Rival | None:
    return find_rival(job, [(peak.log_mass, peak.mode.point) for peak in peaks], draws)


def find_rival(job: Job, ranked: Sequence[tuple[float, np.ndarray]], draws: np.ndarray | None = None) -> Rival | None:
    """Of the competitive modes after the first, the one whose omission would misplace most rows.

    `ranked` has each mode's log weight and point. `draws` are searched for visits to the rival.
    """
    close = [(ranked[0][0] - weight, point) for weight, point in ranked if ranked[0][0] - weight <= COMPETITIVE]
    if len(close) < 2:
        return None
    gaps, points = map(np.array, zip(*close[:_MOST_PEAKS], strict=True))
    table = job.density.table.sample(_ROWS_TO_COMPARE, np.random.default_rng(0))

    def memberships(points: np.ndarray) -> np.ndarray:
        parts = predict(job.model, table, points, lambda p, _: p.membership, 1, each_draw=True, log_likelihood=False)
        return np.concatenate(parts, axis=1)

    at_modes = memberships(points)
    differences = np.array([disagreement(at_modes[0], each, table.weights) for each in at_modes])
    chances = 1 / (1 + np.exp(gaps))
    rival = 1 + int((differences * chances)[1:].argmax())
    visits = [
        disagreement(each, at_modes[rival], table.weights) < disagreement(each, at_modes[0], table.weights)
        for each in (() if draws is None else memberships(draws[evenly(len(draws), _DRAWS_TO_COMPARE)]))
    ]
    sampled = bool(visits) and chances[rival] / 3 < np.mean(visits) < 1 - chances[rival] / 3
    return Rival(float(gaps[rival]), float(differences[rival]), bool(sampled))
