"""A column that another one determines: a code and its label, a logarithm, bands of a number, a town's country."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mixtab.data.frames import name_words
from mixtab.findings.typed import TypedColumn, TypedTable

_EVIDENCE = 15.0  # rows that would be expected to break the relation if the columns were unrelated
_SLIPS = 0.005  # of the rows, in which a copy may differ
_DERIVED = re.compile(
    r"bmi|log\d*|ln|sqrt|sq|squared|ratio|rate|per|pct|percent|total|sum|mean|avg|average|index|"
    r"area|volume|diff|difference|net|profit|margin|change|zscore|std|scaled|norm|rank|copy"
)


def seems_derived(column: TypedColumn) -> int:
    """How many words of its name suggest that it was worked out from others."""
    return sum(_DERIVED.fullmatch(word) is not None for word in name_words(column.name))


def preference(column: TypedColumn) -> tuple:
    """Sorts first the column to keep, of several that say the same."""
    is_worded = any(isinstance(level, str) and not level.isdecimal() for level in column.levels)
    n_seen = column.tally[1].sum()
    return -n_seen, bool(column.family), not is_worded, seems_derived(column), len(column.name), column.name


def find_copies(table: TypedTable) -> None:
    for fine, coarse in _suspects(table, copies=True):
        if (pairs := _pairs(fine, coarse)) is not None and _is_copy(coarse, pairs):
            kept, copy = sorted((fine, coarse), key=preference)
            table.skip(copy, f"says the same as {kept.name!r}, which it would count twice")


def find_groupings(table: TypedTable) -> None:
    for fine, coarse in _suspects(table, copies=False):
        covers = np.mean(np.isnan(fine.values) & ~np.isnan(coarse.values)) < 0.2
        if covers and (pairs := _pairs(fine, coarse)) is not None and _is_grouping(fine, pairs):
            table.skip(coarse, f"follows from {fine.name!r}, which it would count twice")


def _suspects(table: TypedTable, *, copies: bool) -> Iterator[tuple[TypedColumn, TypedColumn]]:
    """Pairs in which, on some rows sorted by the first column, the second changes only as a function of it could."""
    varied = (column for column in table.where() if _n_unusual(column) >= _EVIDENCE / 3)
    columns = sorted(varied, key=lambda column: -column.n_distinct)
    if len(columns) < 2:
        return
    rows = table.some_rows(400 if len(columns) > 300 else 1_000)
    sample = pd.DataFrame({j: column.values[rows] for j, column in enumerate(columns)}).rank().to_numpy(np.float32)
    sizes = np.array([column.n_distinct for column in columns])
    # A slip makes two changes. Only a copy may have any.
    slack = copies * 2 * np.ceil([_slips_allowed(column) * len(rows) for column in columns])
    for i, fine in enumerate(columns):
        alike = sizes >= 0.8 * sizes[i] if sizes[i] > 20 else sizes == sizes[i]
        others = np.flatnonzero((np.arange(len(columns)) > i) & (alike if copies else sizes < sizes[i]))
        order = np.argsort(sample[:, i])[: (~np.isnan(sample[:, i])).sum()]
        steps, tied = np.diff(sample[np.ix_(order, others)], axis=0), np.diff(sample[order, i]) == 0
        changes = np.abs(steps) > 0
        is_monotone = np.minimum((steps > 0).sum(0), (steps < 0).sum(0)) <= slack[others]
        is_banded = changes.sum(0) < np.minimum(sizes[others], len(order) / 3)
        is_orderly = is_monotone | is_banded | (tied.sum() >= _EVIDENCE)
        for j in others[(changes[tied].sum(0) <= slack[others]) & is_orderly & changes.any(0)]:
            if fine.name in table.columns and columns[j].name in table.columns:
                yield fine, columns[j]


def _n_unusual(column: TypedColumn) -> int:
    """The rows that do not have the commonest value."""
    return int(column.tally[1].sum() - column.tally[1].max(initial=0))


def _slips_allowed(column: TypedColumn) -> float:
    """As a share of the rows. Two columns that are nearly always 0 agree in nearly all rows anyway."""
    return _SLIPS * min(1, 4 * _n_unusual(column) / column.tally[1].sum())


def _pairs(fine: TypedColumn, coarse: TypedColumn) -> pd.DataFrame | None:
    """The pairs of values that occur, in the order of the first, with their rows."""
    pairs = pd.DataFrame({"x": fine.values, "y": coarse.values}).value_counts().sort_index().reset_index(name="rows")
    return pairs if pairs["rows"].sum() >= 20 and pairs["y"].nunique() > 1 else None


def _slips(pairs: pd.DataFrame, given: str) -> float:
    return 1 - pairs.groupby(given)["rows"].max().sum() / pairs["rows"].sum()


def _is_beyond_chance(pairs: pd.DataFrame) -> bool:
    """Whether rows that share a value of x are enough to show that they share y as well."""
    shares = pairs.groupby("y")["rows"].transform("sum") / pairs["rows"].sum()
    surprises = (pairs["rows"] - 1) * (1 - shares)
    # One value in common, such as the zeros of two amounts, is no function yet.
    return bool(surprises.sum() - surprises.max() >= _EVIDENCE * 2 / 3)


def _is_monotone(pairs: pd.DataFrame) -> bool:
    steps = np.diff(pairs["y"])
    return bool(min((steps > 0).sum(), (steps < 0).sum()) <= _SLIPS * len(steps))


def _is_copy(coarse: TypedColumn, pairs: pd.DataFrame) -> bool:
    if max(_slips(pairs, "x"), _slips(pairs, "y")) > _slips_allowed(coarse):
        return False
    return _is_beyond_chance(pairs) or (len(pairs) >= 20 and _is_monotone(pairs))


def _is_grouping(fine: TypedColumn, pairs: pd.DataFrame) -> bool:
    if _slips(pairs, "x") > 0:
        return False
    cuts, n_bands = np.flatnonzero(np.diff(pairs["y"])), pairs["y"].nunique()
    if fine.levels or len(cuts) >= n_bands or len(pairs) < 3 * n_bands:
        return _is_beyond_chance(pairs)
    outside_largest = pairs["rows"].sum() - pairs.groupby("y")["rows"].sum().max()
    # A label that changes only in a gap between clusters is evidence of them, and no banding.
    return bool(outside_largest >= _EVIDENCE and np.mean([_is_dense(pairs, cut) for cut in cuts.tolist()]) >= 0.5)


def _is_dense(pairs: pd.DataFrame, cut: int) -> bool:
    """Whether the rows around a cut lie about as close together as rows usually do."""
    values = np.repeat(pairs["x"].to_numpy(), pairs["rows"])
    middle, reach = pairs["rows"].iloc[: cut + 1].sum(), max(len(values) // 40, 4)
    around = values[min(middle + reach, len(values)) - 1] - values[max(middle - reach, 0)]
    usual = np.quantile(values[2 * reach :] - values[: -2 * reach], 0.75)
    return bool(around <= 2 * max(usual, np.median(np.diff(pairs["x"]))))
