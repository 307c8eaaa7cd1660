"""Within clusters, are columns related to each other and to the covariates only as the model says?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mixtab.checks.replicates import N_BINS, BinnedColumn
from mixtab.threads import thread_map

_MOST_INDICATORS = 6
_RANK_SCORES = np.array([-1.3, -0.75, -0.4, -0.13, 0.13, 0.4, 0.75, 1.3])  # half the normal score of each bin
_RARE = 0.25  # keeps one chance meeting of two rare levels from counting as perfect correlation


def check_pairs(columns: list[BinnedColumn], clusters: np.ndarray, k: int, cores: int, related: bool) -> pd.DataFrame:
    """The statistic adds up rows x squared correlation over clusters, and over the indicators of a label.

    If the model has `related` columns, correlations are measured from those that it expects.
    """
    scores = [_scores(column) for column in columns]
    sizes = np.array([len(table) for table in scores])
    owners, starts = np.repeat(np.arange(len(columns)), sizes), np.cumsum(sizes) - sizes
    width = max(table.shape[1] for table in scores) + 1  # the last, which bin -1 picks, is for missing
    lookup = np.vstack([np.pad(table, ((0, 0), (0, width - table.shape[1]))) for table in scores]).astype(np.float32)
    # The model says nothing of two columns that it conditions on, and those come last.
    first, second = np.triu_indices(sum(column.family is not None for column in columns), 1, len(columns))

    def correlations(s: int, side: str) -> Iterator[tuple[int, int, np.ndarray]]:
        """In one replicate, each cluster with its size."""
        order = np.argsort(clusters[s], kind="stable")
        edges = np.searchsorted(clusters[s][order], np.arange(k + 1))
        bins = np.array([getattr(column.within_clusters, side)[s] for column in columns]).take(order, axis=1)
        seen = (bins >= 0)[owners]
        features = np.array([row.take(bins[owner]) for row, owner in zip(lookup, owners, strict=True)])
        for cluster, part in enumerate(map(slice, edges, edges[1:])):
            if (size := int(part.stop - part.start)) > 1:
                n_seen = np.maximum(seen[:, part].sum(1, keepdims=True, dtype=np.float32), 1)
                centred = (features[:, part] - features[:, part].sum(1, keepdims=True) / n_seen) * seen[:, part]
                products = centred @ centred.T
                squares = np.diag(products)
                products /= np.sqrt(np.outer(squares, squares) + np.float32(_RARE * size))
                yield cluster, size, products

    expected = np.zeros((k, *(2 * [len(owners) if related else 1])), np.float32)
    for s in range(len(clusters) * related):
        for cluster, _, found in correlations(s, "replicated"):
            expected[cluster] += found / len(clusters)

    def statistic(s: int, side: str) -> np.ndarray:
        total = np.zeros((len(owners), len(owners)), np.float32)
        for cluster, size, found in correlations(s, side):
            total += size * (found - expected[cluster] if related else found) ** 2
        if len(owners) > len(columns):
            total = np.add.reduceat(np.add.reduceat(total, starts, axis=0), starts, axis=1)
        return total[first, second]

    def sums(replicates: np.ndarray) -> np.ndarray:
        found = np.zeros((4, len(first)))
        for s in replicates:
            observed, replicated = statistic(s, "observed"), statistic(s, "replicated")
            gap = np.cbrt(observed) - np.cbrt(replicated)  # the cube root of such a sum is close to normal
            found += observed, replicated, gap, gap**2
        return found

    count = len(clusters)
    parts = thread_map(sums, np.array_split(np.arange(count), 4), cores)
    observed, replicated, gap, square = np.sum(parts, axis=0) / count
    sd = np.sqrt(np.maximum((square - gap**2) * count / (count - 1), 0.3**2))
    seen = np.array([len(column.values) for column in columns]) / clusters.shape[1]
    rows = np.maximum(clusters.shape[1] * seen[first] * seen[second], 1) * np.minimum(sizes[first], sizes[second])
    names = np.array([column.name for column in columns], dtype=object)
    return pd.DataFrame(
        {
            "first": pd.array(names[first], dtype="str"),
            "second": pd.array(names[second], dtype="str"),
            "observed": np.sqrt(observed / rows),
            "replicated": np.sqrt(replicated / rows),
            "misfit": np.sqrt(np.maximum(observed - replicated, 0) / rows),
            "z": gap / sd,
            "two_sided": False,
        }
    )


def _scores(column: BinnedColumn) -> np.ndarray:
    """(feature, bin): one rank score for numbers, and an indicator for each common level of a label."""
    if not column.is_label:
        # The few values of a rare count lie many bins apart, which would make much of one coincidence.
        return _RANK_SCORES.reshape(1, N_BINS) / (1 if len(np.unique(column.values)) > 3 else 1.5)
    return np.eye(column.n_bins)[: 1 if column.n_bins == 2 else _MOST_INDICATORS]
