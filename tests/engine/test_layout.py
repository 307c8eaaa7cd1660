"""Formulas that differ row by row, in every form that the layout gives them, against NumPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from mixtab.engine.controls import Controls
from mixtab.engine.kernel import FROZEN, GIVEN
from mixtab.engine.layout import LayoutBuilder
from mixtab.engine.recording import Recording
from mixtab.engine.shard import Shard
from mixtab.native.tape import Tape, Traced
from mixtab.native.tracing import evaluate


def shift(x, slope):
    return (x * slope).sum(-1)


def normal(y, x, a, b, slope):
    return pm.logp(pm.Normal.dist(a + shift(x, slope), pt.exp(b)), y, warn_rvs=False)


def student(y, x, a, b, slope):
    return pm.logp(pm.StudentT.dist(2 + pt.exp(b), mu=a + shift(x, slope), sigma=pt.exp(a)), y, warn_rvs=False)


def gamma(y, x, a, b, slope):
    mu, alpha = pt.exp(a) * pt.exp(shift(x, slope)), pt.exp(b)
    return pt.switch(y > 0, alpha * (pt.log(y / mu) - y / mu) - pt.gammaln(alpha), a)


def negative_binomial(y, x, a, b, slope):
    mu = pt.exp(a) * pt.exp(shift(x, slope))
    return pm.logp(pm.NegativeBinomial.dist(mu=mu, alpha=pt.exp(b)), y, warn_rvs=False)


def zero_inflated(y, x, a, b, slope):
    counted = negative_binomial(y, x, a, b, slope)
    return pt.switch(y > 0, counted, pt.softplus(counted - b))


def picked(y, x, a, b, slope):
    by_level = pt.stack([a + shift(x, slope), b - shift(x, slope), a * b + 0 * y], axis=-1)
    chosen = by_level[pt.arange(y.shape[0]), :, (y[:, 0] % 3).astype("int64")]
    return chosen - pt.logsumexp(by_level, axis=-1) + pt.stack([a, b])[(y[:, 0] % 2).astype("int64")]


def branching(y, x, a, b, slope):
    z = y + a + x[:, 0] @ slope.T
    return (
        pt.switch(z > 1, b * pt.log(z - 1), pt.erfc(z) + pt.sqrt(pt.abs(z) + 1) * pt.expm1(z / 9)) + (1 + z * z) ** 0.3
    )


def of_few_values(y, x, a, b, slope):
    return pt.gammaln(y + pt.exp(a)) + x[..., 0] * b


def mixing_shapes(y, x, a, b, slope):
    return pt.alloc(a, y.shape[0], a.shape[0]) * y + y.reshape((shift(x, slope).shape[0], -1))


class Case:
    """A builder with one formula, and the same in NumPy."""

    def __init__(self, formula, n_rows, k, n_slopes, share, n_units=None):
        rng = np.random.default_rng(n_rows)
        self.formula, self.k, self.where = formula, k, rng.random(n_rows) < share
        self.data = {"y": rng.poisson(1.5, n_rows) * 1.0, "x": rng.normal(size=(n_rows, 3))}
        self.data["x"][~self.where] = np.nan
        self.units = np.arange(n_rows) if n_units is None else rng.permutation(n_rows) % n_units
        self.weights = rng.uniform(0.5, 2, self.units.max() + 1)
        self.point = rng.normal(0, 0.4, 2 * k + 3 * n_slopes)
        tape = Tape(len(self.point))
        builder = LayoutBuilder(tape, self.weights, k, n_units and self.units)
        parameters = {name: Traced(slots) for name, slots in self.parameters(tape.inputs.slots).items()}
        builder.add_formula(formula, self.where, self.data, parameters)
        self.layout = builder.layout()
        program = tape.schedule([np.zeros(0, np.int32), self.layout.sources.slots])
        self.controls, self.gradient = Controls.of(len(self.point)), np.zeros(len(self.point))
        self.shard = Shard(
            Recording(program, [self.layout], len(self.weights), slice(None), slice(None)),
            k,
            self.controls,
            self.gradient,
        )

    def parameters(self, point):
        return {"a": point[: self.k], "b": point[self.k : 2 * self.k], "slope": point[2 * self.k :].reshape(-1, 3)}

    def scores(self, point):
        data = {name: array[self.where][:, None] for name, array in self.data.items()}
        scores = np.zeros((len(self.weights), self.k))
        np.add.at(scores, self.units[self.where], evaluate(self.formula, **data, **self.parameters(point)))
        return scores

    def check(self, point, objective):
        self.controls.point[:] = point
        assert self.shard.call() + self.layout.offsets @ self.weights == pytest.approx(objective(point), rel=1e-11)
        for direction in np.random.default_rng(0).normal(0, 1e-7, (2, len(point))):
            change = (objective(point + direction) - objective(point - direction)) / 2
            assert self.gradient @ direction == pytest.approx(change, rel=1e-4, abs=1e-11)


@pytest.mark.parametrize(
    "formula",
    [normal, student, gamma, negative_binomial, zero_inflated, picked, branching, of_few_values, mixing_shapes],
)
@pytest.mark.parametrize(
    ("n_rows", "k", "n_slopes", "share", "n_units"),
    [(200, 3, 1, 1, None), (130, 1, 1, 0.9, None), (400, 5, 5, 0.3, None), (300, 2, 2, 0.9, 70), (7, 4, 1, 1, 3)],
)
def test_every_mode_agrees_with_numpy(formula, n_rows, k, n_slopes, share, n_units):
    case = Case(formula, n_rows, k, n_slopes, share, n_units)
    scores, elsewhere = case.scores(case.point), 0.9 * case.point

    def expected_under(membership):
        return lambda point: case.weights @ (membership * case.scores(point)).sum(1)

    case.check(case.point, lambda point: case.weights @ logsumexp(case.scores(point), 1))
    with case.controls.in_mode(FROZEN):
        case.check(elsewhere, expected_under(softmax(scores, 1)))
    case.shard.set_membership(held := np.random.default_rng(1).dirichlet(np.ones(k), len(case.weights)))
    for mode, point in ((GIVEN, case.point), (FROZEN, elsewhere)):
        with case.controls.in_mode(mode):
            case.check(point, expected_under(held))
    predicted = case.shard.predict(case.point[None])
    np.testing.assert_allclose(predicted.log_likelihood[0], logsumexp(scores, 1), rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(predicted.membership, softmax(scores, 1), atol=1e-12)


@pytest.mark.parametrize("formula", [normal, student, gamma, negative_binomial, zero_inflated, picked, branching])
def test_the_tape_does_not_grow_with_the_rows(formula):
    few, many = (len(Case(formula, n_rows, 3, 1, 1).layout.sources.slots) for n_rows in (200, 1900))
    assert many < 1.5 * few


STEPS = [
    pt.add, pt.sub, pt.mul, pt.maximum, lambda u, v: u * u - v, lambda u, v: u / pt.exp(pt.tanh(v)),
    lambda u, v: pt.log(pt.exp(pt.sin(u)) / (1 + v * v)), lambda u, v: pt.switch(u > 0.55, v, pt.cos(u)),
    lambda u, v: pt.switch(u > 0.55, pt.log(u) * v, 2.0), lambda u, v: pt.gammaln(1 + pt.softplus(u)) * v,
    lambda u, v: (u - u) * v + 3 * v, lambda u, v: (1 + u * u) ** pt.sigmoid(v),
]  # fmt: skip


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([1, 0.8, 0.3]), st.sampled_from([None, 50]))
def test_the_algebra_keeps_the_value_and_gradient_of_any_formula(seed, share, n_units):
    def formula(y, x, a, b, slope):
        rng, values = np.random.default_rng(seed), [y, x[..., 0], a, b, shift(x, slope), y + a]
        for step in rng.choice(STEPS, 7):
            values.append(step(*(values[i] for i in rng.choice(len(values), 2, replace=False))))
        return pt.add(*values[-4:]) + 0 * y

    case = Case(formula, 150, 3, 1 + 2 * (seed % 2), share, n_units)
    case.check(case.point, lambda point: case.weights @ logsumexp(case.scores(point), 1))
