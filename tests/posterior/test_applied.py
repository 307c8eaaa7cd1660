"""Covariates, weights, known labels, outcomes and imputation."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_matches_pymc, fit, sweep
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import mixtab as mt

SCHEMA = {"x": "normal", "n": "poisson"}
METHODS = ["nuts", "advi", "em"]


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 2000
    age, shop = rng.normal(40, 12, n), rng.choice(["north", "south", "west"], n)
    logits = np.column_stack([0 * age, -2.6 + 0.05 * age, -1.6 + 1.2 * (shop == "west")])
    z = rng.multinomial(1, softmax(logits, axis=1)).argmax(1)
    columns = {
        "x": rng.normal(np.array([0, 3, 0])[z]).round(1),
        "n": rng.poisson(np.array([2, 3, 10])[z]),
        "age": age,
        "shop": shop,
    }
    known = pd.Series(np.array(["plain", "tall", "busy"])[z]).where((rng.random(n) < 0.05) & (z > 0))
    return pd.DataFrame(columns).assign(z=z, known=known, w=rng.integers(0, 4, n), outcome=rng.normal(10.0 * z, 5))


@pytest.mark.parametrize("k", [2, 5])
def test_everything_at_once_matches_pymc(frame, k):
    mixture = mt.Mixture(SCHEMA | {"z": "ordinal"}, k, covariates=["age", "shop"], concentration=2.5)
    assert_matches_pymc(mixture, frame[:200].assign(w=frame.w / 2), weights="w", labels="known")


@pytest.mark.parametrize("method", METHODS)
def test_covariates_are_reported_in_their_own_units(frame, method):
    found = fit(SCHEMA, frame, 3, covariates=["age", "shop"], method=method, draws=400)
    table = found.coefficients().set_index(["covariate", "level", "cluster"])
    design = pd.get_dummies(frame[["age", "shop"]], drop_first=True).to_numpy(float)
    known = LogisticRegression(max_iter=1000).fit(design, frame.z)  # on the true clusters
    assert table.loc[("age", "", 1), "mean"] == pytest.approx(known.coef_[1, 0] - known.coef_[0, 0], abs=0.006)
    assert table.loc[("intercept", "", 1), "mean"] == pytest.approx(known.intercept_[1] - known.intercept_[0], abs=0.3)
    assert table.loc[("shop", "west", 2), "odds_ratio"] == pytest.approx(
        np.exp(known.coef_[2, 2] - known.coef_[0, 2]), rel=0.1
    )
    against_one = found.coefficients(reference=1).set_index(["covariate", "level", "cluster"])
    assert against_one.loc[("age", "", 0), "mean"] == pytest.approx(-table.loc[("age", "", 1), "mean"])
    np.testing.assert_allclose(found.shares, frame.z.value_counts(normalize=True), atol=0.02)

    unseen = pd.DataFrame({"x": np.nan, "n": np.nan, "age": [20, 70], "shop": "north"})
    np.testing.assert_allclose(found.predict_proba(unseen), known.predict_proba([[20, 0, 0], [70, 0, 0]]), atol=0.03)
    np.testing.assert_allclose(found.score_samples(unseen), 0, atol=1e-10)
    assert found.score_samples().sum() == pytest.approx(found.max_log_likelihood, abs=2)
    assert found.check().flagged_pairs.empty
    assert found.simulate(5000, seed=1).query("shop == 'west'").n.mean() == pytest.approx(
        frame.query("shop == 'west'").n.mean(), rel=0.1
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_weight_of_two_is_the_row_twice(frame, method):
    rows = frame[:300]
    weighted = sweep(SCHEMA, rows, [2, 3], weights="w", method=method, draws=200)
    repeated = sweep(SCHEMA, rows.loc[rows.index.repeat(rows.w)], [2, 3], method=method, draws=200)
    pd.testing.assert_frame_equal(weighted.table, repeated.table)
    pd.testing.assert_frame_equal(weighted[3].profiles(), repeated[3].profiles())
    pd.testing.assert_frame_equal(weighted[3].check().columns, repeated[3].check().columns)
    assert len(weighted[3].predict()) == 300
    if method != "em":
        pd.testing.assert_frame_equal(weighted.compare(), repeated.compare(), rtol=1e-4)


def test_fractional_weights_do_not_pass_for_dependence():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(1500, 8))).add_prefix("x")
    checks = fit(dict.fromkeys(noise, "normal"), noise.assign(w=rng.uniform(0.5, 4, 1500)), 1, weights="w").check()
    assert checks.flagged_pairs.empty and checks.flagged_columns.empty


def test_fractional_counts_scale_the_likelihood(frame):
    half, whole = (fit(SCHEMA, frame.assign(w=w), 3, weights="w", weights_are="counts", method="em") for w in (0.5, 1))
    assert 2 * half.max_log_likelihood == pytest.approx(whole.max_log_likelihood, abs=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_known_labels_name_their_clusters_and_keep_their_rows(frame, method):
    found, known = fit(SCHEMA, frame, 3, labels="known", method=method, draws=400), frame.known.notna()
    assert found.clusters.tolist() == ["busy", "tall", 2]
    assert (found.predict()[known] == frame.known[known]).all()
    assert found.profiles().loc["n", "busy"].item() == pytest.approx(10, abs=0.5)
    assert (found.predict(frame.drop(columns="known")) == frame.z.map({0: 2, 1: "tall", 2: "busy"})).mean() > 0.9
    assert found.check().flagged_columns.empty


def test_describe_undoes_the_shrinkage_of_assigning(frame):
    found = fit(SCHEMA, frame, 3, method="advi")
    described = found.describe(frame.assign(third=frame.z == 2), ["outcome", "third", "x"], prob=0.99)
    outcome = described.query("column == 'outcome'")
    assert ((outcome.lower < [0, 10, 20]) & (outcome.upper > [0, 10, 20])).all()
    assert frame.groupby(found.predict()).outcome.mean()[0] > outcome.upper.iloc[0]
    np.testing.assert_allclose(described.query("level == 'True'")["mean"], [0, 0, 1], atol=0.04)
    np.testing.assert_allclose(
        described.query("column == 'x'")["mean"], found.profiles().loc["x"].iloc[0, :3], atol=0.03
    )
    pd.testing.assert_frame_equal(found.describe(frame[["outcome"]], "outcome"), found.describe(frame, ["outcome"]))


def test_imputation_leaves_cells_dtypes_and_other_columns_alone(shop):
    source, schema = shop
    frame = source.astype({"age": "Int64", "visits": "int64[pyarrow]", "region": "category", "wine": "float32"})
    frame = frame.assign(
        spend=source.spend.map("${:,.2f}".format), newsletter=(source.newsletter == "yes").astype("boolean")
    )
    frame = (
        frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
        .rename(columns={"age": " age"})
        .set_axis([7] * 600)
    )
    before, found = frame.copy(), fit(schema, frame, 4, method="advi")
    first, second = found.impute(frame, n=2, seed=1)
    for filled in (found.impute(frame), first):
        pd.testing.assert_frame_equal(filled.mask(frame.isna().to_numpy()), frame)
        assert filled.columns[filled.isna().any()].tolist() == ["churned", "segment"]
        assert np.isfinite(found.score_samples(filled)).all()
    assert not first.equals(second) and first.equals(found.impute(frame, n=2, seed=1)[0])
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(found.impute(first), first)


def test_imputation_uses_the_rest_of_a_block_and_the_rows_own_trials():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 1000), columns=["a", "b"])
    frame["tries"] = rng.integers(1, 200, 1000)
    frame["hits"] = rng.binomial(frame.tries, 0.3)
    found = fit({"ab": mt.MvNormal(columns=["a", "b"]), "hits": mt.Binomial(trials="tries")}, frame, 1, method="advi")
    new = pd.DataFrame({"a": [2.0, -1.0], "b": np.nan, "tries": [10, 100], "hits": np.nan})
    np.testing.assert_allclose(found.impute(new)[["b", "hits"]], [[1.8, 3], [-0.9, 30]], atol=0.15, rtol=0.04)
    assert np.std([table.b[0] for table in found.impute(new, n=300)]) == pytest.approx(np.sqrt(1 - 0.81), rel=0.15)
    assert found.summary().query("parameter == 'corr'")["mean"].item() == pytest.approx(frame.a.corr(frame.b), abs=0.01)
