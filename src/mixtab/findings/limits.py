"""Floors and ceilings: a heap of rows at a column's end, where the instrument could go no further."""

import numpy as np

from mixtab.data.labels import as_level
from mixtab.families.advice import FEW_VALUES
from mixtab.findings.typed import TypedTable

_FEWEST_ROWS, _SMALLEST_SHARE = 8, 0.03


def find(table: TypedTable) -> None:
    for column in table.where(numbers=True):
        distinct, counts = column.tally
        if len(distinct) <= FEW_VALUES or "censored" in column.options:
            continue
        at_top, at_bottom = _is_heap(distinct[::-1], counts[::-1]), _is_heap(distinct, counts)
        # Zeros alone are most often "none at all", which the families for counts and amounts allow for.
        at_bottom &= distinct[0] != 0 or at_top
        if at_top or at_bottom:
            lower, upper = as_level(distinct[0]) if at_bottom else None, as_level(distinct[-1]) if at_top else None
            column.options["censored"] = (lower, upper)
            ends = [(lower, counts[0], "floor"), (upper, counts[-1], "ceiling")]
            column.notes += [f"{n:,} rows at {at:g}, read as a {end}" for at, n, end in ends if at is not None]


def _is_heap(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the first value has far more rows than those next to it, and the column runs up to it."""
    heap, beside = counts[0], counts[1:6].max()
    if heap < max(_FEWEST_ROWS, _SMALLEST_SHARE * counts.sum()) or heap < 2 * beside + 2 * np.sqrt(heap):
        return False
    distances = np.abs(distinct[1:] - distinct[0])
    falls_away = counts[1] > 1.3 * counts[2:4].mean() + 2 * np.sqrt(counts[1])  # as counts do from their first value
    runs_up = distances[0] <= max(distances[-1] / 10, 1.5 * np.median(np.diff(distances)))
    return bool(runs_up and not falls_away and heap > counts[1:-1].max())
