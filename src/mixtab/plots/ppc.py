"""Each column's observed values against those that the fitted model draws."""

from collections.abc import Iterable, Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mixtab.data.columns import Column
from mixtab.data.table import Table
from mixtab.model.simulation import replicate
from mixtab.plots.columns import choose
from mixtab.plots.histograms import histogram, level_shares
from mixtab.plots.page import ACCENT, ALERT, MUTED, Page, dot, styled
from mixtab.plots.rows import sample_rows
from mixtab.plots.text import BOLD, SIZE, number, shorten, shorten_all, widest
from mixtab.posterior.posterior import Posterior
from mixtab.results.fit import FitResult

_REPLICATES = 60
_VALUES = 250_000  # rows x columns in a replicate
_WIDTH, _HEIGHT = 2.9, 1.85
_SMALL = 7.5
_OBSERVED, _BAND = "#cfcdc8", ("#1f8fff", 0.38)


@styled
def plot_ppc(fit: FitResult, columns: Iterable[str] | None, top: int) -> Page:
    posterior, checks = fit.posterior, fit.check(advice=False)
    blocks = {c.name: [source.name for source in c.modelled] for c in posterior.model.encoding.columns}
    ranked = checks.columns["column"].unique().tolist()
    names, cut = choose(columns, top, ranked, blocks, "that fit worst")
    rows = sample_rows(posterior, int(np.clip(_VALUES // len(ranked), 500, 5_000)))
    found = {name: (column, tables) for name, column, tables in _with_replicates(posterior, rows.table, set(names))}
    flagged = checks.flagged_columns.set_index("column")

    across = min(len(names), 2 if len(names) == 4 else 3 if len(names) < 10 else 4)
    width = max(_WIDTH, 7.5 / across)
    height = _HEIGHT * (width / _WIDTH) ** 0.6
    verdict = f"{len(flagged)} of {len(ranked):,} flagged" if len(flagged) else "None is flagged"
    page = Page.headed(
        across * width,
        -(-len(names) // across) * height,
        f"Does the model reproduce each column? {verdict}",
        [
            "Shares of the rows, by value in the column's own units. Where the model fits, the grey bars end within",
            "the blue range. Zeros and far tails may have bars of their own.",
            "The worst fitting columns come first." * (columns is None),
            cut,
            rows.note,
        ],
        [
            (Patch(color=_OBSERVED), "Observed"),
            (dot(ACCENT, linestyle="-", markersize=4), "Replicated by the model"),
            (Patch(color=_BAND, linewidth=0), "90% of replicates"),
        ],
    )
    for place, (name, title) in enumerate(zip(names, shorten_all(names, width - 0.2, SIZE * BOLD), strict=True)):
        column, tables = found[name]
        left, above, indent = place % across * width, place // across * height, 0.42
        if column.levels:
            levels, shares = level_shares(tables, column.levels)
            levels = shorten_all(levels, 0.38 * width, _SMALL)
            indent = max(widest(levels, _SMALL) + 0.12, indent)
        axes = page.panel(left + indent, above + 0.42, width - indent - 0.22, height - 0.78)
        axes.tick_params(labelsize=_SMALL, length=2, pad=2)
        if column.levels:
            _draw_levels(axes, levels, shares)
            if len(levels) < len(column.levels):
                axes.set_xlabel(f"The commonest of {len(column.levels):,} levels", size=_SMALL, labelpad=1)
        else:
            _draw_numbers(axes, tables, column.family.kind == "count")
        remark, colour = column.family.name, MUTED
        if name in flagged.index:
            remark, colour = f"✗ {flagged.loc[name, 'statistic']}: not {remark}", ALERT
        x = -indent / (width - indent - 0.22)
        axes.set_title(title, x=x, pad=18, size=SIZE, weight="bold")
        remark = shorten(remark, width - 0.1, _SMALL)
        axes.text(x, 1 + 0.1 / (height - 0.78), remark, transform=axes.transAxes, size=_SMALL, color=colour)
    return page


def _with_replicates(posterior: Posterior, table: Table, names: set[str]) -> Iterator[tuple[str, Column, np.ndarray]]:
    """For each of these columns, the observed values and then each replicate's, in the rows where it was observed."""
    draws = np.arange(_REPLICATES) * len(posterior.draws.flat) // _REPLICATES
    values = {name: array[draws] for name, array in posterior.values.items()}
    drawn = replicate(posterior.model, values, table, posterior.data.table, posterior.rng(20))
    for column in posterior.model.encoding.columns:
        cells = column.cells(table.values[column.name]), column.cells(drawn[column.name])
        for source, observed, replicated in zip(column.modelled, *cells, strict=False):
            if source.name in names:
                yield source.name, column, np.vstack([observed, replicated])[:, ~np.isnan(observed)]


def _replicated(shares: np.ndarray) -> tuple[np.ndarray, ...]:
    return shares[1:].mean(0), *np.quantile(shares[1:], [0.05, 0.95], axis=0)


def _draw_levels(axes: Axes, levels: list[str], shares: np.ndarray) -> None:
    y, (mean, lower, upper) = np.arange(len(levels)), _replicated(shares)
    axes.barh(y, shares[0], 0.72, color=_OBSERVED)
    axes.hlines(y, lower, upper, [_BAND], linewidth=6)
    axes.plot(mean, y, "o", color=ACCENT, markersize=3, clip_on=False)
    axes.set_yticks(y, levels)
    axes.set(ylim=(len(levels) - 0.4, -0.6), xlim=(0, None))
    axes.xaxis.set(major_locator=MaxNLocator(4, steps=[1, 2, 5, 10]), major_formatter=FuncFormatter(_as_percent))


def _draw_numbers(axes: Axes, tables: np.ndarray, is_count: bool) -> None:
    found = histogram(tables, is_count)
    edges, (mean, lower, upper) = found.edges, _replicated(found.shares)
    centres, step, span = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0], edges[-1] - edges[0]
    axes.stairs(found.shares[0], edges, fill=True, color=_OBSERVED, linewidth=0, gid="observed")
    if is_count and step == 1:
        axes.vlines(edges[1:-1], 0, found.shares[0].max(), "white", linewidth=1.5)
    axes.stairs(upper, edges, baseline=lower, fill=True, color=_BAND, linewidth=0, gid="band")
    axes.plot(centres, mean, color=ACCENT, linewidth=1.1, marker="o" if is_count and step == 1 else "", markersize=2.5)

    spaced = MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=found.whole).tick_values(edges[0], edges[-1])
    ticks = {x: _tick(x, spaced[1] - spaced[0]) for x in spaced if edges[0] <= x <= edges[-1]}
    inches = 0.8 * axes.bbox.width / axes.figure.dpi / span  # for each unit, allowing for the bars set apart
    room = widest(ticks.values(), _SMALL) + 0.04
    ticks = dict(list(ticks.items())[:: int(np.ceil(room / (inches * (spaced[1] - spaced[0]))))])
    gap = 0.07 * span + step / 2
    places = {"zero": edges[0] - gap, "below": edges[0] - gap, "above": edges[-1] + gap}
    # A tail is worth a bar if it holds an observed value, or a visible share of the replicated ones.
    apart = {name: shares for name, shares in found.apart.items() if shares[0] > 0 or shares.mean() > 0.004}
    places["zero"] -= 2.5 * gap * ("below" in apart)
    for name, shares in apart.items():
        x, (mean, lower, upper) = places[name], _replicated(shares)
        bars = [shares[0], upper - lower]
        axes.bar(x, bars, min(step, span / 14), bottom=np.append(0, lower), color=[_OBSERVED, _BAND], gid=name)
        axes.plot(x, mean, "o", color=ACCENT, markersize=3, clip_on=False)
        ticks = {at: text for at, text in ticks.items() if abs(at - x) * inches > room / 2 + 0.15}
        ticks[x] = {"zero": "0", "below": "less", "above": "more"}[name]
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_ylim(0, None)
    axes.yaxis.set(major_locator=MaxNLocator(4, steps=[1, 2, 5, 10]), major_formatter=FuncFormatter(_as_percent))


def _tick(value: float, step: float) -> str:
    for unit, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if 0 < abs(value) < 1e13 and step >= 5 * unit / (1 if suffix == "k" else 50):
            return f"{value / unit:,g}{suffix}".replace("-", "−")
    text = number(value, step)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def _as_percent(share: float, _: int) -> str:
    return f"{100 * share:g}%"
