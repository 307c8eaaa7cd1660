"""Fits of Dask DataFrames, against the same fits in memory. The sample is a twentieth of the table."""

import os
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from helpers import base_table, fit, sweep

import mixtab as mt
from mixtab.distributed import sample
from mixtab.distributed.rows import Rows

ROWS, SAMPLE_ROWS = 12_000, 600
SCHEMA = {"a": "normal", "b": "normal", "c": "poisson", "d": "bernoulli", "e": "categorical"}


@pytest.fixture(scope="module", autouse=True)
def small_sample():
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setattr(sample, "SAMPLE_ROWS", SAMPLE_ROWS)
        yield


@pytest.fixture(scope="module")
def frame():
    """Sorted by cluster, so that no partition is like the whole; with gaps, an empty row and a level of two rows."""
    (table, z), rng = base_table(ROWS), np.random.default_rng(1)
    table = table.assign(e=np.where(rng.random(ROWS) < 0.3 + 0.4 * z, "x", "y"), z=z)
    table = table[(z == 0) | (rng.random(ROWS) < 0.6)].sort_values("z", ignore_index=True)
    table.loc[[11, len(table) - 5], "e"] = "rare"
    table["a"] = table["a"].mask(rng.random(len(table)) < 0.1)
    table.loc[3, list(SCHEMA)] = np.nan
    return table


@pytest.fixture(scope="module")
def lazy(frame):
    return dd.from_pandas(frame, npartitions=3)


@pytest.fixture(scope="module")
def in_memory(frame):
    return fit(SCHEMA, frame, 2, method="em")


@pytest.fixture(scope="module")
def by_em(lazy):
    return fit(SCHEMA, lazy, 2, method="em")


def test_em_gives_the_whole_tables_figures(by_em, in_memory, frame):
    assert by_em.n_observations == in_memory.n_observations
    assert by_em.max_log_likelihood == pytest.approx(in_memory.max_log_likelihood, abs=0.03)
    np.testing.assert_allclose(by_em.shares, in_memory.shares, atol=1e-3)
    assert by_em.diagnostics.converged and len(by_em.frame) < 2 * SAMPLE_ROWS
    assert by_em.bic == pytest.approx(in_memory.bic, abs=0.06)
    pd.testing.assert_frame_equal(by_em.profiles(), in_memory.profiles(), atol=2e-3)
    pd.testing.assert_series_equal(by_em.profiles()["overall"], in_memory.profiles()["overall"], rtol=1e-10)
    assert by_em.classification().entropy == pytest.approx(in_memory.classification().entropy, abs=1e-3)
    assert (by_em.summary()["sd"] / in_memory.summary()["sd"]).median() == pytest.approx(1, abs=0.1)
    assert f"in {len(frame):,} rows" in repr(by_em) and f"{len(frame):,} rows" in by_em.methods()
    assert by_em.roles == {} and list(by_em.frame) == list(frame)


def test_results_by_row_are_lazy_and_whole(by_em, in_memory, frame):
    results = by_em.predict_proba(), by_em.predict(), by_em.score_samples(), by_em.impute(), *by_em.impute(n=2)
    assert all(map(dask.is_dask_collection, results))
    probabilities, clusters, scores, filled, first, second = dask.compute(*results)
    np.testing.assert_allclose(probabilities, in_memory.predict_proba(), atol=0.02)
    assert clusters.drop(3).value_counts().to_dict() == by_em.classification().counts.to_dict()
    assert scores.sum() == pytest.approx(by_em.max_log_likelihood)
    np.testing.assert_allclose(filled["a"], by_em.impute(frame)["a"])
    assert ((first["a"] != second["a"]) == frame["a"].isna()).all()


def test_a_saved_fit_keeps_the_whole_tables_figures(by_em, frame, tmp_path):
    by_em.save(tmp_path / "fit.nc")
    loaded = mt.load(tmp_path / "fit.nc")
    assert (loaded.bic, loaded.n_observations) == (by_em.bic, len(frame) - 1)
    pd.testing.assert_frame_equal(loaded.profiles(), by_em.profiles())
    with pytest.raises(mt.DataError, match="Pass the table"):
        loaded.predict()


def test_a_sweep_by_advi_agrees_and_shares_its_passes(lazy, frame, monkeypatch):
    passes, answer = [], Rows.answer
    monkeypatch.setattr(Rows, "answer", lambda rows, asked: passes.append(len(asked)) or answer(rows, asked))
    found, reference = (sweep(SCHEMA, df, [1, 2], method="advi", draws=200) for df in (lazy, frame))
    assert found.best_k == 2 and len(passes) < 25 and max(passes) == 4
    fields = ["log_likelihood", "bic", "icl", "elpd_waic", "se_waic", "p_waic", "elpd_diff", "dse"]
    np.testing.assert_allclose(found.table[fields], reference.table[fields], atol=3)
    ours, theirs = found.best.summary(), reference.best.summary()
    assert ((ours["mean"] - theirs["mean"]).abs() < 0.5 * theirs["sd"]).all()
    assert (ours["sd"] / theirs["sd"]).median() == pytest.approx(1, abs=0.1)
    assert found.best.loo().n_data_points == len(frame) - 1 and found.compare().index[0] == 2


@pytest.mark.parametrize("roles", ["counts", "sampling", "unit"])
def test_roles_mean_what_they_do_in_memory(frame, roles):
    rng, table = np.random.default_rng(2), frame[frame["e"] != "rare"]
    table = table.assign(x=rng.normal(table["z"]), known=table["z"].where(rng.random(len(table)) < 0.05))
    table = table.assign(person=table.index % 900 + 900 * table["z"], n=rng.integers(3, size=len(table)))
    options = {
        "counts": {"weights": "n", "covariates": ["x"]},
        "sampling": {"weights": "n", "weights_are": "sampling", "labels": "known"},
        "unit": {"unit": "person"},
    }[roles]
    table = table.drop(3, errors="ignore")
    found = fit(SCHEMA, dd.from_pandas(table, npartitions=3), 2, method="em", **options)
    reference = fit(SCHEMA, table, 2, method="em", **options)
    assert found.n_observations == pytest.approx(reference.n_observations)
    assert found.max_log_likelihood == pytest.approx(reference.max_log_likelihood, abs=0.03)
    np.testing.assert_allclose(*(np.sort(each.classification().counts) for each in (found, reference)), rtol=2e-3)


def test_an_inferred_schema_suits_rows_beyond_the_random_sample(frame):
    table = frame.drop(columns="z").assign(b=np.exp(frame["b"] / 2))
    table.loc[5_000, "b"], table.loc[7_000, "c"] = 0.0, 2.5
    found = fit("auto", dd.from_pandas(table, npartitions=3), 2, method="em")
    assert found.n_observations == len(frame) - 1 and not found.schema.skipped
    assert found.profiles().loc[("e", "rare"), "overall"] == pytest.approx(2 / found.n_observations)
    assert found.profiles().loc["c", "overall"].item() == pytest.approx(table["c"].mean())


def test_what_cannot_be_fitted_is_refused_with_a_mend(lazy):
    with pytest.raises(mt.SchemaError, match="method='advi' or method='em'"):
        fit(SCHEMA, lazy, 2)
    with pytest.raises(mt.DataError, match="no rows"):
        fit(SCHEMA, lazy[lazy["c"] < 0], 2, method="em")
    with pytest.raises(mt.DataError, match="'c' has -1 in row 9000"):
        fit(SCHEMA, lazy.map_partitions(lambda p: p.assign(c=p["c"].mask(p.index == 9000, -1))), 2, method="em")


def test_a_killed_worker_loses_nothing(by_em, frame, tmp_path, monkeypatch):
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path / "rows")
    order = tmp_path / "die"

    def die_if_told(rows):
        if order.exists() and len(rows) and rows.index[0] == 0:
            order.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    def tell_in_third_pass(rows, asked, answer=Rows.answer):
        passes.append(asked)
        if len(passes) == 3:
            order.touch()
        return answer(rows, asked)

    passes = []
    monkeypatch.setattr(Rows, "answer", tell_in_third_pass)
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, dask.config.set(scheduler="distributed"), Client(cluster) as client:
        before, df = client.run(os.getpid), dd.read_parquet(tmp_path / "rows")
        found = fit(SCHEMA, df.map_partitions(die_if_told, meta=df), 2, method="em")
        assert set(client.run(os.getpid).values()).isdisjoint(before.values())
    assert found.max_log_likelihood == pytest.approx(by_em.max_log_likelihood, abs=1e-6)
    pd.testing.assert_frame_equal(found.profiles(), by_em.profiles())
