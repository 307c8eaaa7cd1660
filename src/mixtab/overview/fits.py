"""A fit's clusters, whether to trust them, and what to try next."""

from collections.abc import Iterator

from mixtab.display.blocks import Block, Entry, Paragraph, Swatch, TextTable
from mixtab.display.checks import checks_verdict
from mixtab.display.wording import counted, listed, percent, short
from mixtab.overview.dependence import dependence_sentence
from mixtab.overview.traits import traits
from mixtab.results.fit import FitResult

_MOST_CLUSTERS = 15
_MOST_MESSAGES = 4
_CLEAR, _BLURRED = 0.8, 0.6  # the customary marks for relative entropy


def fit_blocks(fit: FitResult) -> Iterator[Block]:
    if not fit.has_rows:
        yield Paragraph(f"Fit: {counted(fit.k, 'cluster')}, saved without its rows", "title")
        rows: list[tuple[Entry, ...]] = list(zip(swatches(fit), map(percent, fit.shares), strict=True))
        yield TextTable(["Cluster", "Share"], rows, numeric=[1])
        yield Paragraph('Next: .predict(df), .predict_proba(df), .to_sql("table")', "hint")
        return
    yield Paragraph(f"Fit: {headline(fit)}", "title")
    yield from fit_findings(fit)
    yield Paragraph(f"Next: {', '.join(_next_calls(fit))}", "hint")


def fit_findings(fit: FitResult) -> Iterator[Block]:
    yield from clusters_table(fit, 3 if fit.k <= 6 else 2, _MOST_CLUSTERS)
    yield from trust(fit, _MOST_MESSAGES)
    if "checks" in fit.computed:  # running them would make a display slow
        yield checks_verdict(fit.check(advice=False))
    if sentence := dependence_sentence(fit):
        yield Paragraph(sentence)
    if fit.posterior.totals:
        yield Paragraph(f"Checks and figures use a sample of {counted(len(fit.frame), 'row')}.")
    if roles := fit.roles:
        yield Paragraph(f"Also used: {listed([f'{short(name, 30)} ({role})' for name, role in roles.items()])}.")


def headline(fit: FitResult) -> str:
    encoding = fit.posterior.model.encoding
    data, totals = fit.posterior.data, fit.posterior.totals
    rows = counted(totals.n_rows if totals else len(fit.frame), "row")
    if encoding.unit and not totals:
        rows += f" of {counted(len(data.distinct.first_rows), 'unit')}"
    if encoding.weights:
        rows += f" (total weight {fit.n_observations:,.0f})" if data.weights_are == "counts" else " (weighted)"
    columns = counted(len(fit.clustered_columns), "column")
    return f"{counted(fit.k, 'cluster')} in {rows} and {columns}"


def swatches(fit: FitResult) -> list[Swatch]:
    return [Swatch(short(name), colour) for name, colour in zip(fit.clusters, fit.colours, strict=True)]


def descriptions(fit: FitResult, n_traits: int) -> list[list[str]]:
    """For each cluster, a few phrases on what sets it apart."""
    nothing = "the whole table" if fit.k == 1 else "no column stands out"
    return [
        ["empty"] if name in fit.diagnostics.empty else found or [nothing]
        for name, found in zip(fit.clusters, traits(fit, n_traits), strict=True)
    ]


def clusters_table(fit: FitResult, n_traits: int, most: int | None = None) -> Iterator[Block]:
    described = descriptions(fit, n_traits)
    rows: list[tuple[Entry, ...]] = list(zip(swatches(fit), map(percent, fit.shares), described, strict=True))
    yield TextTable(["Cluster", "Share", "What sets it apart (this cluster vs all rows)"], rows[:most], numeric=[1])
    if most and fit.k > most:
        yield Paragraph(f"… and {fit.k - most} more, with {percent(fit.shares.iloc[most:].sum())} of the rows.", "hint")


def trust(fit: FitResult, most: int | None = None) -> Iterator[Block]:
    diagnostics = fit.diagnostics
    yield Paragraph(f"{diagnostics.verdict}.", "good" if diagnostics.converged else "warning")
    yield from (Paragraph(message, "warning") for message in diagnostics.messages[:most])
    if most and len(diagnostics.messages) > most:
        yield Paragraph(f"… and {len(diagnostics.messages) - most:,} more in .diagnostics.messages.", "hint")
    if fit.k > 1:
        yield _separation(fit)


def _separation(fit: FitResult) -> Paragraph:
    found = fit.classification()
    sure = (found.average_posterior_probability * found.counts).sum() / found.counts.sum()
    how = "are well separated" if found.entropy >= _CLEAR else "overlap somewhat"
    return Paragraph(
        f"The clusters {'overlap heavily' if found.entropy < _BLURRED else how}: a row is on average "
        f"{percent(sure)} sure of its cluster (entropy {found.entropy:.2f}).",
        "good" if found.entropy >= _CLEAR else "warning",
    )


def _next_calls(fit: FitResult) -> list[str]:
    calls = [".check()", ".plot_profiles()", ".predict_proba()"] if fit.k > 1 else [".check()", ".profiles()"]
    calls += [".coefficients()"] * (fit.k > 1 and "covariate" in fit.roles.values())
    calls += [".plot_dependence()"] * fit.posterior.model.has_dependence
    calls += ['.rename({0: "a name"})'] * (fit.k > 1 and fit.clusters.tolist() == list(range(fit.k)))
    return [*calls, '.report("report.html")']
