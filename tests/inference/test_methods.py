"""The machinery of a fit: seeds, modes, large tables, progress and interruption."""

import signal
import subprocess
import sys
import time

import arviz as az
import numpy as np
import pandas as pd
import pytest
from helpers import compiled, fit
from hypothesis import given
from hypothesis import strategies as st
from numba.core import event
from sklearn.metrics import adjusted_rand_score

import mixtab as mt
from mixtab.engine import density
from mixtab.inference import chains, nuts, whitening
from mixtab.inference.search import Search
from mixtab.posterior import groups


@pytest.mark.parametrize("method", ["nuts", "advi", "em"])
def test_a_seed_gives_one_result_on_any_number_of_cores(shop, method, monkeypatch):
    monkeypatch.setattr(density, "_SHARD_ROWS", (200, 200))  # so that the kernel itself is shared out
    first, second = (fit(shop[1], shop[0], 3, method=method, draws=100, chains=2, cores=cores) for cores in (1, 4))
    pd.testing.assert_frame_equal(first.summary(), second.summary(), check_exact=True)


def test_a_fit_without_a_seed_can_be_repeated(shop):
    first, other = (fit(shop[1], shop[0], 2, seed=None, draws=50) for _ in range(2))
    assert first.shares.equals(fit(shop[1], shop[0], 2, seed=first.seed, draws=50).shares)
    assert not first.shares.equals(other.shares)


def test_shards_add_up_to_the_whole(shop, monkeypatch):
    model, whole = compiled(mt.Mixture(shop[1], 3), shop[0])
    monkeypatch.setattr(density, "_SHARD_ROWS", (70, 70))
    _, sharded = compiled(mt.Mixture(shop[1], 3), shop[0])
    point = np.random.default_rng(0).normal(size=model.size)
    assert len(sharded.shards) == 9
    np.testing.assert_allclose(np.hstack(sharded(point)), np.hstack(whole(point)), rtol=1e-10)


def test_a_table_searched_on_a_sample_keeps_its_small_cluster():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 70_000, p=[0.7, 0.295, 0.005])
    frame = pd.DataFrame(rng.normal(6 * np.eye(3)[truth])).add_prefix("x")
    found = fit(dict.fromkeys(frame, "normal"), frame, 3, method="advi")
    assert adjusted_rand_score(truth, found.predict()) > 0.999
    assert found.summary().sd[2] == pytest.approx(np.sqrt((truth == 2).sum()) / 70_000, rel=0.1)


def test_many_parameters_are_whitened_without_the_full_hessian(shop, shop_fit, monkeypatch):
    monkeypatch.setattr(whitening, "_FULL_HESSIAN", 10)
    monkeypatch.setattr(whitening, "_KRYLOV_SIZE", 32)
    found = fit(shop[1], shop[0], 4)
    assert found.diagnostics.converged
    assert (abs(found.summary()["mean"] - shop_fit.summary()["mean"]) < 0.15 * shop_fit.summary().sd).all()


def corners(sizes):
    """Three groups at equal distances, so that two clusters can join any two of them."""
    noise = np.random.default_rng(0).normal(size=(max(sizes), 3))
    rows = [np.roll(noise[:size] + [8, 0, 0], shift, axis=1) for shift, size in enumerate(sizes)]
    return pd.DataFrame(np.vstack(rows)).add_prefix("x"), dict.fromkeys(["x0", "x1", "x2"], "normal")


def test_tied_modes_are_reported_and_not_averaged():
    frame, schema = corners([100, 100, 99])
    for options in ({}, {"chains": 1}, {"method": "advi"}):
        with pytest.warns(mt.ConvergenceWarning, match="second mode"):
            found = mt.Mixture(schema, 2).fit(frame, **options, seed=1, progress=False)
        assert found.predict_proba().max(axis=1).min() > 0.99


def test_exactly_tied_modes_are_reported_too():
    frame, schema = corners([100, 100, 100])
    with pytest.warns(mt.ConvergenceWarning, match="second mode"):
        mt.Mixture(schema, 2).fit(frame, seed=1, progress=False)


def test_a_chain_in_a_better_mode_moves_the_others_there(monkeypatch):
    frame, schema = corners([100, 100, 60])
    best = fit(schema, frame, 2)
    real_weigh, calls = nuts.weigh, []

    def worse_mode_first(job, modes, known=()):
        if calls:
            return real_weigh(job, modes, known)
        calls.append(modes := Search(job).run()[0])
        return [nuts.Peak(mode, whitening.Whitening.at_mode(job, mode.point)) for mode in (modes[1], modes[0])]

    monkeypatch.setattr(nuts, "weigh", worse_mode_first)
    found = fit(schema, frame, 2)
    assert found.diagnostics.converged and "unlike modes" in found.diagnostics.messages[0]
    assert adjusted_rand_score(found.predict(), best.predict()) == 1


def test_a_slightly_high_rhat_is_pooled_with_a_second_run(shop, monkeypatch):
    real_sample, real_mixing, runs = nuts.sample, nuts.measure_mixing, []

    def high_rhat_first(*arguments):
        mixing = real_mixing(*arguments)
        return mixing._replace(rhat=np.full_like(mixing.rhat, 1.012)) if len(runs) == 1 else mixing

    monkeypatch.setattr(nuts, "sample", lambda *arguments: runs.append(real_sample(*arguments)) or runs[-1])
    monkeypatch.setattr(nuts, "measure_mixing", high_rhat_first)
    found = fit(shop[1], shop[0], 2)
    assert found.diagnostics.converged and len(runs) == 2
    for run, half in zip(runs, np.split(found.idata.sample_stats["lp"].values, 2, axis=1), strict=True):
        assert half.shape == (4, 500) and np.isin(half, run.statistics["lp"]).all()
    assert found.diagnostics.max_rhat == pytest.approx(az.summary(found.idata, round_to="none")["r_hat"].max())


@given(st.integers(2, 9), st.integers(0, 17))
def test_pooling_keeps_draws_an_odd_number_apart_and_hides_no_divergence(draws, diverged):
    order = np.arange(2 * draws)[None]
    first, second = (
        chains.Chains(part[..., None], {"lp": part, "diverging": part == diverged}) for part in np.hsplit(order, 2)
    )
    points, statistics = second.after(first)
    assert points[..., 0].tolist() == statistics["lp"].tolist() and points.shape == (1, draws, 1)
    assert (np.diff(statistics["lp"]) % 2 == 1).all()
    assert statistics["diverging"].sum() == (diverged < 2 * draws)


def test_a_failure_after_sampling_keeps_the_draws(shop, monkeypatch, tmp_path):
    def out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr(nuts, "relabel", out_of_memory)
    with pytest.warns(mt.ConvergenceWarning, match="MemoryError"):
        found = mt.Mixture(shop[1], 2).fit(shop[0], seed=1, progress=False)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="'log_likelihood' is left out"):
        patch.setattr(groups, "log_likelihood_group", out_of_memory)
        found.save(tmp_path / "fit.nc")
    assert mt.load(tmp_path / "fit.nc").idata.posterior["share"].shape == (4, 1000, 2)


def test_too_few_draws_warn(shop):
    with pytest.warns(mt.ConvergenceWarning, match="effective sample size"):
        mt.Mixture(shop[1], 2).fit(shop[0], seed=1, draws=20, progress=False)


def test_one_bar_and_nothing_else_is_printed(shop, capfd):
    mt.sweep(shop[1], shop[0], [1, 2], seed=1, method="advi")
    out, err = capfd.readouterr()
    assert not out and err.count("\n") == 1 and "100%" in err
    fit(shop[1], shop[0], 2, draws=50)
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_import_is_light_and_ctrl_c_stops_sampling(shop_fit):
    script = """
import signal, sys
import mixtab as mt
signal.signal(signal.SIGINT, signal.default_int_handler)
assert not {"pymc", "numba", "pandas"} & set(sys.modules)
from mixtab.inference import chains
start = chains._start
chains._start = lambda *arguments: (start(*arguments), print("sampling", flush=True))[0]
frame, schema = mt.datasets.customers(20_000)
mt.Mixture(schema, 4).fit(frame, tune=10**6, progress=False)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline().startswith("sampling")
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]  # unstopped, it would run for hours
        finally:
            process.kill()


def test_other_families_and_other_k_compile_nothing(shop, shop_fit):
    fit(shop[1], shop[0], 2, method="advi").check()
    with event.install_recorder("numba:compile") as compilations:
        mt.sweep(shop[1] | {"visits": "negative_binomial", "age": "student_t"}, shop[0], [1, 3], seed=1, progress=False)
    assert not compilations.buffer
