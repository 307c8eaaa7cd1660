"""The saturated model of a cross-table of labels, which gives every cell a probability of its own."""

import numpy as np
from scipy import sparse

from mixtab.data.encoding import Encoding
from mixtab.data.table import Table, distinct_rows

_MOST_COMPLETIONS = 100_000
_MOST_STEPS = 500


def sizes_of(encoding: Encoding, table: Table, missing: bool) -> np.ndarray:
    """For each row, how many combinations its missing or its seen columns have, in whole numbers of any size."""
    sizes = [np.where(np.isnan(table.values[c.name]) == missing, len(c.levels), 1) for c in encoding.columns]
    return np.array(sizes, object).prod(0)


def can_complete(encoding: Encoding, table: Table) -> bool:
    """Whether the ways to fill in all missing cells are few enough to list."""
    return sizes_of(encoding, table, missing=True).sum() <= len(table) + _MOST_COMPLETIONS


def subtables(table: Table, by_missing: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cross-table, and one row of each: there is one for each pattern of covariates, as in Latent GOLD."""
    patterns = [np.isnan(values) for values in table.values.values() if by_missing]
    return distinct_rows([np.zeros(len(table)), *patterns, *table.inputs.values()])


def saturated_probabilities(encoding: Encoding, table: Table, by_missing: bool) -> np.ndarray:
    """Of each distinct row's answers, by EM over its missing cells (Fuchs, 1982).

    With `by_missing`, each pattern of missing cells has a cross-table of its own instead.
    """
    own = subtables(table, by_missing)[0]
    shares = table.weights / np.bincount(own, table.weights)[own]
    if by_missing:
        return shares
    rows, cells = np.arange(len(table)), own
    for column in encoding.columns:
        values, n_levels = table.values[column.name][rows], len(column.levels)
        kept, level = np.nonzero(np.isnan(values)[:, None] | (values[:, None] == np.arange(n_levels)))
        rows, cells = rows[kept], distinct_rows([cells[kept], level])[0]
    fits = sparse.csr_array((np.ones(len(rows)), (rows, cells)))
    fitted_by = fits.T.tocsr()
    chances = fitted_by @ (shares / fits.sum(1))
    for _ in range(_MOST_STEPS):
        gains = fitted_by @ (shares / (fits @ chances))
        chances *= gains
        if gains.max() < 1 + 1e-5:  # this bounds the log-likelihood that is left to gain, for each row
            break
    return fits @ chances
