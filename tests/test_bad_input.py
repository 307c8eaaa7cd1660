"""Bad input is refused before any work, by a message with the column, the value and the mend."""

import numpy as np
import pandas as pd
import pytest

import mixtab as mt
from mixtab import limits
from mixtab.inference.job import Job


@pytest.fixture(autouse=True)
def no_work_is_started(monkeypatch):
    monkeypatch.setattr(Job, "density", property(lambda _: pytest.fail("the fit began")))


def message(error, schema, columns, k=2, covariates=(), **options):
    with pytest.raises(error) as raised:
        frame = pd.DataFrame(columns)
        mt.Mixture(schema, k, covariates=covariates).fit(frame.set_axis(frame.index + 100), **options)
    return str(raised.value)


@pytest.mark.parametrize(
    ("family", "values", "expected"),
    [
        ("gamma", [0, 0, 3.2, 7.5], ["0 in row 100", "hurdle_gamma"]),
        ("poisson", [1, -1, 2], ["-1 in row 101", "'normal'"]),
        ("poisson", [1, 2, 2.5], ["2.5 in row 102", "'gamma'"]),
        ("normal", [1, np.inf, 2], ["inf in row 101"]),
        ("normal", [1, 1e200, 2], ["1e+200 in row 101", "limit"]),
        ("beta", [0.5, 1.0, 0.2], ["1 in row 101", "between 0 and 1"]),
        ("bernoulli", ["a", "a", "b", "b", "c"], ["'c' in row 104", "categorical"]),
        ("categorical", ["a", "a"], ["one level", "levels="]),
        ("categorical", ["AA", "Aa", "aa"], ["levels="]),
        ("ordinal", ["red", "green", "amber"], ["lowest to highest", "mt.Ordinal(levels="]),
        (mt.Categorical(levels=["a", "b"]), ["a", "z"], ["'z' in row 101"]),
        (mt.Binomial(trials=3), [1, 4], ["4 in row 101", "trials"]),
        ("normal", [None, np.nan], ["no values"]),
        ("normal", ["1", "two", "3"], ["'two' in row 101"]),
        ("categorical", np.arange(limits.MAX_LEVELS + 1), ["limit is 5,000"]),
    ],
)
def test_values_that_a_family_cannot_take(family, values, expected):
    found = message(mt.DataError, {"spend": family}, {"spend": values})
    assert all(part in found for part in ["'spend'", *expected]), found


def test_one_message_names_every_column_at_fault():
    schema = {"a": "gamma", "b": "poisson", "c": "bernoulli", "fine": "normal"}
    found = message(mt.DataError, schema, {"a": [0, 1, 2], "b": [0.5, 1, 2], "c": [1, 2, 3], "fine": [1, 2, 3]})
    assert [name for name in schema if repr(name) in found] == ["a", "b", "c"]


def test_tables_of_the_wrong_shape():
    schema = {"income": "normal"}
    assert "no rows" in message(mt.DataError, schema, {"income": []})
    assert "fewer than k=3" in message(mt.DataError, schema, {"income": [1, 2]}, k=3)
    assert "'incomes'" in message(mt.DataError, schema, {"incomes": [1, 2]})
    assert "'income'" in message(mt.DataError, schema, pd.DataFrame([[1, 2], [3, 4]], columns=["income"] * 2))


def test_covariates_weights_and_labels():
    schema, columns = (
        {"x": "normal"},
        {"x": [1, 2, 3, 4], "z": [1, np.nan, 2, np.nan], "w": [1, 1, -2, 1], "l": list("abca")},
    )
    assert "nothing can depend on it" in message(mt.DataError, schema, columns | {"z": [1] * 4}, covariates=["z"])
    assert "-2 in row 102" in message(mt.DataError, schema, columns, weights="w")
    assert "k=2 is too small" in message(mt.SchemaError, schema, columns, labels="l")
    assert "used twice" in message(mt.SchemaError, schema, columns, covariates=["x"])
    assert "must name a column" in message(mt.SchemaError, schema, columns, weights=[1, 1, 1, 1])


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: mt.Schema({"x": "poison"}), "Did you mean 'poisson'"),
        (lambda: mt.Schema({"x": "multinomial"}), "columns="),
        (lambda: mt.Schema({}), "maps columns to families"),
        (lambda: mt.Prior("Normal", mu=0, sigma=0), "zero width"),
        (lambda: mt.Prior("Uniform", lower=1, upper=1), "zero width"),
        (lambda: mt.Prior("Beta", alpha=-1, beta=1), "out of range"),
        (lambda: mt.Prior("Normal", mean=0), "arguments of pm.Normal"),
        (lambda: mt.Prior("Gama", alpha=1), "Did you mean 'Gamma'"),
        (lambda: mt.Normal(sigm=mt.Prior("HalfNormal")), "Did you mean 'sigma'"),
        (lambda: mt.Normal(mu=3), "must be a prior"),
        (lambda: mt.Ordinal(levels=["a", "a"]), "distinct"),
        (lambda: mt.Mixture({"x": "normal"}, 0), "k=0"),
        (lambda: mt.Mixture({"x": "normal"}, 2.5), "k=2.5"),
        (lambda: mt.Mixture({"x": "normal"}, 10**6), "limit"),
        (lambda: mt.Mixture({"x": "normal"}, 2, concentration=0), "concentration=0"),
        (lambda: mt.sweep({"x": "normal"}, {"x": [1, 2]}, range(1, 10**9)), "limit"),
        (lambda: mt.sweep({"x": "normal"}, {"x": [1, 2]}, []), "k is empty"),
        (lambda: mt.sweep({"x": "normal"}, {"x": [1, 2]}, draw=5), "Did you mean 'draws'"),
        (lambda: mt.sweep({"x": "normal"}, {"x": [1, 2]}, method="em", criterion="loo"), "bic"),
    ],
)
def test_schemas_and_options(make, expected):
    with pytest.raises(mt.SchemaError, match=expected):
        make()


def test_priors_that_do_not_suit_their_parameter():
    columns = {"x": [1, 2, 3, 5]}
    assert "mu of 'x'" in message(mt.SchemaError, {"x": mt.Poisson(mu=mt.Prior("Normal", mu=3))}, columns)
    assert "Dirichlet" in message(mt.SchemaError, {"x": mt.Categorical(p=mt.Prior("Beta", alpha=1, beta=1))}, columns)
    assert "one for each" in message(mt.SchemaError, {"x": mt.Categorical(p=mt.Prior("Dirichlet", a=[1, 1]))}, columns)


def test_models_too_large_are_refused():
    wide = {"x": np.arange(3000)}
    assert "limit is 100,000" in message(mt.SchemaError, {"x": "categorical"}, wide, k=50)
    assert "fewer draws" in message(mt.SchemaError, {"x": "normal"}, wide, draws=10**9)
    assert "rank='auto'" in message(mt.SchemaError, {"x": "categorical"}, wide, method="advi", rank="full")
    assert "Did you mean 'nuts'" in message(mt.SchemaError, {"x": "normal"}, wide, method="NUTS")
