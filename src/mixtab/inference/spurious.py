"""Tells real modes from spurious ones (McLachlan and Peel, 2000, section 3.10).

A mixture of densities gains likelihood without limit by narrowing a cluster onto a few rows, or onto a column's tied
values. So a cluster that is tiny, or whose spread has reached its limit, is judged with an ordinary spread in place of
its own. A real cluster keeps its advantage, because its rows lie apart from the others; a spurious one loses it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixtab.engine.density import Evaluator
from mixtab.families.supports import SUPPORTS
from mixtab.inference.climb import Mode
from mixtab.model.model import Model
from mixtab.model.variables import Variable

_ROWS_PER_PARAMETER = 6  # a cluster with fewer values than this for each parameter of a column is tiny
_OUTLIERS = (0.5, 2.5)  # rows; a cluster with fewer is empty, which the diagnostics report
_LAST_RESORT = 1e9  # a discount that ranks a mode below all others


def discount_spurious(evaluator: Evaluator, modes: Sequence[Mode]) -> list[Mode]:
    """The modes, each with the part of its height that it owes to tiny or collapsed clusters."""
    model = evaluator.density.model
    if not modes or model.k == 1 or all(column.levels for column in model.encoding.columns):
        return list(modes)
    values = model.constrain(np.array([mode.point for mode in modes]))
    spreads = _spreads(model)
    collapsed = [_is_collapsed(variable, values[variable.name]) for _, variable, _ in spreads]
    return [
        _discounted(evaluator, mode, spreads, [each[position] for each in collapsed])
        for position, mode in enumerate(modes)
    ]


def _spreads(model: Model) -> list[tuple[str, Variable, float]]:
    """The parameters that can narrow a density, each with its column and the rows that it takes to estimate."""
    found = []
    for column in model.encoding.columns:
        own = [v for v in model.by_column[column.name].values() if v.parameter.clusters == "each"]
        rows = _ROWS_PER_PARAMETER * sum(np.prod(v.free_shape[1:]) for v in own) / len(column.sources)
        limited = [v for v in own if np.isfinite(v.parameter.floor).any() or np.isfinite(v.parameter.ceiling).any()]
        found += [
            (column.name, v, float(rows)) for v in limited if SUPPORTS[column.family.support].kind == "continuous"
        ]
    return found


def _is_collapsed(variable: Variable, values: np.ndarray) -> np.ndarray:
    """By mode, cluster and entry."""
    floor, ceiling = variable.parameter.floor, variable.parameter.ceiling
    values = values.reshape(*values.shape[:2], -1)
    if np.all(np.isfinite(floor) & np.isfinite(ceiling)):
        # A correlation. One that is perfect in every cluster is a fact about the columns.
        at_limit = np.minimum(values - floor, ceiling - values) < 1e-5
        return at_limit & ~at_limit.all(1, keepdims=True)
    return (values < 1.05 * floor) | (values > ceiling / 1.05)


def _discounted(
    evaluator: Evaluator, mode: Mode, spreads: list[tuple[str, Variable, float]], collapsed: list[np.ndarray]
) -> Mode:
    sizes, n_known = mode.sizes, len(evaluator.density.model.encoding.known_clusters)
    small, occupied = sizes < sizes.mean() / 2, sizes > _OUTLIERS[0]
    if (small & occupied & (sizes < _OUTLIERS[1]))[n_known:].any():
        return replace(mode, discount=_LAST_RESORT, doubt="a cluster of one or two rows")
    borrowed, typical, doubt = mode.point.copy(), mode.point.copy(), ""
    for (column, variable, rows), at_limit in zip(spreads, collapsed, strict=True):
        tiny = small & (sizes < rows)
        if not (suspect := (at_limit | tiny[:, None]) & occupied[:, None]).any():
            continue
        own = variable.free(mode.point).reshape(suspect.shape)
        lenders = np.where(suspect | ~occupied[:, None], 0, sizes[:, None])
        lent = np.where(lenders.any(0), own[lenders.argmax(0), np.arange(own.shape[1])], 0.0)
        # A tiny cluster keeps as much of its own spread as it has of the rows needed to estimate one.
        kept = np.where(suspect, np.where(at_limit, 0.0, sizes[:, None] / rows), 1.0)
        borrowed[variable.span] = (kept * own + (1 - kept) * lent).ravel()
        typical[variable.span] = (kept * own).ravel()
        if (tiny & occupied).any():
            doubt = f"a cluster of {sizes[tiny & occupied].min():.0f} rows"
        doubt = doubt or f"tied values of {column!r}"
    if not doubt:
        return mode
    own, *others = np.nan_to_num([evaluator.log_likelihood(p) for p in (mode.point, borrowed, typical)], nan=-np.inf)
    return replace(mode, discount=float(np.clip(own - max(others), 0, _LAST_RESORT)), doubt=doubt)
