import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mixtab.data.frames import as_frame, cite, locate_columns
from mixtab.data.labels import find_levels
from mixtab.errors import DataError


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_every_kind_of_table_gives_the_same_frame(make):
    frame = as_frame(make({" Income ": [1.5, 2.5], "\ufeffkind": ["a", "b"]}))
    assert frame.to_dict("list") == {"Income": [1.5, 2.5], "kind": ["a", "b"]}


def test_input_is_neither_changed_nor_copied():
    table = pd.DataFrame({" a": [1.0, np.nan], 3: [2.0, np.nan]}, index=["x", "x"])
    frame = as_frame(table)
    assert (list(frame), list(table), list(frame.index)) == (["a", "3"], [" a", 3], ["x", "x"])
    assert np.shares_memory(frame["a"].to_numpy(), table[" a"].to_numpy())
    assert as_frame(frame) is frame


@pytest.mark.parametrize(
    ("table", "mend"),
    [
        ("table.csv", "mt.read"),
        (Path("table.csv"), "mt.read"),
        (pd.Series([1]), "to_frame"),
        (pl.Series([1]), "to_frame"),
        (np.ones((2, 2)), "columns="),
        (pl.LazyFrame({"a": [1]}), "collect"),
        ({"a": [1], "b": [1, 2]}, "one length"),
        (pd.DataFrame({("a", "b"): [1]}), "one name"),
    ],
)
def test_other_things_are_refused_with_the_mend(table, mend):
    with pytest.raises(DataError, match=mend):
        as_frame(table)


def test_exact_match_comes_before_a_loose_one():
    frame = pd.DataFrame({"age": [1], "Age": [2], "INCOME": [3]})
    found = locate_columns(frame, ["Age", " income"])
    assert {name: column[0] for name, column in found.items()} == {"Age": 2, " income": 3}


def test_one_column_does_not_serve_two_names():
    assert list(locate_columns(pd.DataFrame({"a": [1]}), ["A", "a"], allow_absent=True)) == ["a"]


def test_one_error_names_every_problem():
    frame = pd.DataFrame([[1, 2, 3]], columns=["Income", "x", "x"])
    with pytest.raises(DataError, match=r"'Incom'. Did you mean 'Income'.*2 columns named 'x'.*no column 'Age'"):
        locate_columns(frame, ["Incom", "x", "Age"])
    assert list(locate_columns(frame, ["Income", "Age"], allow_absent=True)) == ["Income"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a;b\n1;2\n", "sep=';'"), ('"a,b"\n"1,2"\n', "pair of quotes"), ("Survey,\na,b\n1,2\n", "title above")],
)
def test_a_misread_file_is_named_as_the_cause(text, cause):
    with pytest.raises(DataError, match=cause):
        locate_columns(pd.read_csv(io.StringIO(text)), ["a"])


def test_cite():
    series = pd.Series([3, -1, -2, np.nan], index=[5, 17, 2, 0])
    assert cite(series, series.to_numpy() == -1) == "-1 in row 17"
    assert cite(series, series.to_numpy() < 0) == "-1 in row 17 (and 1 more row)"
    long = pd.Series(["x" * 99], index=pd.MultiIndex.from_tuples([("a", 1)]))
    assert cite(long, np.array([True])) == f"'{'x' * 37}...' in row ('a', 1)"


def in_pandas(array):
    return pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(array)})


@pytest.mark.parametrize(
    ("table", "cells"),
    [
        (pd.DataFrame({"x": pd.arrays.SparseArray([0, 2, 0])}), [0, 2, 0]),
        (pd.DataFrame({"x": pd.arrays.SparseArray(["a", "b", "a"])}), ["a", "b", "a"]),
        (in_pandas(pa.array(["a", "b"], pa.string_view())), ["a", "b"]),
        (pa.table({"x": pa.array(["a", "b"], pa.string_view())}), ["a", "b"]),
        (in_pandas(pa.DictionaryArray.from_arrays([1, 0], pa.array(["a", "b"], pa.string_view()))), ["b", "a"]),
        (pl.DataFrame({"x": pl.Series([1, 2], dtype=pl.Int128)}), [1, 2]),
        (pl.DataFrame({"x": pl.Series([1, 2**100], dtype=pl.Int128)}), ["1", str(2**100)]),
    ],
)
def test_unusual_dtypes_are_read(table, cells):
    column = as_frame(table)["x"]
    assert list(column) == cells
    assert find_levels(column) == tuple(sorted(set(cells)))


def test_declared_orders_survive():
    levels = ["red", "amber", "green"]
    dictionary = pa.DictionaryArray.from_arrays([2, 0, None], levels, ordered=True)
    enum = pl.DataFrame({"x": pl.Series(["green", "red"], dtype=pl.Enum(levels))})
    for table in (in_pandas(dictionary), pa.table({"x": dictionary}), enum):
        assert find_levels(as_frame(table)["x"]) == tuple(levels)
