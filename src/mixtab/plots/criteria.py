"""The criteria against the number of clusters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter

from mixtab.choosing.clusters import PREDICTIVE, paired_differences
from mixtab.overview.sweeps import faults, footnotes, standing
from mixtab.plots.page import ACCENT, GREY, MUTED, Key, Page, dot, styled
from mixtab.plots.text import failure_note, sweep_outcome
from mixtab.results.sweep import SweepResult

_STYLES = {
    "waic": (ACCENT, "o"),
    "loo": ("#c9772b", "s"),
    "bic": ("#3b3b3b", "D"),
    "icl": ("#8f6bb3", "^"),
    "aic": ("#4f8f7b", "v"),
    "sabic": ("#4f8f7b", "v"),
    "caic": ("#4f8f7b", "v"),
    "awe": ("#4f8f7b", "v"),
}
_CHOSEN, _SUGGESTED = "#e3f0dc", "#fcf1da"
_HEIGHT = 3.3


@dataclass(frozen=True, eq=False)
class _Panel:
    title: str
    unit: str
    curves: dict[str, pd.DataFrame]  # by criterion: `gap` from its best and `error`, indexed by K


@styled
def plot_criteria(sweep: SweepResult) -> Page:
    table, panels = sweep.table, _panels(sweep)
    doubtful = pd.Index([k for k in sweep if faults(sweep, k)])
    band, differs = _CHOSEN if sweep.settled or sweep.chosen_k else _SUGGESTED, sweep.predictive_k != sweep.choice.k
    names = dict.fromkeys(name for panel in panels for name in panel.curves)
    key: Key = [
        *((dot(_STYLES[name][0], marker=_STYLES[name][1], linestyle="-"), name.upper()) for name in names),
        *[(Patch(color=band), standing(sweep).capitalize())] * (len(sweep) > 1),
        *[(dot(MUTED, marker="", linestyle=":"), f"{sweep.criterion.upper()} alone")] * differs,
        *[(dot(MUTED, markerfacecolor="white"), "Unconverged, unidentified or with redundant clusters")]
        * (len(doubtful) > 0),
    ]
    width = max(11.4 / max(len(panels), 1.5), 0.24 * len(table) + 0.9)
    notes = [
        sweep.reason * (len(sweep) > 1),
        *footnotes(sweep),
        "Bars are two paired standard errors of the difference from the best." * ("waic" in names),
        "ICL is BIC with a penalty for clusters that overlap.",
        failure_note(sweep),
    ]
    page = Page.headed(width * len(panels), _HEIGHT + 0.8, sweep_outcome(sweep), notes, key)
    for place, panel in enumerate(panels):
        axes = page.panel(place * width + 0.8, 0.25, width - 0.95, _HEIGHT)
        _draw_curves(axes, panel, doubtful)
        ks = next(iter(panel.curves.values())).index
        axes.set_xticks(ks, [f"{k}\nfailed" if k in sweep.failures else str(k) for k in ks])
        axes.set_xlim(ks[0] - 0.5, ks[-1] + 0.5)
        if len(sweep) > 1:
            axes.axvspan(sweep.best_k - 0.35, sweep.best_k + 0.35, color=band, linewidth=0, zorder=0, gid="best")
        if differs:
            axes.axvline(sweep.predictive_k, color=MUTED, linestyle=":", linewidth=1.2, gid="predictive")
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
