import pandas as pd
import pyreadstat
import pytest

from mixtab.data.files import read

CODES = pd.DataFrame({"health": [3.0, 1, 2, 9], "age": [30.0, 41, 999, 998], "town": ["x", "", "y", "x"]})
LABELS = {"health": {1: "poor", 2: "fair", 3: "good", 9: "Refused"}, "age": {998: "Don't know"}}


def test_spss(tmp_path):
    pyreadstat.write_sav(
        CODES,
        tmp_path / "survey.sav",
        column_labels={"age": "Age in years"},
        variable_value_labels=LABELS,
        missing_ranges={"health": [9], "age": [999]},
    )
    with pytest.warns(UserWarning, match=r"'age', 998 \(Don't know\)"):
        table = read(tmp_path / "survey.sav")
    assert list(table["health"].cat.categories) == ["poor", "fair", "good"]
    assert list(table["health"].cat.codes) == [2, 0, 1, -1]
    assert table["age"].equals(pd.Series([30, 41, None, None]))
    assert list(table["town"].isna()) == [False, True, False, False]
    assert table.attrs["variable_labels"] == {"age": "Age in years"}


def test_stata(tmp_path):
    table = CODES.assign(health=pd.Series([3, 1, 2, "a"], dtype=object))
    labels = {"health": {1: "poor", 2: "fair", 3: "good", "a": "Moved away"}}
    pyreadstat.write_dta(table, tmp_path / "s.dta", variable_value_labels=labels, missing_user_values={"health": ["a"]})
    assert read(tmp_path / "s.dta")["health"].dropna().tolist() == ["good", "poor", "fair"]


def test_sas(tmp_path):
    pyreadstat.write_xport(CODES, tmp_path / "survey.xpt", column_labels={"age": "Age"})
    assert read(tmp_path / "survey.xpt")["age"].equals(CODES["age"])
