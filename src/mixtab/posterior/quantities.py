"""The named quantities of the posterior: the parameters, and what is reported beside them."""

from dataclasses import dataclass
from math import prod

import numpy as np

from mixtab.data.table import Table
from mixtab.model.model import Model
from mixtab.posterior.membership import mean_shares


@dataclass(frozen=True, eq=False)
class Quantity:
    name: str  # in the posterior group
    column: str
    parameter: str
    dims: tuple[str, ...]
    levels: tuple[str, ...]  # along the dimension other than "cluster"; or one, that names a scalar
    values: np.ndarray  # by draw, then `dims`


def quantities(model: Model, fitted: Table, values: dict[str, np.ndarray]) -> list[Quantity]:
    return with_shares(model, mean_shares(model, fitted, values), values)


def with_shares(model: Model, shares: np.ndarray, values: dict[str, np.ndarray]) -> list[Quantity]:
    """The quantities, given the only one that can depend on the fitted rows."""
    found = [Quantity("share", "", "share", ("cluster",), (), shares)]
    own = {name: values[name] for name in model.of_membership if name != "share"}
    for name, array in own.items():
        variable = model.of_membership[name]
        found.append(Quantity(name, "", name, variable.dims, variable.parameter.levels, array))
    for name, array in model.membership.reported(model.covariate_scales, **own).items():
        found.append(Quantity(name, "", name, ("covariate", "cluster"), model.coords["covariate"], array))
    for part in model.columns.values():
        column = part.column
        sole_feature = column.feature_names if len(column.feature_names) == 1 else ()
        for name, v in model.by_column[column.name].items():
            found.append(
                Quantity(v.name, column.name, name, v.dims, v.parameter.levels or sole_feature, values[v.name])
            )
        parameters = part.of_family(model.parameters_of(column.name, values))
        for name, (array, levels) in column.family.reported(column.levels, **parameters).items():
            dims = ("cluster", part.level_dim(name, levels))
            found.append(Quantity(f"{column.key}_{name}", column.name, name, dims, levels, array))
    for owner, name, v in model.hyperparameters:
        found.append(Quantity(v.name, owner or "", name, v.dims, v.parameter.levels, values[v.name]))
    return found


def side_by_side(found: list[Quantity], chains: int) -> np.ndarray:
    """(chain, draw, scalar), in the order of the quantities."""
    return np.concatenate([q.values.reshape(chains, -1, prod(q.values.shape[1:])) for q in found], axis=2)
