"""The table as a heat map, with rows sorted by cluster."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Patch

from mixtab.data.columns import Column
from mixtab.data.embedding import mid_ranks
from mixtab.plots.columns import feature_labels, features_of, highest
from mixtab.plots.page import ACCENT, FAINT, GREY, INK, Page, bare, styled
from mixtab.plots.rows import sample_rows
from mixtab.plots.text import cluster_labels, shorten_all, widest
from mixtab.results.fit import FitResult

_MISSING = "#f0c24b"
_SHADES = LinearSegmentedColormap.from_list("shades", [FAINT, "#9db4cb", ACCENT]).with_extremes(bad=_MISSING)
_MOST_ROWS = 600  # about one for each pixel
_MOST_LEVELS = 8
_MOST_LABELS = 90
_HEIGHT = 5.6


@styled
def plot_matrix(fit: FitResult) -> Page:
    rows, columns = sample_rows(fit.posterior, _MOST_ROWS), fit.posterior.model.encoding.columns
    membership = fit.posterior.membership[rows.places]
    order = np.lexsort((-membership.max(1).round(2), membership.argmax(1)))
    parts = [_shades(column, rows.table.values[column.name]) for column in columns]
    parts.sort(key=lambda part: _darkest_cluster(part[1], membership))
    names, shades = [name for part in parts for name in part[0]], np.hstack([part[1] for part in parts])[order]

    step = -(-len(names) // _MOST_LABELS)
    size = 9 if len(names) <= 45 else 7
    labels, clusters = shorten_all(names[::step], 2.2, size), cluster_labels(fit)
    left, width = widest(clusters) + 0.4, float(np.clip(0.22 * len(names), 5.5, 10.5))
    ranked, labelled = (any(bool(column.levels) == wanted for column in columns) for wanted in (False, True))
    upright = widest(labels, size) + 0.1 > width / len(labels)
    key = [
        (Patch(facecolor=colour, edgecolor=GREY), " or ".join([level] * labelled + [rank] * ranked).capitalize())
        for colour, level, rank in ((ACCENT, "true", "highest"), (FAINT, "false", "lowest"))
    ]
    page = Page.headed(
        left + width,
        _HEIGHT + 0.1 + (widest(labels, size) if upright else 0.1),
        "The table, with its rows sorted by cluster",
        [
            "Each thin line is a row; the surest members of a cluster come first. Columns are grouped by the cluster",
            "in which they are darkest.",
            "Numbers are shaded by their rank in the column." * ranked,
            f"Columns with many levels show the {_MOST_LEVELS} commonest."
            * any(len(column.levels) > _MOST_LEVELS for column in columns),
            f"One column in {step} is named." * (step > 1),
            rows.note,
        ],
        key + [(Patch(color=_MISSING), "Missing")] * bool(np.isnan(shades).any()),
    )
    axes = bare(page.panel(left, 0, width, _HEIGHT))
    extent = (-0.5, len(names) - 0.5, len(shades), 0)
    axes.imshow(shades, _SHADES, vmin=0, vmax=1, aspect="auto", interpolation="nearest", extent=extent)
    axes.set_xticks(range(0, len(names), step), labels, rotation=90 * upright, size=size)
    edges = np.append(0, np.cumsum(np.bincount(membership.argmax(1), minlength=fit.k)))
    axes.hlines(edges[1:-1], *extent[:2], "white", linewidth=4)
    axes.hlines(edges[1:-1], *extent[:2], INK, linewidth=1.2, gid="dividers")
    _draw_clusters(bare(page.panel(left - 0.32, 0, 0.28, _HEIGHT)), edges, clusters, fit.colours)
    return page


def _shades(column: Column, values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Names, and shades from 0 to 1 by row and feature."""
    labels, features = feature_labels(column), features_of(column, values)
    if column.levels:
        kept = highest(np.nansum(features, axis=0), _MOST_LEVELS)
        return [labels[j] for j in kept], features[:, kept]
    ranks = np.apply_along_axis(mid_ranks, 0, features)
    ranks -= np.nanmin(ranks, axis=0, initial=1)
    return labels, ranks / np.nanmax(ranks, axis=0, initial=1e-9)


def _darkest_cluster(shades: np.ndarray, membership: np.ndarray) -> int:
    """A column with several features stays together, after the others."""
    if shades.shape[1] > 1:
        return membership.shape[1]
    # The rows added below keep a cluster of a row or two from claiming columns.
    return int(np.argmax(np.nan_to_num(shades[:, 0]) @ membership / (~np.isnan(shades[:, 0]) @ membership + 2)))


def _draw_clusters(axes: Axes, edges: np.ndarray, labels: list[str], colours: list[str]) -> None:
    """A strip of colours, with labels pushed apart where clusters are small."""
    centres = (edges[1:] + edges[:-1]) / 2
    room = edges[-1] * min(0.17 / _HEIGHT, 1 / len(labels))
    steps = room * np.arange(len(labels))
    places = np.minimum(np.maximum.accumulate(np.maximum(centres - steps, room / 2)), edges[-1] - room / 2 - steps[-1])
    axes.bar(0.75, np.diff(edges), 0.5, bottom=edges[:-1], color=colours)
    for centre, place, colour in zip(centres, places + steps, colours, strict=True):
        axes.plot([0, 0.5], [place, centre], color=colour, linewidth=1.2)
    axes.set_yticks(places + steps, labels)
    axes.set(xlim=(0, 1), ylim=(edges[-1], 0))
