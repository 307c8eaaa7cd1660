"""The dependence between columns that the clusters do not explain."""

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from mixtab.inference.options import require_whole
from mixtab.plots.page import ALERT, FAINT, INK, Page, bare, dot, message_page, styled
from mixtab.plots.text import cut_note, shorten_all, widest
from mixtab.results.fit import FitResult

_COLOURS = LinearSegmentedColormap.from_list("dependence", [FAINT, "#f6c9a0", "#e57a52", ALERT])
_LEAST_SCALE = 0.3


@styled
def plot_pairs(fit: FitResult, top: int) -> Page:
    top, pairs = require_whole("top", top, 2), fit.check(advice=False).pairs
    if pairs.empty:
        return message_page("No pairs to check", "Dependence takes two columns, and this fit has one.")
    ranked = pd.unique(pairs[["first", "second"]].to_numpy().ravel())  # each by its worst pair
    names = pd.Index(ranked[:top])
    shown = pairs[pairs["first"].isin(names) & pairs["second"].isin(names)]
    places = np.sort([names.get_indexer(shown[side]) for side in ("first", "second")], axis=0)
    x, y, n = places[0], places[1] - 1, len(names) - 1  # the lower triangle, without its empty row and column
    misfit = np.full((n, n), np.nan)
    misfit[y, x] = shown["misfit"]
    flagged, n_flagged = shown["flagged"].to_numpy(), int(pairs["flagged"].sum())

    side = n * float(np.clip(6 / n, 0.17, 0.7))
    size = 9 if n < 30 else 8
    labels = shorten_all(names, 2.4, size)
    left = max(widest(labels[1:], size), 0.71 * widest(labels[:1], size)) + 0.15
    below, width = 0.71 * widest(labels[:-1], size) + 0.25, max(left + side + 1.1, 7)
    verdict = f"{n_flagged:,} of {len(pairs):,} pairs flagged" if n_flagged else "no pair is flagged"
    page = Page.headed(
        width,
        max(side, 1.8) + below,
        f"Dependence left within clusters: {verdict}",
        [
            "Darker pairs move together within a cluster more than the model allows for, which",
            "may call for more clusters, or for given=; fit.improve() tries that."
            if n_flagged
            else "is to be expected here and there by chance.",
            cut_note(len(names), len(ranked), "that have most"),
        ],
        [(dot(INK, markersize=4), "Flagged: more than chance explains")] * bool(n_flagged),
    )
    axes = bare(page.panel(left, 0, side, side))
    # What chance can produce stays pale, or a model that fits would look alarming.
    chance = shown["misfit"].to_numpy()[~flagged].max(initial=0)
    limit = max(shown["misfit"].max(), min(3 * chance, 1), _LEAST_SCALE)
    edges = np.arange(n + 1) - 0.5
    cells = axes.pcolormesh(edges, edges, misfit, cmap=_COLOURS, vmin=0, vmax=limit, edgecolor="white", linewidth=0.6)
    if numbered := n <= 12:
        for across, down, value in zip(x, y, shown["misfit"], strict=True):
            axes.text(
                across, down, f"{value:.2f}", ha="center", va="center", color="w" if value > 0.75 * limit else INK
            )
    axes.scatter(x[flagged] + 0.33 * numbered, y[flagged] - 0.33 * numbered, 9, INK, gid="flagged")
    axes.set_xticks(range(n), labels[:-1], rotation=45, ha="right", va="top", rotation_mode="anchor", size=size)
    axes.set_yticks(range(n), labels[1:], size=size)
    axes.set(xlim=(-0.5, n - 0.5), ylim=(n - 0.5, -0.5))
    scale = page.panel(left + side + 0.25, 0, 0.13, float(np.clip(side, 1.8, 3)))
    page.colorbar(cells, scale, label="Excess correlation")
    scale.spines[:].set_visible(False)
    return page
