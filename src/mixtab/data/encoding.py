"""The encoding of a table, fixed when fitting and used again for new rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.columns import Column, learn_column
from mixtab.data.derived import derive, spell_out
from mixtab.data.frames import locate_columns, show
from mixtab.data.kinds import classify
from mixtab.data.outliers import Fences, find_fences
from mixtab.data.sources import Parsed, Source, Unknown, wholly_missing
from mixtab.data.table import Table
from mixtab.data.units import one_for_each_unit, read_units
from mixtab.data.weights import WeightsAre, kind_of_weights, read_weights, scale_weights
from mixtab.errors import DataError, Problems, SchemaError
from mixtab.families import Answer, Family
from mixtab.families.supports import SUPPORTS

_RESERVED = ("row", "chain", "draw", "cluster", "sample", "covariate")  # names of dimensions


@dataclass(frozen=True)
class Roles:
    """The columns that a fit uses without clustering on them, by name."""

    covariates: tuple[str, ...] = ()
    weights: str | None = None
    labels: str | None = None
    unit: str | None = None
    weights_are: WeightsAre | None = None
    strata: str | None = None
    psu: str | None = None

    @property
    def names(self) -> list[str]:
        return [*self.covariates, *filter(None, (self.weights, self.labels, self.unit))]


@dataclass(frozen=True)
class Encoding:
    columns: tuple[Column, ...]
    covariates: tuple[Source, ...] = ()
    weights: Source | None = None
    labels: Source | None = None
    given: tuple[Source, ...] = ()  # columns outside the schema that some family depends on
    unit: str | None = None
    weights_are: WeightsAre = "counts"
    fences: Mapping[str, Fences] = field(default_factory=dict)  # for the table's columns that had wild cells

    @classmethod
    def learn(
        cls,
        schema: Mapping[str, Family],
        frame: pd.DataFrame,
        roles: Roles,
        inferred: Collection[str] = (),
        parsed: Mapping[str, Parsed] | None = None,
    ) -> tuple["Encoding", Table]:
        """The encoding of a table to fit, and the table in it. One error names all that is wrong.

        `inferred` names the entries whose families nobody declared, and `parsed` has columns that were read already.
        """
        if len(frame) == 0:
            raise DataError("The table has no rows. Check the file, and any filter applied to it.")
        _require_single_roles(schema, roles.names)
        modelled = {s for name, family in schema.items() for s in family.sources(name)[: -family.n_given or None]}
        given = list(dict.fromkeys(name for family in schema.values() for name in family.given if name not in modelled))
        parsed, problems = parsed or {}, Problems()
        found = {name: column.series for name, column in parsed.items()}
        found |= locate_columns(frame, [n for n in (*_needed(schema), *given, *roles.names) if n not in found])
        found |= derive(schema, found)
        if roles.weights and inferred:
            found |= _without_weightless(schema, inferred, found, roles.weights)
        columns, inputs, known = [], {}, None
        for (name, family), key in zip(schema.items(), _keys(schema), strict=True):
            with problems.noted():
                columns.append(learn_column(name, key, family, found, parsed))
        for name in {*roles.covariates, *given}:
            with problems.noted():
                inputs[name] = describe_source(name, found[name], parsed[name].missing if name in parsed else ())
        if roles.labels:
            with problems.noted():
                known = Source.of_labels(roles.labels, found[roles.labels])
        encoding = cls(
            tuple(columns),
            tuple(inputs[name] for name in roles.covariates if name in inputs),
            Source.of_numbers(roles.weights, found[roles.weights]) if roles.weights else None,
            known,
            tuple(inputs[name] for name in given if name in inputs),
            roles.unit,
        )
        table = encoding._read(found, len(frame), "undeclared", problems, fitting=True)
        if roles.weights:
            kind = kind_of_weights(roles.weights, table.weights, roles.weights_are)
            weights = scale_weights(table.weights, kind, table.starts_unit & (table.observed | bool(roles.unit)))
            encoding, table = replace(encoding, weights_are=kind), replace(table, weights=weights)
        encoding = replace(encoding, fences=encoding.find_fences(table))
        table = encoding.set_aside_wild(table)
        columns = [c.as_inferred(table.values[c.name]) if c.name in inferred else c for c in columns]
        return replace(encoding, columns=tuple(columns)), table

    @cached_property
    def families(self) -> dict[str, Family]:
        return {column.name: column.family for column in self.columns}

    @property
    def is_inferred(self) -> bool:
        """Whether any family was chosen for the user."""
        return any(source.span or source.between_levels for column in self.columns for source in column.modelled)

    @cached_property
    def table_columns(self) -> list[str]:
        """The names of the user's columns that a new row needs."""
        return list(dict.fromkeys([*_needed(self.families), *self.inputs]))

    def locate(self, frame: pd.DataFrame, absent: Unknown = "error") -> dict[str, pd.Series]:
        """The column for each source and input, with the derived ones worked out."""
        try:
            found = locate_columns(frame, self.table_columns, allow_absent=absent == "missing")
        except DataError as error:
            mend = ' To classify from the columns given, pass absent="missing".' * (" has no column " in str(error))
            raise DataError(f"{error}{mend}") from None
        if not found:
            locate_columns(frame, self.table_columns)  # with none of the columns, this is the wrong table
        return found | derive(self.families, found)

    def read(self, frame: pd.DataFrame, unknown: Unknown = "error", absent: Unknown = "error") -> Table:
        """New rows. They need no weights, labels or units."""
        for option, value in (("unknown", unknown), ("absent", absent)):
            if value not in ("error", "missing"):
                raise SchemaError(f"{option}={value!r} must be 'error' or 'missing'.")
        found = self.locate(frame, absent)
        optional = [name for name in (self.labels.name if self.labels else None, self.unit) if name]
        found |= locate_columns(frame, optional, allow_absent=True)
        return self.set_aside_wild(self._read(found, len(frame), unknown, Problems(), fitting=False))

    def _read(self, found: dict, n_rows: int, unknown: Unknown, problems: Problems, fitting: bool) -> Table:
        values, inputs, units = {}, {}, None
        weights, labels = np.ones(n_rows), np.full(n_rows, np.nan)
        for column in self.columns:
            with problems.noted():
                values[column.name] = column.read(found, n_rows, unknown)
                for source, cell in zip(column.modelled, column.cells(values[column.name]), strict=False):
                    if fitting and np.isnan(cell).all():
                        raise wholly_missing(source.name)
        for name, source in self.inputs.items():
            with problems.noted():
                inputs[name] = source.read(found[name], unknown) if name in found else np.full(n_rows, np.nan)
                if fitting:
                    _require_variation(found[name], inputs[name])
        if self.weights and fitting:
            with problems.noted():
                weights = read_weights(self.weights, found[self.weights.name])
        if self.labels and self.labels.name in found:
            with problems.noted():
                labels = self.labels.read(found[self.labels.name], unknown)
        problems.raise_any()
        if self.unit in found:
            units = read_units(found[self.unit])
            if self.weights and fitting:
                one_for_each_unit(units, weights, found[self.weights.name])
            if self.labels and self.labels.name in found:
                labels = one_for_each_unit(units, labels, found[self.labels.name])
            inputs |= {s.name: one_for_each_unit(units, inputs[s.name], found.get(s.name)) for s in self.covariates}
        return Table(values, weights, labels, inputs, units=units)

    def cells(self, table: Table) -> dict[str, Any]:
        """The values of each column that is clustered or conditioned on, as views, under the table's own names."""
        clustered = (zip(c.modelled, c.cells(table.values[c.name]), strict=False) for c in self.columns)
        return {source.name: cell for cells in clustered for source, cell in cells} | table.inputs

    @cached_property
    def _supports(self) -> dict[str, str]:
        """Of the columns that can have wild cells. Labels cannot, nor can successes out of a number of trials."""
        free = [c for c in self.columns if not c.levels and not c.family.n_given]
        supports = {source.name: c.family.support for c in free for source in c.modelled}
        return supports | {name: "real" for name, source in self.inputs.items() if not source.levels}

    def find_fences(self, table: Table) -> dict[str, Fences]:
        cells = self.cells(table)
        weights = table.weights if self.weights_are == "counts" else 1.0 * (table.weights > 0)
        found = {
            name: find_fences(cells[name], weights, support in ("positive", "non-negative"))
            for name, support in self._supports.items()
        }
        return {name: fences for name, fences in found.items() if fences}

    def set_aside_wild(self, table: Table) -> Table:
        """Move the wild cells of a table that was just read out of their columns."""
        cells, wild = self.cells(table), {}
        for name, fences in self.fences.items():
            beyond = fences.excludes(cells[name], zero_is_usual=self._supports[name] == "non-negative")
            wild[name] = np.where(beyond, cells[name], np.nan)
            cells[name][beyond] = np.nan
        return replace(table, wild=wild)

    def with_wild(self, table: Table) -> Table:
        """The table as the user has it, with its wild cells in their columns."""
        if not table.wild:
            return table
        whole = table.take(np.arange(len(table)))
        cells = self.cells(whole)
        for name, wild in table.wild.items():
            np.copyto(cells[name], wild, where=~np.isnan(wild))
        return replace(whole, wild={})

    @cached_property
    def inputs(self) -> dict[str, Source]:
        """The columns that are conditioned on."""
        return {source.name: source for source in (*self.covariates, *self.given)}

    @cached_property
    def terms(self) -> list[tuple[str, str]]:
        """The covariate and level of each column of the design. A covariate's first level is its reference."""
        return [(source.name, str(level)) for source in self.covariates for level in source.levels[1:] or [""]]

    @property
    def levels(self) -> dict[str, tuple]:
        """Those of each column that is read as labels, whatever its role."""
        sources = (
            *(source for column in self.columns for source in column.modelled),
            *self.inputs.values(),
            self.labels,
        )
        return {source.name: source.levels for source in sources if source and source.levels}

    @property
    def known_clusters(self) -> tuple:
        return self.labels.levels if self.labels else ()

    def write(self, table: Table, *, drawn: bool = False) -> pd.DataFrame:
        """The table's columns and covariates under their own names and labels. `drawn` rows are made possible ones."""
        written: dict[str, Any] = {}
        table = self.with_wild(table)
        for column in self.columns:
            for source, cell in zip(column.sources, column.cells(table.values[column.name]), strict=True):
                if isinstance(source, Source) and (source.name not in written or source in column.modelled):
                    cell = source.possible(cell) if drawn else cell
                    is_whole = column.family.kind == "count" or (drawn and source.is_whole)
                    whole = is_whole and bool((np.abs(cell) < 2**53).all())
                    written[source.name] = cell.astype(np.int64) if whole else source.write(cell)
        for name, source in self.inputs.items():
            written.setdefault(name, source.write(table.inputs[name]))
        if self.unit and table.units is not None:
            written[self.unit] = table.units
        frame = pd.DataFrame(written)
        for column in self.columns:
            if (
                skipped := column.is_skipped(
                    dict(frame.items()) if "missing_when" in column.family.options else {}, len(frame)
                )
            ).any():
                frame = frame.assign(**{source.name: frame[source.name].mask(skipped) for source in column.modelled})
        if any(family.is_derived for family in self.families.values()):
            return pd.DataFrame(spell_out(self.families, dict(frame.items())))
        return frame


def describe_source(name: str, series: pd.Series, missing: tuple = ()) -> Source:
    """Numbers or labels, for a column that has no family. Only numbers have `missing` codes."""
    is_number = pd.api.types.is_numeric_dtype(series.dtype) and not pd.api.types.is_bool_dtype(series.dtype)
    kind = None if is_number or missing else classify(series)
    if kind is None or kind.kind == "numbers":
        return Source.of_numbers(name, series, missing)
    if kind.kind == "skip":
        raise DataError(f"Column {name!r} cannot be used ({kind.reason}). Leave it out, or turn it into numbers.")
    return Source.of_labels(name, series)


def _needed(schema: Mapping[str, Family]) -> list[str]:
    """The user's columns that the families read."""
    names = [s for n, f in schema.items() for s in (f.table_columns(n) if f.is_derived else f.sources(n))]
    gates = [family.options["missing_when"][0] for family in schema.values() if "missing_when" in family.options]
    return [name for name in names if isinstance(name, str)] + [gate for gate in gates if gate not in schema]


def _without_weightless(
    schema: Mapping[str, Family], inferred: Collection[str], found: Mapping[str, pd.Series], weights: str
) -> dict[str, pd.Series]:
    """Rows of weight 0 had no say in an inferred family, so their values that it cannot take are missing."""
    weightless, kept = read_weights(Source.of_numbers(weights, found[weights]), found[weights]) == 0, {}
    for name in inferred if weightless.any() else ():
        family = schema[name]
        for source in () if family.is_derived else family.table_columns(name):
            series = found[source]
            usable = series.isin(series[~weightless].unique()).to_numpy()
            if family.kind != "label" and not family.is_vector:
                with suppress(DataError):
                    usable = usable | SUPPORTS[family.support].contains(Source(source).read(series))
            kept[source] = series.mask(weightless & ~usable)
    return kept


def _require_variation(series: pd.Series, values: np.ndarray) -> None:
    if not (seen := ~np.isnan(values)).any():
        raise wholly_missing(str(series.name))
    if np.ptp(values[seen]) == 0:
        value = show(series.iloc[seen.argmax()])
        raise DataError(f"Column {series.name!r} is {value} in every row, so nothing can depend on it. Leave it out.")


def _require_single_roles(schema: Mapping[str, Family], extras: list[str]) -> None:
    lists = {family.options["column"] for family in schema.values() if isinstance(family, Answer)}
    names = [c for name, family in schema.items() if not isinstance(family, Answer) for c in family.table_columns(name)]
    uses = Counter([*names, *lists, *extras])
    if twice := [name for name, count in uses.items() if count > 1]:
        raise SchemaError(
            f"{twice} would be used twice. A column is clustered on once, or is a covariate, the weights, the "
            "labels or the unit; take it out of the schema with schema.drop(...), or out of its block's columns=."
        )


def _keys(names: Any) -> list[str]:
    keys: dict[str, None] = dict.fromkeys(_RESERVED)
    for name in names:
        key = re.sub(r"[/\x00-\x1f\x7f]|::", "_", unicodedata.normalize("NFC", name))
        key = re.sub(r"^(?![0-9A-Za-z\x80-\U0010ffff])", "column_", key).encode()[:200].decode(errors="ignore").rstrip()
        while key in keys:
            key += "_"
        keys[key] = None
    return list(keys)[len(_RESERVED) :]
