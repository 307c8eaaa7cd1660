import numpy as np
import pandas as pd
import pytest
from helpers import assert_matches_pymc, fit
from oracles import CASES
from scipy import stats

import mixtab as mt

LIMITS = {"normal": (-3, 1), "lognormal": (2, None), "poisson": (1, 4), "negative_binomial": (None, 6)}
LIMITS |= {"gamma": (None, 15), "weibull": (None, 8)}


@pytest.mark.parametrize(("name", "limits"), LIMITS.items())
def test_a_value_at_a_limit_has_the_probability_of_the_tail(name, limits):
    case = CASES[name]
    frame = case.draw(np.zeros(1000, int), np.random.default_rng(1)).clip(*limits)
    found = fit({"x": case.family.with_options(censored=limits)}, frame, 1, method="em")
    estimates = {key: float(found.idata.posterior[f"x_{key}"].mean()) for key in case.truth[0]}
    reference, x = case.scipy(**estimates), frame["x"].to_numpy()
    expected = np.where(x == limits[0], reference.logcdf(x), case.log_density(frame, **estimates))
    expected = np.where(x == limits[1], reference.logsf(x - (case.family.kind == "count")), expected)
    np.testing.assert_allclose(found.score_samples(), expected, atol=1e-7)
    np.testing.assert_allclose(reference.median(), case.scipy(**case.truth[0]).median(), rtol=0.1)
    np.testing.assert_allclose(found.profiles().loc["x", 0].item(), x.mean(), rtol=0.02)
    drawn = found.simulate(2000, seed=1)["x"]
    assert drawn.clip(*limits).equals(drawn) and stats.ks_2samp(drawn, x).pvalue > 1e-3


def test_a_censored_column_can_depend_on_another():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"week": rng.normal(size=2000)})
    frame["score"] = np.minimum(rng.normal(90 + 12 * frame["week"], 8), 100)
    schema = {"week": "normal", "score": mt.Normal(given=["week"], censored=(None, 100))}
    posterior = fit(schema, frame, 1, method="em").idata.posterior
    np.testing.assert_allclose(
        [posterior[f"score_{n}"].item() for n in ("mu", "slope", "sigma")], [90, 12, 8], atol=0.6
    )
    assert_matches_pymc(mt.Mixture(schema, 2), frame[:50])


@pytest.mark.parametrize(
    "make",
    [
        lambda: mt.Normal(censored=(5, 1)),
        lambda: mt.Normal(censored=100),
        lambda: mt.Categorical(censored=(0, 1)),
        lambda: mt.Mixture({"x": mt.Poisson(censored=(None, 2.5))}, 1).prepare({"x": [1, 2]}),
    ],
)
def test_limits_that_make_no_sense(make):
    with pytest.raises(mt.SchemaError, match="censored"):
        make()
