"""Climbs to a mode by EM with quasi-Newton acceleration.

An EM step is close to the gradient divided by the curvature that the density would have if memberships were
known. That curvature is nearly diagonal and needs no pass over the rows, so it serves as the first guess of
L-BFGS (Jamshidian and Jennrich, 1997). With memberships frozen, the same routine is an M-step for any family.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mixtab.engine.density import Evaluator
from mixtab.native.routines import Floats, Floats2, Ints, Routine, helper, run, unpack

SAME_HEIGHT = 0.01
# The prior's weight under EM. It keeps probabilities a hair inside 0 and 1, at about this cost for each.
TRACE_OF_PRIOR = 1e-6
_MEMORY = 10
_SUMMIT_STEPS = 400
_LONGEST_STEP = 2.0  # in any coordinate
_PROBE = 1e-5
_STEPS_PER_CALL = 2e7  # rows x steps between returns to Python, which is where Ctrl-C is seen


class _Climb(NamedTuple):
    density: Ints
    trial: Floats  # the density's point
    trial_gradient: Floats
    frozen: Ints  # the density with memberships held
    colours: Ints
    settings: Floats  # steps allowed (then steps left), tolerance, steps between measurements of curvature
    point: Floats
    gradient: Floats
    curvature: Floats
    direction: Floats
    steps: Floats2
    changes: Floats2
    products: Floats
    weights: Floats


@helper
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _measure_curvature(c: _Climb) -> None:
    n_colours = 0
    for i in range(len(c.point)):
        n_colours = max(n_colours, c.colours[i] + 1)
    for colour in range(n_colours):
        for i in range(len(c.point)):
            c.trial[i] = c.point[i] + (_PROBE if c.colours[i] == colour else 0.0)
        run(c.frozen)
        for i in range(len(c.point)):
            if c.colours[i] == colour:
                c.curvature[i] = abs(c.gradient[i] - c.trial_gradient[i]) / _PROBE


@helper
def _find_direction(c: _Climb, stored: int) -> None:
    size, oldest = len(c.point), max(stored - _MEMORY, 0)
    for i in range(size):
        c.direction[i] = c.gradient[i]
    for age in range(stored - 1, oldest - 1, -1):
        m = age % _MEMORY
        c.weights[m] = weight = _dot(c.steps[m], c.direction) / c.products[m]
        for i in range(size):
            c.direction[i] -= weight * c.changes[m, i]
    for i in range(size):
        c.direction[i] /= max(c.curvature[i], abs(c.gradient[i]) / _LONGEST_STEP, 1e-7)
    for age in range(oldest, stored):
        m = age % _MEMORY
        weight = c.weights[m] - _dot(c.changes[m], c.direction) / c.products[m]
        for i in range(size):
            c.direction[i] += weight * c.steps[m, i]


@Routine
def _climb(address: int) -> float:
    c = unpack(address, _Climb)
    size, stored, flat_steps, taken = len(c.point), 0, 0, 0
    for i in range(size):
        c.trial[i] = c.point[i]
    height = run(c.density)
    for i in range(size):
        c.gradient[i] = c.trial_gradient[i]
    while True:
        if taken < 3 or taken % int(c.settings[2]) == 0:
            _measure_curvature(c)
        if c.settings[0] < 1 or flat_steps >= 3:
            return height
        c.settings[0] -= 1
        taken += 1
        _find_direction(c, stored)
        slope, longest = _dot(c.direction, c.gradient), _LONGEST_STEP
        for i in range(size):
            longest = max(longest, abs(c.direction[i]))
        length, gain = _LONGEST_STEP / longest, -1.0
        for _ in range(12):
            for i in range(size):
                c.trial[i] = c.point[i] + length * c.direction[i]
            gain = run(c.density) - height
            if gain >= 1e-4 * length * slope and math.isfinite(gain + _dot(c.trial_gradient, c.trial_gradient)):
                break
            length, gain = length * 0.3, -1.0
            if length * slope < c.settings[1] / 10:
                break
        if gain < 0:  # forget the history and take a plain EM step; if that fails too, this is the top
            for i in range(size):
                c.trial[i] = c.point[i]
            run(c.density)
            flat_steps, stored = (flat_steps + 1 if stored else 3), 0
            continue
        m = stored % _MEMORY
        for i in range(size):
            c.steps[m, i], c.changes[m, i] = c.trial[i] - c.point[i], c.gradient[i] - c.trial_gradient[i]
            c.point[i], c.gradient[i] = c.trial[i], c.trial_gradient[i]
        c.products[m] = _dot(c.steps[m], c.changes[m])
        stored = stored + 1 if c.products[m] > 1e-14 else 0
        height += gain
        flat_steps = flat_steps + 1 if gain < c.settings[1] else 0


@dataclass(frozen=True, eq=False)
class Mode:
    height: float
    point: np.ndarray
    finished: bool = True  # false if the climb ran out of steps
    # Some rows' log-likelihoods, which no relabelling changes.
    fingerprint: np.ndarray = field(default_factory=lambda: np.zeros(1))
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(1))  # of the clusters, in rows
    discount: float = 0.0  # the part of the height that is spurious
    doubt: str = ""  # what that part rests on

    @property
    def merit(self) -> float:
        """What modes are ranked by."""
        return self.height - self.discount

    def is_like(self, other: "Mode") -> bool:
        close = abs(self.height - other.height) <= SAME_HEIGHT
        return close and bool(np.abs(self.fingerprint - other.fingerprint).mean() < 0.02)


class Climber:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, model = evaluator, evaluator.density.model
        self._state = _Climb(
            evaluator.call.handle, evaluator.controls.point, evaluator.gradient, evaluator.frozen_call.handle,
            model.colours, np.zeros(3), *np.zeros((4, model.size)), *np.zeros((2, _MEMORY, model.size)),
            *np.zeros((2, _MEMORY)),
        )  # fmt: skip
        self._call = _climb.bind(self._state)

    def climb(
        self, point: np.ndarray, steps: int, tolerance: float, prior_weight: float = 1.0, remeasure: int = 8
    ) -> Mode:
        """The mode above `point`, or where the steps ran out."""
        state, per_call = self._state, max(int(_STEPS_PER_CALL / len(self.evaluator.density.table)), 10)
        state.point[:], self.evaluator.controls.prior_weight[0] = point, prior_weight
        while True:
            state.settings[:] = min(steps, per_call), tolerance, remeasure
            height, steps = self._call(), steps - per_call
            if steps <= 0 or state.settings[0] > 0:
                return Mode(height if np.isfinite(height) else -np.inf, state.point.copy(), bool(state.settings[0] > 0))

    def summit(self, point: np.ndarray, prior_weight: float = 1.0) -> Mode:
        """Climb all the way."""
        mode = self.climb(point, _SUMMIT_STEPS, 1e-5 * max(len(self.evaluator.density.table) / 1e4, 1), prior_weight)
        log_likelihood, membership = self.evaluator.predict(mode.point)
        fingerprint = log_likelihood[:: len(log_likelihood) // 256 + 1].copy()
        return replace(mode, fingerprint=fingerprint, sizes=self.evaluator.density.table.weights @ membership)

    def m_step(self, membership: np.ndarray, start: np.ndarray, steps: int = 12, tolerance: float = 0.1) -> Mode:
        """The parameters that best explain rows with these memberships."""
        with self.evaluator.frozen(membership):
            return self.climb(start, steps, tolerance, remeasure=2 if steps < 20 else 8)

    def curvature(self, point: np.ndarray) -> np.ndarray:
        """Along each coordinate, with memberships held at their values at `point`."""
        self.climb(point, 0, 0.0)
        return self._state.curvature.copy()
