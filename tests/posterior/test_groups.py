"""ArviZ's functions on `fit.idata` as it is."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import fit
from scipy import stats

import mixtab as mt

SCHEMA = {
    "x": mt.Normal(mu=mt.Prior("Normal", mu=1, sigma=5)),
    "n": "poisson",
    "y": mt.Normal(given=["x"]),
    "kind": "ordinal",
    "pair": mt.MvNormal(columns=["u", "v"]),
}
pytestmark = pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    z = np.repeat(rng.random(75) < 0.35, 2)
    table = pd.DataFrame({"x": rng.normal(3 * z), "n": rng.poisson(2 + 5 * z), "kind": rng.binomial(2, 0.3 + 0.4 * z)})
    table = table.assign(y=rng.normal(2 * table.x), u=rng.normal(z), v=rng.normal(z), person=np.arange(150) // 2)
    return table.assign(n=table.n.mask(table.index % 5 == 0), u=table.u.mask(table.index == 7), w=1 + table.index % 3)


@pytest.fixture(scope="module")
def found(frame):
    return fit(SCHEMA, frame, 2, draws=250, chains=2)


def test_loo_pit_is_uniform_and_has_no_missing_cell(frame, found):
    pit = az.loo_pit(found.idata)
    np.testing.assert_array_equal(pit["n_row"], np.flatnonzero(frame.n.notna()))
    assert all(stats.kstest(pit[name].values.ravel(), "uniform").pvalue > 0.01 for name in SCHEMA)
    assert az.plot_loo_pit(found.idata, backend="none").viz
    assert az.plot_ppc_rootogram(found.idata, var_names=["n"], backend="none").viz
    assert az.loo(found.idata).elpd == pytest.approx(found.loo().elpd, abs=0.05)


def test_columns_drawn_apart_belong_to_one_table(frame, found):
    drawn = pickle.loads(pickle.dumps(found.idata.posterior_predictive.to_dataset()))
    assert xr.corr(drawn["x"], drawn["y"]) == pytest.approx(frame.x.corr(frame.y), abs=0.02)


def test_the_priors_are_there(found):
    idata = found.idata
    expected = stats.norm.logpdf(idata.posterior["x_mu"], 1, 5).sum(-1)
    np.testing.assert_allclose(idata.log_prior["x_mu"], expected)
    assert stats.kstest(idata.prior["x_mu"].values.ravel(), stats.norm(1, 5).cdf).pvalue > 0.01
    sensitivity = az.psense_summary(idata, var_names=["x_mu"])
    assert (sensitivity["prior"] < sensitivity["likelihood"]).all()
    assert az.plot_prior_posterior(idata, var_names=["x_mu", "share"], backend="none").viz
    _, results = az.diagnose(idata, show_diagnostics=False, return_diagnostics=True)
    assert {"divergent", "treedepth", "bfmi"} <= set(results)


def test_arvizs_loo_refuses_weights_and_counts_units(frame):
    weighted = fit({"x": "normal"}, frame, 2, method="advi", draws=100, weights="w").idata
    with pytest.raises(TypeError, match="several"):
        az.loo(weighted)
    group = weighted.log_likelihood
    np.testing.assert_allclose(group["rows"] + group["added_by_weights"], group["rows"] * frame.w.to_numpy())
    shuffled = frame.sample(frac=1, random_state=0)
    by_unit = fit({"x": "normal", "n": "poisson"}, shuffled, 2, draws=200, chains=2, unit="person")
    theirs = az.loo(by_unit.idata)
    assert theirs.n_data_points == 75 and theirs.elpd == pytest.approx(by_unit.loo().elpd, abs=0.05)
    assert az.loo_pit(by_unit.idata)["x"].size == 150
