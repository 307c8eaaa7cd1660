"""What every family must do."""

import numpy as np
import pymc as pm
import pytest
from helpers import assert_matches_pymc, compiled, fit
from oracles import CASES, row_log_likelihood, table_for
from scipy import stats

import mixtab as mt
from mixtab.families.base import FAMILIES


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def test_every_built_in_family_has_a_case():
    built_in = {name for name, family in FAMILIES.items() if family.__module__.startswith("mixtab.")}
    assert built_in - {"one_hot", "answer", "answers"} < set(CASES)  # those are other ways to write a label


@pytest.mark.parametrize("k", [1, 5])
def test_compiled_density_matches_pymc(case, k):
    frame, schema = table_for(case, 150, seed=1)
    assert_matches_pymc(mt.Mixture(schema, k), frame)


def test_compiled_density_matches_scipy(case):
    frame, schema = table_for(case, 150, seed=2)
    model, evaluator = compiled(mt.Mixture(schema, 3), frame)
    point = np.random.default_rng(0).normal(size=model.size) * 0.6
    values = {name: value[0] for name, value in model.constrain(point[None]).items()}
    np.testing.assert_allclose(
        evaluator.log_likelihood(point), row_log_likelihood(case, frame, values).sum(), rtol=1e-9
    )
    np.testing.assert_allclose(model.unconstrain(model.constrain(point[None]))[0], point, atol=1e-8)


@pytest.mark.parametrize("method", ["nuts", "advi", "em"])
def test_parameters_are_recovered(case, method):
    frame, schema = table_for(case, 1500, seed=3)
    found = fit(schema, frame, 2, method=method, draws=500)
    assert found.diagnostics.converged, found.diagnostics
    spread = (found if method != "em" else fit(schema, frame, 2, method="advi")).idata.posterior.std(("chain", "draw"))
    mean = found.idata.posterior.mean(("chain", "draw"))
    for name in case.truth[0]:
        truth = case.truth[0][name] if name == "cutpoints" else [cluster[name] for cluster in case.truth]
        assert (abs(mean[f"x_{name}"] - np.array(truth)) < 4 * spread[f"x_{name}"]).all(), name
    np.testing.assert_allclose(found.shares, [0.65, 0.35], atol=0.05)


def test_results_follow_the_distribution(case, tmp_path):
    frame, schema = table_for(case, 1500, seed=4)
    found = fit(schema, frame, 2, method="em")
    values = {name: array.to_numpy()[0, 0] for name, array in found.idata.posterior.items()}
    np.testing.assert_allclose(found.score_samples()[:100], row_log_likelihood(case, frame[:100], values), atol=1e-8)

    simulated = found.simulate(20_000, seed=1, clusters=True)
    for cluster, rows in simulated.groupby("cluster"):
        own = {name: values[f"x_{name}"] for name in case.truth[0]}
        own = {name: value if name == "cutpoints" else value[cluster] for name, value in own.items()}
        reference = np.reshape(case.scipy(**own).rvs(5000, random_state=np.random.default_rng(0)), (5000, -1))
        for column, expected in zip(case.columns, reference.T, strict=True):
            assert stats.ks_2samp(rows[column], expected).pvalue > 1e-4
        profile = found.profiles().loc["x", cluster].to_numpy()
        if len(profile) == 1:
            np.testing.assert_allclose(profile, case.scipy(**own).mean(), rtol=1e-6)

    for completed in [found.impute(), *found.impute(n=2)]:
        assert not completed.isna().any(axis=None)
        assert completed.where(frame.notna()).equals(frame)
        assert np.isfinite(found.score_samples(completed)).all()  # every value filled in is within the support
    assert found.check().flagged_columns.empty and found.check().flagged_pairs.empty

    found.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(mt.load(tmp_path / "fit.nc").predict_proba(), found.predict_proba(), atol=1e-10)
    assert mt.Schema.from_toml(found.schema.to_toml()) == found.schema


def test_prior_predictive_works_in_pymc_and_mixtab(case):
    frame, schema = table_for(case, 40, seed=5)
    mixture = mt.Mixture(schema, 2)
    with mixture.to_pymc(frame):
        drawn = pm.sample_prior_predictive(5, random_seed=1, compile_kwargs={"mode": "FAST_COMPILE"})
    assert drawn.prior_predictive["rows"].shape[:3] == (1, 5, 40)
    tree = mixture.prior_predictive(frame, seed=1, draws=50)
    assert tree.prior["share"].shape == (1, 50, 2)
    assert tree.prior_predictive["x"].shape[:3] == (1, 50, len(frame.drop(columns="guide").dropna()))
    assert np.isfinite(tree.prior_predictive["x"]).all()
