"""The comparison of a sweep's fits, and how far it settles the number of clusters."""

from collections.abc import Iterator
from typing import Any

from mixtab.display.blocks import Block, Entry, Number, Paragraph, TextTable
from mixtab.display.wording import figure, listed, percent, short
from mixtab.overview.fits import fit_findings, headline
from mixtab.results.sweep import SweepResult


def sweep_blocks(sweep: SweepResult) -> Iterator[Block]:
    yield from sweep_findings(sweep)
    calls = [".best", ".plot()", ".plot_flow()", *[".choose(k)"] * (len(sweep) > 1), ".table", '.report("report.html")']
    yield Paragraph(f"Next: {', '.join(calls)}", "hint")


def sweep_findings(sweep: SweepResult) -> Iterator[Block]:
    yield Paragraph(f"Sweep: {outcome(sweep)}", "title")
    yield Paragraph(sweep.reason, "good" if sweep.settled else "warning")
    yield comparison(sweep)
    yield from (Paragraph(note, "hint") for note in footnotes(sweep))
    yield from (Paragraph(f"K={k} failed: {short(why, 300)}", "warning") for k, why in sweep.failures.items())
    yield Paragraph(f"K={sweep.best_k}, {standing(sweep)}: {headline(sweep.best)}", "title")
    yield from fit_findings(sweep.best)


def outcome(sweep: SweepResult) -> str:
    """In a clause that never presents an unsettled number as the truth."""
    k = sweep.best_k
    if sweep.chosen_k:
        return f"the analyst chose K={k}" + f"; mixtab suggests K={sweep.choice.k}" * (k != sweep.choice.k)
    if len(sweep) == 1:
        return f"the number of clusters was not compared, as only K={k} was fitted"
    if sweep.choice.continuum:
        return "the rows form a continuum" + f"; K={k} cuts it into segments" * (k > 1)
    if not sweep.settled:
        return f"the number of clusters is not settled; K={k} is suggested"
    return f"{sweep.criterion.upper() if k == sweep.predictive_k else 'mixtab'} chooses K={k}"


def footnotes(sweep: SweepResult) -> list[str]:
    """What a reader of the criterion must know."""
    name, notes = sweep.criterion.upper(), []
    if sweep.predictive_k != sweep.choice.k and f"K={sweep.predictive_k}" not in sweep.choice_reason:
        why = ", but it also rewards clusters that mend misfit" * (sweep.predictive_k > sweep.choice.k)
        notes.append(f"{name} alone would take K={sweep.predictive_k}{why}.")
    if sweep.criterion == "waic" and (ks := _where_not(sweep, "waic_reliable")):
        notes.append(f"WAIC is unreliable at K={listed(ks, 9)}, as single rows sway the fit; compare LOO in the table.")
    if ks := quick_fits(sweep):
        notes.append(f"K={listed(ks, 9)} had a quick fit, by ADVI.")
    return notes


def quick_fits(sweep: SweepResult) -> list[int]:
    """Those that were approximated while another was sampled."""
    methods = {k: sweep[k].method for k in sweep}
    return [k for k, method in methods.items() if method == "advi"] if "nuts" in methods.values() else []


def faults(sweep: SweepResult, k: int) -> list[str]:
    """Why this fit is no candidate. A quick fit is not expected to converge."""
    found = {
        "empty or twin clusters": sweep.table.loc[k, "spare_clusters"] > 0,
        "not identified": k in _where_not(sweep, "identified"),
        "did not converge": k in _where_not(sweep, "converged") and k not in quick_fits(sweep),
    }
    return [fault for fault, applies in found.items() if applies]


def _where_not(sweep: SweepResult, flag: str) -> list[int]:
    """Files of the first release lack some flags."""
    table = sweep.table
    return [k for k in sweep if flag in table and not table.loc[k, flag]]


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
    marked = table.index.get_loc(sweep.best_k) if len(sweep) > 1 else None
    return TextTable(header, rows, range(len(header) - 1), marked)


def _remarks(sweep: SweepResult, row: Any) -> Iterator[str]:
    if row.Index in sweep.failures:
        yield "failed"
        return
    if row.Index == sweep.best_k:
        yield standing(sweep)
    elif row.Index == sweep.choice.k:
        yield "suggested by mixtab"
    if row.Index == sweep.predictive_k != sweep.choice.k:
        yield f"{sweep.criterion.upper()} alone"
    yield from faults(sweep, row.Index)
    if row.Index in quick_fits(sweep):
        yield "quick fit"
