"""What the checks flag, and what they leave alone."""

import numpy as np
import pandas as pd
import pytest
from helpers import base_table, fit

import mixtab as mt
from benchmarks.studies import false_alarms

BASE = {"a": "normal", "b": "normal", "c": "poisson", "d": "bernoulli"}


@pytest.mark.parametrize("kind", false_alarms.KINDS, ids=lambda kind: kind.__name__)
def test_a_correct_model_is_not_flagged(kind):
    mixture, frame, roles = kind(np.random.default_rng(0), 2)
    checks = mixture.fit(frame, method="em", starts=2, progress=False, **roles).check(advice=False)
    assert checks.flagged_columns.empty and checks.flagged_pairs.empty


def test_the_last_digits_of_rounded_values_change_no_test():
    tenths = np.random.default_rng(0).normal(50, 2, 3000).round()
    exact, divided, single = (
        fit({"x": "normal"}, pd.DataFrame({"x": x}), 1, method="em").check().columns.set_index("statistic").sort_index()
        for x in (tenths, tenths / 10, np.float32(tenths / 10))
    )
    for found in (divided, single):
        np.testing.assert_allclose(found[["observed", "replicated"]], exact[["observed", "replicated"]], atol=1e-3)
    assert not exact["flagged"].any()


def test_each_covariate_is_checked_against_each_column():
    frame, z = base_table(800)
    rng = np.random.default_rng(1)
    age = rng.normal(40 + 5 * z, 10)
    frame = frame.assign(age=age, town=rng.choice(list("xyz"), 800), b=frame["b"] + 0.05 * age)
    found = fit(BASE, frame, 2, covariates=["age", "town"], method="em")
    checks = found.check(advice=False)
    assert len(checks.pairs) == 6 + 4 * 2
    assert checks.flagged_pairs[["first", "second"]].to_numpy().tolist() == [["b", "age"]]


@pytest.mark.parametrize("child", [mt.Poisson, mt.Lognormal])
def test_a_heavy_tailed_parent_does_not_make_replicates_overflow(child):
    rng = np.random.default_rng(0)
    x = np.clip(rng.standard_t(1, 1000), -8, 8)
    frame = pd.DataFrame({"x": x, "y": 1 + rng.poisson(np.exp(2 + 0.4 * x))})
    found = fit({"x": "student_t", "y": child(given=["x"])}, frame, 1, method="em")
    assert np.isfinite(found.check(advice=False).columns["z"]).all()
    assert np.isfinite(found.simulate(50_000, seed=0)["y"]).all()
