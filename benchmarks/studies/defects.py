"""Whether a table with planted defects gets the K and the partition of the same table without them."""

import warnings

import numpy as np
from sklearn.metrics import adjusted_rand_score

import mixtab as mt
from benchmarks.studies.planted import planted

TABLES = 200
SAME = 0.9  # adjusted Rand index


def one_table(seed):
    with warnings.catch_warnings(action="ignore"):
        export, clean = (
            mt.sweep("auto", frame, range(1, 6), method="em", seed=1, cores=1, progress=False).best
            for frame in planted(seed)[:2]
        )
    return export.k == clean.k, adjusted_rand_score(export.predict(), clean.predict()) > SAME


def study(seeds, spread=map):
    same = np.array(list(spread(one_table, seeds)))
    return {"same K": same[:, 0].mean(), "same K and partition": same.all(1).mean()}
