"""Draws rows from the mixture."""

from collections.abc import Callable

import numpy as np

from mixtab.data.table import Table, is_missing
from mixtab.families.labels import draw_codes
from mixtab.model.columns import ColumnPart
from mixtab.model.model import Model
from mixtab.model.regressors import Regressor
from mixtab.model.variables import Values
from mixtab.threads import thread_map

_PARAMETERS_AT_ONCE = 1_000_000


def row_parameters(
    model: Model, part: ColumnPart, values: Values, draws: np.ndarray, clusters: np.ndarray, cells: Values
) -> dict[str, np.ndarray]:
    """A family's parameters for rows that each have a draw, a cluster and the parents in `cells`, which broadcast."""
    places = draws * model.k + clusters
    by_cluster = model.parameters_of(part.name, values)
    by_row = {name: array.reshape(-1, *array.shape[2:]).take(places, axis=0) for name, array in by_cluster.items()}
    if not part.parents:
        return by_row
    terms = [_terms_or_mean(parent, np.broadcast_to(cells[parent.name], places.shape)) for parent in part.parents]
    return part.given_terms(by_row, np.concatenate(terms, axis=-1))


def _terms_or_mean(parent: Regressor, values: np.ndarray) -> np.ndarray:
    """Only a column outside the schema can still be missing here, since nothing says how to draw it."""
    return np.nan_to_num(parent.terms(values))


def with_totals(model: Model, table: Table, fitted: Table, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The table's values with fitted ones for each empty vector, since totals and trials must come from somewhere."""
    values = dict(table.values)
    for name, part in model.columns.items():
        if part.family.is_vector and (empty := is_missing(values[name])).any():
            donors = fitted.values[name]
            weights = fitted.weights * (~np.isnan(donors).any(1) + 1e-9 * ~is_missing(donors))
            values[name] = values[name].copy()
            values[name][empty] = np.nan_to_num(donors[rng.choice(len(donors), empty.sum(), p=weights / weights.sum())])
    return values


def draw_values(
    model: Model,
    values: Values,
    draws: np.ndarray,
    clusters: np.ndarray,
    like: Table,
    fitted: Table,
    rng: np.random.Generator,
    keep: Callable[[ColumnPart, np.ndarray], object] = lambda _, drawn: drawn,
    cores: int = 1,
    only: str | None = None,
) -> dict:
    """What `keep` takes from new values of each column, which are shaped as `clusters` is.

    The last axis of `clusters` runs over the rows of `like`, which supply whatever the model conditions on.
    With `only`, just that column and its ancestors are drawn, to the values that they would have among all.
    """
    draws, totals = np.broadcast_to(draws, clusters.shape), with_totals(model, like, fitted, rng)
    streams = dict(zip(model.columns, rng.spawn(len(model.columns)), strict=True))
    parents, cells = {p.name for part in model.columns.values() for p in part.parents}, dict(like.inputs)

    def draw(part: ColumnPart) -> object:
        width = sum(len(parameter.levels) or 1 for parameter in part.parameters.values())
        step, pieces = max(_PARAMETERS_AT_ONCE * len(like) // (clusters.size * width), 1), []
        for rows in (slice(start, start + step) for start in range(0, len(like), step)):
            given = {parent.name: cells[parent.name][..., rows] for parent in part.parents}
            parameters = row_parameters(model, part, values, draws[..., rows], clusters[..., rows], given)
            pieces.append(part.family.draw(streams[part.name], totals[part.name][rows], **parameters))
        drawn = part.recorded(np.concatenate(pieces, axis=clusters.ndim - 1, dtype=float))
        cells.update({name: cell for name, cell in model.cells({part.name: drawn}).items() if name in parents})
        return keep(part, drawn)

    parts = model.parents_first if only is None else _with_ancestors(model, only)
    found = thread_map(draw, parts, 1 if model.has_dependence else cores)
    by_name = dict(zip((part.name for part in parts), found, strict=True))
    return {name: by_name[name] for name in model.columns if name in by_name}


def _with_ancestors(model: Model, name: str) -> list[ColumnPart]:
    parts, wanted = [], set[str]()
    for part in reversed(model.parents_first):
        if part.name == name or any(source.name in wanted for source in part.column.modelled):
            parts.append(part)
            wanted.update(parent.name for parent in part.parents)
    return parts[::-1]


def replicate(
    model: Model, values: Values, table: Table, fitted: Table, rng: np.random.Generator, only: str | None = None
) -> dict[str, np.ndarray]:
    """The table again for each draw in `values`, with clusters drawn afresh and no cell missing."""
    clusters = draw_codes(rng, model.shares_by_row(values, model.design(table)))
    clusters = np.where(np.isnan(table.labels), clusters, table.labels).astype(int)
    clusters = clusters[:, table.first_rows[table.unit_of_row]]
    return draw_values(model, values, np.arange(len(clusters))[:, None], clusters, table, fitted, rng, only=only)
