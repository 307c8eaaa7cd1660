"""What the findings would give can be declared by hand."""

import numpy as np
import pandas as pd
import pytest

import mixtab as mt


def read(family, **columns):
    prepared = mt.Mixture({"x": family}, 1).prepare(pd.DataFrame(columns))
    return {name: values.tolist() for name, values in prepared.data.rows().values.items()}


def assert_read(found, expected):
    assert list(found) == list(expected)
    for name in found:
        np.testing.assert_array_equal(found[name], np.array(expected[name], float))


@pytest.mark.parametrize(
    ("family", "cells", "expected"),
    [
        (mt.Poisson(missing=[-9, "Refused"]), ["1", "-9", " refused", "2"], [1, None, None, 2]),
        (mt.Normal(missing=[999]), ["1,5 €", "999,0 €", "2 €"], [1.5, None, 2]),
        (mt.Normal(missing=[99.9]), np.float32([1, 99.9, 2]), [1, None, 2]),
        (mt.Bernoulli(missing=[9]), pd.Categorical([0, 9, 1]), [0, None, 1]),
        (mt.Bernoulli(levels=["", "x"], missing=["?"]), ["X", None, " ", "?"], [1, 0, 0, None]),
        (mt.Ordinal(missing=["Refused"]), ["high", "low", "Refused", "medium"], [2, 0, None, 1]),
        (mt.Normal(censored=(None, 90)), ["71", "90+", "35"], [71, 90, 35]),
    ],
)
def test_reading_options(family, cells, expected):
    assert_read(read(family, x=cells), {"x": expected})


def test_answers():
    cells = ["bus; Tram", "tram", None, "tram;bus"]
    assert_read(read("answers", x=cells), {"x: bus": [1, 0, None, 1], "x: tram": [1, 1, None, 1]})
    assert_read(read(mt.Answers(["bus"], blank="no"), x=cells), {"x: bus": [1, 0, 0, 1]})


def test_one_hot():
    columns = {"r_n": [1, 0, 0, None], "r_s": ["no", "yes", "no", "no"]}
    assert_read(read(mt.OneHot(list(columns)), **columns), {"x": [0, 1, None, None]})
    assert_read(read(mt.OneHot(list(columns), rest="e"), **columns), {"x": [1, 2, 0, None]})
    with pytest.raises(mt.DataError, match=r"'r_s' has 1 in row 1.*'r_n'.*'bernoulli'"):
        read(mt.OneHot(list(columns)), r_n=[0, 1], r_s=[1, 1])


def test_shares_must_add_up():
    with pytest.raises(mt.DataError, match=r"add up to 100 and not 1.*total="):
        read(mt.Composition(["a", "b"]), a=[30, 0], b=[70, 100])


@pytest.mark.parametrize(
    ("family", "cells", "mend", "mended"),
    [
        ("gamma", [0, 3, 7, 12], "use 'hurdle_gamma'", "hurdle_gamma"),
        ("poisson", [0, 2.5, 3], "use 'hurdle_gamma'", "hurdle_gamma"),
        ("poisson", [1, -9, 3], "list it in missing=", mt.Poisson(missing=[-9])),
        ("normal", ["1", "two", "3"], "missing=", mt.Normal(missing=["two"])),
        (
            mt.Categorical(["a", "b"]),
            ["a", "b", "z"],
            "levels=, or list it in its missing=",
            mt.Categorical(["a", "b"], missing=["z"]),
        ),
    ],
)
def test_the_mend_in_a_message_works(family, cells, mend, mended):
    with pytest.raises(mt.DataError, match=mend) as raised:
        read(family, x=cells)
    assert "unknown=" not in str(raised.value)
    assert len(read(mended, x=cells)["x"]) == len(cells)
