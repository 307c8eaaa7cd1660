"""A bounded sample that stands for the whole table, drawn in one pass.

Random rows alone would miss rare levels and extreme values, on which families and levels depend. So rows that show
these come too, each weighted as one row of the whole table.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat

from mixtab.data.frames import as_frame
from mixtab.data.numbers import read_numbers
from mixtab.distributed.passes import map_reduce
from mixtab.errors import DataError
from mixtab.limits import MAX_LEVELS

SAMPLE_ROWS = 50_000
_SAMPLE_CELLS, _FEWEST_ROWS = 5_000_000, 5_000
_EXTREMES = 20  # at each end; enough to tell a long tail from a few wild cells
_NUMBERS_AS_LEVELS = 100  # with more values than this, numbers are labels only if they are declared so


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in the table's order. Each has a random key, and the random sample is the `size` rows with the lowest."""

    frame: pd.DataFrame
    keys: np.ndarray
    size: int
    n_rows: int  # of the table that it stands for
    varied: frozenset[int] = frozenset()  # positions of the columns with too many values to keep a row for each

    @classmethod
    def draw(cls, df: Any, labels: Collection[str], unit: str | None) -> "Sample":
        """`labels` are columns whose every value must be seen. Units stay whole, and must not span partitions."""
        size = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // max(len(df.columns), 1), _FEWEST_ROWS))
        return map_reduce(df, partial(_of_partition, size, labels, unit), partial(_merged, labels))

    @property
    def is_random(self) -> np.ndarray:
        last = min(self.size, len(self.keys)) - 1
        return self.keys <= (np.partition(self.keys, last)[last] if last >= 0 else 0)

    @property
    def weights(self) -> np.ndarray:
        return np.where(is_random := self.is_random, 1.0, is_random.sum() / self.n_rows)


def _of_partition(size: int, labels: Collection[str], unit: str | None, rows: pd.DataFrame, number: int) -> Sample:
    frame = as_frame(rows)
    keys = np.random.default_rng(number).integers(2**64, size=len(frame), dtype=np.uint64)
    if unit:
        keys = pd.util.hash_pandas_object(frame[unit], index=False).to_numpy()
    return _thinned(Sample(frame, keys, size, len(frame)), labels)


def _merged(labels: Collection[str], samples: Sequence[Sample]) -> Sample:
    frame = concat([sample.frame for sample in samples if sample.n_rows] or [samples[0].frame])
    keys, varied = np.concatenate([s.keys for s in samples]), frozenset().union(*(s.varied for s in samples))
    return _thinned(Sample(frame, keys, samples[0].size, sum(sample.n_rows for sample in samples), varied), labels)


def _thinned(sample: Sample, labels: Collection[str]) -> Sample:
    kept, varied, order = sample.is_random, set(sample.varied), np.argsort(sample.keys, kind="stable")
    for position, (name, series) in enumerate(sample.frame.items()):
        is_text = pd.api.types.is_string_dtype(series.dtype) or isinstance(series.dtype, pd.CategoricalDtype)
        most = MAX_LEVELS if is_text or name in labels else _NUMBERS_AS_LEVELS
        if position not in varied:
            # Even past the limit, so that the user hears of the excess of levels and not of an unknown one.
            firsts = order[_one_of_each(series.take(order), most + 1)]
            kept[firsts[: most + 1]] = True
            varied |= {position} if len(firsts) > most else set()
        if position in varied:
            with suppress(DataError):  # text that is not numbers has no extremes
                kept[order[_extremes(read_numbers(series)[0][order])]] = True
    kept = np.isin(sample.keys, sample.keys[kept])
    return Sample(sample.frame[kept], sample.keys[kept], sample.size, sample.n_rows, frozenset(varied))


def _one_of_each(series: pd.Series, enough: int) -> np.ndarray:
    """The positions of first occurrences; at least `enough` of them, if there are so many."""
    try:
        firsts = np.flatnonzero(~series.iloc[: 2 * enough].duplicated())
        return firsts if len(firsts) >= enough else np.flatnonzero(~series.duplicated())
    except (TypeError, NotImplementedError):  # nested cells, which no family reads
        return np.zeros(0, int)


def _extremes(numbers: np.ndarray) -> np.ndarray:
    """The positions of the lowest, the highest and the least positive values, of a zero, and of a fraction."""
    found = [np.flatnonzero(numbers == 0)[:1], np.flatnonzero(np.abs(numbers - np.round(numbers)) > 0)[:1]]
    for values in (numbers, -numbers, np.where(numbers > 0, numbers, np.nan)):
        if len(seen := np.flatnonzero(~np.isnan(values))) > _EXTREMES:
            seen = seen[np.argpartition(values[seen], _EXTREMES)[:_EXTREMES]]
        found.append(seen)
    return np.concatenate(found)
