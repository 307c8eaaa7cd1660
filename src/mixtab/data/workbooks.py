"""Read the cells of a workbook as its sheet shows them."""

import re
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from mixtab.errors import DataError

SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
_MOST_NAMED = 5

type Place = tuple[int, int]  # row and column, from 0


@dataclass
class _Markup:
    """What a sheet says of its cells beside their values, which is all that calamine reads."""

    percentages: list[Place] = field(default_factory=list)
    formulas: list[Place] = field(default_factory=list)
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    never_calculated: bool = False  # a program wrote the file, and may have stored 0 for every formula


@dataclass(frozen=True, eq=False)
class Sheet:
    cells: pd.DataFrame  # indexed by line
    errors: dict[Place, str]
    merged: list[tuple[Place, Place]]

    def warn_of_cells(self, first_line: int) -> None:
        """Name the cells, among the table's rows, that were not read as they are stored."""
        if errors := [f"{_address(at)} ({error})" for at, error in self.errors.items() if at[0] + 1 >= first_line]:
            warnings.warn(f"Errors of formulas were read as missing: {some(errors)}.", stacklevel=4)
        if merged := [f"{_address(start)}:{_address(end)}" for start, end in self.merged if end[0] + 1 >= first_line]:
            warnings.warn(
                f"Merged cells were read as one value for each of their rows, in their first column: {some(merged)}.",
                stacklevel=4,
            )


def read_sheet(path: Path) -> Sheet:
    """The first visible sheet that holds a table."""
    suffix = path.suffix.lower()
    with CalamineWorkbook.from_path(path) as book:
        sheets = {
            about.name: book.get_sheet_by_name(about.name, load_merged_cells=suffix != ".ods")
            for about in book.sheets_metadata
            if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet
        }
    if not sheets:
        raise DataError("all its sheets are hidden. Unhide the one with the table.")
    name, *others = [name for name, sheet in sheets.items() if min(sheet.height, sheet.width) > 1] or [
        max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
    ]
    if others:
        warnings.warn(f"{path} has several sheets; only {name!r} was read.", stacklevel=5)
    rows = sheets[name].to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    markup = {".xls": _xls_markup, ".ods": _ods_markup}.get(suffix, _xlsx_markup)(path, name)
    if suffix != ".ods":
        markup.merged = sheets[name].merged_cell_ranges
    return _as_shown(rows, markup)


def _as_shown(rows: list[list[Any]], markup: _Markup) -> Sheet:
    def stored(place: Place) -> Any:
        return rows[place[0]][place[1]] if place[0] < len(rows) and place[1] < len(rows[0]) else None

    all_zero = markup.never_calculated and all(stored(place) == 0 for place in markup.formulas)
    if empty := [_address(place) for place in markup.formulas if all_zero or stored(place) is None]:
        raise DataError(
            f"the formulas in {some(empty)} have no stored value. Recalculate and save it in a spreadsheet program."
        )
    for i, j in markup.percentages:
        if type(stored((i, j))) in (int, float):
            # Text, as in the sheet's own export; never with three decimals, which could be thousands.
            rows[i][j] = re.sub(r"(\.\d{3})$", r"\g<1>0", f"{100 * rows[i][j]:.13g}") + "%"
    errors = {}
    for i, row in enumerate(rows):
        for j, cell in enumerate(row):
            if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
                row[j] = int(cell)
            elif isinstance(cell, CellError) or cell in ERRORS:
                errors[i, j], row[j] = getattr(cell, "value", cell), None
    for start, (last, _) in markup.merged:
        for row in rows[start[0] + 1 : last + 1] if stored(start) is not None else ():
            row[start[1]] = stored(start)
    return Sheet(pd.DataFrame(rows, range(1, len(rows) + 1), dtype=object).fillna(""), errors, markup.merged)


def _is_percentage(number_format: str) -> bool:
    return "%" in re.sub(r'"[^"]*"|\\.', "", number_format)  # a quoted or escaped sign does not scale the number


def _xlsx_markup(path: Path, name: str) -> _Markup:
    markup = _Markup()
    with zipfile.ZipFile(path) as archive:
        # Walking the cells takes ten times as long as reading their values, and most workbooks do not need it.
        signs = {"styles": rb'numFmtId="(9|10)"|%', "worksheets/": rb"<(\w+:)?f[ >/]"}
        parts = ((sign, part) for part in archive.namelist() for folder, sign in signs.items() if folder in part)
        if not any(re.search(sign, archive.read(part)) for sign, part in parts):
            return markup
        about = (archive.read(part) for part in archive.namelist() if part.endswith("workbook.xml"))
        markup.never_calculated = any(b'fullCalcOnLoad="1"' in part for part in about)
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of features that it would not write back
        sheet = openpyxl.load_workbook(file, read_only=True)[name]
        sheet.reset_dimensions()
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.value is not None):
            if cell.data_type == "f":
                markup.formulas.append((cell.row - 1, cell.column - 1))
            if "%" in cell.number_format and _is_percentage(cell.number_format):
                markup.percentages.append((cell.row - 1, cell.column - 1))
    return markup


def _xls_markup(path: Path, name: str) -> _Markup:
    import xlrd

    with xlrd.open_workbook(path, formatting_info=True, on_demand=True) as book:
        formats = (book.format_map[style.format_key].format_str or "" for style in book.xf_list)
        styles = {index for index, number_format in enumerate(formats) if _is_percentage(number_format)}
        rows = book.sheet_by_name(name).get_rows() if styles else ()
        return _Markup([(i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if cell.xf_index in styles])


def _ods_markup(path: Path, name: str) -> _Markup:
    table, office = (f"{{urn:oasis:names:tc:opendocument:xmlns:{space}:1.0}}" for space in ("table", "office"))
    with zipfile.ZipFile(path) as archive:
        content = ElementTree.fromstring(archive.read("content.xml"))
    sheet = next(sheet for sheet in content.iter(f"{table}table") if sheet.get(f"{table}name") == name)

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{table}number-{what}", 1))

    markup, i = _Markup(), 0
    for row in sheet.iter(f"{table}table-row"):
        j, height = 0, count(row, "rows-repeated")
        for cell in row:
            width = count(cell, "columns-repeated")
            if cell.get(f"{office}value-type") == "percentage":
                markup.percentages += [(i + down, j + across) for down in range(height) for across in range(width)]
            if cell.get(f"{table}formula") and not len(cell):
                markup.formulas.append((i, j))
            if (end := (i + count(cell, "rows-spanned") - 1, j + count(cell, "columns-spanned") - 1)) != (i, j):
                markup.merged.append(((i, j), end))
            j += width
        i += height
    return markup


def _address(place: Place) -> str:
    from openpyxl.utils import get_column_letter

    return f"{get_column_letter(place[1] + 1)}{place[0] + 1}"


def some(places: Sequence[str], total: int | None = None) -> str:
    """The first few places, and how many more there are."""
    more = (total or len(places)) - _MOST_NAMED
    return ", ".join(places[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
