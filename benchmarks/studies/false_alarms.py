"""How often the checks flag a correct model, in the kinds of table that could mislead them."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import mixtab as mt
from benchmarks.studies.simulated import mixed_table

TABLES = 100
ROWS = 1000


def with_dependence(rng, k):
    """Every kind of column as a parent and as a child, with 15% of all cells missing."""
    z = rng.choice(k, ROWS, p=rng.dirichlet(np.full(k, 10)))
    base = rng.normal(0, 1, (6, k))[:, z]
    kind = rng.random(ROWS) < expit(base[0])
    size = rng.normal(2 * base[1] + kind)
    weight = rng.normal(2 * base[2] + 0.8 * size - kind)
    count = rng.poisson(np.exp(1 + 0.4 * base[3] + 0.2 * size))
    flag = rng.random(ROWS) < expit(base[4] + np.log1p(count) - 1.5)
    amount = rng.lognormal(base[5] + 0.3 * weight, 0.5)
    frame = pd.DataFrame({"kind": kind, "size": size, "weight": weight, "count": count, "flag": flag, "amount": amount})
    schema = {
        "kind": "bernoulli",
        "size": mt.Normal(given=["kind"]),
        "weight": mt.Normal(given=["size", "kind"]),
        "count": mt.Poisson(given=["size"]),
        "flag": mt.Bernoulli(given=["count"]),
        "amount": mt.Lognormal(given=["weight"]),
    }
    return mt.Mixture(schema, k), frame.astype(float).mask(rng.random(frame.shape) < 0.15), {}


def rounded(rng, k):
    """To steps that floating point cannot hold exactly, fine and coarse, alone and in a block."""
    frame, schema, z = mixed_table(rng, ROWS, k)
    scores = rng.normal(0, 1.5, (k, 4))[z] + rng.normal(size=(ROWS, 4)) + [0, 0, 0.6, 0.6] * rng.normal(size=(ROWS, 1))
    frame = frame.assign(
        fine=(5 + 0.3 * scores[:, 0]).round(1).astype(np.float32),
        coarse=(0.07 * scores[:, 1]).round(1),
        left=(3 + 0.25 * scores[:, 2]).round(1),
        right=(3 + 0.25 * scores[:, 3]).round(1),
    )
    schema |= {"fine": "normal", "coarse": "normal", "block": mt.MvNormal(columns=["left", "right"])}
    return mt.Mixture(schema, k), frame, {}


def with_units(rng, k):
    frame, schema, z = mixed_table(rng, ROWS, k)
    return mt.Mixture(schema, k), frame.assign(person=z * ROWS + rng.integers(100, size=ROWS)), {"unit": "person"}


def with_sampling_weights(rng, k):
    """Uneven weights that differ between the clusters."""
    frame, schema, z = mixed_table(rng, ROWS, k)
    return mt.Mixture(schema, k), frame.assign(w=rng.lognormal(0.4 * z, 0.6)), {"weights": "w"}


def with_covariates(rng, k):
    """A number and a label that predict the cluster, and nothing within it."""
    frame, schema, z = mixed_table(rng, ROWS, k)
    frame = frame.assign(age=rng.normal(40 + 8 * z, 10), sex=np.where(rng.random(ROWS) < expit(z - 1), "f", "m"))
    return mt.Mixture(schema, k, covariates=["age", "sex"]), frame, {}


KINDS = (with_dependence, rounded, with_units, with_sampling_weights, with_covariates)


def is_flagged(kind, seed):
    mixture, frame, roles = kind(np.random.default_rng([7, seed]), 2 + seed % 3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mt.ConvergenceWarning)
        fit = mixture.fit(frame, seed=seed, draws=250, chains=2, cores=1, progress=False, **roles)
    checks = fit.check(advice=False)
    return not (checks.flagged_columns.empty and checks.flagged_pairs.empty)


def study(seeds, spread=map):
    return {
        f"any flag, {kind.__name__.replace('_', ' ')}": np.mean(list(spread(is_flagged, [kind] * len(seeds), seeds)))
        for kind in KINDS
    }
