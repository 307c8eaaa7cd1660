"""How columns change over time, or with any other number that they are given, in each cluster."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from mixtab.data.table import Table
from mixtab.errors import SchemaError, did_you_mean
from mixtab.model.columns import ColumnPart
from mixtab.model.regressors import Regressor
from mixtab.plots.columns import choose, features_of
from mixtab.plots.page import Page, styled
from mixtab.plots.text import cluster_labels, shorten
from mixtab.posterior.draws import evenly
from mixtab.results.fit import FitResult

_MOST_UNITS = 150
_MOST_COLUMNS = 6
_BANDS = 12
_DRAWS, _STEPS = 400, 40
_WIDTH, _HEIGHT, _LEFT, _BELOW = 6.6, 2.9, 0.7, 0.85


@styled
def plot_trajectories(fit: FitResult, columns: Iterable[str] | None, time: str | None) -> Page:
    model, table = fit.posterior.model, fit.posterior.data.table
    time = _time(fit, time)
    timed = [name for name, part in model.columns.items() if time in [parent.name for parent in part.parents]]
    names, cut = choose(columns, _MOST_COLUMNS, timed, {}, f"that are given {time}")
    shown = table.take_units(evenly(len(table.first_rows), _MOST_UNITS * (1 if model.encoding.unit else 5)))
    own = f"A thin line is one {shorten(model.encoding.unit, 2)}" if model.encoding.unit else "A dot is one row"
    page = Page.headed(
        _LEFT + _WIDTH,
        len(names) * (_HEIGHT + _BELOW) - 0.1,
        f"Each cluster's course over {shorten(time, 3)}",
        [
            "Thick lines are expected values, with 90% intervals, and with any other given column at its mean.",
            f"{own}, coloured by its most probable cluster.",
            f"{len(shown.first_rows):,} of {len(table.first_rows):,} are shown." * (len(shown) < len(table)),
            "For labels, dots are the clusters' observed averages."
            * any(model.columns[n].column.levels for n in names),
            cut,
        ],
        [
            (Line2D([], [], color=c, linewidth=2.5), label)
            for c, label in zip(fit.colours, cluster_labels(fit), strict=True)
        ],
    )
    clusters = fit.posterior.membership_of(shown).argmax(1)
    values = model.constrain(fit.posterior.uncertain_points(_DRAWS))
    for position, name in enumerate(names):
        axes, part = page.panel(_LEFT, 0.25 + position * (_HEIGHT + _BELOW), _WIDTH, _HEIGHT), model.columns[name]
        parent = next(parent for parent in part.parents if parent.name == time)
        times, levels = model.encoding.cells(table)[time], model.encoding.levels.get(time, ())
        grid = np.arange(float(len(levels))) if levels else np.linspace(np.nanmin(times), np.nanmax(times), _STEPS)
        if part.column.levels:
            _draw_averages(axes, fit, table.values[name], times)
        else:
            _draw_units(axes, fit, part, shown, model.encoding.cells(shown)[time], clusters)
        lower, middle, upper = np.quantile(_curves(fit, part, values, parent, grid), [0.05, 0.5, 0.95], axis=0)
        for cluster, colour in enumerate(fit.colours):
            axes.fill_between(grid, lower[cluster], upper[cluster], color=colour, alpha=0.3, linewidth=0, zorder=3)
            axes.plot(grid, middle[cluster], color=colour, linewidth=2.5, zorder=4)
        if levels:
            axes.set_xticks(grid, [shorten(str(level), _WIDTH / len(levels)) for level in levels])
        if len(own_levels := part.column.levels) > 1:
            axes.set_yticks(range(len(own_levels)), [shorten(str(level), _LEFT) for level in own_levels])
        axes.set(
            title=shorten(name, _WIDTH - 1.5) + ", for each trial" * bool(part.family.n_given),
            xlabel=shorten(time, _WIDTH),
        )
    return page


def _time(fit: FitResult, asked: str | None) -> str:
    """By default the first column outside the schema that something is given, with numbers before labels."""
    model = fit.posterior.model
    parents = list(dict.fromkeys(parent.name for part in model.columns.values() for parent in part.parents))
    if not parents:
        raise SchemaError("No column is given another. Say what changes with time, as in mt.Normal(given=['week']).")
    if asked is not None and asked not in parents:
        raise SchemaError(f"No column is given {asked!r}; use one of {parents}.{did_you_mean(asked, parents)}")
    return asked or min(parents, key=lambda name: (name not in model.encoding.inputs, name in model.encoding.levels))


def _draw_units(
    axes: Axes, fit: FitResult, part: ColumnPart, shown: Table, times: np.ndarray, clusters: np.ndarray
) -> None:
    values = features_of(part.column, shown.values[part.name])[:, 0]
    seen = np.flatnonzero(~np.isnan(times + values))
    seen = seen[np.lexsort((times[seen], shown.unit_of_row[seen]))]
    units = [rows for rows in np.split(seen, np.flatnonzero(np.diff(shown.unit_of_row[seen])) + 1) if len(rows)]
    colours = np.array(fit.colours)[clusters]
    lines = [rows for rows in units if len(rows) > 1]
    alone = np.array([rows[0] for rows in units if len(rows) == 1], int)
    paths = [np.column_stack([times[rows], values[rows]]) for rows in lines]
    axes.add_collection(LineCollection(paths, colors=[colours[rows[0]] for rows in lines], linewidths=0.7, alpha=0.3))
    axes.scatter(times[alone], values[alone], 10, colours[alone].tolist(), alpha=0.45, linewidths=0)


def _draw_averages(axes: Axes, fit: FitResult, values: np.ndarray, times: np.ndarray) -> None:
    """Lines between a few levels would be a tangle, so labels show each cluster's average in bands of time."""
    data, seen = fit.posterior.data, ~np.isnan(times + values)
    weights = (fit.posterior.membership[data.informative] * data.table.weights[:, None])[seen]
    bands = np.digitize(times[seen], np.linspace(times[seen].min(), times[seen].max(), _BANDS + 1)[1:-1])
    for own, colour in zip(weights.T, fit.colours, strict=True):
        sizes, *sums = (np.bincount(bands, own * each) for each in (1, times[seen], values[seen]))
        x, y = (total[sizes > 1] / sizes[sizes > 1] for total in sums)
        axes.scatter(x, y, 22, colour, alpha=0.7, linewidths=0)


def _curves(fit: FitResult, part: ColumnPart, values: dict, time: Regressor, grid: np.ndarray) -> np.ndarray:
    """(draw, cluster, time). A label of more than two levels has the mean of their positions."""
    terms = np.hstack([p.terms(grid) if p is time else np.zeros((len(grid), len(p.levels))) for p in part.parents])
    parameters = {
        name: array[:, :, None] for name, array in fit.posterior.model.parameters_of(part.name, values).items()
    }
    expected = np.asarray(part.family.expected(**part.given_terms(parameters, terms)), float)
    if expected.ndim == 3:
        return expected
    return expected @ np.arange(expected.shape[-1]) if part.column.levels else expected[..., 0]
