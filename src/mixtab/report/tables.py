"""The tables that only the report and the workbook have."""

from collections.abc import Iterator
from itertools import batched
from typing import Any

from mixtab.analysis.stability import stability as resample_clusters
from mixtab.display.blocks import Block, Entry, Number, Paragraph, TextTable
from mixtab.display.schemas import schema_table
from mixtab.display.wording import amount, counted, figure, listed, short
from mixtab.overview.dependence import links
from mixtab.overview.fits import swatches
from mixtab.overview.traits import contrasts, in_units, subject
from mixtab.posterior.ratings import points_by_item, rating_scales
from mixtab.progress import Progress
from mixtab.report.contents import is_quick_to_refit
from mixtab.report.summary import index
from mixtab.results.fit import FitResult
from mixtab.threads import one_blas_thread

_MOST_ROWS = 500
_RESAMPLES = 20


def profiles(fit: FitResult, most: int = _MOST_ROWS, levels: bool = False) -> Iterator[Block]:
    """With `levels`, only those of the rating scales' items."""
    lines = _profile_lines(fit, levels)
    if levels:
        items = points_by_item(fit.posterior.model.encoding.columns)
        lines = [line for line in lines if line[0].column in items]
    rows: list[list[Entry]] = [
        [subject(line[0]), *(_in_units(cell, cell.mean) for cell in line), _in_units(line[0], line[0].overall)]
        for line in lines[:most]
    ]
    yield TextTable(["Column", *swatches(fit), "All rows"], rows, range(1, fit.k + 2))
    if len(lines) > most:
        yield Paragraph(f"… and {counted(len(lines) - most, 'more line')}, for columns that matter less.", "hint")


def indices(fit: FitResult) -> TextTable:
    rows: list[list[Entry]] = [
        [subject(line[0]), *(index(cell.mean, cell.overall, min(each.mean for each in line)) for cell in line)]
        for line in _profile_lines(fit)
    ]
    return TextTable(["Column", *swatches(fit)], rows, range(1, fit.k + 1))


def _profile_lines(fit: FitResult, levels: bool = False) -> list[tuple[Any, ...]]:
    """For each column or level, a row of `contrasts` for each cluster. The most separating columns come first."""
    ranks = {name: rank for rank, name in enumerate(fit.importance().index)}
    found = contrasts(fit, levels).sort_values("column", key=lambda names: names.map(ranks), kind="stable")
    return list(batched(found.itertuples(), fit.k))


def _in_units(cell: Any, value: float) -> Number:
    return Number(value, in_units(cell, value))


def parameters(fit: FitResult, most: int = _MOST_ROWS) -> Iterator[Block]:
    table = fit.summary()
    titles = {"mean": "Estimate", "lower": "5%", "upper": "95%", "r_hat": "R-hat", "ess_bulk": "ESS"}
    fields = [field for field in titles if table[field].notna().any()]
    forms = {"r_hat": ".3f", "ess_bulk": ",.0f"}

    def number(field: str, value: float) -> Number:
        return Number(value, figure(value, forms[field]) if field in forms else amount(value, abs(value) / 100))

    rows: list[list[Entry]] = [
        [*(short(row[name]) for name in table.columns[:4]), *(number(field, row[field]) for field in fields)]
        for row in table[:most].to_dict("records")
    ]
    header = ["Column", "Parameter", "Level", "Cluster", *map(titles.__getitem__, fields)]
    yield TextTable(header, rows, range(4, len(header)))
    if len(table) > most:
        yield Paragraph(f"… and {counted(len(table) - most, 'more parameter')}, in fit.summary().", "hint")


def scales(fit: FitResult) -> list[str]:
    """A sentence on each rating scale."""
    sentences = []
    for scale in rating_scales(fit.posterior.model.encoding.columns):
        first, *_, last = scale.points.items()
        ends = [f"{points:g}" + f" ({short(level)})" * (not scale.is_numbered) for level, points in (first, last)]
        sentences.append(f"{listed([item.name for item in scale.items], 3)} are averaged from {' to '.join(ends)}.")
    return sentences


def dependence(fit: FitResult, most: int = _MOST_ROWS) -> Iterator[Block]:
    found, rows = links(fit), list[list[Entry]]()
    for link in found[:most]:
        clusters: list[Entry] = [*swatches(fit)] if link.figures.shape[1] > 1 else ["all"]
        how = "correlates with" if link.is_correlation else f"{link.direction} with"
        for cluster, figures, size in zip(clusters, link.figures.T, link.standardised[0], strict=True):
            numbers = [Number(value, amount(value, abs(figures[0]) / 10)) for value in figures]
            rows.append([short(link.column), how, short(link.term), cluster, *numbers, Number(size, f"{size:z.2f}")])
    yield TextTable(["Column", "", "Given", "Cluster", "For one unit", "5%", "95%", "Standardised"], rows, range(4, 8))
    if len(found) > most:
        yield Paragraph(f"… and {counted(len(found) - most, 'weaker link')}.", "hint")


def stability(fit: FitResult) -> Iterator[Block]:
    """As `fit.stability()` last gave it. Otherwise it is worked out only where a few refits are quick."""
    found = fit.computed.get("stability")
    if found is None and not is_quick_to_refit(fit):
        yield Paragraph("Stability under resampling was not measured; call fit.stability() before the report.", "hint")
        return
    if found is None:
        with one_blas_thread():
            found = fit.once("stability", lambda: resample_clusters(fit.posterior, _RESAMPLES, 0.9, Progress()))
    yield Paragraph(
        "Stability is how far a cluster's rows stay together when the model is fitted again to resampled rows "
        "(Jaccard's index). Above 0.75 is stable, and under 0.6 is not to be relied on.",
        "hint",
    )
    rows: list[list[Entry]] = [
        [swatch, *(Number(value, figure(value, ".2f")) for value in figures)]
        for swatch, figures in zip(swatches(fit), found[["jaccard", "lower", "upper"]].to_numpy(), strict=True)
    ]
    yield TextTable(["Cluster", "Stability", "From", "To"], rows, [1, 2, 3])


def has_odds_ratios(fit: FitResult) -> bool:
    return fit.k > 1 and "covariate" in fit.roles.values()


def odds_ratios(fit: FitResult) -> TextTable:
    # Each term has a row for every cluster but the first, and the intercept comes first.
    terms = list(batched(fit.coefficients().itertuples(), fit.k - 1))[1:]
    rows: list[list[Entry]] = [[_term(term[0]), *map(_odds_ratio, term)] for term in terms]
    return TextTable(["Covariate", *swatches(fit)[1:]], rows, range(1, fit.k))


def reference_levels(fit: FitResult) -> list[str]:
    covariates = fit.posterior.model.encoding.covariates
    return [f"{short(source.name)} = {short(source.levels[0])}" for source in covariates if source.levels]


def schema(fit: FitResult) -> Iterator[Block]:
    frame = fit.schema.to_frame()
    for name, role in fit.roles.items():
        frame.loc[name] = [role, "not clustered on"]
    return schema_table(frame, 4 * _MOST_ROWS)


def method(fit: FitResult) -> TextTable:
    chains, draws, _ = fit.posterior.draws.points.shape
    methods = {
        "nuts": f"NUTS, which samples the Bayesian posterior: {counted(chains, 'chain')} of {counted(draws, 'draw')}",
        "advi": f"ADVI, which approximates the Bayesian posterior: {counted(draws, 'draw')}",
        "em": "EM, which finds the most likely values, with intervals from their standard errors",
    }
    rows = [["Method", methods[fit.method]], ["Seed", str(fit.seed)], ["Parameters", f"{fit.n_parameters:,}"]]
    return TextTable(["Setting", "Value"], rows)


def _term(row: Any) -> str:
    return f"{short(row.covariate)} = {short(row.level)}" if row.level else f"{short(row.covariate)}, one unit more"


def _odds_ratio(row: Any) -> list[str]:
    # A covariate in small units, such as dollars, has a ratio whose telling digits come late.
    form = ".3g" if abs(row.mean) > 0.02 else ".7g"
    ratio, lower, upper = (figure(x, form) for x in (row.odds_ratio, row.odds_ratio_lower, row.odds_ratio_upper))
    return [ratio] if lower == "–" else [ratio, f"({lower} to {upper})"]
