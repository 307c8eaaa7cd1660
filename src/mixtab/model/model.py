"""A mixture of K clusters as an immutable value: its parts and their resolved priors, and no rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph

from mixtab.data.encoding import Encoding
from mixtab.data.table import Table
from mixtab.errors import SchemaError
from mixtab.families.base import Tensor
from mixtab.families.links import ZeroSum
from mixtab.families.observed import Observed
from mixtab.limits import MAX_PARAMETERS
from mixtab.model.columns import SLOPE, ColumnPart, as_terms
from mixtab.model.likelihood import Formula
from mixtab.model.membership import Covariates, Membership
from mixtab.model.missing_parents import MissingParents
from mixtab.model.regressors import Regressor, terms_of
from mixtab.model.scores import Array, Arrays, Rows, Scores
from mixtab.model.variables import Values, Variable, constrain, group_alike, with_hyperparameters
from mixtab.native.tracing import evaluate

_RULED_OUT = -1e30


@dataclass(frozen=True, eq=False)
class Model:
    """Only the layout of the parameters depends on `k`, so `replace(model, k=...)` gives the model for another."""

    encoding: Encoding
    columns: Mapping[str, ColumnPart]
    membership: Membership
    covariates: tuple[Regressor, ...]
    concentration: float
    k: int
    searched: tuple[str, ...] = ()  # of "related" and "select": what was chosen from the table, not declared

    @classmethod
    def resolve(
        cls, encoding: Encoding, table: Table, k: int, concentration: float = 1.0, membership: Membership | None = None
    ) -> "Model":
        """Scale the priors, floors and terms from a table."""
        cells, parents = encoding.cells(table), {name for c in encoding.columns for name in c.family.given}
        regressors = {
            source.name: Regressor.of(source, Observed.of(cells[source.name], table.weights), family)
            for source, family in [
                *((source, column.family) for column in encoding.columns for source in column.modelled),
                *((source, None) for source in encoding.given),
            ]
            if source.name in parents
        }
        columns = {
            column.name: ColumnPart.resolve(
                column,
                Observed.of(table.values[column.name], table.weights, column.levels),
                tuple(regressors[name] for name in column.family.given),
                column.name in parents,
            )
            for column in encoding.columns
        }
        covariates = [Regressor.of(s, Observed.of(cells[s.name], table.unit_weights)) for s in encoding.covariates]
        membership = membership or (Covariates if covariates else Membership)(c.name for c in covariates)
        return cls(encoding, columns, membership, tuple(covariates), concentration, k)

    def __post_init__(self) -> None:
        if len(known := self.encoding.known_clusters) > self.k:
            raise SchemaError(f"The labels name {len(known)} clusters, {list(known[:10])}, so k={self.k} is too small.")
        if self.size > MAX_PARAMETERS:
            raise SchemaError(
                f"This model has {self.size:,} parameters; the limit is {MAX_PARAMETERS:,}. "
                "Use fewer clusters or columns, or group rare levels."
            )
        self.parents_first  # noqa: B018 - refuses a cycle

    # The statement

    def add_scores(self, scores: Scores, rows: Rows, values: Arrays) -> None:
        """Each row's log-probability of each cluster and of its own cells. A unit's is the sum over its rows."""
        self.add_membership(scores, rows, values)
        self.add_columns(scores, rows, values)

    def add_membership(self, scores: Scores, rows: Rows, values: Arrays) -> None:
        own = {name: values[name] for name in self.of_membership}
        design = {"design": self.design(rows, scores.xp)}
        scores.add_terms(Formula(self.membership, "log_odds"), rows.starts_unit, design, own)
        if not self.membership.is_normalised:
            scores.normalise()
        if self.encoding.labels:
            where, clusters = ~scores.xp.isnan(rows.labels) & rows.starts_unit, np.arange(float(self.k))
            scores.add(_rule_out_others, where, {"label": rows.labels}, {"clusters": clusters})

    def add_columns(
        self,
        scores: Scores,
        rows: Rows,
        values: Arrays,
        summed: Arrays | None = None,
        integrator: Callable[..., MissingParents] = MissingParents,
    ) -> None:
        """`summed` marks, by parent, the rows in which the back end has summed it out and scored its children."""
        cells = self.cells(rows.values) | dict(rows.inputs) if self.has_dependence else {}
        missing_parents = integrator(scores, self.columns, cells, summed or {})
        for part in self.parents_first:
            parameters = self.arguments_of(part, scores, values)
            part.add_scores(scores, rows.values[part.name], cells, parameters)
            missing_parents.visit(part, rows.values[part.name], parameters)
        for name, wild in rows.wild.items():
            if name not in rows.inputs:
                density = self.encoding.fences[name].log_density(wild, scores.xp)
                scores.add_terms(as_terms, ~scores.xp.isnan(wild), {"value": density}, {})

    def arguments_of(self, part: ColumnPart, scores: Scores, values: Arrays) -> dict[str, Array]:
        return {name: self._by_cluster(scores, part, name, values) for name in part.parameters}

    def _by_cluster(self, scores: Scores, part: ColumnPart, name: str, values: Arrays) -> Array:
        if (kind := part.parameters[name].clusters) == "zero":
            return np.zeros(self.k)
        value = values[self.by_column[part.name][name].name]
        return scores.take(scores.take(value, None), np.zeros(self.k, int)) if kind == "shared" else value

    def cells(self, values: Arrays) -> dict[str, Array]:
        """Values of any leading shape, split into the table's own columns."""
        return {
            source.name: values[name][..., j] if part.family.is_vector else values[name]
            for name, part in self.columns.items()
            if name in values
            for j, source in enumerate(part.column.modelled)
        }

    def design(self, rows: Rows, xp: Any = np) -> Array:
        """(row, term): the covariates in standard units, at their means where they are missing."""
        if not self.covariates:
            return xp.zeros((rows.labels.shape[0], 0))
        terms = terms_of(self.covariates, rows.inputs, xp) / self.covariate_scales
        return xp.where(xp.isnan(terms), 0.0, terms)

    @cached_property
    def covariate_scales(self) -> np.ndarray:
        return np.concatenate([[], *(covariate.scales for covariate in self.covariates)])

    @cached_property
    def has_dependence(self) -> bool:
        return any(part.parents for part in self.columns.values())

    @cached_property
    def parents_first(self) -> list[ColumnPart]:
        owners = {source.name: name for name, part in self.columns.items() for source in part.column.modelled}
        graph = {name: [owners[p] for p in part.family.given if p in owners] for name, part in self.columns.items()}
        try:
            return [self.columns[name] for name in TopologicalSorter(graph).static_order()]
        except CycleError as error:
            circle = " is given ".join(map(repr, reversed(error.args[1])))
            raise SchemaError(f"given= goes round in a circle: {circle}. Take one of these out.") from None

    # The layout of the parameters

    @cached_property
    def _layout(self) -> dict[str | None, dict[str, Variable]]:
        terms = tuple(name for covariate in self.covariates for name in covariate.term_names)
        own = self.membership.parameters(terms, self.concentration)
        if terms and "share" in own:
            raise SchemaError("With columns, `share` is the average over the rows; rename the membership's parameter.")
        wanted: list[tuple] = [(None, name, name, parameter, "covariate") for name, parameter in own.items()]
        for part in self.columns.values():
            wanted += [
                (part.name, name, f"{part.column.key}_{name}", parameter, part.level_dim(name, parameter.levels))
                for name, parameter in part.parameters.items()
                if parameter.clusters != "zero"
            ]
        layout: dict[str | None, dict[str, Variable]] = {owner: {} for owner in (None, *self.columns)}
        start = 0
        for owner, *described in wanted:
            for name, full_name, parameter, dim in with_hyperparameters(*described):
                layout[owner][name] = variable = Variable.of(full_name, parameter, dim, self.k, start)
                start = variable.span.stop
        return layout

    @cached_property
    def hyperparameters(self) -> list[tuple[str | None, str, Variable]]:
        """The variables that only priors depend on, each with its column and its name there."""
        names = {name for variable in self.variables for name in variable.hyperparameters.values()}
        return [(owner, key, v) for owner, owned in self._layout.items() for key, v in owned.items() if v.name in names]

    def _of_likelihood(self, owner: str | None) -> dict[str, Variable]:
        of_priors = {variable for _, _, variable in self.hyperparameters}
        return {name: variable for name, variable in self._layout[owner].items() if variable not in of_priors}

    @cached_property
    def of_membership(self) -> dict[str, Variable]:
        return self._of_likelihood(None)

    @cached_property
    def by_column(self) -> dict[str, dict[str, Variable]]:
        return {name: self._of_likelihood(name) for name in self.columns}

    @cached_property
    def variables(self) -> list[Variable]:
        return [variable for owned in self._layout.values() for variable in owned.values()]

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return self.variables[-1].span.stop

    @property
    def n_parameters(self) -> int:
        """Those that the likelihood depends on."""
        return self.size - sum(prod(variable.free_shape) for _, _, variable in self.hyperparameters)

    @cached_property
    def coords(self) -> dict[str, tuple[str, ...]]:
        return {dim: v.parameter.levels for v in self.variables for dim in v.dims if dim != "cluster"}

    @cached_property
    def alike(self) -> list[list[Variable]]:
        return group_alike(self.variables)

    def constrain(self, points: np.ndarray, shares_only: bool = False) -> dict[str, np.ndarray]:
        """The parameters at points of shape (draw, size)."""
        return constrain([[v] for v in self.of_membership.values()] if shares_only else self.alike, points)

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

    def carried_over(self, other: "Model", point: np.ndarray) -> np.ndarray:
        """A start for this model: a point of a like one, wherever the parameters mean the same, and 0 elsewhere."""
        start, pairs = np.zeros(self.size), [(other.of_membership, self.of_membership)]
        for name, part in self.columns.items():
            if (part.family.name, part.family.given) == ((was := other.columns[name].family).name, was.given):
                pairs.append((other.by_column[name], self.by_column[name]))
        for old, new in ((before[name], now[name]) for before, now in pairs for name in before.keys() & now.keys()):
            # A shared parameter can start each cluster's own, but not the other way round.
            if old.free_shape == new.free_shape[len(new.free_shape) - len(old.free_shape) :]:
                start[new.span] = np.broadcast_to(old.free(point), new.free_shape).ravel()
        return start

    def parameters_of(self, name: str, values: Values) -> dict[str, np.ndarray]:
        """A column's parameters under its family's names, each with axes draw, cluster and any levels."""
        found = {}
        for key, parameter in self.columns[name].parameters.items():
            if parameter.clusters == "zero":
                found[key] = np.zeros((len(values[self.variables[0].name]), self.k))
            else:
                value = values[self.by_column[name][key].name]
                found[key] = value[:, None].repeat(self.k, 1) if parameter.clusters == "shared" else value
        return found

    def shares_by_row(self, values: Values, design: np.ndarray) -> np.ndarray:
        """(draw, row, cluster): membership before the clustered columns are seen. `design` may differ by draw."""
        own = {name: values[name] for name in self.of_membership}
        flat = design.reshape(prod(design.shape[:-1]), 1, design.shape[-1])
        # Rows go on the last axis meanwhile, since NumPy is slow along a short one.
        odds = np.zeros((len(values[self.variables[0].name]), self.k, design.shape[-2] if self.covariates else 1))
        for statistic, factor in evaluate(_log_odds_by_draw, self.membership, flat, **own):
            if statistic.ndim:
                statistic = statistic.reshape(*design.shape[:-1], -1)
                odds += factor.reshape(*odds.shape[:2], -1) @ statistic.mT
            else:
                odds += statistic * factor[..., None]
        odds -= odds.max(1, keepdims=True)
        np.exp(odds, out=odds)
        odds /= odds.sum(1, keepdims=True)
        return np.broadcast_to(odds.mT, (len(odds), design.shape[-2], self.k))

    @cached_property
    def colours(self) -> np.ndarray:
        """Groups of coordinates that barely interact once every row's cluster is known, as in a graph's colouring.

        One gradient then measures the curvature along all coordinates of a group.
        """
        colours = np.zeros(self.size, np.int64)
        for owned in self._layout.values():
            first = 0
            for name, variable in owned.items():
                span, clusters = variable.span, variable.parameter.clusters
                length = max(variable.free_shape[-1], 1) if variable.free_shape else 1
                # Only stick-breaking makes the entries of a vector independent.
                is_coupled = bool(variable.parameter.levels) or clusters == "zero-sum"
                period = 1 if not is_coupled or (variable.link.n_tied and clusters != "zero-sum") else 3
                period = min(length, 8) if name == SLOPE else period
                colours[span] = first + np.arange(span.stop - span.start) % length % period
                first += period
        return colours


def _rule_out_others(label: Tensor, clusters: Tensor) -> Tensor:
    return pt.switch(pt.eq(label, clusters), 0.0, _RULED_OUT)


def _log_odds_by_draw(membership: Membership, design: Tensor, **parameters: Tensor) -> list[tuple[Any, Any]]:
    one_draw = {name: value[0].type() for name, value in parameters.items()}
    by_draw = {one_draw[name]: value for name, value in parameters.items()}
    return [
        (statistic, vectorize_graph(factor, by_draw)) for statistic, factor in membership.log_odds(design, **one_draw)
    ]
