"""Chooses a family for each column of a table."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mixtab.choosing.evidence import Sample, evidence
from mixtab.choosing.provisional import Provisional
from mixtab.data.frames import locate_columns, name_words
from mixtab.data.labels import as_level
from mixtab.data.sources import Parsed, Source
from mixtab.data.table import distinct_rows, unweighted_rows
from mixtab.data.weights import read_weights
from mixtab.errors import DataError
from mixtab.families import Categorical, Family, Ordinal
from mixtab.families.advice import candidates, for_labels, handicap
from mixtab.families.supports import SUPPORTS
from mixtab.findings import examine, like_items
from mixtab.findings.typed import TypedColumn, TypedTable, listed

_MOST_ROWS = 3_000
_COLUMNS_AT_ONCE = 150  # behind one set of provisional clusters
_CLEARLY_BETTER = 3.0  # log units by which a family must beat a plainer one
_RATINGS = 0.04  # log units a row by which another family must beat the ordinal on a set of rating items
_NOT_ALIKE = 0.15  # log units a row: an item that loses more under its group's family is of another kind


@dataclass(frozen=True, eq=False)
class Choices:
    families: dict[str, Family]
    reasons: dict[str, str]
    skipped: dict[str, str]
    parsed: dict[str, Parsed]


def choose_families(frame: pd.DataFrame, exclude: Iterable[str], weights: str | None) -> Choices:
    if len(frame) == 0:
        raise DataError("The table has no rows. Check the file, and any filter applied to it.")
    left_out = locate_columns(frame, [*exclude, *filter(None, [weights])])
    row_weights = read_weights(Source(weights), left_out[weights]) if weights else np.ones(len(frame))
    skipped = {str(series.name): "excluded" for series in left_out.values()}
    skipped |= dict.fromkeys(filter(lambda name: not name, frame.columns), "no name")
    counted = row_weights > 0
    table = examine(frame if counted.all() else frame[counted], skipped, _as_counts(row_weights[counted]))
    if not table.columns:
        why = "; ".join(f"{name!r}: {reason}" for name, reason in list(table.skipped.items())[:8])
        raise DataError(f"No column can be clustered on ({why}). Check the separator and the header row.")
    for column in table.columns.values():
        if not column.family and (column.n_distinct <= 2 or (column.levels and column.order != "possible")):
            column.family = for_labels(len(column.levels) or 2, column.order == "certain")
            column.notes += [] if column.levels else ["two distinct values"]
    if undecided := [column for column in table.where() if not column.family]:
        _choose_by_evidence(table, undecided)
    families = {name: _with_findings(column) for name, column in table.columns.items()}
    labels = frame.attrs.get("variable_labels", {})  # as `mt.read` leaves them
    reasons = {
        name: "; ".join([f'"{labels[name]}"', *column.notes] if name in labels else column.notes)
        for name, column in table.columns.items()
    }
    return Choices(families, reasons, table.skipped, table.parsed if counted.all() else {})


def _as_counts(weights: np.ndarray) -> np.ndarray:
    """Weights that are not plainly counts say nothing of the sample's size."""
    return weights if (weights == np.round(weights)).all() and weights.min() <= 20 else weights / weights.mean()


def _with_findings(column: TypedColumn) -> Family:
    family, options = column.family, dict(column.options)
    assert family is not None
    if isinstance(family, Ordinal) and any(isinstance(level, str) for level in column.levels):
        options["levels"] = column.levels
    # A fit sets wild cells aside by itself, but only those that the family can read.
    wild = np.array(column.wild)
    is_bounded = family.kind == "label" or family.n_given or "censored" in options
    if unreadable := [
        as_level(value) for value in (wild if is_bounded else wild[~SUPPORTS[family.support].contains(wild)])
    ]:
        options["missing"] = (*options.get("missing", ()), *unreadable)
        column.notes.append(f"{listed(unreadable)} read as missing, being far beyond all other values")
    return family.with_options(**options)


def _choose_by_evidence(table: TypedTable, undecided: list[TypedColumn]) -> None:
    columns = table.where()
    places, firsts = distinct_rows([column.values for column in columns])
    has_values = np.any([~np.isnan(column.values[firsts]) for column in columns], axis=0)
    rows = firsts[unweighted_rows(np.bincount(places, table.weights) * has_values, _MOST_ROWS)]
    samples: dict[TypedColumn, Sample] = {}
    for start in range(0, len(undecided), _COLUMNS_AT_ONCE):
        judged = undecided[start : start + _COLUMNS_AT_ONCE]
        together = {*judged, *columns[: _COLUMNS_AT_ONCE - len(judged)]}
        used = [column for column in columns if column in together]
        provisional = Provisional.find([c.values[rows] for c in used], [bool(c.levels) for c in used])
        samples |= {c: _sample(c, rows, provisional.from_other_columns(used.index(c))) for c in judged}
    for group in like_items.find(undecided):
        for alone in _choose_together(group, samples) if len(group) > 1 else group:
            _choose_alone(alone, samples[alone])


def _sample(column: TypedColumn, rows: np.ndarray, log_shares: np.ndarray | None) -> Sample:
    values = column.values[rows]
    seen = ~np.isnan(values)
    if len(np.unique(values[seen])) >= 3:
        return Sample(values[seen], column.tally[0], None if log_shares is None else log_shares[seen])
    # The rows missed a column that is nearly always one value.
    distinct, counts = column.tally
    return Sample(
        np.repeat(distinct, np.ceil(counts * min(1, 10 * _MOST_ROWS / counts.sum())).astype(int)), distinct, None
    )


def _candidates(column: TypedColumn) -> list[Family]:
    if column.levels:
        return [Ordinal(), Categorical()]
    return candidates(column.values, name_words(column.name), column.options.get("censored", ()))


def _choose_alone(column: TypedColumn, sample: Sample) -> None:
    families = _candidates(column)
    scores = np.array(evidence(families, sample))
    chosen = _plainest(
        scores - len(sample.values) * np.array([handicap(family, column.n_distinct) for family in families])
    )
    column.family, verdict = families[chosen], []
    if rivals := [i for i in range(len(families)) if i != chosen]:
        rival = max(rivals, key=lambda i: scores[i])
        lead, other = scores[chosen] - scores[rival], families[rival].name
        verdict = [f"fits about as well as {other}"]
        if lead < -_CLEARLY_BETTER:
            verdict = [f"plainer than {other}, which leads by only {-lead / len(sample.values):.1g} log units a row"]
        elif _CLEARLY_BETTER <= lead < np.inf:
            verdict = [f"beats {other} by {lead:,.0f} log units"]
    column.notes = [*_span(column), *verdict, *column.notes] if not column.levels else [*column.notes, *verdict]


def _choose_together(items: list[TypedColumn], samples: dict[TypedColumn, Sample]) -> list[TypedColumn]:
    """Give like items the family that is best for them all, and return those that turn out not to be alike."""
    families = [f for f in _candidates(items[0]) if all(f in _candidates(item) for item in items) and not f.options]
    are_ratings = bool(items[0].levels) or min(item.tally[0][0] for item in items) != 0
    families = [family for family in families if family.kind == "label" or not are_ratings]
    scores = np.array([evidence(families, samples[item]) for item in items])
    sizes = np.array([len(samples[item].values) for item in items])
    handicaps = [
        _RATINGS if family.name == "categorical" else handicap(family, items[0].n_distinct) for family in families
    ]
    chosen = _plainest(scores.sum(0) - sizes.sum() * np.array(handicaps))
    unlike = []
    for item, own, size in zip(items, scores, sizes, strict=True):
        is_named_alike = any(like_items.are_named_alike(item, other) for other in items if other is not item)
        if own.max() - own[chosen] > _NOT_ALIKE * size and not is_named_alike:
            unlike.append(item)
        else:
            item.family = families[chosen]
            item.notes = [*_span(item), f"one of {len(items)} like items, which share a family", *item.notes]
    return unlike


def _plainest(scores: np.ndarray) -> int:
    return int(np.argmax(scores >= scores.max() - _CLEARLY_BETTER))


def _span(column: TypedColumn) -> list[str]:
    distinct = column.tally[0]
    whole = "whole " * bool((distinct == np.round(distinct)).all() and np.abs(distinct).max() < 2**53)
    return [] if column.levels else [f"{whole}numbers from {distinct[0]:,.6g} to {distinct[-1]:,.6g}"]
