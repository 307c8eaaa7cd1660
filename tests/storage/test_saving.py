import json
import pickle
import subprocess
import sys
from pathlib import Path

import arviz as az
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import fit, sweep
from hypothesis import given, settings
from hypothesis import strategies as st

import mixtab as mt
from mixtab.data.frames import trim

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def awkward():
    frame, _ = mt.datasets.customers(200)
    frame = frame.rename(columns={"age": "年齢", "spend": "spend / year", "visits": "draw", "region": "home region"})
    frame = frame.astype({"draw": "Int64"}).replace({"home region": {"city": "<script>", "town": "=1+1"}})
    frame["known"], frame["w"] = frame.segment.where(frame.segment == "lapsed"), 1.5
    frame.index = pd.MultiIndex.from_arrays(
        [pd.date_range("2020", periods=200, tz="UTC"), list("ab") * 100], names=["day", None]
    )
    schema = {
        "年齢": mt.Normal(mu=mt.Prior("Normal", mu=40, sigma=20)),
        "spend / year": "gamma",
        "draw": "poisson",
        "home region": mt.Categorical(p=mt.Prior("Dirichlet", a=[1, 2, 1, 2])),
    }
    found = fit(schema, frame, 3, covariates=["newsletter"], weights="w", labels="known", draws=100)
    return frame, found.rename({1: "大口"})


@pytest.fixture(scope="module")
def saved(awkward, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    awkward[1].save(path)
    return path


def test_a_new_process_predicts_checks_and_plots(awkward, saved, tmp_path):
    frame, found = awkward
    frame.to_pickle(tmp_path / "rows.pkl")
    script = f"""
import mixtab as mt, pandas as pd
fit = mt.load({str(saved)!r})
fit.plot_profiles()
pd.to_pickle([fit.predict_proba(pd.read_pickle("rows.pkl")), fit.predict_proba(), fit.check().columns], "found.pkl")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    new, fitted, checks = pd.read_pickle(tmp_path / "found.pkl")
    pd.testing.assert_frame_equal(new, found.predict_proba(), rtol=1e-9)
    pd.testing.assert_frame_equal(fitted, found.predict_proba(), rtol=1e-9, check_freq=False)
    pd.testing.assert_frame_equal(checks, found.check().columns)


def test_a_loaded_fit_is_whole_and_can_be_saved_again(awkward, saved, tmp_path):
    found = awkward[1]
    mt.load(saved).save(tmp_path / "again.nc")
    for other in (mt.load(tmp_path / "again.nc"), pickle.loads(pickle.dumps(found))):
        assert other.schema == found.schema and other.diagnostics.messages == found.diagnostics.messages
        pd.testing.assert_frame_equal(other.coefficients(), found.coefficients())
        pd.testing.assert_frame_equal(other.simulate(5, seed=1), found.simulate(5, seed=1))
        xr.testing.assert_allclose(
            other.idata["log_likelihood"].to_dataset(), found.idata["log_likelihood"].to_dataset()
        )
        assert other.waic().elpd == pytest.approx(found.waic().elpd)


def test_arviz_opens_the_file_and_other_columns_are_not_in_it(awkward, saved):
    with az.from_netcdf(saved) as tree:
        pd.testing.assert_frame_equal(az.summary(tree), az.summary(awkward[1].idata))
    assert b"churned" not in saved.read_bytes()


def test_a_sweep_keeps_every_fit(shop, tmp_path):
    found = sweep(shop[1], shop[0], range(2, 5), method="advi", draws=200)
    found.save(tmp_path / "sweep.nc")
    for other in (mt.load(tmp_path / "sweep.nc"), pickle.loads(pickle.dumps(found))):
        pd.testing.assert_frame_equal(other.table, found.table)
        pd.testing.assert_frame_equal(other.compare("loo")[["elpd", "dse"]], found.compare("loo")[["elpd", "dse"]])
        assert (other.best_k, other.settled, other.reason) == (found.best_k, found.settled, found.reason)
        pd.testing.assert_series_equal(other[2].predict(), found[2].predict())


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([1, "b", 2.5, None] * 5),
        pd.CategoricalIndex(list("ab") * 10, name=3),
        pd.interval_range(0, 20),
        pd.period_range("2020", periods=20, freq="M"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_any_index_comes_back(index, tmp_path):
    fit({"x": "normal"}, pd.DataFrame({"x": np.arange(20.0)}, index), 1, method="em").save(tmp_path / "fit.nc")
    pd.testing.assert_index_equal(mt.load(tmp_path / "fit.nc").predict().index, index)


@given(
    st.lists(
        st.text(st.characters(codec="utf-8"), min_size=1) | st.sampled_from(["% fat", "row", "x" * 300]),
        min_size=1,
        max_size=3,
    )
)
@settings(max_examples=10)
def test_any_column_names_come_back(tmp_path_factory, names):
    frame = pd.DataFrame(dict.fromkeys(map(trim, names), np.arange(20.0)))
    found, path = fit(dict.fromkeys(frame, "normal"), frame, 1, method="em"), tmp_path_factory.mktemp("names") / "é.nc"
    found.save(path)
    pd.testing.assert_frame_equal(mt.load(path).profiles(), found.profiles())


def test_a_save_that_fails_leaves_the_earlier_file(awkward, tmp_path, monkeypatch):
    def half_way(_, path, **__):
        Path(path).write_bytes(b"half")
        raise OSError("disk full")

    (tmp_path / "fit.nc").write_bytes(b"earlier")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", half_way)
    with pytest.raises(OSError, match="disk full"):
        awkward[1].save(tmp_path / "fit.nc")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"fit.nc": b"earlier"}


def test_files_that_cannot_be_used(saved, tmp_path):
    path = tmp_path / "bad.nc"
    for content in (saved.read_bytes()[:50_000], b"", pickle.dumps({"a": 1})):
        path.write_bytes(content)
        with pytest.raises(mt.DataError, match="truncated or damaged"):
            mt.load(path)
    xr.Dataset({"x": ("t", [1])}).to_netcdf(path)
    with pytest.raises(mt.DataError, match="not saved by mixtab"):
        mt.load(path)
    for change, expected in (
        ({"format_version": 99}, "newer mixtab"),
        ({"schema": {"columns": {"x": "os.system"}}}, "no family"),
    ):
        path.write_bytes(saved.read_bytes())
        with netCDF4.Dataset(path, "r+") as file:
            file.mixtab = json.dumps(json.loads(file.mixtab) | change)
        with pytest.raises(ValueError, match=expected):
            mt.load(path)


def test_format_version_1_still_opens():
    loaded, expected = mt.load(FIXTURES / "format-1.nc"), json.loads((FIXTURES / "format-1.json").read_text())
    assert loaded.best_k == expected["best_k"]
    for k in loaded:
        np.testing.assert_allclose(loaded[k].predict_proba()[:3], expected["probabilities"][str(k)], atol=1e-9)
        assert loaded[k].waic().elpd == pytest.approx(loaded.table.elpd_waic[k])
