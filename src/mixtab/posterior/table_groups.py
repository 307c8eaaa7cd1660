"""The table, and its replicates, as groups of ArviZ's InferenceData.

Rows are numbered by position and labels are stored as codes, since netCDF takes few of pandas' kinds of index.
"""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import xarray as xr

from mixtab.data.dataset import Dataset
from mixtab.data.encoding import Column
from mixtab.data.table import Table
from mixtab.limits import LAZY_PREDICTIVE_VALUES, LOG_LIKELIHOOD_VALUES, PREDICTIVE_VALUES
from mixtab.model.model import Model
from mixtab.model.simulation import replicate
from mixtab.model.variables import Values
from mixtab.posterior.lazy import lazy_variable

_PREDICTIVE_DRAWS = 100


def subset(n_rows: int, most: int) -> tuple[np.ndarray, dict[str, str]]:
    """The positions of up to `most` rows, and the attribute that says so if they are not all."""
    if n_rows <= most:
        return np.arange(n_rows), {}
    rows = np.sort(np.random.default_rng(0).choice(n_rows, max(most, 1), replace=False))
    return rows, {"subset": f"{len(rows)} of {n_rows} rows, chosen at random; the coordinate has their positions"}


@dataclass(frozen=True, eq=False)
class ColumnAxes:
    """The axes of one column's variable. ArviZ would plot a missing cell as a value, so those rows are left out."""

    column: Column
    has_value: np.ndarray  # for each of the group's rows
    coords: dict[str, np.ndarray]
    dtype: type

    @classmethod
    def of_columns(cls, model: Model, table: Table, positions: np.ndarray | slice = slice(None)) -> list["ColumnAxes"]:
        found, rows, values = [], np.arange(len(table))[positions], model.encoding.with_wild(table).values
        for column in model.encoding.columns:
            cells = values[column.name].reshape(len(table), -1)
            has_value = ~np.isnan(cells).any(1)
            coords = {"row" if has_value.all() else f"{column.key}_row": rows[has_value[positions]]}
            if len(column.modelled) > 1:
                coords[f"{column.key}_level"] = np.array(column.feature_names)
            seen = cells[has_value]
            is_whole = column.family.kind != "continuous" and (seen == seen.round()).all()
            dtype = np.int32 if is_whole and np.abs(seen).max(initial=0) < 2**20 else np.int64 if is_whole else float
            found.append(cls(column, has_value[positions], coords, dtype))
        return found

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.coords.values()))

    @property
    def attrs(self) -> dict[str, str]:
        return {"levels": json.dumps(self.column.levels, ensure_ascii=False)} if self.column.levels else {}

    def take(self, values: np.ndarray) -> np.ndarray:
        """From the column's values in all the group's rows, after any leading axes."""
        if len(self.coords) == 1 and self.column.family.is_vector:
            values = values[..., 0]
        return values.compress(self.has_value, axis=-len(self.coords)).astype(self.dtype)


def _group(axes: list[ColumnAxes], variables: list[xr.Variable], coords: dict[str, np.ndarray]) -> xr.Dataset:
    coords = coords | {dim: values for each in axes for dim, values in each.coords.items()}
    return xr.Dataset({each.column.key: variable for each, variable in zip(axes, variables, strict=True)}, coords)


def observed_group(model: Model, table: Table) -> xr.Dataset:
    axes, values = ColumnAxes.of_columns(model, table), model.encoding.with_wild(table).values
    variables = [xr.Variable(list(each.coords), each.take(values[each.column.name]), each.attrs) for each in axes]
    return _group(axes, variables, {"row": np.arange(len(table))})


def constant_group(model: Model, table: Table) -> xr.Dataset:
    """What the model conditions on."""
    encoding, group = model.encoding, xr.Dataset(coords={"row": np.arange(len(table))})
    inputs = encoding.with_wild(table).inputs
    if model.covariates:  # in their own units, and an indicator for each level but the first
        design = np.hstack([replace(c, centres=0 * c.centres).terms(inputs[c.name]) for c in model.covariates])
        terms = [name for covariate in model.covariates for name in covariate.term_names]
        group["covariates"] = xr.DataArray(design, {"covariate": terms}, ("row", "covariate"))
    if encoding.given:
        values = np.column_stack([inputs[source.name] for source in encoding.given])
        group["given"] = xr.DataArray(values, {"parent": [s.name for s in encoding.given]}, ("row", "parent"))
    for name, source in (("weights", encoding.weights), ("labels", encoding.labels), ("units", encoding.unit)):
        if source:
            group[name] = "row", getattr(table, name)
    for column in encoding.columns:
        if column.family.n_given:
            group[f"{column.key}_given"] = "row", table.values[column.name][:, -1]
    return group


@dataclass(frozen=True, eq=False)
class Replicates:
    """New tables, one for each draw. They come in batches of evenly spread draws, each with a seed of its own."""

    model: Model
    data: Dataset
    values: Values
    chains: int
    seed: int
    batch_draws: int = _PREDICTIVE_DRAWS
    _latest: dict[str, np.ndarray] = field(default_factory=dict)  # ArviZ reads one variable several times over

    @property
    def _per_chain(self) -> int:
        return len(self.values[self.model.variables[0].name]) // self.chains

    @property
    def _width(self) -> int:
        return sum(len(column.sources) for column in self.model.encoding.columns)

    @cached_property
    def _n_batches(self) -> int:
        affordable = max(PREDICTIVE_VALUES // (self._width * len(self.data.places)), _PREDICTIVE_DRAWS // 5)
        return -(-self._per_chain // max(min(self.batch_draws, affordable) // self.chains, 1))

    @cached_property
    def _table(self) -> Table:
        return self.data.rows()

    def _batch(self, number: int, table: Table, only: str | None = None) -> dict[str, np.ndarray]:
        """By chain, draw and row."""
        used = np.arange(self.chains * self._per_chain).reshape(self.chains, -1)[:, number :: self._n_batches]
        values = {name: array[used.ravel()] for name, array in self.values.items()}
        rng = np.random.default_rng([self.seed, 7, number])
        drawn = replicate(self.model, values, table, self.data.table, rng, only)
        return {name: array.reshape(*used.shape, *array.shape[1:]) for name, array in drawn.items()}

    def first_batch(self) -> xr.Dataset:
        draws = np.arange(self._per_chain)[:: self._n_batches]
        rows, attrs = subset(len(self._table), PREDICTIVE_VALUES // (self._width * self.chains * len(draws)))
        axes, drawn = ColumnAxes.of_columns(self.model, self._table, rows), self._batch(0, self._table.take(rows))
        variables = [xr.Variable(["chain", "draw", *a.coords], a.take(drawn[a.column.name]), a.attrs) for a in axes]
        coords = {"chain": np.arange(self.chains), "draw": draws, "row": rows}
        return _group(axes, variables, coords).assign_attrs(attrs)

    def group(self) -> xr.Dataset:
        """Every draw, as LOO-PIT needs, with each column drawn only when it is read; or less, for a large table."""
        size = self.chains * self._per_chain * len(self._table)
        if self._n_batches == 1 or size > LOG_LIKELIHOOD_VALUES or size * self._width > LAZY_PREDICTIVE_VALUES:
            return self.first_batch()
        axes, sample = ColumnAxes.of_columns(self.model, self._table), (self.chains, self._per_chain)
        variables = [
            lazy_variable(["chain", "draw", *a.coords], (*sample, *a.shape), a.dtype, partial(self._column, a), a.attrs)
            for a in axes
        ]
        lengths = zip(("chain", "draw", "row"), (*sample, len(self._table)), strict=True)
        return _group(axes, variables, {dim: np.arange(length) for dim, length in lengths})

    def _column(self, axes: ColumnAxes) -> np.ndarray:
        name = axes.column.name
        if (found := self._latest.get(name)) is None:
            found = np.empty((self.chains, self._per_chain, *axes.shape), axes.dtype)
            for number in range(self._n_batches):
                found[:, number :: self._n_batches] = axes.take(self._batch(number, self._table, name)[name])
            self._latest.clear()
            self._latest[name] = found
        return found
