"""Finds columns that are the sum of others. Clustering on one would count its parts twice."""

import numpy as np

_ROWS = 2_000


def find_totals(numbers: dict[str, np.ndarray]) -> dict[str, list[str]]:
    """Each total with its parts."""
    if len(numbers) < 3:
        return {}
    names = np.array(list(numbers), dtype=object)
    complete = np.flatnonzero(np.logical_and.reduce([~np.isnan(values) for values in numbers.values()]))
    if len(complete) < 2 * len(names) + 20:  # with few rows, some columns add up by chance
        return {}
    sample = np.column_stack([values[complete[:: len(complete) // _ROWS + 1]] for values in numbers.values()])
    _, sizes, directions = np.linalg.svd(sample / (np.linalg.norm(sample, axis=0) + 1e-300), full_matrices=False)
    tied = np.flatnonzero((np.abs(directions[sizes < 1e-9]) > 1e-6).any(0)).tolist()
    totals = {}
    for column in sorted(tied, key=lambda j: -np.abs(sample[:, j]).sum()):
        others = [j for j in tied if j != column]
        parts = names[others][np.linalg.lstsq(sample[:, others], sample[:, column])[0] > 0.5].tolist()
        total = numbers[names[column]][complete]
        if len(parts) > 1 and np.allclose(sum(numbers[part][complete] for part in parts), total, rtol=1e-9, atol=0):
            totals[names[column]], tied = parts, others
    return totals
