"""A table with its encoding and priors: all of the model that does not depend on K."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixtab.data.encoding import Encoding
from mixtab.data.table import Table, unweighted_rows
from mixtab.errors import DataError
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter


@dataclass(frozen=True, eq=False)
class Problem:
    encoding: Encoding
    distinct: Table  # every distinct row once
    places: np.ndarray  # each of the user's rows in `distinct`
    row_weights: np.ndarray
    concentration: float

    @classmethod
    def of(cls, encoding: Encoding, table: Table, concentration: float) -> "Problem":
        return cls(encoding, *table.collapse(), table.weights, concentration)

    def rows(self, positions: np.ndarray | slice = slice(None)) -> Table:
        """The user's rows at these positions."""
        table = self.distinct.take(self.places[positions])
        return Table(table.values, table.design, self.row_weights[positions], table.labels)

    @cached_property
    def informative(self) -> np.ndarray:
        return self.distinct.observed & (self.distinct.weights > 0)

    @cached_property
    def table(self) -> Table:
        """The distinct rows that bear on the fit."""
        return self.distinct if self.informative.all() else self.distinct.take(self.informative)

    def unweighted(self, most: int) -> Table:
        """Up to `most` rows that stand for the table without their weights.

        Whole weights count repeats. Others do not, so no row is then taken twice: copies would pass for dependence.
        """
        weights = self.table.weights
        if (self.row_weights != np.round(self.row_weights)).any():
            weights = weights / self.row_weights.max()
        return self.table.take(unweighted_rows(weights, most))

    @cached_property
    def n_observations(self) -> float:
        return float(self.table.weights.sum())

    @cached_property
    def scaled(self) -> dict[str, tuple[dict[str, Parameter], dict[str, np.ndarray]]]:
        """Each column's parameters and constants."""
        scaled = {}
        for column in self.encoding.columns:
            observed = Observed.of(self.table.values[column.name], self.table.weights, column.levels)
            if not len(observed.values):
                raise DataError(f"Column {column.name!r} has values only in rows of weight 0. Leave it out.")
            scaled[column.name] = column.family.resolve(column.name, observed), column.family.constants(observed)
        return scaled

    @cached_property
    def covariate_scales(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the unit of each covariate term: a standard deviation, or 1 for a level."""
        terms = [Observed(values, self.table.weights) for values in self.table.design.T]
        units = [1.0 if level else term.sd for term, (_, level) in zip(terms, self.encoding.terms, strict=True)]
        return np.array([term.mean for term in terms]), np.array(units)

    def standardise(self, design: np.ndarray) -> np.ndarray:
        centres, units = self.covariate_scales
        return (design - centres) / units
