import numpy as np
import pandas as pd
import pymc as pm
from helpers import fit

import mixtab as mt


class Lorentzian(mt.Family):
    def parameters(self, column):
        return {"centre": mt.Prior("Normal", mu=0, sigma=20), "width": mt.Prior("HalfNormal", sigma=5)}

    def distribution(self, centre, width):
        return pm.Cauchy.dist(centre, width)


def test_a_family_without_a_mean_is_shown_by_its_median(tmp_path):
    rng, z = np.random.default_rng(0), np.arange(300) % 3 == 0
    frame = pd.DataFrame({"x": 10 * z + rng.standard_cauchy(300), "y": rng.normal(z)})
    found = fit({"x": Lorentzian(), "y": "normal"}, frame, 2, method="em")
    np.testing.assert_allclose(found.profiles().loc["x"].iloc[0, :2], [0, 10], atol=0.4)
    assert "higher x (" in repr(found)
    found.report(tmp_path / "report.html")
    assert "higher x (" in (tmp_path / "report.html").read_text(encoding="utf-8")
