"""How cleanly the clusters divide the rows, which columns divide them, and which rows stand for them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr, softmax

from mixtab.data.embedding import embed, mid_ranks
from mixtab.data.table import is_missing
from mixtab.model.columns import ColumnPart
from mixtab.posterior.posterior import Posterior

_IMPORTANCE_ROWS = 5_000
_EXEMPLAR_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Classification:
    """docs/checks.md has the formulas."""

    entropy: float  # relative: 1 when every row is certain, 0 when memberships say nothing
    average_posterior_probability: pd.Series
    odds_of_correct_classification: pd.Series
    true_given_assigned: pd.DataFrame  # each row adds up to 1
    assigned_given_true: pd.DataFrame
    counts: pd.Series  # of the rows assigned to each cluster

    @property
    def by_cluster(self) -> pd.DataFrame:
        return pd.concat([self.counts, self.average_posterior_probability, self.odds_of_correct_classification], axis=1)

    def __repr__(self) -> str:
        return f"Relative entropy {self.entropy:.3f}\n{self.by_cluster.round(3).to_string()}"


def total_entropy(posterior: Posterior) -> float:
    if posterior.totals:
        return posterior.totals.entropy
    return float(posterior.counted_weights @ entr(posterior.membership).sum(1))


def assignments(posterior: Posterior) -> np.ndarray:
    """(assigned, true): the expected number of rows."""
    if posterior.totals:
        return posterior.totals.assignments
    membership, weights, k = posterior.membership, posterior.counted_weights, posterior.model.k
    return np.array([np.bincount(membership.argmax(1), weights * column, k) for column in membership.T]).T


def classification(posterior: Posterior, names: pd.Index) -> Classification:
    joint, k = assignments(posterior), len(names)
    assigned, true = names.rename("assigned"), names.rename("true")
    with np.errstate(all="ignore"):
        true_given_assigned = joint / joint.sum(1, keepdims=True)
        average, shares = np.diag(true_given_assigned), posterior.shares
        odds = average / (1 - average) / (shares / (1 - shares))
        return Classification(
            1 - total_entropy(posterior) / (joint.sum() * np.log(k)) if k > 1 else 1.0,
            pd.Series(average, names, name="average_posterior_probability"),
            pd.Series(odds, names, name="odds_of_correct_classification"),
            pd.DataFrame(true_given_assigned, assigned, true),
            pd.DataFrame((joint / joint.sum(0)).T, true, assigned),
            pd.Series(joint.sum(1).round(6), names, name="rows"),
        )


def importance(posterior: Posterior) -> pd.Series:
    """The share of the uncertainty about a row's cluster that each column alone removes."""
    model, shares = posterior.model, posterior.shares
    table = posterior.data.table.sample(_IMPORTANCE_ROWS, posterior.rng(1))
    means = {name: values.mean(0, keepdims=True) for name, values in posterior.values.items()}
    membership = posterior.membership_of(table) if model.has_dependence else None
    found = dict.fromkeys(table.values, 0.0)
    for name, part in model.columns.items():
        if model.k > 1 and (seen := ~is_missing(table.values[name])).any():
            values, weights = table.values[name][seen], table.weights[seen] / table.weights[seen].sum()
            if part.parents and membership is not None:  # its density given the cluster alone has no formula
                alone, free = _mean_within_bins(part, values, weights, membership[seen])
            else:
                scores = part.log_density(values, {key: v[0] for key, v in model.parameters_of(name, means).items()})
                alone = softmax(scores + np.log(shares), axis=1)
                free = sum(v.span.stop - v.span.start for v in model.by_column[name].values()) / model.k
            before = entr(weights @ alone).sum()
            # Fitted parameters make even noise look informative, by about half a log unit each.
            chance = free * (model.k - 1) / (2 * posterior.n_observations)
            removed = max(before - weights @ entr(alone).sum(1) - chance, 0)
            found[name] = removed / max(before, entr(shares).sum())
    return pd.Series(found, name="importance").rename_axis("column").sort_values(ascending=False, kind="stable")


def _mean_within_bins(
    part: ColumnPart, values: np.ndarray, weights: np.ndarray, membership: np.ndarray
) -> tuple[np.ndarray, float]:
    """For each row, the mean membership of the rows with a like value; and the number of bins less one."""
    features = values if part.column.levels else np.nan_to_num(part.family.features(values, ()))
    count = np.clip(len(values) ** 0.5 // 1, 2, 24)
    bins = pd.factorize(features if part.column.levels else (mid_ranks(features) * count).astype(int))[0]
    totals = np.array([np.bincount(bins, weights * column) for column in membership.T]).T
    return (totals / totals.sum(1, keepdims=True))[bins], len(totals) - 1


def exemplars(posterior: Posterior, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions and clusters of each cluster's most typical rows: sure members, complete, and near its centre."""
    data, rng = posterior.data, posterior.rng(2)
    membership = posterior.membership[data.places]
    assigned = np.where(data.informative[data.places], membership.argmax(1), -1)
    each = _EXEMPLAR_ROWS // posterior.model.k + n
    pool = np.sort(
        np.concatenate([rng.permutation(np.flatnonzero(assigned == c))[:each] for c in range(posterior.model.k)])
    )
    table = data.rows(pool)
    points = embed(posterior.model.encoding, table)
    n_missing = np.isnan(np.column_stack(list(table.values.values()))).sum(1)
    chosen = []
    for cluster in np.unique(assigned[pool]):
        inside, probability = assigned[pool] == cluster, membership[pool, cluster]
        centre = np.average(points, axis=0, weights=probability * table.weights + 1e-300)
        unsure = probability < 0.9 * probability[inside].max()
        order = np.lexsort((((points - centre) ** 2).sum(1), n_missing, unsure))
        chosen.append(pool[order[inside[order]][:n]])
    positions = np.concatenate(chosen)
    return positions, assigned[positions]
