"""Find the table among a file's cells: its header, and the rows that are observations."""

import re
import warnings

import numpy as np
import pandas as pd

from mixtab.data.frames import as_frame, show
from mixtab.data.numbers import TEXT, is_marker, is_number, matches, tidy
from mixtab.errors import DataError

TOP_ROWS = 100  # enough to tell the header
FEW_LAST = 10  # where totals and notes are looked for
_MOST_EXTRA_HEADERS = 3


def cut_table(cells: pd.DataFrame, widths: pd.Series | None = None) -> pd.DataFrame:
    """The rows under the header, named by it, without the title and the empty margins. They keep their lines."""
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
    names = text.iloc[0]
    if n_extra := _count_extra_headers(text):
        names = text.iloc[: n_extra + 1].replace("", None).bfill().iloc[0].fillna("")
        for line, row in text.iloc[1 : n_extra + 1].iterrows():
            warnings.warn(
                f"Line {line} ({', '.join(map(show, row[row != ''].head(3)))}) was left out: it describes the "
                "columns, and is no row of the table.",
                stacklevel=4,
            )
        text = text.drop(text.index[1 : n_extra + 1])
    _check_rows(text)
    headers = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    return as_frame(cells.loc[text.index[1:], text.columns].set_axis(headers, axis=1))


def _count_extra_headers(text: pd.DataFrame) -> int:
    """How many rows under the header give units, the questions' wording or the like. The header is the first row."""
    top = text.iloc[1:TOP_ROWS]
    flat = tidy(pd.Index(top.to_numpy().ravel()))
    cells = flat.to_numpy().reshape(top.shape)
    number, marker = is_number(flat).reshape(top.shape), is_marker(flat).reshape(top.shape)
    unit = matches(flat, r"[-—_=]+|\(.*\)|\[.*\]").reshape(top.shape)
    of_tool = matches(flat, r"\{.*ImportId.*\}|(Open-Ended )?Response").reshape(top.shape)  # Qualtrics, SurveyMonkey
    word = ~number & ~marker & ~unit

    def describes_columns(row: int, body: slice) -> bool:
        if (of_tool[row] & ~of_tool[body].any(axis=0) & (cells[body] != "").any(axis=0)).any():
            return True
        recurs = word[row] & (cells[body] == cells[row]).any(axis=0)
        above_numbers = word[row] & number[body].any(axis=0) & ~word[body].any(axis=0)
        n_levels = np.array([len(set(column)) for column in cells[body].T])
        above_labels = word[row] & ~recurs & (5 * n_levels <= word[body].sum(axis=0))
        if number[row].any() or 4 * recurs.sum() > unit[row].sum() + above_numbers.sum():
            return False
        only_units = (unit[row] | above_numbers).any() and not (word[row] & ~above_numbers).any()
        n_strays = len(set(cells[row, above_numbers | above_labels]))
        return only_units or len(set(cells[row, above_numbers])) >= 2 or n_strays >= 3

    for count in range(min(_MOST_EXTRA_HEADERS, len(top) - 1) * (top.shape[1] > 1), 0, -1):
        if all(describes_columns(row, slice(count, None)) for row in range(count)):
            return count
    return 0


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
