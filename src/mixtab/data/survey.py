"""How the rows were sampled, and what that means for the variance of a total over them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from mixtab.data.frames import locate_columns
from mixtab.data.table import Table, distinct_rows
from mixtab.data.units import read_units
from mixtab.data.weights import WeightsAre
from mixtab.errors import DataError

_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """Each row's stratum and primary sampling unit (PSU), numbered from 0, with the columns that they came from."""

    strata_column: str | None
    psu_column: str | None
    strata: np.ndarray
    psus: np.ndarray

    @classmethod
    def read(cls, frame: pd.DataFrame, strata: str | None, psu: str | None, table: Table) -> "SurveyDesign | None":
        """PSUs may be numbered afresh in each stratum. Without a column of them, each unit is its own."""
        if not (found := locate_columns(frame, [name for name in (strata, psu) if name])):
            return None
        by_stratum = read_units(found[strata], "stratum") if strata else np.zeros(len(table), int)
        by_psu = read_units(found[psu], "PSU") if psu else table.unit_of_row
        design = cls(strata, psu, distinct_rows([by_stratum])[0], distinct_rows([by_stratum, by_psu])[0])
        if (divided := design.psus != design.psus[table.first_rows][table.unit_of_row]).any():
            raise DataError(
                f"Row {frame.index[divided.argmax()]!r} has another {' or '.join(map(repr, found))} than an earlier "
                "row of its unit. Give each unit one value."
            )
        if design.psus.max() == design.strata.max():
            raise DataError(
                f"Every stratum has a single PSU, so {list(found)} say nothing about how samples vary. Check that the "
                "two are not swapped, or merge strata."
            )
        return design


@dataclass(frozen=True, eq=False)
class Sampling:
    """Variances by Taylor linearisation, with PSUs taken as drawn with replacement within strata (Binder, 1983)."""

    weights: np.ndarray  # by row
    psus: np.ndarray  # by row; the rows of a unit are never independent
    strata: np.ndarray | None  # by PSU; None without a design
    are_counts: bool  # a weight of 3 is three independent rows, not one that counts three times

    @classmethod
    def of(cls, table: Table, weights_are: WeightsAre, design: SurveyDesign | None = None) -> "Sampling":
        if design is None:
            return cls(table.weights, table.unit_of_row, None, weights_are == "counts")
        return cls(table.weights, design.psus, design.strata[np.unique(design.psus, return_index=True)[1]], False)

    @cached_property
    def is_simple(self) -> bool:
        """Whether the weighted likelihood is a true one, so that its curvature gives the variances."""
        return self.strata is None and (self.are_counts or bool(np.isin(self.weights, (0, 1)).all()))

    @property
    def degrees_of_freedom(self) -> float:
        return np.inf if self.strata is None else float(len(self.strata) - self.strata.max() - 1)

    def covariance(self, terms: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Of a weighted total that is about zero. `terms` gives (row, entry) for the rows at some positions."""
        order, sizes = np.argsort(self.psus, kind="stable"), np.bincount(self.psus)
        edges = np.concatenate([[0], np.cumsum(sizes)])
        blocks = np.unique([*np.searchsorted(edges, np.arange(0, len(order), _ROWS_AT_ONCE)), len(sizes)])
        factors = np.sqrt(self.weights) if self.are_counts else self.weights
        strata = np.zeros(len(sizes), int) if self.strata is None else self.strata
        counts = np.bincount(strata)
        # The PSU of a stratum that has no other is compared with the overall mean, which errs on the safe side.
        centred = (counts > 1) & (self.strata is not None)
        gains = np.where(centred, counts / np.maximum(counts - 1, 1), 1.0)
        squares = sums = np.zeros(())
        for first, last in pairwise(blocks):
            rows = order[edges[first] : edges[last]]
            totals = np.add.reduceat(terms(rows) * factors[rows, None], edges[first:last] - edges[first])
            squares = squares + (totals.T * gains[strata[first:last]]) @ totals
            np.add.at(by_stratum := np.zeros((len(counts), totals.shape[1])), strata[first:last], totals)
            sums = sums + by_stratum
        return squares - (sums.T * (gains * centred / counts)) @ sums

    def resampled_weights(self, rng: np.random.Generator) -> np.ndarray:
        """The rows' weights in one bootstrap sample: of rows, of units, or of PSUs within strata (Rao and Wu, 1988)."""
        if self.strata is None:
            own = self.weights[np.unique(self.psus, return_index=True)[1]]
            chances = own if self.are_counts else 1.0 * (own > 0)
            times = rng.multinomial(round(chances.sum()), chances / chances.sum())
            return times[self.psus] * (1.0 if self.are_counts else self.weights)
        factors = np.ones(len(self.strata))
        for members in pd.Series(self.strata).groupby(self.strata).indices.values():
            if (n := len(members)) > 1:
                factors[members] = rng.multinomial(n - 1, np.full(n, 1 / n)) * n / (n - 1)
        return self.weights * factors[self.psus]
