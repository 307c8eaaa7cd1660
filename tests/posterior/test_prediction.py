import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import fit
from hypothesis import given
from hypothesis import strategies as st

import mixtab as mt
from mixtab.data.records import read_ordinary


def test_labels_in_a_table_are_used_only_on_request(shop):
    frame = shop[0].assign(known=shop[0]["segment"].where(shop[0].index < 80))
    found = fit(shop[1], frame, 4, labels="known", method="em")
    wrong = frame.assign(known="lapsed")
    for result in (found.predict_proba, found.score_samples):
        np.testing.assert_array_equal(result(wrong), result(frame.drop(columns="known")))
    assert set(found.predict(wrong, use_labels=True)) == {"lapsed"}
    assert found.predict(frame.assign(known="never seen")).equals(found.predict(wrong))


def test_lazy_probabilities_go_to_parquet(shop, shop_fit, tmp_path):
    lazy, expected = shop_fit.predict_proba(dd.from_pandas(shop[0], 2)), shop_fit.predict_proba(shop[0])
    lazy.to_parquet(tmp_path)
    written = pd.read_parquet(tmp_path)
    assert list(written) == ["0", "1", "2", "3"] and list(lazy.columns) == [0, 1, 2, 3]
    np.testing.assert_allclose(written, expected)


@pytest.fixture(scope="module")
def mixed():
    """Most families, with parents of each kind, blocks, a covariate and a wild cell, in clusters that overlap."""
    rng, n = np.random.default_rng(0), 300
    z = np.arange(n) % 2
    numbers = {name: rng.normal(z) for name in ("x", "heavy", "u", "v", "covariate")}
    counts = {name: rng.poisson(2 + z) for name in ("n", "over", "zeros", "fruit", "meat")}
    labels = {"kind": rng.choice(list("abc"), n), "rank": rng.integers(1, 5, n), "yes": rng.random(n) < 0.3 + 0.3 * z}
    frame = pd.DataFrame(numbers | counts | labels).assign(
        amount=rng.gamma(3 + z), spend=rng.gamma(3 + z) * (rng.random(n) < 0.7), hits=rng.binomial(9, 0.4, n)
    )
    frame.loc[0, "x"] = 1e6
    schema = {
        "x": "normal",
        "heavy": mt.StudentT(given=["x", "n"]),
        "place": mt.MvNormal(columns=["u", "v"]),
        "n": mt.Poisson(given=["x"], slopes="each"),
        "over": mt.NegativeBinomial(given=["kind"]),
        "zeros": mt.ZeroInflatedPoisson(shared=True),
        "basket": mt.DirichletMultinomial(columns=["fruit", "meat"]),
        "kind": mt.Categorical(given=["amount"]),
        "rank": mt.Ordinal(given=["yes"]),
        "yes": "bernoulli",
        "amount": "gamma",
        "spend": "hurdle_lognormal",
        "hits": mt.Binomial(trials=9),
    }
    return frame, fit(schema, frame, 2, covariates=["covariate"], method="advi", draws=100)


def test_dicts_give_what_the_table_gives(mixed):
    frame, found = mixed
    holed = frame[:30].mask(np.random.default_rng(1).random((30, frame.shape[1])) < 0.2)
    for table in (frame[:30], holed):
        records = table.to_dict("records")
        pd.testing.assert_frame_equal(found.predict_proba(records), found.predict_proba(table), atol=1e-9)
        pd.testing.assert_series_equal(found.score_samples(records), found.score_samples(table), atol=1e-8)
    assert [found.predict(row).item() for row in frame.to_dict("records")] == found.predict(frame).tolist()
    pd.testing.assert_series_equal(found.predict(frame.to_dict("records")), found.predict(frame))
    pd.testing.assert_series_equal(
        pickle.loads(pickle.dumps(found)).predict(frame.loc[7]), found.predict(frame.loc[[7]])
    )


def test_dicts_are_read_with_the_tables_codes_skips_and_lists():
    rng, n = np.random.default_rng(0), 120
    z, place = np.arange(n) % 2, rng.integers(0, 3, n)
    frame = pd.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.2, 999, rng.normal(40 + 9 * z, 5)),
            "score": np.where(rng.random(n) < 0.2, 99.9, rng.normal(z)),
            "has_car": rng.choice(["yes", "no"], n),
            "trips": rng.poisson(2 + 3 * z),
            "travel": rng.choice(["bus", "bus;tram", "tram", None], n),
            "ticked": rng.choice(["x", None], n),
            "north": place == 1,
            "south": place == 2,
        }
    )
    schema = {
        "age": mt.Normal(missing=[999]),
        "score": mt.Normal(missing=[99.9]),
        "trips": mt.Poisson(missing_when=("has_car", "no")),
        "travel": mt.Answers(),
        "ticked": mt.Bernoulli(levels=["", "x"]),
        "region": mt.OneHot(["north", "south"], rest="east"),
    }
    found, records = fit(schema, frame, 2, method="em"), frame[:30].to_dict("records")
    assert read_ordinary(found.posterior.model.encoding, records, "error", "error")
    pd.testing.assert_series_equal(found.score_samples(records), found.score_samples(frame[:30]))
    assert set(found.short_form(6).columns) == set(frame)
    assert "and 7 columns" in repr(found)


CELLS = [None, np.nan, pd.NA, True, -1, 0, 2, 2.5, 10, 1e9, 1e200, np.inf, "2", " B", "b", "new", ""]


@given(st.sampled_from(["x", "n", "kind", "rank", "yes", "hits", "meat", "spend"]), st.sampled_from(CELLS), st.data())
def test_an_odd_cell_or_key_means_what_it_means_in_a_table(mixed, name, cell, data):
    frame, found = mixed
    row = frame.drop(columns=name).iloc[1].to_dict() | {data.draw(st.sampled_from([name, name.upper(), "other"])): cell}
    options = {option: data.draw(st.sampled_from(["missing", "error"])) for option in ("unknown", "absent")}

    def outcome(rows):
        try:
            return found.predict_proba(rows, **options).round(8).to_numpy().tolist()
        except mt.DataError as error:
            return str(error)

    assert outcome(row) == outcome(pd.DataFrame([row]))
