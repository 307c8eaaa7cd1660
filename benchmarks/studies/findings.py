"""How often planted defects are found, and how often anything is found in a clean table. Nothing is fitted."""

import numpy as np
import pandas as pd

from benchmarks.studies.planted import clean_table, planted
from mixtab.findings import examine

TABLES = 200


def false_findings(frame):
    """The columns that would be skipped, joined, or read otherwise than as they are."""
    table = examine(frame, {}, np.ones(len(frame)))
    changed = (c for c in table.columns.values() if c.family or set(c.options) - {"censored"})
    limited = [name for name, column in table.columns.items() if "censored" in column.options]
    return [*table.skipped, *(column.name for column in changed)], limited


def one_table(seed):
    export, _, tests = planted(seed)
    table = examine(export, {}, np.ones(len(export)))
    found = {}
    for name, test in tests.items():
        try:
            found[name] = bool(test(table))
        except KeyError:  # a column that should have been kept was not
            found[name] = False
    return found, *false_findings(clean_table(np.random.default_rng([15, seed]))[0])


def study(seeds, spread=map):
    found, changed, limited = zip(*spread(one_table, seeds), strict=True)
    table = pd.DataFrame(found).astype(float)
    return {
        "defects found": np.nanmean(table),
        "by kind": table.mean().to_dict(),
        "clean tables with a column changed or skipped": sum(map(bool, changed)),
        "clean tables with a floor or ceiling": sum(map(bool, limited)),
    }
