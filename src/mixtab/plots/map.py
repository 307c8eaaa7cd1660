"""The rows in two principal components."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from scipy.optimize import linear_sum_assignment

from mixtab.data.embedding import embed
from mixtab.errors import SchemaError, did_you_mean
from mixtab.plots.page import INK, MUTED, Page, dot, styled
from mixtab.plots.rows import sample_rows
from mixtab.plots.text import cluster_labels, percent, shorten_all, width_of
from mixtab.results.fit import FitResult
from mixtab.results.lineage import crosstab
from mixtab.threads import one_blas_thread

_SURE = 0.8
_LEAST_SIDE = 4.2  # inches
_VALUES = 1_000_000  # rows x columns


@styled
def plot_map(fit: FitResult, compare: str | None) -> Page:
    if compare is not None and not (isinstance(compare, str) and compare == "kmeans"):
        raise SchemaError(f"compare={compare!r} must be 'kmeans' or None.{did_you_mean(compare, ['kmeans'])}")
    encoding = fit.posterior.model.encoding
    rows = sample_rows(fit.posterior, int(np.clip(_VALUES // len(encoding.columns), 1_000, 5_000)))
    membership, points = fit.posterior.membership[rows.places], embed(encoding, rows.table).astype(float)
    clusters, unsure = membership.argmax(1), membership.max(1) < _SURE
    with one_blas_thread():
        places, explained = _principal_components(points)
        groups, agreement = _kmeans(points, clusters, fit.k) if compare else (None, None)
    places, scattered = _spread_ties(places, explained)

    title = "The rows in two dimensions, coloured by cluster"
    notes = [
        "Each point is a row, placed by all its columns; clusters that overlap here may be apart in other directions."
    ]
    if groups is not None:
        title = f"The mixture beside k-means: adjusted Rand index {agreement:.2f}"
        notes.append(
            "The index is 1 for the same groups and about 0 for unrelated ones. K-means runs on all the scaled "
            "columns, and each of its groups takes the colour of the cluster most like it."
        )
    notes += ["Points are jittered, as many coincide." * scattered, rows.note]
    key = [(dot(colour), label) for colour, label in zip(fit.colours, cluster_labels(fit), strict=True)]
    if unsure.any():
        key.append((dot(MUTED, markerfacecolor="white"), f"Under {_SURE:.0%} sure ({percent(unsure.mean())})"))
    width, height, head = (5.6, 4.7, 0.25) if compare else (8.2, 5.6, 0)
    page = Page.headed(width * (2 if compare else 1), head + height + 0.25, title, notes, key)

    axes = page.panel(0.25, head, width - 0.4, height)
    _draw_rows(axes, places, explained, clusters, unsure, fit.colours)
    _name_clusters(axes, places, clusters, shorten_all(fit.clusters, 1.3), fit.colours)
    if groups is not None:
        beside = page.panel(width + 0.25, head, width - 0.4, height)
        _draw_rows(beside, places, explained, groups, np.zeros_like(unsure), fit.colours)
        axes.set_title("Mixture", weight="bold")
        beside.set_title(f"K-means: {percent((groups != clusters).mean())} of rows placed differently", weight="bold")
    return page


def _principal_components(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two scores for each row, and their shares of the variance."""
    from sklearn.decomposition import PCA

    if not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2)), np.zeros(2)
    analysis = PCA(min(2, *points.shape), random_state=0)
    scores, lacking = analysis.fit_transform(points), 2 - analysis.n_components_
    return np.pad(scores, ((0, 0), (0, lacking))), np.pad(analysis.explained_variance_ratio_, (0, lacking))


def _kmeans(points: np.ndarray, clusters: np.ndarray, k: int) -> tuple[np.ndarray, float]:
    """K-means' groups, each numbered as the cluster that it is most like, and their adjusted Rand index."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_rand_score

    groups = KMeans(min(k, len(np.unique(points, axis=0))), n_init=8, random_state=0).fit_predict(points)
    numbers = linear_sum_assignment(crosstab(groups, clusters, (k, k)), maximize=True)[1]
    return numbers[groups], adjusted_rand_score(clusters, groups)


def _spread_ties(places: np.ndarray, explained: np.ndarray) -> tuple[np.ndarray, bool]:
    flat = explained < 1e-9
    if not flat.any() and len(np.unique(places.round(6), axis=0)) > 0.7 * len(places):
        return places, False
    noise = np.random.default_rng(0).normal(size=places.shape)
    return places + noise * np.where(flat, 1, 0.015 * np.ptp(places, axis=0)), True


def _draw_rows(
    axes: Axes, places: np.ndarray, explained: np.ndarray, clusters: np.ndarray, unsure: np.ndarray, palette: list[str]
) -> None:
    colours = to_rgba_array(palette, 0.8)[clusters]
    faces = np.where(unsure[:, None], (1, 1, 1, 0.6), colours)
    size = float(np.clip(700 / np.sqrt(len(places)), 9, 45))
    axes.scatter(places[:, 0], places[:, 1], s=size, facecolors=faces, edgecolors=colours, linewidths=1.0 * unsure)
    x, y = (
        f"Principal component {j} ({percent(share)} of the variance)" if share >= 1e-9 else "Jitter only"
        for j, share in enumerate(explained, 1)
    )
    axes.set(xticks=[], yticks=[], xlabel=x, ylabel=y)


def _name_clusters(axes: Axes, places: np.ndarray, clusters: np.ndarray, names: list[str], colours: list[str]) -> None:
    """Colour alone cannot tell many clusters apart. A name that would cover another moves up."""
    taken: list[tuple[np.ndarray, float]] = []
    inches = np.ptp(places, axis=0) / _LEAST_SIDE  # an inch on the page is at most this much on each axis
    for c, (name, colour) in enumerate(zip(names, colours, strict=True)):
        # On a handful of rows, the name would hide them all.
        if len(names) > 1 and (inside := clusters == c).sum() >= 50:
            centre, reach = np.median(places[inside], axis=0), width_of(name) / 2 + 0.04
            while any((abs(centre - at) < inches * (reach + other, 0.19)).all() for at, other in taken):
                centre[1] += 0.05 * inches[1]
            box = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": colour, "linewidth": 1.5}
            axes.text(centre[0], centre[1], name, ha="center", va="center", color=INK, bbox=box)
            taken.append((centre, reach))
