"""Whether five seeds give one partition of each real table in MIXTAB_DATA/kinds, at its number of classes.

The search does not use the seed, so agreement alone would not show that it finds the best mode. Four searches with
other random streams are therefore run too.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import mixtab as mt
from benchmarks.studies.simulated import quiet_fit
from mixtab.inference.climb import TRACE_OF_PRIOR
from mixtab.inference.job import Job
from mixtab.inference.search import Search

TABLES = 20
_FOLDER = Path(os.environ.get("MIXTAB_DATA", "../shared/data")) / "kinds"


def one_table(path):
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    k, schema = frame["class"].nunique(), mt.Schema.infer(frame, exclude=["class"], related=False)
    first, *others = (quiet_fit(schema, frame, k, seed, method="em", cores=1) for seed in range(1, 6))
    model, data = first.posterior.model, first.posterior.data
    jobs = (Job(model, data, np.random.default_rng(0), 1, search_seed=stream) for stream in range(5))
    own, *merits = (Search(job, TRACE_OF_PRIOR).run()[0][0].merit for job in jobs)
    return {
        "agreement of five seeds": min(adjusted_rand_score(first.predict(), other.predict()) for other in others),
        "other streams that do better": sum(merit > own + 0.1 for merit in merits),
        "by at most": max(max(merits) - own, 0),
        "the fit says that one may": first.diagnostics.starts_at_best == 1,
    }


def study(seeds, spread=map):
    paths = sorted(_FOLDER.glob("*.csv"))[: len(seeds)]
    return dict(zip((path.stem for path in paths), spread(one_table, paths), strict=True))
