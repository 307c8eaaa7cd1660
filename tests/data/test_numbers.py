from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mixtab.data.numbers import read_numbers
from mixtab.errors import DataError

nan = np.nan


@pytest.mark.parametrize(
    "dtype", [float, object, "Int64", "Float32", "boolean", "category", "int8[pyarrow]", "bool[pyarrow]", "string"]
)
def test_dtypes(dtype):
    numbers, mark = read_numbers(pd.Series([1, None, 0], dtype="Int64").astype(dtype))
    assert_array_equal(numbers, [1, nan, 0])
    assert (numbers.dtype, mark) == (np.float64, None)


@pytest.mark.parametrize(
    ("cells", "expected", "mark"),
    [
        (["$84,835.00 ", "-$5", "$-6", "($7.50)", "8"], [84835, -5, -6, -7.5, 8], "."),
        (["$84,835", "$950"], [84835, 950], "."),
        (["1.234,5 €", "1.234"], [1234.5, 1234], ","),
        (["12,5", "1,234"], [12.5, 1.234], ","),
        (["１２．５"], [12.5], "."),
        (["0,125"], [0.125], ","),
        (["1,234,567", "1,234", "12,34,567"], [1234567, 1234, 1234567], "."),
        (["1 234", "1\u202f234", "1’234", "(12)", "−3", "+4", "5-"], [1234, 1234, 1234, -12, -3, 4, -5], None),
        (["12%", "0.5 %", "0"], [12, 0.5, 0], "."),
        (["1e3", ".5", "2.", "1.5E-1"], [1000, 0.5, 2, 0.15], "."),
        (["", " ", "NA", "n/a", "null", "-", ".", None, pd.NA, nan, "1"], [nan] * 10 + [1], None),
        ([1.234, "2,5", Decimal("0.25"), True, None], [1.234, 2.5, 0.25, 1, nan], ","),
        ([None], [nan], None),
        ([], [], None),
    ],
)
def test_text(cells, expected, mark):
    numbers, proved = read_numbers(pd.Series(cells, dtype=object))
    assert_array_equal(numbers, expected)
    assert proved == mark


def test_arrow_decimals_and_categorical_text():
    decimals = pd.Series([Decimal("1.5"), None], dtype=pd.ArrowDtype(pa.decimal128(3, 1)))
    assert_array_equal(read_numbers(decimals)[0], [1.5, nan])
    assert_array_equal(read_numbers(pd.Series(pd.Categorical(["2", None], ["unused", "2"])))[0], [2, nan])


def test_the_mark_of_the_fit_settles_only_what_the_column_leaves_open():
    assert read_numbers(pd.Series(["1,234"]), ".")[0] == [1234]
    assert read_numbers(pd.Series(["1,234"]), ",")[0] == [1.234]
    assert read_numbers(pd.Series(["1.5"]), ",")[0] == [1.5]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5", "1,234"], "'1,234' in row 1, which is ambiguous"),
        (["1.234"], "ambiguous"),
        (["1.5", "2,5"], "'1.5' in row 0.*'2,5' in row 1"),
        ([1, "two", "two"], r"'two' in row 1 \(and 1 more row\), which is not a number"),
        (["1,23,4"], "not a number"),
        (["(-1)"], "not a number"),
        (["$1", "€2"], "one unit"),
        (["12%", "0.5"], "one unit"),
        (["$1", "-"], "zero or missing"),
        ([1, np.inf], "inf in row 1.*infinite"),
        (["1", "-Inf"], "infinite"),
        (["1e999"], "infinite"),
        ([1j], "complex"),
        (pd.to_datetime(["2020-01-01"]), "Timestamp"),
        (pd.to_timedelta([1], "D"), "Timedelta"),
        ([1, [2]], r"\[2\] in row 1, which is not a single value"),
    ],
)
def test_refusals(cells, message):
    with pytest.raises(DataError, match=f"Column 'x' has .*{message}"):
        read_numbers(pd.Series(cells, name="x"))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_formatted_amounts_read_back(cents, marks):
    text = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    numbers, mark = read_numbers(pd.Series(text))
    assert (list(numbers), mark) == ([amount / 100 for amount in cents], marks[1])
