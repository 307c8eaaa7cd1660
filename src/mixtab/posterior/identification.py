"""Whether a table of this shape can determine a model's parameters."""

from dataclasses import replace

import numpy as np

from mixtab.data.table import Table, is_missing
from mixtab.engine.density import predict
from mixtab.model.model import Model

_MOST_PARAMETERS = 1_000  # the rank test costs their cube
_ROWS_PER_PARAMETER = 12
_STEP = 1e-4
_ZERO = 1e-7  # of the largest singular value; differences with that step are good to about 1e-9


def undetermined(model: Model, table: Table) -> int:
    """In how many directions the parameters can move without changing any row's likelihood; 0 if identified.

    This is the rank test of Goodman (1974), at a generic point, so it judges the model and not the estimates. Most
    tables are spared it by a sufficient condition.
    """
    if model.k == 1 or model.size > _MOST_PARAMETERS or _is_rich_enough(model, table):
        return 0
    rng = np.random.default_rng(0)
    rows, point = _possible_rows(table, _ROWS_PER_PARAMETER * model.size + 500, rng), rng.standard_normal(model.size)
    steps = _STEP * np.eye(model.size)
    parts = predict(model, rows, np.vstack([point + steps, point - steps]), lambda p, _: p.log_likelihood, 1)
    scores = np.nan_to_num(np.subtract(*np.split(np.hstack(parts), 2)), posinf=0, neginf=0)
    singular = np.linalg.svd(scores / np.maximum(np.linalg.norm(scores, axis=0), _STEP), compute_uv=False)
    return model.n_parameters - int((singular > _ZERO * singular[0]).sum())


def _is_rich_enough(model: Model, table: Table) -> bool:
    """One column of many numbers is, and so are three groups of columns that each tell all clusters apart.

    The second is Kruskal's condition (Allman, Matias and Rhodes, 2009).
    """
    groups, patterns = [1, 1, 1], 1.0
    repeats = min(len(table) // len(table.first_rows), 20)  # a unit's rows count as further columns
    for column in model.encoding.columns * repeats:
        if all(v.parameter.clusters == "shared" for v in model.by_column[column.name].values()):
            continue
        values = table.values[column.name][:2_000]
        count = max(len(np.unique(np.nan_to_num(values[~is_missing(values)]), axis=0)), 1)
        kind = column.family.kind
        if count > 4 * model.k and (kind == "continuous" or (kind == "count" and not column.family.is_vector)):
            return True
        groups[int(np.argmin(groups))] *= count
        patterns *= count
        if min(groups) >= model.k and patterns > 4 * model.size:
            return True
    return False


def _possible_rows(table: Table, count: int, rng: np.random.Generator) -> Table:
    """Rows that combine each column's values at random, and have the table's patterns of missing cells."""
    rows, values = table.take_units(rng.integers(len(table.first_rows), size=count)), {}
    for name, array in table.values.items():
        seen = array[~is_missing(array)]
        distinct = seen[np.unique(np.nan_to_num(seen, nan=np.inf), axis=0, return_index=True)[1]]
        values[name] = distinct[rng.integers(len(distinct), size=len(rows))]
        values[name][is_missing(rows.values[name])] = np.nan
    return replace(rows, values=values).collapse()[0]
