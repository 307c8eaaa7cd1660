"""An entry of the schema: how its cells are learnt from the fitted table, and read from any."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mixtab.data.frames import cite
from mixtab.data.labels import is_among
from mixtab.data.sources import Parsed, Source, Unknown, in_order
from mixtab.errors import DataError, Problems
from mixtab.families import Family
from mixtab.families.supports import SUPPORTS, family_that_fits

type Found = Mapping[str, pd.Series]


@dataclass(frozen=True)
class Column:
    """An entry of the schema, with the columns of the table that it reads."""

    name: str
    key: str  # the name as PyMC, xarray and netCDF can take it
    family: Family
    sources: tuple[Source | int, ...]

    @property
    def levels(self) -> tuple:
        return getattr(self.sources[0], "levels", ())

    @property
    def modelled(self) -> tuple[Source, ...]:
        """The sources whose values the family describes."""
        return tuple(s for s in self.sources[: len(self.sources) - self.family.n_given] if isinstance(s, Source))

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.family.feature_names(self.levels)

    def cells(self, values: np.ndarray) -> list[np.ndarray]:
        """The values, of any leading shape, split by source."""
        return list(np.moveaxis(values, -1, 0)) if self.family.is_vector else [values]

    def is_skipped(self, found: Found, n_rows: int) -> np.ndarray:
        """The rows in which `missing_when=` makes the cell missing."""
        gate, *answers = self.family.options.get("missing_when", (None,))
        return is_among(found[gate], answers) if gate in found else np.zeros(n_rows, bool)

    def read_cells(self, found: Found, n_rows: int, unknown: Unknown) -> np.ndarray:
        """(row, source), whether or not the family can take them."""
        problems, skipped = Problems(), self.is_skipped(found, n_rows)
        cells = np.full((len(self.sources), n_rows), np.nan)
        for cell, source in zip(cells, self.sources, strict=True):
            if isinstance(source, int):
                cell[:] = source
            elif (series := found.get(source.name)) is not None:
                with problems.noted():
                    asked = ~skipped if skipped.any() else slice(None)
                    cell[asked] = source.read(series.iloc[asked] if skipped.any() else series, unknown)
        problems.raise_any()
        return cells.T

    def read(self, found: Found, n_rows: int, unknown: Unknown) -> np.ndarray:
        cells, problems = self.read_cells(found, n_rows, unknown), Problems()
        for cell, source in zip(cells.T, self.sources, strict=True):
            if isinstance(source, Source) and source.name in found:
                with problems.noted():
                    self._keep_to_support(source, cell, found[source.name])
        problems.raise_any()
        if not self.family.is_vector:
            return cells[:, 0]
        values, is_inferred = np.ascontiguousarray(cells), bool(self.modelled[0].span)
        if is_inferred and self.family.n_given:  # more successes than any fitted row had
            values[:, 0] = np.minimum(values[:, 0], values[:, -1])
        if not is_inferred and (objection := self.family.objection_to_rows(values)) and objection[0].any():
            series = next(found[source.name] for source in self.modelled if source.name in found)
            raise DataError(f"Column {series.name!r} has {cite(series, objection[0])}, but {objection[1]}.")
        values[np.isnan(cells[:, : len(self.modelled)]).all(1)] = np.nan
        return values

    def _keep_to_support(self, source: Source, cell: np.ndarray, series: pd.Series) -> None:
        """Refuse what the family cannot take. If nobody declared it, read a plausible value as the nearest it can."""
        support = SUPPORTS[self.family.support]
        outside = ~np.isnan(cell) & ~support.contains(cell)
        if source.span and outside.any():
            (lowest, highest), reach = source.span, np.ptp(source.span)
            plausible = outside & (cell >= min(lowest, 0) - reach) & ((cell <= 1 + reach) | (support.kind == "count"))
            # The formulas for counts hold between whole numbers too.
            top = (1 + highest) / 2 if self.family.support == "unit" else np.inf
            bottom = lowest / 2 if self.family.support in ("positive", "unit") else 0
            cell[plausible] = np.clip(cell[plausible], bottom, top)
            outside &= ~plausible
        if outside.any():
            instead = f"use {family_that_fits(cell, self.family.kind)!r}"
            raise DataError(
                f"Column {source.name!r} has {cite(series, outside)}, but {self.family.name} takes "
                f"{support.description}. Correct it, list it in missing=, or "
                f"{instead + ' for each column' * (len(self.modelled) > 1)}."
            )

    def as_inferred(self, values: np.ndarray) -> "Column":
        """The column, ready for new values that are plausible beside these fitted ones."""
        sources = list(self.sources)
        for i, (source, cell) in enumerate(zip(self.modelled, self.cells(values), strict=False)):
            if source.levels and not self.family.is_derived:
                has_order = self.family.is_ordered or len(source.levels) == 2 or source.levels[0] == 0
                sources[i] = replace(source, between_levels="nearest" if has_order else "missing")
            elif not source.levels and len(seen := cell[~np.isnan(cell)]):
                is_whole = bool((seen == np.round(seen)).all())
                sources[i] = replace(source, span=(float(seen.min()), float(seen.max())), is_whole=is_whole)
        return replace(self, sources=tuple(sources))


def learn_column(name: str, key: str, family: Family, found: Found, parsed: Mapping[str, Parsed]) -> Column:
    """From the rows that `missing_when=` leaves."""
    column = Column(name, key, family, ())
    names = family.sources(name)
    skipped = column.is_skipped(found, len(found[str(names[0])]))
    sources: list[Source | int] = []
    for source in names:
        if isinstance(source, int):
            sources.append(source)
        else:
            learnt = _learn_source(source, found[source][~skipped] if skipped.any() else found[source], family)
            sources.append(replace(learnt, decimal=parsed[source].decimal) if source in parsed else learnt)
    return replace(column, sources=tuple(sources))


def _learn_source(name: str, series: pd.Series, family: Family) -> Source:
    missing = () if family.is_derived else family.options.get("missing", ())
    if family.kind != "label":
        return Source.of_numbers(name, series, missing, family.options.get("censored", ()))
    if "levels" in family.options:
        return Source(name, family.options["levels"], missing=missing)
    source = Source.of_labels(name, series, missing)
    order = in_order(series, source.levels) if family.is_ordered else None
    try:
        levels = family.levels_from(order or source.levels, order is not None)
    except DataError as error:
        raise DataError(f"Column {name!r} is declared {family.name}, but {error}.") from None
    if objection := family.objection_to_levels(levels):
        codes = pd.Series(source.read(series))
        rarest = cite(series, (codes == codes.value_counts().idxmin()).to_numpy()) if codes.count() else "no values"
        raise DataError(f"Column {name!r}, declared {family.name} and with {rarest}, {objection}.")
    return replace(source, levels=levels)
