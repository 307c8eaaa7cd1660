"""The choice of K and the dependence found, on tables that break the model's assumptions."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import base_table, fit, sweep
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_predict

import mixtab as mt
from benchmarks.studies.simulated import dependent_table, skewed_cloud


def kind(data_dir, name):
    frame = pd.read_csv(data_dir / "kinds" / f"{name}.csv", keep_default_na=False, na_values=[""])
    return frame.drop(columns="class"), frame["class"]


def links(schema):
    return {frozenset((name, parent)) for name, family in schema.items() for parent in family.given}


def test_independent_columns_get_no_dependence_and_the_plain_rule():
    found = sweep("auto", base_table()[0], range(1, 5), method="advi")
    assert (found.best_k, found.predictive_k, found.settled) == (2, 2, True)
    assert not links(found.best.schema) and found.best.schema.related is False


def test_the_related_pairs_are_found_and_the_schema_fits_again():
    frame, truth = base_table(800)
    rng = np.random.default_rng(1)
    frame = frame.assign(e=rng.normal(frame.a - 3 * truth), f=rng.poisson(np.exp(0.5 * (frame.b - 9 + 2 * truth))))
    found = fit("auto", frame, 2, method="em")
    assert links(found.schema) == {frozenset("ae"), frozenset("bf")}
    again = fit(mt.Schema.from_toml(found.schema.to_toml()), frame, 2, method="em")
    assert again.max_log_likelihood == pytest.approx(found.max_log_likelihood, abs=0.01)
    assert not links(fit(mt.Schema.infer(frame, related=False), frame, 2, method="em").schema)
    slopes = {name for name in mt.Mixture("auto", 2).to_pymc(frame).named_vars if name.endswith("_slope")}
    assert slopes == {f"{name}_slope" for name, family in found.schema.items() if family.given}
    assert "regressions among variables" in found.methods() and "regressions among" not in again.methods()


@pytest.mark.parametrize(("k", "dependence"), [(1, "one trait"), (2, "three traits"), (3, "one trait"), (3, "pairs")])
def test_shared_traits_do_not_pass_for_clusters(k, dependence):
    frame, truth = dependent_table(np.random.default_rng(k), 600, k, dependence)
    found = sweep("auto", frame, range(1, k + 3), method="em")
    told = cross_val_predict(LinearDiscriminantAnalysis(), frame, truth) if k > 1 else truth
    assert found.best_k == k
    assert adjusted_rand_score(truth, found.best.predict()) > adjusted_rand_score(truth, told) - 0.05
    assert len(re.findall(r"\.(?: |$)", found.reason)) <= 3


def test_two_groups_with_a_trait_are_not_each_cut_in_two():
    rng = np.random.default_rng([6, 5])
    frame, _ = dependent_table(rng, int(rng.integers(300, 1201)), 2, "one trait")
    assert sweep("auto", frame, range(1, 6), method="em").best_k == 2


@pytest.mark.parametrize("declared", [False, True])
def test_one_skewed_cloud_is_one_group_or_a_continuum(declared):
    frame = skewed_cloud(np.random.default_rng(0), 700)
    found = sweep(dict.fromkeys(frame, "normal") if declared else "auto", frame, range(1, 6), method="advi")
    assert "continuum" in found.reason and found.best_k < 5 and (found.best_k == 1 or not found.settled)


def test_slices_of_a_correlated_cloud_are_not_settled_even_if_they_pass_the_checks():
    frame = pd.DataFrame(
        np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 300), columns=["a", "b"]
    )
    found = sweep({"a": "normal", "b": "normal"}, frame, range(1, 7), method="advi")
    assert found.predictive_k > 1 and (found.best_k == 1 or (not found.settled and "related" in found.reason))


def test_two_overlapping_humps_of_one_column_are_settled():
    values = np.random.default_rng(0).normal(np.repeat([0, 3.2], 500))
    found = sweep({"x": "normal"}, {"x": values}, range(1, 5), method="advi")
    assert (found.best_k, found.settled) == (2, True)


def test_a_cluster_of_scattered_outliers_is_not_settled():
    frame, _ = base_table(600)
    frame.loc[:19, ["a", "b"]] = np.random.default_rng(1).normal([1.5, 9], 9, (20, 2))
    found = sweep({"a": "normal", "b": "normal"}, frame, range(1, 6), method="advi")
    assert found.best_k == 2 or (not found.settled and found.best_k == 3)


def test_a_gap_in_the_range_is_not_settled():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(5 * np.eye(5)[np.arange(500) % 5])).add_prefix("x")
    found = sweep(dict.fromkeys(frame, "normal"), frame, [2, 10], method="advi")
    assert not found.settled and "K=3 to 9" in found.reason


def test_a_model_that_is_not_identified_is_never_chosen():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((3000, 3)) < rng.random((3, 3))[np.arange(3000) % 3]).add_prefix("x")
    found = sweep(dict.fromkeys(frame, "bernoulli"), frame, range(1, 5), method="em")
    assert found.best_k <= 2 and found.table["identified"].tolist() == [True, True, False, False]


def test_direct_effects_of_a_covariate_are_found():
    rng = np.random.default_rng(0)
    z, sex = rng.random(3000) < 0.26, rng.integers(2, size=3000)
    log_odds = 2 * z[:, None] - 1 + 2.5 * (sex[:, None] - 0.5) * (np.arange(8) < 3)
    frame = pd.DataFrame(1 * (rng.random((3000, 8)) < expit(log_odds))).add_prefix("x").assign(sex=sex)
    found = fit("auto", frame, 2, covariates=["sex"], method="em")
    assert links(found.schema) == {frozenset((f"x{j}", "sex")) for j in range(3)}
    assert found.shares[1] == pytest.approx(0.26, abs=0.05)
    assert found.coefficients()["odds_ratio"].iloc[1] == pytest.approx(1, abs=0.35)


@pytest.fixture(scope="module")
def penguins(data_dir):
    frame, species = kind(data_dir, "penguins")
    return frame, species, sweep("auto", frame, range(1, 6))


def test_penguins_are_of_three_species(penguins):
    _, species, found = penguins
    assert (found.best_k, found.settled) == (3, True) and adjusted_rand_score(species, found.best.predict()) > 0.95
    assert found.best.diagnostics.converged


def test_only_a_chosen_k_is_sampled(penguins):
    frame, _, found = penguins
    assert found.table["method"].tolist() == ["advi", "advi", "nuts", "advi", "advi"]
    pd.testing.assert_frame_equal(found.best.summary(), fit("auto", frame, 3).summary())
    chosen = found.choose(2)
    assert chosen.best.method == chosen.table.loc[2, "method"] == "nuts" and found[2].method == "advi"
    assert chosen.best.predict().equals(found[2].predict())
    assert chosen.table.loc[2, "elpd_waic"] == chosen.best.waic().elpd


@pytest.mark.parametrize(("name", "k", "least"), [("crabs", 4, 0.7), ("wdbc", 2, 0.6), ("ais", 2, 0.8)])
def test_dependence_reveals_clusters_and_curvature_hides_none(data_dir, name, k, least):
    frame, classes = kind(data_dir, name)
    assert adjusted_rand_score(classes, fit("auto", frame, k, method="em").predict()) > least


def test_select_shares_the_columns_that_do_not_separate():
    frame = base_table()[0].assign(noise=np.random.default_rng(1).normal(size=400))
    found = sweep(mt.Schema(mt.Schema.infer(frame), select="auto"), frame, range(1, 4), method="em")
    assert found.best_k == 2
    assert [name for name, family in found.best.schema.items() if family.options.get("shared")] == ["noise"]
