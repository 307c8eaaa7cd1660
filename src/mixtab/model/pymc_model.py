"""The mixture as an ordinary PyMC model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from mixtab.data.dataset import Dataset
from mixtab.data.table import Table
from mixtab.families.links import Increasing, Link
from mixtab.families.priors import UNCOMPILED
from mixtab.model.model import Model
from mixtab.model.simulation import replicate, with_totals
from mixtab.model.symbolic import SymbolicScores
from mixtab.model.variables import Variable

OBSERVED = "rows"
_REDRAWS = 20
_OUT_OF_RANGE = 600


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


def build_pymc_model(model: Model, data: Dataset) -> pm.Model:
    table, columns = data.rows(), model.encoding.columns
    like = with_totals(model, table, data.table, np.random.default_rng(0))
    observed = np.column_stack([_filled(like[column.name]) for column in columns])
    cells = [f"{c.name}[{j}]" if c.family.is_vector else c.name for c in columns for j in range(len(c.sources))]
    coords = {"cluster": range(model.k), "row": range(len(table)), "cell": cells, **model.coords}
    start = model.constrain(np.zeros((1, model.size)))
    with pm.Model(coords=coords) as built:
        variables = [_declare(variable, start[variable.name][0]) for variable in model.variables]
        if model.covariates:
            scores = SymbolicScores(np.ones(len(table), bool), model.k)
            unlabelled = replace(table, labels=np.full(len(table), np.nan), units=None)
            model.add_membership(scores, unlabelled, {variable.name: variable for variable in variables})
            weights = table.unit_weights
            pm.Deterministic("share", weights @ pt.exp(scores.by_row) / weights.sum(), dims="cluster")
            own = {name: built[name] for name in model.of_membership}
            for name, value in model.membership.reported(model.covariate_scales, **own).items():
                pm.Deterministic(name, value, dims=("covariate", "cluster"))
        inputs = ",".join(f"({','.join(f'd{i}_{j}' for j in range(v.ndim))})" for i, v in enumerate(variables))
        pm.CustomDist(
            OBSERVED,
            *variables,
            logp=lambda value, *parameters: _log_density(model, table, value, parameters),
            random=lambda *parameters, rng, size: _random(model, table, data.table, parameters, rng),
            signature=f"{inputs}->({observed.shape[1]})",
            observed=observed,
            dims=("row", "cell"),
        )
    return built


def draw_from_prior(model: Model, draws: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Unlike PyMC's own draws, these respect the floors and the order of cutpoints, as the posterior does."""
    values = {name: start.repeat(draws, 0) for name, start in model.constrain(np.zeros((1, model.size))).items()}
    for variable in model.variables:
        if 0 in variable.free_shape:
            continue
        parameter, drawn = variable.parameter, values[variable.name]
        arguments = _prior_arguments(variable, drawn.shape[-1:])
        if parameter.prior.name == "ZeroSumNormal":  # PyMC would take seconds to compile it
            drawn[:] = rng.normal(0, arguments.get("sigma", 1), drawn.shape)
            drawn -= drawn.mean(-1, keepdims=True)
            continue
        distribution = getattr(pm, parameter.prior.name).dist(**arguments, shape=drawn.shape)
        outside = np.ones(drawn.shape, bool)
        for _ in range(_REDRAWS):
            drawn[outside] = pm.draw(distribution, random_seed=rng, mode=UNCOMPILED)[outside]
            if not (outside := (drawn < parameter.floor) | (drawn > parameter.ceiling)).any():
                break
        np.clip(drawn, parameter.floor, parameter.ceiling, out=drawn)
        if isinstance(variable.link, Increasing):
            drawn.sort()
    return values


def _prior_arguments(variable: Variable, last_axis: tuple[int, ...]) -> dict[str, np.ndarray]:
    prior = variable.parameter.prior
    return {"a": prior.arrays["a"] * np.ones(last_axis)} if prior.name == "Dirichlet" else prior.arrays


def _declare(variable: Variable, start: np.ndarray) -> TensorVariable:
    if 0 in variable.free_shape:  # with one cluster, shares and contrasts are fixed
        return pm.Deterministic(variable.name, pt.constant(start).copy(), dims=variable.dims)
    prior, arguments = variable.parameter.prior, _prior_arguments(variable, start.shape[-1:])
    transform = _LinkTransform(variable.link)
    return getattr(pm, prior.name)(variable.name, **arguments, dims=variable.dims, default_transform=transform)


def _filled(values: np.ndarray) -> np.ndarray:
    """PyMC would impute NaN, so missing cells hold a value that the density never counts."""
    return np.nan_to_num(values, nan=0.0 if values.ndim == 2 else values[~np.isnan(values)][0])


def _by_name(model: Model, parameters: Sequence[Any]) -> dict[str, Any]:
    """PyMC pads every parameter with an axis for the rows."""
    return {v.name: p[(0,) * (p.ndim - len(v.dims))] for v, p in zip(model.variables, parameters, strict=True)}


def _log_density(model: Model, table: Table, observed: TensorVariable, parameters: Sequence[Any]) -> TensorVariable:
    values, start = {}, 0
    for column in model.encoding.columns:
        cells = observed[:, start : start + len(column.sources)] if column.family.is_vector else observed[:, start]
        values[column.name] = pt.switch(np.isnan(table.values[column.name]), np.nan, cells)
        start += len(column.sources)
    scores = SymbolicScores(table.starts_unit, model.k)
    model.add_scores(scores, replace(table, values=values), _by_name(model, parameters))
    by_unit = scores.by_row
    if table.units is not None:  # a unit's density stands in its first row
        by_unit = pt.zeros_like(by_unit)[table.first_rows[table.unit_of_row]].inc(by_unit)
    return table.unit_weights * pt.logsumexp(by_unit, axis=1)


def _random(
    model: Model, table: Table, fitted: Table, parameters: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    values = {name: array[None] for name, array in _by_name(model, parameters).items()}
    return np.column_stack([drawn[0] for drawn in replicate(model, values, table, fitted, rng).values()])
