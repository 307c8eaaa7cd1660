import numpy as np
import pandas as pd
import pytest
from helpers import fit
from scipy import stats

import mixtab as mt


@pytest.fixture(scope="module")
def frame():
    rng, z = np.random.default_rng(0), np.arange(400) % 5 < 2
    outcomes = {"outcome": rng.normal(10 * z), "id": rng.permutation(400) + 1000, "z": z}
    return pd.DataFrame({"age": rng.normal(2 * z), "height": rng.normal(-2 * z), **outcomes})


@pytest.fixture(scope="module")
def found(frame):
    return fit({"age": "normal", "height": "normal"}, frame, 2, method="advi", draws=200)


@pytest.mark.parametrize("written", [lambda x: x * 1, lambda x: x.map({True: "yes", False: "no"}), lambda x: x])
def test_a_rare_event_has_a_rate_in_range_and_an_honest_interval(frame, found, written):
    surest = found.predict_proba()[1].nlargest(3).index
    described = found.describe(frame.assign(rare=written(pd.Series(frame.index.isin(surest)))), "rare")
    assert described[["mean", "lower", "upper"]].stack().between(0, 1).all()
    assert ((described["lower"] <= described["mean"]) & (described["mean"] <= described["upper"])).all()
    none = described.iloc[-2]
    assert none["mean"] == 0
    assert 1 < none["upper"] / stats.beta(0.5, 240.5).ppf(0.95) < 1.5  # a little wider, as the clusters overlap


def test_rare_amounts_stay_in_range_too(frame, found):
    claims = pd.Series([100.0, 250, 400], found.predict_proba()[1].nlargest(3).index).reindex(frame.index, fill_value=0)
    none = found.describe(frame.assign(claims=claims), "claims").iloc[0]
    assert none["lower"] == none["mean"] == 0 < none["upper"] < 5


def test_rows_without_the_clustered_columns_must_be_shown_to_match(frame, found):
    expected, ordered = found.describe(frame, "outcome"), frame.sort_values("outcome")
    for matched in (frame[["outcome"]], ordered[["outcome"]], ordered[["outcome", "id"]].reset_index(drop=True)):
        pd.testing.assert_frame_equal(found.describe(matched, "outcome"), expected)
    for unmatched in (ordered[["outcome"]].reset_index(drop=True), frame[["outcome", "z"]].assign(outcome=range(400))):
        with pytest.raises(mt.DataError, match="clustered columns beside 'outcome'"):
            found.describe(unmatched, "outcome")


def test_a_clustered_column_is_never_corrected_whatever_it_is_called(frame, found):
    expected = found.describe(frame, "age")
    pd.testing.assert_frame_equal(found.describe(frame, "AGE"), expected)
    for other in (frame.rename(columns={"age": "AGE"}), frame.assign(AGE=frame["age"])):
        np.testing.assert_allclose(found.describe(other, "AGE")["mean"], expected["mean"])
    weights = found.predict_proba()
    np.testing.assert_allclose(expected["mean"], frame["age"] @ weights / weights.sum(), atol=1e-3)


def test_a_units_rows_count_once_in_the_interval(frame, found):
    panel = frame.loc[frame.index.repeat(9)]
    panel = panel.assign(**{name: panel[name].mask(panel.index.duplicated()) for name in ("age", "height")})
    by_unit = fit({"age": "normal", "height": "normal"}, panel, 2, method="advi", draws=200, unit="id")
    widths = [each.describe(None, "outcome").eval("upper - lower") for each in (found, by_unit)]
    np.testing.assert_allclose(*widths, rtol=0.25)
