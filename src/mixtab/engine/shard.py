"""The log-density of some of the rows: the tape forwards, the kernel, and the tape backwards."""

from typing import NamedTuple

import numpy as np

from mixtab.engine.controls import Controls
from mixtab.engine.kernel import PREDICT
from mixtab.engine.recording import Recording
from mixtab.native.lanes import BLOCK
from mixtab.native.routines import Floats, Floats2, Ints, Ints2, Routine, Slots, run, unpack
from mixtab.native.row_program import in_blocks
from mixtab.native.schedule import Runner, aligned_zeros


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
    value = run(e.forward)
    for i in range(len(e.factors)):
        e.factors[i] = e.values[e.factor_slots[i]]
    prior_weight = e.prior_weight[0]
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
        self.tape = tape = Runner(recording.program)
        prior_slots, *by_layout = recording.program.outputs
        slots = np.concatenate(by_layout)
        factors, factor_gradient = aligned_zeros(len(slots)), aligned_zeros(len(slots))
        ends = np.cumsum(list(map(len, by_layout)))[:-1]
        memory = zip(recording.layouts, np.split(factors, ends), np.split(factor_gradient, ends), strict=True)
        self.kernels = [layout.bind(controls.modes[i:], *own) for i, (layout, *own) in enumerate(memory)]
        evaluation = _Evaluation(
            *controls, tape.forward.handle, tape.backward.handle, np.array([kernel.handle for kernel in self.kernels]),
            tape.values, tape.adjoints, prior_slots, slots, factors, factor_gradient, gradient,
        )  # fmt: skip
        self.call = _evaluate.bind(evaluation, tape, self.kernels)

    def set_membership(self, membership: np.ndarray) -> None:
        """By row and cluster, for the mode GIVEN. A unit takes that of its first row."""
        by_unit = membership[self._recording.first_rows]
        self.kernels[0].record.membership[:] = in_blocks(list(by_unit.T), len(by_unit)).ravel()

    def _by_unit(self, blocks: np.ndarray) -> np.ndarray:
        turned = blocks.reshape(len(blocks), -1, self._k, BLOCK).swapaxes(2, 3)
        return turned.reshape(len(blocks), -1, self._k)[:, : self._recording.n_units]

    def predict(self, points: np.ndarray, each_draw: bool = False, log_likelihood: bool = True) -> Prediction:
        """Memberships, averaged over the points unless `each_draw`, and each row's log-likelihood at each."""
        rows, n_units = self.kernels[0].record, self._recording.n_units
        normaliser = self.kernels[1].record.log_likelihood if self.kernels[1:] else np.zeros(n_units)
        job = _Prediction(
            self.call.handle, self._controls.point, np.ascontiguousarray(points), rows.log_likelihood, normaliser,
            rows.membership[None], np.empty((len(points), n_units * log_likelihood)),
            np.zeros((len(points) if each_draw else 1, len(rows.membership))), np.empty(len(points)),
        )  # fmt: skip
        with self._controls.in_mode(PREDICT):
            _predict.bind(job)()
        if log_likelihood:
            job.log_likelihood[:] += self._recording.layouts[0].offsets
        units = self._recording.unit_of_row
        membership = self._by_unit(job.membership)[:, units]
        return Prediction(
            job.log_likelihood[:, units if log_likelihood else slice(None)],
            membership if each_draw else membership[0] / len(points),
            job.log_prior,
        )
