"""Standard errors under EM and under a survey's design, and the errors of differences between fits."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit, sweep
from hypothesis import given
from hypothesis import strategies as st

import mixtab as mt
from mixtab.data.dataset import Dataset
from mixtab.data.table import Table
from mixtab.posterior.criteria import Pointwise


def test_standard_errors_match_a_numerical_hessian_of_the_plain_likelihood(data_dir):
    frame = pd.read_csv(data_dir / "values.csv")
    summary, x = fit(dict.fromkeys(frame, "bernoulli"), frame, 2, method="em").summary().iloc[1:], frame.to_numpy() == 2

    def log_likelihood(theta):
        p = theta[1:].reshape(4, 2)
        return np.log(np.where(x[..., None], p, 1 - p).prod(1) @ [1 - theta[0], theta[0]]).sum()

    def curvature(a, b):
        return sum(i * j * log_likelihood(summary["mean"].to_numpy() + i * a + j * b) for i in (1, -1) for j in (1, -1))

    steps = 1e-4 * np.eye(9)
    information = -np.array([[curvature(a, b) for a in steps] for b in steps]) / 4e-8
    np.testing.assert_allclose(summary["sd"], np.sqrt(np.diag(np.linalg.inv(information))), rtol=0.01)
    assert (summary["lower"] > 0).all() and (summary["upper"] < 1).all()


def test_a_probability_of_zero_gets_an_interval_like_the_rule_of_three():
    truth = np.arange(400) % 2
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(10 * truth), "flag": truth * (np.arange(400) < 200)})
    flags = fit({"x": "normal", "flag": "bernoulli"}, frame, 2, method="em").summary().query("column == 'flag'")
    assert 1 / 200 < flags["upper"].min() < 3 / 200


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    psu = np.arange(24).repeat(25)
    y = rng.normal(rng.normal(size=24)[psu])
    return pd.DataFrame({"y": y, "stratum": psu // 6, "psu": psu % 6, "w": rng.lognormal(0, 0.5, 600)})


@pytest.mark.parametrize(("method", "tolerance"), [("em", 0.001), ("advi", 0.2), ("nuts", 0.2)])
def test_the_error_of_a_mean_is_the_textbooks(survey, method, tolerance):
    scores = survey["w"] * (survey["y"] - np.average(survey["y"], weights=survey["w"])) / survey["w"].sum()
    totals = scores.groupby([survey["stratum"], survey["psu"]]).sum()
    for design, expected in [
        ({}, np.sqrt((scores**2).sum())),
        ({"strata": "stratum", "psu": "psu"}, np.sqrt(6 * totals.groupby("stratum").var().sum())),
    ]:
        summary = fit({"y": "normal"}, survey, 1, method=method, weights="w", **design).summary()
        assert summary.query("parameter == 'mu'")["sd"].item() == pytest.approx(expected, rel=tolerance)


def test_a_design_survives_saving_and_is_not_clustered_on(survey, tmp_path):
    found = fit("auto", survey, 1, method="em", weights="w", strata="stratum", psu="psu")
    found.save(tmp_path / "fit.nc")
    assert list(found.schema) == ["y"]
    pd.testing.assert_frame_equal(mt.load(tmp_path / "fit.nc").summary(), found.summary(), atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"psu": 1}, "single PSU"), ({"stratum": [np.nan] + [1] * 599}, "which stratum each row")],
)
def test_a_bad_design_is_refused(survey, change, message):
    with pytest.raises(mt.DataError, match=message):
        fit({"y": "normal"}, survey.assign(**change), 1, method="em", strata="stratum", psu="psu")


def difference(terms, weights=None, weights_are="counts"):
    table = Table.of({"x": np.arange(float(len(terms)))})
    table = table if weights is None else Table(table.values, weights, table.labels)
    data, zeros = Dataset.of(table, weights_are), np.zeros(len(terms))
    return Pointwise(terms, zeros, data, 100).difference(Pointwise(zeros, zeros, data, 100))


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=4), st.sampled_from([0.0, 0.5]))
def test_a_few_rows_decide_no_comparison(wild, gain):
    terms = np.random.default_rng(0).normal(gain, 0.3, 1000)
    terms -= terms.mean() - gain
    terms[: len(wild)] = wild
    found, error = difference(terms)
    assert (found > 2 * error) == (gain > 0)


def test_the_paired_error_knows_counts_from_sampling_weights():
    terms, weights = np.random.default_rng(0).normal(size=200), np.tile([0.2, 1.8], 100)
    centred = terms - np.average(terms, weights=weights)
    assert difference(terms, weights, "sampling")[1] == pytest.approx(np.linalg.norm(weights * centred))
    assert difference(terms, 5 * weights)[1] == pytest.approx(np.repeat(terms, [1, 9] * 100).std() * 1000**0.5)


def test_caic_and_awe_follow_their_definitions(shop):
    result = sweep(shop[1], shop[0], [2], method="em")
    row, p, n = result.table.loc[2], result[2].n_parameters, len(shop[0])
    entropy = (1 - row["entropy"]) * n * np.log(2)
    assert row["caic"] == pytest.approx(-2 * row["log_likelihood"] + p * (np.log(n) + 1))
    assert row["awe"] == pytest.approx(-2 * (row["log_likelihood"] - entropy) + 2 * p * (np.log(n) + 1.5))
