"""Words among numbers that are no mistakes: "Refused" for no answer, and "90+" or "<0.5" at a limit."""

from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.frames import distinct_texts
from mixtab.data.missing_words import is_non_answer
from mixtab.data.numbers import is_marker, is_number, open_end, read_numbers, tidy
from mixtab.errors import DataError
from mixtab.families.advice import FEW_VALUES
from mixtab.findings.typed import listed

_MOST_WORDS = 8


def among_numbers(series: pd.Series) -> tuple[dict[str, Any], list[str]]:
    """The options that let a column of numbers be read in spite of its words, and the reasons for them."""
    if not len(texts := distinct_texts(series, 20_000)):
        return {}, []
    text = tidy(texts)
    number = is_number(text)
    words = sorted(set(text[~number & ~is_marker(text)]))
    if not 0 < len(words) <= _MOST_WORDS:
        return {}, []
    non_answers = [word for word in words if is_non_answer(word)]
    ends = {word: open_end(word) for word in words if word not in non_answers}
    others = series.dropna().drop_duplicates() if series.dtype == object else pd.Series(texts)
    others = others[~tidy(others.map(str)).isin(words).to_numpy()]
    if not all(ends.values()) or len(others) < (FEW_VALUES if ends else 2):  # few numbers and "3+" are a scale
        return {}, []
    options: dict[str, Any] = {"missing": tuple(non_answers)} if non_answers else {}
    notes = [f"{listed(non_answers)} read as missing"] if non_answers else []
    if ends:
        try:
            numbers = read_numbers(others)[0]
        except DataError:
            return {}, []
        lower, upper = ({end[1] for end in ends.values() if end and end[0] == side} for side in (0, 1))
        inside = all(x <= np.nanmin(numbers) for x in lower) and all(x >= np.nanmax(numbers) for x in upper)
        if len(lower) > 1 or len(upper) > 1 or not inside:
            return {}, []
        options["censored"] = (min(lower, default=None), max(upper, default=None))
        notes.append(f"{listed(ends)} read as that number or beyond")
    return options, notes
