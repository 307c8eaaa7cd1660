"""Type each column, with the findings that rest on its text alone."""

import numpy as np
import pandas as pd

from mixtab.data.frames import is_unnamed, locate_columns
from mixtab.data.kinds import Kind, classify
from mixtab.data.labels import blank_values, find_levels, read_codes
from mixtab.data.numbers import close_ends
from mixtab.data.sources import Parsed
from mixtab.errors import DataError, Problems
from mixtab.findings import answers, scales, ticks, words
from mixtab.findings.typed import TypedColumn, TypedTable
from mixtab.limits import MAX_LEVELS


def read_columns(frame: pd.DataFrame, table: TypedTable) -> None:
    problems = Problems()
    found = locate_columns(frame, [name for name in frame.columns if name not in table.skipped])
    if len(found) > 2 and sum(map(is_unnamed, found)) > len(found) / 2:
        raise DataError("Most columns have no name, so a title may be above the header. Remove it, or name them.")
    constant = {}
    for name, series in found.items():
        with problems.noted():
            columns = _read_column(name, series, table)
            table.columns |= {column.name: column for column in columns}
            if table.skipped.get(name) == "constant":
                constant[name] = series
    problems.raise_any()
    for column in ticks.find(constant):
        table.columns[column.name] = column
        del table.skipped[column.name]
    place = {name: position for position, name in enumerate(found)}
    first = {n: c.family.table_columns(n)[0] if c.family else n for n, c in table.columns.items()}
    table.columns = dict(sorted(table.columns.items(), key=lambda item: place[first[item[0]]]))


def _read_column(name: str, series: pd.Series, table: TypedTable) -> list[TypedColumn]:
    options, notes = words.among_numbers(series)
    series = close_ends(blank_values(series, options.get("missing", ())), options.get("censored"))
    try:
        kind = classify(series)
    except DataError:  # numbers with stray words, unless the words belong to a scale or to lists of answers
        if not (columns := answers.find(name, series) or scales.among_numbers(name, series)):
            raise
        return columns
    if (kind.kind == "labels" or kind.is_free_text) and (columns := answers.find(name, series)):
        return columns
    if kind.kind != "skip" and kind.numbers is None and len(levels := find_levels(series)) > MAX_LEVELS:
        kind = Kind("skip", f"{len(levels):,} levels")
    if kind.kind == "skip":
        table.skipped[name] = kind.reason
        return []
    if kind.numbers is not None:
        table.parsed[name] = Parsed(pd.Series(kind.numbers, series.index, name=name, copy=False), kind.decimal)
        return [TypedColumn(name, kind.numbers, options=options, notes=notes)]
    column = TypedColumn(name, read_codes(series, levels), levels, options=options, notes=[*notes, kind.reason])
    column.order = "possible" if kind.kind == "ordered" else "none"
    if len(set(levels)) == len(levels) and column.order == "none":  # True and 1 are one to pandas
        labels = pd.Categorical.from_codes(np.nan_to_num(column.values, nan=-1).astype(int), levels)
        table.parsed[name] = Parsed(pd.Series(labels, series.index, name=name))
    scales.find(column)
    return [column]
