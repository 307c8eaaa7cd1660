"""Tell what a column holds: labels, ordered labels, numbers, or nothing worth clustering on."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from mixtab.data.frames import distinct_cells, is_unnamed, name_words
from mixtab.data.ids import MOST_CODES, has_id_name, is_id, never_repeats, why_skipped
from mixtab.data.labels import find_levels
from mixtab.data.numbers import is_code, is_marker, is_number, matches, read_numbers, require_moderate, tidy
from mixtab.errors import DataError

MOST_LEVELS = 1000
FEW = 10
MOST_EXAMINED = 20_000  # distinct texts; so many show what a column is

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{4})|(?:19|20)\d\d[-/](?:0\d|1[0-2])|\d\d?/(?:19|20)\d\d"
    rf"|(?:[a-z]+,? )?(?:{_DAY}[-. ]*{_MONTH}(?:[-, ]*\d{{2,4}})?|{_MONTH}[- ](?:{_DAY},? )?\d{{2,4}})"
    r"|\d{4}年\d\d?月(?:\d\d?日)?"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[-+]\d\d:?\d\d)?"
_DATE_NAME = (
    r".*(date|datum|fecha|timestamp|birthday).*|.* (at|on)|(.* )?(dt|dob|when|day|time|since|until|due|deadline|expiry"
    r"|birth|born|start|end|begin|sign ?up|signed up|login|last (seen|visit|active|order|purchase|contact)|(join|creat"
    r"|updat|modifi|register|enroll?|hir|start|end|open|clos|submitt|record|admitt|discharg|di|expir|cancell?|complet"
    r"|subscrib|interview|visit|order|shipp|deliver|purchas|diagnos)ed)( \d+)?"
)
_TEMPORAL_TYPES = {"datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period"}


@dataclass(frozen=True, eq=False)
class Kind:
    """What a column holds, and a few words for the user on why."""

    kind: Literal["skip", "labels", "ordered", "numbers"]
    reason: str
    numbers: np.ndarray | None = None  # the parsed column
    decimal: str | None = None  # the mark that its text proved
    is_free_text: bool = False


_DATES = Kind("skip", "dates or times; turn them into numbers to use them")


def classify(series: pd.Series) -> Kind:
    """The kind of a column. Raises DataError for one that is meant as numbers but cannot be read as such."""
    try:
        positions, values = distinct_cells(series)
    except DataError:
        return Kind("skip", "its cells hold lists or other collections")
    counts = np.bincount(positions + 1, minlength=1)[1:]
    text = None
    if is_numeric_dtype(values.dtype):
        filled = np.asarray(values == values)  # Arrow keeps NaN apart from null
    else:
        text = tidy(values.map(str) if values.dtype == object else values)
        filled = (text != "").to_numpy(dtype=bool)
        text = text[filled]
    values, counts = values[filled], counts[filled]
    n_filled, n_levels = int(counts.sum()), len(values)
    is_categorical = isinstance(series.dtype, pd.CategoricalDtype)
    if text is not None and n_levels > MOST_EXAMINED:
        step = n_levels // MOST_EXAMINED
        text, counts = text.iloc[::step], counts[::step]
    elif text is not None and not is_categorical:
        n_levels = text.str.lower().nunique()

    if not len(values):
        return Kind("skip", "every cell is missing")
    if series.name is not None and is_unnamed(series.name):
        if n_filled <= 0.2 * len(series):
            return Kind("skip", "unnamed and nearly empty")
        if series.name in ("", "Unnamed: 0") and len(values) > 2:
            return Kind("skip", "a saved index")
    if infer_dtype(values) in _TEMPORAL_TYPES or values.dtype.kind in "mM":
        return _DATES
    if text is not None and _mostly(matches(text, rf"(?i)(?:{_DATE})(?:,?[ t]{_TIME})?|{_TIME}"), counts, text):
        return _DATES

    if text is not None and not is_categorical and n_levels <= 2:
        n_levels = len(find_levels(series))  # it knows when case makes a difference
    if n_levels == 1:
        return Kind("skip", "constant")
    if is_categorical and series.cat.ordered:
        return Kind("ordered", f"an ordered Categorical of {n_levels:,} levels")
    if n_levels == 2:
        return Kind("labels", "two distinct values")

    name = " ".join(name_words(str(series.name)))
    if text is not None:
        has_digits = bool(matches(text, r".*\d.*").all())
        if has_id_name(name, n_levels, has_digits) or _mostly(is_code(text), counts, text, share=0.05):
            return _classify_codes(series.name, name, n_levels, n_filled)
        if is_categorical or not _meant_as_numbers(text, counts):
            return _classify_text(text, n_levels, n_filled)
    elif is_categorical:
        return _classify_text(tidy(values), n_levels, n_filled)
    numbers, decimal = read_numbers(series)
    require_moderate(series, numbers)
    kind = _classify_numbers(numbers, series.name, name)
    return replace(kind, numbers=numbers, decimal=decimal) if kind.kind == "numbers" else kind


def _mostly(which: np.ndarray, counts: np.ndarray, text: pd.Series, share: float = 0.8) -> bool:
    """Whether the chosen texts fill that share of the rows that are not marked as missing."""
    return bool(which.any() and counts[which].sum() >= share * counts[~is_marker(text)].sum())


def _meant_as_numbers(text: pd.Series, counts: np.ndarray) -> bool:
    """Whether any words among the numbers are strays, and not a sign of labels or of codes such as "A/5 21171"."""
    number = is_number(text)
    few_words = (~number & ~is_marker(text)).sum() <= FEW
    return _mostly(number, counts, text, share=0.5 if few_words else 0.9) or bool(few_words and number.sum() > 2 * FEW)


def _classify_codes(header: object, name: str, n_distinct: int, n_filled: int) -> Kind:
    reason = why_skipped(str(header), name, n_distinct, n_filled)
    return Kind("skip", reason) if reason else Kind("labels", f"{n_distinct} codes")


def _classify_text(text: pd.Series, n_levels: int, n_filled: int) -> Kind:
    hardly_repeats = n_levels > max(FEW, n_filled / 2) or n_levels == n_filled > FEW / 2
    sample = text.head(MOST_LEVELS)
    is_prose = n_levels > MOST_CODES and sample.str.count(" ").mean() >= 7
    if not (hardly_repeats or is_prose or n_levels > MOST_LEVELS):
        return Kind("labels", f"{n_levels:,} distinct labels")
    if matches(sample, r"-?[\d.,]+ ?[\pL°/]{1,6}").all():
        return Kind("skip", "numbers with a unit; remove the unit to use them")
    return Kind("skip", f"free text or an ID: {n_levels:,} distinct values in {n_filled:,} rows", is_free_text=True)


def _classify_numbers(numbers: np.ndarray, header: object, name: str) -> Kind:
    numbers = numbers[~np.isnan(numbers)]
    distinct = pd.unique(numbers)
    if len(distinct) == 1:
        return Kind("skip", "constant")
    if _are_date_serials(distinct, name):
        return _DATES
    if (distinct != np.round(distinct)).any() or np.abs(distinct).max() > 2**63:
        return Kind("numbers", "numbers with decimals")
    hardly_repeats = len(distinct) >= 0.95 * len(numbers)
    if is_id(name, distinct, len(numbers)):
        return _classify_codes(header, name, len(distinct), len(numbers))
    # A measurement cannot fill its range without repeating itself, except by chance in a handful of rows.
    fills_range = hardly_repeats and len(distinct) >= max(2 * FEW, 0.8 * (np.ptp(distinct) + 1))
    if fills_range or (len(numbers) >= FEW / 2 and (np.diff(numbers) == 1).all()):
        return Kind("skip", "an ID: a running number")
    month, day = distinct // 100 % 100, distinct % 100
    if (
        (distinct > 1900_00_00) & (distinct < 2100_00_00) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    ).all():
        return _DATES
    if len(distinct) == len(numbers) and never_repeats(distinct):
        return Kind("skip", "an ID: no value repeats, where those of a measurement would")
    return Kind("numbers", "whole numbers")


def _are_date_serials(distinct: np.ndarray, name: str) -> bool:
    """A spreadsheet's days since 1900, or Unix's seconds or milliseconds since 1970, under a name for a date."""
    low, high = distinct.min(), distinct.max()
    in_range = (low > 7_000 and high < 55_000) or any(6e8 * unit < low and high < 2.5e9 * unit for unit in (1, 1e3))
    return bool(in_range and re.fullmatch(_DATE_NAME, name))
