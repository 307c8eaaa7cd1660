"""Draws that come from PyMC: the prior's, and a user's own."""

from typing import Any

import numpy as np
import xarray as xr

from mixtab.data.dataset import Dataset
from mixtab.errors import DataError
from mixtab.limits import available_cores
from mixtab.model.model import Model
from mixtab.model.pymc_model import draw_from_prior
from mixtab.posterior.draws import Draws
from mixtab.posterior.groups import observed_group, parameter_group, predictive_group
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.quantities import quantities
from mixtab.posterior.relabel import order_by_share, relabel


def prior_tree(model: Model, data: Dataset, draws: int, seed: int) -> xr.DataTree:
    rng = np.random.default_rng(seed)
    values = draw_from_prior(model, draws, rng)
    groups = {
        "prior": parameter_group(quantities(model, data.table, values), 1, range(model.k)),
        "prior_predictive": predictive_group(model, data, values, 1, rng, draws),
        "observed_data": observed_group(model, data.rows()),
    }
    return xr.DataTree.from_dict(groups)


def read_points(model: Model, group: xr.Dataset) -> np.ndarray:
    """(chain, draw, coordinate) from a posterior group."""
    values, shapes = {}, model.constrain(np.zeros((1, model.size)))
    for variable in model.variables:
        shape = shapes[variable.name].shape[1:]
        if variable.name not in group or group[variable.name].shape[2:] != shape:
            raise DataError(
                f"The draws have no {variable.name!r} of shape {shape}. Take them from `to_pymc` of the same "
                "mixture and table, and keep all its variables."
            )
        values[variable.name] = group[variable.name].to_numpy().reshape(-1, *shape)
    return model.unconstrain(values).reshape(group.sizes["chain"], group.sizes["draw"], model.size)


def posterior_from_trace(model: Model, data: Dataset, trace: Any) -> Posterior:
    if "posterior" not in getattr(trace, "children", ()):
        raise DataError("The trace has no posterior group. Pass what pm.sample returned.")
    points, cores = read_points(model, trace["posterior"].to_dataset()), available_cores()
    flat = points.reshape(-1, model.size)
    flat = order_by_share(model, data.table, relabel(model, data.table, flat, flat[-1], cores))
    return Posterior(model, data, Draws("nuts", flat.reshape(points.shape), read_statistics(trace)), 0, cores)


def read_statistics(tree: Any) -> dict[str, np.ndarray]:
    recorded = tree["sample_stats"].data_vars if "sample_stats" in tree.children else {}
    return {
        str(name): array.to_numpy()
        for name, array in recorded.items()
        if array.dims == ("chain", "draw") and array.dtype.kind in "biuf"
    }
