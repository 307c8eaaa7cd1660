"""Gives each cluster the same number in every draw (Stephens, 2000)."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from mixtab.data.table import Table
from mixtab.model.density import predict
from mixtab.model.space import Space
from mixtab.posterior.membership import mean_membership, mean_shares

_VALUES = 12_000_000  # draws x rows x clusters held at once
_ROWS_PER_CLUSTER = 50
_POOL = 20_000


def relabel(space: Space, points: np.ndarray, pivot: np.ndarray, cores: int) -> np.ndarray:
    """Points of shape (draw, coordinate), each renumbered to agree best with the mean memberships of all."""
    fixed = len(space.encoding.known_clusters)
    if space.k - fixed < 2:
        return points
    table, reference = _witnesses(space, pivot, len(points))
    parts = predict(
        space, table, points, lambda p, _: p.membership.astype(np.float32), cores, each_draw=True, log_likelihood=False
    )
    membership = np.concatenate(parts, axis=1).transpose(0, 2, 1).copy()  # draw, cluster, row
    flat, orders = membership.reshape(-1, len(table)), None
    for _ in range(20):
        log_reference = (np.log(reference + 1e-6) * table.weights[:, None]).astype(np.float32)
        agreement = (flat @ log_reference).reshape(len(points), space.k, space.k)
        previous, orders = orders, _best_orders(agreement, fixed)
        if previous is not None and (previous != orders).any(1).mean() < 0.001:
            break
        chosen = (orders[:, None, :] == np.arange(space.k)[:, None]).reshape(-1, space.k).astype(np.float32)
        reference = flat.T @ chosen / len(points)
    assert orders is not None
    return space.permute(points, orders)


def _best_orders(agreement: np.ndarray, fixed: int) -> np.ndarray:
    """For each draw, the old cluster that takes each new number. agreement is (draw, old, new)."""
    orders = np.tile(np.arange(agreement.shape[1]), (len(agreement), 1))
    free = agreement[:, fixed:, fixed:]
    for draw in np.flatnonzero((free.argmax(2) != np.arange(free.shape[1])).any(1)):
        orders[draw, fixed:] = fixed + linear_sum_assignment(free[draw].T, maximize=True)[1]
    return orders


def _witnesses(space: Space, pivot: np.ndarray, n_draws: int) -> tuple[Table, np.ndarray]:
    """Rows from every cluster, however small, weighted to stand for the table; and their memberships at the pivot."""
    rng = np.random.default_rng(0)
    table = space.problem.table.sample(_POOL, rng)
    membership = mean_membership(space, table, pivot[None], 1)
    clusters = membership.argmax(1)
    each = int(np.clip(_VALUES // (n_draws * space.k**2), 4, _ROWS_PER_CLUSTER))
    chance = np.minimum(each * table.weights / np.bincount(clusters, table.weights)[clusters], 1)
    kept = rng.random(len(table)) < chance
    witnesses = table.take(kept)
    return Table(witnesses.values, witnesses.design, witnesses.weights / chance[kept], witnesses.labels), membership[
        kept
    ]


def order_by_share(space: Space, points: np.ndarray) -> np.ndarray:
    """Renumber all draws alike, largest cluster first. Clusters with known labels keep their numbers."""
    fixed = len(space.encoding.known_clusters)
    some = points if space.coefficient is None else points[:: len(points) // 500 + 1]
    shares = mean_shares(space, space.constrain(some, shares_only=True)).mean(0)
    order = np.concatenate([np.arange(fixed), fixed + np.argsort(-shares[fixed:], kind="stable")])
    return space.permute(points, np.tile(order, (len(points), 1)))
