"""How clusters split as K grows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from mixtab.plots.page import Page, bare, styled
from mixtab.plots.text import failure_note, share_of_rows, shorten_all, sweep_outcome
from mixtab.results.lineage import crosstab
from mixtab.results.sweep import SweepResult

_BAR = 0.11  # of the step from one K to the next
_GAP = 0.035  # of all the rows; leaves room for the label of an empty cluster
_THINNEST = 0.001


@styled
def plot_flow(sweep: SweepResult) -> Page:
    ks = sorted(sweep)
    weights = sweep.best.posterior.counted_weights / sweep.best.posterior.counted_weights.sum()
    assigned = {k: sweep[k].posterior.membership.argmax(1) for k in ks}
    name_room = 1.1 if any(isinstance(name, str) for k in ks for name in sweep[k].clusters) else 0.7
    width, height = max((0.75 + name_room) * len(ks), 7.5), 4.8 * (1 + _GAP * (ks[-1] - 1))
    page = Page.headed(
        width,
        height + 0.45,
        "How the clusters split as K grows",
        [
            "Each bar is a cluster, with its name and share. Ribbons follow rows between their most probable clusters:",
            "a bar that carries on whole is a stable cluster, and one fed from many sides is a reshuffle.",
            f"{sweep_outcome(sweep)}.",
            failure_note(sweep),
        ],
    )
    axes = bare(page.panel(0, 0, width, height))
    tops = np.zeros(0)
    for x, k in enumerate(ks):
        sizes, places = np.bincount(assigned[k], weights, k), np.arange(k, dtype=float)
        if x:
            flows = crosstab(assigned[ks[x - 1]], assigned[k], (ks[x - 1], k), weights)
            # Each cluster sits by those that feed it, so that few ribbons cross.
            places = np.divide(tops @ flows, sizes, out=np.full(k, np.inf), where=sizes > 0)
        before, tops = tops, _stacked(sizes + _GAP, places) - (1 + _GAP * (k - 1)) / 2
        if x:
            _draw_ribbons(axes, x, flows, before, tops, sweep[k].colours)
        axes.bar(x, sizes, _BAR, bottom=tops, color=sweep[k].colours, edgecolor=sweep[k].colours, zorder=2)
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.75, "linewidth": 0}
        names = shorten_all(sweep[k].clusters, name_room, 8)
        for name, share, y in zip(names, sweep[k].shares, tops + sizes / 2, strict=True):
            axes.text(x + 0.8 * _BAR, y, f"{name}: {share_of_rows(share)}", va="center", size=8, bbox=box)
    best, mark = sweep.best_k if len(ks) > 1 else None, "chosen" if sweep.settled or sweep.chosen_k else "suggested"
    axes.set_xticks(range(len(ks)), [f"K={k}" + f"\n{mark}" * (k == best) for k in ks], size=10)
    for k, label in zip(ks, axes.get_xticklabels(), strict=True):
        label.set_fontweight("bold" if k == best else "normal")
    reach = (1 + _GAP * ks[-1]) / 2
    axes.set(xlim=(-0.2, len(ks) - 0.4), ylim=(reach, -reach))
    return page


def _stacked(sizes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Where each piece starts, along the last axis, when they are laid end to end in the order of `places`."""
    order = np.argsort(places, kind="stable")
    return np.cumsum(sizes[..., order], axis=-1)[..., np.argsort(order)] - sizes


def _draw_ribbons(
    axes: Axes, x: int, flows: np.ndarray, before: np.ndarray, after: np.ndarray, by_target: list[str]
) -> None:
    starts, ends = before[:, None] + _stacked(flows, after), after + _stacked(flows.T, before).T
    along = np.linspace(0, 1, 30)
    across, eased = x - 1 + _BAR / 2 + along * (1 - _BAR), along**2 * (3 - 2 * along)
    ribbons, colours = [], []
    for source, target in np.argwhere(flows >= _THINNEST):
        edge = np.column_stack([across, starts[source, target] * (1 - eased) + ends[source, target] * eased])
        ribbons.append(np.vstack([edge, edge[::-1] + (0, flows[source, target])]))
        colours.append(by_target[target])
    axes.add_collection(PolyCollection(ribbons, facecolors=colours, alpha=0.35, linewidths=0))
