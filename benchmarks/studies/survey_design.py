"""Coverage under a stratified sample of PSUs that differ in their clusters, with weights that depend on the cluster."""

import numpy as np
import pandas as pd

from benchmarks.studies.simulated import ITEM_CHANCES, ITEMS, covers, overlapping_items, quiet_fit, true_order

TABLES = 300
_STRATA, _PSUS, _ROWS = 10, 60, 40  # rows of each PSU, before some are dropped


def survey(rng):
    """Half of the population is in each cluster, but the second is sampled half as often."""
    psu = np.arange(_PSUS).repeat(_ROWS)
    clusters = (rng.random(len(psu)) < rng.beta(2, 2, _PSUS)[psu]).astype(int)
    frame = overlapping_items(rng, clusters).assign(
        psu=psu,
        stratum=psu % _STRATA,
        weight=(1.0 + clusters) * rng.lognormal(0, 0.3, len(psu)),
        outcome=rng.normal(clusters + rng.normal(0, 0.5, _PSUS)[psu]),
        unrelated=rng.normal(rng.normal(0, 0.5, _PSUS)[psu]),
        region=rng.normal(size=_PSUS)[psu],
    )
    return frame[rng.random(len(frame)) < 1 / (1 + clusters)]


def one_table(seed):
    frame, found = survey(np.random.default_rng([7, seed])), {}
    design = {"weights": "weight", "strata": "stratum", "psu": "psu"}
    for name, method, roles in [("EM", "em", design), ("ADVI", "advi", design), ("EM, weights alone", "em", {})]:
        fit = quiet_fit(ITEMS, frame, 2, seed, method=method, cores=1, **{"weights": "weight", **roles})
        order = true_order(fit)
        found |= {
            f"{name}: coverage of a share": covers(fit.summary().iloc[:1], 0.5),
            f"{name}: coverage of the items": covers(fit.profiles(tidy=True), np.tile(ITEM_CHANCES[order], 6)),
        }
        if name == "EM":
            found |= {
                "contrast: coverage": covers(fit.contrast(None, "outcome").pairs, order[0] - order[1]),
                "contrast: false alarms": fit.contrast(None, "unrelated").p_value < 0.05,
                "regress: coverage": covers(fit.regress(None, ["region"]).iloc[[1]], 0),
            }
    return found


def study(seeds, spread=map):
    return pd.DataFrame(spread(one_table, seeds)).astype(float).mean().to_dict()
