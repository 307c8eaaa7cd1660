"""What a table holds beyond its cells: codes for no answer, things stored twice, scales, ceilings.

Each module looks for one kind of thing. What it finds becomes an option of a family, or a reason to skip a column, so
the schema says all of it. A false finding is worse than a missed one: where the evidence is ambiguous, the column's
reason names the option and nothing changes.
"""

import numpy as np
import pandas as pd

from mixtab.findings import copies, formulas, limits, missing_codes, one_hot, skip_patterns, sums
from mixtab.findings.reading import read_columns
from mixtab.findings.typed import TypedTable


def examine(frame: pd.DataFrame, skipped: dict[str, str], weights: np.ndarray) -> TypedTable:
    """The columns that are not yet skipped, typed, and with all that was found about them."""
    table = TypedTable(weights, skipped=dict(skipped))
    read_columns(frame, table)
    # Each step sees the table as those before it left it: a code of 999 would hide that two columns are one.
    for find in (
        missing_codes.find,
        missing_codes.set_aside_wild,
        one_hot.find,
        copies.find_copies,
        skip_patterns.find,
        copies.find_groupings,
        sums.find,
        formulas.find,
        limits.find,
    ):
        find(table)
    return table
