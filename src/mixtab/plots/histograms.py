"""Observed and replicated values, as shares of the rows in bins that suit them."""

from dataclasses import dataclass

import numpy as np

from mixtab.plots.columns import highest

_BINS = 28
_MOST_LEVELS = 8


def shares_in(bins: np.ndarray, n_bins: int) -> np.ndarray:
    """(table, bin), from each table's bins by row."""
    return np.array([np.bincount(row, minlength=n_bins) for row in bins]) / max(bins.shape[1], 1)


def level_shares(tables: np.ndarray, levels: tuple) -> tuple[list[str], np.ndarray]:
    """Of the levels that are commonest in the first table, which is the observed one."""
    shares = shares_in(tables.astype(int), len(levels))
    kept = highest(shares[0], _MOST_LEVELS)
    return [str(levels[j]) for j in kept], shares[:, kept]


@dataclass(frozen=True, eq=False)
class Histogram:
    edges: np.ndarray
    shares: np.ndarray  # (table, bin)
    apart: dict[str, np.ndarray]  # by table, the shares "below" and "above" the edges, and of an exact "zero"
    whole: bool


def histogram(tables: np.ndarray, is_count: bool) -> Histogram:
    """The first table is the observed one. Far tails are pooled, so that an outlier cannot squeeze the rest."""
    observed = tables[0]
    # A density never draws an exact zero, so zeros among the replicates are a point mass.
    zero = (tables == 0) & (not is_count and bool((tables[1:] == 0).any()))
    low, high = _range(tables[:1][~zero[:1]], tables[1:][~zero[1:]])
    whole = is_count or (bool((observed == observed.round()).all()) and high - low >= 3)
    if whole:  # each bin holds equally many whole numbers, or the bars would form a comb
        step = np.ceil((np.ceil(high) - np.floor(low) + 1) / _BINS)
        edges = np.arange(np.floor(low), np.ceil(high) + step + 0.5, step) - 0.5
    else:
        edges = np.linspace(low, np.nextafter(high, np.inf), _BINS + 1)
    shares = shares_in(np.where(zero, len(edges) + 1, np.searchsorted(edges, tables, "right")), len(edges) + 2)
    apart = {"below": shares[:, 0], "above": shares[:, -2], "zero": shares[:, -1]}
    return Histogram(edges, shares[:, 1:-2], apart, whole)


def _range(observed: np.ndarray, replicated: np.ndarray) -> tuple[float, float]:
    parts = [part for part in (observed, replicated) if len(part)] or [np.zeros(1)]
    ends = np.array([np.quantile(part, [0.005, 0.1, 0.9, 0.995], method="nearest") for part in parts])
    low, inner_low, inner_high, high = *ends[:, :2].min(0), *ends[:, 2:].max(0)
    if reach := 1.5 * (inner_high - inner_low):
        low, high = max(low, inner_low - reach), min(high, inner_high + reach)
    # Tails that are not far are better drawn than pooled.
    near = 0.25 * (high - low) or 2
    least, greatest = parts[0].min(), parts[0].max()
    low, high = (
        min(low, least) if low - least <= near else low,
        max(high, greatest) if greatest - high <= near else high,
    )
    return low, high if high > low else low + 1
