"""One mixture fitted to several groups of rows at once, in which chosen parameters differ between the groups."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc

from mixtab.data.dataset import Dataset
from mixtab.data.survey import Sampling
from mixtab.engine.density import Density
from mixtab.inference.climb import TRACE_OF_PRIOR, Climber
from mixtab.model.model import Model
from mixtab.model.variables import Variable
from mixtab.posterior.uncertainty import MOST_PARAMETERS, negative_hessian, row_scores

_INFORMED = 0.05  # a coordinate with less curvature is at a limit


class GroupFit(NamedTuple):
    points: np.ndarray  # group, coordinate
    log_likelihood: float


class Groups:
    """The log-likelihood is the sum of the groups' own, so any model can be fitted like this without restating it."""

    def __init__(self, densities: Sequence[Density]) -> None:
        self._evaluators, self._size = [density.evaluator() for density in densities], densities[0].model.size

    def fit(self, start: np.ndarray, differing: Iterable[Variable]) -> GroupFit:
        """The maximum above `start`, at which only the `differing` variables are not the same in all groups."""
        own = _coordinates(self._size, differing)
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

    def information(self, points: np.ndarray) -> np.ndarray:
        """The observed information, summed over the groups."""
        for evaluator in self._evaluators:
            evaluator.controls.prior_weight[0] = 0.0
        return np.sum([negative_hessian(*each) for each in zip(self._evaluators, points, strict=True)], axis=0)


@dataclass(frozen=True, eq=False)
class RatioTests:
    """Likelihood ratio tests between groups that hold when the model does not quite fit, or rows are not independent.

    The statistic is then a sum of chi-squares weighted by the eigenvalues of a sandwich. A scaled chi-square with the
    same mean and variance stands for it (Rao and Scott, 1984). Without this, groups drawn at random from a real table
    often seem to differ.
    """

    information: np.ndarray | None  # None if there are too many parameters, which leaves the plain test
    variability: np.ndarray | None  # of the scores, in a comparison between groups
    least_scale: float = 0.0

    @classmethod
    def at(
        cls, groups: Groups, points: np.ndarray, model: Model, data: Dataset, sampling: Sampling, group: np.ndarray
    ) -> "RatioTests":
        """`points` are the groups' estimates, and `group` numbers that of each of the user's rows, or is -1."""
        if model.size > MOST_PARAMETERS:
            return cls(None, None)

        def covariance(numbers: Iterable[int]) -> np.ndarray:
            def scores(rows: np.ndarray) -> np.ndarray:
                found = np.zeros((len(rows), model.size))
                for number in numbers:
                    if (own := group[rows] == number).any():
                        found[own] = row_scores(model, data, points[number], 1, rows[own])
                return found

            return sampling.covariance(scores)

        sizes = np.bincount(group[group >= 0], sampling.weights[group >= 0])
        apart = [covariance([number]) for number in range(len(points))]
        together = sum(apart) if sampling.strata is None else covariance(range(len(points)))
        # What all groups of a PSU have in common cancels when they are compared.
        between = sum(own * sizes.sum() / size for own, size in zip(apart, sizes, strict=True)) - together
        # Only a design can truly make the plain test too cautious; otherwise a scale below 1 is chance.
        return cls(groups.information(points), np.asarray(between) / (len(points) - 1), float(sampling.is_simple))

    def p_value(self, ratio: float, df: int, tested: Iterable[Variable], differing: Iterable[Variable]) -> float:
        """Of letting the `tested` variables differ between the groups, beside those `differing` already."""
        if df <= 0:
            return 1.0
        weights = self._weights(tested, differing)
        unevenness = (weights**2).mean() / weights.mean() ** 2
        return float(chdtrc(df / unevenness, ratio / (max(weights.mean(), self.least_scale) * unevenness)))

    def _weights(self, tested: Iterable[Variable], differing: Iterable[Variable]) -> np.ndarray:
        if self.information is None or self.variability is None:
            return np.ones(1)
        new, old = (_coordinates(len(self.information), variables) for variables in (tested, differing))
        used = (new | old) & (np.diag(self.information) > _INFORMED)
        curvatures, axes = np.linalg.eigh(self.information[np.ix_(used, used)])
        real = curvatures > _INFORMED / 10
        inverse = (axes[new[used]][:, real] / curvatures[real]) @ axes[:, real].T  # its rows for the tested
        plain, robust = inverse[:, new[used]], inverse @ self.variability[np.ix_(used, used)] @ inverse.T
        variances, directions = np.linalg.eigh(plain)
        white = directions[:, variances > 1e-14] / np.sqrt(variances[variances > 1e-14])
        return np.maximum(np.linalg.eigvalsh(white.T @ robust @ white), 0.01) if white.size else np.ones(1)


def _coordinates(size: int, variables: Iterable[Variable]) -> np.ndarray:
    chosen = np.zeros(size, bool)
    for variable in variables:
        chosen[variable.span] = True
    return chosen
