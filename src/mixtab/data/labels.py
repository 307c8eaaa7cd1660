"""Find the levels of a column of labels, and code its cells by them."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd

from mixtab.data.frames import by_row, cite, distinct_cells, fold, show, trim
from mixtab.errors import DataError, did_you_mean

Level = str | int | float | bool

# Short, yet words or their initials, so that case means nothing in them.
_SHORT_WORDS = {"y", "n", "t", "f", "m", "no", "ja", "si", "sí", "on", "ok", "na", "up", "mr", "ms", "dr"}
_NEGATIVES = {"no", "n", "false", "nein", "nee", "nej", "nie", "não", "non", "none", "never", "off", "いいえ"}
_NEGATION = r"(?:not|non|no|un|in|dis)[-_ ]?"
_MOST_LISTED = 8
_TYPOGRAPHIC = str.maketrans("‘’“”–—", "''\"\"--")  # as a word processor replaces them
BLANK = ""  # as a level, it makes blank cells an answer


def find_levels(series: pd.Series) -> tuple[Level, ...]:
    """The levels, in an order that does not depend on the rows'."""
    positions, values = distinct_cells(series)
    cells = [as_level(value) for value in values]
    if any(infinite := [cell in (math.inf, -math.inf) for cell in cells]):
        raise DataError(
            f"Column {series.name!r} has {cite(series, by_row(infinite, positions))}, and an infinite value is not a "
            "label. Correct it, or make it missing."
        )
    if isinstance(series.dtype, pd.CategoricalDtype):
        declared = [level for level in map(as_level, series.cat.categories) if not _is_blank(level)]
        # Polars and Arrow list the levels of an unordered dtype as the rows happen to bring them.
        return tuple(declared) if series.cat.ordered else _in_order(declared)

    spellings: dict[str, Counter[Level]] = defaultdict(Counter)
    for cell, count in zip(cells, np.bincount(positions + 1, minlength=1)[1:], strict=True):
        if not _is_blank(cell):
            spellings[_folded(cell)][_trimmed(cell)] += count
    for folded, counts in sorted(spellings.items()):
        if len(counts) > 1 and _case_may_matter(folded):
            first, *rest = sorted(counts, key=repr)
            other_case = by_row([_trimmed(cell) == rest[0] for cell in cells], positions)
            raise DataError(
                f"Column {series.name!r} has {first!r} and also {cite(series, other_case)}, which differ in case alone "
                "and may be one level or two. To keep them apart, declare levels=[...] with both or give the column a "
                "Categorical dtype; to merge them, spell them alike."
            )
    return _in_order(map(commonest, spellings.values()))


def _in_order(unsorted: Iterable[Level]) -> tuple[Level, ...]:
    levels = sorted(unsorted, key=lambda level: (_natural_order(level), repr(level)))
    if len(levels) == 2 and _negates(_folded(levels[1]), _folded(levels[0])):
        levels.reverse()
    return tuple(levels)


def read_codes(
    series: pd.Series, levels: Sequence[Level], *, unknown: Literal["error", "missing", "undeclared"] = "error"
) -> np.ndarray:
    """Each row's position in `levels`, as floats with NaN for missing.

    Other labels are an error unless `unknown` is "missing"; "undeclared" gives the mend for a table to be fitted.
    """
    positions, values = distinct_cells(series)
    cells = [as_level(value) for value in values]
    codes = np.full(len(cells), np.nan)
    unmatched = np.array([not _is_blank(cell) for cell in cells], dtype=bool)
    strictest_first: tuple[Callable[[Level], Hashable], ...] = (as_level, _trimmed, _folded, _number)
    for key in strictest_first:
        candidates = defaultdict(list)
        for code, level in enumerate(levels):
            candidates[key(as_level(level))].append(code)
        candidates.pop(None, None)
        for position in np.flatnonzero(unmatched):
            if len(found := candidates.get(key(cells[position]), [])) == 1:
                codes[position], unmatched[position] = found[0], False
    if unmatched.any() and unknown != "missing":
        listed = ", ".join(map(show, levels[:_MOST_LISTED])) + ", ..." * (len(levels) > _MOST_LISTED)
        mend = 'Correct it or empty the cell; to predict as if it were missing, pass unknown="missing".'
        if unknown == "undeclared":
            mend = "Correct it, add it to the family's levels=, or list it in its missing=."
        raise DataError(
            f"Column {series.name!r} has {cite(series, by_row(unmatched, positions))}, which is not one of its levels "
            f"({listed}).{did_you_mean(cells[unmatched.argmax()], levels)} {mend}"
        )
    if BLANK not in levels:
        return by_row(codes, positions, np.nan)
    codes[[_is_blank(cell) for cell in cells]] = blank = float(levels.index(BLANK))
    return by_row(codes, positions, blank)


def is_among(series: pd.Series, values: Sequence[Level]) -> np.ndarray:
    """Which cells are one of the values, however they are spelt."""
    if series.dtype.kind in "iuf":
        numbers = np.array([float(n) for value in values if (n := _number(value)) is not None])
        is_single = getattr(series.dtype, "itemsize", 8) == 4 and series.dtype.kind == "f"
        return np.isin(series.to_numpy(float, na_value=np.nan), numbers.astype(np.float32) if is_single else numbers)
    positions, cells = distinct_cells(series)
    wanted = {key for value in values for key in (_folded(value), _number(value))} - {None}
    return by_row([bool(wanted & {_folded(cell), _number(cell)}) for cell in map(as_level, cells)], positions)


def blank_values(series: pd.Series, values: Sequence[Level]) -> pd.Series:
    """The column with these values missing."""
    if not len(values):
        return series
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = series.cat.categories
        return series.cat.remove_categories(categories[is_among(pd.Series(categories), values)])
    return series.mask(is_among(series, values))


def flag_levels(cells: Iterable[object]) -> tuple[Level, Level]:
    """What a column of flags has for off and for on."""
    folded = {_folded(as_level(cell)) for cell in cells}
    return ("no", "yes") if folded & {"no", "yes"} else ("n", "y") if folded & {"n", "y"} else (0, 1)


def are_flags(levels: Sequence[Level]) -> bool:
    """Whether two levels are off and on, in that order."""
    return len(levels) == 2 and all(
        _folded(level) == str(flag) or _number(level) == flag
        for level, flag in zip(levels, flag_levels(levels), strict=True)
    )


def as_level(value: object) -> Level:
    """A cell as a plain value that JSON can hold; 1.0 becomes 1."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, Real | Decimal):
        number = float(value)
        return int(number) if number.is_integer() else number
    return str(value)


def _is_blank(level: Level) -> bool:
    return not trim(level) if isinstance(level, str) else level != level  # Arrow keeps NaN apart from null


def _trimmed(level: Level) -> Level:
    return trim(level) if isinstance(level, str) else level


def _folded(level: Level) -> str:
    """What the spellings of a level share. "1.0" is a spelling of 1, but "007" and "1.10" are codes of their own."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", fold(str(level)).translate(_TYPOGRAPHIC)))


def _number(level: Level) -> Decimal | None:
    text = {"true": "1", "false": "0"}.get(folded := _folded(level), folded)
    return Decimal(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", text) else None


def _case_may_matter(folded: str) -> bool:
    """True of codes of one or two characters, and of runs of letters such as genotypes (AaBb) and ratings (Aaa)."""
    is_code = len(folded) <= 2 or re.fullmatch(r"(?:(.)\1+)+", folded) is not None
    return is_code and folded != folded.upper() and folded not in _SHORT_WORDS


def commonest(counts: Counter[Level]) -> Level:
    # Among equals, "Married" reads better than "MARRIED" or "married".
    return min(counts, key=lambda level: (-counts[level], not str(level).istitle(), repr(level)))


def _natural_order(level: Level) -> tuple[object, ...]:
    """Numbers by value, then text with "item 2" before "item 10"."""
    folded = _folded(level)
    if (number := _number(level)) is not None:
        return 0, number, folded
    return 1, [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", folded))], folded


def _negates(word: str, other: str) -> bool:
    return other not in _NEGATIVES and (word in _NEGATIVES or bool(re.fullmatch(_NEGATION + re.escape(other), word)))
