"""EM on a table of categorical columns by `polca`, a C++ translation of poLCA on PyPI."""

import polars as pl
import pypolca

from benchmarks.clock import clock


def fit(table, seed, starts):
    items = pl.from_pandas(table.codes("categorical") + 1).cast(pl.Int64)
    formula = f"cbind({', '.join(items.columns)}) ~ 1"
    with clock() as cost:
        found = pypolca.fit(formula, items, table.k, na_rm=False, nrep=starts, seed=seed, calc_se=False)
    yield cost | {"log_likelihood": found.loglik}
