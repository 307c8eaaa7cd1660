"""Does each column's family describe it?"""

from typing import Any

import numpy as np

from mixtab.checks.replicates import BinnedColumn, Bins

# The bins, between the replicates' quantiles, whose share of the rows each statistic is.
_STATISTICS = {"spread": [0, 1, 6, 7], "skew": [0, 1, 2, 3], "lower tail": [0], "upper tail": [7]}


def check_column(column: BinnedColumn, clusters: np.ndarray, k: int) -> list[dict[str, Any]]:
    family, n_seen, rows = column.family, max(len(column.values), 1), []
    assert family

    def test(statistic: str, scope: str, observed: Any, replicated: np.ndarray, two_sided: bool = True) -> None:
        # On this scale a count has a standard deviation near 1, even a small count.
        roots = 2 * np.sqrt(replicated + 3 / 8)
        gaps = 2 * np.sqrt(observed + 3 / 8) - roots
        # Averaging removes the table's own variation with the clusters drawn, so the replicates' alone bounds the rest.
        sd = max(min(gaps.std(ddof=1), roots.std(ddof=1)), 0.5)
        gap = (np.mean(observed) - replicated.mean()) / n_seen
        rows.append(
            {
                "column": column.name,
                "family": family.name,
                "statistic": statistic,
                "scope": scope,
                "observed": np.mean(observed) / n_seen,
                "replicated": replicated.mean() / n_seen,
                "misfit": abs(gap) if two_sided else max(gap, 0.0),
                "z": gaps.mean() / sd,
                "two_sided": two_sided,
            }
        )

    scopes = {
        "overall": (column.overall, np.zeros((1, 1), np.int8), 1),
        "within clusters": (column.within_clusters, clusters, k),
    }
    for scope, (binned, groups, n_groups) in list(scopes.items())[: min(k, 2)]:
        observed, replicated = _counts(binned, groups, n_groups, column.n_bins)
        if not column.is_label:
            for statistic, bins in _STATISTICS.items():
                test(statistic, scope, observed[..., bins].sum((1, 2)), replicated[..., bins].sum((1, 2)))
        shares = replicated.sum(0) / np.maximum(replicated.sum((0, 2)), 1)[:, None]
        expected = replicated.sum(2, keepdims=True) * shares
        in_table, in_replicates = (np.abs(counts - expected).sum((1, 2)) / 2 for counts in (observed, replicated))
        test("level frequencies" if column.is_label else "shape", scope, in_table, in_replicates, two_sided=False)
    if column.zeros:
        test("zeros", "overall", *column.zeros)
    return rows


def _counts(binned: Bins, groups: np.ndarray, n_groups: int, n_bins: int) -> list[np.ndarray]:
    """(replicate, group, bin), observed and replicated."""
    count = len(binned.replicated)
    first = (np.arange(count)[:, None] * n_groups + groups) * (n_bins + 1) + 1
    return [
        np.bincount((first + bins).ravel(), minlength=count * n_groups * (n_bins + 1)).reshape(count, n_groups, -1)[
            ..., 1:
        ]
        for bins in (binned.observed, binned.replicated)
    ]
