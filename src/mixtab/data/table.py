"""A table as arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Table:
    values: dict[str, np.ndarray]  # by schema entry: (row,) or (row, cell), with NaN for missing
    design: np.ndarray  # (row, covariate term), in the columns' own units
    weights: np.ndarray
    labels: np.ndarray  # the known cluster, or NaN

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Any) -> "Table":
        values = {name: array[rows] for name, array in self.values.items()}
        return Table(values, self.design[rows], self.weights[rows], self.labels[rows])

    def sample(self, size: int, rng: np.random.Generator) -> "Table":
        """A miniature of about `size` in weight, if there are more rows than that."""
        if len(self) <= size:
            return self
        scaled = self.weights * size / self.weights.sum()
        kept = rng.random(len(self)) < scaled
        return replace(self.take(kept), weights=np.maximum(scaled[kept], 1.0))

    @property
    def observed(self) -> np.ndarray:
        """The rows in which anything was observed."""
        seen = ~np.isnan(self.labels)
        for array in self.values.values():
            seen |= ~is_missing(array)
        return seen

    def collapse(self) -> tuple["Table", np.ndarray]:
        """The distinct rows, sorted and with their weights added up, and each row's place among them.

        Sorting makes a fit independent of the order of the rows.
        """
        cells = [cell for array in self.values.values() for cell in array.reshape(len(self), -1).T]
        places, firsts = distinct_rows([*cells, *self.design.T, self.labels])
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
