"""Boxes that are ticked or left blank. A blank there is an answer, and not a missing cell."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from mixtab.data.frames import fold
from mixtab.data.labels import BLANK, find_levels, read_codes
from mixtab.families import Bernoulli
from mixtab.findings.typed import TypedColumn

_TICKS = {"x", "✓", "✔", "☑", "√", "*", "checked", "ticked", "selected", "on"}
_YES = {"1", "true", "yes", "y", "ja", "oui", "si", "sí"}
_FEW_BLANKS = 0.1  # up to this share, a column that always says yes may just have gaps


def find(constant: Mapping[str, pd.Series]) -> Iterator[TypedColumn]:
    """Among the columns that have one value."""
    columns = {}
    for name, series in constant.items():
        if len(levels := find_levels(series.dropna().astype(object))) == 1:
            columns[name] = TypedColumn(name, read_codes(series, (BLANK, *levels)), (BLANK, *levels))
    blanks = {name: 1 - column.values.mean() for name, column in columns.items()}
    # Survey tools write the option's own wording, in a column for each option.
    worded = [c for name, c in columns.items() if isinstance(c.levels[1], str) and blanks[name] > 2 * _FEW_BLANKS]
    are_options = min(len({c.levels for c in worded}), len({c.values.tobytes() for c in worded})) >= 3
    for name, column in columns.items():
        mark = fold(str(column.levels[1]))
        is_named = len(mark) > 2 and mark in fold(name).replace("_", " ")
        likely = mark in _YES or is_named or (are_options and column in worded)
        if np.ptp(column.values) and (mark in _TICKS or (likely and blanks[name] > _FEW_BLANKS)):
            column.family = Bernoulli(levels=column.levels)
            column.notes.append(f"{column.levels[1]!r} or blank, so a blank is read as not ticked")
            yield column
