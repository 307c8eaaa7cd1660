"""Whether the selection of columns sees through 100 columns of noise."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import mixtab as mt
from benchmarks.studies.simulated import mixed_table, quiet_fit
from mixtab.analysis.selection import select_columns

TABLES = 20
_NOISE = {
    "normal": lambda rng, n: rng.normal(size=n),
    "bernoulli": lambda rng, n: rng.random(n) < rng.uniform(0.2, 0.8),
    "poisson": lambda rng, n: rng.poisson(3, n),
    "categorical": lambda rng, n: rng.choice(list("abcd"), n),
}


def with_noise(frame, schema, rng, count=100):
    families = {f"noise{j}": list(_NOISE)[j % len(_NOISE)] for j in range(count)}
    noise = pd.DataFrame({name: _NOISE[family](rng, len(frame)) for name, family in families.items()})
    return pd.concat([frame, noise], axis=1), schema | families


def selected(schema, frame, seed):
    prepared = mt.Mixture(schema, 2).prepare(frame)
    found = select_columns(prepared.model, prepared.data, range(1, 7))
    kept = mt.Schema(schema).drop(*found.shared)
    return found.k, set(kept), quiet_fit(kept, frame, found.k, seed, method="em", cores=1).predict()


def one_table(seed):
    rng = np.random.default_rng([10, seed])
    frame, schema, _ = mixed_table(rng, 500, 2 + seed % 3)
    k, _, clusters = selected(schema, frame, seed)
    noisy_k, kept, noisy_clusters = selected(*with_noise(frame, schema, rng)[::-1], seed)
    return {
        "same K": k == noisy_k,
        "adjusted Rand index with the clean table's clusters": adjusted_rand_score(clusters, noisy_clusters),
        "noise columns kept, of 100": len(kept - set(schema)),
    }


def study(seeds, spread=map):
    return pd.DataFrame(spread(one_table, seeds)).mean().to_dict()
