"""The tuned path against plain PyMC on the same model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import fit

import mixtab as mt
from mixtab.families.priors import UNCOMPILED

SCHEMA = {"x": "normal", "n": "poisson", "kind": "categorical"}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    z = rng.random(150) < 0.35
    table = pd.DataFrame(
        {"x": rng.normal(1000 + 250 * z, 100), "n": rng.poisson(2 + 5 * z), "kind": rng.binomial(2, 0.3 + 0.4 * z)}
    )
    return table.mask(rng.random(table.shape) < 0.1)


@pytest.fixture(scope="module")
def model(frame):
    return mt.Mixture(SCHEMA, 2).to_pymc(frame)


@pytest.fixture(scope="module")
def trace(model):
    return pm.sample(model=model, chains=4, cores=2, random_seed=1, progressbar=False, quiet=True)


def test_fit_agrees_with_pm_sample(frame, trace):
    theirs, ours = mt.Mixture(SCHEMA, 2).from_trace(trace, frame), fit(SCHEMA, frame, 2)
    assert theirs.method == "nuts" and theirs.diagnostics.converged
    a, b = theirs.summary(), ours.summary()
    assert (abs(a["mean"] - b["mean"]) < 4 * np.sqrt(a.sd**2 / a.ess_bulk + b.sd**2 / b.ess_bulk)).all()
    np.testing.assert_allclose(a.sd, b.sd, rtol=0.1)


def test_from_trace_undoes_label_switching(frame, trace):
    mixture, swapped = mt.Mixture(SCHEMA, 2), trace.copy(deep=True)
    for array in swapped.posterior.data_vars.values():
        array.data[:, ::3] = array.data[:, ::3, ::-1].copy()
    pd.testing.assert_frame_equal(
        mixture.from_trace(swapped, frame).summary(), mixture.from_trace(trace, frame).summary(), rtol=1e-3
    )
    with pytest.raises(mt.DataError, match="'share' of shape"):
        mt.Mixture(SCHEMA, 3).from_trace(trace, frame)


def test_pymcs_own_functions_work_on_a_fit(frame, model):
    found = fit(SCHEMA, frame, 2, draws=50)
    draws = found.idata.filter(lambda node: node.name == "posterior")
    theirs = pm.compute_log_likelihood(draws, model=model, progressbar=False).log_likelihood["rows"]
    np.testing.assert_allclose(theirs, found.idata.log_likelihood["rows"], atol=1e-8)
    predicted = pm.sample_posterior_predictive(
        draws, model=model, random_seed=1, progressbar=False
    ).posterior_predictive
    np.testing.assert_allclose(predicted["rows"].mean(("chain", "draw", "row")), frame.mean(), rtol=0.05)


def test_missing_cells_are_nan_in_a_trace(frame, trace):
    np.testing.assert_array_equal(trace.observed_data["rows"], frame)
    np.testing.assert_array_equal(trace.constant_data["x_data"], frame.x)
    assert set(trace.posterior) == {"share", "x_mu", "x_sigma", "n_mu", "kind_p"}


def at_estimate(model, found, tensor):
    estimate = found.idata.posterior.isel(chain=0, draw=0)
    return tensor.eval(
        {rv: estimate[rv.name].values for rv in model.free_RVs}, mode=UNCOMPILED, on_unused_input="ignore"
    )


def test_new_data_with_other_rows_and_missing_cells():
    rng = np.random.default_rng(0)
    z = np.repeat(rng.random(60) < 0.4, 2)
    table = pd.DataFrame({"x": rng.normal(3 * z), "week": [0, 1] * 60, "person": np.repeat(np.arange(60), 2)})
    table = table.assign(n=rng.poisson(np.exp(table.x / 3)), age=np.repeat(rng.normal(size=60), 2), hits=table.week + z)
    schema = {"x": "normal", "n": mt.Poisson(given=["x", "week"]), "hits": mt.Binomial(trials=3)}
    mixture, new = mt.Mixture(schema, 2, covariates=["age"]), table[:9].assign(x=lambda t: t.x.mask(t.index % 4 == 0))
    found = fit(schema, table, 2, covariates=["age"], unit="person", method="em")

    model = mixture.to_pymc(table, unit="person")
    np.testing.assert_allclose(at_estimate(model, found, model["membership"]), found.predict_proba(), atol=1e-9)
    pm.set_data(model.data_for(new), model=model)
    by_row = at_estimate(model, found, pm.logp(model["rows"], model.rvs_to_values[model["rows"]], warn_rvs=False))
    np.testing.assert_allclose(by_row[::2], found.score_samples(new)[::2])
    assert at_estimate(model, found, model["rows"]).shape == (9, 4)
    with pytest.raises(mt.DataError, match="missing_parents=True"):
        at_estimate(model, found, model["log_joint"])

    model = mixture.to_pymc(table, unit="person", missing_parents=True)
    pm.set_data(model.data_for(new), model=model)
    np.testing.assert_allclose(at_estimate(model, found, model["membership"]), found.predict_proba(new), atol=1e-9)
    assert set(model.copy().named_vars) == set(model.named_vars)


def test_advi_agrees_with_pm_fit(frame, model):
    ours = fit(SCHEMA, frame, 2, method="advi", rank="mean-field", draws=4000)
    start = {name: array.mean(("chain", "draw")).to_numpy() for name, array in ours.idata.posterior.items()}
    # Started at the same mode, since its default start makes twins.
    approximation = pm.fit(
        20_000, model=model, start=start, random_seed=1, progressbar=False, obj_optimizer=pm.adam(learning_rate=0.002)
    )
    assert ours.diagnostics.elbo == pytest.approx(-approximation.hist[-5000:].mean(), abs=0.3)
    found = mt.Mixture(SCHEMA, 2).from_trace(approximation.sample(4000, random_seed=1), frame)
    assert found.method == "advi" and "R-hat" not in found.diagnostics.verdict
    theirs = found.summary()
    assert (abs(theirs["mean"] - ours.summary()["mean"]) < 0.25 * theirs.sd).all()
    np.testing.assert_allclose(ours.summary().sd, theirs.sd, rtol=0.15)
    assert fit(SCHEMA, frame, 2, method="advi").diagnostics.elbo > ours.diagnostics.elbo + 0.2
