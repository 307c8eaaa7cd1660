"""A posterior as the groups of ArviZ's InferenceData."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import xarray as xr

from mixtab.limits import LOG_LIKELIHOOD_VALUES
from mixtab.model.priors import draw_from_prior, log_prior
from mixtab.posterior.draws import draws_for_rows
from mixtab.posterior.extended import ExtendedPosterior
from mixtab.posterior.lazy import lazy_variable
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.quantities import Quantity, quantities
from mixtab.posterior.table_groups import ColumnAxes, Replicates, subset

_PRIOR_DRAWS = 1_000
_SAMPLE = ("chain", "draw")


def cluster_coordinate(names: Sequence) -> list:
    return list(names) if all(isinstance(name, int | np.integer) for name in names) else [str(name) for name in names]


def _sample_coordinates(chains: int, draws: int) -> dict[str, np.ndarray]:
    return {"chain": np.arange(chains), "draw": np.arange(draws)}


def _coordinates(found: list[Quantity], names: Sequence) -> dict[str, list]:
    levels = {dim: list(q.levels) for q in found for dim in q.dims if dim != "cluster"}
    return {"cluster": cluster_coordinate(names)} | levels


def parameter_group(found: list[Quantity], chains: int, names: Sequence) -> xr.Dataset:
    variables = {}
    for q in found:
        attrs = {"level": q.levels[0]} if q.levels and q.dims == ("cluster",) else {}
        variables[q.name] = ((*_SAMPLE, *q.dims), q.values.reshape(chains, -1, *q.values.shape[1:]), attrs)
    coords = _sample_coordinates(chains, len(found[0].values) // chains) | _coordinates(found, names)
    return xr.Dataset(variables, coords)


def _of_the_mixture(posterior: Posterior) -> list[Quantity]:
    added = posterior.added if isinstance(posterior, ExtendedPosterior) else ()
    return [q for q in posterior.quantities if q.name not in added]


def posterior_group(posterior: Posterior, names: Sequence) -> xr.Dataset:
    group = parameter_group(_of_the_mixture(posterior), len(posterior.draws.points), names)
    return group.assign(posterior.added) if isinstance(posterior, ExtendedPosterior) else group


def sample_stats_group(posterior: Posterior) -> xr.Dataset:
    variables = {name: (_SAMPLE, values) for name, values in posterior.draws.statistics.items()}
    if runs := [run for run in posterior.draws.history.nuts if not run.failure]:  # az.diagnose looks for this
        variables["reached_max_treedepth"] = _SAMPLE, posterior.draws.statistics["tree_depth"] >= runs[-1].max_depth
    return xr.Dataset(variables, _sample_coordinates(*posterior.draws.points.shape[:2]))


@dataclass(frozen=True, eq=False)
class _Priors:
    """Worked out when first read, since few users ask for them."""

    posterior: Posterior

    @cached_property
    def _drawn(self) -> dict[str, np.ndarray]:
        model = self.posterior.model
        values = draw_from_prior(model, _PRIOR_DRAWS, self.posterior.rng(9))
        return {q.name: q.values for q in quantities(model, self.posterior.data.table, values)}

    def draws(self, name: str) -> np.ndarray:
        return self._drawn[name][None]

    def log_density(self, position: int) -> np.ndarray:
        found = log_prior(self.posterior.model.variables[position], self.posterior.values)
        return found.reshape(self.posterior.draws.points.shape[:2])


def prior_group(posterior: Posterior, names: Sequence) -> xr.Dataset:
    priors, found = _Priors(posterior), _of_the_mixture(posterior)
    variables = {
        q.name: lazy_variable(
            (*_SAMPLE, *q.dims), (1, _PRIOR_DRAWS, *q.values.shape[1:]), float, partial(priors.draws, q.name)
        )
        for q in found
    }
    return xr.Dataset(variables, _sample_coordinates(1, _PRIOR_DRAWS) | _coordinates(found, names))


def log_prior_group(posterior: Posterior) -> xr.Dataset:
    priors, shape = _Priors(posterior), posterior.draws.points.shape[:2]
    variables = {
        variable.name: lazy_variable(_SAMPLE, shape, float, partial(priors.log_density, position))
        for position, variable in enumerate(posterior.model.variables)
        if 0 not in variable.free_shape
    }
    return xr.Dataset(variables, _sample_coordinates(*shape))


def log_likelihood_group(posterior: Posterior) -> xr.Dataset:
    """One value for each draw and unit."""
    from mixtab.model.pymc_model import OBSERVED

    (chains, draws, _), table = posterior.draws.points.shape, posterior.data.rows()
    units, attrs = subset(len(table.first_rows), LOG_LIKELIHOOD_VALUES // (chains * draws))
    rows = np.flatnonzero(np.isin(table.unit_of_row, units))
    places, starts = posterior.data.places[rows], table.starts_unit[rows]
    columns, values = np.cumsum(starts) - 1, np.empty((chains * draws, len(units)))

    def keep(log_likelihood: np.ndarray, part: slice) -> None:
        if table.units is None:
            values[:, part] = log_likelihood
        else:
            values[:, columns[part][starts[part]]] = log_likelihood[:, starts[part]]

    posterior.map_log_likelihood(keep, slice(None), places)
    # ArviZ's LOO raises on a constant, which is what a row with every cell missing has.
    values[:, np.bincount(table.unit_of_row, table.observed)[units] == 0] = 1e-13 * posterior.rng(5).random(
        (len(values), 1)
    )
    dims, by_chain = (*_SAMPLE, "row" if table.units is None else "first_row"), values.reshape(chains, draws, -1)
    coords: dict = _sample_coordinates(chains, draws) | {dims[-1]: rows[starts]}
    variables: dict = {OBSERVED: (dims, by_chain)}
    if ((weights := table.weights[rows[starts]]) != 1).any():
        # The two add up to the likelihood. And given two, az.loo refuses, where it would have ignored the weights.
        added = partial(np.multiply, by_chain, weights - 1)
        variables["added_by_weights"] = lazy_variable(dims, by_chain.shape, float, added)
        attrs["weights"] = "each row counts once in `rows`; fit.waic() and fit.loo() apply the weights"
    if "subset" not in attrs:
        for axes in ColumnAxes.of_columns(posterior.model, table):
            coords |= axes.coords | _under_a_columns_name(by_chain, table.unit_of_row, axes, dims)
    return xr.Dataset(variables, coords, attrs)


def _under_a_columns_name(values: np.ndarray, units: np.ndarray, axes: ColumnAxes, dims: tuple) -> dict:
    """az.loo_pit looks for each column's name, while az.loo wants one variable; a coordinate satisfies both."""
    from mixtab.model.pymc_model import OBSERVED

    if axes.column.key in (OBSERVED, "added_by_weights", dims[-1]):
        return {}
    shape = (*values.shape[:2], *axes.shape)
    compute = partial(_of_rows, values, units[axes.has_value], shape)
    return {axes.column.key: lazy_variable((*_SAMPLE, *axes.coords), shape, float, compute)}


def _of_rows(values: np.ndarray, units: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    found = values if np.array_equal(units, np.arange(values.shape[-1])) else values[..., units]
    return found if len(shape) == found.ndim else np.broadcast_to(found[..., None], shape)


def replicates(posterior: Posterior) -> Replicates:
    return Replicates(posterior.model, posterior.data, posterior.values, len(posterior.draws.points), posterior.seed)


def membership_group(posterior: Posterior, names: Sequence) -> xr.Dataset:
    data = posterior.data
    probability = posterior.membership[data.places]
    return xr.Dataset(
        {"probability": (("row", "cluster"), probability), "assigned": ("row", probability.argmax(1))},
        {"row": np.arange(len(probability)), "cluster": cluster_coordinate(names)},
        {"draws": len(draws_for_rows(len(posterior.draws.flat), len(data.distinct)))},
    )
