"""The whole table's counts, classification and criteria, as sums over its partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mixtab.distributed.rows import Partition, Rows
from mixtab.posterior.classification import assignments, total_entropy
from mixtab.posterior.criteria import Pointwise
from mixtab.posterior.draws import Draws, draws_for_rows
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.tables import feature_sums
from mixtab.posterior.totals import CriterionTotals, Totals


@dataclass(frozen=True, eq=False)
class Census:
    """What does not depend on the fit."""

    n_rows: int
    n_observations: float
    mean_weight: float
    overall: dict[str, np.ndarray]

    @classmethod
    def take(cls, rows: Rows, n_rows: int) -> "Census":
        encoding = rows.reading.encoding
        ((weight, count, by_column),) = rows.answer([_counts])
        mean_weight = weight / count if encoding.weights_are == "sampling" else 1.0
        with np.errstate(invalid="ignore"):
            overall = {name: np.divide(*sums) for name, sums in by_column.items()}
        return cls(n_rows, float(weight / mean_weight), float(mean_weight), overall)


def _counts(partition: Partition) -> list[Any]:
    table, counted = partition.table, partition.table.observed
    if table.units is not None:
        counted = table.starts_unit & (np.bincount(table.unit_of_row, counted) > 0)[table.unit_of_row]
    weights, columns = table.weights[counted], partition.reading.encoding.columns
    by_column = {column.name: feature_sums(column, table) for column in columns}
    return [weights.sum(), np.count_nonzero(weights), by_column]


def add_up(rows: Rows, census: Census, posteriors: Sequence[Posterior], maxima: Sequence[float]) -> list[Totals]:
    """For fits of different K, in one pass, so that their criteria can be paired row by row."""
    fits = [(posterior.model, _thinned(posterior.draws, census.n_rows)) for posterior in posteriors]
    ((classified, criteria),) = rows.answer([partial(_sums, fits)])
    ks = [posterior.model.k for posterior in posteriors]
    return [
        Totals(
            census.n_rows,
            census.n_observations,
            census.overall,
            float(maximum),
            assigned,
            entropy,
            tuple(_criterion(sums, place, ks, len(fits[place][1].flat), census.n_observations) for sums in criteria),
        )
        for place, (maximum, (assigned, entropy)) in enumerate(zip(maxima, classified, strict=True))
    ]


def _thinned(draws: Draws, n_rows: int) -> Draws:
    used = draws_for_rows(len(draws.flat), n_rows)
    statistics = {name: values[:, used] for name, values in draws.statistics.items()}
    return replace(draws, points=draws.points[:, used], statistics=statistics)


def _sums(fits: list[tuple[Any, Draws]], partition: Partition) -> list[Any]:
    data, classified, criteria = partition.data, [], []
    for model, draws in fits:
        posterior = Posterior(model, data, draws, seed=0, cores=1)
        classified.append([assignments(posterior), total_entropy(posterior)])
        criteria.append(posterior.waic_and_loo if draws.method != "em" else [])
    # A count stands for so many independent rows, and a sampling weight for one row that matters so much.
    spread = weights = posterior.counted_weights
    if data.weights_are == "sampling":
        spread = np.bincount(data.places, data.row_weights**2) * (weights > 0)
    return [classified, [_criterion_sums(by_fit, spread) for by_fit in zip(*criteria, strict=True)]]


def _criterion_sums(by_fit: Sequence[Pointwise], spread: np.ndarray) -> list[Any]:
    """Each fit's sums; then, of its terms less another fit's or less nothing, the moments behind a standard error."""
    figures, terms = [], np.array([each.elpd for each in by_fit])
    for each in by_fit:
        limits = () if each.pareto_k is None else (each.good_k, 1)
        k_above = {limit: each.count_k_above(limit) for limit in limits}
        figures.append([each.total, each.effective_parameters, each.for_arviz(each.data).warning, k_above])
    differences = (own - np.vstack([terms, np.zeros_like(own)]) for own in terms)
    return [figures, spread.sum(), np.array([[each @ spread, each**2 @ spread] for each in differences])]


def _criterion(sums: list[Any], place: int, ks: list[int], n_draws: int, n_observations: float) -> CriterionTotals:
    figures, spread, moments = sums
    (total, penalty, warnings, k_above), (first, second) = figures[place], moments[place]
    means = (total - np.array([*(each[0] for each in figures), 0])) / n_observations
    *paired, error = np.sqrt(np.maximum(second - 2 * means * first + means**2 * spread, 0)).tolist()
    by_k = dict(zip(ks, paired, strict=True))
    return CriterionTotals(ks[place], total, penalty, error, n_draws, bool(warnings), k_above, by_k)
