"""How often the bootstrap test of three clusters against two, and G², reject a true model of two."""

import numpy as np
import pandas as pd

from benchmarks.studies.simulated import ITEMS, overlapping_items, quiet_sweep

TABLES = 200
_REPLICATES = 19  # the fewest with which a p-value can be 0.05


def one_table(seed):
    rng = np.random.default_rng([9, seed])
    frame = overlapping_items(rng, (rng.random(500) < 0.4).astype(int))
    sweep = quiet_sweep(ITEMS, frame, [2, 3], seed, method="em", cores=1)
    return {
        "bootstrap test: false alarms": sweep.bootstrap_test(_REPLICATES, k=3)["p_value"].item() <= 0.05,
        "G²: false alarms": sweep[2].goodness_of_fit(_REPLICATES).p_value <= 0.05,
    }


def study(seeds, spread=map):
    return pd.DataFrame(spread(one_table, seeds)).mean().to_dict()
