"""Each fixture was saved, and its figures were worked out, by the release that wrote its format."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mixtab as mt
from mixtab.engine.density import Density

FIXTURES = Path(__file__).parents[1] / "fixtures"


def fixture(name):
    return mt.load(FIXTURES / f"{name}.nc"), json.loads((FIXTURES / f"{name}.json").read_text())


def assert_predicts(found, expected):
    rows = pd.DataFrame(**expected["rows"])
    np.testing.assert_allclose(found.predict_proba(rows), expected["probabilities"], atol=1e-9)
    np.testing.assert_allclose(found.score_samples(rows), expected["scores"], rtol=1e-9)
    np.testing.assert_allclose(found.shares, expected["shares"], rtol=1e-9)


def test_a_sweep_of_format_1():
    loaded, expected = fixture("format-1")
    assert loaded.best_k == expected["best_k"] and f"K={loaded.best_k}" in repr(loaded)
    for k in loaded:
        np.testing.assert_allclose(loaded[k].predict_proba()[:3], expected["probabilities"][str(k)], atol=1e-9)
        assert loaded[k].waic().elpd == pytest.approx(loaded.table.elpd_waic[k])


def test_every_family_of_format_1_keeps_its_priors_and_floors_in_the_present_format(tmp_path):
    loaded, expected = fixture("format-1-families")
    loaded.save(tmp_path / "again.nc")
    for found in (loaded, mt.load(tmp_path / "again.nc")):
        assert_predicts(found, expected)
        assert found.waic().elpd == pytest.approx(expected["waic"], rel=1e-9)
        posterior = found.posterior
        log_posterior, _ = Density(posterior.model, posterior.data.table).evaluator()(posterior.draws.flat[0])
        assert log_posterior == pytest.approx(expected["log_posterior"], rel=1e-9)


def test_a_sweep_of_format_2_and_its_best_fit_without_rows():
    loaded, expected = fixture("format-2")
    assert (list(loaded), loaded.reason, loaded.best.clusters[0]) == ([1, 2], expected["reason"], "low")
    assert loaded.best.waic().elpd == pytest.approx(expected["waic"], rel=1e-9)
    for found in (loaded.best, mt.load(FIXTURES / "format-2-without-rows.nc")):
        assert_predicts(found, expected)
