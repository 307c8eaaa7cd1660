"""Units: rows, such as one person's visits, that belong to one cluster."""

from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.frames import by_row, cite, distinct_cells, trim
from mixtab.data.labels import as_level
from mixtab.errors import DataError


def read_units(series: pd.Series, role: str = "unit") -> np.ndarray:
    """A number for each row's unit, stratum or PSU, which does not depend on the order of the rows."""
    positions, values = distinct_cells(series)
    names = np.array([trim(str(as_level(value))) for value in values], dtype=str)
    units = by_row(np.where(names == "", -1, np.unique(names, return_inverse=True)[1]), positions, -1)
    if (units < 0).any():
        raise DataError(
            f"Column {series.name!r} has {cite(series, units < 0)}. Say which {role} each row belongs to; a row "
            "that stands alone needs a value of its own."
        )
    return units


def one_for_each_unit(units: np.ndarray, values: np.ndarray, series: Any) -> np.ndarray:
    """The values of a column that describes whole units, with gaps filled from the unit's other rows."""
    filled = pd.Series(values).groupby(units).transform("first").to_numpy(copy=True)
    if (differs := ~np.isnan(values) & (values != filled)).any():
        raise DataError(
            f"Column {series.name!r} has {cite(series, differs)}, unlike an earlier row of the same unit. Weights, "
            "labels and covariates describe whole units, so give each unit one value; a column that changes within "
            "units belongs in a family's given=."
        )
    return filled
