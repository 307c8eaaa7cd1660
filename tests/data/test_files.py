import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixtab.data import files
from mixtab.data.files import read_table
from mixtab.data.numbers import read_numbers
from mixtab.errors import DataError

CLEAN = {"kind": ["a", "b"], "size": [1.5, 2.25], "count": [3, 4]}


def cells(table):
    return table.astype(object).where(table.notna(), None).to_dict("list")


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "kind,size,count\na,1.5,3\nb,2.25,4",
        "\ufeffkind;size;count\r\na;1,5;3\r\nb;2,25;4\r\n",
        "kind\tsize\tcount\ra\t1.5\t3\rb\t2.25\t4\r",
        "kind|size|count\na|1.5|3\nb|2.25|4\n",
        "kind   size count\na  1.5 3\nb  2.25 4\n",
        'kind , size, count\na, "1,5", 3\nb, "2,25", 4\n',
        "sep=;\nkind;size;count\na;1,5;3\nb;2,25;4\n",
        "Survey, wave 2\n\nkind;size;count\na;1,5;3\nb;2,25;4\n",
        "Survey,,\nExported,today,\n,,\nkind,size,count\na,1.5,3\nb,2.25,4\n",
        "\n\nkind,size,count\n\na,1.5,3\n  \nb,2.25,4\n,,\n\n",
        ",kind,size,count,\n,a,1.5,3,\n,b,2.25,4,\n",
        "kind,size,count\na,1.5,3,\nb,2.25,4,\n",
    ],
)
def test_ways_of_saving_give_the_clean_table(read, text):
    assert cells(read(text, "table.txt")) == CLEAN


def test_other_formats(read, tmp_path):
    clean = pd.DataFrame(CLEAN)
    clean.to_parquet(tmp_path / "table.parquet")
    with pd.ExcelWriter(tmp_path / "table.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"About": ["a survey"]}).to_excel(book, sheet_name="notes", index=False)
        clean.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "Survey"
    assert cells(read_table(tmp_path / "table.parquet")) == CLEAN
    assert cells(read_table(tmp_path / "table.xlsx")) == CLEAN
    assert cells(read(gzip.compress(clean.to_csv(index=False).encode()), "table.csv.gz")) == CLEAN


def test_an_unread_sheet_is_mentioned(tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx", engine="openpyxl") as book:
        for name in ("first", "second"):
            pd.DataFrame(CLEAN).to_excel(book, sheet_name=name, index=False)
    with pytest.warns(UserWarning, match="only 'first'"):
        assert cells(read_table(tmp_path / "table.xlsx")) == CLEAN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,2\n,\n3,4\n", {"a": [1, None, 3], "b": [2, None, 4]}),
        ("a\n1\n\n3\n\n", {"a": [1, None, 3]}),
        ("a\nbus;car\ncar;bus\n", {"a": ["bus;car", "car;bus"]}),
        ("a\n1,5\n2,5\n", {"a": [1.5, 2.5]}),
        (
            "a,b,c,d\nNA,007,None,NA\nEU,12,1,2\n",
            {"a": ["NA", "EU"], "b": ["007", "12"], "c": ["None", "1"], "d": [None, 2]},
        ),
        ("a,b\n1.234,x\n", {"a": [1.234], "b": ["x"]}),
        ("a;b\n1.234;2,5\n", {"a": [1234], "b": [2.5]}),
        ("a;b\n1.234;2.5\n", {"a": [1.234], "b": [2.5]}),
        (",a\n0,x\n1,y\n", {"Unnamed: 0": [0, 1], "a": ["x", "y"]}),
        ("land,2019,2020\nx,5,1\n", {"land": ["x"], "2019": [5], "2020": [1]}),
        ("0,1\n0,1\n5,6\n", {"0": [0, 5], "1": [1, 6]}),
        ('a,b\n"x\n\ny",1\n', {"a": ["x\n\ny"], "b": [1]}),
    ],
)
def test_cells(read, text, expected):
    assert cells(read(text)) == expected


def test_an_ambiguous_number_is_refused_when_used(read):
    with pytest.raises(DataError, match=r"'1.234' in row 0.*ambiguous"):
        read_numbers(read("a;b\n1.234;2\n")["a"])


def test_a_repeated_name_is_kept(read):
    assert list(read("a,a,b\n1,2,3\n")) == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\n\n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("a,b\n1,2\n\n3\n6,7\n", "line 4 has 1 cell "),
        ('a,b\n1,"2\n3,4\n', "line 2 has a quote"),
        ('"a,b"\n"1,2"\n', "pair of quotes"),
        ("5,3,x\n1,2,x\n", "line 1 holds values"),
        ("a,b\n1,2\na,b\n3,4\n", "line 3 repeats the header"),
        ("a,b\nx,2\ny,3\nTotal,5\n", "line 4 .'Total'."),
        ("a,b\nx,2\n,\nSource: us,\n", "line 4 .*note"),
        ("a,b\né,1\n".encode("cp1252"), "Save it as UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_refusals_name_the_cause(read, content, cause):
    with pytest.raises(DataError, match=f"^Cannot read .*table.csv: .*{cause}"):
        read(content)


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet", "table.csv.gz"])
def test_absent_and_damaged_files(read, tmp_path, name):
    with pytest.raises(DataError, match="No such file"):
        read_table(tmp_path / name)
    with pytest.raises(DataError, match=r"^Cannot read [^\n]*$"):
        read("damaged", name)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(["x, y", "x;y", 'say "x"', "NA"]), st.integers(-999, 999)), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_what_pandas_writes_reads_back(tmp_path_factory, rows, separator):
    table = pd.DataFrame(rows, columns=["label", "number"])
    path = tmp_path_factory.mktemp("tables") / "table.csv"
    table.to_csv(path, sep=separator, index=False)
    assert cells(read_table(path)) == cells(table)


@pytest.mark.parametrize("file", ["housevotes84.csv", "election.csv", "prostate506.csv", "faithful.csv"])
def test_clean_files_read_as_pandas_reads_them(data_dir, file):
    assert cells(read_table(data_dir / file)) == cells(pd.read_csv(data_dir / file))


@pytest.mark.parametrize(
    "file",
    ["comma_bom.csv", "semicolon_bom.csv", "tabs_space_padded.csv", "currency_padded_header.csv", "excel_a.xlsx"],
)
def test_messy_customers(data_dir, file):
    clean, messy = pd.read_csv(data_dir / "customers.tsv", sep="\t"), read_table(data_dir / "messy" / file)
    for name in ("Income", "MntWines", "Response"):
        np.testing.assert_array_equal(np.sort(messy[name]), np.sort(clean[name]))
    assert sorted(messy["Marital_Status"].str.strip()) == sorted(clean["Marital_Status"])


def test_the_other_messy_customers(data_dir):
    assert read_table(data_dir / "messy" / "trailing_comma.csv").shape == (2238, 30)
    with pytest.raises(DataError, match="pair of quotes"):
        read_table(data_dir / "messy" / "whole_line_quoted_tabs.csv")


@pytest.mark.parametrize("title", ["", "Survey of travel\nExported: today\n\n"])
@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize(("separator", "inside"), [(",", ";"), (",", "|"), (";", ","), ("\t", ";"), (";", "|")])
def test_a_mark_inside_cells_is_not_the_separator(read, separator, inside, width, title):
    table = pd.DataFrame({f"n{j}": np.arange(30) % 7 + j for j in range(width)})
    table["modes"] = [inside.join(pair) for pair in [("bus", "tram"), ("car", "bus"), ("a", "c")] * 10]
    assert cells(read(title + table.to_csv(sep=separator, index=False))) == cells(table)


def test_values_without_a_dot_can_point_to_thousands(read):
    with pytest.raises(DataError, match=r"'6.207' in row 0.*6207.*6\.207"):
        read_numbers(read("a\tb\n6.207\t1.5\n7.682\t2\n884\t3\n")["a"])
    assert list(read("a\tb\n6.207\t1\n7.682\t2\n7\t3\n0\t4\n")["a"]) == [6.207, 7.682, 7, 0]


@pytest.mark.parametrize(
    "extra",
    [
        "-,-,-\n",
        "-,cm,-\n",
        ",[cm],[1/h]\n",
        'What kind?,How large?,How many?\n"{""ImportId"":""Q1""}","{""ImportId"":""Q2""}","{""ImportId"":""Q3""}"\n',
        "Response,Open-Ended Response,Open-Ended Response\n",
    ],
)
def test_rows_that_describe_the_columns_are_left_out_and_named(read, extra):
    with pytest.warns(UserWarning, match="was left out") as caught:
        assert cells(read(f"kind,size,count\n{extra}a,1.5,3\nb,2.25,4\n")) == CLEAN
    assert [str(warning.message)[:6] for warning in caught] == ["Line 2", "Line 3"][: extra.count("\n")]


@pytest.mark.parametrize("first", ["c,-,-", "NA,NA,NA", "c,unknown,unknown", "a,big,many", ",,"])
def test_a_first_row_with_gaps_is_a_row(read, first):
    assert len(read(f"kind,size,count\n{first}\na,1.5,3\nb,2.25,4\n")) == 3


def test_options_under_a_question_name_their_columns(read):
    with pytest.warns(UserWarning, match="Line 2"):
        table = read("id,Travel?,,Rating\n,Bus,Tram,Response\n1,Bus,,good\n2,,Tram,bad\n")
    assert cells(table) == {"id": [1, 2], "Travel?": ["Bus", None], "Tram": [None, "Tram"], "Rating": ["good", "bad"]}


def test_a_huge_cell(read):
    assert read(f'a,b\n1,"{"x, " * 100_000}"\n2,y\n')["b"].str.len().tolist() == [300_000, 1]


def test_a_parquet_index_is_a_column(tmp_path):
    pd.DataFrame(CLEAN).set_index("kind").to_parquet(tmp_path / "table.parquet")
    assert cells(read_table(tmp_path / "table.parquet")) == CLEAN


def test_errors_in_an_export_are_missing_and_named(read):
    with pytest.warns(UserWarning, match="line 3 of 'b' .#DIV/0!"):
        assert cells(read("a,b\n1,2\n3,#DIV/0!\n")) == {"a": [1, 3], "b": [2, None]}


def test_read_blanks_missing_words_unless_they_are_levels(tmp_path):
    (path := tmp_path / "table.csv").write_text("a,b\nred,1\nNA,2\n")
    with pytest.warns(UserWarning, match="'NA' was read as missing in 'a'"):
        assert cells(files.read(path))["a"] == ["red", None]
    assert cells(files.read(path, levels={"a": ["NA"]}))["a"] == ["red", "NA"]
