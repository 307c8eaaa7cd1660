"""Draws of an extended PyMC model. They are made up, so that the right answer is known exactly."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import mixtab as mt

MIXTURE, SHAPE = mt.Mixture({"n": "poisson"}, 2), (2, 60)
pytestmark = pytest.mark.filterwarnings("ignore::mixtab.ConvergenceWarning")


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    z = rng.random(80) < 0.3
    return pd.DataFrame({"n": rng.poisson(3 + 0.5 * z), "y": rng.normal(4 * z)})


@pytest.fixture(scope="module")
def draws():
    """Only the outcome tells the clusters apart."""
    rng = np.random.default_rng(1)
    return {
        "share": rng.dirichlet([70, 30], SHAPE),
        "n_mu": rng.normal([3, 3.5], 0.3, (*SHAPE, 2)),
        "effect": rng.normal([[0, 4]], 0.1, (*SHAPE, 1, 2)),
        "noise": rng.normal(1, 0.05, SHAPE),
    }


def switched(draws):
    swap = np.random.default_rng(2).random(SHAPE) < 0.5
    found = {name: array.copy() for name, array in draws.items()}
    for name in ("share", "n_mu", "effect"):
        found[name][swap] = found[name][swap][..., ::-1]
    dims = {"share": ["cluster"], "n_mu": ["cluster"], "effect": ["term", "cluster"]}
    return az.from_dict({"posterior": found}, dims=dims, coords={"term": ["intercept"]})


def extended(frame, form):
    with MIXTURE.to_pymc(frame) as model:
        model.add_coord("term", ["intercept"])
        effect, noise = pm.Normal("effect", 0, 5, dims=("term", "cluster"))[0], pm.HalfNormal("noise")
        pm.Potential("a_prior", -noise)
        if form == "mixture":
            pm.NormalMixture("y", w=model["membership"], mu=effect, sigma=noise, observed=frame.y, dims="row")
        elif form == "some rows":
            pm.NormalMixture("y", w=model["membership"][::-2], mu=effect, sigma=noise, observed=frame.y[::-2])
        else:
            by_cluster = pm.math.log(model["membership"]) + pm.logp(pm.Normal.dist(effect, noise), frame[["y"]].values)
            by_row = pm.math.logsumexp(by_cluster, axis=1, keepdims=False)
            pm.Potential("y", {"potential": by_row, "summed": by_row.sum(), "twice": 2 * by_row}[form])
    return model


@pytest.mark.parametrize("form", ["mixture", "some rows", "potential"])
def test_memberships_and_criteria_count_the_outcome(frame, draws, form, tmp_path):
    found = MIXTURE.from_trace(switched(draws), frame, model=extended(frame, form))
    flat = {name: array.reshape(120, 1, -1) for name, array in draws.items()}
    seen = np.arange(80) % 2 == 1 if form == "some rows" else np.ones(80)
    scores = np.log(flat["share"]) + stats.poisson.logpmf(frame[["n"]], flat["n_mu"])
    scores += seen[:, None] * stats.norm.logpdf(frame[["y"]], flat["effect"], flat["noise"])
    by_draw = logsumexp(scores, 2)
    found.rename({0: "low"}).save(tmp_path / "fit.nc")
    for each in (found, mt.load(tmp_path / "fit.nc")):
        for name, array in draws.items():
            np.testing.assert_allclose(each.idata.posterior[name], array)
        np.testing.assert_allclose(each.predict_proba(), softmax(scores, 2).mean(0), atol=1e-9)
        np.testing.assert_allclose(each.idata.log_likelihood["rows"].values.reshape(120, 80), by_draw)
        assert each.waic().elpd == pytest.approx((logsumexp(by_draw, 0) - np.log(120) - by_draw.var(0, ddof=1)).sum())
        assert list(each.summary().query("parameter == 'effect'").level) == ["intercept"] * 2
    assert "cluster" in repr(found) and np.isnan(found.bic)


def test_the_model_is_found_unless_two_could_be_meant(frame, draws):
    first = extended(frame, "mixture")
    named = MIXTURE.from_trace(switched(draws), frame, model=first)
    pd.testing.assert_frame_equal(MIXTURE.from_trace(switched(draws), frame).predict_proba(), named.predict_proba())
    second = extended(frame, "some rows")
    with pytest.raises(mt.SchemaError, match="model=model"):
        MIXTURE.from_trace(switched(draws), frame)
    with second:
        assert MIXTURE.from_trace(switched(draws), frame).waic().elpd > named.waic().elpd


@pytest.mark.parametrize(("form", "message"), [("summed", "one value a row"), ("twice", "one likelihood")])
def test_a_term_that_is_no_rows_likelihood_is_refused(frame, draws, form, message):
    with pytest.raises(mt.SchemaError, match=message):
        MIXTURE.from_trace(switched(draws), frame, model=extended(frame, form))


def test_after_set_data_the_draws_keep_the_first_tables_levels():
    first, new = pd.DataFrame({"kind": list("abc") * 4}), pd.DataFrame({"kind": list("bc") * 3})
    mixture = mt.Mixture({"kind": "categorical"}, 1)
    model = mixture.to_pymc(first)
    pm.set_data(model.data_for(new), model=model)
    trace = az.from_dict({"posterior": {"share": np.ones((1, 9, 1)), "kind_p": np.tile([0.1, 0.3, 0.6], (1, 9, 1, 1))}})
    np.testing.assert_allclose(mixture.from_trace(trace, new).score_samples()[:2], np.log([0.3, 0.6]))
