"""The count family that can be narrower than a Poisson, over the whole range of its parameters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mixtab as mt
from mixtab.native.tracing import evaluate


@given(st.floats(0.2, 500), st.floats(0.7, 40))
def test_the_probabilities_add_up_to_one_and_give_the_mean(scale, shape):
    family, counts = mt.DiscreteWeibull(), np.arange(np.ceil(scale * 40 ** (1 / shape)) + 2)
    parameters = {"scale": np.array([scale]), "shape": np.array([shape])}
    chances = np.exp(evaluate(family.log_density, counts[:, None], **parameters))[:, 0]
    assert chances.sum() == pytest.approx(1, abs=1e-9)
    assert family.expected(**parameters)[0] == pytest.approx(chances @ counts, rel=1e-3, abs=1e-9)
