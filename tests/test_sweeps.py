import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from helpers import fit, sweep

import mixtab as mt
from mixtab import sweeping


@pytest.fixture(scope="module")
def shop_sweep(shop):
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # too large a K is normal, and no cause for a warning
        return mt.sweep(shop[1], shop[0], range(1, 7), seed=1, progress=False)


def test_the_true_k_is_chosen_and_the_table_agrees_with_the_fits(shop_sweep, shop_fit):
    table = shop_sweep.table
    assert (shop_sweep.best_k, shop_sweep.settled) == (4, True) and shop_sweep.reason.startswith("K=4 is the smallest")
    pd.testing.assert_frame_equal(shop_sweep.best.summary(), shop_fit.summary())
    assert table.index.tolist() == [1, 2, 3, 4, 5, 6] and table.log_likelihood.is_monotonic_increasing
    assert table.loc[4, ["elpd_waic", "elpd_loo"]].tolist() == pytest.approx(
        [shop_fit.waic().elpd, shop_fit.loo().elpd]
    )
    np.testing.assert_allclose(table.bic, -2 * table.log_likelihood + table.n_parameters * np.log(600))
    np.testing.assert_allclose(table.sabic, -2 * table.log_likelihood + table.n_parameters * np.log(602 / 24))
    np.testing.assert_allclose(table.icl, table.bic + 2 * (1 - table.entropy) * 600 * np.log(table.index))
    assert table.loc[4:, "elpd_diff"].min() > -10  # spare clusters leave WAIC valid
    np.testing.assert_array_equal(shop_sweep.idata["comparison"]["elpd_waic"], table.elpd_waic)


@pytest.mark.parametrize("criterion", ["waic", "loo"])
def test_compare_is_arvizs(shop_sweep, criterion):
    ours = shop_sweep.compare(criterion)
    theirs = az.compare({k: getattr(shop_sweep[k], criterion)() for k in shop_sweep}, round_to="none")
    pd.testing.assert_frame_equal(
        ours[["elpd", "elpd_diff", "dse", "p"]], theirs[["elpd", "elpd_diff", "dse", "p"]], rtol=2e-3
    )
    assert az.plot_compare(ours, backend="none").viz


def test_a_criterion_still_rising_is_not_settled(shop):
    found = sweep(shop[1], shop[0], range(1, 4), method="advi")
    assert (found.best_k, found.settled) == (3, False)
    assert "largest K tried" in found.reason


def test_skew_that_makes_clusters_is_named():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": rng.normal(size=5000), "spend": rng.gamma(2, size=5000), "height": rng.normal(size=5000)}
    )
    found = sweep(dict.fromkeys(frame, "normal"), frame, range(1, 5), method="advi")
    assert found.predictive_k > found.best_k == 1 and not found.settled
    assert "'spend' (try gamma)" in found.reason and "age" not in found.reason


def test_em_chooses_by_bic(shop):
    found = sweep("auto", shop[0].drop(columns=["segment", "churned"]), range(3, 6), method="em")
    assert (found.criterion, found.best_k) == ("bic", 4) and found.table.elpd_waic.isna().all()


def test_a_k_that_fails_loses_no_other(shop, monkeypatch):
    real = sweeping.infer
    monkeypatch.setattr(sweeping, "infer", lambda m, *rest, **more: 1 / 0 if m.k == 2 else real(m, *rest, **more))
    with pytest.warns(mt.ConvergenceWarning, match="K=2 failed"):
        found = mt.sweep(shop[1], shop[0], range(1, 4), method="advi", seed=1, progress=False)
    assert list(found) == [1, 3] and found.table.converged.tolist() == [True, False, True]
    assert "comparison" in found.idata and "K=3" in found.reason
    with pytest.raises(KeyError, match="division by zero"):
        found[2]


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as connected:
        yield connected


def test_executors_change_no_result(shop, client):
    def table(executor):
        return sweep(shop[1], shop[0], [2, 3], draws=200, executor=executor).table

    serial = table(None)
    with ThreadPoolExecutor(2) as threads, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        for executor in (threads, processes, client):
            pd.testing.assert_frame_equal(table(executor), serial, check_exact=True)


def test_dask_prediction_is_lazy(shop, client):
    frame, found = shop[0], fit(shop[1], shop[0], 4, method="advi").rename({0: "first"})
    lazy = dd.from_pandas(frame, npartitions=3)
    pd.testing.assert_frame_equal(found.predict_proba(lazy).compute(), found.predict_proba())
    assert found.predict(lazy).compute().tolist() == found.predict().tolist()
    doomed = found.predict(lazy.assign(visits=-1))
    with pytest.raises(mt.DataError, match="visits"):
        doomed.compute()
