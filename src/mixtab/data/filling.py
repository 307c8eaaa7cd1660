"""Put imputed values into the user's table, in its own columns, dtypes and spellings."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mixtab.data.derived import spell_out
from mixtab.data.encoding import Encoding
from mixtab.data.frames import distinct_cells, locate_columns
from mixtab.data.labels import flag_levels
from mixtab.data.sources import Source
from mixtab.families import OneHot


def fill_frame(
    encoding: Encoding, frame: pd.DataFrame, rows: np.ndarray, completion: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """`completion` has the values of some schema entries in `rows`. A question that was not put stays as it is."""
    found, filled = encoding.locate(frame), frame.copy(deep=False)
    derived: dict[str, pd.Series] = {}
    derived_gaps: dict[str, np.ndarray] = {}
    # A column of trials may be modelled too; the trials that its successes were drawn from come last and stand.
    for column in sorted((c for c in encoding.columns if c.name in completion), key=lambda c: c.family.n_given):
        asked = ~column.is_skipped(found, len(frame))[rows]
        for source, values in zip(column.sources, column.cells(completion[column.name]), strict=True):
            if isinstance(source, Source) and (gaps := source.gaps(found[source.name])[rows] & asked).any():
                series = source.fill(found[source.name], rows[gaps], source.possible(values[gaps]))
                if column.family.is_derived:
                    derived[column.name] = series
                    derived_gaps |= dict.fromkeys(column.family.table_columns(column.name), rows[gaps])
                else:
                    filled[series.name] = series
    families = {name: encoding.families[name] for name in derived}
    flags = {part for name, f in families.items() if isinstance(f, OneHot) for part in f.table_columns(name)}
    for name, new in spell_out(families, derived).items():
        series, gaps = locate_columns(frame, [name])[name], derived_gaps[name]
        if name in flags:
            flag = Source(name, flag_levels(distinct_cells(series)[1]))
            filled[series.name] = flag.fill(series, gaps, new.to_numpy(float)[gaps])
        else:
            is_gap = np.bincount(gaps, minlength=len(series)) > 0
            filled[series.name] = series.astype("str").mask(is_gap, new.to_numpy())
    return filled
