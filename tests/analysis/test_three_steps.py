"""`regress` and `contrast`."""

import numpy as np
import pandas as pd
import pytest
from helpers import fit
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import mixtab as mt
from benchmarks.studies.simulated import ITEMS, overlapping_items, true_order


@pytest.fixture(scope="module")
def overlapping():
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    clusters = (rng.random(6000) < expit(x - 0.5)).astype(int)
    frame = overlapping_items(rng, clusters).mask(rng.random((6000, 6)) < 0.05)
    return frame.assign(x=x, y=rng.normal(clusters + x))


@pytest.mark.parametrize("method", ["em", "advi", "nuts"])
def test_the_truth_is_recovered_through_classification_error(overlapping, method):
    found = fit(ITEMS, overlapping, 2, method=method, draws=200)
    assert true_order(found) == [0, 1]
    odds, pair = found.regress(overlapping, ["x"]), found.contrast(overlapping, "y", ["x"]).pairs
    assert (abs(odds["mean"] - [-0.5, 1]) < 3 * odds["sd"]).all() and odds["sd"].max() < 0.08
    assert abs(pair["difference"].item() + 1) < 3 * pair["sd"].item() < 0.15


@pytest.fixture(scope="module")
def certain():
    """Clusters so far apart that the usual tests apply to the assignments."""
    rng = np.random.default_rng(1)
    clusters = rng.choice(3, 900, p=[0.5, 0.3, 0.2])
    frame = pd.DataFrame({"a": rng.normal(30 * clusters), "x": rng.normal(50 + 2 * clusters, 5), "n": 1 + clusters % 2})
    frame = frame.assign(y=rng.normal(0.1 * clusters), label=rng.choice(list("uvw"), 900), truth=clusters)
    return frame, fit({"a": "normal"}, frame, 3, method="em")


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
def test_with_certain_clusters_regress_is_a_multinomial_logit(certain):
    frame, found = certain
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(frame[["x"]], frame["truth"])
    both = np.array([theirs.intercept_, theirs.coef_[:, 0]])
    ours, one_step = (
        found.regress(None, ["x"], reference=1),
        fit({"a": "normal"}, frame, 3, method="em", covariates=["x"]),
    )
    np.testing.assert_allclose(ours["mean"], (both[:, [0, 2]] - both[:, [1]]).ravel(), rtol=1e-3)
    pd.testing.assert_frame_equal(ours.iloc[:, :5], one_step.coefficients(1).iloc[:, :5], rtol=0.01)
    assert list(ours) == list(one_step.coefficients())


def test_with_certain_clusters_contrast_is_the_usual_tests(certain):
    frame, found = certain
    groups = [part["y"] for _, part in frame.groupby("truth")]
    number, label, welch = (
        found.contrast(None, "y"),
        found.contrast(None, "label"),
        stats.ttest_ind(*groups[:2], equal_var=False),
    )
    assert number.statistic == pytest.approx(stats.alexandergovern(*groups).statistic, rel=0.1) and number.df == 2
    assert number.pairs["p_value"][0] == pytest.approx(welch.pvalue, abs=0.005)
    pearson = stats.chi2_contingency(pd.crosstab(frame["truth"], frame["label"]))
    assert label.statistic == pytest.approx(pearson.statistic, rel=0.1) and label.df == pearson.dof
    assert len(label.pairs) == 9 and "label by cluster" in repr(label)


def test_counts_are_repeated_rows(gss):
    frame = gss[0].assign(n=1 + np.arange(len(gss[0])) % 3)
    repeated = frame.loc[frame.index.repeat(frame["n"])]
    fits = fit(gss[1].schema, frame, 2, method="em", weights="n"), fit(gss[1].schema, repeated, 2, method="em")
    pd.testing.assert_frame_equal(*(each.regress(None, ["AGE", "SEX"]) for each in fits), rtol=1e-3)
    pd.testing.assert_frame_equal(*(each.contrast(None, "AGE", ["SEX"]).pairs for each in fits), rtol=1e-3)


def test_copies_of_a_row_within_its_unit_or_psu_add_nothing(certain):
    frame = certain[0].assign(id=np.arange(900))
    once, tripled = certain[1].contrast(None, "y").pairs, pd.concat([frame] * 3)
    for role in ("unit", "psu"):
        found = fit({"a": "normal"}, tripled, 3, method="em", **{role: "id"})
        np.testing.assert_allclose(found.contrast(None, "y").pairs["sd"], once["sd"], rtol=0.01)
        np.testing.assert_allclose(found.regress(None, ["x"])["sd"], certain[1].regress(None, ["x"])["sd"], rtol=0.1)


def test_rows_without_a_covariate_are_left_out_aloud(certain):
    frame, found = certain
    with pytest.warns(UserWarning, match="leaves out 7 rows with no 'x'"):
        holed = found.regress(frame.assign(x=frame["x"].mask(frame.index < 7)), ["x"])
    pd.testing.assert_frame_equal(holed, found.regress(frame[7:], ["x"]), rtol=1e-4)


def test_separation_is_said(certain):
    with pytest.warns(mt.ConvergenceWarning, match="'n' separates"):
        certain[1].regress(None, ["n"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda found, frame: found.contrast(frame, "a"), "made from 'a'"),
        (lambda found, frame: found.regress(frame.assign(b=frame["a"]), ["b"]), "made from 'b'"),
        (lambda found, frame: found.regress(frame.assign(z=2 * frame["x"]), ["x", "z"]), "'z' is constant.*or follows"),
        (lambda found, frame: found.contrast(frame.assign(z=1), "z"), "same value in every row"),
        (lambda found, frame: found.contrast(frame, ["x", "y"]), "one column"),
        (lambda found, frame: found.contrast(frame, "y", ["y"]), "twice"),
        (lambda found, frame: found.regress(frame, []), "at least one"),
    ],
)
def test_meaningless_questions_are_refused(certain, call, message):
    with pytest.raises(ValueError, match=message):
        call(certain[1], certain[0])


def test_users_text_stays_text(certain):
    frame, found = certain
    html = found.contrast(frame.assign(**{"<i>": frame["label"] + "<b>"}), "<i>")._repr_html_()
    assert "&lt;i&gt;" in html and "u&lt;b&gt;" in html and "<i>" not in html
