"""A Dask DataFrame to be fitted: its sample, and the way from fits of the sample to fits of all rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import pandas as pd
from dask.dataframe.utils import make_meta

from mixtab.data.encoding import Encoding, Roles
from mixtab.data.frames import as_frame, locate_columns
from mixtab.data.sources import Source
from mixtab.data.weights import kind_of_weights, read_weights
from mixtab.distributed.refining import refine
from mixtab.distributed.rows import Reading, Rows
from mixtab.distributed.sample import Sample
from mixtab.errors import DataError, SchemaError
from mixtab.inference.options import Options
from mixtab.posterior.posterior import Posterior
from mixtab.progress import Progress
from mixtab.results.fit import FitResult
from mixtab.schema import Schema

_WEIGHT = "(weight in the sample)"


class DistributedTable:
    """Fit `sample` in memory, with the options `sample_weights`, and hand the posteriors to `refine`."""

    def __init__(self, df: Any, schema: Schema | Literal["auto"], roles: Roles, options: Options) -> None:
        if options.method == "nuts":
            raise SchemaError(
                "NUTS would read a Dask DataFrame thousands of times. Pass method='advi' or method='em', or call "
                ".compute() on a table that fits in memory."
            )
        if roles.strata or roles.psu:
            raise SchemaError("strata= and psu= need the table in memory; call .compute() on the Dask DataFrame.")
        self._options, empty = options, as_frame(make_meta(df))
        self._headers = dict(zip(empty.columns, df.columns, strict=True))
        found = {name: str(series.name) for name, series in locate_columns(empty, roles.names).items()}
        declared = {} if isinstance(schema, str) else schema
        labels = [c for name, family in declared.items() if family.kind == "label" for c in family.table_columns(name)]
        labels = [str(series.name) for series in locate_columns(empty, labels, allow_absent=True).values()]
        unit = found.get(roles.unit or "")
        self._df = df.shuffle(on=self._headers[unit]) if unit else df
        self._sample = Sample.draw(self._df, {*labels, found.get(roles.labels or "", "")}, unit)
        if not self._sample.n_rows:
            raise DataError("The table has no rows. Check the file, and any filter applied to it.")

        weights, kind, self._weights = self._sample.weights, roles.weights_are or "counts", None
        if roles.weights:
            series = self._sample.frame[found[roles.weights]]
            self._weights = Source.of_numbers(roles.weights, series)
            own = read_weights(self._weights, series)
            weights, kind = weights * own, kind_of_weights(roles.weights, own, roles.weights_are)
        self.sample: pd.DataFrame = self._sample.frame.assign(**{found.get(roles.weights or "", _WEIGHT): weights})
        self.sample_weights = {"weights": roles.weights or _WEIGHT, "weights_are": kind}

    def refine(self, of_sample: Sequence[Posterior], progress: Progress) -> list[Posterior]:
        """The same models, fitted to all rows. They must read the table alike, as those of one sweep do."""
        posteriors = [
            replace(each, model=replace(each.model, encoding=replace(each.model.encoding, weights=self._weights)))
            for each in of_sample
        ]
        encoding, data = posteriors[0].model.encoding, posteriors[0].data
        reading = Reading(_strict(encoding), repeats=2 * len(data.distinct) < len(data.places))
        rows = Rows(self._df[self._columns(encoding)], reading)
        return refine(rows, self._sample.n_rows, posteriors, self._options, progress)

    def attach[F: FitResult](self, fit: F) -> F:
        """The fit with the lazy rows, and with no trace of the sample's weights."""
        return replace(fit, schema=_without_weight(fit.schema), frame=self._sample.frame, lazy_frame=self._df)

    def _columns(self, encoding: Encoding) -> list[Any]:
        """Those that a pass must read, under the user's headers."""
        roles = [source.name for source in (encoding.weights, encoding.labels) if source]
        found = locate_columns(self._sample.frame, [*encoding.table_columns, *roles, *filter(None, [encoding.unit])])
        return list(dict.fromkeys(self._headers[series.name] for series in found.values()))


def _strict(encoding: Encoding) -> Encoding:
    """New rows may be read as the nearest that an inferred family can take, but rows to be fitted may not."""
    columns = []
    for column in encoding.columns:
        sources = (replace(s, span=(), between_levels="") if isinstance(s, Source) else s for s in column.sources)
        columns.append(replace(column, sources=tuple(sources)))
    return replace(encoding, columns=tuple(columns))


def _without_weight(schema: Schema) -> Schema:
    skipped = {name: reason for name, reason in schema.skipped.items() if name != _WEIGHT}
    return Schema(dict(schema), related=schema.related, select=schema.select, reasons=schema.reasons, skipped=skipped)
