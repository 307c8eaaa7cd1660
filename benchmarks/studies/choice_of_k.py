"""How often each rule finds the true number of clusters."""

from collections import Counter

import numpy as np

from benchmarks.studies.simulated import mixed_table, quiet_sweep

TABLES = 100


def one_table(seed):
    rng, k = np.random.default_rng([1, seed]), seed % 5 + 1
    frame, schema, _ = mixed_table(rng, int(rng.integers(300, 2001)), k)
    # Two past the truth leaves room to choose too many.
    sweep = quiet_sweep(schema, frame, range(1, k + 3), seed, draws=500, chains=2, cores=1)
    chosen = {
        "best_k": sweep.best_k,
        "BIC": sweep.table["bic"].idxmin(),
        "highest WAIC": sweep.table["elpd_waic"].idxmax(),
        "highest LOO": sweep.table["elpd_loo"].idxmax(),
    }
    return [f"{rule}: {['right', 'too many', 'too few'][np.sign(choice - k)]}" for rule, choice in chosen.items()]


def study(seeds, spread=map):
    return dict(sorted(Counter(verdict for verdicts in spread(one_table, seeds) for verdict in verdicts).items()))
