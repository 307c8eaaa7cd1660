"""Each kind of finding, beside the tables that look like it and are not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import N, Z, base

from benchmarks.studies.findings import one_table
from mixtab.data.files import read_table
from mixtab.errors import DataError
from mixtab.findings import examine

rng = np.random.default_rng(3)
SOME = rng.random(N) < 0.05
AGE = rng.normal(45, 12, N).clip(18).round()
ITEM = rng.integers(1, 6, N)
HEIGHT, MASS = rng.normal(170, 9, N).round(1), rng.normal(72, 11, N).round(1)
FLAG = rng.integers(2, size=N)
REGION = pd.Series(rng.choice(["east", "north", "south", "west"], N))


def found(**columns):
    return examine(base(**columns), {}, np.ones(N))


def coded(values, code):
    return pd.Series(values, dtype=object).mask(SOME, code).infer_objects()


@pytest.mark.parametrize(
    ("values", "options"),
    [
        *[(coded(AGE, code), {"missing": (code,)}) for code in (999, 99, -9, -1, 999.9, "Refused")],
        (np.where(SOME, rng.choice([8, 9], N), ITEM), {"missing": (8, 9)}),
        (np.where(SOME, rng.choice([-9, -8], N), ITEM), {"missing": (-9, -8)}),
        (pd.Categorical(coded(ITEM, 99)), {"missing": (99,)}),
        (coded(AGE, "Refused").astype(str).convert_dtypes(dtype_backend="pyarrow"), {"missing": ("Refused",)}),
        (coded(FLAG, 9), {"missing": (9,)}),
        (coded(REGION, "-9"), {"missing": ("-9",)}),
        (coded(rng.lognormal(7, 0.6, N).round(), 999), {"missing": (999,)}),
        (np.minimum(rng.normal(88, 14, N), 99).round(), {"censored": (None, 99)}),
        (rng.normal(50, 40, N).clip(0, 100), {"censored": (0, 100)}),
        ([f"{age:.0f}" if age < 65 else "65+" for age in AGE], {"censored": (None, 65)}),
        ([f"{x:.2f}" if x > 0.5 else "<0.5" for x in rng.lognormal(size=N)], {"censored": (0.5, None)}),
        (rng.integers(0, 100, N), {}),
        (rng.integers(-2, 3, N), {}),
        (rng.integers(1, 10, N), {}),
        (rng.choice([0, 33, 66, 99], N), {}),
        (rng.choice([199, 299, 499, 999], N), {}),
        (rng.geometric(0.3, N), {}),
        (FLAG * rng.gamma(2, size=N), {}),
    ],
)
def test_codes_and_limits(values, options):
    assert found(x=values).columns["x"].options == options


@pytest.mark.parametrize(
    ("columns", "skipped"),
    [
        ({"sex": np.where(FLAG, "m", "f"), "male": FLAG}, ["male"]),
        ({"code": REGION.map({"east": 4, "north": 1, "south": 7, "west": 2}), "region": REGION}, ["code"]),
        ({"cm": HEIGHT, "inches": (HEIGHT / 2.54).round()}, ["inches"]),
        ({"mass": MASS, "log_mass": np.log(MASS)}, ["log_mass"]),
        ({"radius": MASS, "area": np.pi * MASS**2 * rng.lognormal(0, 0.005, N)}, ["area"]),
        ({"h": HEIGHT, "m": MASS, "q": (MASS / HEIGHT**2 * 1e4).round(1)}, ["q"]),
        ({"age": AGE, "band": pd.cut(AGE, [0, 30, 50, 120])}, ["band"]),
        ({"h": HEIGHT, "tall": HEIGHT > 180}, ["tall"]),
        ({"region": REGION, "coast": REGION.isin(["east", "west"])}, ["coast"]),
        ({"x": ITEM, "y": FLAG, "both": ITEM + FLAG}, ["both"]),
        ({"x": MASS, "y": AGE, "z": ITEM, "level": ((MASS + AGE + ITEM) / 3).round(1)}, ["level"]),
        ({"x": rng.normal(200 * Z), "y": rng.normal(-300 * Z), "side": Z}, []),
        ({"x": Z * rng.gamma(2, size=N), "y": HEIGHT, "z": HEIGHT + rng.normal(0, 1, N)}, []),
        ({"x": FLAG * rng.gamma(2, size=N), "y": FLAG * rng.gamma(2, size=N)}, []),
        ({"x": FLAG, "y": np.where(SOME, 1 - FLAG, FLAG)}, []),
        *[({name: rng.choice(10**7, N)}, [name]) for name in ("SEQN", "caseid", "hhid", "CLIENTNUM", "firmid")],
        ({"x": 5000 + rng.choice(4 * N, N, replace=False)}, ["x"]),
        ({"paid": rng.choice(10**7, N), "uric_acid": rng.choice(10**7, N), "store_id": ITEM}, []),
    ],
)
def test_what_is_counted_once_or_not_at_all(columns, skipped):
    assert list(found(**columns).skipped) == skipped


@pytest.mark.parametrize("prefix", ["region", None])
@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_columns_are_joined(prefix, drop_first):
    *_, joined = found(**pd.get_dummies(REGION, prefix=prefix, drop_first=drop_first)).columns.values()
    assert [joined.label(code) for code in joined.values] == list(
        REGION.replace("east", "(none)") if drop_first else REGION
    )


def test_one_hot_columns_beside_their_label_are_skipped():
    dummies = pd.get_dummies(REGION, prefix="region")
    assert set(found(region=REGION, **dummies).skipped) == set(dummies)


@pytest.mark.parametrize(
    "cells",
    [
        ["Austin, Texas", "Dallas, Texas", "Reno, Nevada", "Paris, Texas", "Paris, Maine"],
        ["Yes, often", "Yes, once", "No"],
        ["A/A", "A/G", "G/G"],
        ["Black/African", "White", "Asian", "White/Asian"],
    ],
)
def test_labels_with_a_mark_in_them_are_no_lists(cells):
    assert len(found(x=rng.choice(cells, N)).columns["x"].levels) == len(cells)


def test_lists_of_codes():
    cells = [",".join(rng.permutation(list("1234"))[: rng.integers(1, 4)]) for _ in Z]
    np.testing.assert_array_equal(found(x=cells).columns["x: 3"].values, ["3" in cell for cell in cells])


def test_a_constant_with_gaps_is_no_tick_box():
    assert set(found(country=np.where(FLAG, "US", None), consent=np.where(SOME, None, "yes")).skipped) == {
        "country",
        "consent",
    }


@pytest.mark.parametrize(
    "levels",
    [
        ["Strongly disagree", "Disagree", "Somewhat disagree", "Neither agree nor disagree", "Agree", "Strongly Agree"],
        ["never", "rarely", "sometimes", "often", "always"],
        ["Not at all important", "Not very important", "Somewhat important", "Extremely important"],
        ["Very unlikely", "Unlikely", "Neutral", "Likely"],
        ["Very difficult", "Difficult", "Easy", "Very easy"],
        ["none", "1-2", "3", "4 to 9", "10 or more"],
        ["Less than $20,000", "$20,000 - $49,999", "$50,000 - $99,999", "$100,000+"],
        [0, 1, 2, "3+"],
        ["1 - Not at all", "2", "3", "4", "5 - Totally"],
    ],
)
def test_scales(levels):
    cells = np.array([*levels, "Don’t know", "Prefer not to say"], dtype=object)
    column = found(x=rng.choice(cells, N)).columns["x"]
    assert column.levels == tuple(levels) and set(column.options["missing"]) == set(cells[-2:])


@pytest.mark.parametrize(
    "levels", [["red", "green", "Don't know"], ["level 1", "level 2", "level 3"], ["good", "easy", "high"]]
)
def test_other_labels_are_no_scale(levels):
    column = found(x=rng.choice(levels, N)).columns["x"]
    assert (column.order, column.options) == ("none", {})


def test_a_slip_among_numbers_is_still_refused():
    with pytest.raises(DataError, match="'2 or 3' in row 399"):
        found(x=[*ITEM[1:], "2 or 3"])


def test_zeros_are_missing_only_where_the_question_was_not_put():
    trips, fines = FLAG * rng.poisson(3, N), FLAG * rng.poisson(2, N)
    column = found(has_car=FLAG, trips=trips, fines=fines).columns["fines"]
    assert column.options == {"missing_when": ("has_car", 0)}
    np.testing.assert_array_equal(column.values, np.where(FLAG, fines, np.nan))


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_planted_defects_are_found_and_clean_tables_left_alone(seed):
    defects, changed, _ = one_table(seed)
    assert all(defects.values()) and not changed


def test_no_value_of_a_real_table_is_changed(data_dir):
    for path in [*data_dir.glob("kinds/*.csv"), *data_dir.glob("[!k]*.*sv*")]:
        frame = read_table(path)
        for column in examine(frame, {}, np.ones(len(frame))).columns.values():
            assert not column.family and not set(column.options) - {"censored"}, (path.name, column.name)
