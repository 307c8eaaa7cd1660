"""Columns from outside a fit, beside the clustered cells of the same rows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.frames import as_frame, locate_columns
from mixtab.data.survey import Sampling
from mixtab.data.table import Table
from mixtab.data.units import one_for_each_unit
from mixtab.display.wording import counted
from mixtab.engine.density import predict
from mixtab.errors import DataError, SchemaError
from mixtab.posterior.describe import Outcome, is_a_copy, read_outcomes, rows_with_outcomes, sampling_of
from mixtab.posterior.posterior import Posterior
from mixtab.results.fit import FitResult

_DRAWS = 200
_MOST_LEVELS = 50


def with_all_rows(posterior: Posterior) -> Posterior:
    """For an analysis that would otherwise take the sample of a Dask table for the whole."""
    if posterior.totals:
        raise DataError(
            "This needs the fitted rows, and a fit to a Dask table holds only a sample of them. Fit a table in memory, "
            "such as ddf.sample(frac=0.01).compute(); regress, contrast and invariance also take one as df."
        )
    return posterior


@dataclass(frozen=True, eq=False)
class External:
    fit: FitResult
    frame: pd.DataFrame
    table: Table
    sampling: Sampling
    columns: list[Outcome]

    @classmethod
    def read(cls, fit: FitResult, df: Any, names: Sequence[str], least_k: int = 2) -> "External":
        """Clustered columns are refused: relating the clusters to what they were made from proves nothing."""
        if fit.k < least_k:
            raise SchemaError("This fit has a single cluster, so there is nothing to compare. Use a larger k.")
        if df is None:
            with_all_rows(fit.posterior)
        if not len(frame := fit.frame if df is None else as_frame(df)) or not names:
            raise DataError(
                "There is nothing to analyse. Give a table with rows, and name at least one of its columns."
            )
        encoding = fit.posterior.model.encoding
        frame, table = rows_with_outcomes(fit.posterior, frame, fit.frame, names)
        if len(columns := read_outcomes(frame, names, encoding)) < len(names):
            raise SchemaError(f"{list(names)} names a column twice. Give each once.")
        modelled = [name for column in encoding.columns for name in column.family.table_columns(column.name)]
        clustered = [str(series.name) for series in locate_columns(frame, modelled, allow_absent=True).values()]
        for column in columns:
            if (name := column.source.name) in clustered or is_a_copy(column.values, table):
                raise SchemaError(
                    f"The clusters were made from {name!r}, so they are bound to differ in it. See fit.profiles(), or "
                    f"fit again with schema.drop({name!r})."
                )
            if len(column.source.levels) > _MOST_LEVELS:
                raise DataError(
                    f"Column {name!r} has {len(column.source.levels)} levels; the limit here is {_MOST_LEVELS}. "
                    "Group the rare ones."
                )
            if np.nanmin(column.values) == np.nanmax(column.values):
                raise DataError(f"Column {name!r} has the same value in every row, so nothing can be related to it.")
        return cls(fit, frame, table, sampling_of(fit.posterior, frame, table), columns)

    def of_units(self) -> "External":
        """With columns that have to describe whole units."""
        if (units := self.table.units) is None:
            return self
        found = locate_columns(self.frame, [column.source.name for column in self.columns])
        filled = [replace(c, values=one_for_each_unit(units, c.values, found[c.source.name])) for c in self.columns]
        return replace(self, columns=filled)

    def complete(self, columns: Sequence[Outcome]) -> np.ndarray:
        """The rows that have all these columns. A warning says how many do not."""
        seen = np.ones(len(self.table), bool)
        for column in columns:
            seen &= ~np.isnan(column.values)
        if not seen.all():
            names = " or ".join(repr(c.source.name) for c in columns if np.isnan(c.values).any())
            if not seen.any():
                raise DataError(f"Every row lacks {names}. Use fewer of these columns at a time.")
            warnings.warn(f"This leaves out {counted((~seen).sum(), 'row')} with no {names}.", stacklevel=4)
        return seen

    def evidence(self) -> np.ndarray:
        """(row, cluster): the log-likelihood of a row's own cells in each cluster, up to a constant for each row."""
        posterior = self.fit.posterior
        means = {name: posterior.values[name].mean(0, keepdims=True) for name in posterior.model.of_membership}
        return self._without_shares(posterior.membership_of(self.table)[None], means, slice(None))[0]

    def over_draws(self, total: Callable[[np.ndarray, np.ndarray, slice], np.ndarray]) -> np.ndarray:
        """The sum over runs of rows of `total(memberships, evidence, rows)`, by draw of the fit's own uncertainty."""
        posterior, points = self.fit.posterior, self.fit.posterior.uncertain_points(_DRAWS)
        values = posterior.model.constrain(points, shares_only=True)

        def keep(prediction: Any, rows: slice) -> np.ndarray:
            return total(prediction.membership, self._without_shares(prediction.membership, values, rows), rows)

        parts = predict(
            posterior.model, self.table, points, keep, posterior.cores, each_draw=True, log_likelihood=False
        )
        return np.sum(parts, axis=0)

    def _without_shares(self, membership: np.ndarray, values: dict[str, np.ndarray], rows: slice) -> np.ndarray:
        model = self.fit.posterior.model
        shares = model.shares_by_row(values, model.design(self.table.take(rows)))
        return np.log(membership + 1e-300) - np.log(shares + 1e-300)


@dataclass(frozen=True, eq=False)
class Terms:
    """A design matrix: an intercept, then numbers in standard deviations and levels against the first, all centred."""

    matrix: np.ndarray
    names: list[tuple[str, str]]  # the column and level of each term after the intercept
    to_own_units: np.ndarray  # turns coefficients into those of the columns as they were given

    @classmethod
    def of(cls, columns: Sequence[Outcome], weights: np.ndarray) -> "Terms":
        """Rows of weight 0 may have missing values."""
        raw, names = [np.ones(len(weights))], []
        for column in columns:
            codes = np.unique(column.values[weights > 0]).astype(int)[1:] if column.source.levels else ()
            raw += [column.values == code for code in codes] if column.source.levels else [np.nan_to_num(column.values)]
            levels = [str(column.source.levels[code]) for code in codes] if column.source.levels else [""]
            names += [(column.source.name, level) for level in levels]
        matrix = np.column_stack(raw)
        centres = np.append(0.0, np.average(matrix, axis=0, weights=weights)[1:])
        sds = np.sqrt(np.average((matrix - centres) ** 2, axis=0, weights=weights))
        scales = np.where([False, *(not level for _, level in names)] & (sds > 0), sds, 1.0)
        matrix = (matrix - centres) / scales
        independent = np.abs(np.diag(np.linalg.qr(matrix * np.sqrt(weights / weights.sum())[:, None], "r"))) > 1e-7
        if len(independent) <= len(names) or not independent.all():
            raise DataError(
                f"Column {names[independent.argmin() - 1][0]!r} is constant in these rows, or follows from the columns "
                "before it, so its effect cannot be told from theirs. Leave it out."
            )
        to_own_units = np.diag(1 / scales)
        to_own_units[0] -= centres / scales
        return cls(matrix, names, to_own_units)
