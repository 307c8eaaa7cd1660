"""The tape against PyTensor's own evaluation and gradient."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import mixtab as mt
from mixtab.families.priors import UNCOMPILED
from mixtab.native.schedule import Runner
from mixtab.native.tape import Tape
from mixtab.native.tracing import evaluate

UNARY = [
    pt.exp, pt.expm1, pt.sigmoid, pt.softplus, pt.erf, pt.erfc, pt.erfcx, pt.i0, pt.sin, pt.cos, pt.arctan, pt.tanh,
    pt.abs, pt.neg, pt.sqr, pt.cumsum, lambda x: x[::-1], lambda x: pt.log(pt.sigmoid(x)),
    lambda x: pt.gammaln(pt.exp(x)), lambda x: pt.sqrt(1 + x * x), lambda x: x - pt.logsumexp(x), lambda x: x * x.sum(),
    lambda x: pt.switch(x > 0.1, pt.log(x), 1 + pt.erf(x)), lambda x: pt.maximum(x, 0.2),
    lambda x: (2 + pt.sin(x)) ** x, lambda x: pt.log1p(-pt.sigmoid(x)),
]  # fmt: skip


def run(formula, point):
    tape = Tape(len(point))
    program = tape.schedule([tape.slots(evaluate(formula, tape.inputs, tape=tape))])
    machine = Runner(program)
    machine.values[: len(point)] = point
    machine.forward()
    np.add.at(machine.adjoints, program.outputs[0], 1)
    machine.backward()
    return machine.values[program.outputs[0]], machine.adjoints[: len(point)]


@pytest.mark.parametrize("inner", UNARY)
def test_values_and_gradients(inner):
    x, point = pt.dvector(), np.array([-2.3, -0.4, 0.3, 1.1, 2.9])
    expected = pytensor.function([x], [inner(x), pt.grad(inner(x).sum(), x)], mode=UNCOMPILED)(point)
    np.testing.assert_allclose(run(inner, point), expected, rtol=1e-10, atol=1e-12)


@given(st.lists(st.sampled_from(UNARY), min_size=2, max_size=3), st.integers(1, 60))
def test_a_tape_gives_what_numpy_does(steps, size):
    def formula(x):
        for step in steps:
            x = step(pt.tanh(x))
        return x

    point = np.random.default_rng(size).normal(size=size)
    np.testing.assert_allclose(run(formula, point)[0], evaluate(formula, point), rtol=1e-8, atol=1e-10)


SIZES = np.geomspace(1e-300, 1e300, 1201)
NEAR_ONE = 1 + np.concatenate([-np.geomspace(1e-15, 0.9, 99), np.geomspace(1e-15, 20, 99)])
EXPONENTS = np.concatenate([np.linspace(-700, 700, 1001), NEAR_ONE - 1])


@pytest.mark.parametrize(
    ("formula", "value", "slope", "points", "slack"),
    [
        (pt.exp, np.exp, np.exp, EXPONENTS, 0),
        (pt.log, np.log, np.reciprocal, np.append(SIZES, NEAR_ONE), 0),
        (pt.log1p, np.log1p, lambda x: 1 / (1 + x), np.append(SIZES, NEAR_ONE - 1), 0),
        (pt.softplus, lambda x: np.logaddexp(0, x), special.expit, EXPONENTS, 0),
        (pt.sigmoid, special.expit, lambda x: special.expit(x) * special.expit(-x), EXPONENTS, 0),
        (pt.gammaln, special.gammaln, special.digamma, np.append(SIZES, NEAR_ONE), 1e-13),  # these two cross zero
    ],
)
def test_functions_keep_their_digits_over_their_whole_range(formula, value, slope, points, slack):
    np.testing.assert_allclose(run(formula, points), [value(points), slope(points)], rtol=1e-13, atol=slack)


@pytest.mark.parametrize("formula", [pt.exp, pt.log, pt.log1p, pt.softplus, pt.sigmoid])
def test_functions_at_and_beyond_their_edges(formula):
    points = np.array([-np.inf, -1e9, -800, -2, -1, -0.0, 0, 800, 1e9, np.inf, np.nan])
    np.testing.assert_allclose(run(formula, points)[0], evaluate(formula, points), rtol=1e-13)


@given(st.integers(1, 90), st.integers(1, 9))
def test_a_table_by_value_and_cluster_has_the_right_gradient(n_values, k):
    rng = np.random.default_rng([n_values, k])
    values, point = rng.choice(n_values + 3, (n_values, 1), replace=False) * 1.0, rng.uniform(1, 2, k)
    found, gradient = run(lambda x: pt.gammaln(values + x) * x - values / x, point)
    np.testing.assert_allclose(found, special.gammaln(values + point) * point - values / point, atol=1e-12)
    expected = special.digamma(values + point) * point + special.gammaln(values + point) + values / point**2
    np.testing.assert_allclose(gradient, expected.sum(0), atol=1e-10)


def test_probabilities_near_one_keep_their_digits():
    assert run(lambda x: pt.log1p(-pt.sigmoid(x)), np.array([200.0])) == ([-200], [-1])


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: pt.log(pt.gammainc(2.5, pt.exp(x))) * pt.gammainc(2.5, pt.gammainc(2.5, x * x)),
        lambda x: pt.switch(x > 0, pt.gammainc(2.5, x), x),
        lambda x: pt.cumprod(x) * x[pt.argmax(x)] + x.astype("int64"),
    ],
)
def test_pytensor_runs_what_the_tape_lacks(formula):
    point, step = np.array([-2.3, -0.4, 0.3, 1.1, 2.9]), 1e-6
    slopes = [
        (evaluate(formula, point + d) - evaluate(formula, point - d)).sum() / (2 * step) for d in step * np.eye(5)
    ]
    np.testing.assert_allclose(run(formula, point), [evaluate(formula, point), slopes], rtol=1e-6, atol=1e-8)


def test_an_operation_with_no_gradient_is_named():
    with pytest.raises(mt.SchemaError, match="(?i)kve"):
        run(lambda x: pt.kve(x, 1.0), np.ones(1))
