"""The regressions behind the search for columns that are worked out from others."""

from collections.abc import Sequence

import numpy as np

from mixtab.findings.typed import TypedColumn


def standardised(values: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1, with 0 for a missing cell, so that their products are correlations."""
    seen = ~np.isnan(values)
    centred = np.where(seen, values - np.nansum(values, axis=0) / np.maximum(seen.sum(0), 1), 0.0)
    centred /= np.maximum(np.abs(centred).max(0), 1e-300)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)


def forward_selection(correlations: np.ndarray, target: int, allowed: np.ndarray, most: int) -> list[int]:
    """The predictors of one column, each chosen as the one that explains most of what those before it left."""
    chosen: list[int] = []
    directions = np.zeros((0, len(correlations)))
    left, shared = np.diag(correlations).copy(), correlations[target].copy()
    while len(chosen) < most and left[target] > 1e-12:
        gains = np.where(allowed & (left > 1e-9), shared**2 / np.maximum(left, 1e-9), 0)
        if gains[best := int(gains.argmax())] <= 1e-3 * left[target]:
            break
        direction = (correlations[best] - directions[:, best] @ directions) / np.sqrt(left[best])
        directions = np.vstack([directions, direction])
        left, shared = left - direction**2, shared - direction[target] * direction
        chosen.append(best)
    return chosen


def regress(target: np.ndarray, predictors: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The slopes, and the residuals, of a regression on rows with no missing cell."""
    centred = np.column_stack([values - values.mean() for values in predictors])
    scales = np.maximum(np.abs(centred).max(0), 1e-300)
    slopes = np.linalg.lstsq(centred / scales, target - target.mean())[0] / scales
    return slopes, target - target.mean() - centred @ slopes


def step(column: TypedColumn) -> float:
    """What the column was rounded to, or else a distance too small to matter."""
    gaps = np.diff(column.tally[0])
    smallest = gaps[gaps > 1e-9 * gaps.max()].min()
    multiples = gaps / smallest
    if np.abs(multiples - multiples.round()).max() < 0.01:
        return float(smallest)
    decimal = 10.0 ** np.floor(np.log10(smallest * 1.001))
    return float(decimal if np.abs(gaps / decimal - (gaps / decimal).round()).max() < 0.01 else 1e-7 * gaps.sum())
