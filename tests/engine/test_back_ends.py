"""The contract between the compiled density and PyTensor's own evaluation of the same statement."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from helpers import fit
from oracles import CASES, table_for
from pytensor.compile.mode import Mode
from scipy import stats

import mixtab as mt
from mixtab.engine.density import Density
from mixtab.model.symbolic import SymbolicScores

LIMIT = 6.0


class _LimitedGamma(mt.Family, abstract=True):
    support = "positive"

    def parameters(self, column):
        return {"shape": mt.Prior("LogNormal", mu=1, sigma=1), "rate": mt.Prior("LogNormal", mu=0, sigma=1)}


class CensoredGamma(_LimitedGamma):
    def distribution(self, shape, rate):
        return pm.Censored.dist(pm.Gamma.dist(shape, rate), lower=None, upper=LIMIT)


class TruncatedGamma(_LimitedGamma):
    def distribution(self, shape, rate):
        return pm.Truncated.dist(pm.Gamma.dist(shape, rate), upper=LIMIT)


def by_pytensor(model, table):
    point, scores = pt.dvector(), SymbolicScores(table.starts_unit, model.k)
    places = np.arange(model.size)
    values = {
        v.name: scores.apply(v.link.constrain, point[v.free(places)], **v.link.constants)[0] for v in model.variables
    }
    model.add_scores(scores, table, values)
    top = pytensor.gradient.disconnected_grad(scores.by_row.max(1))
    total = table.weights @ (top + pt.log(pt.exp(scores.by_row - top[:, None]).sum(1)))
    return pytensor.function([point], [total, pt.grad(total, point)], mode=Mode("py", None))


@pytest.mark.parametrize("name", CASES)
def test_the_back_ends_agree_near_and_far_from_the_origin(name):
    case = CASES[name]
    frame, _ = table_for(case, 100, seed=2, missing=0.1)
    schema = {"x": case.family}
    if len(case.columns) == 1:
        frame = frame.assign(y=frame.x, far=1e9 + np.random.default_rng(0).normal(size=len(frame)))
        schema["y"] = case.family.with_options(given=["far"])
    _, _, model, data = mt.Mixture(schema, 2).prepare(frame)
    reference, evaluator = by_pytensor(model, data.table), Density(model, data.table).evaluator()
    evaluator.controls.prior_weight[0] = 0
    for point in np.random.default_rng(1).uniform(-1, 1, (3, model.size)) * [[0.1], [2], [6]]:
        with np.errstate(all="ignore"):
            value, gradient = reference(point)
        found, found_gradient = evaluator(point)
        assert found == pytest.approx(value, rel=1e-8)
        np.testing.assert_allclose(
            found_gradient, gradient, rtol=1e-6, atol=1e-9 * np.abs(gradient).max(), equal_nan=False
        )


@pytest.mark.parametrize(("family", "method"), [(CensoredGamma, "nuts"), (TruncatedGamma, "em")])
def test_a_gamma_cut_short_is_a_family(family, method):
    rng = np.random.default_rng(0)
    cluster = np.arange(400) % 2
    frame = pd.DataFrame({"x": rng.gamma(np.array([2.0, 5.0])[cluster]), "guide": rng.normal(9 * cluster)})
    frame = frame.assign(x=frame.x.clip(upper=LIMIT)) if family is CensoredGamma else frame[frame.x < LIMIT]
    options = {"draws": 100, "chains": 2} if method == "nuts" else {}
    fitted = fit({"x": family(), "guide": "normal"}, frame, 2, method=method, **options)
    values = fitted.idata.posterior.isel(chain=0, draw=0)
    gamma = stats.gamma(values.x_shape, scale=1 / values.x_rate)
    x = frame.x.to_numpy()[:, None]
    if family is CensoredGamma:
        density = np.where(x < LIMIT, gamma.pdf(x), gamma.sf(LIMIT))
    else:
        density = gamma.pdf(x) / gamma.cdf(LIMIT)
    density *= stats.norm(values.guide_mu, values.guide_sigma).pdf(frame.guide.to_numpy()[:, None])
    found = fitted.idata.log_likelihood.isel(chain=0, draw=0).to_dataset().to_dataarray()[0]
    np.testing.assert_allclose(found, np.log(density @ values.share.to_numpy()), rtol=1e-5)
    means = fitted.idata.posterior.to_dataset().mean(["chain", "draw"])
    np.testing.assert_allclose(np.sort(means.x_shape / means.x_rate), [2, 5], rtol=0.2)


def test_the_back_ends_agree_where_parents_are_missing():
    rng = np.random.default_rng(0)
    columns = {"size": rng.gamma(3, size=150), "visits": rng.poisson(2, 150), "kind": rng.integers(0, 3, 150)}
    frame = pd.DataFrame(columns | {"level": rng.normal(size=150), "flag": rng.integers(0, 2, 150)})
    frame = frame.mask(rng.random(frame.shape) < [0.15, 0.15, 0.05, 0.1, 0.1])
    schema = {
        "size": "gamma",
        "kind": "categorical",
        "visits": mt.NegativeBinomial(given=["size"], slopes="each"),
        "level": mt.StudentT(given=["size", "visits"]),
        "flag": mt.Bernoulli(given=["visits", "kind"]),
    }
    _, _, model, data = mt.Mixture(schema, 2).prepare(frame)
    evaluator, point = Density(model, data.table).evaluator(), rng.normal(0, 0.5, model.size)
    sources = evaluator.density.recordings[0].layouts[0].sources.nonlinear
    assert sum(getattr(source, "n_copies", 1) > 1 for source in sources) == 4  # two parents take the short way
    evaluator.controls.prior_weight[0] = 0
    for found, expected in zip(evaluator(point), by_pytensor(model, data.table)(point), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-9)
