"""The tables that only the report has."""

from collections.abc import Iterator
from itertools import batched, islice
from typing import Any

from mixtab.display.blocks import Block, Entry, Paragraph, TextTable
from mixtab.display.schemas import schema_table
from mixtab.display.wording import counted, figure, percent, short
from mixtab.overview.fits import column_roles, swatches
from mixtab.overview.traits import contrasts, in_units, subject
from mixtab.results.fit import FitResult

_MOST_ROWS = 500


def profiles(fit: FitResult) -> Iterator[Block]:
    found = contrasts(fit)
    ranks = {name: rank for rank, name in enumerate(fit.importance().index)}
    found = found.sort_values("column", key=lambda names: names.map(ranks), kind="stable")
    rows = [
        [subject(row[0]), *(in_units(cell, cell.mean) for cell in row), in_units(row[0], row[0].overall)]
        for row in islice(batched(found.itertuples(), fit.k), _MOST_ROWS)
    ]
    yield TextTable(["Column", *swatches(fit), "All rows"], rows, range(1, fit.k + 2))
    if (hidden := len(found) // fit.k - len(rows)) > 0:
        yield Paragraph(f"… and {counted(hidden, 'more line')}, for columns that matter less.", "hint")


def certainty(fit: FitResult) -> TextTable:
    found = fit.classification()
    rows: list[list[Entry]] = [
        [swatch, f"{count:,.0f}", percent(sure)]
        for swatch, count, sure in zip(swatches(fit), found.counts, found.average_posterior_probability, strict=True)
    ]
    return TextTable(["Cluster", "Rows placed in it", "Expected to belong there"], rows, [1, 2])


def odds_ratios(fit: FitResult) -> TextTable:
    # Each term has a row for every cluster but the first, and the intercept comes first.
    terms = list(batched(fit.coefficients().itertuples(), fit.k - 1))[1:]
    rows: list[list[Entry]] = [[_term(term[0]), *map(_odds_ratio, term)] for term in terms]
    return TextTable(["Covariate", *swatches(fit)[1:]], rows, range(1, fit.k))


def reference_levels(fit: FitResult) -> list[str]:
    covariates = fit.posterior.space.encoding.covariates
    return [f"{short(source.name)} = {short(source.levels[0])}" for source in covariates if source.levels]


def schema(fit: FitResult) -> Iterator[Block]:
    frame = fit.schema.to_frame()
    for name, role in column_roles(fit).items():
        frame.loc[name] = [role, "not clustered on"]
    return schema_table(frame, 4 * _MOST_ROWS)


def method(fit: FitResult) -> TextTable:
    chains, draws, _ = fit.posterior.draws.points.shape
    methods = {
        "nuts": f"NUTS, which samples the Bayesian posterior: {counted(chains, 'chain')} of {counted(draws, 'draw')}",
        "advi": f"ADVI, which approximates the Bayesian posterior: {counted(draws, 'draw')}",
        "em": "EM, which finds the most likely values and gives no intervals",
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
