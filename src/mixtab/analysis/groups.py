"""One mixture fitted to several groups of rows at once, in which chosen parameters differ between the groups."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mixtab.engine.density import Density
from mixtab.inference.climb import TRACE_OF_PRIOR, Climber
from mixtab.model.variables import Variable


class GroupFit(NamedTuple):
    points: np.ndarray  # group, coordinate
    log_likelihood: float


class Groups:
    """The log-likelihood is the sum of the groups' own, so any model can be fitted like this without restating it."""

    def __init__(self, densities: Sequence[Density]) -> None:
        self._evaluators, self._size = [density.evaluator() for density in densities], densities[0].model.size

    def fit(self, start: np.ndarray, differing: Iterable[Variable]) -> GroupFit:
        """The maximum above `start`, at which only the `differing` variables are not the same in all groups."""
        own = np.zeros(self._size, bool)
        for variable in differing:
            own[variable.span] = True
        places = np.arange(self._size) + self._size * own * np.arange(len(self._evaluators))[:, None]
        _, firsts, places = np.unique(places, return_index=True, return_inverse=True)
        free = np.broadcast_to(start, places.shape).ravel()[firsts]
        # A weak prior first brings parameters back from limits, such as a probability of 0, where they would stick.
        for prior_weight, tolerance in ((0.1, 1e-2), (1e-3, 1e-2), (TRACE_OF_PRIOR, 1e-3)):
            free = self._climb(free, places, prior_weight, tolerance)
        points = free[places]
        return GroupFit(points, sum(e.log_likelihood(p) for e, p in zip(self._evaluators, points, strict=True)))

    def _climb(self, free: np.ndarray, places: np.ndarray, prior_weight: float, tolerance: float) -> np.ndarray:
        curvatures = [Climber(e).curvature(point) for e, point in zip(self._evaluators, free[places], strict=True)]
        scale = np.maximum(np.bincount(places.ravel(), np.nan_to_num(np.ravel(curvatures))), 0.01) ** -0.5
        for evaluator in self._evaluators:
            evaluator.controls.prior_weight[0] = prior_weight

        def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
            points = (free + scale * step)[places]
            values, gradients = zip(*(e(point) for e, point in zip(self._evaluators, points, strict=True)), strict=True)
            gradient = -scale * np.bincount(places.ravel(), np.ravel(gradients))
            return (-sum(values), gradient) if np.isfinite(sum(values) + gradient.sum()) else (1e300, 0 * step)

        options = {"gtol": tolerance, "ftol": 1e-13, "maxiter": 1_000}
        return free + scale * minimize(loss, np.zeros_like(free), jac=True, method="L-BFGS-B", options=options).x

    def memberships(self, points: np.ndarray) -> list[np.ndarray]:
        return [e.predict(point)[1] for e, point in zip(self._evaluators, points, strict=True)]
