import numpy as np
import pandas as pd
import pytest
from helpers import fit

import mixtab as mt


def test_the_curves_are_the_clusters_own_regressions():
    rng = np.random.default_rng(0)
    person, week = np.arange(40).repeat(6), np.tile(np.arange(6), 40)
    frame = pd.DataFrame({"id": person, "week": week, "score": rng.normal(10 + np.where(person < 25, 2, -1) * week)})
    found = fit({"score": mt.Normal(given=["week"], slopes="each")}, frame, 2, method="em", unit="id")
    (axes,) = found.plot_trajectories().axes
    np.testing.assert_allclose([line.get_ydata()[[0, -1]] for line in axes.lines], [[10, 20], [10, 5]], atol=0.5)
    assert len(axes.collections[0].get_segments()) == 40
    with pytest.raises(mt.SchemaError, match="Did you mean 'week'"):
        found.plot_trajectories(time="weak")


def test_it_needs_a_given_column(shop_fit):
    with pytest.raises(mt.SchemaError, match="given="):
        shop_fit.plot_trajectories()
