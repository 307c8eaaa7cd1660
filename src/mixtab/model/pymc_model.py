"""The mixture as an ordinary PyMC model. docs/pymc.md shows how to build on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakSet

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from mixtab.data.dataset import Dataset
from mixtab.data.encoding import Encoding
from mixtab.data.frames import as_frame, locate_columns
from mixtab.data.sources import Unknown
from mixtab.data.table import Table
from mixtab.data.weights import read_weights, scale_weights
from mixtab.families.links import Link
from mixtab.model.model import Model
from mixtab.model.priors import prior_arguments
from mixtab.model.scores import Array, Arrays
from mixtab.model.simulation import replicate
from mixtab.model.symbolic import SymbolicScores
from mixtab.model.variables import Variable

OBSERVED, LOG_JOINT = "rows", "log_joint"
_WEIGHT, _LABEL, _FIRST_ROW = "row_weight", "known_cluster", "first_row_of_unit"
_OUT_OF_RANGE = 600

LIVE_MODELS: WeakSet["MixtureModel"] = WeakSet()  # so that `from_trace` can find the one that a trace came from


class MixtureModel(pm.Model):
    """A PyMC model whose table is data, with NaN for missing cells.

    `model["log_joint"]` has each row's log-probability of each cluster together with its cells, and
    `model["membership"]` its probability of each cluster given its cells. Neither is recorded in a trace.
    """

    mixture: Model

    def data_for(self, df: Any, *, unknown: Unknown = "error", absent: Unknown = "error") -> dict[str, np.ndarray]:
        """Another table as the arrays that `pm.set_data` takes. The priors stay those of the first.

        Parameters
        ----------
        df : table
            With any number of rows, and any cells missing.
        unknown, absent : {"error", "missing"}
            How to treat a level that the first table did not have, and a column that `df` lacks.

        Examples
        --------
        >>> pm.set_data(model.data_for(new_rows), model=model)  # doctest: +SKIP
        """
        return _Names.of(self.mixture.encoding).arrays(self.read(df, unknown, absent))

    def read(self, df: Any, unknown: Unknown = "error", absent: Unknown = "error") -> Table:
        encoding, frame = self.mixture.encoding, as_frame(df)
        table = encoding.read(frame, unknown, absent)
        if encoding.weights and (found := locate_columns(frame, [encoding.weights.name], allow_absent=True)):
            weights = read_weights(encoding.weights, found[encoding.weights.name])
            counted = table.starts_unit & (table.observed | bool(encoding.unit))
            table = replace(table, weights=scale_weights(weights, encoding.weights_are, counted))
        return table

    def holds(self, table: Table) -> bool:
        """Whether its data are at present those of this table."""
        arrays = _Names.of(self.mixture.encoding).arrays(table)
        return all(np.array_equal(self[name].get_value(), array, equal_nan=True) for name, array in arrays.items())

    def set_data(self, name: str, values: Any, coords: dict | None = None) -> None:
        """As in PyMC, but NaN is allowed: it would turn that into a masked array, which data cannot hold."""
        if name not in _Names.of(self.mixture.encoding).all:
            super().set_data(name, values, coords)
            return
        values = np.array(values, self[name].dtype)
        super().set_data(name, np.nan_to_num(values), coords)
        self[name].set_value(values)


@dataclass(frozen=True)
class _Rows:
    """A table of tensors."""

    values: Arrays
    weights: Array
    labels: Array
    inputs: Arrays
    wild: Arrays
    first_row: Array | None  # for each row, that of its unit

    @property
    def starts_unit(self) -> Array:
        positions = pt.arange(self.weights.shape[0])
        return pt.ones_like(positions, dtype="bool") if self.first_row is None else pt.eq(self.first_row, positions)


@dataclass(frozen=True)
class _Names:
    """What each array of a table is called in the PyMC model."""

    values: dict[str, str]
    inputs: dict[str, str]
    wild: dict[str, str]
    roles: tuple[str, ...]

    @classmethod
    def of(cls, encoding: Encoding) -> "_Names":
        def named(names: Any, suffix: str) -> dict[str, str]:
            return {name: f"{re.sub('/|::', '_', name).strip(':')}_{suffix}" for name in names}

        roles = {_WEIGHT: encoding.weights, _LABEL: encoding.labels, _FIRST_ROW: encoding.unit}
        return cls(
            {column.name: f"{column.key}_data" for column in encoding.columns},
            named(encoding.inputs, "input"),
            named(encoding.fences, "wild"),
            tuple(name for name, is_used in roles.items() if is_used),
        )

    @property
    def all(self) -> list[str]:
        return [*self.values.values(), *self.inputs.values(), *self.wild.values(), *self.roles]

    def arrays(self, table: Table) -> dict[str, np.ndarray]:
        found = {_WEIGHT: table.weights, _LABEL: table.labels, _FIRST_ROW: table.first_rows[table.unit_of_row]}
        for names, arrays in ((self.values, table.values), (self.inputs, table.inputs), (self.wild, table.wild)):
            found |= {name: arrays[column] for column, name in names.items()}
        return {name: found[name] for name in self.all}

    def fields(self, arrays: Arrays, xp: Any) -> tuple:
        """The fields of a `Table`, in their order."""
        values, inputs, wild = (
            {column: arrays[name] for column, name in names.items()} for names in (self.values, self.inputs, self.wild)
        )
        ones = xp.ones(next(iter(values.values())).shape[:1])
        weights, labels = arrays.get(_WEIGHT, ones), arrays.get(_LABEL, np.nan * ones)
        return values, weights, labels, inputs, wild, arrays.get(_FIRST_ROW)


class _LinkTransform(Transform):
    """Makes PyMC sample in the same unconstrained space as the compiled density, whatever the columns' units."""

    name = "free"

    def __init__(self, link: Link) -> None:
        self.link, self.ndim_supp = link, int(link.is_vector)
        self.constants = {name: pt.constant(value) for name, value in link.constants.items()}

    def forward(self, value: TensorVariable, *_: Any) -> TensorVariable:
        # PyMC starts from the prior's centre, which can be below a floor or have its cutpoints tied.
        free = self.link.unconstrain(value, **self.constants)
        return pt.switch(pt.abs(free) < _OUT_OF_RANGE, free, 0.0)

    def backward(self, value: TensorVariable, *_: Any) -> TensorVariable:
        return self.link.constrain(value, **self.constants)[0]

    def log_jac_det(self, value: TensorVariable, *_: Any) -> TensorVariable:
        return self.link.constrain(value, **self.constants)[1]


def build_pymc_model(model: Model, data: Dataset, missing_parents: bool = False) -> MixtureModel:
    table, columns, names = data.rows(), model.encoding.columns, _Names.of(model.encoding)
    cells = [f"{c.name}[{j}]" if c.family.is_vector else c.name for c in columns for j in range(len(c.sources))]
    start = model.constrain(np.zeros((1, model.size)))
    with MixtureModel(coords={"cluster": range(model.k), "cell": cells, **model.coords}) as built:
        built.mixture = model
        built.add_coord("row", length=len(table))  # without values, so that new data need no new coordinates
        arrays = {name: _declare_data(built, name, array) for name, array in names.arrays(table).items()}
        values = {v.name: _declare(built, v, start[v.name][0]) for v in model.variables}
        rows = _Rows(*names.fields(arrays, pt))
        if "share" not in values:
            _declare_shares(model, rows, values)

        log_joint = _log_joint(model, rows, values, prune=not missing_parents)
        for name, tensor in ((LOG_JOINT, log_joint), ("membership", pt.special.softmax(log_joint, axis=1))):
            tensor.name = name
            built.add_named_variable(tensor, dims=("row", "cluster"))

        cores = [f"({','.join(f'd{i}_{j}' for j in range(v.ndim))})" for i, v in enumerate(values.values())]
        cores += [f"(c{i})" if array.ndim == 2 else "()" for i, array in enumerate(arrays.values())]
        pm.CustomDist(
            OBSERVED,
            *values.values(),
            *arrays.values(),
            logp=partial(_log_density, model, not missing_parents),
            random=partial(_random, model, data.table),
            signature=f"{','.join(cores)}->({len(cells)})",
            observed=pt.concatenate([v if v.ndim == 2 else v[:, None] for v in rows.values.values()], axis=1),
            dims=("row", "cell"),
        )
    LIVE_MODELS.add(built)
    return built


def _declare_data(built: MixtureModel, name: str, array: np.ndarray) -> TensorVariable:
    dims = ("row", f"{name}_cell")[: array.ndim]
    if array.ndim == 2:
        built.add_coord(dims[1], range(array.shape[1]))
    tensor = pm.Data(name, np.zeros_like(array), dims=dims, shape=(None, *array.shape[1:]))
    built.set_data(name, array)
    return tensor


def _declare(built: MixtureModel, variable: Variable, start: np.ndarray) -> TensorVariable:
    if 0 in variable.free_shape:  # with one cluster, shares and contrasts are fixed
        return pm.Deterministic(variable.name, pt.constant(start).copy(), dims=variable.dims)
    arguments = prior_arguments(variable, start.shape, {k: built[name] for k, name in variable.hyperparameters.items()})
    distribution, transform = getattr(pm, variable.parameter.prior.name), _LinkTransform(variable.link)
    return distribution(variable.name, **arguments, dims=variable.dims, default_transform=transform)


def _declare_shares(model: Model, rows: _Rows, values: Arrays) -> None:
    """Where shares differ by row, `share` is their average."""
    scores, weights = SymbolicScores(rows.starts_unit, model.k), rows.weights * rows.starts_unit
    model.add_membership(scores, replace(rows, labels=np.nan * rows.labels), values)
    pm.Deterministic("share", weights @ pt.exp(scores.by_row) / weights.sum(), dims="cluster")
    own = {name: values[name] for name in model.of_membership}
    for name, value in model.membership.reported(model.covariate_scales, **own).items():
        pm.Deterministic(name, value, dims=("covariate", "cluster"))


def _log_joint(model: Model, rows: _Rows, values: Arrays, prune: bool) -> TensorVariable:
    """(row, cluster). Each row of a unit has the whole unit's."""
    scores = SymbolicScores(rows.starts_unit, model.k, prune)
    model.add_scores(scores, rows, values)
    if rows.first_row is None:
        return scores.by_row
    return pt.zeros_like(scores.by_row)[rows.first_row].inc(scores.by_row)[rows.first_row]


def _by_name(model: Model, inputs: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters, which PyMC pads with an axis for the rows, and the data."""
    values = {v.name: p[(0,) * (p.ndim - len(v.dims))] for v, p in zip(model.variables, inputs, strict=False)}
    return values, dict(zip(_Names.of(model.encoding).all, inputs[len(values) :], strict=True))


def _log_density(model: Model, prune: bool, observed: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
    """By row. A unit's stands in its first row."""
    (values, arrays), cells, start = _by_name(model, inputs), {}, 0
    for column in model.encoding.columns:
        width = len(column.sources)
        cells[column.name] = observed[:, start : start + width] if column.family.is_vector else observed[:, start]
        start += width
    rows = replace(_Rows(*_Names.of(model.encoding).fields(arrays, pt)), values=cells)
    return rows.weights * rows.starts_unit * pt.logsumexp(_log_joint(model, rows, values, prune), axis=1)


def _random(model: Model, fitted: Table, *inputs: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
    values, arrays = _by_name(model, inputs)
    table = Table(*_Names.of(model.encoding).fields(arrays, np))
    drawn = replicate(model, {name: array[None] for name, array in values.items()}, table, fitted, rng)
    return np.column_stack([array[0] for array in drawn.values()])
