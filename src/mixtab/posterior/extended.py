"""The posterior of a PyMC model to which a user has added variables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import xarray as xr

from mixtab.posterior.posterior import Posterior
from mixtab.posterior.quantities import Quantity


@dataclass(frozen=True, eq=False)
class WithOutcomes:
    """The fitted rows' results once the user's observed variables are counted too."""

    membership: np.ndarray  # row, cluster
    log_likelihood: np.ndarray  # draw, row


@dataclass(frozen=True, eq=False, kw_only=True)
class ExtendedPosterior(Posterior):
    """New rows have no outcomes, so they are scored by the mixture alone."""

    added: xr.Dataset  # relabelled, and without coordinates for the chains, the draws and the clusters
    with_outcomes: WithOutcomes | None

    @cached_property
    def quantities(self) -> list[Quantity]:
        own = [_quantity(str(name), array) for name, array in self.added.items() if "row" not in array.dims]
        return [*super().quantities, *own]

    @cached_property
    def membership(self) -> np.ndarray:
        return self.with_outcomes.membership if self.with_outcomes else super().membership

    def map_log_likelihood[R](
        self, keep: Callable[[np.ndarray, slice], R], draws: np.ndarray | slice, rows: np.ndarray | slice = slice(None)
    ) -> list[R]:
        if not self.with_outcomes:
            return super().map_log_likelihood(keep, draws, rows)
        return [keep(self.with_outcomes.log_likelihood[draws][:, rows], slice(None))]


def _quantity(name: str, array: xr.DataArray) -> Quantity:
    """With any axes other than the clusters as one."""
    by_cluster = ("cluster",) * ("cluster" in array.dims)
    array = array.transpose("chain", "draw", *by_cluster, ...)
    others = array.dims[2 + len(by_cluster) :]
    levels = tuple(", ".join(map(str, labels)) for labels in product(*(array[dim].values for dim in others)) if labels)
    shape = (-1, *array.shape[2 : 2 + len(by_cluster)], *[len(levels)] * bool(others))
    return Quantity(name, "", name, (*by_cluster, *["level"] * bool(others)), levels, array.values.reshape(shape) * 1.0)
