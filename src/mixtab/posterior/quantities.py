"""The named quantities of the posterior: the parameters, and what is reported beside them."""

from dataclasses import dataclass
from math import prod

import numpy as np

from mixtab.model.space import COEFFICIENT, Space, level_dim
from mixtab.posterior.membership import mean_shares


@dataclass(frozen=True, eq=False)
class Quantity:
    name: str  # in the posterior group
    column: str
    parameter: str
    dims: tuple[str, ...]
    levels: tuple[str, ...]  # along the dimension other than "cluster"; or one, that names a scalar
    values: np.ndarray  # by draw, then `dims`


def quantities(space: Space, values: dict[str, np.ndarray]) -> list[Quantity]:
    found = [Quantity("share", "", "share", ("cluster",), (), mean_shares(space, values))]
    if space.coefficient:
        dims, terms = space.coefficient.dims, space.coefficient.parameter.levels
        units = space.problem.covariate_scales[1][:, None]
        found += [
            Quantity(space.baseline.name, "", space.baseline.name, ("cluster",), (), values[space.baseline.name]),
            Quantity(COEFFICIENT, "", COEFFICIENT, dims, terms, values[COEFFICIENT]),
            Quantity("coefficient", "", "coefficient", dims, terms, values[COEFFICIENT] / units),
        ]
    for column in space.encoding.columns:
        sole_feature = column.feature_names if len(column.feature_names) == 1 else ()
        for name, v in space.by_column[column.name].items():
            found.append(
                Quantity(v.name, column.name, name, v.dims, v.parameter.levels or sole_feature, values[v.name])
            )
        for name, (array, levels) in column.family.reported(
            column.levels, **space.parameters_of(column, values)
        ).items():
            dims = ("cluster", level_dim(column, levels))
            found.append(Quantity(f"{column.key}_{name}", column.name, name, dims, levels, array))
    return found


def side_by_side(found: list[Quantity], chains: int) -> np.ndarray:
    """(chain, draw, scalar), in the order of the quantities."""
    return np.concatenate([q.values.reshape(chains, -1, prod(q.values.shape[1:])) for q in found], axis=2)
