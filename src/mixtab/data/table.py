"""A table as arrays."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Table:
    """Every array runs over the rows. Labels are codes from 0, and NaN is a missing cell."""

    values: dict[str, np.ndarray]  # by schema entry: (row,) or (row, cell)
    weights: np.ndarray
    labels: np.ndarray  # the known cluster
    inputs: dict[str, np.ndarray] = field(default_factory=dict)  # columns that are conditioned on, not clustered on
    wild: dict[str, np.ndarray] = field(default_factory=dict)  # the wild cells, which are NaN in their own columns
    units: np.ndarray | None = None  # rows with one number are in one cluster; otherwise each row is a unit

    @classmethod
    def of(cls, values: dict[str, np.ndarray]) -> "Table":
        n_rows = len(next(iter(values.values())))
        return cls(values, np.ones(n_rows), np.full(n_rows, np.nan))

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Any) -> "Table":
        def taken(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {name: array[rows] for name, array in arrays.items()}

        units = None if self.units is None else self.units[rows]
        return Table(
            taken(self.values), self.weights[rows], self.labels[rows], taken(self.inputs), taken(self.wild), units
        )

    @cached_property
    def unit_of_row(self) -> np.ndarray:
        """Units numbered from 0 in order of appearance."""
        return np.arange(len(self)) if self.units is None else pd.factorize(self.units)[0]

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The first row of each unit."""
        return np.arange(len(self)) if self.units is None else np.unique(self.unit_of_row, return_index=True)[1]

    @cached_property
    def starts_unit(self) -> np.ndarray:
        return np.bincount(self.first_rows, minlength=len(self)) > 0

    @property
    def unit_weights(self) -> np.ndarray:
        """By row, and zero except on a unit's first, so that a sum counts each unit once."""
        return self.weights if self.units is None else self.weights * self.starts_unit

    def take_units(self, units: np.ndarray, weights: np.ndarray | None = None) -> "Table":
        """All rows of these units, with a weight for each unit. One that is taken twice becomes two."""
        if self.units is None:
            return replace(self.take(units), weights=np.ones(len(units)) if weights is None else weights)
        sizes = np.bincount(self.unit_of_row)
        new = np.repeat(np.arange(len(units)), sizes[units])
        within = np.arange(len(new)) - (np.cumsum(sizes[units]) - sizes[units])[new]
        rows = np.argsort(self.unit_of_row, kind="stable")[(np.cumsum(sizes) - sizes)[units][new] + within]
        return replace(self.take(rows), units=new, weights=np.ones(len(new)) if weights is None else weights[new])

    def sample(self, size: int, rng: np.random.Generator) -> "Table":
        """A miniature of about `size` in weight, if there are more units than that."""
        weights = self.weights[self.first_rows]
        if len(weights) <= size:
            return self
        scaled = weights * size / weights.sum()
        kept = np.flatnonzero(rng.random(len(weights)) < scaled)
        return self.take_units(kept, np.maximum(scaled[kept], 1.0))

    def split(self, largest: int) -> list[slice]:
        """Runs of rows of about equal length, none of which cuts a unit."""
        edges = np.linspace(0, len(self), -(-len(self) // largest) + 1).round().astype(int)
        if self.units is not None and len(self):
            last_rows = np.zeros(len(self.first_rows), int)
            last_rows[self.unit_of_row] = np.arange(len(self))
            ends = np.flatnonzero(np.maximum.accumulate(last_rows[self.unit_of_row]) == np.arange(len(self))) + 1
            edges = np.unique([0, *ends[np.searchsorted(ends, edges[1:])]])
        return list(map(slice, edges.tolist(), edges[1:].tolist()))

    @property
    def observed(self) -> np.ndarray:
        """The rows in which anything was observed."""
        seen = ~np.isnan(self.labels)
        for array in self.values.values():
            seen |= ~is_missing(array)
        return seen

    def collapse(self) -> tuple["Table", np.ndarray]:
        """The distinct rows, sorted and with their weights added up, and each row's place among them.

        Sorting makes a fit independent of the order of the rows. The rows of units are sorted but never merged.
        """
        cells = [cell for array in self.values.values() for cell in array.reshape(len(self), -1).T]
        cells += [*self.inputs.values(), self.labels, *self.wild.values()]
        places, firsts = distinct_rows(cells if self.units is None else [self.units, *cells, np.arange(len(self))])
        return replace(self.take(firsts), weights=np.bincount(places, self.weights)), places


def unweighted_rows(weights: np.ndarray, most: int) -> np.ndarray:
    """Rows, repeated in proportion to their weights: exactly so, if those are whole and add up to `most` or less."""
    total = weights.sum()
    if total > most:  # at random, since a regular step could fall in time with the table's order
        marks = (np.arange(most) + np.random.default_rng(0).random(most)) * total / most
    else:
        marks = (np.arange(count := max(round(total), 1)) + 0.5) * total / count
    return np.searchsorted(np.cumsum(weights), marks)


def is_missing(values: np.ndarray) -> np.ndarray:
    """The rows of one schema entry in which nothing was observed."""
    missing = np.isnan(values)
    return missing if missing.ndim == 1 else missing.all(1)


def distinct_rows(cells: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rank among the distinct rows, and one row of each rank. `cells` lists the columns."""
    places = np.zeros(len(cells[0]), np.int64)
    count = 1
    for column in cells:
        codes, values = pd.factorize(column, sort=True)
        if count * (len(values) + 1) >= 2**62:
            distinct, places = np.unique(places, return_inverse=True)
            if (count := len(distinct)) == len(places):
                break
        places, count = places * (len(values) + 1) + codes + 1, count * (len(values) + 1)
    _, firsts, places = np.unique(places, return_index=True, return_inverse=True)
    return places, firsts
