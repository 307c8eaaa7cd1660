import datetime as dt
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import arviz as az
import netCDF4
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import fit, sweep
from hypothesis import given, settings
from hypothesis import strategies as st

import mixtab as mt
from mixtab.data.frames import trim
from mixtab.storage.plain import Decoder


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
new = fit.predict_proba(pd.read_pickle("rows.pkl"), use_labels=True)
pd.to_pickle([new, fit.predict_proba(), fit.check().columns], "found.pkl")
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
        pd.Index([UUID(int=i) for i in range(20)], name=("a", 1)),
        pd.Index([2**70 + i for i in range(20)]),
        pd.Index([(1, "a"), dt.date(2020, 1, 2), pd.Timestamp("2020-03-04"), Decimal("1.50"), b"x"] * 4),
        pd.MultiIndex.from_arrays([[UUID(int=i) for i in range(20)], [1, "1"] * 10]),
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
    with pytest.raises(OSError, match=r"disk full.*fit\.nc"):
        awkward[1].save(tmp_path / "fit.nc")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"fit.nc": b"earlier"}


def test_loading_gives_the_file_that_is_there_now(awkward, tmp_path):
    path = tmp_path / "fit.nc"
    awkward[1].save(path)
    with az.from_netcdf(path):
        fit({"x": "normal"}, pd.DataFrame({"x": np.arange(20.0)}), 1, method="em").save(path)
        assert mt.load(path).k == 1


def test_loading_and_saving_in_threads(saved, tmp_path):
    def again(number):
        mt.load(saved).save(path := tmp_path / f"{number}.nc")
        return mt.load(path).shares

    with ThreadPoolExecutor(3) as pool:
        for shares in pool.map(again, range(3)):
            pd.testing.assert_series_equal(shares, mt.load(saved).shares)


@given(st.floats(0, 1), st.sampled_from([1, 4096]))
def test_any_damage_is_refused(saved, tmp_path_factory, place, length):
    content, path = bytearray(saved.read_bytes()), tmp_path_factory.mktemp("damaged") / "fit.nc"
    start = int(place * (len(content) - length))
    content[start : start + length] = bytes(length) if any(content[start : start + length]) else b"x" * length
    path.write_bytes(content)
    with pytest.raises(mt.DataError, match="damaged"):
        mt.load(path)


def test_files_that_cannot_be_used(saved, tmp_path):
    path = tmp_path / "bad.nc"
    for content in (saved.read_bytes()[:50_000], saved.read_bytes()[:-1], b"", pickle.dumps({"a": 1})):
        path.write_bytes(content)
        with pytest.raises(mt.DataError, match="truncated or damaged"):
            mt.load(path)
    xr.Dataset({"x": ("t", [1])}).to_netcdf(path)
    with pytest.raises(mt.DataError, match="not saved by mixtab"):
        mt.load(path)
    path.write_bytes(saved.read_bytes())
    with netCDF4.Dataset(path, "r+") as file:
        file.mixtab = json.dumps(json.loads(file.mixtab) | {"format_version": 99})
    with pytest.raises(mt.DataError, match="newer mixtab"):
        mt.load(path)


@pytest.mark.parametrize("kind", ["class", "family", "prior", "membership"])
def test_only_listed_classes_are_built(kind):
    with pytest.raises((KeyError, mt.SchemaError), match="Popen"):
        Decoder()({kind: ["Popen", {}]})


def test_the_model_is_saved_and_not_worked_out_again(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"person": np.repeat([f"p{i}" for i in range(80)], 2), "week": [0, 1] * 80})
    frame["w"], frame["a"] = np.repeat(rng.random(80), 2), rng.normal(np.repeat([0, 3], 80), 0.5).round()
    frame["b"], frame["c"] = rng.poisson(3, 160).astype(float), rng.poisson(np.exp(frame.a / 3))
    frame.loc[5, "a"], frame.loc[::9, "b"] = 1e6, np.nan
    schema = {"a": mt.Normal(shared=["sigma"]), "b": "poisson", "c": mt.Poisson(given=["a", "b", "week"])}
    found = fit(schema, frame, 2, method="em", unit="person", weights="w")
    found.save(tmp_path / "fit.nc")
    monkeypatch.delattr(mt.Family, "resolve")
    loaded = mt.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict_proba(frame[:21]), found.predict_proba(frame[:21]), rtol=1e-9)
    pd.testing.assert_series_equal(loaded.score_samples(), found.score_samples(), rtol=1e-9)
    pd.testing.assert_frame_equal(loaded.impute()[["person", "w", "a"]], frame[["person", "w", "a"]])
    assert loaded.bic == pytest.approx(found.bic) and loaded.schema == found.schema


def test_a_family_that_is_defined_again_leaves_earlier_fits_as_they_were(tmp_path):
    def define(distribution):
        class Peaked(mt.Family):
            def parameters(self, column):
                return {"mu": mt.Prior("Normal", mu=0, sigma=10)}

            def distribution(self, mu):
                return distribution.dist(mu, 1.0)

        return Peaked

    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=50)})
    first = define(pm.Laplace)
    found = fit({"x": first}, frame, 1, method="em")
    define(pm.Logistic)
    found.save(tmp_path / "fit.nc")
    loaded = mt.load(tmp_path / "fit.nc")
    for other in (loaded, pickle.loads(pickle.dumps(found))):
        assert other.schema == found.schema
        pd.testing.assert_series_equal(other.score_samples(frame), found.score_samples(frame))
    first.distribution = lambda _, mu: pm.Normal.dist(mu, 1.0)
    with pytest.raises(mt.SchemaError, match="another distribution"):
        mt.load(tmp_path / "fit.nc")
