"""Column parts: one entry of the schema, with all that was resolved from the fitted table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt

from mixtab.data.columns import Column
from mixtab.errors import DataError, SchemaError
from mixtab.families import Family
from mixtab.families.base import SLOPE
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter
from mixtab.families.priors import Prior
from mixtab.limits import MIN_SPREAD
from mixtab.model.censoring import Censoring
from mixtab.model.likelihood import Formula, Likelihood
from mixtab.model.regressors import Regressor, terms_of
from mixtab.model.scores import Array, Arrays, Scores
from mixtab.native.tracing import evaluate

_SLOPE_PRIOR_SD = 2.5  # on the link's scale, for a standard deviation of the parent
_LARGEST_LOG_SHIFT = 20.0  # a parent drawn from a heavy tail would otherwise make its child overflow
_GRID = 24


@dataclass(frozen=True, eq=False)
class Rounding:
    """How a column of continuous values was recorded."""

    step: float = 0.0  # 0 if the values were not rounded
    origin: float = 0.0  # any one of them
    integrated: bool = False  # the step is too coarse for a plain density
    as_probability: bool = False  # a family of labels could be its rival, so the two must be comparable

    @classmethod
    def of(cls, family: Family, column: Observed) -> "Rounding":
        if not family.may_be_rounded or "resolution" in family.options:
            return cls()
        column = column.positive if family.support == "non-negative" else column
        return cls(column.step, column.quantile(0.5), column.is_coarse, bool(column.step and column.has_few_values))

    def apply(self, values: np.ndarray, support: str) -> np.ndarray:
        """Drawn values as the column would record them."""
        if not self.step:
            return values
        steps = np.round((values - self.origin) / self.step)
        if support != "real":
            steps = np.maximum(steps, np.floor(1e-6 - self.origin / self.step) + 1)
        if support == "unit":
            steps = np.minimum(steps, np.ceil((1 - self.origin) / self.step - 1e-6) - 1)
        return np.where((values == 0) & (support == "non-negative"), 0.0, self.origin + self.step * steps)


@dataclass(frozen=True, eq=False)
class ColumnPart:
    """Methods that take `parameters` take them under the family's own names, each with an axis for the clusters."""

    column: Column
    parameters: Mapping[str, Parameter]
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)
    rounding: Rounding = Rounding()
    parents: tuple[Regressor, ...] = ()
    # If it is a parent: values that stand for all that a missing cell may be, and the log of the range of each.
    grid: np.ndarray | None = None

    @classmethod
    def resolve(
        cls, column: Column, observed: Observed, parents: tuple[Regressor, ...], is_parent: bool
    ) -> "ColumnPart":
        family = column.family
        if not len(observed.values):
            raise DataError(f"Column {column.name!r} has values only in rows of weight 0. Leave it out.")
        if (
            family.kind == "continuous"
            and 0 < (span := np.nanmax(observed.values) - np.nanmin(observed.values)) < MIN_SPREAD
        ):
            raise DataError(
                f"Column {column.name!r} varies by only {span:.3g}; the limit is {MIN_SPREAD:g}. Use smaller units."
            )
        recorded = observed
        if censoring := Censoring.of(column.name, family):  # the heap at a limit says nothing of scale or rounding
            inside = ~censoring.at_limit(observed.values)
            observed = Observed(observed.values[inside], observed.weights[inside])
            if not inside.any():
                raise DataError(f"Column {column.name!r} has no value between its limits. Correct censored=.")
        try:
            parameters = family.resolve(column.name, observed)
        except DataError as error:
            raise DataError(f"Column {column.name!r} is declared {family.name}, but {error}.") from None
        if parents:
            if SLOPE in parameters:
                raise SchemaError(
                    f"given= adds a parameter {SLOPE!r}, which {family.name} has already; rename that one."
                )
            parameters[SLOPE] = _slopes(family, parameters, parents)
            if prior := family.priors.get(SLOPE):
                parameters[SLOPE] = parameters[SLOPE].with_prior(prior, f"{SLOPE} of {column.name!r}")
        grid = _grid(family, recorded) if is_parent and not (family.is_additive or family.is_vector) else None
        return cls(column, parameters, family.constants(observed), Rounding.of(family, observed), parents, grid)

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def family(self) -> Family:
        return self.column.family

    @cached_property
    def likelihood(self) -> Likelihood:
        own = {name: parameter for name, parameter in self.parameters.items() if name != SLOPE}
        location, link = self.family.location_of(own) if self.parents or self.family.is_additive else ("", "identity")
        censoring = Censoring.of(self.name, self.family, self.rounding.step)
        return Likelihood(self.family.bare(), location, link, rounded=self.rounding.integrated, censoring=censoring)

    def recorded(self, drawn: np.ndarray) -> np.ndarray:
        """Drawn values as the column would hold them: rounded, and within its limits."""
        drawn = self.rounding.apply(drawn, self.family.support)
        return np.clip(drawn, *self.family.limits) if self.likelihood.censoring else drawn

    def expected(self, **parameters: np.ndarray) -> np.ndarray:
        """The expectation of the recorded value's features."""
        if not (censoring := self.likelihood.censoring):
            return self.family.expected(**parameters)
        scale = max(float(np.max(parameter.scale)) for parameter in self.parameters.values())
        return censoring.expected(parameters, dict(self.constants), scale)

    def level_dim(self, name: str, levels: tuple[str, ...]) -> str:
        """The name of a parameter's axis other than the clusters."""
        kind = "term" if name == SLOPE and self.parents else "level" if levels == self.column.feature_names else "pair"
        return f"{self.column.key}_{kind}"

    def density_arguments(self, parameters: Arrays) -> dict[str, Array]:
        """What `likelihood.log_density` takes."""
        step = {"step": np.asarray(self.rounding.step)} if self.rounding.integrated else {}
        return {**self.of_family(parameters), **self.constants, **step}

    def of_family(self, parameters: Arrays) -> dict[str, Array]:
        return {name: value for name, value in parameters.items() if name != SLOPE or not self.parents}

    def slope_shape(self) -> tuple[int, ...]:
        """Of one cluster's slopes: by term, and under the softmax link by level first."""
        n_terms = sum(len(parent.levels) for parent in self.parents)
        return (len(self.column.levels) - 1, n_terms) if self.likelihood.link == "softmax" else (n_terms,)

    def slopes(self, scores: Scores, parameters: Arrays) -> Array:
        """With a first axis of length 1 if the clusters share them, so that a row's shift is worked out once."""
        index = np.arange(len(self.parameters[SLOPE].levels)).reshape(self.slope_shape())
        clusters = slice(None) if self.parameters[SLOPE].clusters == "each" else slice(0, 1)
        return scores.take(parameters[SLOPE], (clusters, index))

    def add_scores(self, scores: Scores, values: Array, cells: Arrays, parameters: Arrays) -> None:
        """In the rows that have all the column's parents. `cells` holds each of the table's columns."""
        xp, arguments = scores.xp, self.density_arguments(parameters)
        first = values[:, 0] if self.family.is_vector else values
        if self.parents:
            terms = terms_of(self.parents, cells, xp)
            where, data = ~xp.isnan(first + terms.sum(1)), {"value": values, "terms": terms}
            arguments["slope"] = self.slopes(scores, parameters)
            scores.add(Formula(self.likelihood, "regressed"), where, data, arguments)
        elif self.rounding.integrated:
            scores.add(Formula(self.likelihood, "log_density"), ~xp.isnan(values), {"value": values}, arguments)
        elif censoring := self.likelihood.censoring:
            at_limit = censoring.at_limit(values)
            scores.add_family(self.likelihood.family, xp.where(at_limit, np.nan, values), arguments)
            scores.add(Formula(self.likelihood, "log_density"), at_limit, {"value": values}, arguments)
        else:
            scores.add_family(self.likelihood.family, values, arguments)
        if self.rounding.as_probability:
            where = values > 0 if self.family.support == "non-negative" else ~xp.isnan(values)
            if self.likelihood.censoring:
                where = where & ~self.likelihood.censoring.at_limit(values)
            scores.add_terms(as_terms, where, {"value": 0 * values + np.log(self.rounding.step)}, {})

    def log_density(self, values: np.ndarray, parameters: Arrays, cells: Arrays | None = None) -> np.ndarray:
        """(row, cluster), for one draw and rows that have the column. Missing parents are at their means."""
        arguments = self.density_arguments(parameters)
        if self.parents:
            slope = parameters[SLOPE].reshape(-1, *self.slope_shape())
            arguments["shift"] = self.likelihood.shift(np.nan_to_num(terms_of(self.parents, cells))[:, None], slope)
        return evaluate(Formula(self.likelihood, "log_density"), values[:, None], **arguments)

    def given_terms(self, parameters: Arrays, terms: np.ndarray) -> dict[str, np.ndarray]:
        """The family's parameters where the parents have these terms, whose leading axes are the parameters'."""
        slope = parameters[SLOPE].reshape(*parameters[SLOPE].shape[:-1], *self.slope_shape())
        shift = self.likelihood.shift(terms, slope)
        if self.likelihood.link != "identity" or self.family.support != "real":
            shift = np.clip(shift, -_LARGEST_LOG_SHIFT, _LARGEST_LOG_SHIFT)
        return self.likelihood.moved(self.of_family(parameters), shift)


def as_terms(value: Any) -> list[tuple[Any, Any]]:
    """A score that all clusters have in common."""
    return [(value, pt.ones(()))]


def _slopes(family: Family, parameters: Mapping[str, Parameter], parents: tuple[Regressor, ...]) -> Parameter:
    """For one unit of each term, with a prior scaled to the spreads of the column and of the term."""
    name, link = family.location_of(parameters)
    names = [term for parent in parents for term in parent.term_names]
    scales = (parameters[name].scale if link == "identity" else 1.0) / np.concatenate([p.scales for p in parents])
    if link == "softmax":
        levels = parameters[name].levels[1:]
        names, scales = [f"{level} ~ {term}" for level in levels for term in names], np.tile(scales, len(levels))
    prior = Prior.default("Normal", mu=0.0, sigma=_SLOPE_PRIOR_SD * scales)
    slopes = Parameter(prior, np.zeros(len(names)), scales, levels=tuple(names))
    return replace(slopes, clusters="each" if family.options.get("slopes") == "each" else "shared")


def _grid(family: Family, column: Observed) -> np.ndarray:
    if column.levels:
        return np.array([np.arange(len(column.levels)), np.zeros(len(column.levels))], float)
    if family.kind == "count" and (top := np.ceil(1.25 * column.values.max() + 3)) < _GRID:
        return np.array([np.arange(top + 1), np.zeros(int(top) + 1)])
    # Evenly spaced on the scale on which the column is regressed, which keeps the tails.
    inside = column.values[column.values > 0] if family.support == "non-negative" else column.values
    transforms: dict[str, tuple[Callable, Callable]] = {
        "count": (np.log1p, np.expm1),
        "real": (np.positive, np.positive),
        "unit": (lambda x: np.log(x / (1 - x)), lambda x: 1 / (1 + np.exp(-x))),
    }
    forward, back = transforms.get(family.support, (np.log, np.exp))
    lowest, highest = forward(np.array([inside.min(), inside.max()]) if len(inside) else np.ones(2))
    margin = (highest - lowest) / _GRID + 1e-9 * abs(highest) + 1e-300
    edges = back(np.linspace(lowest - margin, highest + margin, 2 * _GRID + 1))
    nodes, widths = edges[1::2], np.diff(edges[::2])
    if family.kind == "count":
        nodes = np.unique(np.maximum(nodes.round(), 0))
        widths = np.gradient(nodes) if len(nodes) > 1 else np.ones(1)
    if family.support == "non-negative":
        nodes, widths = np.append(0.0, nodes), np.append(1.0, widths)
    return np.array([nodes, np.log(widths)])
