import numpy as np
import pandas as pd
import pytest
from helpers import fit
from hypothesis import given
from hypothesis import strategies as st

import mixtab as mt

TEXT = st.text(st.characters(codec="utf-8"), min_size=1, max_size=8).filter(
    lambda text: text.isprintable() and text == text.strip()
)
FAMILY = st.one_of(
    st.sampled_from(["normal", "hurdle_gamma", mt.Binomial(trials="n"), mt.Normal(resolution=0.5)]),
    st.sampled_from(
        [mt.Bernoulli(p=mt.Prior("Beta", alpha=1, beta=3)), mt.Categorical(p=mt.Prior("Dirichlet", a=[1, 2.5]))]
    ),
    st.lists(TEXT, min_size=2, max_size=4, unique=True).map(mt.Ordinal),
    st.lists(TEXT, min_size=2, max_size=4, unique=True).map(mt.Multinomial),
)


@given(st.dictionaries(TEXT, FAMILY, min_size=1, max_size=4), st.text(st.characters(codec="utf-8"), max_size=8))
def test_a_schema_round_trips_through_toml_and_code(families, reason):
    schema = mt.Schema(families, reasons=dict.fromkeys(families, reason), skipped={"left\nout": reason})
    again = mt.Schema.from_toml(schema.to_toml())
    assert again == schema == eval(schema.to_code()) and again.skipped == schema.skipped


def test_a_schema_is_an_immutable_mapping():
    schema = mt.Schema({"a": "normal", "b": mt.Gamma, "c": "Negative Binomial"})
    assert [family.name for family in (schema | {"a": "poisson"}).drop("b").values()] == [
        "poisson",
        "negative_binomial",
    ]
    assert list(schema | {"ab": mt.MvNormal(columns=["a", "b"])}) == ["c", "ab"]
    assert schema["a"] == mt.Normal() and list(schema) == ["a", "b", "c"]
    with pytest.raises(TypeError):
        schema["a"] = "gamma"
    with pytest.raises(AttributeError):
        mt.Mixture(schema, 2).k = 3
    with pytest.raises(mt.SchemaError, match=r"\[columns\]"):
        mt.Schema.from_toml('a = "normal"')


def test_clusters_are_not_taken_for_skew_or_overdispersion():
    rng = np.random.default_rng(0)
    z = rng.choice(3, 1500, p=[0.7, 0.2, 0.1])
    frame = pd.DataFrame({"size": rng.normal(10 + 3 * z), "visits": rng.poisson(np.array([2, 8, 20])[z])})
    frame = frame.assign(skewed=rng.gamma(2, size=1500), wide=rng.negative_binomial(2, 0.2, 1500))
    expected = {"size": "normal", "visits": "poisson", "skewed": "gamma", "wide": "negative_binomial"}
    assert mt.Schema.infer(frame) == mt.Schema(expected)
    for name in expected:  # with no other column to reveal the clusters
        assert mt.Schema.infer(frame[[name]])[name].name == expected[name]


def test_columns_that_cannot_be_clustered_on_are_skipped_with_a_reason(shop):
    frame = shop[0].assign(
        id=np.arange(600),
        constant=1,
        joined=pd.date_range("2020", periods=600),
        comment=[f"the customer rang about order {i} again" for i in range(600)],
        contacts=shop[0].visits + shop[0].coupons,
        **{"Unnamed: 14": np.nan},
    )
    schema = mt.Schema.infer(frame, exclude=["segment"])
    assert set(schema.skipped) == {"segment", "id", "constant", "joined", "comment", "contacts", "Unnamed: 14"}
    assert all(schema.skipped.values()) and set(schema.reasons) == set(schema)
    assert (schema["wine"].name, schema["newsletter"].name) == ("hurdle_gamma", "bernoulli")
    assert mt.Schema.infer(frame.iloc[::-1, ::-1], exclude=["segment"]) == schema


def test_auto_leaves_out_the_columns_with_other_roles(shop):
    found = fit(
        "auto", shop[0].assign(w=np.arange(600) % 3), 4, covariates=["age"], weights="w", labels="segment", method="em"
    )
    assert set(found.schema) == set(shop[0]) - {"age", "segment"}


@given(st.lists(st.sampled_from([-3, -1, 0, 0.25, 0.5, 1, 2, 3, 7, 1e6, None]), min_size=3, max_size=40))
def test_an_inferred_family_can_always_be_fitted(values):
    frame = pd.DataFrame({"x": values, "flag": np.arange(len(values)) % 2}, dtype=float)
    assert np.isfinite(fit(mt.Schema.infer(frame), frame, 2, method="em").score_samples()).all()
