"""The criteria against the number of clusters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter

from mixtab.choosing.clusters import PREDICTIVE, paired_differences
from mixtab.plots.choice import chosen_k, failure_note, verdict
from mixtab.plots.page import ACCENT, GREY, MUTED, Key, Page, dot, styled
from mixtab.results.sweep import SweepResult

_STYLES = {
    "waic": (ACCENT, "o"),
    "loo": ("#c9772b", "s"),
    "bic": ("#3b3b3b", "D"),
    "icl": ("#8f6bb3", "^"),
    "aic": ("#4f8f7b", "v"),
    "sabic": ("#4f8f7b", "v"),
}
_CHOSEN = "#e3f0dc"
_HEIGHT = 3.3


@dataclass(frozen=True, eq=False)
class _Panel:
    title: str
    unit: str
    curves: dict[str, pd.DataFrame]  # by criterion: `gap` from its best and `error`, indexed by K


@styled
def plot_criteria(sweep: SweepResult) -> Page:
    table, panels = sweep.table, _panels(sweep)
    doubtful = table.index[table["n_parameters"].notna() & (~table["converged"] | (table["spare_clusters"] > 0))]
    names = dict.fromkeys(name for panel in panels for name in panel.curves)
    key: Key = [
        *((dot(_STYLES[name][0], marker=_STYLES[name][1], linestyle="-"), name.upper()) for name in names),
        *[(Patch(color=_CHOSEN), "Chosen")] * (chosen_k(sweep) is not None),
        *[(dot(MUTED, markerfacecolor="white"), "Unconverged, or with spare clusters")] * (len(doubtful) > 0),
    ]
    width = max(11.4 / max(len(panels), 1.5), 0.24 * len(table) + 0.9)
    notes = [
        f"{sweep.choice.rule}." if sweep.choice.settled else "",
        "More clusters may only be absorbing misfit." * (not sweep.choice.settled and len(sweep) > 1),
        "Bars are two paired standard errors of the difference from the best." * ("waic" in names),
        "ICL is BIC with a penalty for clusters that overlap.",
        failure_note(sweep),
    ]
    page = Page.headed(width * len(panels), _HEIGHT + 0.8, verdict(sweep), notes, key)
    for place, panel in enumerate(panels):
        axes = page.panel(place * width + 0.8, 0.25, width - 0.95, _HEIGHT)
        _draw_curves(axes, panel, doubtful)
        ks = next(iter(panel.curves.values())).index
        axes.set_xticks(ks, [f"{k}\nfailed" if k in sweep.failures else str(k) for k in ks])
        axes.set_xlim(ks[0] - 0.5, ks[-1] + 0.5)
        if (chosen := chosen_k(sweep)) is not None:
            axes.axvspan(chosen - 0.35, chosen + 0.35, color=_CHOSEN, linewidth=0, zorder=0, gid="chosen")
    return page


def _panels(sweep: SweepResult) -> list[_Panel]:
    table = sweep.table
    names = dict.fromkeys(["bic", "icl", *[sweep.criterion] * (sweep.criterion not in PREDICTIVE)])
    curves = {name: pd.DataFrame({"gap": table[name] - table[name].min(), "error": np.nan}) for name in names}
    panels = [_Panel("Penalised fit: lower is better", "Distance above the lowest", curves)]
    if table["elpd_waic"].notna().any():
        paired = {name: paired_differences(sweep.posteriors, name).reindex(table.index) for name in PREDICTIVE}
        curves = {name: pd.DataFrame({"gap": p["elpd_diff"], "error": 2 * p["dse"]}) for name, p in paired.items()}
        panels.insert(
            0 if sweep.criterion in PREDICTIVE else 1,
            _Panel("Prediction: higher is better", "Difference in ELPD from the best", curves),
        )
    # The first steps are often so large that they hide those on which the choice turns.
    first, gaps = panels[0], panels[0].curves[sweep.criterion]["gap"].abs()
    start = min((gaps <= 0.12 * gaps.max()).idxmax(), sweep.best_k)
    if start > min(sweep) and gaps.loc[start:].count() > 1:
        close = {name: curve.loc[start:] for name, curve in first.curves.items()}
        panels.insert(1, _Panel(f"Close up, from K={start}", first.unit, close))
    return panels


def _draw_curves(axes: Axes, panel: _Panel, doubtful: pd.Index) -> None:
    axes.axhline(0, color=GREY, linewidth=0.8)
    for place, (name, curve) in enumerate(panel.curves.items()):
        (colour, marker), gap, hollow = _STYLES[name], curve["gap"].to_numpy(), curve.index.isin(doubtful)
        x = curve.index.to_numpy() + 0.14 * (place - (len(panel.curves) - 1) / 2)  # or one curve would hide another
        axes.vlines(x, gap - curve["error"], gap + curve["error"], colour, linewidth=1.2, gid=f"{name} errors")
        axes.plot(x, gap, color=colour, marker=marker, markersize=5, linewidth=1.3, gid=name)
        axes.plot(x[hollow], gap[hollow], marker, color=colour, markersize=5, markerfacecolor="white")
    axes.set_title(panel.title, weight="bold")
    axes.set(xlabel="Number of clusters, K", ylabel=panel.unit)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{round(y, 6) + 0:,.10g}".replace("-", "−")))
    axes.grid(axis="y")
