"""From a mode of the sample to the whole table's, in few passes.

The sample shows how the coordinates are correlated, and each pass measures how sharply the whole table determines each.
Together they are nearly the Hessian, so these quasi-Newton steps are nearly Newton's.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import LbfgsInvHessProduct

from mixtab.errors import DataError
from mixtab.inference.whitening import Whitening

_MOST_PASSES = 30
_LENGTHS = np.array([1 / 16, 1 / 4, 1, 2.5])  # of a step; one pass tries them all
_LONGEST_STEP = 2.0  # in any coordinate
_MEMORY = 10


class Position(NamedTuple):
    point: np.ndarray
    height: float
    gradient: np.ndarray
    curvature: np.ndarray


def ascend(measure: Callable[[np.ndarray], list], start: Whitening, tolerance: float) -> tuple[Position, bool]:
    """The mode above `start.centre`, and whether it was reached. `measure` makes a pass, as `rows.curvatures` does."""

    def highest(points: np.ndarray) -> Position | None:
        found = [Position(point, *figures) for point, figures in zip(points, measure(points), strict=True)]
        finite = [each for each in found if np.isfinite(each.height + each.gradient.sum() + each.curvature.sum())]
        return max(finite, key=lambda each: each.height, default=None)

    if not (here := highest(start.centre[None])):
        raise DataError(
            "Some row beyond the sample is impossible in every cluster. If you wrote a family, make its `support` "
            "match its distribution."
        )
    path, shortening, flat_steps = [here], 1.0, 0
    for _ in range(_MOST_PASSES):
        step = _direction(path[-_MEMORY:], start)
        if step @ here.gradient < tolerance or flat_steps == 2:
            return here, True
        step *= shortening * min(1, _LONGEST_STEP / np.abs(step).max())
        there = highest(here.point + _LENGTHS[:, None] * step)
        gain = there.height - here.height if there else -np.inf
        if there and gain > 0:
            path, here, shortening = [*path, there], there, 1.0
        else:
            path, shortening = [here], shortening * _LENGTHS[0] ** 2
        flat_steps = flat_steps + 1 if abs(gain) < tolerance else 0
    return here, False


def _direction(path: list[Position], start: Whitening) -> np.ndarray:
    """L-BFGS, in coordinates in which its first guess of the Hessian is the identity."""
    points, _, gradients, curvatures = map(np.array, zip(*path, strict=True))
    scale = np.maximum(np.maximum(np.abs(curvatures[-1]), np.abs(gradients[-1]) / _LONGEST_STEP), 1e-7) ** -0.5
    steps = replace(start, stretches=1 / start.stretches).stretch(np.diff(points, axis=0) / scale)
    changes = start.stretch(-np.diff(gradients, axis=0) * scale)
    concave = (steps * changes).sum(1) > 1e-14
    white = LbfgsInvHessProduct(steps[concave], changes[concave]) @ start.stretch(gradients[-1] * scale)
    return scale * start.stretch(white)
