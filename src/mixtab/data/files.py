"""Read a table from a file as people save it, losing no row and guessing no number."""

import csv
import gzip
import io
import os
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import batched, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.frames import SEPARATORS, as_frame, show
from mixtab.data.numbers import TEXT, is_code, is_marker, is_number, matches, read_numbers, tidy
from mixtab.errors import DataError

EXCEL_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
PARQUET_SUFFIXES = {".parquet", ".pq"}
TOP_ROWS = 100  # enough to tell the separator and the header
FEW_LAST = 10  # where totals and notes are looked for
_NO_SEPARATOR = "\x1f"


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The table in a CSV, TSV or TXT file (gzipped or not), an Excel workbook or a Parquet file."""
    path = Path(path)
    try:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            return as_frame(_read_binary(pd.read_parquet, path))
        if path.suffix.lower() in EXCEL_SUFFIXES:
            return _type_columns(_cut_table(_read_sheet(path)), point_is_usual=False)
        text = _read_text(path)
        separator = _find_separator(text, spaces=".txt" in path.name.lower())
        cells, widths = _split(text, separator)
        return _type_columns(_cut_table(cells, widths), point_is_usual=separator != ";")
    except (DataError, OSError, EOFError, zlib.error) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise DataError(f"Cannot read {path}: {cause}") from error


def _read_binary(reader: Any, path: Path, **options: object) -> Any:
    path.stat()  # so that a wrong path is not reported as a damaged file
    try:
        return reader(path, **options)
    except Exception as error:  # each reader has exceptions of its own for a damaged file
        raise DataError(f"it does not open as {path.suffix} ({error}). Save it again as CSV or .xlsx.") from error


def _read_sheet(path: Path) -> pd.DataFrame:
    """The cells of the first sheet that holds a table, indexed by line."""
    sheets = _read_binary(pd.read_excel, path, sheet_name=None, header=None, dtype=object, na_filter=False)
    first, *others = [name for name, cells in sheets.items() if min(cells.shape) > 1] or [
        max(sheets, key=lambda name: sheets[name].size)
    ]
    if others:
        warnings.warn(f"{path} has several sheets; only {first!r} was read.", stacklevel=3)
    return sheets[first].fillna("").rename(index=lambda row: row + 1)


def _read_text(path: Path) -> str:
    data = path.read_bytes()
    try:
        text = (gzip.decompress(data) if path.suffix.lower() == ".gz" else data).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise DataError('it is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").')
    return text


def _records(text: str, separator: str, *, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)


def _find_separator(text: str, *, spaces: bool) -> str:
    """The separator that splits its lines most evenly."""
    top = text[: 2**17 - 1]  # no cell can then exceed the csv module's limit

    def evenness(separator: str) -> tuple[bool, float]:
        rows = [row for row in islice(_records(top, separator), TOP_ROWS) if "".join(row).strip()]
        # A header has a word in it: lines such as "1,5" alone are one column with decimal commas.
        has_header = separator != "," or any(
            len(row) > 1 and not re.fullmatch(r"[-\d,.]+", ",".join(row)) for row in rows
        )
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths or not (has_header or len(rows[0]) > 1):
            return False, 0
        share = max(widths.values()) / len(rows)
        return share == 1 if separator == " " else len(rows[0]) > 1 or widths.total() >= len(rows) / 2, share

    scores = {separator: evenness(separator) for separator in [*SEPARATORS, *" " * spaces]}
    # A title or a note must not tip the balance towards commas, which also occur inside cells.
    best = max(share for plausible, share in [*scores.values(), (True, 0)] if plausible)
    for separator, (plausible, share) in scores.items():
        if plausible and share >= 0.75 * best:
            return separator
    if re.match(r'"[^\r\n]*([\t;|]|,[^ ])[^\r\n]*"[\r\n]+"', top):
        raise DataError("each line is inside one pair of quotes, which makes it one cell. Remove those quotes.")
    return _NO_SEPARATOR


def _split(text: str, separator: str) -> tuple[pd.DataFrame, pd.Series]:
    """The cells of each record, and how many it has, both indexed by line."""
    # The csv module, unlike pandas, tells a blank line from a record of empty cells and a short record from a full one.
    reader = _records(text, separator, strict=True)
    widths: dict[int, int] = {}

    def rows() -> Iterable[list[str]]:
        line = 1
        try:
            for row in reader:
                if len(row) > 1 or "".join(row).strip() or separator == _NO_SEPARATOR:
                    widths[line] = max(len(row), 1)
                    yield row
                line = reader.line_num + 1
        except csv.Error as error:
            raise DataError(f"line {line} has a quote that is not closed where its cell ends ({error}).") from error

    # In batches, because Python's strings take many times the memory of Arrow's.
    parts = [
        pd.DataFrame(dict(enumerate(zip_longest(*batch))), index=range(len(batch)), dtype=TEXT)
        for batch in batched(rows(), 20_000)
    ]
    cells = pd.concat(parts).fillna("") if parts else pd.DataFrame()
    return cells.set_axis(list(widths)), pd.Series(widths)


def _cut_table(cells: pd.DataFrame, widths: pd.Series | None = None) -> pd.DataFrame:
    """The rows under the header, named by it, without the title and the empty margins."""
    text = cells.astype(TEXT).apply(lambda column: column.str.strip())
    filled = (text != "").astype(bool)
    lines = text.index[filled.any(axis=1)]
    if not len(lines):
        raise DataError("it is empty.")
    header_line = _find_header(text.loc[lines[:TOP_ROWS]])
    text = text.loc[header_line : lines[-1], filled.loc[header_line:].any()]
    if len(text) == 1:
        raise DataError("it has a header but no rows.")
    if widths is not None:
        _check_widths(filled.loc[text.index], widths)
    _check_rows(text)
    names = [name or f"Unnamed: {position}" for position, name in enumerate(text.iloc[0])]
    return as_frame(cells.loc[text.index[1:], text.columns].set_axis(names, axis=1).reset_index(drop=True))


def _find_header(top: pd.DataFrame) -> int:
    """The line of the first row that is not a title."""
    filled = (top != "").to_numpy(dtype=bool)
    flat = tidy(pd.Index(top.to_numpy().ravel()))
    number = is_number(flat).reshape(top.shape)
    word = ~number & ~is_marker(flat).reshape(top.shape)
    n_filled = filled.sum(axis=1)
    last_column = np.flatnonzero(filled[n_filled.argmax()])[-1]
    for row in range(len(top) - 1):
        sparse = 2 * n_filled[row] <= n_filled.max() and not filled[row, last_column]
        # A title with several cells shows by the fuller row below it, which has words on top of numbers.
        heads_numbers = word[row + 1] & number[row + 2 :].any(axis=0) & ~word[row + 2 :].any(axis=0)
        above_header = n_filled[row] < n_filled[row + 1] and heads_numbers.any() and not number[row + 1].any()
        if not (sparse or above_header):
            break
    else:
        row = 0

    names, values = top.iloc[row].to_numpy(), top.iloc[row + 1 :].to_numpy()
    recurs = (values[(values != names).any(axis=1)] == names).any(axis=0) & word[row]
    numbers = pd.to_numeric(names[number[row]], errors="coerce")
    steps = np.diff(numbers)
    # Years, item numbers and wavelengths are fair names.
    numbered = ((steps > 0).all() and np.allclose(steps, steps[:1])) or ((numbers > 1900) & (numbers < 2100)).all()
    if number[row].all() and len(numbers) <= 2:  # too few to show a sequence, unless it counts from the start
        numbered = numbered and numbers[0] in (0, 1) and (steps == 1).all()
    if 2 * (recurs.sum() + (0 if numbered else len(numbers))) > n_filled[row]:
        raise DataError(f"line {top.index[row]} holds values, not names. Add a header line that names the columns.")
    return top.index[row]


def _check_widths(filled: pd.DataFrame, widths: pd.Series) -> None:
    """Refuse records whose cells may have slipped into the wrong columns."""
    widths = widths.loc[filled.index]
    n_named = np.flatnonzero(filled.iloc[0])[-1] + 1
    too_long = filled.iloc[:, widths.iloc[0] :].any(axis=1)
    if (ragged := too_long | ((widths < n_named) & filled.any(axis=1))).any():
        line = ragged.idxmax()
        raise DataError(
            f"line {line} has {widths[line]} cell{'s' * int(widths[line] > 1)} but the header has {widths.iloc[0]}. "
            "Give each line one cell for each column, quote cells that contain the separator, and remove any notes."
        )


def _check_rows(text: pd.DataFrame) -> None:
    """Refuse lines that are not observations, since dropping them would be a guess. The header is the first row."""
    again = text.iloc[1:].eq(text.iloc[0]).all(axis=1)
    if again.any() and text.shape[1] > 1 and not is_number(text.iloc[0]).all():
        raise DataError(f"line {again.idxmax()} repeats the header. Remove it.")
    bottom = text.iloc[1:].tail(FEW_LAST)
    filled = (bottom != "").to_numpy(dtype=bool)
    for row in np.flatnonzero(filled.any(axis=1)):
        column = filled[row].argmax()
        cell = bottom.iloc[row, column]
        is_total = re.fullmatch(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|合計):?", cell)
        is_note = text.shape[1] > 1 and row and not filled[row - 1].any() and (filled[row:].sum(axis=1) <= 1).all()
        if (
            (is_total or is_note)
            and (text.iloc[:, column] == cell).sum() == 1
            and not is_number(tidy(pd.Index([cell])))
        ):
            raise DataError(
                f"line {bottom.index[row]} ({show(cell)}) seems to be a total or a note under the table. Remove it."
            )


def _type_columns(table: pd.DataFrame, *, point_is_usual: bool) -> pd.DataFrame:
    """Turn the columns that hold numbers into numbers. The rest stay as written, with empty cells missing."""
    columns = [column.mask(column == "").infer_objects() for _, column in table.items()]
    unsettled, marks = {}, set()
    for position, column in enumerate(columns):
        if column.dtype.kind != "O":
            continue
        text = tidy(pd.Index(column.dropna().unique()))
        number = is_number(text)
        # Text that may be a level, or is better left with its unit, is read when its family is known.
        as_written = is_code(text) | matches(text, r"(?i)none|.*%")
        if (number.any() or text.empty) and (number | is_marker(text)).all() and not as_written.any():
            try:
                numbers, mark = read_numbers(column)
            except DataError:
                unsettled[position] = text
            else:
                columns[position] = _as_column(numbers)
                marks |= {mark} - {None}
    # "1.234" is read as the file's other columns are. If they disagree it stays text, and is refused when used.
    for position, text in unsettled.items():
        evidence = marks | ({"."} if point_is_usual and not text.str.contains(",").any() else set())
        if len(evidence) == 1:
            with suppress(DataError):
                columns[position] = _as_column(read_numbers(columns[position], *evidence)[0])
    return pd.concat(columns, axis=1).set_axis(table.columns, axis=1)


def _as_column(numbers: np.ndarray) -> pd.Series:
    is_whole = ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all()
    return pd.Series(numbers.astype(np.int64) if is_whole else numbers)
