"""Replicates of the table, with both sides reduced to bins.

Each replicate takes one posterior draw, draws a cluster for every row given its values, and then new values
from that cluster. If the model is right, the table and the replicate are then exchangeable, overall and within
those clusters. Bins come from the replicates' quantiles, so every statistic is a share of the rows: bounded
whatever the tails, and comparable between columns.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mixtab.families import Family
from mixtab.families.advice import replacement
from mixtab.model.columns import ColumnPart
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
class Binned:
    """Bins by replicate and row, with -1 for a missing cell."""

    observed: np.ndarray
    replicated: np.ndarray


@dataclass(frozen=True, eq=False)
class Cell:
    """One of the table's columns."""

    name: str
    family: Family
    values: np.ndarray  # those observed
    n_bins: int
    overall: Binned
    within: Binned
    zeros: tuple[int, np.ndarray] | None  # how many were observed, and are in each replicate
    ones_are_few: bool = False  # overdispersion brings more ones with its zeros; inflation does not

    @property
    def is_label(self) -> bool:
        return self.family.kind == "label"

    @property
    def is_continuous(self) -> bool:
        return self.family.kind == "continuous"

    def advice(self, flagged: pd.DataFrame) -> str:
        """The family to try, given this column's flagged statistics."""
        excess = set(flagged.loc[flagged["z"] > 0, "statistic"])
        lacking = set(flagged.loc[flagged["z"] < 0, "statistic"])
        symptom = ""
        if "zeros" in excess and self.ones_are_few:
            symptom = "zeros"
        elif "skew" in excess and (self.is_continuous or "spread" not in lacking):
            symptom = "skew"
        elif "spread" in lacking:
            symptom = "narrower"
        return replacement(self.family, symptom, self.values)


def binned_replicates(posterior: Posterior) -> tuple[list[Cell], np.ndarray]:
    """Every column, and the clusters drawn, by replicate and row."""
    model, rng = posterior.model, posterior.rng(4)
    table = posterior.data.unweighted(MOST_ROWS)
    width = sum(len(column.modelled) for column in model.encoding.columns)
    count = int(np.clip(_VALUES // (len(table) * width), *_REPLICATES))
    draws = np.arange(count) * len(posterior.draws.flat) // count
    clusters = draw_clusters(posterior, table, draws, rng)

    def cells_of(part: ColumnPart, drawn: np.ndarray) -> list[Cell]:
        column, values = part.column, table.values[part.name]
        return [
            _cell(source.name, column.family, len(column.levels), observed, replicated, clusters, model.k)
            for source, observed, replicated in zip(
                column.modelled, column.cells(values), column.cells(drawn), strict=False
            )
        ]

    found = draw_values(
        model, posterior.values, draws[:, None], clusters, table, posterior.data.table, rng, cells_of, posterior.cores
    )
    return [cell for cells in found.values() for cell in cells], clusters


def _cell(
    name: str, family: Family, n_levels: int, observed: np.ndarray, replicated: np.ndarray, clusters: np.ndarray, k: int
) -> Cell:
    seen = ~np.isnan(observed)

    def binned(of_observed: np.ndarray, of_replicated: np.ndarray) -> Binned:
        masked = (np.where(seen, bins, -1).astype(np.int8) for bins in (of_observed, of_replicated))
        return Binned(*(np.broadcast_to(bins, clusters.shape) for bins in masked))

    if n_levels:
        ranks = np.argsort(np.argsort(-np.bincount(observed[seen].astype(int), minlength=n_levels), kind="stable"))
        pooled = np.minimum(ranks, _MOST_LEVELS - 1).astype(np.int8)
        both = binned(pooled[np.nan_to_num(observed).astype(int)], pooled[replicated.astype(int)])
        return Cell(name, family, observed[seen], min(n_levels, _MOST_LEVELS), both, both, None)

    some = slice(max(20_000 // len(observed), 10))
    sample, groups = replicated[some][:, seen].ravel(), clusters[some][:, seen].ravel()
    overall = _edges(sample)
    within = np.array([_edges(sample[groups == c]) if (groups == c).any() else overall for c in range(k)]).T
    within_bins = np.zeros((2, *clusters.shape), np.int8)
    for edge in within:
        by_row = edge.take(clusters)
        within_bins[0] += observed > by_row
        within_bins[1] += replicated > by_row
    overall_bins = [
        np.sum([values > edge for edge in overall], axis=0, dtype=np.int8) for values in (observed, replicated)
    ]
    can_be_zero = family.support in ("count", "non-negative")
    zeros = (int((observed == 0).sum()), ((replicated == 0) & seen).sum(1)) if can_be_zero else None
    ones_are_few = (observed == 1).sum() <= ((replicated[some] == 1) & seen).sum(1).mean()
    return Cell(name, family, observed[seen], N_BINS, binned(*overall_bins), binned(*within_bins), zeros, ones_are_few)


def _edges(sample: np.ndarray) -> np.ndarray:
    """A value is in the bin after each edge that it exceeds. Ties with a low edge count as central, too."""
    if not len(sample):
        return np.zeros(len(QUANTILES))
    edges = np.sort(sample)[(np.array(QUANTILES) * len(sample)).astype(int)]
    return np.where(np.array(QUANTILES) < 0.5, np.nextafter(edges, -np.inf), edges)
