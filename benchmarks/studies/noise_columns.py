"""Whether `select="auto"` sees through 100 columns of noise."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import mixtab as mt
from benchmarks.studies.simulated import mixed_table, quiet_sweep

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
    best = quiet_sweep(mt.Schema(schema, select="auto"), frame, range(1, 6), seed, method="em", cores=1).best
    return best.k, {name for name, family in best.schema.items() if not family.options.get("shared")}, best.predict()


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
