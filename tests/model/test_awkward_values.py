"""Wild cells, extreme units, rounded values and weights."""

import numpy as np
import pandas as pd
import pytest
from helpers import base_table, fit, sweep
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import mixtab as mt
from mixtab.data.outliers import find_fences

SCHEMA = {"a": "normal", "b": "normal", "c": "poisson", "d": "bernoulli"}
BASE, TRUTH = base_table()


def choice(frame, schema=SCHEMA, **options):
    found = sweep(schema, frame, range(1, 4), method="em", **options)
    return found.best_k, found.best.predict()


@pytest.fixture(scope="module")
def clean():
    k, clusters = choice(BASE)
    assert k == 2 and adjusted_rand_score(TRUTH, clusters) > 0.9
    return clusters


def test_one_mistyped_count_does_not_decide_k():
    frame, _ = mt.datasets.customers(600)
    frame.loc[17, "visits"] = 999
    schema = {"age": "normal", "spend": "gamma", "visits": "poisson", "region": "categorical"}
    with pytest.warns(UserWarning, match="'visits' is 999 in row 17"):
        found = mt.sweep(schema, frame, range(1, 6), method="advi", seed=1, progress=False)
    assert (found.best_k, found.settled) == (4, True)
    assert found.best.score_samples().idxmin() == 17
    assert found.best.idata.observed_data["visits"][17] == 999 and found.best.impute().loc[17, "visits"] == 999
    pd.testing.assert_frame_equal(found.best.predict_proba(frame), found.best.predict_proba())


@settings(max_examples=12)
@given(st.sampled_from("abc"), st.integers(0, 399), st.floats(1.2, 30), st.sampled_from(["normal", "student_t"]))
def test_spoiling_one_cell_changes_neither_k_nor_the_clusters(clean, column, row, power, family):
    spoilt = BASE.astype({"c": float})
    spoilt.loc[row, column] = np.round(10**power)
    k, clusters = choice(spoilt, SCHEMA | {"a": family})
    assert k == 2 and adjusted_rand_score(clean, clusters) > 0.93


@pytest.mark.parametrize(
    "draw", [stats.lognorm(2), stats.cauchy(), stats.poisson(0.05), stats.gamma(0.3), stats.norm()]
)
def test_honest_tails_are_seldom_called_wild(draw):
    samples = draw.rvs((200, 300), random_state=0).astype(float)
    assert sum(find_fences(values, np.ones(300)) is not None for values in samples) <= 2


@settings(max_examples=8)
@given(st.floats(-90, 98), st.floats(-1e8, 1e8), st.sampled_from(["normal", "student_t", "block"]))
def test_units_change_neither_k_nor_the_clusters(clean, power, shift, family):
    schema = mt.Schema(SCHEMA) | ({"ab": mt.MvNormal(["a", "b"])} if family == "block" else {"a": family})
    k, clusters = choice(BASE.assign(a=(BASE.a + shift * (power < 80)) * 10**power), schema)
    assert k == 2 and adjusted_rand_score(clean, clusters) > 0.93


@pytest.mark.parametrize(
    ("values", "family", "words"), [(BASE.a + 1e8, "gamma", "Use 'normal'"), (BASE.a * 1e-120, "normal", "limit")]
)
def test_values_beyond_a_familys_digits_are_refused(values, family, words):
    with pytest.raises(mt.DataError, match=f"'a'.*{words}"):
        fit({"a": family}, {"a": values}, 2)


@settings(max_examples=6)
@given(st.floats(-6, 6))
def test_the_scale_of_sampling_weights_changes_nothing(power):
    weights = np.random.default_rng(0).lognormal(0, 0.5, 400)
    one, other = (
        sweep(SCHEMA, BASE.assign(w=w), [1, 2, 3], weights="w", method="em") for w in (weights, weights * 10**power)
    )
    assert one.best_k == other.best_k == 2
    np.testing.assert_allclose(other.table.bic[:2], one.table.bic[:2], rtol=1e-6)
    assert other.best.n_observations == pytest.approx(400)


def test_large_whole_weights_are_ambiguous():
    frame = BASE.assign(w=np.random.default_rng(0).integers(1500, 4500, 400))
    with pytest.raises(mt.DataError, match="'w'.*weights_are="):
        fit(SCHEMA, frame, 2, weights="w")
    sampled = fit(SCHEMA, frame, 2, weights="w", weights_are="sampling", method="advi")
    assert sampled.summary()["sd"][0] == pytest.approx(0.5 / np.sqrt(400), rel=0.25)
    assert fit(SCHEMA, frame, 2, weights="w", weights_are="counts", method="em").n_observations == frame.w.sum()


def test_one_heavy_weight_does_not_blind_the_checks():
    frame, _ = base_table(2000)
    frame = frame.assign(b=frame.b + frame.a, w=np.r_[100.5, np.ones(1999)])
    flagged = fit(SCHEMA, frame, 2, weights="w", method="em").check().flagged_pairs
    assert {*flagged.iloc[0][["first", "second"]]} == {"a", "b"}


@pytest.mark.parametrize("family", ["gamma", "lognormal"])
def test_a_tight_cluster_of_large_rounded_amounts_keeps_its_spread(family):
    rng = np.random.default_rng(0)
    found = fit({"x": family}, {"x": np.r_[rng.poisson(4, 700) + 1, rng.normal(100, 5, 300).round()]}, 2, method="advi")
    assert found.simulate(20_000, seed=1, clusters=True).groupby("cluster")["x"].std()[1] == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize("centres", [[3], [3, 20]])
def test_coarsely_rounded_values_get_the_probability_of_their_interval(centres):
    values = np.random.default_rng(0).normal(np.repeat(centres, 1000), 0.5).round()
    found = fit({"x": "normal"}, {"x": values}, len(centres), method="em")
    mu, sigma = (found.posterior.values[name][0] for name in ("x_mu", "x_sigma"))
    np.testing.assert_allclose(sigma, 0.5, atol=0.03)
    chances = stats.norm.cdf(values[:, None] + 0.5, mu, sigma) - stats.norm.cdf(values[:, None] - 0.5, mu, sigma)
    assert found.max_log_likelihood == pytest.approx(np.log(chances @ found.shares).sum(), abs=0.01)
    assert set(found.simulate(50, seed=1)["x"] % 1) == {0}
    assert sweep({"x": "normal"}, {"x": values}, range(1, 5), method="em").best_k == len(centres)


@pytest.mark.parametrize("unit", [1, 0.01])
@pytest.mark.parametrize("family", ["hurdle_lognormal", "hurdle_gamma", "normal", "student_t"])
def test_no_density_beats_the_saturated_model(customers, family, unit):
    deals = customers[0]["NumDealsPurchases"].clip(upper=11)
    counts = deals.value_counts()
    saturated = counts @ np.log(counts / len(deals))
    assert saturated - 400 < fit({"x": family}, {"x": deals * unit}, 3, method="em").max_log_likelihood <= saturated
