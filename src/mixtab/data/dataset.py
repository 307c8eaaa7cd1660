"""The rows that a model is fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixtab.data.survey import Sampling, SurveyDesign
from mixtab.data.table import Table, unweighted_rows
from mixtab.data.weights import WeightsAre


@dataclass(frozen=True, eq=False)
class Dataset:
    distinct: Table  # every distinct row once
    places: np.ndarray  # each of the user's rows in `distinct`
    row_weights: np.ndarray  # sampling weights are scaled to average 1
    weights_are: WeightsAre = "counts"
    design: SurveyDesign | None = None

    @classmethod
    def of(cls, table: Table, weights_are: WeightsAre = "counts", design: SurveyDesign | None = None) -> "Dataset":
        return cls(*table.collapse(), table.weights, weights_are, design)

    @cached_property
    def sampling(self) -> Sampling:
        """Of the user's rows."""
        units = None if self.distinct.units is None else self.distinct.units[self.places]
        return Sampling.of(Table({}, self.row_weights, self.row_weights, units=units), self.weights_are, self.design)

    @cached_property
    def independent_rows(self) -> np.ndarray:
        """For each distinct row, how many separate observations it stands for; a unit is one, on its first row."""
        rows = self.distinct.weights if self.weights_are == "counts" else np.bincount(self.places, self.row_weights > 0)
        return rows * self.informative * self.distinct.starts_unit

    def rows(self, positions: np.ndarray | slice = slice(None)) -> Table:
        """The user's rows at these positions."""
        return replace(self.distinct.take(self.places[positions]), weights=self.row_weights[positions])

    @cached_property
    def informative(self) -> np.ndarray:
        """The distinct rows of units that have a weight, and in which anything was observed."""
        units = self.distinct.unit_of_row
        return (np.bincount(units, self.distinct.observed) > 0)[units] & (self.distinct.weights > 0)

    @cached_property
    def table(self) -> Table:
        """The distinct rows that bear on the fit."""
        return self.distinct if self.informative.all() else self.distinct.take(self.informative)

    def unweighted(self, most: int) -> Table:
        """Up to about `most` rows that stand for the table without their weights.

        Counts repeat a row. Sampling weights never do, since copies would pass for dependence; and the heaviest
        twentieth count as no heavier than the rest, or a single large weight would leave hardly any rows.
        """
        table = self.table
        weights = table.weights[table.first_rows]
        if self.weights_are == "sampling":
            heavy = np.quantile(self.row_weights[self.row_weights > 0], 0.95)
            capped = np.bincount(self.places, np.minimum(self.row_weights / heavy, 1))
            weights = capped[self.informative][table.first_rows]
        return table.take_units(unweighted_rows(weights, max(most * len(weights) // len(table), 1)))

    @cached_property
    def n_observations(self) -> float:
        """The total weight of the units that bear on the fit."""
        return float(self.table.unit_weights.sum())
