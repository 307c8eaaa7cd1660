"""Covariates and outcomes, which have no family to declare their codes for no answer."""

import warnings

import numpy as np
import pandas as pd

from mixtab.findings import missing_codes
from mixtab.findings.reading import read_columns
from mixtab.findings.typed import TypedTable, listed


def codes_for_no_answer(series: pd.Series) -> tuple:
    """Among a column's numbers. A warning names any, since no schema does."""
    table = TypedTable(np.ones(len(series)))
    read_columns(series.to_frame(str(series.name)), table)
    missing_codes.find(table)
    columns = table.where(numbers=True)
    if not columns or not (codes := columns[0].options.get("missing", ())):
        return ()
    warnings.warn(
        f"In column {series.name!r}, {listed(codes)} was read as missing, being unlike its other values. With a schema "
        "that you declare, such a column is read as it is.",
        stacklevel=2,
    )
    return codes
