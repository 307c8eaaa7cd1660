"""Coordinates in which the posterior round a mode is close to a standard normal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mixtab.engine.density import Evaluator
from mixtab.inference.climb import Climber
from mixtab.inference.job import Job
from mixtab.native.routines import Call, Floats, Floats2, Ints, Routine, helper, run, unpack

_FULL_HESSIAN = 600  # parameters; beyond this only the most extreme directions are found
_KRYLOV_SIZE = 240
_PROBE = 1e-3  # in standard deviations
_WIDEST = 2.0  # no prior leaves an unconstrained coordinate much wider, whatever the curvature says
_WORTH_STRETCHING = 1.12
_WORTH_BENDING, _MOST_SKEW = 0.06, 0.5


@dataclass(frozen=True, eq=False)
class Whitening:
    """point = centre + scale x (white, stretched along a few orthonormal directions).

    Given memberships the coordinates are nearly independent, so few directions need more than their own scale,
    and the cost grows with the number of parameters, not its square.

    A level that a cluster hardly has leaves its coordinate with a wall on one side and a long tail on the other,
    and one such coordinate would set the step size for all. `skews` bend these into shape before the scaling.
    """

    centre: np.ndarray
    scale: np.ndarray
    directions: np.ndarray  # direction, coordinate
    stretches: np.ndarray
    skews: np.ndarray

    @classmethod
    def at_mode(cls, job: Job, point: np.ndarray) -> "Whitening":
        """From the Hessian, which keeps all its directions; `pruned` drops those not worth their cost."""
        evaluator = job.density.evaluator(job.cores)
        scale = np.maximum(Climber(evaluator).curvature(point), _WIDEST**-2) ** -0.5
        at_centre = job.batch(point[None])[1]

        def times_hessian(vectors: np.ndarray) -> np.ndarray:
            return np.nan_to_num(at_centre - job.batch(point + _PROBE * scale * vectors)[1]) * scale / _PROBE

        if len(point) <= _FULL_HESSIAN:
            basis = np.eye(len(point))
            products = times_hessian(basis)
        else:
            basis, products = _krylov(times_hessian, len(point), np.random.default_rng(job.search_seed))
        hessian = products @ basis.T
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        directions = axes.T @ basis
        widest = _WIDEST / np.linalg.norm(directions * scale, axis=1)
        stretches = np.minimum(np.maximum(np.abs(curvatures), 1e-4) ** -0.5, widest)
        return cls(point, scale, directions, stretches, _skews(evaluator, point, scale))

    @classmethod
    def from_draws(cls, points: np.ndarray, effective_size: float) -> "Whitening":
        centre, scale = points.mean(0), points.std(0) + 1e-12
        thinned = ((points - centre) / scale)[:: max(len(points) // 2000, 1)]
        _, sds, directions = np.linalg.svd(thinned / np.sqrt(len(thinned)), full_matrices=False)
        # Within this band, sampling noise alone spreads the singular values (Marchenko and Pastur).
        noise = np.sqrt(len(centre) / min(effective_size, len(thinned)))
        real = (sds > 1 + noise) | (sds < 1 - noise)
        return cls(centre, scale, directions[real], np.maximum(sds[real], 0.01), np.zeros_like(centre))

    def pruned(self) -> "Whitening":
        keep = np.abs(np.log(self.stretches)) > np.log(_WORTH_STRETCHING)
        return replace(self, directions=self.directions[keep], stretches=self.stretches[keep])

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scale).sum() + np.log(self.stretches).sum())

    def stretch(self, vectors: np.ndarray) -> np.ndarray:
        return vectors + (vectors @ self.directions.T * (self.stretches - 1)) @ self.directions

    def to_points(self, white: np.ndarray) -> np.ndarray:
        stretched, bent = self.stretch(white), np.flatnonzero(self.skews)
        stretched[..., bent] = _bend.py_func(stretched[..., bent], self.skews[bent])[0]
        return self.centre + self.scale * stretched

    def bind(self, evaluator: Evaluator) -> Call:
        """A routine for the log-posterior at `record.white`, with its gradient in `record.white_gradient`."""
        record = Whitened(
            np.zeros_like(self.centre), np.zeros_like(self.centre), evaluator.call.handle, evaluator.controls.point,
            evaluator.gradient, self.centre, self.scale, np.ascontiguousarray(self.directions), self.stretches - 1,
            self.skews, np.ones_like(self.skews), np.zeros_like(self.skews),
        )  # fmt: skip
        return _whitened.bind(record, evaluator)


def _skews(evaluator: Evaluator, point: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """A third of each coordinate's third derivative, with memberships held: the bend that cancels it."""
    colours, third = evaluator.density.model.colours, np.zeros_like(point)
    at_centre = evaluator(point)[1]
    with evaluator.frozen():
        for colour in np.unique(colours):
            step = scale * (colours == colour)
            third += step * (evaluator(point + step)[1] + evaluator(point - step)[1] - 2 * at_centre)
    skews = np.clip(np.nan_to_num(third) / 3, -_MOST_SKEW, _MOST_SKEW)
    return np.where(np.abs(skews) > _WORTH_BENDING, skews, 0.0)


def _krylov(times_hessian: Callable, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis rich in the extreme eigenvectors, and the Hessian times it (block Lanczos)."""
    basis, products, block = np.zeros((0, size)), np.zeros((0, size)), rng.standard_normal((16, size))
    while len(basis) < _KRYLOV_SIZE:
        for _ in range(2):  # once is not enough in floating point
            block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T
        basis, block = np.vstack([basis, block]), times_hessian(block)
        products = np.vstack([products, block])
    return basis, products


class Whitened(NamedTuple):
    white: Floats
    white_gradient: Floats
    density: Ints
    point: Floats
    gradient: Floats
    centre: Floats
    scale: Floats
    directions: Floats2
    gains: Floats
    skews: Floats
    slopes: Floats
    pulls: Floats  # the gradient of the log-Jacobian


@helper
def _bend(value: Any, skew: Any) -> tuple[Any, Any, Any, Any]:
    """Quadratic on one side and logarithmic on the other, which makes the log of a gamma nearly normal.

    Returns the bent value, its slope, the slope's logarithm, and that logarithm's derivative.
    """
    z = skew * value
    root = np.sqrt(1 + z * z)
    log_slope = np.sign(z) * np.log(root + np.abs(z))
    return (z * (root + z) + log_slope) / (2 * skew), root + z, log_slope, skew / root


@helper
def _stretch_in_place(vector: Floats, directions: Floats2, gains: Floats) -> None:
    for d in range(len(gains)):  # the directions are orthogonal, so one does not disturb the next
        along = 0.0
        for i in range(len(vector)):
            along += directions[d, i] * vector[i]
        along *= gains[d]
        for i in range(len(vector)):
            vector[i] += along * directions[d, i]


@Routine
def _whitened(address: int) -> float:
    w = unpack(address, Whitened)
    for i in range(len(w.point)):
        w.point[i] = w.white[i]
    _stretch_in_place(w.point, w.directions, w.gains)
    value = 0.0
    for i in range(len(w.point)):
        if w.skews[i] != 0:
            w.point[i], w.slopes[i], log_slope, w.pulls[i] = _bend(w.point[i], w.skews[i])
            value += log_slope
        w.point[i] = w.centre[i] + w.scale[i] * w.point[i]
    value += run(w.density)
    for i in range(len(w.point)):
        w.white_gradient[i] = w.scale[i] * w.slopes[i] * w.gradient[i] + w.pulls[i]
    _stretch_in_place(w.white_gradient, w.directions, w.gains)
    return value
