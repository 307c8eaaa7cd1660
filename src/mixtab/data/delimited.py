"""Split a text file into cells."""

import csv
import gzip
import io
import re
from collections.abc import Iterable
from itertools import batched, islice, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from mixtab.data.frames import SEPARATORS
from mixtab.data.numbers import TEXT
from mixtab.errors import DataError

_NO_SEPARATOR = "\x1f"
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 2**17 - 1  # no cell can then exceed CleverCSV's limit


def read_delimited(path: Path) -> tuple[pd.DataFrame, pd.Series, str]:
    """The cells of each record and how many it has, both indexed by line; and the separator."""
    text = _read_text(path)
    limit = csv.field_size_limit(2**31 - 1)
    try:
        separator = _find_separator(text, spaces=".txt" in path.name.lower())
        return *_split(text, separator), separator
    finally:
        csv.field_size_limit(limit)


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
    """The separator with the best consistency score of CleverCSV (van den Burg et al. 2019)."""
    lines = list(islice(filter(str.strip, io.StringIO(text[:_SAMPLE_CHARACTERS], newline=None)), _SAMPLE_LINES + 1))
    is_cut = len(lines) > _SAMPLE_LINES or (len(text) > _SAMPLE_CHARACTERS and len(lines) > 2)
    sample = re.sub(" +", " ", "".join(lines[: -1 if is_cut else None]))
    dialects = [SimpleDialect(mark, '"', "") for mark in [*SEPARATORS, *" " * spaces] if _makes_columns(sample, mark)]
    if dialects:
        # The score falls with each layout of line, so a title would count against the true separator alone.
        samples = [sample, "".join(lines[len(lines) // 2 : -1 if is_cut else None])]
        whole, lower = (ConsistencyDetector(skip=False).compute_consistency_scores(s, dialects) for s in samples)
        return max(dialects, key=lambda dialect: (whole[dialect].Q or 0) * (lower[dialect].Q or 0)).delimiter or ""
    if re.match(r'"[^\n]*([\t;|]|,[^ ])[^\n]*"\n"', sample):
        raise DataError("each line is inside one pair of quotes, which makes it one cell. Remove those quotes.")
    return _NO_SEPARATOR


def _makes_columns(sample: str, separator: str) -> bool:
    """Whether a mark could be the separator, and is not just something that the cells of one column contain."""
    rows = list(_records(sample, separator))
    split = [row for row in rows if len(row) > 1]
    if not split:
        return False
    if separator == " ":
        return len({len(row) for row in rows}) == 1
    if len(rows[0]) > 1:
        return True
    below = {cell for row in split[1:] for cell in row}
    if separator in ";|" and all(cell in below and not re.search(r"\d", cell) for cell in split[0]):
        return False  # one column of lists, such as "bus;tram"
    # Below a title, the header has a word in it: lines such as "1,5" alone are one column with decimal commas.
    return 2 * len(split) >= len(rows) and not all(re.fullmatch(r"[-\d,.]+", separator.join(row)) for row in split)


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
