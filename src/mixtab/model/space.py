"""The parameters of a mixture of K clusters, laid out as one unconstrained vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from mixtab.data.encoding import Column
from mixtab.errors import DataError, SchemaError
from mixtab.families.links import Link, Shares, ZeroSum
from mixtab.families.parameters import Parameter
from mixtab.families.priors import Prior
from mixtab.limits import MAX_PARAMETERS
from mixtab.model.problem import Problem
from mixtab.native.tracing import evaluate

type Values = Mapping[str, np.ndarray]

COEFFICIENT = "standard_coefficient"
_COEFFICIENT_PRIOR = Prior.default("ZeroSumNormal", sigma=2.0)


@dataclass(frozen=True, eq=False)
class Variable:
    """One named array of parameters, and where its free coordinates lie."""

    name: str
    parameter: Parameter
    link: Link
    dims: tuple[str, ...]
    free_shape: tuple[int, ...]
    start: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + prod(self.free_shape))

    def free(self, points: np.ndarray) -> np.ndarray:
        return points[..., self.span].reshape(*points.shape[:-1], *self.free_shape)


class Space:
    def __init__(self, problem: Problem, k: int) -> None:
        self.problem, self.k, self.size = problem, k, 0
        self.encoding = problem.encoding
        self._require_room()
        self.variables: list[Variable] = []
        self.by_column: dict[str, dict[str, Variable]] = {}
        terms = tuple(f"{name}[{level}]" if level else name for name, level in self.encoding.terms)
        self.coords: dict[str, tuple[str, ...]] = {"covariate": terms} if terms else {}

        # With covariates the shares differ by row; the parameter is then their value at the covariates' means.
        shares = Parameter(Prior.default("Dirichlet", a=problem.concentration), clusters="zero-sum")
        self.baseline = self._add("baseline_share" if terms else "share", shares, Shares.over(k))
        self.coefficient = None
        if terms:
            coefficients = Parameter(_COEFFICIENT_PRIOR, levels=terms, clusters="zero-sum")
            self.coefficient = self._add(COEFFICIENT, coefficients, ZeroSum.over(k), "covariate")
        for column in self.encoding.columns:
            self.by_column[column.name] = {
                name: self._add(
                    f"{column.key}_{name}",
                    parameter,
                    ZeroSum.over(k) if parameter.clusters == "zero-sum" else parameter.link,
                    level_dim(column, parameter.levels),
                )
                for name, parameter in problem.scaled[column.name][0].items()
            }
        if self.size > MAX_PARAMETERS:
            raise SchemaError(
                f"This model has {self.size:,} parameters; the limit is {MAX_PARAMETERS:,}. "
                "Use fewer clusters or columns, or group rare levels."
            )

    def _require_room(self) -> None:
        n_rows = max(self.problem.n_observations, len(self.problem.table))
        if n_rows < self.k:
            raise DataError(f"The table has {n_rows:g} rows with values, fewer than k={self.k}. Use a smaller k.")
        if len(known := self.encoding.known_clusters) > self.k:
            raise SchemaError(f"The labels name {len(known)} clusters, {list(known[:10])}, so k={self.k} is too small.")

    def _add(self, name: str, parameter: Parameter, link: Link, dim: str = "") -> Variable:
        axes = {dim: len(parameter.levels)} if parameter.levels else {}
        if parameter.clusters != "shared":
            axes = {"cluster": self.k} | axes if parameter.clusters == "each" else axes | {"cluster": self.k}
        if parameter.levels:
            self.coords[dim] = parameter.levels
        *leading, last = axes.values()
        variable = Variable(name, parameter, link, tuple(axes), (*leading, last - link.n_tied), self.size)
        self.variables.append(variable)
        self.size = variable.span.stop
        return variable

    @cached_property
    def alike(self) -> list[list[Variable]]:
        """Variables that differ only in their numbers, so that one formula can take them all at once."""
        groups: dict[tuple, list[Variable]] = {}
        for v in self.variables:
            prior = v.parameter.prior
            shapes = tuple((name, value.shape) for name, value in (v.link.constants | prior.arrays).items())
            key = type(v.link), v.free_shape, shapes, prior if v.parameter.clusters == "zero-sum" else prior.name
            groups.setdefault(key, []).append(v)
        return list(groups.values())

    def constrain(self, points: np.ndarray, shares_only: bool = False) -> dict[str, np.ndarray]:
        """The parameters at points of shape (draw, size)."""
        values: dict[str, np.ndarray] = {}
        for alike in [[v] for v in (self.baseline, self.coefficient) if v] if shares_only else self.alike:
            free = np.array([variable.free(points) for variable in alike])
            constants = stacked([variable.link.constants for variable in alike], free.ndim)
            found = evaluate(_value_of, alike[0].link.constrain, free, **constants)
            values.update(zip((variable.name for variable in alike), found, strict=True))
        return values

    def unconstrain(self, values: Values) -> np.ndarray:
        free = [
            evaluate(v.link.unconstrain, np.asarray(values[v.name], float), **v.link.constants) for v in self.variables
        ]
        return np.hstack([part.reshape(len(part), prod(part.shape[1:])) for part in free])

    def permute(self, points: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """Renumber clusters: new cluster j of draw s is old cluster orders[s, j]."""
        permuted, basis, places = points.copy(), ZeroSum.over(self.k).basis, np.arange(self.size)
        moved = np.flatnonzero((orders != np.arange(self.k)).any(1))
        distinct, which = np.unique(orders[moved], axis=0, return_inverse=True)
        each = [v.free(places).reshape(self.k, -1) for v in self.variables if v.parameter.clusters == "each"]
        owned = np.hstack([np.zeros((self.k, 0), int), *each])
        tied = [v.free(places) for v in self.variables if v.parameter.clusters == "zero-sum"]
        for number, order in enumerate(distinct):
            draws, sources = moved[which == number], places.copy()
            sources[owned] = owned[order]
            block = points[draws].take(sources, axis=1)
            for coordinates in tied:
                block[:, coordinates] = block[:, coordinates] @ (basis[:, order] @ basis.T)
            permuted[draws] = block
        return permuted

    def parameters_of(self, column: Column, values: Values) -> dict[str, np.ndarray]:
        """A column's parameters under its family's names, each with axes draw, cluster and any levels."""
        return {
            name: values[v.name] if v.parameter.clusters != "shared" else values[v.name][:, None].repeat(self.k, 1)
            for name, v in self.by_column[column.name].items()
        }

    def shares_by_row(self, values: Values, design: np.ndarray) -> np.ndarray:
        """(draw, row, cluster): membership before the clustered columns are seen."""
        shares = values[self.baseline.name][:, None]
        if self.coefficient is None:
            return np.broadcast_to(shares, (len(shares), len(design), self.k))
        # Rows go on the last axis meanwhile, since NumPy is slow along a short one.
        odds = values[COEFFICIENT].mT @ self.problem.standardise(design).mT
        odds += np.log(shares).mT
        odds -= odds.max(1, keepdims=True)
        np.exp(odds, out=odds)
        odds /= odds.sum(1, keepdims=True)
        return odds.mT

    @cached_property
    def colours(self) -> np.ndarray:
        """Groups of coordinates that barely interact once every row's cluster is known.

        One gradient then measures the curvature along all coordinates of a group.
        """
        colours = np.zeros(self.size, np.int64)
        for group in [[self.baseline, self.coefficient], *(v.values() for v in self.by_column.values())]:
            first = 0
            for variable in filter(None, group):
                # Only stick-breaking makes the entries of a vector independent.
                is_coupled = len(variable.free_shape) > 1 or variable.parameter.clusters != "each"
                period = 1 if not is_coupled or (variable.link.n_tied and variable.parameter.clusters == "each") else 3
                span = variable.span
                colours[span] = first + np.arange(span.stop - span.start) % max(variable.free_shape[-1], 1) % period
                first += period
        return colours


def stacked(arguments: list[dict[str, np.ndarray]], ndim: int) -> dict[str, np.ndarray]:
    """The arguments of variables that are alike, to broadcast against those stacked in `ndim` dimensions."""
    found = {}
    for name, first in arguments[0].items():
        each = np.array([own[name] for own in arguments])
        found[name] = first if (each == first).all() else np.expand_dims(each, tuple(range(1, ndim - first.ndim)))
    return found


def level_dim(column: Column, levels: tuple[str, ...]) -> str:
    return f"{column.key}_level" if levels == column.feature_names else f"{column.key}_pair"


def _value_of(constrain: Any, free: Any, **constants: Any) -> Any:
    return constrain(free, **constants)[0]
