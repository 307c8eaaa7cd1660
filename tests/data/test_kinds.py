import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mixtab.data.files import read_table
from mixtab.data.kinds import classify
from mixtab.errors import DataError

rng = np.random.default_rng(0)
SCATTERED = rng.choice(100_000, 200, replace=False)
DAYS = pd.date_range("2020-01-01", periods=40)


@pytest.mark.parametrize(
    ("name", "cells", "kind", "reason"),
    [
        ("ID", SCATTERED, "skip", "an ID"),
        ("customerId", np.r_[SCATTERED, SCATTERED[:30]], "skip", "an ID"),
        ("account_no", SCATTERED, "skip", "an ID"),
        ("x", rng.permutation(200), "skip", "running number"),
        ("x", [f"C{number}" for number in SCATTERED], "skip", "an ID"),
        ("x", [f"{number:06}" for number in SCATTERED], "skip", "an ID"),
        ("x", [f"{number} kg" for number in SCATTERED], "skip", "unit"),
        ("x", [f"I liked it {number} times" for number in SCATTERED], "skip", "free text"),
        ("Unnamed: 0", SCATTERED, "skip", "saved index"),
        ("Unnamed: 9", [1.5, 2] + [None] * 50, "skip", "nearly empty"),
        ("x", [3, 3, None], "skip", "constant"),
        ("x", ["same", " Same"], "skip", "constant"),
        ("x", [None, " "], "skip", "missing"),
        ("x", [], "skip", "missing"),
        ("x", [[1], [2], [3]], "skip", "lists"),
        ("x", pd.array([[1], [2]], dtype=pd.ArrowDtype(pa.list_(pa.int8()))), "skip", "lists"),
        ("x", DAYS, "skip", "dates"),
        ("x", DAYS.to_period("D"), "skip", "dates"),
        ("x", [datetime.time(hour) for hour in range(5)], "skip", "times"),
        ("x", DAYS.strftime("%Y%m%d").astype(int), "skip", "dates"),
        *[
            ("x", DAYS.strftime(form), "skip", "dates")
            for form in ("%d.%m.%Y", "%m/%d/%y", "%Y-%m-%dT%H:%M:%SZ", "%d %b %Y", "%B %d, %Y", "%Y-%m")
        ],
        ("StartDate", [44269, 44137, 43669], "skip", "dates"),
        ("joined", [44269, 44137, 43669], "skip", "dates"),
        ("created_at", [44269.25, 44137.5, 43669.1], "skip", "dates"),
        ("last_login", [1_700_000_000, 1_650_000_000, 1_690_000_321], "skip", "dates"),
        ("salary", [44269, 44137, 43669], "numbers", "whole"),
        ("x", [f"{number}.5 €" for number in range(41_000)], "numbers", "decimals"),
        ("Income", SCATTERED, "numbers", "whole"),
        ("paid", np.sort(SCATTERED), "numbers", "whole"),
        ("price index", rng.normal(size=200), "numbers", "decimals"),
        ("x", ["$1,200.50", "$3", "n/a", "$4"], "numbers", "decimals"),
        ("store_id", [10, 20, 30] * 9, "labels", "3 codes"),
        ("x", ["007", "012", "120"] * 9, "labels", "3 codes"),
        ("x", [1.5, 7, None], "labels", "two"),
        ("x", [True, False], "labels", "two"),
        ("x", ["yes", "No", "YES"], "labels", "two"),
        ("x", ["NA", "EU", "Asia"] * 9, "labels", "3"),
        ("x", ["1-2", "3-5", "6+", "0"] * 9, "labels", "4"),
        ("x", pd.Categorical([1, 2, 3] * 9), "labels", "3"),
        ("x", pd.cut(SCATTERED, 4), "ordered", "4 levels"),
    ],
)
def test_kinds(name, cells, kind, reason):
    found = classify(pd.Series(cells, name=name))
    assert found.kind == kind
    assert reason in found.reason


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*SCATTERED, "unknown"], "'unknown' in row 200"),
        (["1", "2", "3", "many"] * 9, "'many' in row 3"),
        (["1,234", "2,345", "3,456"], "ambiguous"),
        ([1, 2, np.inf], "infinite"),
        (["AA", "Aa"], "levels="),
    ],
)
def test_doubtful_columns_are_refused(cells, message):
    with pytest.raises(DataError, match=message):
        classify(pd.Series(cells, name="x"))


@pytest.mark.parametrize(
    ("file", "skipped"),
    [
        ("customers.tsv", {"ID", "Dt_Customer", "Z_CostContact", "Z_Revenue"}),
        ("messy/trailing_comma.csv", {"id", "dt customer", "z costcontact", "z revenue", "Unnamed: 29"}),
        ("messy/currency_padded_header.csv", {"ID", "Dt_Customer"}),
        ("byar.csv", {"Observation"}),
        ("twins_microbiome.csv", {"sample"}),
        ("galaxies.csv", set()),
        ("election.csv", set()),
        ("adult.csv.gz", set()),
    ],
)
def test_real_tables(data_dir, file, skipped):
    table = read_table(data_dir / file)
    assert {name for name, column in table.items() if classify(column).kind == "skip"} == skipped
