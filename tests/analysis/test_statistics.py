"""G², the bootstrap test, stability and the methods paragraph."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import fit, sweep
from scipy import stats

import mixtab as mt
from mixtab.analysis import saturated


def test_the_published_g2(data_dir):
    frame = pd.read_csv(data_dir / "values.csv")
    counted, schema = frame.value_counts().reset_index(), dict.fromkeys(frame, "bernoulli")
    for found in (fit(schema, frame, 2, method="em"), fit(schema, counted, 2, method="advi", weights="count")):
        result = found.goodness_of_fit(40)
        assert (result.g2, result.df) == (pytest.approx(2.72, abs=0.005), 6)
        assert result.asymptotic_p_value == pytest.approx(stats.chi2.sf(2.72, 6), abs=0.001) and result.p_value > 0.5
    assert fit(schema, frame, 1, method="em").goodness_of_fit(40).p_value == 1 / 41


def test_one_cluster_is_the_test_of_independence():
    frame = pd.DataFrame(np.random.default_rng(0).integers(3, size=(200, 2)), columns=["a", "b"])
    result = fit(dict.fromkeys(frame, "categorical"), frame, 1, method="em").goodness_of_fit(5)
    table = pd.crosstab(frame["a"], frame["b"])
    pearson, ratio = (stats.chi2_contingency(table, lambda_=power) for power in (1, 0))
    assert (result.chi2, result.g2, result.df) == pytest.approx((pearson.statistic, ratio.statistic, 4), abs=1e-3)


def test_cells_missing_at_random_are_no_misfit(monkeypatch):
    frame = pd.DataFrame(list(product([0, 1], repeat=3)) * 50, columns=list("abc"))
    frame["c"] = frame["c"].mask((frame["a"] == 1) & (frame.index < 200))
    found = fit(dict.fromkeys(frame, "bernoulli"), frame, 1, method="em")
    result = found.goodness_of_fit(5)
    assert result.g2 < 0.01 and result.df == 4 and not result.assumes_mcar
    monkeypatch.setattr(saturated, "_MOST_COMPLETIONS", 0)
    assert found.goodness_of_fit(5).g2 > 50 and "completely at random" in repr(found.goodness_of_fit(5))


def test_g2_needs_labels(shop_fit):
    with pytest.raises(mt.SchemaError, match="income.*fit.check"):
        shop_fit.goodness_of_fit()


def test_the_bootstrap_test_stops_at_three_classes(gss):
    result = sweep(gss[1].schema, gss[0], [3, 4], method="em")
    tests = result.bootstrap_test(19)
    assert tests["p_value"][3] == 0.05 and tests["p_value"][4] > 0.2
    assert tests["likelihood_ratio"][4] == pytest.approx(2 * result.table["log_likelihood"].diff()[4], abs=0.01)
    assert "were compared" in result.best.methods() and "analyst chose K=4" in result.choose(4).methods()


def test_the_bootstrap_test_takes_numbers_units_and_a_design():
    rng = np.random.default_rng(0)
    person = np.arange(60).repeat(3)
    frame = pd.DataFrame({"y": rng.normal(3 * (person % 2)), "id": person, "psu": person // 3})
    frame["w"] = rng.uniform(0.5, 2, 60)[person]
    result = sweep({"y": "normal"}, frame, [2], method="advi", unit="id", weights="w", psu="psu")
    assert result.bootstrap_test(9)["p_value"].tolist() == [0.1]


def test_a_real_cluster_is_stable_and_a_forced_one_is_not():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(8.0 * (np.arange(400) < 60)[:, None], size=(400, 2)), columns=["a", "b"])
    real, forced = (fit(dict.fromkeys(frame, "normal"), frame, k, method="em").stability(10) for k in (2, 4))
    assert real["jaccard"].tolist() == [1, 1] and forced["jaccard"].min() < 0.6
    assert (forced["lower"] <= forced["upper"]).all()


def test_the_methods_are_true_of_the_fit(gss, shop_fit):
    by_em, by_nuts = gss[1].methods(), shop_fit.methods()
    assert all(words in by_em for words in ("3 clusters", "352 rows", "-687.45", "missing at random", "in advance"))
    assert "prior" not in by_em and "NUTS" not in by_em
    assert all(
        words in by_nuts for words in ("4 chains of 1,000", "Dirichlet(1)", f"{shop_fit.diagnostics.max_rhat:.3f}")
    )
    assert "did not converge" in fit(gss[1].schema, gss[0], 2, draws=20).methods()
