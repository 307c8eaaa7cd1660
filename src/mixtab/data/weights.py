"""Row weights: counts of like rows, or a survey's sampling weights."""

from typing import Literal

import numpy as np
import pandas as pd

from mixtab.data.frames import cite
from mixtab.data.sources import Source
from mixtab.errors import DataError, SchemaError

type WeightsAre = Literal["counts", "sampling"]

_SMALL_COUNT = 20  # a table of counts nearly always has a rarer row than this, and a survey's weights seldom do


def read_weights(source: Source, series: pd.Series) -> np.ndarray:
    weights = source.read(series)
    if (bad := ~(weights >= 0)).any():
        raise DataError(f"Weights column {source.name!r} has {cite(series, bad)}. Give every row a weight from 0.")
    if len(weights) and not weights.any():
        raise DataError(f"Weights column {source.name!r} is 0 in every row. Give some rows a weight above 0.")
    return weights


def kind_of_weights(name: str, weights: np.ndarray, declared: WeightsAre | None) -> WeightsAre:
    if declared not in (None, "counts", "sampling"):
        raise SchemaError(f"weights_are={declared!r} must be 'counts' or 'sampling'.")
    if declared:
        return declared
    if (weights != np.round(weights)).any():
        return "sampling"
    if (smallest := weights[weights > 0].min()) > _SMALL_COUNT:
        raise DataError(
            f"Weights column {name!r} holds whole numbers, and the smallest is {smallest:,.0f}. Pass "
            "weights_are='sampling' if they are a survey's weights, or weights_are='counts' if each row was really "
            "observed that many times."
        )
    return "counts"


def scale_weights(weights: np.ndarray, kind: WeightsAre, counted: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Sampling weights say nothing of the sample's size, so those of the `counted` rows are made to average 1."""
    if kind == "counts" or not (positive := weights[counted][weights[counted] > 0]).size:
        return weights
    return weights / positive.mean()
