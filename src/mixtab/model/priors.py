"""Draws from a model's priors, and their log-densities."""

from typing import Any

import numpy as np

from mixtab.families.links import Increasing
from mixtab.families.priors import UNCOMPILED, prior_log_density
from mixtab.model.model import Model
from mixtab.model.variables import Values, Variable
from mixtab.native.tracing import evaluate

_REDRAWS = 20


def prior_arguments(variable: Variable, shape: tuple[int, ...], hyperparameters: dict[str, Any]) -> dict[str, Any]:
    """What the PyMC distribution takes for a variable of this shape."""
    arguments = variable.parameter.prior.arrays | hyperparameters
    return {"a": arguments["a"] * np.ones(shape[-1:])} if variable.parameter.prior.name == "Dirichlet" else arguments


def _by_draw(variable: Variable, values: Values) -> dict[str, np.ndarray]:
    """Its hyperparameters, with axes that line up with its own."""
    found = {key: values[name] for key, name in variable.hyperparameters.items()}
    return {key: np.expand_dims(a, tuple(range(1, len(variable.dims) + 2 - a.ndim))) for key, a in found.items()}


def draw_from_prior(model: Model, draws: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Unlike PyMC's own draws, these respect the floors and the order of cutpoints, as the posterior does."""
    import pymc as pm

    values = {name: start.repeat(draws, 0) for name, start in model.constrain(np.zeros((1, model.size))).items()}
    for variable in model.variables:
        if 0 in variable.free_shape:
            continue
        parameter, drawn = variable.parameter, values[variable.name]
        arguments = prior_arguments(variable, drawn.shape, _by_draw(variable, values))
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


def log_prior(variable: Variable, values: Values) -> np.ndarray:
    """By draw: the log-density of all the variable's entries, in their own units."""
    prior, value = variable.parameter.prior, values[variable.name]
    found = evaluate(prior_log_density, prior.name, value, **prior.arrays | _by_draw(variable, values))
    return np.reshape(found, (len(value), -1)).sum(1)
