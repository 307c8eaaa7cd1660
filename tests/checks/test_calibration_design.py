"""The calibration study with dependence is too slow to run here, but it is void unless it states the same model."""

import numpy as np
import pytest

import mixtab as mt
from benchmarks.studies import calibration
from mixtab.engine.density import Density


def test_the_study_and_the_model_give_whole_rows_one_likelihood():
    design = calibration.DESIGNS["dependent"]
    truth, frame = calibration.from_the_prior(design, np.random.default_rng(0), 3)
    truth = {name: array[None] for name, array in truth.items()}
    _, _, model, data = mt.Mixture(design.schema, 3).prepare(frame)
    whole = data.rows(np.flatnonzero(frame.notna().all(axis=1)))
    found = Density(model, whole).evaluator().log_likelihood(model.unconstrain(truth)[0])
    assert found == pytest.approx(design.quantities(truth, frame)["log-likelihood of whole rows"][0], rel=1e-9)
