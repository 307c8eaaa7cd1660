"""Uncertainty that the draws do not carry by themselves: that of EM's estimate, and that of a survey's design."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtri

from mixtab.data.dataset import Dataset
from mixtab.data.survey import Sampling
from mixtab.engine.density import Density, Evaluator, predict
from mixtab.families.links import Real, ZeroSum
from mixtab.model.model import Model
from mixtab.posterior.draws import Draws

MOST_PARAMETERS = 2_000  # the cost is their cube
_POINTS = 4_000
_INFORMATION_ROWS = 50_000
_STEP = 1e-6
_FLAT = 1e-8  # a curvature below this is rounding
_TINY_STEP = 1e-4  # in standard errors


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Parameters that vary as much as the estimate is uncertain; (point, coordinate)."""

    points: np.ndarray
    # For the delta method: the estimate, then a tiny step along each independent direction. Empty for a posterior.
    steps: np.ndarray

    def sd(self, at_steps: np.ndarray, at_points: np.ndarray) -> np.ndarray:
        """Of a statistic, from its values at both."""
        if not len(self.steps):
            return at_points.std(0, ddof=1)
        return np.linalg.norm(at_steps[1:] - at_steps[0], axis=0) / _TINY_STEP


def find_uncertainty(
    model: Model, data: Dataset, draws: Draws, cores: int, n_observations: float
) -> Uncertainty | None:
    """None if the draws need no correction, or if there are too many parameters to make one.

    `n_observations` exceeds that of `data` if this is a sample of the rows that were fitted.
    """
    if model.size > MOST_PARAMETERS or not model.size or (draws.method != "em" and data.sampling.is_simple):
        return None
    growth = n_observations / data.n_observations
    return (_of_estimate if draws.method == "em" else _of_weighted_posterior)(model, data, draws.flat, cores, growth)


def _of_estimate(model: Model, data: Dataset, points: np.ndarray, cores: int, growth: float) -> Uncertainty:
    """From the observed information, or under a design from the sandwich around it."""
    point, rng, bounded = points[0], np.random.default_rng(0), np.zeros(model.size, bool)
    gradient, information = _derivatives(model, data, point, 0.0, cores, growth)
    for variable in model.variables:
        bounded[variable.span] = type(variable.link) not in (Real, ZeroSum)
    # At a limit such as a probability of 0 the likelihood is still rising, and its slope says how sure that is.
    curvature = np.abs(np.diag(information))
    at_limit = bounded & (curvature < 0.01) & (np.abs(gradient) >= 0.3 * curvature)
    inside = np.ix_(~at_limit, ~at_limit)
    root = np.zeros_like(information)
    if data.sampling.is_simple:
        root[inside] = _power(information[inside], -0.5)
    else:
        variability = growth * score_covariance(model, data, point, data.sampling, cores)
        root[inside] = _power(variability[inside], 0.5, 0.0) @ _power(information[inside], -1)

    noise = rng.standard_normal((_POINTS // 2, model.size))
    if len(noise) > 2 * model.size:  # so that chance adds nothing to their covariance
        noise = noise @ _power(noise.T @ noise / len(noise), -0.5)
    shifts = noise @ root + noise * at_limit / (math.e * np.maximum(np.abs(gradient), 1e-15))
    shifts *= _heavier_tails(len(shifts), data.sampling, rng)
    # A long shift on the logit or log scale would cross the whole range; beyond 1 it acts on the parameter's own.
    shifts = np.where(
        bounded & (np.abs(shifts) > 1), np.sign(shifts) * np.log(math.e * np.abs(shifts) + 1e-300), shifts
    )
    return Uncertainty(point + np.vstack([shifts, -shifts]), point + _TINY_STEP * np.vstack([0 * point, root]))


def _of_weighted_posterior(model: Model, data: Dataset, points: np.ndarray, cores: int, growth: float) -> Uncertainty:
    """The draws, stretched about their mean to the sandwich covariance (Williams and Savitsky, 2021)."""
    centre = points.mean(0)
    total, own = (_derivatives(model, data, centre, weight, cores, growth)[1] for weight in (1.0, 0.0))
    variability = growth * score_covariance(model, data, centre, data.sampling, cores) + _power(total - own, 1, 0.0)
    # Directions in which the curvature says less than a vague prior does are left as they were drawn.
    curvatures, axes = np.linalg.eigh(total)
    axes, sds = axes[:, curvatures > 0.25], curvatures[curvatures > 0.25] ** -0.5
    white = (points - centre) @ axes / sds
    stretched = white @ _power((axes * sds).T @ variability @ (axes * sds), 0.5, 0.0)
    stretched *= _heavier_tails(len(points), data.sampling, np.random.default_rng(0))
    return Uncertainty(points + ((stretched - white) * sds) @ axes.T, points[:0])


def _heavier_tails(count: int, sampling: Sampling, rng: np.random.Generator) -> np.ndarray:
    """Factors that turn normal draws into Student's, for a variance that was estimated from few PSUs."""
    if np.isinf(freedom := sampling.degrees_of_freedom):
        return np.ones((count, 1))
    return np.sqrt(freedom / chdtri(freedom, (rng.permutation(count)[:, None] + 0.5) / count))


def _derivatives(
    model: Model, data: Dataset, point: np.ndarray, prior_weight: float, cores: int, growth: float
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the negative Hessian. Those of a large table come from a sample of it."""
    table = data.table.sample(_INFORMATION_ROWS, np.random.default_rng(0))
    evaluator, scale = Density(model, table).evaluator(cores), growth * data.n_observations / table.unit_weights.sum()
    evaluator.controls.prior_weight[0] = prior_weight / scale
    return scale * evaluator(point)[1], scale * negative_hessian(evaluator, point)


def negative_hessian(evaluator: Evaluator, point: np.ndarray) -> np.ndarray:
    rows = np.array([evaluator(point - step)[1] - evaluator(point + step)[1] for step in _STEP * np.eye(len(point))])
    return np.nan_to_num((rows + rows.T) / (4 * _STEP))


def row_scores(model: Model, data: Dataset, point: np.ndarray, cores: int, rows: np.ndarray) -> np.ndarray:
    """(row, coordinate): the gradient of the log-likelihood of these of the user's rows. A unit's is on its first."""
    steps, (distinct, places) = _STEP * np.eye(model.size), np.unique(data.places[rows], return_inverse=True)
    points, table = np.vstack([point + steps, point - steps]), data.distinct.take(distinct)
    parts = predict(model, table, points, lambda p, _: np.subtract(*np.split(p.log_likelihood, 2)), cores)
    counted = data.informative[distinct] & data.distinct.starts_unit[distinct]
    return (np.nan_to_num(np.hstack(parts).T) * counted[:, None] / (2 * _STEP))[places]


def score_covariance(model: Model, data: Dataset, point: np.ndarray, sampling: Sampling, cores: int) -> np.ndarray:
    """How the log-likelihood's gradient varies between samples."""
    return sampling.covariance(partial(row_scores, model, data, point, cores))


def clustering_effect(model: Model, data: Dataset, point: np.ndarray, cores: int) -> float:
    """By how much a design's strata and PSUs multiply the estimates' variances, on average.

    Dividing a likelihood ratio statistic by it is the first-order correction of Rao and Scott (1984).
    """
    samplings = data.sampling, Sampling.of(data.rows(), "sampling")
    own, other = (score_covariance(model, data, point, sampling, cores) for sampling in samplings)
    informed = np.ix_(*[np.diag(other) > 1e-3] * 2)
    inverse = np.linalg.pinv(other[informed], rcond=1e-8, hermitian=True)
    return float(np.trace(inverse @ own[informed]) / np.trace(inverse @ other[informed]))


def _power(matrix: np.ndarray, exponent: float, floor: float = _FLAT) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, floor) ** exponent) @ vectors.T
