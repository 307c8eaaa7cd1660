"""A new membership part takes this one file."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from helpers import assert_matches_pymc

import mixtab as mt
from mixtab.families.parameters import Parameter


class Bending(mt.Membership):
    """Log odds that are quadratic in each column."""

    def parameters(self, terms, concentration):
        prior = mt.Prior("ZeroSumNormal", sigma=3.0)
        return {
            "level": Parameter(prior, clusters="zero-sum"),
            "bend": Parameter(prior, levels=terms, clusters="zero-sum"),
        }

    def log_odds(self, design, level, bend):
        return [(1, level), (pt.sqr(design), bend.T)]


def test_it_fits_predicts_saves_and_goes_to_pymc(tmp_path):
    rng = np.random.default_rng(0)
    age = rng.normal(40, 10, 600)
    frame = pd.DataFrame({"age": age, "x": rng.normal(4 * (rng.logistic(size=600) < ((age - 40) / 10) ** 2 * 2 - 2))})
    mixture = mt.Mixture({"x": "normal"}, 2, membership=Bending(["age"]))
    found = mixture.fit(frame, method="advi", draws=200, seed=1, progress=False)
    bend = found.idata.posterior["bend"].mean(("chain", "draw"))[0]
    assert float(bend[1] - bend[0]) == pytest.approx(2, abs=0.5)
    new = pd.DataFrame({"age": [15, 40, 65], "x": np.nan})
    assert found.predict(new).tolist() == [1, 0, 1] and len(found.simulate(5)) == 5 and "age" in repr(found)
    for data in (True, False):
        found.save(tmp_path / "fit.nc", data=data)
        loaded = mt.load(tmp_path / "fit.nc")
        pd.testing.assert_frame_equal(loaded.predict_proba(new), found.predict_proba(new))
        pd.testing.assert_series_equal(loaded.shares, found.shares)
    assert_matches_pymc(mixture, frame)
