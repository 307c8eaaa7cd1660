"""Fills missing cells from the posterior predictive distribution."""

import numpy as np
import pandas as pd

from mixtab.data.columns import Column
from mixtab.data.filling import fill_frame
from mixtab.data.table import Table
from mixtab.model.completion import draw_missing, expect_missing, related_columns
from mixtab.model.simulation import row_parameters, with_totals
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.predictive import draw_clusters

_DRAWS_FOR_MEAN = 200
_CELLS_AT_ONCE = 2_000_000


def impute(
    posterior: Posterior, frame: pd.DataFrame, count: int | None, rng: np.random.Generator
) -> list[pd.DataFrame]:
    """`count` random completions of the table, or with None the one best guess."""
    encoding = posterior.model.encoding
    table = encoding.read(frame)
    found = encoding.locate(frame)
    given = {c.name: c.read_cells(found, len(frame), "error") for c in encoding.columns if c.family.n_given}
    imputer = _Imputer(posterior, table, given, rng)
    completions = [imputer.best()] if count is None else imputer.random(count)
    return [fill_frame(encoding, frame, imputer.rows, completion) for completion in completions]


class _Imputer:
    """Values for the missing cells of a table. `given` has, by column, the cells that are conditioned on."""

    def __init__(
        self, posterior: Posterior, table: Table, given: dict[str, np.ndarray], rng: np.random.Generator
    ) -> None:
        self._posterior, self._rng, self._given = posterior, rng, given
        incomplete = [np.isnan(values).reshape(len(table), -1).any(1) for values in table.values.values()]
        # The other rows of a unit bear on its cluster.
        self.rows = np.flatnonzero(np.bincount(table.unit_of_row, np.any(incomplete, axis=0))[table.unit_of_row])
        self._table = table.take(self.rows)
        self._gaps = {
            name: np.flatnonzero(gaps[self.rows]) for name, gaps in zip(table.values, incomplete, strict=True)
        }
        self._columns = [column for column in posterior.model.encoding.columns if len(self._gaps[column.name])]
        related = {part.name for part in related_columns(posterior.model)}
        self._any_related = any(column.name in related for column in self._columns)
        self._columns = [column for column in self._columns if column.name not in related]
        self._totals = with_totals(
            posterior.model, self._table, posterior.data.table, np.random.default_rng(posterior.seed)
        )

    def random(self, count: int) -> list[dict[str, np.ndarray]]:
        """`count` completions of `rows`, each from its own posterior draw."""
        draws, clusters = self._draws_and_clusters(count)
        return [
            {c.name: self._completed(c, self._fill(c, draws[[i]], clusters[[i]])[0]) for c in self._columns}
            | self._related(draws[i], clusters[i])
            for i in range(count)
        ]

    def _related(self, draw: int, clusters: np.ndarray) -> dict[str, np.ndarray]:
        if not self._any_related:
            return {}
        values = {name: array[[draw]] for name, array in self._posterior.values.items()}
        return draw_missing(self._posterior.model, values, self._table, clusters, self._rng)

    def best(self) -> dict[str, np.ndarray]:
        """The predictive mean of each number, and the most probable level of each label."""
        posterior, filled = self._posterior, {}
        membership = posterior.membership_of(self._table)
        widest = max((len(self._gaps[c.name]) * len(c.sources) for c in self._columns if c.family.is_vector), default=0)
        if widest:
            draws, clusters = self._draws_and_clusters(_DRAWS_FOR_MEAN)
        for column in self._columns:
            if column.family.is_vector:  # the row's other cells matter, so there is no formula by cluster
                batches = np.array_split(
                    np.arange(len(draws)), min(widest * len(draws) // _CELLS_AT_ONCE + 1, len(draws))
                )
                sums = [self._fill(column, draws[batch], clusters[batch]).sum(0) for batch in batches]
                best = np.sum(sums, axis=0) / len(draws)
            else:
                expected = (
                    posterior.model.columns[column.name]
                    .expected(**posterior.model.parameters_of(column.name, posterior.values))
                    .mean(0)
                )
                best = membership[self._gaps[column.name]] @ expected
                best = best.argmax(1) if best.ndim == 2 else best
            filled[column.name] = self._completed(
                column, best if column.family.kind == "continuous" else np.round(best)
            )
        if self._any_related:
            means = {name: array.mean(0, keepdims=True) for name, array in posterior.values.items()}
            for name, values in expect_missing(posterior.model, means, self._table, membership, self._rng).items():
                filled[name] = values if posterior.model.columns[name].family.kind == "continuous" else values.round()
        return filled

    def _draws_and_clusters(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        draws = self._rng.integers(len(self._posterior.draws.flat), size=count)
        if not len(self.rows):
            return draws, np.zeros((count, 0), int)
        return draws, draw_clusters(self._posterior, self._table, draws, self._rng)

    def _fill(self, column: Column, draws: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        model, gaps = self._posterior.model, self._gaps[column.name]
        values = self._table.values[column.name][gaps]
        like = self._totals[column.name][gaps]
        if column.name in self._given:
            given = self._given[column.name][self.rows[gaps]]
            like = np.where(np.isnan(given), like, given)
        part, cells = model.columns[column.name], model.cells(self._table.values) | self._table.inputs
        parents = {name: cells[name][gaps] for name in column.family.given}
        parameters = row_parameters(model, part, self._posterior.values, draws[:, None], clusters[:, gaps], parents)
        return part.recorded(column.family.fill(self._rng, values, like, **parameters))

    def _completed(self, column: Column, filled: np.ndarray) -> np.ndarray:
        values = self._table.values[column.name].copy()
        values[self._gaps[column.name]] = filled
        return values
