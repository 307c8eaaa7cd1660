"""What nobody declared refuses no plausible value, and gives no impossible one."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import N, Z, base

import mixtab as mt

rng = np.random.default_rng(4)
TABLE = base(
    amount=rng.gamma(3, 10 + 20 * Z),
    income=np.abs(rng.normal(30, 13, N)).round(2) * 1000,
    rating=10 * np.clip(rng.normal(2.5 + Z).round(), 1, 5),
    heads=rng.binomial(6, 0.4 + 0.4 * Z),
    child=rng.integers(2, size=N),
    often=rng.choice(["rarely", "sometimes", "often"], N),
)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """After a trip through TOML, and another through a file."""
    schema = mt.Schema.from_toml(mt.Schema.infer(TABLE, related=False).to_toml())
    assert [schema[name].name for name in ("c", "amount", "rating", "heads")] == [
        "poisson",
        "gamma",
        "ordinal",
        "binomial",
    ]
    fit(schema, TABLE, 2, method="em").save(path := tmp_path_factory.mktemp("fit") / "fit.nc")
    return mt.load(path)


@pytest.mark.parametrize(
    ("name", "value", "like"),
    [("rating", 33, 30), ("rating", 60, 50), ("heads", 7, 6), ("child", 2, 1), ("often", "always", "often")],
)
def test_a_value_between_or_beyond_the_levels_is_scored_as_the_nearest(fitted, name, value, like):
    new, nearest = (fitted.score_samples(TABLE[:5].assign(**{name: cell})) for cell in (value, like))
    np.testing.assert_allclose(new, nearest)


def test_a_fraction_among_counts_and_a_zero_among_amounts_are_scored(fitted):
    below, between, above = (fitted.score_samples(TABLE[:5].assign(c=c)) for c in (8, 8.5, 9))
    assert ((below > between) & (between > above)).all()
    assert np.isfinite(fitted.score_samples(TABLE[:5].assign(amount=0))).all()


def test_what_is_implausible_or_declared_is_still_refused(fitted):
    with pytest.raises(mt.DataError, match="-500 in row 0"):
        fitted.predict(TABLE[:1].assign(c=-500))
    with pytest.raises(mt.DataError, match="999 in row 0"):
        fitted.predict(TABLE[:1].assign(child=999))
    with pytest.raises(mt.DataError, match="'maybe' in row 0"):
        fitted.predict(TABLE[:1].assign(d="maybe"))
    with pytest.raises(mt.DataError, match=r"8\.5 in row 0"):
        fit(fitted.schema | {"c": "poisson"}, TABLE, 2, method="em").predict(TABLE[:1].assign(c=8.5))


def test_customers_get_values_that_their_columns_can_have(customers):
    frame = customers[0].drop(columns="Age")[:600]
    found = fit(mt.Schema.infer(frame, related=False), frame, 3, method="em")
    gappy = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.3)
    numbers = list(frame[list(found.schema)].select_dtypes("number"))
    for new in (found.simulate(5000, seed=1), found.impute(gappy), *found.impute(gappy, n=1, seed=1)):
        assert (new[numbers] >= 0).all(axis=None) and (new[numbers] % 1 == 0).all(axis=None)
    assert np.isfinite(found.score_samples(frame[:3].assign(MntWines=120.5, Kidhome=3))).all()


def test_rows_of_weight_zero_choose_no_family_and_no_level():
    odd = base()[:40].assign(a=1e4, c=-2.5, d="maybe", w=0)
    frame = pd.concat([base(w=1), odd], ignore_index=True)
    prepared = mt.Mixture("auto", 2).prepare(frame, weights="w")
    assert prepared.schema == mt.Schema.infer(base())
    assert prepared.model.encoding.levels == {"d": ("no", "yes")}


@pytest.mark.parametrize(("name", "value"), [("a", 1e9), ("c", 999), ("c", -500), ("amount", -1e5), ("rating", 5000)])
def test_a_wild_cell_chooses_no_family(name, value):
    clean = TABLE[["a", "b", "c", "amount", "rating"]]
    spoilt = clean.assign(**{name: clean[name].mask(clean.index == 7, value)})
    prepared = mt.Mixture("auto", 2).prepare(spoilt)
    assert prepared.schema[name].name == {"a": "normal", "c": "poisson", "amount": "gamma", "rating": "ordinal"}[name]
    assert np.isnan(prepared.data.rows().values[name][7])


@settings(max_examples=8)
@given(st.sampled_from([0, 32, 1e8]), st.sampled_from([1e-80, 2.54, 1e99]), st.sampled_from([None, 1]))
def test_units_choose_no_family(offset, factor, decimals):
    frame = base() if decimals is None else base().round(decimals)
    changed = frame.assign(
        a=(frame["a"] + offset) * min(factor, 1e99 / max(offset, 1)), amount=TABLE["amount"] * factor / 100
    )
    assert mt.Schema.infer(changed) == mt.Schema.infer(frame.assign(amount=TABLE["amount"]))
