"""Rows given as dicts. Ordinary cells are read without pandas, which would take most of a prediction's time."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.columns import Column
from mixtab.data.derived import derive
from mixtab.data.encoding import Encoding
from mixtab.data.frames import fold
from mixtab.data.labels import BLANK, is_among
from mixtab.data.sources import Source, Unknown
from mixtab.data.table import Table
from mixtab.errors import DataError
from mixtab.families.supports import SUPPORTS
from mixtab.limits import MAX_MAGNITUDE

_REMEMBERED = 10_000

type Records = Sequence[Mapping[Any, Any]]


def as_records(rows: Any) -> tuple[Records, pd.Index] | None:
    """One row as a dict or a Series, or a list of dicts, with an index for them. None for anything else."""
    if isinstance(rows, pd.Series) and rows.index.is_unique:
        index = pd.RangeIndex(1) if rows.name is None else pd.Index([rows.name])
        return [dict(zip(rows.index.tolist(), rows.tolist(), strict=True))], index
    if isinstance(rows, Mapping) and rows and all(map(pd.api.types.is_scalar, rows.values())):
        return [rows], pd.RangeIndex(1)
    if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
        return rows, pd.RangeIndex(len(rows))
    return None


class _Unusual(Exception):
    """Only `Encoding.read` can tell what this means, or what is wrong with it."""


def read_ordinary(encoding: Encoding, records: Records, unknown: Unknown, absent: Unknown) -> Table | None:
    """What `encoding.read` gives, if every cell is a plain number, a level as it is spelt, or missing."""
    if unknown not in ("error", "missing") or absent not in ("error", "missing"):
        return None
    try:
        return _Reader(records, absent).table(encoding)
    except (_Unusual, DataError):
        return None


class _Reader:
    def __init__(self, records: Records, absent: Unknown) -> None:
        self._records, self._absent = records, absent
        self._names = {name for record in records for name in record}
        self._folded: set[str] | None = None
        self._any_found = False

    def table(self, encoding: Encoding) -> Table:
        values = {}
        for column in encoding.columns:
            values[column.name] = self._derived(column) if column.family.is_derived else self._plain(column)
            gate, *answers = column.family.options.get("missing_when", (None,))
            if gate is not None and gate in encoding.families and encoding.families[gate].is_derived:
                raise _Unusual
            if gate is not None and self._has(gate):
                skipped = [_is_among(_simple(record.get(gate)), *answers) for record in self._records]
                values[column.name][skipped] = np.nan
        inputs = {name: self._cells(source) for name, source in encoding.inputs.items()}
        optional = [name for name in (encoding.labels and encoding.labels.name, encoding.unit) if name]
        if not self._any_found or any(map(self._has_the_like_of, optional)):
            raise _Unusual
        n_rows = len(self._records)
        return encoding.set_aside_wild(Table(values, np.ones(n_rows), np.full(n_rows, np.nan), inputs))

    def _has_the_like_of(self, name: str) -> bool:
        if self._folded is None:
            self._folded = {fold(str(each)) for each in self._names}
        return fold(name) in self._folded

    def _has(self, name: str) -> bool:
        if name in self._names:
            self._any_found = True
        elif self._absent != "missing" or self._has_the_like_of(name):
            raise _Unusual
        return name in self._names

    def _plain(self, column: Column) -> np.ndarray:
        cells, family = [self._cells(source) for source in column.sources], column.family
        contains = SUPPORTS[family.support].contains
        if not column.levels and any(np.count_nonzero((x == x) & ~contains(x)) for x in cells):
            raise _Unusual
        if not family.is_vector:
            return cells[0]
        values = np.column_stack(cells)
        if (objection := family.objection_to_rows(values)) and objection[0].any():
            raise _Unusual
        values[np.isnan(values[:, : len(column.modelled)]).all(1)] = np.nan
        return values

    def _derived(self, column: Column) -> np.ndarray:
        names = column.family.table_columns(column.name)
        if not all(map(self._has, names)):
            raise _Unusual
        return np.array([_derive(column, *(_simple(record.get(name)) for name in names)) for record in self._records])

    def _cells(self, source: Source | int) -> np.ndarray:
        if isinstance(source, int) or not self._has(source.name):
            return np.full(len(self._records), source if isinstance(source, int) else np.nan, float)
        return np.array([_value(source, _simple(record.get(source.name))) for record in self._records], float)


def _simple(cell: Any) -> Any:
    """A number or a text; None if it is missing."""
    if cell is None or cell is pd.NA:
        return None
    if not isinstance(cell, str | int | float | Real | np.bool_):
        raise _Unusual
    return cell if cell == cell else None


def _value(source: Source, cell: Any) -> float:
    if cell is None:
        return source.levels.index(BLANK) if BLANK in source.levels else math.nan
    if cell in source.missing:
        return math.nan
    if cell in source.levels:
        return source.levels.index(cell)
    if source.levels or isinstance(cell, str) or abs(cell) > MAX_MAGNITUDE:
        raise _Unusual
    if any(not isinstance(code, int) for code in source.missing):  # such codes match loosely
        return _read_one(source, cell)
    return cell


# These take pandas' time only for a value that they have not seen.


@lru_cache(_REMEMBERED, typed=True)
def _read_one(source: Source, cell: Any) -> float:
    return source.read(pd.Series([cell]))[0]


@lru_cache(_REMEMBERED, typed=True)
def _is_among(cell: Any, *answers: Any) -> bool:
    return bool(is_among(pd.Series([cell]), answers)[0])


@lru_cache(_REMEMBERED, typed=True)
def _derive(column: Column, *cells: Any) -> float:
    names = column.family.table_columns(column.name)
    found = {name: pd.Series([cell], name=name) for name, cell in zip(names, cells, strict=True)}
    return column.read(derive({column.name: column.family}, found), 1, "error")[0]
