"""A fit to Parquet files that are larger than all the memory that the workers may use."""

import resource
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster

import mixtab as mt
from benchmarks.agreement import parameter_errors
from benchmarks.clock import CORES, RSS_UNITS_PER_GB, clock

PARTITION_ROWS, WORKER_GB = 125_000, 1.0


def _rows(table, seed, part):
    """New rows from the true parameters of a small simulated table."""
    rng = np.random.default_rng([seed, part])
    labels, cells = rng.choice(table.labels, PARTITION_ROWS), {}
    for column, family in table.schema.items():
        mu = table.parameters[column, "mu"][labels]
        drawn = rng.poisson(mu) if family == "poisson" else rng.normal(mu, table.parameters[column, "sigma"][labels])
        cells[column] = np.where(rng.random(len(drawn)) < 0.02, np.nan, drawn)
    return pd.DataFrame(cells)


def _peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_UNITS_PER_GB


def fit(table, seed, rows, method):
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=CORES, memory_limit=f"{WORKER_GB}GB", host="127.0.0.1", dashboard_address=None
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster) as client:
        for part in range(rows // PARTITION_ROWS):
            _rows(table, seed, part).to_parquet(Path(folder, f"{part}.parquet"))
        df = dd.read_parquet(folder)
        with clock() as cost:
            fitted = mt.Mixture(table.schema, table.k).fit(df, method=method, seed=seed, progress=False)
            classified = fitted.predict().count().compute()
        yield cost | {"table_gb": 8e-9 * rows * len(table.schema), "limit_gb": WORKER_GB, "classified": classified}
        yield {"worker_gb": sum(client.run(_peak_gb).values())}
    labels = np.asarray(fitted.predict(table.frame), int)
    yield {"largest_error": parameter_errors(fitted.summary(), labels, table).max()}
