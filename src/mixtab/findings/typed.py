"""A table's columns as numbers or codes, with what has been found about them so far."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mixtab.data.frames import show
from mixtab.data.labels import Level, as_level
from mixtab.data.sources import Parsed
from mixtab.errors import joined
from mixtab.families import Family

_MOST_LISTED = 6


@dataclass(eq=False)
class TypedColumn:
    name: str
    values: np.ndarray  # numbers, or positions in `levels`; NaN where missing
    levels: tuple = ()
    order: Literal["none", "possible", "certain"] = "none"  # of the levels
    family: Family | None = None  # if a finding has settled it
    options: dict[str, Any] = field(default_factory=dict)  # for whichever family it gets
    notes: list[str] = field(default_factory=list)  # the findings, in words
    wild: tuple[float, ...] = ()  # values that were set aside

    @cached_property
    def tally(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct values in order, and the rows that each has."""
        return np.unique(self.values[~np.isnan(self.values)], return_counts=True)

    @property
    def n_distinct(self) -> int:
        return len(self.tally[0])

    @property
    def holds_numbers(self) -> bool:
        return not self.levels and self.family is None

    def label(self, value: float) -> Level:
        """A value as the user's table has it."""
        return self.levels[int(value)] if self.levels else as_level(value)

    def blank(self, rows: np.ndarray) -> None:
        self.values = np.where(rows, np.nan, self.values)
        vars(self).pop("tally", None)

    def make_missing(self, values: Sequence[float]) -> None:
        """Read these values as missing cells, now and in new rows."""
        self.options["missing"] = (*self.options.get("missing", ()), *map(self.label, values))
        self.blank(np.isin(self.values, values))
        if self.levels:
            self.set_levels([level for code, level in enumerate(self.levels) if code not in values])

    def set_levels(self, levels: Sequence) -> None:
        """Reorder the levels, or keep only some."""
        codes = np.array([levels.index(level) if level in levels else np.nan for level in self.levels] + [np.nan])
        self.values, self.levels = codes[np.nan_to_num(self.values, nan=-1).astype(int)], tuple(levels)
        vars(self).pop("tally", None)


@dataclass(eq=False)
class TypedTable:
    weights: np.ndarray  # all above 0, and adding up to the size of the sample
    columns: dict[str, TypedColumn] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    parsed: dict[str, Parsed] = field(default_factory=dict)  # so that fitting need not parse the text again

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    def where(self, *, numbers: bool = False) -> list[TypedColumn]:
        """The columns of one value a row, by name, so that no finding depends on their order in the table."""
        single = (c for c in self.columns.values() if c.values.ndim == 1 and (c.holds_numbers or not numbers))
        return sorted(single, key=lambda column: (column.name.casefold(), column.name))

    def skip(self, column: TypedColumn, reason: str) -> None:
        del self.columns[column.name]
        names = column.family.table_columns(column.name) if column.family else ()
        still_used = {n for c in self.columns.values() if c.family for n in c.family.table_columns(c.name)}
        self.skipped |= dict.fromkeys([name for name in names if name not in still_used] or [column.name], reason)

    def join(self, parts: Sequence[TypedColumn], joined: TypedColumn) -> None:
        """Put one column in the place of several."""
        while joined.name in self.columns or joined.name in self.skipped:
            joined.name += " (joined)"
        kept = (joined if column in parts else column for column in self.columns.values())
        self.columns = {column.name: column for column in kept}

    def some_rows(self, most: int) -> np.ndarray:
        """Rows on which to look for a relation, before it is tested on all."""
        if self.n_rows <= most:
            return np.arange(self.n_rows)
        return np.random.default_rng(0).choice(self.n_rows, most, replace=False)


def listed(values: Iterable[object]) -> str:
    shown = [show(value) for value in values]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED - 1 :] = [f"{len(shown) - _MOST_LISTED + 1} more"]
    return joined(shown)
