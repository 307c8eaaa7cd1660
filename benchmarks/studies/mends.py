"""Following `improve()` for three rounds on the real customers table, from the schema that an analyst writes first."""

import pandas as pd

from benchmarks import tables
from benchmarks.studies.simulated import quiet_fit

TABLES = 1  # fits of the one table, each with its own seed
ROUNDS = 3


def one_table(seed):
    table, figures = tables.customers(), {}
    schema, fit = table.schema, None
    for number in range(1, ROUNDS + 1):
        if fit is None or schema != fit.schema:
            fit = quiet_fit(schema, table.frame, table.k, seed, draws=250, chains=2, cores=1)
        checks, schema = fit.check(advice=False), fit.improve()
        figures |= {
            f"before round {number}: flagged columns": len(checks.flagged_columns),
            f"before round {number}: flagged pairs": len(checks.flagged_pairs),
            f"round {number}: columns changed": sum(family != fit.schema[name] for name, family in schema.items()),
        }
    return figures


def study(seeds, spread=map):
    return pd.DataFrame(spread(one_table, seeds)).mean().to_dict()
