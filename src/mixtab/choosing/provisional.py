"""Rough clusters that assume no family: a latent class model of the columns cut into bins.

They let each column's family be judged within clusters, where real groups no longer look like skew or
overdispersion. They grow by splitting, with nothing random, so the order of rows and columns does not matter.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from mixtab.data.embedding import mid_ranks

_MOST_CLUSTERS = 8
_EDGES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)  # finer in the tails, where small clusters show
_DOUBT = 0.02  # so that a few misplaced rows do not pass for heavy tails
_MOST_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Provisional:
    indicators: np.ndarray  # row, bin of any column
    owners: np.ndarray  # the column of each bin
    log_shares: np.ndarray
    log_probabilities: np.ndarray  # bin, cluster
    membership: np.ndarray
    log_likelihood: float

    @classmethod
    def find(cls, columns: list[np.ndarray], are_labels: list[bool]) -> "Provisional":
        blocks = [_indicators(values, is_label) for values, is_label in zip(columns, are_labels, strict=True)]
        indicators, owners = np.hstack(blocks), np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        best = cls._fit(indicators, owners, np.ones((len(indicators), 1), np.float32), 1)
        # Between AIC and BIC: a cluster too many does less harm here than one too few.
        price = (len(owners) - len(blocks) + 1) * (1 + np.log(len(indicators)) / 2) / 2
        while len(best.log_shares) < _MOST_CLUSTERS:
            tried = [cls._fit(indicators, owners, best.split(c), 3) for c in np.argsort(-best.log_shares)[:4]]
            larger = cls._fit(indicators, owners, max(tried, key=lambda fit: fit.log_likelihood).membership, 25)
            if larger.log_likelihood < best.log_likelihood + price:
                break
            best = larger
        return best

    @classmethod
    def _fit(cls, indicators: np.ndarray, owners: np.ndarray, membership: np.ndarray, steps: int) -> "Provisional":
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        for _ in range(steps):
            counts, sizes = indicators.T @ membership + 0.5, membership.sum(0) + 1
            log_probabilities = np.log(counts / np.add.reduceat(counts, starts)[owners])
            scores = (indicators @ log_probabilities + np.log(sizes / sizes.sum())).T.copy()
            membership = softmax(scores, axis=0).T
        total = float(logsumexp(scores, axis=0).sum(dtype=float))
        return cls(indicators, owners, np.log(sizes / sizes.sum()), log_probabilities, membership, total)

    def split(self, cluster: int) -> np.ndarray:
        """Across the direction in which different columns vary together most."""
        weights = self.membership[:, cluster]
        mean = weights @ self.indicators / (weights.sum() + 1e-9)
        centred, same = (self.indicators - mean) / np.sqrt(mean + 0.02), self.owners[:, None] == self.owners
        direction = centred[np.argmax(weights * (centred**2).sum(1))]
        covariance = (centred.T * weights) @ centred * ~same / (weights.sum() + 1e-9)
        for _ in range(40):
            direction = covariance @ direction + direction
            direction /= np.linalg.norm(direction) + 1e-9
        side = centred @ direction > 0
        membership = np.column_stack([self.membership, weights * side])
        membership[side, cluster] = 0
        return membership

    def from_other_columns(self, column: int) -> np.ndarray | None:
        """Log memberships that leave this column out; None if they say nothing about it."""
        own = self.indicators[:, self.owners == column]
        scores = own @ self.log_probabilities[self.owners == column]
        others = log_softmax(
            (self.indicators @ self.log_probabilities + self.log_shares - scores).astype(float), axis=1
        )
        counts = own.sum(0) + 1e-9
        gain = logsumexp(others + scores, axis=1).sum() - counts @ np.log(counts / counts.sum())
        if gain < 5 + 1.5 * (len(self.log_shares) - 1) * (own.shape[1] - 1):
            return None
        return np.logaddexp(others + np.log1p(-_DOUBT), self.log_shares + np.log(_DOUBT))


def _indicators(values: np.ndarray, is_label: bool) -> np.ndarray:
    bins = values if is_label else np.where(np.isnan(values), np.nan, np.digitize(mid_ranks(values), _EDGES))
    levels, counts = np.unique(bins[~np.isnan(bins)], return_counts=True)
    common = levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]] if len(levels) else np.zeros(1)
    return (bins[:, None] == common).astype(np.float32)
