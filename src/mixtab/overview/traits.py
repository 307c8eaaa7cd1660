"""What sets each cluster apart, in plain words and the table's units."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.columns import Column
from mixtab.display.wording import amount, percent, short
from mixtab.posterior.ratings import in_points, points_by_item
from mixtab.posterior.tables import profile_table
from mixtab.results.fit import FitResult

_NOTABLE = 0.2  # standard deviations between a cluster and the other rows: Cohen's "small" effect
_MOST_NUMBERS = 4_000_000  # draws x parameters; beyond it the draws are thinned, to keep a display quick
_RARER_LEVEL = 0.7  # what a cluster's rows are says more than what they are not


def contrasts(fit: FitResult, levels: bool = False) -> pd.DataFrame:
    """The tidy profiles, with each cluster's `position` and its `effect`: its distance from all rows, in sds."""
    return fit.once("contrasts by level" if levels else "contrasts", lambda: _contrasts(fit, levels))


def _contrasts(fit: FitResult, levels: bool) -> pd.DataFrame:
    posterior = fit.posterior
    draws, table = posterior.draws.points, posterior.data.table
    if (step := draws.size // _MOST_NUMBERS) > 1:
        posterior = replace(posterior, draws=replace(posterior.draws, points=draws[:, ::step]))
    columns = {column.name: column for column in posterior.model.encoding.columns}
    points = {} if levels else points_by_item(columns.values())
    prob = None if fit.method == "em" else 0.9  # a display does not wait for standard errors
    found = profile_table(posterior, fit.clusters, prob, points).drop(columns="cluster")
    spreads = [_spreads(c, table.values[name], table.weights, points.get(name)) for name, c in columns.items()]
    found["spread"] = np.concatenate(spreads).repeat(fit.k)
    found["position"] = np.arange(len(found)) % fit.k
    found["is_rating"] = found["column"].isin(points)
    for field, test in (("is_label", lambda column: bool(column.levels)), ("is_share", _is_share)):
        found[field] = found["column"].map({name: test(c) for name, c in columns.items()}) & ~found["is_rating"]
    # On the arcsine scale a label's share has a standard deviation of 1, however rare the label is.
    angles = 2 * np.arcsin(np.sqrt(found[["mean", "overall"]].clip(0, 1)))
    by_spread = (found["mean"] - found["overall"]) / found["spread"].where(found["spread"] > 0)
    return found.assign(effect=by_spread.mask(found["is_label"], angles["mean"] - angles["overall"]))


def traits(fit: FitResult, most: int) -> list[list[str]]:
    """For each cluster, its largest differences from all rows. One cluster alone has none."""
    if fit.k == 1:
        return [[]]
    found = contrasts(fit)
    # The overall figure includes the cluster itself, which hides how far a large cluster is from the rest.
    others = np.maximum(1 - fit.shares.to_numpy()[found["position"]], 0.05)
    notable = (found["effect"].abs() / others > _NOTABLE) & ~found["overall"].between(found["lower"], found["upper"])
    found = found.assign(
        size=found["effect"].abs() * np.where(found["is_label"] & (found["effect"] < 0), _RARER_LEVEL, 1),
        part=found["level"].mask(found["is_label"], ""),  # a label is mentioned once, a block once for each column
    )
    ranked = found[notable & np.isfinite(found["mean"])].sort_values("size", ascending=False, kind="stable")
    ranked = ranked.drop_duplicates(["position", "column", "part"])
    return [[_phrase(row) for row in ranked[ranked["position"] == c].head(most).itertuples()] for c in range(fit.k)]


def subject(row: Any) -> str:
    """What a row of `contrasts` measures."""
    if row.is_label:
        return f"{short(row.column)} = {short(row.level)}"
    if row.level:
        return f"share of {short(row.level)}" if row.is_share else short(row.level)
    return short(row.column)


def in_units(row: Any, value: float) -> str:
    return percent(value) if row.is_share else amount(value, row.spread)


def _phrase(row: Any) -> str:
    if row.is_rating:
        return f"{('lower', 'higher')[row.effect > 0]} on {subject(row)} ({row.mean:z.1f} against {row.overall:z.1f})"
    words = ("less often", "more often") if row.is_label else ("lower", "higher")
    return f"{words[row.effect > 0]} {subject(row)} ({in_units(row, row.mean)} vs {in_units(row, row.overall)})"


def _is_share(column: Column) -> bool:
    family = column.family
    out_of_a_total = family.kind == "count" and family.is_vector and not isinstance(family.options.get("trials"), int)
    return bool(column.levels) or out_of_a_total


def _spreads(column: Column, values: np.ndarray, weights: np.ndarray, points: np.ndarray | None) -> np.ndarray:
    """The standard deviation of each of the column's features; NaN for labels."""
    if column.levels and points is None:
        return np.full(len(column.feature_names), np.nan)
    values = column.family.features(values, ()) if points is None else in_points(values, points)
    features = np.ma.masked_invalid(values.reshape(len(values), -1))
    squares = (features - np.ma.average(features, 0, weights)) ** 2
    return np.sqrt(np.ma.filled(np.ma.average(squares, 0, weights), np.nan))
