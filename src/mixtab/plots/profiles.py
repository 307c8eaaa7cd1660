"""What each cluster is like: a table of its figures, each with a bar from the overall figure."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mixtab.data.columns import Column
from mixtab.plots.columns import choose, feature_labels, features_of, highest
from mixtab.plots.page import FAINT, GREY, INK, MUTED, Page, bare, styled
from mixtab.plots.rows import sample_rows
from mixtab.plots.text import BOLD, cluster_names, number, percent, share_of_rows, shorten_all, widest, wrap
from mixtab.posterior.ratings import in_points, points_by_item
from mixtab.results.fit import FitResult

_MOST_LEVELS, _MOST_LEVELS_ASKED = 6, 40
_LONGEST_BAR = 2.5  # standard deviations; a cluster of outliers must not flatten every other bar
_LINE_HEIGHT = 0.235
_FIGURE_SIZE = 8.5


@dataclass(frozen=True, eq=False)
class _Line:
    """A column, or one of its levels."""

    column: str
    label: str
    overall: str
    figures: list[str]  # by cluster
    gaps: np.ndarray  # (mean, lower, upper) by cluster, in standard deviations from the overall figure


@styled
def plot_profiles(fit: FitResult, columns: Iterable[str] | None, top: int, levels: bool = False) -> Page:
    by_name = {column.name: column for column in fit.posterior.model.encoding.columns}
    blocks = {source.name: [name] for name, column in by_name.items() for source in column.modelled}
    names, cut = choose(columns, top, fit.importance().index.tolist(), blocks, "that separate most")
    profiles, table = fit.profiles(tidy=True, levels=levels).groupby("column"), sample_rows(fit.posterior, 5_000).table
    points = {} if levels else points_by_item(by_name.values())
    most = _MOST_LEVELS if columns is None and not levels else _MOST_LEVELS_ASKED
    lines = [
        line
        for name in names
        for line in _lines(by_name[name], profiles.get_group(name), table.values[name], most, points.get(name))
    ]
    reach = float(np.clip(np.nanmax([np.abs(line.gaps[0]) for line in lines]) * 1.1, 0.5, _LONGEST_BAR))
    trimmed = [name for name in names if len(by_name[name].levels) > most and name not in points]
    notes = [
        "Numbers are means in each column's own units, or shares. Bars run from the overall figure, on one scale",
        f"up to {reach:.1f} standard deviations of the column;",
        "black lines are 90% intervals.",
        "The most separating columns come first." * (columns is None and fit.k > 1),
        cut,
        f"Columns with many levels show the {most} that differ most." * bool(trimmed),
    ]

    labels = shorten_all((line.label for line in lines), 3.2)
    left, overall = widest(labels) + 0.1, max(widest(line.overall for line in lines), 0.5) + 0.25
    figure_room = widest((figure for line in lines for figure in line.figures), _FIGURE_SIZE) + 0.12
    cell = figure_room + float(np.clip(6 / fit.k - 0.1, 0.55, 2.6)) + 3.2 * (fit.k == 1)
    headers = [wrap(name, (cell - 0.15) / BOLD) for name in cluster_names(fit, 2.2 * cell)]
    head = 0.32 + 0.16 * (max(header.count("\n") for header in headers) + 1)
    width, height = overall + cell * fit.k, _LINE_HEIGHT * len(lines)
    page = Page.headed(left + width, head + height, "How each cluster differs from the table as a whole", notes)

    axes = bare(page.panel(left, head, width, height))
    axes.set(xlim=(-overall, cell * fit.k), ylim=(len(lines) - 0.5, -0.5))  # x is in inches
    axes.set_yticks(range(len(lines)), labels)
    shaded = [y for y, line in enumerate(lines) if names.index(line.column) % 2 == 0]
    axes.barh(shaded, left + width, 1, left=-overall - left, color=FAINT, clip_on=False, zorder=0)
    for y, text in [(-1.15, "Overall"), *enumerate(line.overall for line in lines)]:
        axes.text(-0.15, y, text, ha="right", va="center", color=MUTED, size=_FIGURE_SIZE)
    for c, (colour, header, share) in enumerate(zip(fit.colours, headers, fit.shares, strict=True)):
        start, end = c * cell, (c + 1) * cell - 0.08
        axes.plot([start, end], [-0.62] * 2, color=colour, linewidth=3.5, solid_capstyle="butt", clip_on=False)
        axes.text(start, -1.6, header, va="bottom", weight="bold")
        axes.text(start, -1.15, f"{share_of_rows(share)} of rows", va="center", color=MUTED, size=_FIGURE_SIZE)
        for y, line in enumerate(lines):
            axes.text(start + figure_room - 0.08, y, line.figures[c], ha="right", va="center", size=_FIGURE_SIZE)
        _draw_bars(axes, np.array([line.gaps[:, c] for line in lines]).T / reach, start + figure_room, end, colour)
    return page


def _lines(
    column: Column, profile: pd.DataFrame, values: np.ndarray, most: int, points: np.ndarray | None
) -> list[_Line]:
    labels, by_level = feature_labels(column) if points is None else [column.name], column.levels and points is None
    ends = profile[["mean", "lower", "upper"]].to_numpy().reshape(len(labels), -1, 3).mT
    overall = profile["overall"].to_numpy().reshape(len(labels), -1)[:, 0]
    if by_level:
        spreads = np.sqrt(np.maximum(overall * (1 - overall), 0.01))
        shown = highest(np.ptp(ends[:, 0], axis=1) + 1e-9 * overall, most)
    else:
        features = features_of(column, values).T if points is None else [in_points(values, points)]
        spreads, shown = np.array([_spread(each) for each in features]), np.arange(len(labels))
    # Counts out of a total that varies by row are averaged as proportions.
    out_of_total = column.family.kind == "count" and column.family.is_vector and not isinstance(column.sources[-1], int)

    def written(value: float, spread: float) -> str:
        return percent(value) if by_level or out_of_total else number(value, spread / 5)

    return [
        _Line(
            column.name,
            labels[j],
            written(overall[j], spreads[j]),
            [written(mean, spreads[j]) for mean in ends[j, 0]],
            np.nan_to_num(ends[j] - overall[j], nan=np.nan, posinf=9 * spreads[j]) / spreads[j],
        )
        for j in shown
    ]


def _spread(values: np.ndarray) -> float:
    """A standard deviation that a few outliers do not inflate."""
    if not len(seen := values[~np.isnan(values)]):
        return 1.0
    return float(np.clip(seen, *np.quantile(seen, [0.005, 0.995])).std() or seen.std() or 1.0)


def _draw_bars(axes: Axes, gaps: np.ndarray, start: float, end: float, colour: str) -> None:
    """Gaps of -1 and 1 reach `start` and `end`. An arrowhead marks a bar that would go further."""
    centre, y = (start + end) / 2, np.arange(gaps.shape[1])
    mean, lower, upper = centre + np.clip(gaps, -1, 1) * (end - centre)
    axes.axvline(centre, color=GREY, linewidth=0.8, zorder=1)
    axes.hlines(y, centre, mean, colour, linewidth=10, capstyle="butt", gid="means")
    if np.isfinite(lower).any():
        axes.hlines(y, lower, upper, INK, linewidth=0.9, gid="intervals")
    for beyond, marker in ((gaps[0] > 1, ">"), (gaps[0] < -1, "<")):
        axes.plot(mean[beyond], y[beyond], marker, color=INK, markersize=4.5)
