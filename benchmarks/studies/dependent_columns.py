"""How often K is found where columns are correlated within clusters, beside k-means, PAM and mclust.

The peers need Rscript on the path, with the packages cluster and mclust.
"""

import io
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.studies.simulated import dependent_table, quiet_sweep, skewed_cloud

TABLES = 100
_KINDS = ("one trait", "three traits", "pairs")


def peers(frame, largest):
    if not shutil.which("Rscript"):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "table.csv", index=False)
        script = Path(__file__).parents[1] / "peers" / "choose_k.R"
        found = subprocess.run(["Rscript", script, path, str(largest)], capture_output=True, text=True, check=True)
    return dict(pd.read_csv(io.StringIO(found.stdout)).items())


def one_table(seed):
    rng, k, kind = np.random.default_rng([6, seed]), seed % 4 + 1, _KINDS[seed % 3]
    frame, truth = dependent_table(rng, int(rng.integers(300, 1201)), k, kind)
    sweep = quiet_sweep("auto", frame, range(1, 7), seed, method="advi", cores=1)
    partitions = {"mixtab": sweep.best.predict(), "WAIC alone": sweep[sweep.predictive_k].predict()} | peers(frame, 6)
    return [
        {"method": method, "kind": kind, "K right": found.nunique() == k, "ARI": adjusted_rand_score(truth, found)}
        for method, found in partitions.items()
    ]


def one_cloud(seed):
    rng = np.random.default_rng([7, seed])
    sweep = quiet_sweep(
        "auto", skewed_cloud(rng, int(rng.integers(300, 2001))), range(1, 7), seed, method="advi", cores=1
    )
    return {"K=1": sweep.best_k == 1, "K=1 or named a continuum": sweep.best_k == 1 or sweep.choice.continuum}


def study(seeds, spread=map):
    found = pd.DataFrame([row for rows in spread(one_table, seeds) for row in rows])
    figures = {
        method: {
            "K right": rows["K right"].sum(),
            **rows.groupby("kind")["K right"].sum(),
            "mean ARI": rows["ARI"].mean(),
        }
        for method, rows in found.groupby("method")
    }
    clouds = pd.DataFrame(spread(one_cloud, seeds[::10]))
    return figures | {f"{len(clouds)} skewed clouds": dict(clouds.sum())}
