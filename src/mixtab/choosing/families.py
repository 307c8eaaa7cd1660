"""Chooses a family for each column of a table."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mixtab.choosing.evidence import Sample, evidence
from mixtab.choosing.provisional import Provisional
from mixtab.choosing.totals import find_totals
from mixtab.data.encoding import Problems
from mixtab.data.frames import is_unnamed, locate_columns
from mixtab.data.kinds import classify
from mixtab.data.labels import find_levels
from mixtab.data.sources import Source
from mixtab.data.table import distinct_rows, unweighted_rows
from mixtab.data.weights import read_weights
from mixtab.errors import DataError
from mixtab.families import Family
from mixtab.families.advice import candidates, for_labels
from mixtab.limits import MAX_LEVELS

_MOST_ROWS = 3_000
_MOST_WITNESSES = 150  # columns behind the provisional clusters
_CLEARLY_BETTER = 3.0  # log units by which a family must beat a plainer one


@dataclass
class Choices:
    families: dict[str, Family] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def choose_families(frame: pd.DataFrame, exclude: Iterable[str], weights: str | None) -> Choices:
    if len(frame) == 0:
        raise DataError("The table has no rows. Check the file, and any filter applied to it.")
    left_out = locate_columns(frame, [*exclude, *filter(None, [weights])])
    row_weights = read_weights(Source(weights), left_out[weights]) if weights else np.ones(len(frame))
    choices = Choices(skipped={str(series.name): "excluded" for series in left_out.values()})
    choices.skipped |= dict.fromkeys(filter(lambda name: not name, frame.columns), "no name")
    values = _read_columns(frame, choices)
    if not values:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(choices.skipped.items())[:8])
        raise DataError(f"No column can be clustered on ({reasons}). Check the separator and the header row.")
    for name, parts in find_totals({n: v for n, v in values.items() if n not in choices.families}).items():
        choices.skipped[name] = f"the sum of {', '.join(parts)}, which it would count twice"
        del values[name]
    if undecided := [name for name in values if name not in choices.families]:
        _choose_by_evidence(values, undecided, row_weights, choices)
    choices.families = {name: choices.families[name] for name in values}
    return choices


def _read_columns(frame: pd.DataFrame, choices: Choices) -> dict[str, np.ndarray]:
    """The usable columns as numbers or codes. Labels get their family here."""
    values, problems = {}, Problems()
    found = locate_columns(frame, [name for name in frame.columns if name not in choices.skipped])
    if len(found) > 2 and sum(map(is_unnamed, found)) > len(found) / 2:
        raise DataError("Most columns have no name, so a title may be above the header. Read the file with mt.read.")
    for name, series in found.items():
        with problems.noted():
            kind = classify(series)
            if kind.kind == "skip":
                choices.skipped[name] = kind.reason
            elif kind.kind == "numbers":
                values[name] = Source(name).read(series)
            elif len(levels := find_levels(series)) > MAX_LEVELS:
                choices.skipped[name] = f"{len(levels):,} levels"
            else:
                values[name] = Source(name, levels).read(series)
                choices.families[name] = for_labels(len(levels), kind.kind == "ordered")
                choices.reasons[name] = kind.reason
    problems.raise_any()
    return values


def _choose_by_evidence(
    values: dict[str, np.ndarray], undecided: list[str], weights: np.ndarray, choices: Choices
) -> None:
    names = sorted(values, key=str.casefold)
    places, firsts = distinct_rows([values[name] for name in names])
    has_values = np.any([~np.isnan(column[firsts]) for column in values.values()], axis=0)
    rows = firsts[unweighted_rows(np.bincount(places, weights) * has_values, _MOST_ROWS)]
    for start in range(0, len(undecided), _MOST_WITNESSES):
        judged = undecided[start : start + _MOST_WITNESSES]
        witnesses = sorted({*judged, *names[: _MOST_WITNESSES - len(judged)]}, key=str.casefold)
        provisional = Provisional.find([values[n][rows] for n in witnesses], [n in choices.families for n in witnesses])
        for name in judged:
            everything, seen = values[name][~np.isnan(values[name])], ~np.isnan(values[name][rows])
            log_shares = provisional.from_other_columns(witnesses.index(name))
            sample = Sample(
                values[name][rows][seen], np.unique(everything), None if log_shares is None else log_shares[seen]
            )
            if len(np.unique(sample.values)) < 3:  # the sample missed a column that is nearly always one value
                sample = Sample(
                    everything[unweighted_rows(np.ones(len(everything)), 10 * _MOST_ROWS)], sample.levels, None
                )
            choices.families[name], choices.reasons[name] = _choose(candidates(everything), sample)


def _choose(families: list[Family], sample: Sample) -> tuple[Family, str]:
    scores = np.array(evidence(families, sample))
    chosen = int(np.argmax(scores > scores.max() - _CLEARLY_BETTER))
    rival = max((i for i in range(len(families)) if i != chosen), key=lambda i: scores[i])
    lead = scores[chosen] - scores[rival]
    verdict = f"beats {families[rival].name} by {lead:,.0f} log units"
    if lead < _CLEARLY_BETTER:
        verdict = f"fits about as well as {families[rival].name}"
    numbers = f"{'whole ' * sample.is_discrete}numbers from {sample.levels[0]:,.6g} to {sample.levels[-1]:,.6g}"
    return families[chosen], f"{numbers}; {verdict}"
