"""Gives each cluster the same number in every draw (Stephens, 2000)."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from mixtab.data.table import Table
from mixtab.engine.density import predict
from mixtab.model.model import Model
from mixtab.posterior.membership import mean_membership, mean_shares

_VALUES = 12_000_000  # draws x rows x clusters held at once
_ROWS_PER_CLUSTER = 50
_POOL = 20_000


def relabel(model: Model, fitted: Table, points: np.ndarray, pivot: np.ndarray, cores: int) -> np.ndarray:
    """Points of shape (draw, coordinate), each renumbered to agree best with the mean memberships of all."""
    return model.permute(points, matching_orders(model, fitted, points, pivot, cores))


def matching_orders(model: Model, fitted: Table, points: np.ndarray, pivot: np.ndarray, cores: int) -> np.ndarray:
    """For each draw, the old cluster that takes each new number."""
    fixed = len(model.encoding.known_clusters)
    if model.k - fixed < 2:
        return np.tile(np.arange(model.k), (len(points), 1))
    table, reference = _representative_rows(model, fitted, pivot, len(points))
    parts = predict(
        model, table, points, lambda p, _: p.membership.astype(np.float32), cores, each_draw=True, log_likelihood=False
    )
    return match_clusters(np.concatenate(parts, axis=1), reference, table.weights, fixed)


def match_clusters(membership: np.ndarray, reference: np.ndarray, weights: np.ndarray, fixed: int) -> np.ndarray:
    """The orders for memberships by draw, row and cluster, starting from those that agree best with `reference`."""
    n_draws, n_rows, k = membership.shape
    flat, orders = membership.transpose(0, 2, 1).reshape(-1, n_rows), None
    for _ in range(20):
        log_reference = (np.log(reference + 1e-6) * weights[:, None]).astype(np.float32)
        agreement = (flat @ log_reference).reshape(n_draws, k, k)
        previous, orders = orders, _best_orders(agreement, fixed)
        if previous is not None and (previous != orders).any(1).mean() < 0.001:
            break
        chosen = (orders[:, None, :] == np.arange(k)[:, None]).reshape(-1, k).astype(np.float32)
        reference = flat.T @ chosen / n_draws
    assert orders is not None
    return orders


def _best_orders(agreement: np.ndarray, fixed: int) -> np.ndarray:
    """For each draw, the old cluster that takes each new number. agreement is (draw, old, new)."""
    orders = np.tile(np.arange(agreement.shape[1]), (len(agreement), 1))
    free = agreement[:, fixed:, fixed:]
    for draw in np.flatnonzero((free.argmax(2) != np.arange(free.shape[1])).any(1)):
        orders[draw, fixed:] = fixed + linear_sum_assignment(free[draw].T, maximize=True)[1]
    return orders


def _representative_rows(model: Model, fitted: Table, pivot: np.ndarray, n_draws: int) -> tuple[Table, np.ndarray]:
    """Rows from every cluster, however small, weighted to stand for the table; and their memberships at the pivot."""
    rng = np.random.default_rng(0)
    table = fitted.sample(_POOL, rng)
    membership = mean_membership(model, table, pivot[None], 1)
    clusters, weights = membership.argmax(1)[table.first_rows], table.weights[table.first_rows]
    each = int(np.clip(_VALUES * len(weights) // (len(table) * n_draws * model.k**2), 4, _ROWS_PER_CLUSTER))
    chance = np.minimum(each * weights / np.bincount(clusters, weights)[clusters], 1)
    kept = np.flatnonzero(rng.random(len(weights)) < chance)
    chosen = table.take_units(kept, (weights / chance)[kept])
    return chosen, membership[table.first_rows][kept][chosen.unit_of_row]


def order_by_share(model: Model, fitted: Table, points: np.ndarray) -> np.ndarray:
    """Renumber all draws alike, largest cluster first. Clusters with known labels keep their numbers."""
    return model.permute(points, np.tile(by_falling_share(model, fitted, points), (len(points), 1)))


def by_falling_share(model: Model, fitted: Table, points: np.ndarray) -> np.ndarray:
    fixed = len(model.encoding.known_clusters)
    some = points if not model.covariates else points[:: len(points) // 500 + 1]
    shares = mean_shares(model, fitted, model.constrain(some, shares_only=True)).mean(0)
    return np.concatenate([np.arange(fixed), fixed + np.argsort(-shares[fixed:], kind="stable")])
