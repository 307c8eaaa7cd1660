"""What a fit gives, against ArviZ and brute force."""

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import fit
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter
from scipy.special import logsumexp

import mixtab as mt
from mixtab.posterior import draws, groups, table_groups
from mixtab.posterior.convergence import measure_mixing


def test_idata_has_the_groups_and_works_with_arviz(shop_fit):
    idata = shop_fit.idata
    expected = {
        "posterior",
        "sample_stats",
        "log_likelihood",
        "posterior_predictive",
        "observed_data",
        "membership",
        "checks",
        "prior",
        "log_prior",
    }
    assert set(idata.children) == expected
    assert idata.posterior["share"].dims == ("chain", "draw", "cluster")
    assert dict(idata.log_likelihood["rows"].sizes) == {"chain": 4, "draw": 1000, "row": 600}
    theirs, ours = az.summary(idata, round_to="none"), shop_fit.summary()
    np.testing.assert_allclose(
        ours[["mean", "sd", "ess_bulk", "r_hat"]], theirs[["mean", "sd", "ess_bulk", "r_hat"]], rtol=1e-3
    )
    assert (shop_fit.diagnostics.max_rhat, shop_fit.diagnostics.min_ess) == (ours.r_hat.max(), ours.ess_bulk.min())
    assert az.plot_trace(idata, var_names=["share"], backend="none").viz
    assert az.plot_ppc_dist(idata, var_names=["income"], backend="none").viz


@given(st.floats(-0.6, 0.98), st.integers(1, 4), st.integers(20, 300), st.booleans())
def test_rhat_and_ess_are_arvizs(correlation, chains, n, tied):
    rng = np.random.default_rng(n)
    x = lfilter([1], [1, -correlation], rng.normal(size=(chains, n))) + rng.normal(size=(chains, 1)) / 5
    x = x.round(1) if tied else x
    rhat, ess, _ = measure_mixing(x[..., None])
    assert ess[0] == pytest.approx(az.ess(x, chain_axis=0, draw_axis=1), rel=0.02)
    if chains > 1:
        assert rhat[0] == pytest.approx(az.rhat(x, chain_axis=0, draw_axis=1), rel=1e-6)


def test_waic_and_loo_follow_their_definitions(shop_fit):
    log_likelihood = shop_fit.idata.log_likelihood["rows"].to_numpy().reshape(4000, 600)
    density = logsumexp(log_likelihood, axis=0) - np.log(4000)
    np.testing.assert_allclose(shop_fit.score_samples(), density)
    np.testing.assert_allclose(shop_fit.waic().elpd_i, density - log_likelihood.var(0, ddof=1))
    theirs, ours = az.loo(shop_fit.idata, pointwise=True), shop_fit.loo()
    np.testing.assert_allclose(ours.elpd_i, theirs.elpd_i)
    np.testing.assert_allclose(ours.pareto_k, theirs.pareto_k, atol=1e-6)
    assert (ours.se, ours.p) == pytest.approx((theirs.se, theirs.p), rel=2e-3)
    assert shop_fit.waic().kind == "waic"


def test_waic_and_loo_match_refitting_without_each_row():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=40)
    frame = pd.DataFrame({"x": rng.normal(4 * z), "n": rng.poisson(2 + 5 * z)})
    schema = {"x": "normal", "n": "poisson"}
    held_out = sum(
        fit(schema, frame.drop(row), 2, draws=500, chains=1).score_samples(frame.loc[[row]]).item()
        for row in frame.index
    )
    whole = fit(schema, frame, 2)
    assert whole.score_samples().sum() - held_out > 4  # the optimism that they must remove
    assert (whole.waic().elpd, whole.loo().elpd) == pytest.approx((held_out, held_out), abs=0.8)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_advi_loo_is_corrected_as_in_arviz(shop):
    found = fit(shop[1], shop[0], 4, method="advi")
    statistics = found.idata.sample_stats
    theirs = az.loo_approximate_posterior(found.idata, statistics["lp"], statistics["log_q"], pointwise=True)
    np.testing.assert_allclose(found.loo().elpd_i, theirs.elpd_i)
    assert found.loo().approx_posterior


def test_a_row_with_nothing_in_it_works_in_arviz_too():
    frame = pd.DataFrame({"x": [*np.random.default_rng(0).normal(size=50), np.nan]})
    found = fit({"x": "normal"}, frame, 1)
    assert az.loo(found.idata).elpd == pytest.approx(found.loo().elpd, abs=0.01)


def test_large_tables_keep_to_their_budgets_and_waic_still_covers_every_row(shop_fit, monkeypatch):
    monkeypatch.setattr(groups, "LOG_LIKELIHOOD_VALUES", 400_000)
    monkeypatch.setattr(table_groups, "LOG_LIKELIHOOD_VALUES", 400_000)
    monkeypatch.setattr(table_groups, "PREDICTIVE_VALUES", 20_000)
    monkeypatch.setattr(draws, "ROW_DRAWS", 300_000)
    posterior = shop_fit.posterior
    lean = mt.Fit(
        type(posterior)(posterior.model, posterior.data, posterior.draws, 1, 2), shop_fit.schema, shop_fit.frame
    )
    subset = lean.idata.log_likelihood
    assert subset["rows"].size == 400_000 and "100 of 600 rows" in subset.attrs["subset"]
    np.testing.assert_allclose(subset["rows"], shop_fit.idata.log_likelihood["rows"].sel(row=subset["row"]))
    assert sum(array.size for array in lean.idata.posterior_predictive.values()) <= 20_000
    assert (lean.waic().n_samples, lean.waic().elpd_i.size) == (500, 600)
    assert lean.waic().elpd == pytest.approx(shop_fit.waic().elpd, abs=5)


def test_classification_follows_its_formulas(shop_fit):
    p, assigned, found = shop_fit.predict_proba(), shop_fit.predict(), shop_fit.classification()
    assert found.entropy == pytest.approx(1 - stats.entropy(p, axis=1).mean() / np.log(4))
    np.testing.assert_allclose(found.true_given_assigned, p.groupby(assigned).mean())
    np.testing.assert_allclose(found.assigned_given_true, (p.groupby(assigned).sum() / p.sum()).T)
    average, shares = p.max(axis=1).groupby(assigned).mean(), shop_fit.shares
    np.testing.assert_allclose(found.odds_of_correct_classification, average / (1 - average) * (1 - shares) / shares)


def test_profiles_and_exemplars_describe_the_rows(shop, shop_fit):
    frame, profiles, exemplars = shop[0], shop_fit.profiles(), shop_fit.exemplars(5)
    assert profiles.loc[("region", "city"), "overall"] == pytest.approx((frame.region == "city").mean())
    assert profiles.loc[("newsletter", "yes"), "overall"] == pytest.approx((frame.newsletter == "yes").mean())
    np.testing.assert_allclose(
        profiles.loc["wine"].iloc[0, :4], frame.groupby(shop_fit.predict()).wine.mean(), rtol=0.25
    )
    assert exemplars.cluster.tolist() == shop_fit.predict()[exemplars.index].tolist() == np.repeat(range(4), 5).tolist()
    distance = (frame.age - frame.groupby(shop_fit.predict()).age.transform("mean")).abs()
    assert distance[exemplars.index].mean() < 0.7 * distance.mean()


def test_names_reach_every_table(shop, shop_fit):
    named = shop_fit.rename({0: "Families", 2: "Big spenders"})
    expected = ["Families", 1, "Big spenders", 3]
    assert named.shares.index.tolist() == named.predict_proba(shop[0][:2]).columns.tolist() == expected
    for labels in (
        named.predict(),
        named.summary().cluster,
        named.exemplars().cluster,
        named.describe(None, "churned").cluster,
    ):
        assert set(labels) == set(expected)
    assert named.idata.posterior.cluster.to_numpy().tolist() == list(map(str, expected))
    assert shop_fit.shares.index.tolist() == [0, 1, 2, 3]
    with pytest.raises(mt.SchemaError, match="distinct"):
        shop_fit.rename({0: "a", 1: "a"})


def test_em_says_what_needs_a_posterior(shop):
    found = fit(shop[1], shop[0], 4, method="em")
    assert 1 < found.diagnostics.starts_at_best <= found.diagnostics.starts
    assert found.aic == pytest.approx(-2 * found.score_samples().sum() + 2 * found.n_parameters)
    assert found.summary()[["ess_bulk", "r_hat"]].isna().all(axis=None)
    for method in (found.waic, found.loo):
        with pytest.raises(ValueError, match="needs a posterior"):
            method()


class TestNewRows:
    def test_one_row_with_its_columns_in_any_order(self, shop, shop_fit):
        row = shop[0].iloc[[17], ::-1].set_axis(["ada"])
        pd.testing.assert_frame_equal(
            shop_fit.predict_proba(row), shop_fit.predict_proba().iloc[[17]].set_axis(["ada"])
        )
        assert shop_fit.predict(row[:0]).empty and shop_fit.score_samples(row[:0]).empty

    @pytest.mark.parametrize(
        "convert", [pl.from_pandas, pa.Table.from_pandas, lambda f: f.convert_dtypes(dtype_backend="pyarrow")]
    )
    def test_other_kinds_of_table(self, shop, shop_fit, convert):
        np.testing.assert_allclose(shop_fit.predict_proba(convert(shop[0][:50])), shop_fit.predict_proba()[:50])

    def test_unknown_levels_and_absent_columns(self, shop, shop_fit):
        rows = shop[0][:5]
        expected = shop_fit.predict_proba(rows.assign(region=None))
        for changed, option, name in (
            (rows.assign(region="moon"), "unknown", "moon"),
            (rows.drop(columns="region"), "absent", "region"),
        ):
            with pytest.raises(mt.DataError, match=f"(?s){name}.*{option}="):
                shop_fit.predict(changed)
            pd.testing.assert_frame_equal(shop_fit.predict_proba(changed, **{option: "missing"}), expected)

    @given(st.floats(-1e12, 1e12), st.floats(1e-9, 1e12), st.integers(0, 10**9))
    def test_any_values_give_probabilities(self, shop, shop_fit, age, spend, visits):
        probabilities = shop_fit.predict_proba(shop[0][:1].assign(age=age, spend=spend, visits=visits))
        assert probabilities.ge(0).all(axis=None) and probabilities.sum(axis=None) == pytest.approx(1)

    def test_a_level_declared_but_never_seen(self, shop):
        schema = shop[1] | {"region": mt.Categorical(levels=["city", "suburb", "town", "country", "island"])}
        found = fit(schema, shop[0], 2, method="advi")
        assert np.isfinite(found.score_samples(shop[0][:3].assign(region="island"))).all()


@pytest.mark.parametrize(
    "recode",
    [
        lambda f: f.assign(kind=f.kind + 1, flag=f.flag + 1),
        lambda f: f.assign(kind=10 * f.kind + 10, flag=f.flag.astype(bool)),
        lambda f: f.assign(
            kind=f.kind.map({0: " a1", 1: "b2 ", 2: "c3"}).fillna(""), flag=f.flag.map({0: "No", 1: "yes"})
        ),
        lambda f: f.assign(kind=f.kind.astype("Int64").astype("category"), flag=f.flag.map({0: "n", 1: "y"})),
        lambda f: f.assign(x=f.x.map("${:,.2f} ".format)).rename(columns={"x": " X "}),
    ],
)
def test_how_values_are_coded_changes_nothing(recode):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=100)
    frame = pd.DataFrame(
        {"kind": np.r_[np.nan, rng.binomial(2, 0.2 + 0.6 * z[1:])], "flag": rng.binomial(1, 0.2 + 0.6 * z)}
    )
    frame["x"] = rng.normal(2000 + 900 * z, 300).round(2)
    schema = {"kind": "categorical", "flag": "bernoulli", "x": "normal"}
    before, after = (fit(schema, table, 2, method="advi") for table in (frame, recode(frame)))
    np.testing.assert_array_equal(before.summary()["mean"], after.summary()["mean"])
    assert after.summary().query("column == 'flag'").level.iloc[0] in ("2", "True", "yes", "y", "1")
