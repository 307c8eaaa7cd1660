import numpy as np
import pandas as pd
import pytest
from helpers import fit
from scipy import stats

import mixtab as mt
from benchmarks.studies.simulated import ITEMS, overlapping_items


def plain_log_likelihood(answers):
    """At the estimates for these rows alone, by the textbook formula."""
    found = fit(dict.fromkeys(answers, "bernoulli"), answers, 3, method="em")
    yes, cells = found.profiles().iloc[:, :3].to_numpy(), answers.to_numpy()[..., None]
    return np.log(np.select([cells == "YES", cells == "NO"], [yes, 1 - yes], 1).prod(1) @ found.shares).sum()


def test_the_gss_figures(gss):
    frame, found = gss
    result = found.invariance(frame, "DEGREE")
    assert result.models["n_parameters"].to_dict() == {"pooled": 20, "invariant": 26, "free": 80}
    pooled, invariant, free = result.models["log_likelihood"]
    assert (pooled, invariant) == pytest.approx((-687.45, -672.41), abs=0.01)
    # glca's published -650.95 is a local maximum, below one that the groups reach when fitted alone.
    separately = sum(plain_log_likelihood(part.iloc[:, :6]) for _, part in frame.groupby("DEGREE"))
    assert free >= -650.95 and free == pytest.approx(separately, abs=0.02)
    assert not result.columns["flagged"].any() and "no sign" in repr(result)


def test_the_invariant_model_is_the_one_with_the_group_as_a_covariate(gss):
    frame, found = gss
    one_step = fit(found.schema, frame, 3, method="advi", covariates=["SEX"])
    result, direct = found.invariance(None, "SEX"), one_step.invariance(None, "SEX")
    assert result.models["log_likelihood"]["invariant"] == pytest.approx(one_step.max_log_likelihood, abs=0.01)
    np.testing.assert_allclose(direct.models["bic"], result.models["bic"], atol=0.05)
    assert frame["SEX"].value_counts(normalize=True).sort_index() @ result.shares.to_numpy() == pytest.approx(
        found.shares, abs=0.01
    )


@pytest.mark.parametrize("roles", [{}, {"weights": "w"}])
def test_only_the_columns_that_differ_are_flagged(roles):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=3000)
    clusters = (rng.random(3000) < 0.3 + 0.3 * group).astype(int)
    frame = overlapping_items(rng, clusters).assign(group=group, w=rng.lognormal(0, 0.5, 3000))
    frame = frame.assign(a=frame["a"] | group & (rng.random(3000) < 0.5), size=rng.normal(clusters + 0.6 * group))
    result = fit(ITEMS | {"size": "normal"}, frame, 2, method="em", **roles).invariance(None, "group")
    assert result.p_value < 0.001 and result.columns.query("flagged").index.tolist() == ["a", "size"]


def test_a_group_too_small_is_named(gss):
    frame, found = gss
    with pytest.raises(mt.DataError, match="Group 'rare' of 'g' has 2 rows"):
        found.invariance(frame.assign(g=np.where(frame.index < 2, "rare", "usual")), "g")


def test_misfit_does_not_pass_for_a_difference_between_random_groups(data_dir):
    frame = pd.read_csv(data_dir / "election.csv")
    found = fit(dict.fromkeys(frame.columns[:12], "categorical"), frame, 3, method="em")
    results = [
        found.invariance(frame.assign(g=rng.integers(2, size=len(frame))), "g")
        for rng in np.random.default_rng(0).spawn(4)
    ]
    plain = [stats.chi2.sf(*result.models.loc["free", ["likelihood_ratio", "df"]]) for result in results]
    assert np.median(plain) < 0.05 < np.median([result.p_value for result in results])
