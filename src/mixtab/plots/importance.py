"""Which columns tell the clusters apart."""

from mixtab.plots.columns import choose
from mixtab.plots.page import ACCENT, MUTED, Page, bare, styled
from mixtab.plots.text import percent, shorten_all, widest
from mixtab.results.fit import FitResult


@styled
def plot_importance(fit: FitResult, top: int) -> Page:
    importance = fit.importance()
    names, cut = choose(None, top, importance.index.tolist(), {}, "that say most")
    values, labels = importance[names].to_numpy(), shorten_all(names, 3.2)
    left, height = widest(labels) + 0.15, 0.25 * len(names)
    page = Page.headed(
        left + 6,
        height,
        "Which columns tell the clusters apart" if fit.k > 1 else "With one cluster, there is nothing to tell apart",
        ["The share of the uncertainty about a row's cluster that each column alone removes.", cut],
    )
    axes = bare(page.panel(left, 0, 6, height))
    bars = axes.barh(range(len(names)), values, 0.68, color=ACCENT)
    axes.bar_label(bars, [percent(value) for value in values], padding=4, color=MUTED)
    axes.set_yticks(range(len(names)), labels)
    axes.spines["left"].set_visible(True)
    axes.set(xlim=(0, max(values.max(), 0.1) * 1.1), ylim=(len(names) - 0.5, -0.5))
    return page
