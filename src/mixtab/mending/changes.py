"""Gives columns other families, without reading the table again."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mixtab.data.columns import Column
from mixtab.data.encoding import Encoding
from mixtab.data.table import Table
from mixtab.families import Family
from mixtab.families.observed import Observed
from mixtab.model.columns import ColumnPart

type Changes = Mapping[str, Family]  # the new family of some of the schema's entries


def changed_column(column: Column, family: Family, whole: Table) -> Column:
    """Numbers that become labels have a level for each value in the `whole` table."""
    if family.sources(column.name) == column.family.sources(column.name) and family.kind == column.family.kind:
        return replace(column, family=family)
    source = column.modelled[0]
    if family.kind == "label":
        values = column.cells(whole.values[column.name])[0]
        source = replace(source, levels=tuple(np.unique(values[~np.isnan(values)]).tolist()))
    return replace(column, family=family, sources=(source,))


def recoded(old: Column, new: Column, values: np.ndarray) -> np.ndarray:
    """The values of the old column, as the new one holds them."""
    if new.sources == old.sources:
        return values
    numbers = old.cells(values)[0]
    return np.where(np.isnan(numbers), np.nan, np.searchsorted(new.levels, numbers)) if new.levels else numbers


def changed_encoding(encoding: Encoding, changes: Changes, whole: Table) -> Encoding:
    columns = tuple(changed_column(c, changes[c.name], whole) if c.name in changes else c for c in encoding.columns)
    parents = {parent for column in columns for parent in column.family.given}
    return replace(encoding, columns=columns, given=tuple(s for s in encoding.inputs.values() if s.name in parents))


def recoded_table(old: Encoding, new: Encoding, table: Table) -> Table:
    pairs = zip(old.columns, new.columns, strict=True)
    return replace(table, values={was.name: recoded(was, now, table.values[was.name]) for was, now in pairs})


def log_widths(part: ColumnPart, table: Table) -> float:
    """What turns a column's log-density into a log-probability, so that any two families can be compared."""
    if part.family.kind != "continuous" or part.family.is_vector or part.rounding.as_probability:
        return 0.0
    column = Observed.of(table.values[part.name], table.weights)
    width = 1.0 if (column.values == column.values.round()).all() else column.resolution
    return float(np.log(width) * (column.positive if part.family.support == "non-negative" else column).weights.sum())
