"""Draws that come from PyMC: the prior's, and a user's own."""

import gc
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from mixtab.data.dataset import Dataset
from mixtab.errors import DataError, SchemaError
from mixtab.limits import available_cores
from mixtab.model.model import Model
from mixtab.model.priors import draw_from_prior
from mixtab.posterior.draws import Draws, evenly
from mixtab.posterior.extended import ExtendedPosterior, WithOutcomes
from mixtab.posterior.groups import parameter_group
from mixtab.posterior.history import History
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.quantities import quantities
from mixtab.posterior.relabel import by_falling_share, match_clusters, matching_orders
from mixtab.posterior.table_groups import Replicates, observed_group

if TYPE_CHECKING:
    import pymc as pm

    from mixtab.model.pymc_model import MixtureModel
    from mixtab.posterior.outcomes import Outcomes

_MATCHED_VALUES = 12_000_000  # draws x rows x clusters
_OF_NUTS = {"diverging", "energy", "step_size", "n_steps"}


def prior_tree(model: Model, data: Dataset, draws: int, seed: int) -> xr.DataTree:
    values = draw_from_prior(model, draws, np.random.default_rng(seed))
    groups = {
        "prior": parameter_group(quantities(model, data.table, values), 1, range(model.k)),
        "prior_predictive": Replicates(model, data, values, 1, seed, draws).first_batch(),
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


def posterior_from_trace(
    model: Model, data: Dataset, frame: pd.DataFrame, trace: Any, sampled: "pm.Model | None" = None
) -> Posterior:
    from mixtab.model.pymc_model import MixtureModel
    from mixtab.posterior.outcomes import Outcomes, outcome_terms

    if "posterior" not in getattr(trace, "children", ()):
        raise DataError("The trace has no posterior group. Pass what pm.sample returned.")
    if sampled is not None and not isinstance(sampled, MixtureModel):
        raise SchemaError("model= must be the model that `to_pymc` returned, with your additions.")
    sampled, outcomes = sampled or _model_behind(model, frame, trace), None
    if sampled is not None:  # after pm.set_data, its priors and levels are not those of this table
        model = sampled.mixture
        data = Dataset.of(sampled.read(frame), model.encoding.weights_are, data.design)
    group, statistics, cores = trace["posterior"].to_dataset(), read_statistics(trace), available_cores()
    points = read_points(model, group)
    flat, added = points.reshape(-1, model.size), added_variables(model, data, group)
    if sampled is not None and outcome_terms(sampled):
        if not sampled.holds(data.rows()):
            raise DataError(
                "The PyMC model now holds other rows than this table. Put back those that you sampled with, by "
                "pm.set_data(model.data_for(df)), and their outcomes."
            )
        data = replace(data, distinct=data.rows(), places=np.arange(len(data.places)))  # like rows differ in outcomes
        outcomes = Outcomes(sampled, model, data.distinct, group)
    orders = _orders(model, data, flat, outcomes, cores)
    method = "nuts" if len(points) > 1 or _OF_NUTS & set(statistics) else "advi"  # an approximation gives one chain
    draws = Draws(method, model.permute(flat, orders).reshape(points.shape), statistics)
    if not outcomes and not added:
        return Posterior(model, data, draws, 0, cores)
    with_outcomes = None
    if outcomes:
        draws = replace(draws, history=History(max_log_likelihood=np.nan))  # only PyMC could climb to it
        with_outcomes = WithOutcomes(np.zeros((len(data.places), model.k)), np.empty((len(flat), len(data.places))))
        for draw, (log_likelihood, membership) in enumerate(outcomes.by_draw(flat, cores)):
            with_outcomes.log_likelihood[draw] = log_likelihood
            with_outcomes.membership[:] += membership[:, orders[draw]] / len(flat)
    old = xr.DataArray(orders.reshape(*points.shape[:2], -1), dims=("chain", "draw", "cluster"))
    relabelled = {name: a.isel(cluster=old).transpose(*a.dims) for name, a in added.items() if "cluster" in a.dims}
    return ExtendedPosterior(model, data, draws, 0, cores, added=added.assign(relabelled), with_outcomes=with_outcomes)


def added_variables(model: Model, data: Dataset, group: xr.Dataset) -> xr.Dataset:
    """Those of a posterior group that are the user's own."""
    own = {q.name for q in quantities(model, data.table, model.constrain(np.zeros((1, model.size))))}
    added = group[[name for name in group.data_vars if name not in own and not str(name).endswith("__")]]
    return added.drop_vars(["chain", "draw", "cluster"], errors="ignore").drop_attrs(deep=False)


def _model_behind(model: Model, frame: pd.DataFrame, trace: xr.DataTree) -> "MixtureModel | None":
    """The model from `to_pymc` that has the trace's variables and this table, if the user has not named it."""
    import pymc as pm

    from mixtab.model.pymc_model import LIVE_MODELS, OBSERVED, MixtureModel
    from mixtab.posterior.outcomes import outcome_terms

    observed = set(trace["observed_data"].data_vars) if "observed_data" in trace.children else None
    drawn = trace["posterior"].to_dataset()

    def declared(each: Model) -> tuple:
        encoding = each.encoding
        roles = (source and source.name for source in (encoding.weights, encoding.labels))
        return each.k, each.concentration, each.membership, encoding.families, encoding.unit, *roles

    def is_like(other: MixtureModel) -> bool:
        if declared(other.mixture) != declared(model) or not all(rv.name in drawn for rv in other.free_RVs):
            return False
        with suppress(DataError):
            return observed in (None, {rv.name for rv in other.observed_RVs}) and other.holds(other.read(frame))
        return False

    if (current := pm.Model.get_context(error_if_none=False)) in LIVE_MODELS and is_like(current):
        return current
    if sum(map(is_like, LIVE_MODELS)) > 1:
        gc.collect()  # a model that a notebook has replaced lives on until then
    found = [other for other in LIVE_MODELS if is_like(other)]
    most = max((len(other.free_RVs) for other in found), default=0)
    found = [other for other in found if len(other.free_RVs) == most]
    if len(found) != 1 and ((observed or set()) - {OBSERVED} or any(map(outcome_terms, found))):
        raise SchemaError(
            "These draws may come from a model with a likelihood of your own, which the memberships and the criteria "
            "need. Name the model, as in from_trace(trace, df, model=model)."
        )
    return found[0] if len(found) == 1 else None


def _orders(model: Model, data: Dataset, points: np.ndarray, outcomes: "Outcomes | None", cores: int) -> np.ndarray:
    """For each draw, the old cluster that takes each new number."""
    if outcomes is None:
        orders = matching_orders(model, data.table, points, points[-1], cores)
    else:  # it may be the outcomes alone that tell the clusters apart
        table = data.distinct
        rows = table.first_rows[evenly(len(table.first_rows), max(_MATCHED_VALUES // (len(points) * model.k), 200))]
        membership = np.array([found[rows].astype(np.float32) for _, found in outcomes.by_draw(points, cores)])
        orders = match_clusters(membership, membership[-1], table.weights[rows], len(model.encoding.known_clusters))
    return orders[:, by_falling_share(model, data.table, model.permute(points, orders))]


def read_statistics(tree: Any) -> dict[str, np.ndarray]:
    recorded = tree["sample_stats"].data_vars if "sample_stats" in tree.children else {}
    return {
        str(name): array.to_numpy()
        for name, array in recorded.items()
        if array.dims == ("chain", "draw") and array.dtype.kind in "biuf"
    }
