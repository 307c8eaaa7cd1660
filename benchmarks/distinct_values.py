"""One gradient of a column whose values never repeat, so that no lookup can spare a family its work."""

import timeit

import numpy as np

import mixtab as mt
from mixtab.engine.density import Density


def microseconds(table, seed):
    rng = np.random.default_rng(seed)
    for family in ("normal", "student_t", "negative_binomial"):
        prepared = mt.Mixture(dict.fromkeys(table.schema, family), table.k).prepare(table.frame)
        evaluator = Density(prepared.model, prepared.data.table).evaluator()
        evaluator(rng.normal(0, 0.3, prepared.model.size))
        yield {family: np.median(timeit.repeat(evaluator.call, number=20, repeat=15)) / 20 * 1e6}
