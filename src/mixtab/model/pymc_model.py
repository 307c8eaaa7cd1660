"""The mixture as an ordinary PyMC model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from mixtab.data.table import Table, is_missing
from mixtab.families.links import Increasing, Link
from mixtab.families.priors import UNCOMPILED
from mixtab.model.simulation import complete_like, replicate
from mixtab.model.space import COEFFICIENT, Space, Variable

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


def build_pymc_model(space: Space) -> pm.Model:
    table, columns = space.problem.rows(), space.encoding.columns
    observed = np.column_stack([_filled(space, column, table) for column in columns])
    cells = [f"{c.name}[{j}]" if c.family.is_vector else c.name for c in columns for j in range(len(c.sources))]
    coords = {"cluster": range(space.k), "row": range(len(table)), "cell": cells, **space.coords}
    start = space.constrain(np.zeros((1, space.size)))
    with pm.Model(coords=coords) as model:
        variables = [_declare(variable, start[variable.name][0]) for variable in space.variables]
        if space.coefficient:
            log_shares = _log_shares(space, table, {variable.name: variable for variable in variables})
            pm.Deterministic("share", table.weights @ pt.exp(log_shares) / table.weights.sum(), dims="cluster")
            units = space.problem.covariate_scales[1][:, None]
            pm.Deterministic("coefficient", model[COEFFICIENT] / units, dims=("covariate", "cluster"))
        inputs = ",".join(f"({','.join(f'd{i}_{j}' for j in range(v.ndim))})" for i, v in enumerate(variables))
        pm.CustomDist(
            OBSERVED,
            *variables,
            logp=lambda value, *parameters: _log_density(space, table, value, parameters),
            random=lambda *parameters, rng, size: _random(space, table, parameters, rng),
            signature=f"{inputs}->({observed.shape[1]})",
            observed=observed,
            dims=("row", "cell"),
        )
    return model


def draw_from_prior(space: Space, draws: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Unlike PyMC's own draws, these respect the floors and the order of cutpoints, as the posterior does."""
    values = {name: start.repeat(draws, 0) for name, start in space.constrain(np.zeros((1, space.size))).items()}
    for variable in space.variables:
        if 0 in variable.free_shape:
            continue
        parameter, drawn = variable.parameter, values[variable.name]
        arguments = _prior_arguments(variable, drawn.shape[-1])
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


def _prior_arguments(variable: Variable, last_axis: int) -> dict[str, np.ndarray]:
    prior = variable.parameter.prior
    return {"a": prior.arrays["a"] * np.ones(last_axis)} if prior.name == "Dirichlet" else prior.arrays


def _declare(variable: Variable, start: np.ndarray) -> TensorVariable:
    if 0 in variable.free_shape:  # with one cluster, shares and contrasts are fixed
        return pm.Deterministic(variable.name, pt.constant(start).copy(), dims=variable.dims)
    prior, arguments = variable.parameter.prior, _prior_arguments(variable, start.shape[-1])
    transform = _LinkTransform(variable.link)
    return getattr(pm, prior.name)(variable.name, **arguments, dims=variable.dims, default_transform=transform)


def _filled(space: Space, column: Any, table: Table) -> np.ndarray:
    """PyMC would impute NaN, so missing cells hold a valid value that the density never counts."""
    values = table.values[column.name]
    if column.family.is_vector:
        return np.nan_to_num(complete_like(space, column, values, np.random.default_rng(0)))
    return np.where(np.isnan(values), values[~np.isnan(values)][0], values)


def _log_shares(space: Space, table: Table, values: dict[str, TensorVariable]) -> TensorVariable:
    logits = pt.log(values[space.baseline.name])[None]
    if not space.coefficient:
        return logits
    logits = logits + space.problem.standardise(table.design) @ values[COEFFICIENT]
    return logits - pt.logsumexp(logits, axis=1, keepdims=True)


def _by_name(space: Space, parameters: Sequence[Any]) -> dict[str, Any]:
    """PyMC pads every parameter with an axis for the rows."""
    return {v.name: p[(0,) * (p.ndim - len(v.dims))] for v, p in zip(space.variables, parameters, strict=True)}


def _log_density(space: Space, table: Table, observed: TensorVariable, parameters: Sequence[Any]) -> TensorVariable:
    values, start = _by_name(space, parameters), 0
    score = _log_shares(space, table, values)
    for column in space.encoding.columns:
        cells, missing = observed[:, start : start + len(column.sources)], is_missing(table.values[column.name])
        start += len(column.sources)
        if column.family.is_vector:
            cells = pt.switch(np.isnan(table.values[column.name]) & ~missing[:, None], np.nan, cells)[:, None, :]
        else:
            cells = pt.specify_broadcastable(cells, 1)
        arguments = {name: values[variable.name] for name, variable in space.by_column[column.name].items()}
        constants = {name: pt.constant(value) for name, value in space.problem.scaled[column.name][1].items()}
        density = column.family.log_density(cells, **arguments, **constants)
        score = score + (pt.switch(missing[:, None], 0.0, density) if missing.any() else density)
    if space.encoding.labels:
        possible = np.isnan(table.labels)[:, None] | (table.labels[:, None] == np.arange(space.k))
        score = score + np.where(possible, 0.0, -1e30)
    return table.weights * pt.logsumexp(score, axis=1)


def _random(space: Space, table: Table, parameters: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    values = {name: array[None] for name, array in _by_name(space, parameters).items()}
    return np.column_stack([drawn[0] for drawn in replicate(space, values, table, rng).values()])
