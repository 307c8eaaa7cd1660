"""Replicates of the table, with both sides reduced to bins.

Each replicate takes one posterior draw, draws a cluster for every row given its values, and then new values
from that cluster. If the model is right, the table and the replicate are then exchangeable, overall and within
those clusters. Bins come from the replicates' quantiles, so every statistic is a share of the rows: bounded
whatever the tails, and comparable between columns.
"""

from dataclasses import dataclass, replace

import numpy as np

from mixtab.families import Family
from mixtab.families.observed import Observed
from mixtab.model.columns import ColumnPart, Rounding
from mixtab.model.simulation import draw_values
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.predictive import draw_clusters

MOST_ROWS = 5_000
QUANTILES = (0.01, 0.15, 0.3, 0.5, 0.7, 0.85, 0.99)
N_BINS = len(QUANTILES) + 1
_MOST_LEVELS = 12  # rarer ones are pooled
_REPLICATES = (40, 100)
_VALUES = 30_000_000  # replicates x rows x columns, before replicates are cut


@dataclass(frozen=True, eq=False)
class Bins:
    """The bin of each value by replicate and row, with -1 for a missing cell."""

    observed: np.ndarray
    replicated: np.ndarray


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """One of the table's columns, beside its replicates."""

    name: str
    values: np.ndarray  # those observed
    is_label: bool
    n_bins: int
    overall: Bins
    within_clusters: Bins
    family: Family | None = None  # none for a column that is conditioned on, and so is the same in every replicate
    zeros: tuple[int, np.ndarray] | None = None  # how many were observed, and are in each replicate


def binned_replicates(posterior: Posterior) -> tuple[list[BinnedColumn], np.ndarray]:
    """The clustered columns, then those that are conditioned on; and the clusters drawn, by replicate and row."""
    model, rng = posterior.model, posterior.rng(4)
    table = posterior.data.unweighted(MOST_ROWS)
    width = sum(len(column.modelled) for column in model.encoding.columns)
    count = int(np.clip(_VALUES // (len(table) * width), *_REPLICATES))
    draws = np.arange(count) * len(posterior.draws.flat) // count
    clusters = draw_clusters(posterior, table, draws, rng)

    def bin_part(part: ColumnPart, drawn: np.ndarray) -> list[BinnedColumn]:
        column, values = part.column, table.values[part.name]
        return [
            _bin_clustered(source.name, part, observed, replicated, clusters)
            for source, observed, replicated in zip(
                column.modelled, column.cells(values), column.cells(drawn), strict=False
            )
        ]

    found = draw_values(
        model, posterior.values, draws[:, None], clusters, table, posterior.data.table, rng, bin_part, posterior.cores
    )
    columns = [column for of_part in found.values() for column in of_part]
    for name, source in model.encoding.inputs.items():
        values = table.inputs[name]
        columns.append(_bin(name, len(source.levels), values, np.broadcast_to(values, clusters.shape), clusters))
    return columns, clusters


def _bin_clustered(
    name: str, part: ColumnPart, observed: np.ndarray, replicated: np.ndarray, clusters: np.ndarray
) -> BinnedColumn:
    family, rounding, zeros = part.family, part.rounding, None
    if family.kind == "continuous" and not rounding.step:  # such as a block, whose draws are not rounded already
        column = Observed.of(observed, np.ones(len(observed)))
        rounding = Rounding(step=column.step, origin=column.quantile(0.5))
        replicated = rounding.apply(replicated, family.support)
    if family.support in ("count", "non-negative"):
        zeros = int((observed == 0).sum()), ((replicated == 0) & ~np.isnan(observed)).sum(1)
    binned = _bin(name, len(part.column.levels), observed, replicated, clusters, rounding.step)
    return replace(binned, family=family, zeros=zeros)


def _bin(
    name: str, n_levels: int, observed: np.ndarray, replicated: np.ndarray, clusters: np.ndarray, step: float = 0.0
) -> BinnedColumn:
    seen = ~np.isnan(observed)

    def masked(of_observed: np.ndarray, of_replicated: np.ndarray) -> Bins:
        sides = (np.where(seen, bins, -1).astype(np.int8) for bins in (of_observed, of_replicated))
        return Bins(*(np.broadcast_to(bins, clusters.shape) for bins in sides))

    if n_levels:
        ranks = np.argsort(np.argsort(-np.bincount(observed[seen].astype(int), minlength=n_levels), kind="stable"))
        pooled = np.minimum(ranks, _MOST_LEVELS - 1).astype(np.int8)
        both = masked(*(pooled[np.where(seen, codes, 0).astype(int)] for codes in (observed, replicated)))
        return BinnedColumn(name, observed[seen], True, min(n_levels, _MOST_LEVELS), both, both)

    some = slice(max(20_000 // len(observed), 10))
    sample, groups = replicated[some][:, seen].ravel(), clusters[some][:, seen].ravel()
    overall = _edges(sample, step)
    within = [_edges(sample[groups == c], step) if (groups == c).any() else overall for c in range(clusters.max() + 1)]
    within_bins = np.zeros((2, *clusters.shape), np.int8)
    for edge in np.transpose(within):
        by_row = edge.take(clusters)
        within_bins[0] += observed > by_row
        within_bins[1] += replicated > by_row
    overall_bins = [
        np.sum([values > edge for edge in overall], axis=0, dtype=np.int8) for values in (observed, replicated)
    ]
    return BinnedColumn(name, observed[seen], False, N_BINS, masked(*overall_bins), masked(*within_bins))


def _edges(sample: np.ndarray, step: float) -> np.ndarray:
    """A value is in the bin after each edge that it exceeds. Ties with a low edge count as central, too.

    Between rounded values an edge lies clear of both, since the table and a replicate differ in their last digits.
    """
    if not len(sample):
        return np.zeros(len(QUANTILES))
    edges = np.sort(sample)[(np.array(QUANTILES) * len(sample)).astype(int)]
    return np.where(np.array(QUANTILES) < 0.5, np.nextafter(edges - step / 4, -np.inf), edges + step / 4)
