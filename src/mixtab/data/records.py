"""Rows given as dicts. Ordinary cells are read without pandas, which would take most of a prediction's time."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.encoding import Encoding
from mixtab.data.frames import fold
from mixtab.data.sources import Source, Unknown
from mixtab.data.table import Table
from mixtab.families.supports import SUPPORTS
from mixtab.limits import MAX_MAGNITUDE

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
    except _Unusual:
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
            cells, family = [self._cells(source) for source in column.sources], column.family
            contains = SUPPORTS[family.support].contains
            if not column.levels and any(np.count_nonzero((x == x) & ~contains(x)) for x in cells):
                raise _Unusual
            values[column.name] = array = np.column_stack(cells) if family.is_vector else cells[0]
            if family.is_vector:
                if (objection := family.objection_to_rows(array)) and objection[0].any():
                    raise _Unusual
                array[np.isnan(array[:, : len(column.modelled)]).all(1)] = np.nan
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

    def _cells(self, source: Source | int) -> np.ndarray:
        if isinstance(source, int):
            return np.full(len(self._records), float(source))
        if source.name in self._names:
            self._any_found = True
        elif self._absent != "missing" or self._has_the_like_of(source.name):
            raise _Unusual
        return np.array([_value(source, record.get(source.name)) for record in self._records], float)


def _value(source: Source, cell: Any) -> float:
    is_number = isinstance(cell, int | float | Real)
    if cell is None or cell is pd.NA or (is_number and cell != cell):
        return math.nan
    if source.levels and (is_number or isinstance(cell, str | np.bool_)) and cell in source.levels:
        return source.levels.index(cell)
    if not source.levels and is_number and abs(cell) <= MAX_MAGNITUDE:
        return cell
    raise _Unusual
