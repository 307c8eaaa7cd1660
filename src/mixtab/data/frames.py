"""Get at a table, its columns and their cells, and point to them in messages."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mixtab.errors import DataError, did_you_mean

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
LONGEST_SHOWN = 40
# East Asian keyboards type these for ASCII. Unicode's NFKC would go too far, and turn 10² into 102.
FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}


def as_frame(table: object) -> pd.DataFrame:
    """A pandas, Polars or Arrow table, or a dict of columns, as a DataFrame whose headers are trimmed text."""
    frame = _to_pandas(table)
    if isinstance(frame.columns, pd.MultiIndex):
        raise DataError(
            "The table has several levels of column names. Give each column one name, for example with "
            "df.columns = ['_'.join(map(str, name)) for name in df.columns]."
        )
    headers = [trim(str(header)) for header in frame.columns]
    if headers != list(frame.columns):
        frame = frame.copy(deep=False)
        frame.columns = pd.Index(headers)
    if unusual := [position for position, dtype in enumerate(frame.dtypes) if _is_unusual(dtype)]:
        frame = frame.copy(deep=False)
        for position in unusual:
            frame.isetitem(position, _in_usual_dtype(frame.iloc[:, position]))
    return frame


def _is_unusual(dtype: object) -> bool:
    """Whether pandas lacks some of its methods for a dtype."""
    if isinstance(dtype, pd.ArrowDtype):
        return pa.types.is_dictionary(dtype.pyarrow_dtype) or pa.types.is_string_view(dtype.pyarrow_dtype)
    return isinstance(dtype, pd.SparseDtype)


def _in_usual_dtype(series: pd.Series) -> Any:
    if isinstance(series.dtype, pd.SparseDtype):
        return series.sparse.to_dense().array
    return _without_views(pa.chunked_array(pa.array(series))).to_pandas().array


def _without_views(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type) and pa.types.is_string_view(column.type.value_type):
        return column.cast(pa.dictionary(column.type.index_type, pa.large_string(), column.type.ordered))
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _without_128_bits(table: Any) -> Any:
    """Arrow, through which Polars converts, has no integers of 128 bits. Those that need them are IDs, so text."""
    for column in table.get_columns():
        if str(column.dtype) in ("Int128", "UInt128"):
            narrow = column.cast(int, strict=False)
            table = table.with_columns(narrow if narrow.null_count() == column.null_count() else column.cast(str))
    return table


def _to_pandas(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    kind = type(table)  # asked instead of the table, which may offer its columns as attributes
    if hasattr(kind, "to_pandas") and hasattr(kind, "columns"):
        return (_without_128_bits(table) if hasattr(kind, "get_columns") else table).to_pandas()
    if isinstance(table, Mapping):
        try:
            return pd.DataFrame(dict(table), copy=False)
        except (ValueError, TypeError) as error:
            raise DataError(f"The dict is not a table ({error}). Give each name a column of one length.") from error
    if isinstance(table, str | os.PathLike):
        mend = "Read the file first, with mt.read(path)."
    elif hasattr(kind, "collect") or hasattr(kind, "compute"):
        mend = f"It is lazy: call .{'collect' if hasattr(kind, 'collect') else 'compute'}() on it first."
    elif hasattr(kind, "to_frame"):
        mend = "For a single column, call .to_frame() on it."
    else:
        mend = "Columns are matched by name, so name them: pandas.DataFrame(values, columns=[...])."
    raise DataError(f"Expected a pandas, Polars or Arrow table or a dict of columns, not {kind.__name__}. {mend}")


def locate_columns(frame: pd.DataFrame, names: Iterable[str], *, allow_absent: bool = False) -> dict[str, pd.Series]:
    """The column for each name: the exact match, else the only match apart from case and padding."""
    wanted = dict.fromkeys(names)
    exact, loose = defaultdict(list), defaultdict(list)
    for position, header in enumerate(frame.columns):
        exact[header].append(position)
        if header not in wanted:  # a column asked for by its own name cannot stand in for another
            loose[fold(str(header))].append(position)

    found, problems, any_absent = {}, [], False
    for name in wanted:
        positions = exact.get(name) or loose.get(fold(str(name)), [])
        if len(positions) == 1:
            found[name] = frame.iloc[:, positions[0]]
        elif positions:
            problems.append(f"The table has {len(positions)} columns named {name!r}; rename or drop all but one.")
        elif not allow_absent:
            any_absent = True
            spare = (header for header in frame.columns if header not in wanted)
            problems.append(f"The table has no column {name!r}.{did_you_mean(name, spare)}")
    if problems:
        raise DataError(" ".join(problems) + (_why_absent(frame, wanted) if any_absent else ""))
    return found


def _why_absent(frame: pd.DataFrame, names: Iterable[str]) -> str:
    """A sentence, with a leading space, on how the file was misread; empty if nothing shows that it was."""
    headers = [str(header) for header in frame.columns]
    for separator, plural in SEPARATORS.items():
        if len(headers) == 1 and separator in headers[0]:
            return (
                f" The whole table was read as one column whose name contains {plural}: read the file with "
                f"mt.read(path), or in pandas with sep={separator!r}, and, if each line is inside one pair of "
                "quotes, remove those quotes."
            )
    top_cells = {fold(str(cell)) for cell in frame.head(10).to_numpy().ravel()}
    mostly_unnamed = 2 * sum(map(is_unnamed, headers)) > len(headers)
    if mostly_unnamed or any(fold(str(name)) in top_cells for name in names if name not in headers):
        return " There seems to be a title above the header: remove it, or read the file with mt.read(path)."
    return ""


def is_unnamed(header: object) -> bool:
    """Whether a header is blank, or is what pandas puts in place of a blank one."""
    return re.fullmatch(r"(Unnamed: \d+)?", str(header)) is not None


def trim(text: str) -> str:
    """Text without padding, including the invisible kinds that `str.strip` leaves."""
    return text.replace("\ufeff", "").replace("\u200b", "").strip()


def fold(text: str) -> str:
    """What the spellings of a name have in common, whatever their case, spacing and width."""
    return " ".join(trim(text).translate(FULL_WIDTH).casefold().split())


def name_words(name: str) -> list[str]:
    """The words of a column's name, whether spaces, marks or capitals set them apart."""
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def distinct_cells(series: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the distinct values (-1 for a null), and those values."""
    try:
        positions, values = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        nested = np.array([not pd.api.types.is_scalar(cell) for cell in series])
        raise DataError(
            f"Column {series.name!r} has {cite(series, nested)}, which is not a single value. "
            "Give each part a column of its own."
        ) from error
    if isinstance(values, pd.CategoricalIndex):
        values = values.categories.take(values.codes)
    return positions, values


def distinct_texts(series: pd.Series, most: int | None = None) -> pd.Index:
    """The distinct cells that are text, in order of appearance."""
    if series.dtype.kind not in "OU":
        return pd.Index([], dtype="str")
    try:
        values = distinct_cells(series)[1][:most]
    except DataError:
        return pd.Index([], dtype="str")
    return pd.Index([value for value in values.tolist() if isinstance(value, str)], dtype="str")


def by_row(of_distinct: Any, positions: np.ndarray, null: float | bool = False) -> np.ndarray:
    """Spread one result for each distinct value over the rows; null rows, at position -1, get `null`."""
    return np.append(np.asarray(of_distinct, dtype=type(null)), null)[positions]


def cite(series: pd.Series, bad: np.ndarray) -> str:
    """The first bad value and its row, such as "-1 in row 17 (and 3 more rows)"."""
    rows = np.flatnonzero(bad)
    if not len(rows):
        return "no row"
    more = len(rows) - 1
    others = f" (and {more:,} more row{'s' * (more > 1)})" if more else ""
    return f"{show(series.iloc[rows[0]])} in row {show(series.index[rows[0]])}{others}"


def show(value: object) -> str:
    """A cell or an index label as the user would write it, on one short line."""
    if isinstance(value, tuple):
        return f"({', '.join(map(show, value))})"
    text = str(value)
    if isinstance(value, float | np.floating):
        text = text.removesuffix(".0")  # one missing cell is enough to turn whole numbers into floats
    if len(text) > LONGEST_SHOWN:
        text = text[: LONGEST_SHOWN - 3] + "..."
    return repr(text) if isinstance(value, str) else " ".join(text.split())


def as_names(names: Any) -> tuple[str, ...]:
    """One column's name, or several."""
    return tuple(trim(str(name)) for name in ([names] if isinstance(names, str | int) else names))
