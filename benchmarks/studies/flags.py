"""How often the checks cry wolf, and how often they put a planted fault first."""

import numpy as np
import pandas as pd

from benchmarks.studies.simulated import mixed_table, quiet_fit

TABLES = 100


def one_table(seed):
    rng, k = np.random.default_rng([3, seed]), 2 + seed % 3
    frame, schema, clusters = mixed_table(rng, 1000, k)

    def checks(**columns):
        families = schema | {name: "normal" for name in columns if name not in schema}
        holed = frame.assign(**columns).mask(lambda table: rng.random(table.shape) < 0.03)
        return quiet_fit(families, holed, k, seed, draws=250, chains=2, cores=1).check(advice=False)

    correct = checks()
    noise = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], len(frame)) + rng.normal(size=(k, 2))[clusters]
    pairs = checks(left=noise[:, 0], right=noise[:, 1]).flagged_pairs
    means = rng.lognormal(1.5, 0.4, k)[clusters]
    columns = checks(count0=rng.negative_binomial(means, 0.5)).flagged_columns  # variance twice the mean
    return {
        "correct tables with any flag": not (correct.flagged_columns.empty and correct.flagged_pairs.empty),
        "planted dependence flagged first": pairs[["first", "second"]].head(1).to_numpy().tolist()
        == [["left", "right"]],
        "overdispersed count flagged first": columns["column"].head(1).tolist() == ["count0"],
    }


def study(seeds, spread=map):
    return pd.DataFrame(spread(one_table, seeds)).mean().to_dict()
