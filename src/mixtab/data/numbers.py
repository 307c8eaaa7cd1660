"""Read a column as numbers, however they were typed, without guessing."""

import re
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype, is_complex_dtype, is_numeric_dtype

from mixtab.data.frames import FULL_WIDTH, by_row, cite, distinct_cells, distinct_texts
from mixtab.errors import DataError
from mixtab.limits import MAX_MAGNITUDE

# Arrow's strings run regular expressions in compiled code, with RE2's syntax.
TEXT = pd.StringDtype("pyarrow")
MISSING_MARKERS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "missing", "\\n", "?", ".")
DASHES = ("-", "--", "—")

_UNIT = r"(?:%|(?:US|AU|CA|NZ|HK|[ACRS])?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Kč|円)"
# Where these are written first, a comma groups thousands.
_POINT_CURRENCY = r"[-(]?(?:US)?[$£¥₹].*,.*"


def _number_pattern(decimal: str, group: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"  # last: lakhs
    return rf"(?:[-+]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?)"


_WITH_POINT, _WITH_COMMA = _number_pattern(".", ","), _number_pattern(",", ".")


def read_numbers(series: pd.Series, decimal: str | None = None) -> tuple[np.ndarray, str | None]:
    """The column as floats, NaN where missing, and the decimal mark that its text proved, if any.

    `decimal` settles text such as "1,234" where the column itself proves nothing. "12%" is read as 12.
    """
    proved = None
    if is_numeric_dtype(series.dtype) and not is_complex_dtype(series.dtype):
        numbers = series.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    else:
        positions, values = distinct_cells(series)
        is_text = np.full(len(values), True)
        if infer_dtype(values) != "string":
            is_text = np.array([isinstance(value, str) for value in values], dtype=bool)
        others = values[~is_text]
        parsed = np.full(len(values), np.nan)
        foreign = ~is_text
        foreign[~is_text] = [not isinstance(value, Real | Decimal | np.bool_) for value in others]
        if foreign.any():
            raise DataError(
                f"Column {series.name!r} has {cite(series, by_row(foreign, positions))}, which is a "
                f"{type(values[foreign][0]).__name__} and not a real number. Leave the column out, or turn it into "
                "numbers (a date into days since some day, for example)."
            )
        parsed[~is_text] = [float(value) for value in others]
        if is_text.any():
            text_positions = by_row(np.where(is_text, is_text.cumsum() - 1, -1), positions, -1)
            parsed[is_text], proved = _read_text(tidy(values[is_text]), decimal, series, text_positions)
        numbers = by_row(parsed, positions, np.nan)
    if (infinite := np.isinf(numbers)).any():
        raise DataError(
            f"Column {series.name!r} has {cite(series, infinite)}, and no family allows an infinite value. "
            "Correct it, or make it missing."
        )
    return numbers, proved


def require_moderate(series: pd.Series, numbers: np.ndarray) -> None:
    if (huge := np.abs(numbers) > MAX_MAGNITUDE).any():
        raise DataError(
            f"Column {series.name!r} has {cite(series, huge)}, beyond the limit of {MAX_MAGNITUDE:g}. "
            "Make it missing if it is a code for that, or use larger units."
        )


def tidy(values: pd.Index | pd.Series) -> pd.Series:
    """Values as trimmed text, with plain digits, spaces, minus signs and apostrophes for typographic ones."""
    text = pd.Series(values.array).astype(TEXT)
    if matches(text, ".*[！-～].*").any():
        text = text.str.translate(FULL_WIDTH)
    for fancy, plain in ((r"[\p{Zs}\x{feff}\x{200b}]+", " "), ("[−–]", "-"), ("’", "'")):
        text = _replace(text, fancy, plain)
    return text.str.strip()


def is_marker(text: pd.Series) -> np.ndarray:
    """Which tidy texts stand for a missing number."""
    return text.str.lower().isin(MISSING_MARKERS + DASHES).to_numpy(dtype=bool)


def is_number(text: pd.Series) -> np.ndarray:
    """Which tidy texts are a number with one decimal mark or the other."""
    return matches(_bare(text), f"{_WITH_POINT}|{_WITH_COMMA}")


def is_code(text: pd.Series) -> np.ndarray:
    """Which tidy texts are digits that a float would spoil: led by a zero, or too many."""
    return matches(text, r"0\d+|\d{16,}")


def open_end(text: str) -> tuple[int, float] | None:
    """The side and the limit of a text such as "<0.5" (side 0) or "90+" (side 1)."""
    below, above = r"<=?|≤|under|below|less than", r">=?|≥|over|above|more than"
    after = r"\+|(?:or|and) (?:more|over|above|older)"
    found = re.fullmatch(rf"(?i)(?:({below})|({above}))? ?(-?\d+(?:\.\d+|,\d\d?)?) ?({after})?", text.strip())
    if not found or sum(map(bool, found.group(1, 2, 4))) != 1:
        return None
    return int(not found[1]), float(found[3].replace(",", "."))


def close_ends(series: pd.Series, limits: tuple | None) -> pd.Series:
    """The column with the limit itself for a text such as "90+"."""
    texts = distinct_texts(series) if limits else pd.Index([], dtype="str")
    ends = {text: open_end(text) for text in texts[matches(tidy(texts), r".*(?:[<>≤≥+]|[a-z]{3}).*")]}
    numbers = {text: end[1] for text, end in ends.items() if end and limits and limits[end[0]] == end[1]}
    return series.astype(object).replace(numbers) if numbers else series


def points_to_thousands(text: pd.Series, mark: str) -> bool:
    """Whether, in texts such as 6.207, 7.682 and 884, those without the mark suggest that it groups thousands."""
    bare = _bare(text[~is_marker(text)])
    marked = matches(bare, rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")
    if not marked.any() or not (marked | matches(bare, r"[-+]?\d{1,3}")).all():
        return False
    sizes = bare.str.replace(",", ".").astype(float).abs().to_numpy()
    plain = sizes[~marked & ~np.isin(sizes, (0, 9, 99, 999))]  # a zero or a code for no answer says nothing
    # As decimals, one value in a thousand is whole, and a hundred times as many have fewer than three decimals.
    return bool(len(plain) and (np.median(plain) > 3 * np.median(sizes[marked]) or len(plain) >= 3))


def matches(text: pd.Series, pattern: str) -> np.ndarray:
    """Which texts match a pattern from end to end."""
    return pc.match_substring_regex(pa.array(text), f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def _replace(text: pd.Series, pattern: str, replacement: str) -> pd.Series:
    return pd.Series(pc.replace_substring_regex(pa.array(text), pattern, replacement), dtype=TEXT)


def _bare(text: pd.Series) -> pd.Series:
    """Text without its unit, and with an accountant's (12) or 12- as -12."""
    text = _replace(text, rf"^([-+(]?) ?{_UNIT} ?| ?{_UNIT}(\)?)$", r"\1\2")
    return _replace(text, r"^\( ?(.*?) ?\)$|^(.*\d)-$", r"-\1\2")


def _read_text(
    text: pd.Series, decimal: str | None, series: pd.Series, positions: np.ndarray
) -> tuple[np.ndarray, str | None]:
    """Parse a column's distinct texts; `series` and `positions` serve to cite rows."""

    def example(which: np.ndarray) -> str:
        return cite(series, by_row(which, positions))

    def refusal(which: np.ndarray, cause_and_mend: str) -> DataError:
        return DataError(f"Column {series.name!r} has {example(which)}, {cause_and_mend}")

    missing, bare = is_marker(text), _bare(text)
    with_point, with_comma = matches(bare, _WITH_POINT), matches(bare, _WITH_COMMA)
    infinite = matches(bare, r"(?i)[-+]?(?:inf|infinity|∞)")
    if (stray := ~(missing | with_point | with_comma | infinite)).any():
        raise refusal(
            stray,
            "which is not a number. Correct it, empty the cell, or list it in the family's missing=; if these are "
            "labels, declare it 'categorical'.",
        )

    has_unit = matches(text, f".*{_UNIT}.*")
    if has_unit.any():
        units = _replace(text, rf"^.*?({_UNIT}).*$", r"\1")
        first_unit = units[has_unit].iloc[0]
        same_unit = has_unit & (units == first_unit).to_numpy(dtype=bool)
        # A bare amount is in the same currency, but a bare 0.5 beside "12%" may be 0.5% or 50%.
        needs_unit = ~missing & matches(bare, ".*[1-9].*") if first_unit == "%" else has_unit
        if (other_unit := (needs_unit | has_unit) & ~same_unit).any():
            raise refusal(same_unit, f"but also {example(other_unit)}. Write all its values in one unit.")
        if first_unit != "%" and (dashes := text.isin(DASHES).to_numpy(dtype=bool)).any():
            raise refusal(dashes, "which among amounts of money may be zero or missing. Write 0, or empty the cell.")
        with_comma = with_comma & ~(with_point & matches(text, _POINT_CURRENCY))

    only_point, only_comma = with_point & ~with_comma, with_comma & ~with_point
    if only_point.any() and only_comma.any():
        raise refusal(
            only_point, f"written with a decimal point, but also {example(only_comma)}, with a decimal comma. Use one."
        )
    proved = "." if only_point.any() else "," if only_comma.any() else None
    mark = proved or decimal
    if mark is None and (ambiguous := ~missing & matches(bare, ".*[.,].*")).any():
        first = bare[ambiguous].iloc[0].replace(",", ".")
        raise refusal(
            ambiguous,
            f"which is ambiguous: it may be {first.replace('.', '')}, with a mark between thousands, or the decimal "
            f"{first}. Write the numbers without thousands separators, or with other than three decimals, or convert "
            "the column (pandas.read_csv takes decimal= and thousands=).",
        )
    plain = _replace(bare, "[. ']" if mark == "," else "[, ']", "").str.replace(",", ".")
    plain = plain.mask(missing, "nan").mask(infinite, "inf")
    return pc.cast(pa.array(plain), pa.float64()).to_numpy(), proved
