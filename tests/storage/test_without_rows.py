import pickle

import arviz as az
import netCDF4
import numpy as np
import pandas as pd
import pytest

import mixtab as mt
from mixtab.storage import rounding


def test_a_small_file_predicts_as_the_fit_does_and_has_no_row(shop, shop_fit, tmp_path, monkeypatch):
    monkeypatch.setattr(rounding, "_EXACT_BYTES", shop_fit.posterior.draws.points.size * 5 // 8)  # five bits a value
    shop_fit.rename({0: "first"}).save(path := tmp_path / "model.nc", data=False)
    assert path.stat().st_size < 1.15 * rounding._EXACT_BYTES + 40_000
    with netCDF4.Dataset(path) as file:
        assert list(file.groups) == ["mixtab"] and list(file["mixtab"].groups) == ["arrays"]
        assert sum(repr(value) in file.mixtab for value in shop[0].spend.dropna()) <= 3  # its median is a constant
    loaded = pickle.loads(pickle.dumps(mt.load(path)))
    np.testing.assert_allclose(loaded.predict_proba(shop[0]), shop_fit.predict_proba(), atol=1e-3)
    np.testing.assert_allclose(loaded.summary()[["mean", "sd"]], shop_fit.summary()[["mean", "sd"]], rtol=3e-3)
    assert loaded.predict(shop[0].iloc[0].to_dict()).equals(loaded.predict(shop[0][:1])) and "first" in repr(loaded)
    for call in (loaded.predict, loaded.check, loaded.impute, loaded.waic, lambda: loaded.idata):
        with pytest.raises(mt.DataError, match="data=False"):
            call()


def test_the_full_file_keeps_what_arviz_needs_in_a_third_of_the_room(shop_fit, tmp_path):
    shop_fit.save(path := tmp_path / "fit.nc")
    with az.from_netcdf(path) as tree:
        assert path.stat().st_size < tree.nbytes / 3
        assert az.loo(tree).elpd == pytest.approx(az.loo(shop_fit.idata).elpd, abs=0.01)
        saved = tree.posterior_predictive["spend"]
        np.testing.assert_array_equal(saved, shop_fit.idata.posterior_predictive["spend"].sel(draw=saved.draw))
    pd.testing.assert_frame_equal(mt.load(path).predict_proba(), shop_fit.predict_proba(), rtol=1e-9)
