"""Tables with known clusters."""

import warnings

import numpy as np
import pandas as pd

import mixtab as mt


def quiet_fit(schema, frame, k, seed, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mt.ConvergenceWarning)
        return mt.Mixture(schema, k).fit(frame, seed=seed, progress=False, **options)


def quiet_sweep(schema, frame, k, seed, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mt.ConvergenceWarning)
        return mt.sweep(schema, frame, k, seed=seed, progress=False, **options)


def mixed_table(rng, n, k):
    """Eight binary columns, three counts, a normal and a gamma, with overlapping clusters; and the clusters."""
    clusters = rng.choice(k, n, p=rng.dirichlet(np.full(k, 10)))

    def by_cluster(draw, *arguments):
        return draw(*arguments, k)[clusters]

    columns = {f"flag{j}": ("bernoulli", rng.random(n) < by_cluster(rng.uniform, 0.1, 0.9)) for j in range(8)}
    columns |= {f"count{j}": ("poisson", rng.poisson(by_cluster(rng.lognormal, 1, 0.6))) for j in range(3)}
    columns["size"] = "normal", rng.normal(by_cluster(rng.normal, 0, 1))
    columns["amount"] = "gamma", rng.gamma(3, by_cluster(rng.lognormal, 2, 0.5))
    frame = pd.DataFrame({name: values for name, (_, values) in columns.items()})
    return frame, {name: family for name, (family, _) in columns.items()}, clusters
