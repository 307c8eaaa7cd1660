"""The usual line plot of items by cluster: means on a rating scale, or the chances of yes-or-no answers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mixtab.errors import SchemaError
from mixtab.plots.columns import choose
from mixtab.plots.page import Page, dot, styled
from mixtab.plots.text import cluster_labels, shorten_all, widest
from mixtab.posterior.ratings import Scale, rating_scales
from mixtab.posterior.tables import profile_table
from mixtab.results.fit import FitResult

_MARKERS = "osD^vPX"
_HEIGHT = 3.0
_MOST_TICKS = 11


@styled
def plot_items(fit: FitResult, columns: Iterable[str] | None, top: int) -> Page:
    encoding = fit.posterior.model.encoding
    scales = rating_scales(encoding.columns, fewest_items=1)
    binary = [c.name for c in encoding.columns if len(c.levels) == 2 and len(c.feature_names) == 1]
    groups: list[tuple[Scale | None, list[str]]] = [(s, [item.name for item in s.items]) for s in scales]
    groups += [(None, binary)] * bool(binary)
    if not groups:
        raise SchemaError("The fit has no ordinal or yes-or-no columns to draw as items. Use plot_profiles().")
    if columns is None:  # a line needs two points
        groups = [group for group in groups if len(group[1]) > 1] or groups
    items = [name for name in fit.importance().index if any(name in names for _, names in groups)]
    asked, cut = choose(columns, top, items, {}, "that separate most")
    order = asked if columns is not None else [c.name for c in encoding.columns if c.name in asked]
    groups = [(scale, shown) for scale, names in groups if (shown := [name for name in order if name in names])]
    points = {item.name: scale.points_of(item) for scale in scales for item in scale.items}
    profiles = profile_table(fit.posterior, fit.clusters, 0.9, points).set_index("column")

    width = float(np.clip(0.42 * max(len(names) for _, names in groups), 6.5, 11))
    ticks = [_ticks(scale) for scale, _ in groups]
    labels = [
        shorten_all((name if scale else f"{name} = {profiles.loc[[name], 'level'].iloc[0]}" for name in names), 2.0)
        for scale, names in groups
    ]
    left = max(*(widest(each.values()) for each in ticks), 0.2) + 0.35
    slanted = [widest(each) + 0.08 > width / len(each) for each in labels]
    left = max([left, *(0.71 * widest(each[:1]) for each, slant in zip(labels, slanted, strict=True) if slant)])
    heights = [_HEIGHT + 0.45 + 0.71 * widest(each) * slant for each, slant in zip(labels, slanted, strict=True)]
    styles = [{"color": colour, "marker": _MARKERS[c % len(_MARKERS)]} for c, colour in enumerate(fit.colours)]
    key = [
        (dot(style["color"], marker=style["marker"], linestyle="-"), label)
        for style, label in zip(styles, cluster_labels(fit), strict=True)
    ]
    notes = ["Each line is a cluster's average answer.", "Bands are 90% intervals.", cut]
    page = Page.headed(left + width, sum(heights), "The items by cluster", notes, key)
    for place, (scale, names) in enumerate(groups):
        axes = page.panel(left, sum(heights[:place]), width, _HEIGHT)
        _draw_lines(axes, profiles.loc[names], styles)
        tilt: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted[place] else {}
        axes.set_xticks(range(len(names)), labels[place], **tilt)
        axes.set_yticks(list(ticks[place]), list(ticks[place].values()))
        low, high = (min(scale.points.values()), max(scale.points.values())) if scale else (0, 1)
        axes.set(xlim=(-0.5, len(names) - 0.5), ylim=(low - 0.03 * (high - low), high + 0.03 * (high - low)))
        axes.set_ylabel("Mean" if scale else "Share of rows")
        axes.grid(axis="y")
    return page


def _ticks(scale: Scale | None) -> dict[float, str]:
    if scale is None:
        return {share: f"{share:.0%}" for share in (0, 0.25, 0.5, 0.75, 1)}
    shown = list(scale.points.items())[:: -(-len(scale.points) // _MOST_TICKS)]
    texts = shorten_all((level if scale.is_numbered else f"{level}  {points}" for level, points in shown), 1.8)
    return {points: text for (_, points), text in zip(shown, texts, strict=True)}


def _draw_lines(axes: Axes, profiles: pd.DataFrame, styles: list[dict]) -> None:
    by_cluster = profiles[["mean", "lower", "upper"]].to_numpy().reshape(-1, len(styles), 3).transpose(1, 2, 0)
    for (mean, lower, upper), style in zip(by_cluster, styles, strict=True):
        axes.fill_between(range(len(mean)), lower, upper, color=style["color"], alpha=0.18, linewidth=0)
        axes.plot(mean, linewidth=1.6, markersize=5, gid="items", **style)
