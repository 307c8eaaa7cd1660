"""The posterior predictive checks that failed, with the advice for each."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

from mixtab.display.blocks import Block, Paragraph, TextTable
from mixtab.display.wording import counted, percent, short

if TYPE_CHECKING:
    import pandas as pd

# What an excess of each statistic looks like, and a lack.
_SYMPTOMS = {
    "zeros": ("more zeros", "fewer zeros"),
    "spread": ("more values far from the middle", "fewer values far from the middle"),
    "skew": ("more values in the lower half", "fewer values in the lower half"),
    "lower tail": ("more very low values", "fewer very low values"),
    "upper tail": ("more very high values", "fewer very high values"),
}


class CheckTables(Protocol):
    """The tests, a row each, and those of them that are flagged."""

    @property
    def columns(self) -> "pd.DataFrame": ...
    @property
    def pairs(self) -> "pd.DataFrame": ...
    @property
    def flagged_columns(self) -> "pd.DataFrame": ...
    @property
    def flagged_pairs(self) -> "pd.DataFrame": ...


def checks_blocks(checks: CheckTables) -> Iterator[Block]:
    yield checks_verdict(checks)
    yield from flagged_tables(checks, 8)
    if checks.flagged_columns["suggestion"].any() or checks.flagged_pairs["suggestion"].any():
        yield Paragraph("These mends were tried together, and help; fit.improve() gives the schema with them.", "hint")
    yield Paragraph("Every test is in .columns and .pairs; fit.plot_ppc() and fit.plot_pairs() draw them.", "hint")


def checks_verdict(checks: CheckTables) -> Paragraph:
    n_columns, n_pairs = len(checks.flagged_columns), len(checks.flagged_pairs)
    columns, pairs = counted(checks.columns["column"].nunique(), "column"), counted(len(checks.pairs), "pair")
    if not n_columns + n_pairs:
        return Paragraph(f"The checks find no misfit in {columns} and {pairs}.", "good")
    return Paragraph(
        f"The checks flag {n_columns:,} of {columns} as poorly described, and {n_pairs:,} of {pairs} as still "
        "related within clusters.",
        "warning",
    )


def flagged_tables(checks: CheckTables, most: int) -> Iterator[Block]:
    columns, pairs = checks.flagged_columns, checks.flagged_pairs
    for header, cells, found, noun in (
        (["Column", "Family", "What the data show (vs the model)"], _column_row, columns, "column"),
        (["Column", "Related to", "Strength"], _pair_row, pairs, "pair"),
    ):
        total, advised = len(found), bool(found["suggestion"][:most].any())
        if total:
            lines = [cells(row) + [row.suggestion or "–"] * advised for row in found[:most].itertuples()]
            yield TextTable(header + ["Try"] * advised, lines, numeric=[2] * (noun == "pair"))
        if total > most:
            yield Paragraph(f"… and {counted(total - most, f'more flagged {noun}')}.", "hint")


def _column_row(row: Any) -> list[str]:
    return [short(row.column), row.family, _symptom(row)]


def _pair_row(row: Any) -> list[str]:
    return [short(row.first), short(row.second), f"{row.misfit:.2f}"]


def _symptom(row: Any) -> str:
    if row.statistic in _SYMPTOMS:
        symptom = _SYMPTOMS[row.statistic][row.observed < row.replicated]
        return f"{symptom} ({percent(row.observed)} vs {percent(row.replicated)})"
    return f"{'another' if row.statistic == 'shape' else 'other'} {row.statistic} ({percent(row.misfit)} of rows)"
