"""The default sweep on real tables whose rows are of known kinds, beside the peers' figures that come with them."""

import os
import time
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.studies.simulated import quiet_sweep

TABLES = 20
_FOLDER = Path(os.environ.get("MIXTAB_DATA", "../shared/data"))


def one_table(name):
    frame = pd.read_csv(_FOLDER / "kinds" / f"{name}.csv", keep_default_na=False, na_values=[""])
    classes, started = frame.pop("class"), time.process_time()
    sweep = quiet_sweep("auto", frame, range(1, 10), 1, cores=1)
    found = {
        "k": sweep.best_k,
        "ari": adjusted_rand_score(classes, sweep.best.predict()),
        "ari_known_k": adjusted_rand_score(classes, sweep[classes.nunique()].predict()),
        "settled": sweep.settled,
        "converged": sweep.best.diagnostics.converged,
        "predictive_k": sweep.predictive_k,
        "cpu_seconds": time.process_time() - started,
    }
    print(f"  {name}: " + ", ".join(f"{label} {figure:.3g}" for label, figure in found.items()), flush=True)
    return found


def study(seeds, spread=map):
    peers = pd.read_csv(_FOLDER / "kinds_reference.csv", index_col=0)[: len(seeds)]
    ours = pd.DataFrame(spread(one_table, peers.index), peers.index)
    methods = {"mixtab": ours} | {
        name: peers.filter(like=f"{name}_").rename(columns=lambda label: label.split("_", 1)[1])
        for name in ("kmeans", "pam", "mclust")
    }
    figures = {
        name: {
            "mean ARI": found["ari"].mean(),
            "K within one": ((found["k"] - peers["classes"]).abs() <= 1).sum(),
            "mean ARI when told K": found["ari_known_k"].mean(),
        }
        for name, found in methods.items()
    }
    return figures | {
        "settled more than one too high": (ours["settled"] & (ours["k"] > peers["classes"] + 1)).sum(),
        "largest loss when told K, against independent columns": (
            peers["mixtab_ari_known_k"] - ours["ari_known_k"]
        ).max(),
    }
