"""A prior whose argument has a prior of its own."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_matches_pymc, fit
from scipy import stats

import mixtab as mt

SPREAD = mt.Prior("HalfNormal", sigma=mt.Prior("Gamma", alpha=4, beta=1))
SCHEMA = mt.Schema(
    {
        "x": mt.Normal(mu=mt.Prior("Normal", mu=mt.Prior("Normal", mu=0, sigma=10), sigma=SPREAD)),
        "kind": mt.Categorical(p=mt.Prior("Dirichlet", a=mt.Prior("LogNormal", mu=0, sigma=1))),
        "grade": mt.Ordinal(mu=mt.Prior("ZeroSumNormal", sigma=mt.Prior("Exponential", lam=1))),
    }
)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    z = np.arange(240) % 4
    return pd.DataFrame(
        {"x": rng.normal(10 * z), "kind": rng.binomial(2, 0.2 + z / 5), "grade": rng.binomial(2, z / 4)}
    )


def test_the_compiled_density_is_pymcs(frame):
    assert_matches_pymc(mt.Mixture(SCHEMA, 3), frame)


def test_the_posterior_of_a_shared_mean_is_the_conjugate_one(frame):
    prior = mt.Prior("Normal", mu=mt.Prior("Normal", mu=0, sigma=4), sigma=10)
    found = fit({"x": mt.Normal(mu=prior)}, frame, 4, chains=2)
    row, precision = found.summary().set_index("parameter").loc["mu_mu"], 1 / 4**2 + 4 / 10**2
    assert (row["column"], row["cluster"]) == ("x", "all") and found.diagnostics.converged and found.n_parameters == 11
    assert row["mean"] == pytest.approx(60 / 10**2 / precision, abs=0.3)
    assert row["sd"] == pytest.approx(precision**-0.5, rel=0.1)


def test_it_survives_toml_code_and_saving(frame, tmp_path):
    assert mt.Schema.from_toml(SCHEMA.to_toml()) == eval(SCHEMA.to_code()) == SCHEMA
    found = fit(SCHEMA, frame, 4, method="advi", draws=50)
    found.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(mt.load(tmp_path / "fit.nc").summary(), found.summary())
    posterior = found.idata.posterior
    expected = stats.norm.logpdf(posterior["x_mu"].T, posterior["x_mu_mu"].T, posterior["x_mu_sigma"].T).sum(0)
    np.testing.assert_allclose(found.idata.log_prior["x_mu"].T, expected)
    prior = found.idata.prior
    assert stats.kstest(((prior["x_mu"] - prior["x_mu_mu"]) / prior["x_mu_sigma"]).values.ravel(), "norm").pvalue > 0.01
    assert np.isfinite(found.idata.log_prior.to_dataset().to_dataarray()).all()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Normal", {"sigma": mt.Prior("Normal", mu=5, sigma=1)}, "HalfNormal"),
        ("Uniform", {"lower": mt.Prior("Normal"), "upper": 9}, "must be a number"),
    ],
)
def test_a_prior_that_reaches_outside_the_arguments_range_is_refused(name, arguments, message):
    with pytest.raises(mt.SchemaError, match=message):
        mt.Prior(name, **arguments)
