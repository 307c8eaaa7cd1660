"""The dependence that the model has within clusters."""

from typing import Any

import numpy as np

from mixtab.inference.options import require_whole
from mixtab.overview.dependence import Link, links
from mixtab.plots.page import ACCENT, FAINT, GREY, MUTED, Page, dot, message_page, styled
from mixtab.plots.text import cluster_names, number, shorten_all, widest
from mixtab.results.fit import FitResult

_WIDTH, _FIGURES = 4.8, 1.25


@styled
def plot_dependence(fit: FitResult, top: int) -> Page:
    top, found = require_whole("top", top, 1), links(fit)
    if not found:
        return message_page("No dependence in the model", "Within a cluster, it takes the columns to be independent.")
    shown = found[:top]
    names = list(dict.fromkeys(name for link in shown for name in (link.column, link.term)))
    short = dict(zip(names, shorten_all(names, 2.3), strict=True))
    labels = [f"{short[link.column]}  {'↔' if link.is_correlation else '←'}  {short[link.term]}" for link in shown]
    by_cluster = any(link.figures.shape[1] > 1 for link in shown)
    left, height = widest(labels) + 0.15, len(shown) * (max(0.08 * fit.k, 0.26) if by_cluster else 0.26)
    key = [(dot(ACCENT), "All clusters")] * any(link.figures.shape[1] == 1 for link in shown)
    key += [(dot(colour), name) for colour, name in zip(fit.colours, cluster_names(fit), strict=True)]
    page = Page.headed(
        left + _WIDTH + _FIGURES,
        height + 0.6,
        "How columns depend on each other within a cluster",
        [
            "A ← B is how far A moves when B is a standard deviation higher, or has that level: in A's standard",
            "deviations for measurements, and on the log or log-odds scale for counts, amounts and labels.",
            "A ↔ B is a correlation." * any(link.is_correlation for link in shown),
            "Lines are 90% intervals." * any(np.isfinite(link.figures[1]).any() for link in shown),
            f"Showing the {top:,} strongest of {len(found):,}." * (len(found) > top),
        ],
        key if by_cluster else (),
    )
    axes = page.panel(left, 0.2, _WIDTH, height)
    axes.axvline(0, color=GREY, linewidth=0.8)
    beside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "ha": "right", "color": MUTED}
    edge = 1 + _FIGURES / _WIDTH
    axes.text(edge, -0.6, "For one unit", va="bottom", weight="bold", **beside)
    for y, link in enumerate(shown):
        mean, lower, upper = link.standardised
        colours = fit.colours if len(mean) > 1 else [ACCENT]
        places = y + (np.arange(len(mean)) - (len(mean) - 1) / 2) * 0.7 / len(mean)
        axes.axhspan(y - 0.5, y + 0.5, color=FAINT, linewidth=0, zorder=0, visible=y % 2 == 0)
        if np.isfinite(lower).all():
            axes.hlines(places, lower, upper, colours, linewidth=1.3)
        axes.scatter(mean, places, 24, colours, zorder=3, gid="slopes")
        axes.text(edge, y, _in_own_units(link), va="center", size=8.5, **beside)
    reach = 1.1 * max(np.nanmax(np.abs(link.standardised)) for link in shown) or 1
    axes.set_yticks(range(len(shown)), labels)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set(xlim=(-reach, reach), ylim=(len(shown) - 0.5, -0.5), xlabel="← falls with it          rises with it →")
    return page


def _in_own_units(link: Link) -> str:
    means = link.figures[0]
    return " to ".join(number(end, abs(end) / 10) for end in np.unique([means.min(), means.max()]))
