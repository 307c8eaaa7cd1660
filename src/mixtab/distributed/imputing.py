"""Imputation that stays lazy."""

from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from mixtab.data.frames import as_frame
from mixtab.posterior.imputation import impute
from mixtab.posterior.posterior import Posterior


def impute_lazily(posterior: Posterior, df: Any, count: int | None, rng: np.random.Generator) -> list[Any]:
    """As `impute`, for a Dask DataFrame."""
    shipped = dask.delayed(replace(posterior, cores=1), traverse=False)
    return [
        df.map_partitions(_completed, shipped, count is not None, seed, meta=make_meta(df))
        for seed in rng.integers(2**62, size=count or 1).tolist()
    ]


def _completed(
    rows: pd.DataFrame, posterior: Posterior, at_random: bool, seed: int, partition_info: Any = None
) -> pd.DataFrame:
    if not len(rows):
        return rows
    rng = np.random.default_rng([seed, partition_info["number"]])
    return impute(posterior, as_frame(rows), 1 if at_random else None, rng)[0].set_axis(rows.columns, axis=1)
