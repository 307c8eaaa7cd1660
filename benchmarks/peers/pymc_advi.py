"""Mean-field `pm.fit` on mixtab's own PyMC model, run until it reaches a given ELBO."""

import time

import numpy as np
import pymc as pm

import mixtab as mt
from benchmarks.clock import clock

# Each loss rests on one draw, so the ELBO is a mean over recent steps, and counts as reached a little early.
WINDOW = 200
SLACK = 10


def climb(model, seed, elbo, patience):
    """The ELBO at which `pm.fit` stopped, after at most `patience` seconds of steps."""
    deadline = None

    def stop_when_reached(approximation, losses, step):
        nonlocal deadline
        deadline = deadline or time.perf_counter() + patience
        if step % WINDOW == 0 and (-np.mean(losses[-WINDOW:]) >= elbo - SLACK or time.perf_counter() > deadline):
            raise StopIteration

    # Adam, because the default optimiser needs several times the steps.
    options = {"obj_optimizer": pm.adam(learning_rate=0.01), "callbacks": [stop_when_reached], "progressbar": False}
    losses = pm.fit(1_000_000, model=model, random_seed=seed, **options).hist
    return -np.mean(losses[-WINDOW:])


def fit(table, seed, elbo, patience):
    mixture = mt.Mixture(table.schema, table.k)
    with clock() as cost:
        reached = climb(mixture.to_pymc(table.frame), seed, elbo, patience)
    yield cost | {"elbo": reached, "reached": reached >= elbo - SLACK}
