"""Results by row, for the fitted rows, for new ones, or lazily for a Dask DataFrame."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from mixtab.data.frames import as_frame, show
from mixtab.data.records import as_records, read_ordinary
from mixtab.data.sources import Unknown
from mixtab.data.table import Table
from mixtab.engine.few_rows import FewRows
from mixtab.errors import DataError
from mixtab.posterior.criteria import log_mean_exp
from mixtab.posterior.draws import evenly
from mixtab.posterior.posterior import Posterior

_FEW_ROWS = 32
_FIRST_DRAWS, _STANDARD_ERRORS = 64, 6  # so few draws show the likeliest cluster, if it leads by this much
# Apart from the posteriors, so that these are neither pickled nor saved with them.
_PREPARED: WeakKeyDictionary[Posterior, dict[int | None, FewRows]] = WeakKeyDictionary()

type Compute = Callable[[Table], np.ndarray]


@dataclass(frozen=True, eq=False)
class Predictor:
    posterior: Posterior
    names: pd.Index
    fitted_index: pd.Index
    unknown: Unknown
    absent: Unknown
    use_labels: bool

    def apply(self, result: str, df: Any) -> Any:
        if not is_dask(df):
            return getattr(self, result)(df)
        # Dask spreads the partitions over the cores, and sends the fit to each worker once.
        posterior = self.posterior
        lean = replace(self, posterior=replace(posterior, cores=1), fitted_index=self.fitted_index[:0])
        shipped = sys.modules["dask"].delayed(lean, traverse=False)
        empty = getattr(self, result)(sys.modules["dask.dataframe"].utils.make_meta(df))
        lazy = df.map_partitions(_on_partition, shipped, result, meta=empty)
        return _with_parquet_headers(lazy) if empty.ndim == 2 else lazy

    def probabilities(self, df: Any) -> pd.DataFrame:
        return pd.DataFrame(*self._memberships(df, for_the_likeliest=False), self.names)

    def clusters(self, df: Any) -> pd.Series:
        values, index = self._memberships(df, for_the_likeliest=True)
        return pd.Series(self.names.take(values.argmax(1)), index, name="cluster")

    def log_densities(self, df: Any) -> pd.Series:
        def of_few(table: Table) -> np.ndarray:
            return log_mean_exp(_few_rows(self.posterior).predict(table)[0].T)

        return pd.Series(*self._by_row(df, self.posterior.log_density_of, of_few), name="log_density")

    def _memberships(self, df: Any, for_the_likeliest: bool) -> tuple[np.ndarray, pd.Index]:
        if df is None:
            return self.posterior.membership[self.posterior.data.places], self.fitted_index

        def of_few(table: Table) -> np.ndarray:
            if not for_the_likeliest or len(self.posterior.draws.flat) <= _FIRST_DRAWS:
                return _few_rows(self.posterior).predict(table)[1].mean(-1)
            draws = _few_rows(self.posterior, _FIRST_DRAWS).predict(table)[1]
            values = draws.mean(-1)
            if len(close := np.flatnonzero(_is_close(draws))):
                values[close] = _few_rows(self.posterior).predict(table.take(close))[1].mean(-1)
            return values

        return self._by_row(df, self.posterior.membership_of, of_few)

    def _by_row(self, df: Any, of_table: Compute, of_few: Compute) -> tuple[np.ndarray, pd.Index]:
        """`of_few` gives the same as `of_table`, but sooner, for a handful of rows given as dicts."""
        if df is None:
            return of_table(self.posterior.data.distinct)[self.posterior.data.places], self.fitted_index
        encoding = self.posterior.model.encoding
        encoding = replace(encoding, labels=None) if encoding.labels and not self.use_labels else encoding
        records, index = as_records(df) or (None, None)
        are_few = records is not None and len(records) <= _FEW_ROWS
        table = read_ordinary(encoding, records, self.unknown, self.absent) if records and are_few else None
        if table is None:
            frame = as_frame(df if records is None else pd.DataFrame(list(map(dict, records)), index))
            table, index = encoding.read(frame, self.unknown, self.absent), frame.index
        assert index is not None
        if not len(table):
            return of_table(table), index
        if are_few and table.units is None:
            values = of_few(table)
        else:
            distinct, places = table.collapse()
            values = of_table(distinct)[places]
        if (impossible := np.isnan(values).reshape(len(values), -1).any(1)).any():
            raise DataError(f"Row {show(index[impossible.argmax()])} is impossible in every cluster. Check its values.")
        return values, index


def is_dask(table: object) -> bool:
    return "dask.dataframe" in sys.modules and isinstance(table, sys.modules["dask.dataframe"].DataFrame)


def _few_rows(posterior: Posterior, n_draws: int | None = None) -> FewRows:
    prepared = _PREPARED.setdefault(posterior, {})
    if n_draws not in prepared:
        flat = posterior.draws.flat
        values = posterior.model.constrain(flat[evenly(len(flat), n_draws)]) if n_draws else posterior.values
        prepared[n_draws] = FewRows(posterior.model, values)
    return prepared[n_draws]


def _is_close(draws: np.ndarray) -> np.ndarray:
    """The rows whose likeliest cluster further draws might change. `draws` are memberships by row, cluster and draw."""
    leads = draws[np.arange(len(draws)), draws.sum(-1).argmax(1), None] - draws
    return (leads.mean(-1) < _STANDARD_ERRORS * leads.std(-1) / np.sqrt(draws.shape[-1])).any(1)


def _with_parquet_headers(lazy: Any) -> Any:
    """Columns are numbers, as in pandas; but unlike pandas, Dask does not write such names to Parquet as text."""

    class Probabilities(type(lazy)):  # type: ignore[misc]
        def to_parquet(self, *arguments: Any, **options: Any) -> Any:
            as_text = self.rename(columns={name: str(name) for name in self.columns})
            return type(lazy).to_parquet(as_text, *arguments, **options)

    return Probabilities(lazy.expr)


def _on_partition(partition: pd.DataFrame, predictor: Predictor, result: str) -> Any:
    return getattr(predictor, result)(partition)
