"""Scores cells whose parents are missing, by summing or integrating the parents out.

Columns are visited parents first. For each missing cell and each cluster there is a belief about its value, which
starts from its own family and is updated by each child that was observed (assumed density filtering; Opper, 1998).

- A single missing label or small count is summed over exactly, and so is a normal with normal children.
- Another single missing parent is summed over a grid of its values, or by Gauss-Hermite quadrature.
- Where a cell lacks several parents, they are taken as independent normals with the beliefs' means and variances.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from mixtab.families.base import Tensor
from mixtab.model.columns import ColumnPart
from mixtab.model.likelihood import Likelihood
from mixtab.model.regressors import Regressor
from mixtab.model.scores import Array, Arrays, Scores

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_TINY = 1e-12


@dataclass
class _Belief:
    """About one parent, in every row. Where it was observed the mean is its terms, and the variance is zero."""

    missing: Array  # by row
    mean: Array  # row, cluster, term
    variance: Array
    log_chances: Array | None = None  # row, cluster, value on the grid


class MissingParents:
    def __init__(self, scores: Scores, parts: Mapping[str, ColumnPart], cells: Arrays, summed: Arrays) -> None:
        self._scores, self._parts, self._cells = scores, parts, cells
        self._summed = summed
        self._regressors = {parent.name: parent for part in parts.values() for parent in part.parents}
        self._beliefs: dict[str, _Belief] = {}

    def visit(self, part: ColumnPart, values: Array, parameters: Arrays) -> None:
        """Score the column where it lacks a parent; where it is missing itself, form a belief for its children."""
        scores, xp = self._scores, self._scores.xp
        if part.parents:
            missing = [self._is_pending(parent.name) for parent in part.parents]
            count = sum(1.0 * mask for mask in missing)
            left = ~xp.isnan(self._cells[part.name]) & (count > 0)
            for parent, mask in zip(part.parents, missing, strict=True):
                if self._grid(parent.name) is not None:
                    if (rows := scores.positions(left & mask & (count < 2))) is not None:
                        self._sum_over_grid(part, parent, rows, scores.take(values, rows), parameters)
                    left = left & ~(mask & (count < 2))
            if (rows := scores.positions(left)) is not None:
                self._integrate(part, rows, scores.take(values, rows), parameters)
        is_parent = part.name in self._regressors and not part.family.is_vector
        if is_parent and (rows := scores.positions(self._is_pending(part.name))) is not None:
            self._predict(part, rows, parameters)

    def _is_pending(self, name: str) -> Array:
        """The rows in which the parent is missing and has yet to be summed out."""
        missing = self._scores.xp.isnan(self._cells[name])
        return missing & ~self._summed[name] if name in self._summed else missing

    def _grid(self, name: str) -> np.ndarray | None:
        return self._parts[name].grid if name in self._parts else None

    def _belief(self, name: str) -> _Belief:
        """At first, a missing cell is like the column as a whole. Only columns with a family improve on that."""
        if name not in self._beliefs:
            xp, regressor, grid = self._scores.xp, self._regressors[name], self._grid(name)
            missing, by_cluster = xp.isnan(self._cells[name]), np.zeros((1, self._scores.k, 1))
            mean = xp.where(missing[:, None], 0.0, regressor.terms(self._cells[name], xp))[:, None] + by_cluster
            variance = missing[:, None, None] * regressor.sds**2 + by_cluster
            chances = None if grid is None else 0.0 * missing[:, None, None] + by_cluster + np.zeros(grid.shape[1])
            self._beliefs[name] = _Belief(missing, mean, variance, chances)
        return self._beliefs[name]

    def _of_parents(self, part: ColumnPart, rows: Array, parameters: Arrays) -> dict[str, Array]:
        scores, beliefs = self._scores, [self._belief(parent.name) for parent in part.parents]
        return {
            "mean": scores.apply(_joined, *(scores.take(belief.mean, rows) for belief in beliefs)),
            "variance": scores.apply(_joined, *(scores.take(belief.variance, rows) for belief in beliefs)),
            "slope": part.slopes(scores, parameters),
        }

    def _update(self, name: str, rows: Array, **changes: Array) -> None:
        belief = self._belief(name)
        for key, new in changes.items():
            setattr(belief, key, self._scores.put(getattr(belief, key), rows, new))

    def _set_chances(self, name: str, rows: Array, log_weights: Array) -> Array:
        """Normalise the weights of the grid's values into the belief, and return the log of their sum."""
        terms = self._regressors[name].terms(self._parts[name].grid[0])  # type: ignore[index]
        total, log_chances, mean, variance = self._scores.apply(_normalised, log_weights, terms)
        self._update(name, rows, log_chances=log_chances, mean=mean, variance=variance)
        return total

    def _predict(self, part: ColumnPart, rows: Array, parameters: Arrays) -> None:
        scores, arguments = self._scores, part.density_arguments(parameters)
        parents = self._of_parents(part, rows, parameters) if part.parents else {}
        zeros = 0.0 * scores.take(self._belief(part.name).missing, rows)[:, None]
        if part.grid is None:
            centre = self._regressors[part.name].centres
            mean, variance = scores.apply(_of_additive, zeros, centre, arguments["mu"], arguments["sigma"], **parents)
            self._update(part.name, rows, mean=mean, variance=variance)
        else:
            shift = {"shift": scores.apply(_mean_shift, part.likelihood, **parents)} if parents else {}
            self._set_chances(
                part.name, rows, scores.apply(_on_grid, part.likelihood, zeros, *part.grid, **shift, **arguments)
            )

    def _sum_over_grid(
        self, part: ColumnPart, parent: Regressor, rows: Array, values: Array, parameters: Arrays
    ) -> None:
        scores, grid = self._scores, self._grid(parent.name)
        assert grid is not None
        own = np.array([p is parent for p in part.parents for _ in p.levels])
        on_grid = np.zeros((grid.shape[1], len(own)))
        on_grid[:, own] = parent.terms(grid[0])
        parents = self._of_parents(part, rows, parameters)
        log_weights = scores.apply(
            _given_each_value, part.likelihood, values, parents["mean"], 1.0 * ~own, on_grid, parents["slope"],
            scores.take(self._belief(parent.name).log_chances, rows), **part.density_arguments(parameters),
        )  # fmt: skip
        scores.add_at(rows, self._set_chances(parent.name, rows, log_weights))

    def _integrate(self, part: ColumnPart, rows: Array, values: Array, parameters: Arrays) -> None:
        scores, start = self._scores, 0
        log_density, mean, variance = scores.apply(
            _filtered, part.likelihood, values, **self._of_parents(part, rows, parameters),
            **part.density_arguments(parameters),
        )  # fmt: skip
        scores.add_at(rows, log_density)
        for parent in part.parents:
            own = (slice(None), slice(None), slice(start, start := start + len(parent.levels)))
            self._update(parent.name, rows, mean=scores.take(mean, own), variance=scores.take(variance, own))


def _joined(*arrays: Tensor) -> Tensor:
    return pt.concatenate(arrays, axis=-1)


def _mean_shift(likelihood: Likelihood, mean: Tensor, variance: Tensor, slope: Tensor) -> Tensor:
    return likelihood.shift(mean, slope, pt)


def _of_additive(
    zeros: Tensor, centre: Tensor, mu: Tensor, sigma: Tensor, mean: Any = 0, variance: Any = 0, slope: Any = None
) -> tuple[Tensor, Tensor]:
    moved, widened = (zeros, zeros) if slope is None else ((mean * slope).sum(-1), (variance * slope**2).sum(-1))
    return (mu + moved)[..., None] - centre, (sigma * sigma + widened)[..., None]


def _over_nodes(likelihood: Likelihood, value: Tensor, shift: Tensor, parameters: dict[str, Tensor]) -> Tensor:
    """(row, cluster, node), from values and shifts that both start with the axes (node, row)."""
    value, shift_rows = (
        array.reshape((-1, *(array.shape[i] for i in range(2, array.ndim)))) for array in (value, shift)
    )
    density = likelihood.log_density(value[:, None], shift_rows, **parameters)
    return density.reshape((shift.shape[0], shift.shape[1], density.shape[1])).transpose(1, 2, 0)


def _repeated(array: Tensor, count: Any) -> Tensor:
    return array[None][pt.zeros((count,), "int64")]


def _on_grid(
    likelihood: Likelihood, zeros: Tensor, grid: Tensor, log_widths: Tensor, shift: Any = None, **parameters: Tensor
) -> Tensor:
    if shift is None:
        return (likelihood.log_density(grid[:, None], **parameters).T + log_widths) + zeros[..., None]
    values = grid[:, None] + zeros[:, 0]
    return _over_nodes(likelihood, values, _repeated(shift, grid.shape[0]), parameters) + log_widths


def _given_each_value(
    likelihood: Likelihood, value: Tensor, mean: Tensor, others: Tensor, on_grid: Tensor, slope: Tensor,
    log_chances: Tensor, **parameters: Tensor,
) -> Tensor:  # fmt: skip
    shift = likelihood.shift(mean * others, slope, pt) + likelihood.shift(on_grid[:, None, None], slope, pt)
    return log_chances + _over_nodes(likelihood, _repeated(value, on_grid.shape[0]), shift, parameters)


def _normalised(log_weights: Tensor, terms: Tensor) -> tuple[Tensor, ...]:
    top = log_weights.max(-1, keepdims=True)
    weights = pt.exp(log_weights - top)[..., None]
    norm = weights.sum(-2)
    total, mean = top + pt.log(norm), (weights * terms).sum(-2) / norm
    return total[..., 0], log_weights - total, mean, (weights * (terms * terms)).sum(-2) / norm - mean * mean


def _filtered(
    likelihood: Likelihood, value: Tensor, mean: Tensor, variance: Tensor, slope: Tensor, **parameters: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The log-density with normal parents integrated out, and their mean and variance once the value is known."""
    shift = likelihood.shift(mean, slope, pt)
    if likelihood.link == "softmax":  # each level has a shift of its own, too many to integrate over
        return likelihood.log_density(value[:, None], shift, **parameters), mean, variance
    gain = variance * slope
    spread = (gain * slope).sum(-1)
    if likelihood.family.is_additive:
        total = pt.sqr(parameters["sigma"]) + spread
        log_density = likelihood.log_density(value[:, None], shift, **{**parameters, "sigma": pt.sqrt(total)})
        linear = pt.log(value) if likelihood.family.support == "positive" else value
        pull, shrink = (linear[:, None] - parameters["mu"] - shift) / total, 1 / total
    else:
        sd = pt.sqrt(spread + _TINY)
        at_nodes = _over_nodes(
            likelihood, _repeated(value, len(_NODES)), shift + sd * _NODES[:, None, None], parameters
        )
        log_weights = at_nodes + np.log(_NODE_WEIGHTS / _NODE_WEIGHTS.sum())
        log_density, _, moved, left = _normalised(log_weights, pt.constant(_NODES[:, None]))
        pull, shrink = moved[..., 0] / sd, (1 - left[..., 0]) / (spread + _TINY)
    return log_density, mean + gain * pull[..., None], variance - gain * gain * shrink[..., None]
