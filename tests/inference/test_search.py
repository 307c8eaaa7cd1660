"""Which mode the search ends in."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import fit, sweep
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import mixtab as mt
from mixtab.inference import nuts
from mixtab.inference.em import fit_em
from mixtab.inference.job import Job
from mixtab.inference.methods import continue_sampling, infer
from mixtab.inference.options import Options
from mixtab.inference.search import climb_from
from mixtab.progress import Progress


def block(frame):
    return {"block": mt.MvNormal(columns=list(frame.select_dtypes("float")))}


def normals(values):
    frame = pd.DataFrame(values).add_prefix("x")
    return dict.fromkeys(frame, "normal"), frame


def test_iris_has_mclusts_maximum_and_not_a_cluster_of_three_rows(data_dir):
    iris = pd.read_csv(data_dir / "kinds" / "iris.csv")
    found = fit(block(iris), iris, 3, method="em")
    assert found.max_log_likelihood == pytest.approx(-180.1855, abs=0.01)
    assert adjusted_rand_score(iris["class"], found.predict()) > 0.9
    assert "passed over as spurious" in found.diagnostics.messages[-1]


def test_noise_as_a_block_has_one_cluster():
    _, frame = normals(np.random.default_rng(0).normal(size=(150, 4)))
    assert sweep(block(frame), frame, range(1, 4), method="em").table["bic"].idxmin() == 1


def test_crabs_divide_along_their_minor_components(data_dir):
    crabs = pd.read_csv(data_dir / "kinds" / "crabs.csv")
    assert adjusted_rand_score(crabs["class"], fit(block(crabs), crabs, 4, method="em").predict()) > 0.8


@pytest.mark.parametrize(("loading", "shift"), [(1, 1), (2, 0.5)])
def test_groups_are_found_behind_a_shared_factor(loading, shift):
    rng = np.random.default_rng(1)
    truth = rng.integers(2, size=600)
    means = shift * np.outer(2 * truth - 1, [1, -1] * 6)
    _, frame = normals(rng.normal(means + loading * rng.normal(size=(600, 1))))
    assert adjusted_rand_score(truth, fit(block(frame), frame, 2, method="advi").predict()) > 0.7


def test_australian_has_one_answer_from_every_seed(data_dir):
    frame = pd.read_csv(data_dir / "australian.csv")
    schema = mt.Schema.infer(frame, exclude=["class"], related=False) | {"v14": "lognormal"}
    first, *others = (fit(schema, frame, 2, method="em", seed=seed).predict() for seed in (1, 2, 6))
    assert all(first.equals(other) for other in others)
    assert adjusted_rand_score(frame["v14"] == 1, first) < 0.5


@pytest.mark.parametrize("family", ["normal", "lognormal", "gamma"])
def test_tied_values_of_one_column_do_not_make_a_cluster(family):
    rng = np.random.default_rng(2)
    truth = rng.integers(2, size=400)
    schema, frame = normals(rng.normal(1.5 * truth[:, None], size=(400, 4)))
    frame["tied"] = np.where(rng.random(400) < 0.35, 20.0, rng.gamma(16, 1.25, 400))
    found = fit(schema | {"tied": family}, frame, 2, method="em")
    assert adjusted_rand_score(truth, found.predict()) > 0.6


def test_a_real_cluster_may_be_constant_in_one_column():
    rng = np.random.default_rng(3)
    truth = rng.integers(2, size=400)
    schema, frame = normals(rng.normal(2 * truth[:, None], size=(400, 3)))
    frame["spend"] = truth * rng.normal(10, 3, 400)
    assert adjusted_rand_score(truth, fit(schema | {"spend": "normal"}, frame, 2, method="em").predict()) > 0.98


@settings(max_examples=6)
@given(st.integers(4, 12), st.integers(0, 99))
def test_a_real_small_cluster_is_found(size, seed):
    truth = np.repeat([0, 1, 2], [300, 300, size])
    found = fit(*normals(np.random.default_rng(seed).normal(8 * np.eye(3)[truth])), 3, method="em")
    assert adjusted_rand_score(truth, found.predict()) == 1


@pytest.fixture(scope="module")
def corners():
    """Three groups, of which two clusters can join any two."""
    truth = np.repeat([0, 1, 2], [100, 100, 60])
    schema, frame = normals(np.random.default_rng(0).normal(8 * np.eye(3)[truth]))
    prepared = mt.Mixture(schema, 2).prepare(frame)
    groups = np.column_stack(list(prepared.data.table.values.values())).argmax(1)
    return prepared.model, prepared.data, [np.eye(2)[1 * (groups == alone)] for alone in range(3)]


def test_each_start_climbs_to_its_own_mode(corners):
    model, data, starts = corners
    summits = climb_from(Job(model, data, np.random.default_rng(0), 1), starts)
    for start, summit in zip(starts, summits, strict=True):
        np.testing.assert_allclose(summit.membership, start, atol=0.05)
    best = fit_em(Job(model, data, np.random.default_rng(0), 1, memberships=tuple(starts), short_search=True)).history
    assert best.max_log_likelihood == pytest.approx(max(summit.log_likelihood for summit in summits), abs=0.5)
    assert best.search.starts < 12


def test_sampling_continued_later_is_what_it_would_have_been(corners, monkeypatch):
    model, data, _ = corners
    monkeypatch.setattr(nuts, "MIN_ESS", 100)
    monkeypatch.setattr(nuts, "MAX_RHAT", 1.0001)
    options = Options(seed=1, draws=150, chains=2)
    first = infer(model, data, options, Progress(), reruns=False)
    later, at_once = (
        continue_sampling(pickle.loads(pickle.dumps(first)), Progress()),
        infer(model, data, options, Progress()),
    )
    assert len(first.draws.history.nuts) == 1 and later.draws.history.nuts[-1].purpose == "longer"
    assert later.draws.history == at_once.draws.history
    np.testing.assert_array_equal(later.draws.points, at_once.draws.points)
    assert continue_sampling(later, Progress()) is later
