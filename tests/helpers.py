import warnings

import numpy as np
import pandas as pd

import mixtab as mt
from mixtab.engine.density import Density


def fit(schema, frame, k, *, seed=1, covariates=(), concentration=1.0, **options):
    """Quietly: tests that care about convergence assert it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mt.ConvergenceWarning)
        mixture = mt.Mixture(schema, k, covariates=covariates, concentration=concentration)
        return mixture.fit(frame, seed=seed, progress=False, **options)


def sweep(schema, frame, k, *, seed=1, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mt.ConvergenceWarning)
        return mt.sweep(schema, frame, k, seed=seed, progress=False, **options)


def compiled(mixture, frame, **roles):
    _, _, model, data = mixture.prepare(frame, **roles)
    return model, Density(model, data.table).evaluator()


def assert_matches_pymc(mixture, frame, **roles):
    """The compiled log-posterior and its gradient against PyMC's own graph, at random points."""
    model, evaluator = compiled(mixture, frame, **roles)
    theirs, free = mixture.to_pymc(frame, **roles), [v for v in model.variables if 0 not in v.free_shape]
    assert [v.name for v in free] == [variable.name for variable in theirs.free_RVs]
    reference = theirs.compile_fn([theirs.logp(), theirs.dlogp()], inputs=theirs.value_vars, mode="FAST_COMPILE")
    for point in np.random.default_rng(0).normal(size=(3, model.size)) * 0.6:
        with np.errstate(all="ignore"):
            value, gradient = reference({f"{v.name}_free__": v.free(point) for v in free})
        found, found_gradient = evaluator(point)
        np.testing.assert_allclose(found, value, rtol=1e-8)
        np.testing.assert_allclose(found_gradient, gradient, rtol=1e-8, atol=1e-8)


def base_table(n=400, seed=0):
    """Two equal clusters in two normals, a count and a flag; and the clusters."""
    rng, z = np.random.default_rng(seed), np.arange(n) % 2
    numbers = {"a": rng.normal(3 * z), "b": rng.normal(10 - 2 * z), "c": rng.poisson(2 + 3 * z)}
    return pd.DataFrame(numbers | {"d": 1 * (rng.random(n) < 0.25 + 0.5 * z)}), z
