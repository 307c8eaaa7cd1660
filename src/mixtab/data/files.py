"""Read a table from a file as people save it, losing no row and guessing no number."""

import os
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from mixtab.data import labelled_files, workbooks
from mixtab.data.delimited import read_delimited
from mixtab.data.frames import as_frame
from mixtab.data.layout import cut_table
from mixtab.data.missing_words import blank_missing_words
from mixtab.data.numbers import is_code, is_marker, is_number, matches, points_to_thousands, read_numbers, tidy
from mixtab.errors import DataError

PARQUET_SUFFIXES = {".parquet", ".pq"}


def read(
    path: str | os.PathLike[str],
    *,
    levels: Mapping[str, Sequence] | None = None,
    columns: Iterable[str] | None = None,
) -> pd.DataFrame:
    """The table in a file, as the command line would fit it.

    Parameters
    ----------
    path
        A CSV, TSV or TXT file (gzipped or not), a workbook (.xlsx, .xls, .ods), a Parquet file, or a file of
        SPSS, Stata or SAS. The last three leave their variable labels in `df.attrs["variable_labels"]`.
    levels
        By column, labels to keep although they look like a word for a missing cell: `{"region": ["NA"]}`.
    columns
        The columns that will be used, if not all. Words such as "NA" in the others stay as they are written.

    Examples
    --------
    >>> sweep = mt.sweep("auto", mt.read("survey.sav"))  # doctest: +SKIP
    """
    table = read_table(path)
    used = table.columns.drop_duplicates(keep=False) if columns is None else columns
    return blank_missing_words(table, dict.fromkeys(used, ()) | dict(levels or {}))


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The table in a file, with its labels as they are written."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own method raises for "~$Book.xlsx"
    suffix = path.suffix.lower()
    try:
        if suffix in PARQUET_SUFFIXES:
            return as_frame(_read_binary(_read_parquet, path))
        if suffix in labelled_files.READERS:
            return as_frame(_read_binary(labelled_files.read_labelled, path))
        if suffix in workbooks.SUFFIXES:
            sheet = _read_binary(workbooks.read_sheet, path)
            table = cut_table(sheet.cells)
            sheet.warn_of_cells(table.index[0])
            return _type_columns(table, point_is_usual=False)
        cells, widths, separator = read_delimited(path)
        return _type_columns(_blank_errors(cut_table(cells, widths)), point_is_usual=separator != ";")
    except (DataError, OSError, EOFError, zlib.error) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise DataError(f"Cannot read {path}: {cause}") from error


def _read_binary[Result](reader: Callable[[Path], Result], path: Path) -> Result:
    path.stat()  # so that a wrong path is not reported as a damaged file
    try:
        return reader(path)
    except (DataError, Warning, MemoryError):
        raise
    except Exception as error:  # each reader has exceptions of its own for a damaged file
        raise DataError(f"it does not open as {path.suffix} ({error}). Save it again as CSV or .xlsx.") from error


def _read_parquet(path: Path) -> pd.DataFrame:
    """A column that pandas saved as the index is a column again."""
    table = pd.read_parquet(path)
    named = [name for name in table.index.names if name is not None and name not in table.columns]
    return (table.reset_index(named) if named else table).reset_index(drop=True)


def _blank_errors(table: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet writes its errors into an export as text. They are missing, as in the workbook."""
    failed = table.isin(workbooks.ERRORS).to_numpy()
    if not failed.any():
        return table
    places = [f"line {table.index[i]} of {table.columns[j]!r} ({table.iat[i, j]})" for i, j in np.argwhere(failed)[:9]]
    warnings.warn(f"Errors of formulas were read as missing: {workbooks.some(places, failed.sum())}.", stacklevel=4)
    return table.mask(failed, "")


def _type_columns(table: pd.DataFrame, *, point_is_usual: bool) -> pd.DataFrame:
    """Turn the columns that hold numbers into numbers. The rest stay as written, with empty cells missing."""
    table = table.reset_index(drop=True)
    columns = [column.mask(column == "").infer_objects() for _, column in table.items()]
    unsettled, marks = {}, set[str]()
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
                marks |= {mark} if mark else set()
    # "1.234" is read as the file's other columns are. If they disagree it stays text, and is refused when used.
    for position, text in unsettled.items():
        evidence = marks | ({"."} if point_is_usual and not text.str.contains(",").any() else set())
        if len(evidence) == 1 and not points_to_thousands(text, *evidence):
            with suppress(DataError):
                columns[position] = _as_column(read_numbers(columns[position], *evidence)[0])
    return pd.concat(columns, axis=1).set_axis(table.columns, axis=1)


def _as_column(numbers: np.ndarray) -> pd.Series:
    is_whole = ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all()
    return pd.Series(numbers.astype(np.int64) if is_whole else numbers)
