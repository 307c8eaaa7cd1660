"""The log-density of some of the rows: the tape forwards, the kernel, and the tape backwards."""

from typing import NamedTuple

import numpy as np

from mixtab.engine.kernel import GRADIENT, PREDICT, TILE, Rows, pass_over_rows
from mixtab.engine.recording import Recording
from mixtab.native.machine import backward, forward
from mixtab.native.routines import Floats, Floats2, Ints, Ints2, Routine, Slots, run, unpack
from mixtab.native.schedule import aligned_zeros


class Controls(NamedTuple):
    """What a caller sets before an evaluation. All shards of a density share one."""

    point: np.ndarray
    modes: np.ndarray  # the kernel's mode for the scores, and for their normaliser
    prior_weight: np.ndarray

    @classmethod
    def of(cls, size: int) -> "Controls":
        return cls(np.zeros(size), np.array([GRADIENT, GRADIENT]), np.ones(1))


class _Evaluation(NamedTuple):
    point: Floats
    modes: Ints
    prior_weight: Floats
    forward: Ints
    backward: Ints
    kernels: Ints2
    values: Floats
    adjoints: Floats
    prior_slots: Slots
    factor_slots: Slots
    factors: Floats
    factor_gradient: Floats
    gradient: Floats


@Routine
def _evaluate(address: int) -> float:
    e = unpack(address, _Evaluation)
    for i in range(len(e.point)):
        e.values[i] = e.point[i]
    run(e.forward)
    for i in range(len(e.factors)):
        e.factors[i] = e.values[e.factor_slots[i]]
    value, prior_weight = 0.0, e.prior_weight[0]
    for i in range(len(e.kernels)):
        value += run(e.kernels[i])
    for i in range(len(e.prior_slots)):
        value += prior_weight * e.values[e.prior_slots[i]]
    if e.modes[0] == PREDICT:
        return value
    for i in range(len(e.adjoints)):
        e.adjoints[i] = 0.0
    for i in range(len(e.prior_slots)):
        e.adjoints[e.prior_slots[i]] += prior_weight
    for i in range(len(e.factors)):
        e.adjoints[e.factor_slots[i]] += e.factor_gradient[i]
    run(e.backward)
    for i in range(len(e.point)):
        e.gradient[i] = e.adjoints[i]
    return value


class _Prediction(NamedTuple):
    shard: Ints
    point: Floats
    points: Floats2
    row_log_likelihood: Floats
    row_normaliser: Floats
    row_membership: Floats2
    log_likelihood: Floats2  # draw, row; or empty
    membership: Floats2  # one row for the sum over the draws, or one for each draw
    log_prior: Floats


@Routine
def _predict(address: int) -> float:
    p = unpack(address, _Prediction)
    for draw in range(len(p.points)):
        for i in range(len(p.point)):
            p.point[i] = p.points[draw, i]
        p.log_prior[draw] = run(p.shard)
        for row in range(p.log_likelihood.shape[1]):
            p.log_likelihood[draw, row] = p.row_log_likelihood[row] - p.row_normaliser[row]
        into = min(draw, len(p.membership) - 1)
        for i in range(p.membership.shape[1]):
            p.membership[into, i] += p.row_membership[0, i]
    return 0.0


class Prediction(NamedTuple):
    log_likelihood: np.ndarray  # draw, row: that of the row's whole unit
    membership: np.ndarray  # row, cluster; or draw, row, cluster
    log_prior: np.ndarray  # by draw, with the Jacobian; zero unless the prior was recorded


class Shard:
    """A recording with memory of its own, for one thread at a time. `call()` leaves the gradient in `gradient`."""

    def __init__(self, recording: Recording, k: int, controls: Controls, gradient: np.ndarray) -> None:
        self._recording, self._k, self._controls = recording, k, controls
        machine = recording.program.machine()
        slots = np.concatenate([layout.slots.ravel() for layout in recording.layouts])
        factors, factor_gradient = aligned_zeros(len(slots)), aligned_zeros(len(slots))
        self.kernels, start = [], 0
        for i, layout in enumerate(recording.layouts):
            span, (_, width), n_padded = (
                slice(start, start + layout.slots.size),
                layout.slots.shape,
                len(layout.weights),
            )
            start = span.stop
            rows = Rows(
                controls.modes[i:], layout.statistics.shape[1], layout.codes.shape[1], layout.statistics.ravel(),
                layout.codes.ravel(), layout.weights, np.where(np.arange(width) < k, 0, -np.inf), factors[span],
                factor_gradient[span], aligned_zeros(TILE * width), np.zeros(n_padded), np.zeros(n_padded * width),
            )  # fmt: skip
            self.kernels.append(pass_over_rows.bind(rows))
        tape = forward.bind(machine), backward.bind(machine)
        evaluation = _Evaluation(
            *controls, tape[0].handle, tape[1].handle, np.array([kernel.handle for kernel in self.kernels]),
            machine.values, machine.adjoints, recording.prior_slots, slots, factors, factor_gradient, gradient,
        )  # fmt: skip
        self.call = _evaluate.bind(evaluation, tape, self.kernels)

    def set_membership(self, membership: np.ndarray) -> None:
        """By row and cluster, for the mode GIVEN. A unit takes that of its first row."""
        self._by_unit(self.kernels[0].record.membership)[:] = membership[self._recording.first_rows]

    def _by_unit(self, padded: np.ndarray) -> np.ndarray:
        rows = self.kernels[0].record
        shaped = padded.reshape(*padded.shape[:-1], len(rows.weights), len(rows.padding))
        return shaped[..., : self._recording.n_units, : self._k]

    def predict(self, points: np.ndarray, each_draw: bool = False, log_likelihood: bool = True) -> Prediction:
        """Memberships, averaged over the points unless `each_draw`, and each row's log-likelihood at each."""
        rows, n_units = self.kernels[0].record, self._recording.n_units
        normaliser = self.kernels[1].record.log_likelihood if self.kernels[1:] else np.zeros(n_units)
        job = _Prediction(
            self.call.handle, self._controls.point, np.ascontiguousarray(points), rows.log_likelihood, normaliser,
            rows.membership[None], np.empty((len(points), n_units * log_likelihood)),
            np.zeros((len(points) if each_draw else 1, len(rows.membership))), np.empty(len(points)),
        )  # fmt: skip
        self._controls.modes[:] = PREDICT
        _predict.bind(job)()
        self._controls.modes[:] = GRADIENT
        if log_likelihood:
            job.log_likelihood[:] += self._recording.layouts[0].offsets
        units = self._recording.unit_of_row
        membership = self._by_unit(job.membership)[:, units]
        return Prediction(
            job.log_likelihood[:, units if log_likelihood else slice(None)],
            membership if each_draw else membership[0] / len(points),
            job.log_prior,
        )
