"""The comparison of a sweep's fits, and how far it settles the number of clusters."""

from collections.abc import Iterator
from typing import Any

from mixtab.display.blocks import Block, Entry, Number, Paragraph, TextTable
from mixtab.display.wording import figure, percent, short
from mixtab.overview.fits import fit_findings, headline
from mixtab.results.sweep import SweepResult


def sweep_blocks(sweep: SweepResult) -> Iterator[Block]:
    yield from sweep_findings(sweep)
    fits = ".best" if sweep.settled else "sweep[k] for any K, .plot_flow()"
    yield Paragraph(f'Next: {fits}, .plot(), .table, .report("report.html")', "hint")


def sweep_findings(sweep: SweepResult) -> Iterator[Block]:
    yield Paragraph(f"Sweep: {outcome(sweep)}", "title")
    yield Paragraph(sweep.reason, "good" if sweep.settled else "warning")
    yield comparison(sweep)
    yield from (Paragraph(f"K={k} failed: {short(why, 300)}", "warning") for k, why in sweep.failures.items())
    yield Paragraph(f"K={sweep.best_k}, {standing(sweep)}: {headline(sweep.best)}", "title")
    yield from fit_findings(sweep.best)


def outcome(sweep: SweepResult) -> str:
    if sweep.chosen_k:
        return f"the analyst chose K={sweep.chosen_k}"
    if sweep.settled and len(sweep) > 1:
        return f"{sweep.criterion.upper()} chooses K={sweep.best_k}"
    return f"the number of clusters {'is not settled' if len(sweep) > 1 else 'was not compared'}"


def standing(sweep: SweepResult) -> str:
    """Why `best_k` is the one shown."""
    if sweep.chosen_k:
        return "chosen by the analyst"
    return "the only one fitted" if len(sweep) == 1 else "chosen" if sweep.settled else "suggested"


def comparison(sweep: SweepResult) -> TextTable:
    table, criterion = sweep.table, sweep.criterion
    if f"elpd_{criterion}" in table:
        scores = {f"elpd_{criterion}": f"{criterion.upper()} (elpd)", "elpd_diff": "vs best", "dse": "± SE"}
    else:
        scores = {"log_likelihood": "Log-likelihood", criterion: criterion.upper()}
    scores["icl"] = "ICL"
    rows: list[list[Entry]] = [
        [
            Number(row.Index, str(row.Index)),
            *(Number(value := getattr(row, field), figure(value, "z,.1f")) for field in scores),
            Number(row.entropy, figure(row.entropy, ".2f")) if row.Index > 1 else "–",
            Number(row.smallest_share, percent(row.smallest_share)),
            ", ".join(_remarks(sweep, row)),
        ]
        for row in table.itertuples()
    ]
    header = ["K", *scores.values(), "Entropy", "Smallest", "Note"]
    marked = table.index.get_loc(sweep.best_k) if sweep.settled or sweep.chosen_k else None
    return TextTable(header, rows, range(len(header) - 1), marked)


def _remarks(sweep: SweepResult, row: Any) -> Iterator[str]:
    if row.Index in sweep.failures:
        yield "failed"
        return
    if row.Index == sweep.best_k:
        yield standing(sweep)
    elif row.Index == sweep.choice.k:
        yield "suggested by mixtab"
    if row.spare_clusters:
        yield "empty or twin clusters"
    if not row.converged:
        yield "did not converge"
