"""The fitted rows that a figure draws."""

from dataclasses import dataclass, replace

import numpy as np

from mixtab.data.table import Table, unweighted_rows
from mixtab.posterior.posterior import Posterior


@dataclass(frozen=True, eq=False)
class RowSample:
    """Rows that count equally, in the table's order."""

    table: Table
    places: np.ndarray  # among the dataset's distinct rows
    note: str  # says so, if these are not simply the table's rows


def sample_rows(posterior: Posterior, most: int) -> RowSample:
    data = posterior.data
    weights = data.row_weights * data.informative[data.places]
    positions = np.flatnonzero(weights)
    total, note = len(positions), ""
    if np.ptp(weights[positions]) > 0 or weights.max() > 1:
        # Weights may add up to 1, which would leave a single row.
        positions = unweighted_rows(weights * max(total / weights.sum(), 1), most)
        note = f"Uses {len(positions):,} rows drawn in proportion to their weights."
    elif total > most:
        positions = np.sort(np.random.default_rng(0).choice(positions, most, replace=False))
        note = f"Uses a random {most:,} of the {total:,} rows."
    return RowSample(replace(data.rows(positions), weights=np.ones(len(positions))), data.places[positions], note)
