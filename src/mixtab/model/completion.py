"""Values for the missing cells of columns that depend on each other, by likelihood weighting.

Candidates for each missing cell are drawn given its parents, and weighted by how well they explain its children.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from mixtab.data.table import Table
from mixtab.families.labels import draw_codes
from mixtab.model.columns import ColumnPart
from mixtab.model.model import Model
from mixtab.model.simulation import row_parameters
from mixtab.model.variables import Values

_CANDIDATES = 256
_VALUES_AT_ONCE = 4_000_000


class _Candidates(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray  # candidate, row
    cells: dict[str, np.ndarray]  # candidate, row


def related_columns(model: Model) -> list[ColumnPart]:
    """Those of one cell that are parents or have some; parents first."""
    parents = {parent.name for part in model.columns.values() for parent in part.parents}
    return [p for p in model.parents_first if not p.family.is_vector and (p.parents or p.name in parents)]


def draw_missing(
    model: Model, values: Values, table: Table, clusters: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The related columns, completed at random given each row's cluster and the one draw in `values`."""
    completed = {part.name: table.values[part.name].copy() for part in related_columns(model)}
    for rows, weights, cells in _candidates(model, values, table, clusters, rng):
        chosen = draw_codes(rng, weights.T), np.arange(len(rows))
        for name, column in completed.items():
            column[rows] = cells[name][chosen]
    return completed


def expect_missing(
    model: Model, values: Values, table: Table, membership: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The related columns, with the mean of each missing number and the likeliest level of each missing label."""
    parts = related_columns(model)
    parents = {parent.name for part in parts for parent in part.parents}
    gaps = {part.name: np.isnan(table.values[part.name]) for part in parts}
    sums = {part.name: np.zeros((gaps[part.name].sum(), len(part.column.feature_names) or 1)) for part in parts}
    places = {name: np.cumsum(gap) - 1 for name, gap in gaps.items()}
    for cluster in range(model.k):
        likely = membership[:, cluster] > 1e-4
        for rows, weights, cells in _candidates(model, values, table, np.where(likely, cluster, -1), rng):
            for part in parts:
                if not (gap := gaps[part.name][rows]).any():
                    continue
                features = part.family.features(cells[part.name][:, gap], part.column.levels)
                if part.name not in parents:  # nothing was learnt from the value drawn, so its mean is more exact
                    given = {parent.name: cells[parent.name][:, gap] for parent in part.parents}
                    clusters = np.full(weights[:, gap].shape, cluster)
                    features = part.expected(**row_parameters(model, part, values, 0 * clusters, clusters, given))
                mean = np.einsum("cr,crf->rf", weights[:, gap], features.reshape(len(weights), gap.sum(), -1))
                sums[part.name][places[part.name][rows[gap]]] += membership[rows[gap], cluster, None] * mean
    completed = {}
    for part in parts:
        total, completed[part.name] = sums[part.name], table.values[part.name].copy()
        completed[part.name][gaps[part.name]] = total.argmax(1) if total.shape[1] > 1 else total[:, 0]
    return completed


def _candidates(
    model: Model, values: Values, table: Table, clusters: np.ndarray, rng: np.random.Generator
) -> Iterator[_Candidates]:
    """For batches of the rows that have a gap in a related column, and a cluster other than -1."""
    parts, known = related_columns(model), model.cells(table.values) | table.inputs
    names = {name for part in parts for name in (part.name, *part.family.given)}
    todo = np.flatnonzero(np.any([np.isnan(known[part.name]) for part in parts], axis=0) & (clusters >= 0))
    step = max(_VALUES_AT_ONCE // (_CANDIDATES * (len(names) + model.k)), 1)
    for rows in (todo[start : start + step] for start in range(0, len(todo), step)):
        cells = {name: np.tile(known[name][rows], (_CANDIDATES, 1)) for name in names}
        own, log_weights = np.tile(clusters[rows], (_CANDIDATES, 1)), np.zeros((_CANDIDATES, len(rows)))
        for part in parts:
            gap = np.isnan(known[part.name][rows])
            if gap.any():
                given = {name: cells[name][:, gap] for name in part.family.given}
                parameters = row_parameters(model, part, values, 0 * own[:, gap], own[:, gap], given)
                drawn = np.asarray(part.family.draw(rng, known[part.name][rows][gap], **parameters), float)
                cells[part.name][:, gap] = part.recorded(drawn)
            telling = ~gap & np.any([np.isnan(known[name][rows]) for name in part.family.given], axis=0)
            if telling.any():
                flat = {name: cells[name][:, telling].ravel() for name in (part.name, *part.family.given)}
                parameters = {name: array[0] for name, array in model.parameters_of(part.name, values).items()}
                scores = part.log_density(flat[part.name], parameters, flat)
                log_weights[:, telling] += scores[np.arange(len(scores)), own[:, telling].ravel()].reshape(
                    _CANDIDATES, -1
                )
        yield _Candidates(rows, softmax(np.nan_to_num(log_weights, nan=-1e300), axis=0), cells)
