"""Compiled routines where the machine, the cache or a library is not as usual."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import numba as nb
import numpy as np
import nutpie
import pandas as pd
import pytest
from helpers import compiled, fit
from scipy import special
from scipy.special import cython_special
from threadpoolctl import threadpool_info, threadpool_limits

import mixtab as mt
from mixtab.engine.density import Density
from mixtab.native import compiling, machine, sampler
from mixtab.native.routines import Call, Ints, Routine, run, unpack
from mixtab.threads import one_blas_thread

SCRIPT = """
from mixtab.native import functions
from mixtab.native.lanes import broadcast, lanewise, largest
from mixtab.native.routines import Routine

exp = lanewise(functions.exp_in_range)

@Routine
def routine(address):
    return largest(exp(broadcast(0.0)))

print(routine.bind(None)(), routine.compiled.cache_hits)
"""


def test_the_cache_notices_a_change_in_inlined_code(tmp_path):
    package = shutil.copytree(Path(mt.__file__).parent, tmp_path / "mixtab", ignore=shutil.ignore_patterns("*.nb?"))
    (tmp_path / "script.py").write_text(SCRIPT)

    def output():
        return subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True).strip()

    assert output() == "1.0 0"
    assert output() == "1.0 1"
    source = package / "native" / "functions.py"
    source.write_text(source.read_text().replace("return series *", "return 2 * series *"))
    assert output() == "2.0 0"


def seven(address):
    return 7.0


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(nb.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("share_left", [0, 0.5])
def test_a_truncated_cache_file_is_replaced(cache_folder, suffix, share_left):
    Routine(seven).bind(None)
    (file,) = cache_folder.rglob(f"*.{suffix}")
    os.truncate(file, int(file.stat().st_size * share_left))
    assert Routine(seven).bind(None)() == 7
    assert Routine(seven).compiled.cache_hits == 1


@pytest.mark.parametrize("refused", ["os.makedirs", "os.replace"])
def test_a_routine_runs_where_nothing_can_be_written(cache_folder, monkeypatch, refused):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(refused, refuse)
    assert Routine(seven).bind(None)() == 7
    assert not list(cache_folder.rglob("*.nbi"))


@pytest.mark.parametrize("name", ["FunctionCache", "Cache._index_key", "Cache._load_overload"])
def test_a_routine_runs_without_numbas_private_cache(cache_folder, monkeypatch, name):
    monkeypatch.delattr(f"numba.core.caching.{name}")
    assert Routine(seven).bind(None)() == 7


@pytest.mark.parametrize("exported", [{}, {"i0e": cython_special.__pyx_capi__["beta"]}])
def test_special_functions_without_scipys_private_names(monkeypatch, exported):
    monkeypatch.setattr(cython_special, "__pyx_capi__", exported)
    function = machine.from_scipy("i0e", symbol=f"mixtab_test_{len(exported)}")
    assert nb.njit(lambda x: function(x, 0))(1.5) == special.i0e(1.5)


@pytest.mark.parametrize(("name", "replacement"), [("LogpFunc", None), ("PyMcModel", lambda one_argument: None)])
def test_nuts_runs_without_nutpies_private_interface(monkeypatch, request, name, replacement):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(8 * (np.arange(60) % 2))})

    def draws():
        return fit({"x": "normal"}, frame, 2, draws=100, chains=2).idata.posterior.x_mu

    expected = draws()
    assert sampler.takes_pointers()
    monkeypatch.setattr(nutpie._lib, name, replacement) if replacement else monkeypatch.delattr(nutpie._lib, name)
    sampler.takes_pointers.cache_clear()
    request.addfinalizer(sampler.takes_pointers.cache_clear)
    np.testing.assert_allclose(draws(), expected)
    assert not sampler.takes_pointers()


class Repeat(NamedTuple):
    callback: Ints


@Routine
def thrice(address):
    callback = unpack(address, Repeat).callback
    return run(callback) + run(callback) + run(callback)


def test_a_routine_runs_without_numbas_private_option(cache_folder, monkeypatch):
    monkeypatch.delitem(compiling.OPTIONS, "_nrt")

    def once(address):
        return run(unpack(address, Repeat).callback)

    callback = Call.into_python(lambda: 7.0)
    assert [Routine(once).bind(Repeat(callback.handle))() for _ in range(2)] == [7, 7]


@pytest.mark.parametrize(
    ("fault", "error"),
    [(lambda: 1 / 0, ZeroDivisionError), (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt)],
)
def test_an_exception_in_a_callback_is_raised_and_leaves_no_trace(fault, error):
    steps = iter([lambda: 1.0, fault, *[lambda: 2.0] * 3])
    callback = Call.into_python(lambda: next(steps)())
    call = thrice.bind(Repeat(callback.handle))
    with pytest.raises(error):
        call()
    assert call() == 6


def test_a_failure_under_the_sampler_stops_the_fit(monkeypatch):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=9_000)})
    model, evaluator = compiled(mt.Mixture({"x": "normal"}, 1), frame)
    assert Density(model, evaluator.density.table).evaluator(2)(np.zeros(2))[0] == evaluator(np.zeros(2))[0]
    into_python = Call.into_python

    def failing_in_foreign_threads(function):
        return into_python(lambda: 1 / 0 if threading.current_thread().name.startswith("Dummy") else function())

    sampler.takes_pointers()
    monkeypatch.setattr(Call, "into_python", failing_in_foreign_threads)
    with pytest.raises(ZeroDivisionError):
        fit({"x": "normal"}, frame, 1, chains=1, cores=2, draws=50)


def test_overlapping_fits_leave_blas_as_it_was():
    def limits():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert limits() == {1}
        second.__exit__(None, None, None)
        assert limits() == {2}
