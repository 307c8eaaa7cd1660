"""A user's prior for the slopes that `given=` adds."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit

import mixtab as mt


def test_the_posterior_of_a_slope_is_the_conjugate_one():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 3, 30)
    frame = pd.DataFrame({"x": x, "y": x + rng.normal(0, 2, 30)})
    known = mt.Prior("LogNormal", mu=np.log(2), sigma=0.001)
    schema = mt.Schema({"y": mt.Normal(given=["x"], sigma=known, slope=mt.Prior("Normal", mu=0, sigma=0.1))})
    assert mt.Schema.from_toml(schema.to_toml()) == schema
    drawn, centred = fit(schema, frame, 1, draws=500).posterior.values["y_slope"], x - x.mean()
    precision = centred @ centred / 4 + 100
    assert drawn.mean() == pytest.approx(centred @ frame["y"] / 4 / precision, abs=0.01)
    assert drawn.std() == pytest.approx(precision**-0.5, rel=0.1)


def test_the_prior_needs_parents_and_goes_with_the_last():
    prior = mt.Prior("Normal", mu=0, sigma=1)
    with pytest.raises(mt.SchemaError, match="no 'slope'"):
        mt.Poisson(slope=prior)
    assert mt.Schema({"x": "normal", "y": mt.Poisson(given="x", slope=prior)}).drop("x")["y"] == mt.Poisson()
