"""Tells real modes from spurious ones (McLachlan and Peel, 2000, section 3.10).

A mixture of densities gains likelihood without limit by narrowing a cluster onto a few rows, or onto a column's tied
values. So a cluster that is tiny, or whose spread has reached its limit, is judged with an ordinary spread in place of
its own. A real cluster keeps its advantage, because its rows lie apart from the others; a spurious one loses it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtab.data.table import Table
from mixtab.engine.density import Density, Evaluator
from mixtab.inference.climb import Mode
from mixtab.model.columns import ColumnPart
from mixtab.model.variables import Variable

_ROWS_PER_PARAMETER = 6  # a cluster with fewer values than this for each parameter of a column is tiny
_OUTLIERS = (0.5, 2.5)  # rows; a cluster with fewer is empty, which the diagnostics report
_LAST_RESORT = 1e9  # a discount that ranks a mode below all others
_CROWD = 0.03  # of the rows, at one value
_TIED = 0.85  # of a cluster's rows, at one value


class _Spread(NamedTuple):
    """A parameter that can narrow a density."""

    column: str
    variable: Variable
    rows_needed: float
    crowds: np.ndarray  # (value, row): the weights of the rows at each of the column's most common values


class SpuriousGains:
    def __init__(self, density: Density) -> None:
        self._model, self._spreads = density.model, list[_Spread]()
        for name, part in self._model.columns.items():
            own = [v for v in self._model.by_column[name].values() if v.parameter.clusters == "each"]
            limited = [v for v in own if np.isfinite([np.max(v.parameter.floor), np.min(v.parameter.ceiling)]).any()]
            if limited and part.family.kind == "continuous":
                rows = _ROWS_PER_PARAMETER * sum(np.prod(v.free_shape[1:]) for v in own) / len(part.column.sources)
                # A single column has one spread; further limits, as on a Student's tails, are about its shape.
                chosen = limited if part.family.is_vector else limited[:1]
                self._spreads += [_Spread(name, v, float(rows), _crowds(part, density.table)) for v in chosen]

    def discount(self, evaluator: Evaluator, modes: Sequence[Mode]) -> list[Mode]:
        """The modes, each with the part of its height that it owes to tiny or collapsed clusters."""
        if self._model.k == 1 or all(column.levels for column in self._model.encoding.columns):
            return list(modes)
        values = self._model.constrain(np.array([mode.point for mode in modes])) if self._spreads else {}
        collapsed = [_is_collapsed(spread.variable, values[spread.variable.name]) for spread in self._spreads]
        return [self._discounted(evaluator, mode, [each[i] for each in collapsed]) for i, mode in enumerate(modes)]

    def _discounted(self, evaluator: Evaluator, mode: Mode, collapsed: list[np.ndarray]) -> Mode:
        sizes = mode.sizes
        small, occupied = sizes < sizes.mean() / 2, sizes > _OUTLIERS[0]
        if (small & occupied & (sizes < _OUTLIERS[1]))[len(self._model.encoding.known_clusters) :].any():
            return replace(mode, discount=_LAST_RESORT, doubt="a cluster of one or two rows")
        has_crowds = any(len(spread.crowds) for spread in self._spreads)
        membership = evaluator.predict(mode.point)[1] if has_crowds else None
        borrowed, typical, doubt = mode.point.copy(), mode.point.copy(), ""
        for (column, variable, rows, crowds), at_limit in zip(self._spreads, collapsed, strict=True):
            if len(crowds):
                at_limit = at_limit | (crowds @ membership > _TIED * sizes).any(0)[:, None]
            tiny = small & occupied & (sizes < rows)
            if not (suspect := (at_limit | tiny[:, None]) & occupied[:, None]).any():
                continue
            own = variable.free(mode.point).reshape(suspect.shape)
            lenders = np.where(suspect | ~occupied[:, None], 0, sizes[:, None])
            lent = np.where(lenders.any(0), own[lenders.argmax(0), np.arange(own.shape[1])], 0.0)
            # A tiny cluster keeps as much of its own spread as it has of the rows needed to estimate one.
            kept = np.where(suspect, np.where(at_limit, 0.0, sizes[:, None] / rows), 1.0)
            borrowed[variable.span] = (kept * own + (1 - kept) * lent).ravel()
            typical[variable.span] = (kept * own).ravel()
            doubt = (
                f"a cluster of {sizes[tiny].min():.0f} rows" if tiny.any() else doubt or f"tied values of {column!r}"
            )
        if not doubt:
            return mode
        heights = np.nan_to_num([evaluator.log_likelihood(p) for p in (mode.point, borrowed, typical)], nan=-1e300)
        return replace(mode, discount=float(np.clip(heights[0] - heights[1:].max(), 0, _LAST_RESORT)), doubt=doubt)


def _crowds(part: ColumnPart, table: Table) -> np.ndarray:
    values = table.values[part.name]
    if part.family.is_vector:
        return np.zeros((0, len(table)))
    distinct, places = np.unique(values, return_inverse=True)
    crowded = (np.bincount(places, table.weights) > max(_CROWD * table.weights.sum(), 4)) & ~np.isnan(distinct)
    # A hurdle's zeros and censored values have probabilities of their own, which no spread inflates.
    limits = part.family.options.get("censored", ())
    exact = [0.0] * (part.family.support == "non-negative") + [limit for limit in limits if limit is not None]
    return (values == distinct[crowded & ~np.isin(distinct, exact), None]) * table.weights


def _is_collapsed(variable: Variable, values: np.ndarray) -> np.ndarray:
    """By mode, cluster and entry."""
    floor, ceiling = variable.parameter.floor, variable.parameter.ceiling
    values = values.reshape(*values.shape[:2], -1)
    if np.all(np.isfinite(floor) & np.isfinite(ceiling)):
        # A correlation. One that is perfect in every cluster is a fact about the columns.
        at_limit = np.minimum(values - floor, ceiling - values) < 1e-5
        return at_limit & ~at_limit.all(1, keepdims=True)
    return (values < 1.05 * floor) | (values > ceiling / 1.05)
