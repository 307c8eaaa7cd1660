"""Coordinates in which the posterior round a mode is close to a standard normal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mixtab.inference.climb import Climber
from mixtab.inference.job import Job
from mixtab.model.density import Evaluator
from mixtab.native.routines import Call, Floats, Floats2, Ints, Routine, helper, run, unpack

_FULL_HESSIAN = 600  # parameters; beyond this only the most extreme directions are found
_KRYLOV_SIZE = 240
_PROBE = 1e-3  # in standard deviations
_WIDEST = 2.0  # no prior leaves an unconstrained coordinate much wider, whatever the curvature says
_WORTH_STRETCHING = 1.12


@dataclass(frozen=True, eq=False)
class Whitening:
    """point = centre + scale x (white, stretched along a few orthonormal directions).

    Given memberships the coordinates are nearly independent, so few directions need more than their own scale,
    and the cost grows with the number of parameters, not its square.
    """

    centre: np.ndarray
    scale: np.ndarray
    directions: np.ndarray  # direction, coordinate
    stretches: np.ndarray

    @classmethod
    def at_mode(cls, job: Job, point: np.ndarray) -> "Whitening":
        """From the Hessian, which keeps all its directions; `pruned` drops those not worth their cost."""
        scale = np.maximum(Climber(job.density.evaluator(job.cores)).curvature(point), _WIDEST**-2) ** -0.5
        at_centre = job.batch(point[None])[1]

        def times_hessian(vectors: np.ndarray) -> np.ndarray:
            return np.nan_to_num(at_centre - job.batch(point + _PROBE * scale * vectors)[1]) * scale / _PROBE

        if len(point) <= _FULL_HESSIAN:
            basis = np.eye(len(point))
            products = times_hessian(basis)
        else:
            basis, products = _krylov(times_hessian, len(point), job.rng)
        hessian = products @ basis.T
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        directions = axes.T @ basis
        widest = _WIDEST / np.linalg.norm(directions * scale, axis=1)
        return cls(point, scale, directions, np.minimum(np.maximum(np.abs(curvatures), 1e-4) ** -0.5, widest))

    @classmethod
    def from_draws(cls, points: np.ndarray, effective_size: float) -> "Whitening":
        centre, scale = points.mean(0), points.std(0) + 1e-12
        thinned = ((points - centre) / scale)[:: max(len(points) // 2000, 1)]
        _, sds, directions = np.linalg.svd(thinned / np.sqrt(len(thinned)), full_matrices=False)
        # Within this band, sampling noise alone spreads the singular values (Marchenko and Pastur).
        noise = np.sqrt(len(centre) / min(effective_size, len(thinned)))
        real = (sds > 1 + noise) | (sds < 1 - noise)
        return cls(centre, scale, directions[real], np.maximum(sds[real], 0.01))

    def pruned(self) -> "Whitening":
        keep = np.abs(np.log(self.stretches)) > np.log(_WORTH_STRETCHING)
        return replace(self, directions=self.directions[keep], stretches=self.stretches[keep])

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scale).sum() + np.log(self.stretches).sum())

    def stretch(self, vectors: np.ndarray) -> np.ndarray:
        return vectors + (vectors @ self.directions.T * (self.stretches - 1)) @ self.directions

    def to_points(self, white: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * self.stretch(white)

    def bind(self, evaluator: Evaluator) -> Call:
        """A routine for the log-posterior at `record.white`, with its gradient in `record.white_gradient`."""
        record = Whitened(
            *np.zeros((2, len(self.centre))), evaluator.call.handle, evaluator.controls.point, evaluator.gradient,
            self.centre, self.scale, np.ascontiguousarray(self.directions), self.stretches - 1,
        )  # fmt: skip
        return _whitened.bind(record, evaluator)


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
    for i in range(len(w.point)):
        w.point[i] = w.centre[i] + w.scale[i] * w.point[i]
    value = run(w.density)
    for i in range(len(w.point)):
        w.white_gradient[i] = w.scale[i] * w.gradient[i]
    _stretch_in_place(w.white_gradient, w.directions, w.gains)
    return value
