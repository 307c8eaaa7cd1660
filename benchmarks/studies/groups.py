"""How often `invariance` rejects when groups differ only in their shares, and whether it names a planted column."""

import numpy as np
import pandas as pd

from benchmarks.studies.simulated import ITEMS, overlapping_items, quiet_fit

TABLES = 400
_ROWS = 1500


def one_table(seed):
    rng = np.random.default_rng([8, seed])
    group = rng.integers(2, size=_ROWS)
    frame = overlapping_items(rng, (rng.random(_ROWS) < 0.35 + 0.25 * group).astype(int)).assign(group=group)
    alike = quiet_fit(ITEMS, frame, 2, seed, method="em", cores=1).invariance(None, "group")
    found = {"false alarms": alike.p_value < 0.05, "any column falsely flagged": alike.columns["flagged"].any()}
    if seed % 8 == 0:
        frame["a"] |= group & (rng.random(_ROWS) < 0.3)
        flagged = quiet_fit(ITEMS, frame, 2, seed, method="em", cores=1).invariance(None, "group").columns["flagged"]
        found["a planted column is flagged, and no other"] = flagged[flagged].index.tolist() == ["a"]
    return found


def study(seeds, spread=map):
    return pd.DataFrame(spread(one_table, seeds)).astype(float).mean().to_dict()
