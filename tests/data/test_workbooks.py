import zipfile

import openpyxl
import pandas as pd
import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P

from mixtab.data.files import read
from mixtab.data.numbers import read_numbers
from mixtab.errors import DataError

ROWS = [["kind", "share", "count"], ["a", 0.52, 3], ["b", 0.12345, 4], ["c", 0.07, 5]]


def workbook(path, change):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    change(book.active)
    book.save(path)
    return path


def write_xlsx(path):
    def change(sheet):
        for row in (2, 3, 4):
            sheet.cell(row, 2).number_format = "0%"
            sheet.cell(row, 3).number_format = '0"%"'
        sheet.merge_cells("A2:A3")

    workbook(path, change)


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data", cell_overwrite_ok=True)
    for i, row in enumerate(ROWS):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell, xlwt.easyxf(num_format_str="0%" if j == 1 else "General"))
    sheet.write_merge(1, 2, 0, 0, "a")
    book.save(path)


def write_ods(path):
    book, sheet = OpenDocumentSpreadsheet(), Table(name="data")
    for row in ROWS:
        sheet.addElement(line := TableRow())
        for value in row:
            kind = {str: "string", float: "percentage", int: "float"}[type(value)]
            more = {"numberrowsspanned": 2} if value == "a" else {} if kind == "string" else {"value": value}
            (cell := TableCell(valuetype=kind, **more)).addElement(P(text=value))
            line.addElement(CoveredTableCell() if value == "b" else cell)
    book.spreadsheet.addElement(sheet)
    book.save(str(path))


@pytest.mark.parametrize(("suffix", "write"), [(".xlsx", write_xlsx), (".xls", write_xls), (".ods", write_ods)])
def test_percentages_and_merged_cells_are_read_as_shown(tmp_path, suffix, write):
    write(path := tmp_path / f"table{suffix}")
    with pytest.warns(UserWarning, match="Merged cells.*A2:A3"):
        table = read(path)
    (export := tmp_path / "export.csv").write_text("kind,share,count\na,52%,3\na,12.3450%,4\nc,7%,5\n")
    assert table.to_dict("list") == read(export).to_dict("list")
    assert list(read_numbers(table["share"])[0]) == [52, 12.345, 7]


def test_errors_are_missing_and_named(tmp_path):
    with pytest.warns(UserWarning, match=r"C3 \(#DIV/0!\)"):
        table = read(workbook(tmp_path / "table.xlsx", lambda sheet: sheet.cell(3, 3, "#DIV/0!")))
    assert table["count"].equals(pd.Series([3, None, 5]))


def test_formulas_need_a_stored_value_which_may_be_blank(tmp_path):
    path = workbook(tmp_path / "table.xlsx", lambda sheet: sheet.cell(3, 3, '=IF(B3>1,1,"")'))
    with pytest.raises(DataError, match="C3 have no stored value"):
        read(path)
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as saved:
        for part in source.namelist():
            saved.writestr(part, source.read(part).replace(b'<c r="C3"', b'<c r="C3" t="str"'))
    assert read(tmp_path / "saved.xlsx")["count"].equals(pd.Series([3, None, 5]))


def test_a_hidden_sheet_is_passed_over(tmp_path):
    def change(sheet):
        hidden = sheet.parent.create_sheet("lookup", 0)
        hidden.append(["code", "name"])
        hidden.append([1, "x"])
        hidden.sheet_state, sheet.parent.active = "hidden", 1

    assert list(read(workbook(tmp_path / "table.xlsx", change))) == ROWS[0]
