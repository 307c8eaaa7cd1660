"""What it takes to be called converged."""

from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from helpers import fit
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import mixtab as mt
from mixtab.inference import advi, climb, nuts, search
from mixtab.posterior.convergence import measure_mixing
from mixtab.posterior.diagnostics import diagnose


def labels(n_columns, n_levels=2, n=600):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(n_levels), (n_columns, 2))[:, rng.integers(2, size=n)]
    frame = pd.DataFrame(rng.multinomial(1, chances).argmax(-1).T).add_prefix("q")
    return dict.fromkeys(frame, "categorical"), frame


# Four binary items at K=3 have as many cells as they need, and still are not identified (Goodman, 1974).
@pytest.mark.parametrize(
    ("n_columns", "n_levels", "k", "identified"),
    [(3, 2, 2, True), (3, 2, 3, False), (4, 2, 3, False), (4, 2, 4, False), (5, 2, 4, True), (2, 5, 2, False)],
)
def test_identification_of_latent_class_models(n_columns, n_levels, k, identified):
    found = fit(*labels(n_columns, n_levels), k, method="em").diagnostics
    assert found.identified == identified
    assert identified or (not found.converged and "not identified" in found.verdict)


@pytest.mark.parametrize(("k", "identified"), [(2, True), (3, False)])
def test_a_binomial_needs_two_k_less_one_trials(k, identified):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.binomial(3, rng.choice([0.2, 0.8], 500))})
    assert fit({"y": mt.Binomial(trials=3)}, frame, k, method="em").diagnostics.identified == identified


def test_repeated_rows_of_a_unit_identify_what_one_cannot():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.random(1000) < rng.choice([0.2, 0.8], 200).repeat(5), "id": np.arange(1000) // 5})
    assert fit({"y": "bernoulli"}, frame, 2, method="em", unit="id").diagnostics.identified
    assert not fit({"y": "bernoulli"}, frame, 2, method="em").diagnostics.identified


@pytest.fixture(scope="module")
def two_groups():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=300)
    frame = pd.DataFrame(rng.normal(4 * truth[:, None], size=(300, 2)), columns=["a", "b"])
    extra = {"perfect": np.array(["u", "v"])[truth], "strong": rng.normal(2 * truth)}
    return dict.fromkeys(frame, "normal"), frame.assign(**extra)


@pytest.mark.parametrize("method", ["em", "advi"])
def test_perfect_separation_is_said(two_groups, method):
    perfect, strong = (fit(*two_groups, 2, method=method, covariates=[name]) for name in ("perfect", "strong"))
    assert "'perfect' separates" in perfect.diagnostics.verdict and "separates" not in str(strong.diagnostics)
    assert method == "advi" or not perfect.diagnostics.converged


def test_em_out_of_steps_has_not_converged(monkeypatch):
    monkeypatch.setattr(climb, "_SUMMIT_STEPS", 1)
    monkeypatch.setattr(search, "_LAST_CLIMBS", 1)
    with pytest.warns(mt.ConvergenceWarning, match="ran out of steps"):
        mt.Mixture(labels(6)[0], 2).fit(labels(6)[1], method="em", progress=False)


def test_a_falling_elbo_has_not_converged(two_groups, monkeypatch):
    monkeypatch.setattr(advi._Normal, "stepped", lambda self, *_: replace(self, mean=self.mean + 0.05))
    found = fit(*two_groups, 2, method="advi").diagnostics
    assert not found.converged and "the ELBO fell" in found.verdict


def test_a_huge_pareto_k_has_not_converged(two_groups):
    posterior = fit(*two_groups, 2, method="advi").posterior
    history = replace(
        posterior.draws.history, advi=replace(posterior.draws.history.advi, pareto_k=6.9, efficiency=0.001)
    )
    assert diagnose(posterior, [0, 1]).converged
    assert not diagnose(replace(posterior, draws=replace(posterior.draws, history=history)), [0, 1]).converged


def test_divergences_and_tails_count(two_groups):
    posterior = fit(*two_groups, 2).posterior
    draws = posterior.draws

    def with_draws(**changes):
        return diagnose(replace(posterior, draws=replace(draws, **changes)), [0, 1])

    assert with_draws().converged and len(draws.history.nuts) == 1
    diverging = (np.arange(4000) < 40).reshape(4, 1000)
    assert not with_draws(statistics=draws.statistics | {"diverging": diverging}).converged
    thin_tails = with_draws(mixing=draws.mixing._replace(tail_ess=draws.mixing.tail_ess / 20))
    assert not thin_tails.converged and "in the tails" in thin_tails.messages[0]


def test_reaching_the_tree_depth_is_in_the_verdict(two_groups, monkeypatch):
    monkeypatch.setattr(nuts, "_MAX_DEPTH", 1)
    assert "largest tree depth" in fit(*two_groups, 2, draws=100).diagnostics.verdict


@given(st.floats(-0.5, 0.9), st.integers(2, 4), st.integers(200, 400))
def test_tail_ess_is_arvizs(correlation, chains, n):
    x = lfilter([1], [1, -correlation], np.random.default_rng(n).normal(size=(chains, 2 * n)))
    theirs = az.ess(x, method="tail", prob=(0.05, 0.95), chain_axis=0, draw_axis=1)
    assert measure_mixing(x[..., None]).tail_ess[0] == pytest.approx(theirs, rel=0.02)


@pytest.fixture(scope="module")
def tied_modes():
    noise = np.random.default_rng(0).normal(size=(100, 3))
    frame = pd.DataFrame(np.vstack([np.roll(noise + [8, 0, 0], shift, axis=1) for shift in range(3)])).add_prefix("x")
    return dict.fromkeys(frame, "normal"), frame


def test_em_reports_a_rival(tied_modes):
    assert "second mode" in fit(*tied_modes, 2, method="em").diagnostics.verdict


@pytest.mark.parametrize(("rhat", "purposes"), [(1.012, ["extended"]), (1.05, ["longer"]), (2.0, ["restarted"])])
def test_a_rival_survives_every_kind_of_rerun(tied_modes, monkeypatch, tmp_path, rhat, purposes):
    rhats = iter([rhat, 1.0])

    def pretended(*arguments):
        mixing = measure_mixing(*arguments)
        return type(mixing)(np.full_like(mixing.rhat, next(rhats)), *np.full((2, len(mixing.ess)), 2000.0))

    monkeypatch.setattr(nuts, "measure_mixing", pretended)
    found = fit(*tied_modes, 2, draws=250)
    history = found.diagnostics.history
    assert [run.purpose for run in history.nuts] == ["first", *purposes] and history.nuts[0].max_rhat == rhat
    assert history.rival.disagreement > 0.3 and "second mode" in str(found.diagnostics)
    found.save(tmp_path / "fit.nc")
    assert mt.load(tmp_path / "fit.nc").diagnostics.history.nuts == history.nuts


def test_wild_cells_are_named(two_groups):
    schema, frame = two_groups
    spoilt = frame.assign(a=frame["a"].mask(frame.index == 17, 1e6)).rename("r{}".format)
    with pytest.warns(UserWarning, match="far beyond"):
        found = fit(schema, spoilt, 2, method="em").diagnostics
    assert found.converged and found.wild == (("a", "r17", 1e6),) and "'a' is 1000000 in row 'r17'" in str(found)
