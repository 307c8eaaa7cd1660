"""A posterior as the groups of ArviZ's InferenceData.

Rows are numbered by position and labels are stored as codes, since netCDF takes few of pandas' kinds of index.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from mixtab.data.dataset import Dataset
from mixtab.data.table import Table
from mixtab.engine.density import predict
from mixtab.engine.shard import Prediction
from mixtab.limits import LOG_LIKELIHOOD_VALUES, PREDICTIVE_VALUES
from mixtab.model.model import Model
from mixtab.model.pymc_model import OBSERVED
from mixtab.model.simulation import replicate
from mixtab.model.variables import Values
from mixtab.posterior.draws import draws_for_rows, evenly
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.quantities import Quantity

_PREDICTIVE_DRAWS = 100


def cluster_coordinate(names: Sequence) -> list:
    return list(names) if all(isinstance(name, int | np.integer) for name in names) else [str(name) for name in names]


def _sample_coordinates(chains: int, draws: Sequence[int] | np.ndarray) -> dict[str, np.ndarray]:
    return {"chain": np.arange(chains), "draw": np.asarray(draws)}


def parameter_group(found: list[Quantity], chains: int, names: Sequence) -> xr.Dataset:
    coords: dict = _sample_coordinates(chains, range(len(found[0].values) // chains)) | {
        "cluster": cluster_coordinate(names)
    }
    coords |= {dim: list(q.levels) for q in found for dim in q.dims if dim != "cluster"}
    variables = {}
    for q in found:
        attrs = {"level": q.levels[0]} if q.levels and q.dims == ("cluster",) else {}
        variables[q.name] = (("chain", "draw", *q.dims), q.values.reshape(chains, -1, *q.values.shape[1:]), attrs)
    return xr.Dataset(variables, coords)


def sample_stats_group(posterior: Posterior) -> xr.Dataset:
    chains, draws, _ = posterior.draws.points.shape
    variables = {name: (("chain", "draw"), values) for name, values in posterior.draws.statistics.items()}
    return xr.Dataset(variables, _sample_coordinates(chains, range(draws)))


def _subset(n_rows: int, most: int) -> tuple[np.ndarray, dict[str, str]]:
    if n_rows <= most:
        return np.arange(n_rows), {}
    rows = np.sort(np.random.default_rng(0).choice(n_rows, max(most, 1), replace=False))
    return rows, {"subset": f"{len(rows)} of {n_rows} rows, chosen at random; the coordinate `row` has their positions"}


def log_likelihood_group(posterior: Posterior) -> xr.Dataset:
    data, (chains, draws, _) = posterior.data, posterior.draws.points.shape
    most = min(LOG_LIKELIHOOD_VALUES // (chains * draws), max(len(data.places), 1))
    rows, attrs = _subset(len(data.places), most)
    values = np.empty((chains * draws, len(rows)))

    def keep(prediction: Prediction, part: slice) -> None:
        values[:, part] = prediction.log_likelihood

    table = data.rows(rows)
    predict(posterior.model, table, posterior.draws.flat, keep, posterior.cores)
    # ArviZ's LOO raises on a constant, which is what a row with every cell missing has.
    values[:, ~table.observed] = 1e-13 * posterior.rng(5).random((len(values), 1))
    if posterior.model.encoding.weights:
        attrs["weights"] = "each row counts once here; fit.waic() and fit.loo() apply the weights"
    variable = (("chain", "draw", "row"), values.reshape(chains, draws, -1))
    return xr.Dataset({OBSERVED: variable}, _sample_coordinates(chains, range(draws)) | {"row": rows}, attrs)


def _table_group(model: Model, values: Values, leading: dict[str, np.ndarray]) -> xr.Dataset:
    group = xr.Dataset(coords=leading)
    variables = {}
    for column in model.encoding.columns:
        array, dims = values[column.name], list(leading)
        if len(column.modelled) > 1:
            dims.append(f"{column.key}_level")
            group.coords[dims[-1]] = list(column.feature_names)
        elif column.family.is_vector:
            array = array[..., 0]
        if column.family.kind != "continuous" and np.abs(array).max() < 2**31:  # False for NaN
            array = array.astype(np.int32)
        attrs = {"levels": json.dumps(column.levels, ensure_ascii=False)} if column.levels else {}
        variables[column.key] = (dims, array.reshape([group.sizes[dim] for dim in dims]), attrs)
    return group.assign(variables)


def observed_group(model: Model, table: Table) -> xr.Dataset:
    return _table_group(model, model.encoding.with_wild(table).values, {"row": np.arange(len(table))})


def constant_group(model: Model, table: Table) -> xr.Dataset:
    """What the model conditions on."""
    encoding, group = model.encoding, xr.Dataset(coords={"row": np.arange(len(table))})
    if encoding.covariates:
        group["covariates"] = xr.DataArray(
            _design(model, table), {"covariate": list(model.coords["covariate"])}, ("row", "covariate")
        )
    for name, source in (("weights", encoding.weights), ("labels", encoding.labels)):
        if source:
            group[name] = "row", getattr(table, name)
    for column in encoding.columns:
        if column.family.n_given:
            group[f"{column.key}_given"] = "row", table.values[column.name][:, -1]
    return group


def _design(model: Model, table: Table) -> np.ndarray:
    """The covariates in their own units, and an indicator for each level but the first."""
    inputs = model.encoding.with_wild(table).inputs
    return np.hstack([replace(c, centres=0 * c.centres).terms(inputs[c.name]) for c in model.covariates])


def predictive_group(
    model: Model,
    data: Dataset,
    values: Values,
    chains: int,
    rng: np.random.Generator,
    most_draws: int = _PREDICTIVE_DRAWS,
) -> xr.Dataset:
    per_chain = len(values[model.variables[0].name]) // chains
    width = sum(len(column.sources) for column in model.encoding.columns)
    affordable = max(PREDICTIVE_VALUES // (width * len(data.places)), _PREDICTIVE_DRAWS // 5)
    draws = evenly(per_chain, max(min(most_draws, affordable) // chains, 1))
    rows, attrs = _subset(len(data.places), PREDICTIVE_VALUES // (width * chains * len(draws)))
    used = (np.arange(chains)[:, None] * per_chain + draws).ravel()
    drawn = replicate(model, {name: array[used] for name, array in values.items()}, data.rows(rows), data.table, rng)
    return _table_group(model, drawn, _sample_coordinates(chains, draws) | {"row": rows}).assign_attrs(attrs)


def membership_group(posterior: Posterior, names: Sequence) -> xr.Dataset:
    data = posterior.data
    probability = posterior.membership[data.places]
    return xr.Dataset(
        {"probability": (("row", "cluster"), probability), "assigned": ("row", probability.argmax(1))},
        {"row": np.arange(len(probability)), "cluster": cluster_coordinate(names)},
        {"draws": len(draws_for_rows(len(posterior.draws.flat), len(data.distinct)))},
    )
