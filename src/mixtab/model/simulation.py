"""Draws rows from the mixture."""

import numpy as np

from mixtab.data.encoding import Column
from mixtab.data.table import Table, is_missing
from mixtab.families.labels import draw_codes
from mixtab.model.space import Space, Values

_PARAMETERS_AT_ONCE = 1_000_000


def row_parameters(space: Space, column: Column, values: Values, draws: np.ndarray, clusters: np.ndarray) -> dict:
    """A column's parameters for rows that each have a draw and a cluster; the two arrays broadcast."""
    places = draws * space.k + clusters
    by_cluster = space.parameters_of(column, values)
    return {name: array.reshape(-1, *array.shape[2:]).take(places, axis=0) for name, array in by_cluster.items()}


def complete_like(space: Space, column: Column, like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`like` with fitted rows in place of its empty ones, since totals and trials have to come from somewhere."""
    if not column.family.is_vector or not (empty := is_missing(like)).any():
        return like
    table = space.problem.table
    fitted = table.values[column.name]
    weights = table.weights * (~np.isnan(fitted).any(1) + 1e-9 * ~is_missing(fitted))
    like = like.copy()
    like[empty] = np.nan_to_num(fitted[rng.choice(len(fitted), empty.sum(), p=weights / weights.sum())])
    return like


def draw_column(
    space: Space,
    column: Column,
    values: Values,
    draws: np.ndarray,
    clusters: np.ndarray,
    like: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """New values, shaped as `clusters` is; its last axis runs over the rows of `like`."""
    like, draws = complete_like(space, column, like, rng), np.broadcast_to(draws, clusters.shape)
    width = sum(len(variable.parameter.levels) or 1 for variable in space.by_column[column.name].values())
    step, parts = max(_PARAMETERS_AT_ONCE * len(like) // (clusters.size * width), 1), []
    for rows in (slice(start, start + step) for start in range(0, len(like), step)):
        parameters = row_parameters(space, column, values, draws[..., rows], clusters[..., rows])
        parts.append(column.family.draw(rng, like[rows], **parameters))
    return np.concatenate(parts, axis=clusters.ndim - 1, dtype=float)


def replicate(space: Space, values: Values, table: Table, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The table again for each draw in `values`, with clusters drawn afresh and no cell missing."""
    clusters = draw_codes(rng, space.shares_by_row(values, table.design))
    clusters = np.where(np.isnan(table.labels), clusters, table.labels).astype(int)
    draws = np.arange(len(clusters))[:, None]
    return {
        c.name: draw_column(space, c, values, draws, clusters, table.values[c.name], rng)
        for c in space.encoding.columns
    }
