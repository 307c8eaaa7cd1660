"""Labels that are the steps of a scale. "Don't know" and "Refused" are not on it."""

import pandas as pd

from mixtab.data.labels import find_levels, read_codes
from mixtab.data.missing_words import is_non_answer
from mixtab.data.scales import numbered_order, scale_order
from mixtab.findings.typed import TypedColumn, listed

_MOST_STEPS = 30


def find(column: TypedColumn) -> None:
    if not 2 < len(column.levels) <= _MOST_STEPS:
        return
    steps = [level for level in column.levels if not is_non_answer(level)]
    if len(steps) < 3 or not any(isinstance(step, str) and not step.isdecimal() for step in steps):
        return
    if order := scale_order(steps):
        if column.order == "possible" and tuple(steps) == order[::-1]:  # the dtype runs the other way
            order = order[::-1]
        column.order, column.notes[-1:] = "certain", [f"a scale from {order[0]!r} to {order[-1]!r}"]
    elif order := tuple(steps) if column.order == "possible" else numbered_order(steps):
        column.order = "possible"
    else:
        return
    if off_scale := [level for level in column.levels if level not in steps]:
        column.make_missing([column.levels.index(level) for level in off_scale])
        column.notes.append(f"{listed(off_scale)} read as missing")
    column.set_levels(order)


def among_numbers(name: str, series: pd.Series) -> list[TypedColumn]:
    """A column such as 0, 1, 2, 3+; nothing if it is not one."""
    if series.nunique() > _MOST_STEPS:
        return []
    levels = find_levels(series)
    find(column := TypedColumn(name, read_codes(series, levels), levels, notes=["numbered labels"]))
    # "2 or 3" or "4?" in one row is a slip, and not the name of a step.
    worded = [code for code, level in enumerate(column.levels) if not str(level).strip().lstrip("-").isdecimal()]
    at_ends = set(worded) <= {0, len(column.levels) // 2, len(column.levels) - 1}
    repeat = all((column.values == code).sum() > 1 for code in worded)
    is_open = column.order == "certain" and all(not str(column.levels[code])[-1].isalpha() for code in worded)
    return [column] if column.order != "none" and (repeat or (at_ends and is_open)) else []
