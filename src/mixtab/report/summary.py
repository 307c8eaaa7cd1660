"""The first screen, for a reader who is no statistician: who is in each cluster, how many, how sure, how they did."""

from collections import Counter
from collections.abc import Iterator
from itertools import batched
from typing import Any

import pandas as pd

from mixtab.display.blocks import Entry, Number, Paragraph, TextTable
from mixtab.display.wording import amount, counted, percent, short
from mixtab.overview.fits import descriptions, swatches
from mixtab.report.contents import Contents

_TRAITS = 3
_OUTCOMES_BESIDE = 3  # further ones have a table of their own
_MOST_LEVELS = 12


def verdicts(contents: Contents) -> Iterator[Paragraph]:
    fit, sweep = contents.fit, contents.sweep
    if not fit.diagnostics.converged:
        yield Paragraph("The computation did not reach a stable answer, so every figure is provisional.", "warning")
    if sweep is None or len(sweep) == 1:
        return
    tried, k = f"numbers from {min(sweep)} to {max(sweep)}", counted(fit.k, "cluster")
    chose = f"{'The analyst' if sweep.chosen_k else 'mixtab'} chose {k} among {tried}"
    if sweep.best_k != sweep.choice.k:
        yield Paragraph(f"{chose}; mixtab suggested {sweep.choice.k}.")
    elif sweep.settled:
        yield Paragraph(f"{chose}, and the table supports that number.", "good")
    else:
        yield Paragraph(
            f"{chose}, but the table does not settle the number of clusters. Read them as one useful way to divide "
            "the rows.",
            "warning",
        )
    if sweep.choice.continuum:
        cut = ", so the clusters are stretches of a continuum" * (fit.k > 1)
        yield Paragraph(f"The rows differ by degrees, with no gaps between them{cut}.")


def clusters(contents: Contents) -> TextTable:
    fit, found = contents.fit, contents.fit.classification()
    lines = outcome_lines(contents)
    n_lines = Counter(line[0].column for line in lines)
    beside = ([line for line in lines if n_lines[line[0].column] == 1] or lines)[:_OUTCOMES_BESIDE]
    rows: list[list[Entry]] = [
        [swatch, _share(share), Number(count, f"{count:,.0f}"), traits, _share(sure)]
        for swatch, share, count, traits, sure in zip(
            swatches(fit),
            fit.shares,
            found.counts,
            descriptions(fit, _TRAITS),
            found.average_posterior_probability,
            strict=True,
        )
    ]
    for line in beside:
        for row, cell in zip(rows, line, strict=True):
            row.append(_outcome(cell, cell.mean))
    if beside:
        total = Number(found.counts.sum(), f"{found.counts.sum():,.0f}")
        rows.append(["All rows", _share(1), total, "", "", *(_outcome(line[0], line[0].overall) for line in beside)])
    header = [
        "Cluster",
        "Share",
        "Units" if "unit" in fit.roles.values() else "Rows",
        "Who is in it (vs all rows)",
        "How sure",
        *(_name(line[0]) for line in beside),
    ]
    return TextTable(header, rows, [1, 2, *range(4, len(header))], fit.k if beside else None)


def outcomes(contents: Contents) -> TextTable:
    """Each outcome by cluster, with its interval beneath."""
    rows: list[list[Entry]] = [
        [_name(line[0]), *map(_with_interval, line), _outcome(line[0], line[0].overall)]
        for line in outcome_lines(contents)
    ]
    return TextTable(["Outcome", *swatches(contents.fit), "All rows"], rows, range(1, contents.fit.k + 2))


def outcome_ranges(contents: Contents) -> TextTable:
    """The same with one number in each cell, and an index against all rows."""
    rows: list[list[Entry]] = [
        [
            _name(cell),
            swatch,
            *(_outcome(cell, value) for value in (cell.mean, cell.lower, cell.upper, cell.overall)),
            index(cell.mean, cell.overall, min(each.mean for each in line)),
        ]
        for line in outcome_lines(contents)
        for cell, swatch in zip(line, swatches(contents.fit), strict=True)
    ]
    return TextTable(["Outcome", "Cluster", "Average", "From", "To", "All rows", "Index"], rows, range(2, 7))


def outcome_lines(contents: Contents) -> list[tuple[Any, ...]]:
    """For each figure to report, a row of `describe` for each cluster. Of two levels, the second says it all."""
    if contents.outcomes is None:
        return []
    lines: list[tuple[Any, ...]] = []
    for _, rows in contents.outcomes.groupby("column", sort=False):
        levels = list(batched(rows.itertuples(), contents.fit.k))
        commonest = pd.Series([level[0].overall for level in levels]).nlargest(_MOST_LEVELS).index.sort_values()
        lines += levels[1:] if len(levels) == 2 else [levels[position] for position in commonest]
    return lines


def index(value: float, overall: float, lowest: float) -> Entry:
    """100 is the whole table's figure. A ratio means nothing where the figures differ in sign."""
    return Number(ratio := 100 * value / overall, f"{ratio:,.0f}") if overall > 0 and lowest >= 0 else "–"


def _share(share: float) -> Number:
    return Number(share, percent(share))


def _name(cell: Any) -> str:
    return f"{short(cell.column)} = {short(cell.level)}" if cell.level else short(cell.column)


def _outcome(cell: Any, value: float) -> Number:
    return _share(value) if pd.isna(cell.spread) else Number(value, amount(value, cell.spread))


def _with_interval(cell: Any) -> list[str]:
    mean, lower, upper = (_outcome(cell, value).text for value in (cell.mean, cell.lower, cell.upper))
    return [mean, f"({lower} to {upper})"]
