"""Small tables on which mixture tools go wrong."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import assert_matches_pymc, compiled, fit
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import mixtab as mt
from mixtab.posterior.membership import find_redundant


def blobs(centres, shares, n, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.choice(len(shares), n, p=shares)
    frame = pd.DataFrame(rng.normal(np.array(centres, float)[truth])).add_prefix("x")
    return frame, dict.fromkeys(frame, "normal"), truth


def test_a_row_has_one_cluster_for_all_its_columns():
    frame, schema, _ = blobs([[0, 0], [5, 5]], [0.5, 0.5], 400)
    simulated = fit(schema, frame, 2).simulate(5000, seed=1)
    assert not (np.hypot(simulated.x0, simulated.x1 - 5) < 1).any()


def test_labels_alone_can_carry_the_clusters():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=600)
    frame = pd.DataFrame(rng.normal(size=(600, 3))).add_prefix("noise")
    frame["kind"] = np.where(rng.random(600) < 0.97, 2 * truth, 2 - 2 * truth) + rng.integers(2, size=600)
    frame["flag"] = np.where(rng.random(600) < 0.97, truth, 1 - truth)
    found = fit({**dict.fromkeys(frame, "normal"), "kind": "categorical", "flag": "bernoulli"}, frame, 2)
    assert adjusted_rand_score(truth, found.predict()) > 0.8
    assert set(found.importance().index[:2]) == {"kind", "flag"}
    assert found.importance().iloc[2:].max() < 0.02


def test_chains_agree_with_equal_shares_and_noise_first():
    frame, schema, _ = blobs([[0, -3], [0, 0.5], [0, 4]], [1 / 3] * 3, 600)
    found = fit(schema, frame, 3)
    assert found.diagnostics.converged
    assert found.shares.is_monotonic_decreasing


@pytest.mark.parametrize("seed", range(6))
def test_a_cluster_of_three_per_cent_is_found(seed):
    frame, schema, truth = blobs(5 * np.eye(5), [0.4, 0.3, 0.17, 0.1, 0.03], 1000)
    assert adjusted_rand_score(truth, fit(schema, frame, 5, seed=seed, method="advi").predict()) > 0.98


@pytest.mark.parametrize("seed", range(10))
def test_advi_keeps_two_clusters_apart(seed):
    frame, schema, _ = blobs([[-2], [4]], [0.5, 0.5], 300)
    means = fit(schema, frame, 2, seed=seed, method="advi").profiles().iloc[0, :2]
    np.testing.assert_allclose(sorted(means), [-2, 4], atol=0.25)


def test_row_order_and_empty_rows_change_nothing(shop, shop_fit):
    frame, schema = shop
    untidy = frame.sample(frac=1, random_state=0).reindex([*np.random.default_rng(0).permutation(600), 600, 601])
    found = fit(schema, untidy, 4)
    pd.testing.assert_frame_equal(found.summary(), shop_fit.summary())
    np.testing.assert_allclose(found.predict_proba().loc[600], found.shares)
    assert (found.waic().elpd, found.loo().se, found.bic) == pytest.approx(
        (shop_fit.waic().elpd, shop_fit.loo().se, shop_fit.bic)
    )


def test_column_order_and_units_change_nothing(shop, shop_fit):
    frame, schema = shop
    rescaled = frame.assign(age=frame.age + 1e9, spend=frame.spend * 1e6, wine=frame.wine / 1e6)
    found = fit(dict(reversed(list(schema.items()))), rescaled, 4)
    np.testing.assert_allclose(found.predict_proba(), shop_fit.predict_proba(), atol=0.02)
    np.testing.assert_allclose(found.profiles().loc["spend"] / 1e6, shop_fit.profiles().loc["spend"], rtol=0.01)


@given(st.floats(-6, 6), st.floats(-1e4, 1e4), st.sampled_from(["normal", "student_t", "gamma", "lognormal"]))
def test_the_posterior_has_the_same_shape_in_any_units(power, shift, family):
    values = np.random.default_rng(0).gamma(3, size=60)
    moved = (values + shift * (family in ("normal", "student_t"))) * 10**power
    (model, before), (_, after) = (compiled(mt.Mixture({"x": family}, 2), {"x": x}) for x in (values, moved))
    point = np.random.default_rng(1).normal(size=model.size) / 2
    np.testing.assert_allclose(after(point)[1], before(point)[1], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("method", ["nuts", "advi", "em"])
def test_sigma_never_collapses_on_tied_values(method):
    rng = np.random.default_rng(0)
    likert = pd.DataFrame(rng.integers(1, 6, (300, 2)), columns=["a", "b"])
    spike = pd.DataFrame({"a": np.where(rng.random(300) < 0.4, 5, rng.normal(5, 3, 300).round(1))})
    for frame, resolution in ((likert, 0.5), (spike, 0.1)):
        found = fit(dict.fromkeys(frame, "normal"), frame, 3, method=method, draws=200)
        assert found.idata.posterior["a_sigma"].min() >= resolution * (1 - 1e-9)
    assert any("lower limit" in message for message in found.diagnostics.messages)


def test_parameters_are_counted_as_in_latent_class_tables():
    frame = pd.DataFrame({"a": [0, 1] * 10, "b": list("vwxyz") * 4})
    assert fit({"a": "bernoulli", "b": "categorical"}, frame, 3, method="em").n_parameters == 17


@pytest.mark.parametrize("method", ["nuts", "advi", "em"])
def test_one_cluster_of_one_column_has_every_result(method):
    frame = pd.DataFrame({"x": np.random.default_rng(0).poisson(4, 200)})
    found = fit({"x": "poisson"}, frame, 1, method=method)
    assert found.diagnostics.converged
    assert found.max_log_likelihood == pytest.approx(stats.poisson.logpmf(frame.x, frame.x.mean()).sum(), abs=1e-4)
    assert found.shares.tolist() == [1] and len(found.summary()) == 2 and len(found.exemplars(3)) == 3
    assert found.classification().entropy == 1 and found.importance().tolist() == [0]
    assert found.check().pairs.empty and "checks" in found.idata


def test_spare_clusters_are_named():
    frame, schema, _ = blobs(5 * np.eye(3), [0.5, 0.3, 0.2], 500)
    assert not fit(schema, frame, 3).diagnostics.messages
    diagnostics = fit(schema, frame, 6).diagnostics
    assert len({*diagnostics.empty, *(second for _, second in diagnostics.twins)}) >= 2
    assert any("empty" in message or "twins" in message for message in diagnostics.messages)


@pytest.mark.parametrize(("lowest_share", "empty"), [(0.001, (1,)), (0.08, ())])
def test_an_unsure_cluster_is_empty_if_some_draws_give_it_almost_no_rows(lowest_share, empty):
    frame, schema, _ = blobs(5 * np.eye(2), [0.5, 0.5], 500)
    model = mt.Mixture(schema, 2).prepare(frame).model
    second = np.where(np.arange(500) < 60, 0.8, 0.005)
    shares = np.repeat([lowest_share, 0.2 - lowest_share], 50)
    spares = find_redundant(model, 500, np.c_[1 - shares, shares], np.c_[1 - second, second], np.ones(500))
    assert spares.empty == empty and not spares.twins


def test_conjugate_closed_form():
    frame, truth = mt.datasets.binary_blocks()
    schema = dict.fromkeys(frame, mt.Bernoulli(p=mt.Prior("Beta", alpha=1, beta=3)))
    found = fit(schema, frame, 4, concentration=1)
    assert adjusted_rand_score(truth, found.predict()) == 1
    ones = frame.groupby(found.predict()).sum().T.to_numpy().ravel()
    summary = found.summary()
    exact = stats.beta(np.r_[[31] * 4, 1 + ones], np.r_[[93] * 4, 33 - ones])
    assert (abs(summary["mean"] - exact.mean()) / exact.std() * np.sqrt(summary.ess_bulk)).max() < 4.5
    np.testing.assert_allclose(summary["sd"], exact.std(), rtol=0.1)


@pytest.mark.parametrize(
    "prior",
    [
        mt.Prior("HalfNormal", sigma=3),
        mt.Prior("Exponential", lam=0.5),
        mt.Prior("Gamma", mu=2, sigma=1),
        mt.Prior("InverseGamma", alpha=3, beta=4),
        mt.Prior("HalfCauchy", beta=2),
        mt.Prior("HalfStudentT", nu=3, sigma=2),
        mt.Prior("Uniform", lower=0.5, upper=9),
        mt.Prior("TruncatedNormal", mu=1, sigma=2, lower=0),
        mt.Prior("Weibull", alpha=2, beta=2),
        mt.Prior("Triangular", lower=0, c=1, upper=8),
    ],
    ids=repr,
)
def test_any_prior_can_replace_a_default(prior):
    frame, _, _ = blobs([[0], [4]], [0.5, 0.5], 30)
    family = mt.Normal(sigma=prior, mu=mt.Prior("StudentT", nu=4, mu=1, sigma=5))
    assert_matches_pymc(mt.Mixture({"x0": family}, 2), frame)


def test_a_prior_is_in_the_columns_own_units():
    frame = pd.DataFrame({"x": np.random.default_rng(0).poisson(50, 20)})
    draws = fit({"x": mt.Poisson(mu=mt.Prior("Gamma", alpha=600, beta=20))}, frame, 1).idata.posterior["x_mu"]
    exact = stats.gamma(600 + frame.x.sum(), scale=1 / 40)
    assert (draws.mean(), draws.std()) == pytest.approx((exact.mean(), exact.std()), abs=0.08)


@pytest.mark.parametrize(
    "distribution",
    [
        "Laplace",
        "Gumbel",
        "Logistic",
        "Cauchy",
        "Moyal",
        "VonMises",
        "SkewNormal",
        "ExGaussian",
        "ZeroInflatedPoisson",
        "BetaBinomial",
        "Wald",
    ],
)
def test_own_families_can_use_pymcs_distributions(distribution):
    arguments = {
        "SkewNormal": lambda a, b: {"mu": a, "sigma": b, "alpha": a + b},
        "ExGaussian": lambda a, b: {"mu": a, "sigma": b, "nu": a + b},
        "ZeroInflatedPoisson": lambda a, b: {"psi": a / (1 + a), "mu": b},
        "BetaBinomial": lambda a, b: {"alpha": a, "beta": b, "n": 5},
    }

    class Own(mt.Family):
        def parameters(self, column):
            return dict.fromkeys("ab", mt.Prior("LogNormal", mu=0, sigma=1))

        def distribution(self, a, b):
            named = arguments.get(distribution)
            return getattr(pm, distribution).dist(**named(a, b)) if named else getattr(pm, distribution).dist(a, b)

    assert_matches_pymc(mt.Mixture({"x": Own()}, 2), {"x": [1, 2, 3, 1, 2, 2, 1.0]})


def test_rows_outside_an_own_distribution_are_an_error():
    class Unit(mt.Family):
        def parameters(self, column):
            return dict.fromkeys("ab", mt.Prior("LogNormal", mu=0, sigma=1))

        def distribution(self, a, b):
            return pm.Kumaraswamy.dist(a, b)

    with pytest.raises(mt.DataError, match="impossible"):
        fit({"x": Unit()}, {"x": [0.1, 0.5, 0.7, 3]}, 2, method="em")
    with pytest.raises(mt.DataError, match="Row 1 is impossible"):
        fit({"x": Unit()}, {"x": [0.1, 0.5, 0.7, 0.3]}, 2, method="em").predict({"x": [0.5, 3]})
