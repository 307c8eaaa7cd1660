import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mixtab.data.frames import as_frame
from mixtab.data.labels import find_levels, read_codes
from mixtab.errors import DataError

nan = np.nan


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        ([30.0, 10.0, nan, 2.5], [2.5, 10, 30]),
        (["10", "9", "-1", "007", "7"], ["-1", "007", "7", "9", "10"]),
        (["item 10", "Item 2", "apple"], ["apple", "Item 2", "item 10"]),
        ([" Married", "married", "MARRIED ", "married ", "Single"], ["married", "Single"]),
        (["O'Neil", "O’Neil", "O'Neil"], ["O'Neil"]),
        (["PhD", "phd", "PhD", "ＰｈＤ"], ["PhD"]),
        (["yes", "No", "YES", "yes"], ["No", "yes"]),
        (["y", "Y", "n", "N"], ["N", "Y"]),
        (["m", "M", "f", "F"], ["F", "M"]),
        (["ja", "nein"], ["nein", "ja"]),
        (["active", "inactive"], ["inactive", "active"]),
        ([True, None, False], [False, True]),
        ([1, "1", 1.0, "2"], [1, "2"]),
        (["NA", "None", "", " ", None, pd.NA], ["None", "NA"]),
        ([None], []),
    ],
)
def test_levels(cells, levels):
    found = find_levels(pd.Series(cells))
    assert json.dumps(found) == json.dumps(levels)


@pytest.mark.parametrize("dtype", ["Int64", "float32", "category", "int8[pyarrow]", "string", object])
def test_dtypes(dtype):
    series = pd.Series([2, None, 1], dtype="Int64").astype(dtype)
    assert_array_equal(read_codes(series, find_levels(series)), [1, nan, 0])


def test_an_ordered_categorical_keeps_its_order_and_distinctions():
    series = pd.Series(pd.Categorical(["Aa", "AA", ""], ["aa", "Aa", "AA", ""], ordered=True))
    assert find_levels(series) == ("aa", "Aa", "AA")
    assert_array_equal(read_codes(series, ("aa", "Aa", "AA")), [1, 2, nan])


def test_intervals_become_text():
    series = pd.cut(pd.Series([7, 1]), [0, 5, 10])
    assert find_levels(series) == ("(0, 5]", "(5, 10]")
    assert_array_equal(read_codes(series, ("(0, 5]", "(5, 10]")), [1, 0])


@pytest.mark.parametrize("cells", [["AA", "Aa"], ["a", "A "], ["AaBb", "AABB"]])
def test_codes_that_differ_in_case_must_be_declared(cells):
    with pytest.raises(DataError, match=r"'gene'.*in row.*levels="):
        find_levels(pd.Series(cells, name="gene"))


def test_infinity_is_not_a_level():
    with pytest.raises(DataError, match="inf in row 1"):
        find_levels(pd.Series([1, np.inf]))


@pytest.mark.parametrize(
    ("cells", "levels", "codes"),
    [
        (["Aa", " AA", "aa", "bb"], ["AA", "Aa", "BB"], [1, 0, nan, 2]),
        (["1", 2.0, " 2.0 "], [1, 2], [0, 1, 1]),
        ([7, 8], ["007", "08", "8"], [0, 2]),
        (["true", "FALSE", 1], [False, True], [1, 0, 1]),
        ([True, False], ["false", "true"], [1, 0]),
        (["other", ""], ["a", "b"], [nan, nan]),
    ],
)
def test_codes(cells, levels, codes):
    assert_array_equal(read_codes(pd.Series(cells), levels, unknown="missing"), codes)


def test_an_unknown_level_is_named():
    with pytest.raises(DataError, match=r"'status' has 'Maried' in row 8.*mean 'Married'.*unknown=\"missing\""):
        read_codes(pd.Series(["Single", "Maried"], index=[4, 8], name="status"), ["Married", "Single"])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(["red", "Red ", "RED", "blue", "10", 9, 9.0, "9", 2.5, "", None])), st.randoms())
def test_levels_ignore_row_order_and_cover_every_cell(cells, random):
    series = pd.Series(cells, dtype=object)
    levels = find_levels(series)
    assert find_levels(pd.Series(random.sample(cells, len(cells)), dtype=object)) == levels
    assert list(np.isnan(read_codes(series, levels))) == [cell in ("", None) for cell in cells]


@pytest.mark.parametrize(
    "make",
    [
        lambda cells: pl.DataFrame({"x": pl.Series(cells, dtype=pl.Categorical)}),
        lambda cells: pa.table({"x": pa.array(cells).dictionary_encode()}),
        lambda cells: pd.DataFrame({"x": pd.Categorical(cells, categories=cells)}),
    ],
)
@pytest.mark.parametrize("levels", [("1", "2", "3", "10"), ("no", "yes"), ("inactive", "active")])
def test_an_unordered_dtype_declares_no_order(make, levels):
    for cells in (levels, levels[::-1], levels[1:] + levels[:1]):
        assert find_levels(as_frame(make(list(cells)))["x"]) == levels
