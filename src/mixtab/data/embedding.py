"""Rows as points, for work that needs a distance: seeding the search, and maps."""

import numpy as np
from scipy.special import ndtri

from mixtab.data.columns import Column
from mixtab.data.encoding import Encoding
from mixtab.data.table import Table

_MOST_LEVELS = 30


def embed(encoding: Encoding, table: Table) -> np.ndarray:
    """Centred features of like scale for every kind of column, with zero for a missing cell."""
    return np.hstack(features_by_column(encoding, table))


def features_by_column(encoding: Encoding, table: Table) -> list[np.ndarray]:
    return [_embed_column(column, table.values[column.name]).astype(np.float32) for column in encoding.columns]


def measurements(encoding: Encoding, table: Table) -> np.ndarray:
    """The columns of numbers, standardised but not ranked, which would bend the linear relations among them."""
    numbers = [c.family.features(table.values[c.name], ()) for c in encoding.columns if not c.levels]
    numbers += [table.inputs[source.name] for source in encoding.given if not source.levels]
    return _standardised(np.column_stack([np.zeros((len(table), 0)), *numbers])).astype(np.float32)


def _embed_column(column: Column, values: np.ndarray) -> np.ndarray:
    if len(column.levels) > 2:
        counts = np.bincount(values[~np.isnan(values)].astype(int), minlength=len(column.levels))
        common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        return 1.5 * _centred(np.where(np.isnan(values)[:, None], np.nan, values[:, None] == common))
    features = column.family.features(values, column.levels).reshape(len(values), -1)
    if column.levels:
        return 2 * _centred(features)
    # Ranks tame skew and outliers, while the values keep the gaps between clusters.
    return (_standardised(features) + _centred(np.apply_along_axis(lambda x: ndtri(mid_ranks(x)), 0, features))) / 2


def _standardised(features: np.ndarray) -> np.ndarray:
    centred = _centred(features)
    return np.clip(centred / np.maximum(np.sqrt((centred**2).mean(0)), 1e-300), -4, 4)


def mid_ranks(values: np.ndarray) -> np.ndarray:
    """Each value's place in (0, 1) among those observed, with ties in the middle of their range."""
    seen, ranks = ~np.isnan(values), np.full(len(values), np.nan)
    _, places, counts = np.unique(values[seen], return_inverse=True, return_counts=True)
    ranks[seen] = ((np.cumsum(counts) - counts / 2) / max(seen.sum(), 1))[places]
    return ranks


def _centred(features: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(features)
    filled = np.where(seen, features, 0.0)
    return (filled - filled.sum(0) / np.maximum(seen.sum(0), 1)) * seen
