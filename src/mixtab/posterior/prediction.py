"""Results by row, for the fitted rows, for new ones, or lazily for a Dask DataFrame."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.frames import as_frame, show
from mixtab.data.sources import Unknown
from mixtab.data.table import Table
from mixtab.errors import DataError
from mixtab.posterior.posterior import Posterior


@dataclass(frozen=True, eq=False)
class Predictor:
    posterior: Posterior
    names: pd.Index
    fitted_index: pd.Index
    unknown: Unknown
    absent: Unknown
    use_labels: bool

    def apply(self, result: str, df: Any) -> Any:
        if "dask.dataframe" not in sys.modules or not isinstance(df, sys.modules["dask.dataframe"].DataFrame):
            return getattr(self, result)(df)
        # Dask spreads the partitions over the cores, and sends the fit to each worker once.
        posterior = self.posterior
        lean = replace(self, posterior=replace(posterior, cores=1), fitted_index=self.fitted_index[:0])
        shipped = sys.modules["dask"].delayed(lean, traverse=False)
        empty = getattr(self, result)(sys.modules["dask.dataframe"].utils.make_meta(df))
        lazy = df.map_partitions(_on_partition, shipped, result, meta=empty)
        return _with_parquet_headers(lazy) if empty.ndim == 2 else lazy

    def probabilities(self, df: Any) -> pd.DataFrame:
        if df is None:
            places = self.posterior.data.places
            return pd.DataFrame(self.posterior.membership[places], self.fitted_index, self.names)
        values, index = self._by_row(self.posterior.membership_of, df)
        return pd.DataFrame(values, index, self.names)

    def clusters(self, df: Any) -> pd.Series:
        probabilities = self.probabilities(df)
        return pd.Series(self.names.take(probabilities.to_numpy().argmax(1)), probabilities.index, name="cluster")

    def log_densities(self, df: Any) -> pd.Series:
        return pd.Series(*self._by_row(self.posterior.log_density_of, df), name="log_density")

    def _by_row(self, compute: Callable[[Table], np.ndarray], df: Any) -> tuple[np.ndarray, pd.Index]:
        data = self.posterior.data
        if df is None:
            return compute(data.distinct)[data.places], self.fitted_index
        frame = as_frame(df)
        encoding = self.posterior.model.encoding
        encoding = encoding if self.use_labels else replace(encoding, labels=None)
        table = encoding.read(frame, self.unknown, self.absent)
        if not len(table):
            return compute(table), frame.index
        distinct, places = table.collapse()
        values = compute(distinct)[places]
        if (impossible := np.isnan(values).reshape(len(values), -1).any(1)).any():
            raise DataError(
                f"Row {show(frame.index[impossible.argmax()])} is impossible in every cluster. Check its values."
            )
        return values, frame.index


def _with_parquet_headers(lazy: Any) -> Any:
    """Columns are numbers, as in pandas; but unlike pandas, Dask does not write such names to Parquet as text."""

    class Probabilities(type(lazy)):  # type: ignore[misc]
        def to_parquet(self, *arguments: Any, **options: Any) -> Any:
            as_text = self.rename(columns={name: str(name) for name in self.columns})
            return type(lazy).to_parquet(as_text, *arguments, **options)

    return Probabilities(lazy.expr)


def _on_partition(partition: pd.DataFrame, predictor: Predictor, result: str) -> Any:
    return getattr(predictor, result)(partition)
