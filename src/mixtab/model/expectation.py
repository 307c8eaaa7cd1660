"""Each column's plain expected value in each cluster, with its parents averaged over."""

import numpy as np

from mixtab.data.table import Table, unweighted_rows
from mixtab.model.columns import SLOPE, ColumnPart
from mixtab.model.model import Model
from mixtab.model.regressors import Regressor
from mixtab.model.simulation import draw_values
from mixtab.model.variables import Values

_SIMULATED = 8_192  # rows for each cluster
_NODES = 128
_VALUES_AT_ONCE = 2_000_000


def expected_values(model: Model, values: Values, fitted: Table, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """By column: (draw, cluster) or (draw, cluster, feature).

    How parents spread about their means is simulated once, at the mean of the draws. Their means follow each draw's
    own parameters, so the result is exact where the regressions are linear.
    """
    expected: dict[str, np.ndarray] = {}
    simulated = _simulated_cells(model, values, fitted, rng) if model.has_dependence else {}
    for part in model.parents_first:
        parameters = model.parameters_of(part.name, values)
        if part.parents:
            means = [_mean_terms(model, parent, simulated[parent.name], expected) for parent in part.parents]
            means = [np.broadcast_to(mean, (*parameters[SLOPE].shape[:2], mean.shape[-1])) for mean in means]
            terms = np.concatenate([np.nan_to_num(p.terms(simulated[p.name])) for p in part.parents], axis=-1)
            expected[part.name] = _averaged(part, parameters, np.concatenate(means, axis=-1), terms)
        else:
            expected[part.name] = np.asarray(part.expected(**parameters), float)
    return {name: expected[name] for name in model.columns}


def _simulated_cells(model: Model, values: Values, fitted: Table, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """(cluster, row) for each of the table's columns."""
    means = {name: array.mean(0, keepdims=True) for name, array in values.items()}
    weights = model.shares_by_row(means, model.design(fitted))[0].T * fitted.weights
    rows = np.concatenate([unweighted_rows(own * _SIMULATED / own.sum() * (1 - 1e-9), _SIMULATED) for own in weights])
    like, clusters = fitted.take(rows), np.arange(model.k).repeat(_SIMULATED)
    cells = model.cells(draw_values(model, means, np.zeros(1, int), clusters, like, fitted, rng)) | like.inputs
    return {name: cell.reshape(model.k, -1) for name, cell in cells.items()}


def _mean_terms(model: Model, parent: Regressor, simulated: np.ndarray, expected: Values) -> np.ndarray:
    """(draw, cluster, term): the terms of the expected value, plus what their curvature adds on average."""
    mean = np.nan_to_num(parent.terms(simulated)).mean(1)
    part = next((p for p in model.columns.values() if parent.name in [s.name for s in p.column.modelled]), None)
    if part is None or (part.family.is_vector and part.family.kind == "count"):
        return mean
    own = expected[part.name]
    if part.family.is_vector:
        own = own[..., part.column.feature_names.index(parent.name)]
    elif part.column.levels:
        chances = np.stack([1 - own, own], axis=-1) if own.ndim == 2 else own
        return chances @ parent.terms(np.arange(float(chances.shape[-1])))
    if parent.transform == "identity":
        return parent.terms(own)
    return parent.terms(own) + mean - parent.terms(own.mean(0))


def _averaged(part: ColumnPart, parameters: Values, means: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The family's expectation, averaged over rows that stand for the simulated ones."""
    slope = parameters[SLOPE].mean(0).reshape(len(terms), 1, *part.slope_shape())
    shifts = part.likelihood.shift(terms, slope).reshape(*terms.shape[:2], -1)
    ordered = np.take_along_axis(terms, shifts.sum(-1).argsort(1)[..., None], axis=1)
    strata = ordered.reshape(len(terms), _NODES, -1, terms.shape[-1])
    # A stratum's mean has the right shift if there is a single one; otherwise it takes a row of its own.
    nodes = strata.mean(2) if shifts.shape[-1] == 1 else strata[:, :, strata.shape[2] // 2]
    nodes = nodes - nodes.mean(1, keepdims=True)
    step, found = max(_VALUES_AT_ONCE // (nodes.size * shifts.shape[-1]), 1), []
    for draws in (slice(start, start + step) for start in range(0, len(means), step)):
        at_nodes = {name: array[draws, :, None] for name, array in parameters.items()}
        moved = part.given_terms(at_nodes, means[draws, :, None] + nodes)
        found.append(np.mean(part.expected(**moved), axis=2))
    return np.concatenate(found)
