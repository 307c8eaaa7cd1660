"""The sets of values that families can describe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Support:
    kind: Literal["continuous", "count", "label"]
    description: str
    contains: Callable[[np.ndarray], np.ndarray]
    usual_family: str


# Narrowest first: an error suggests the first that holds a column's values.
SUPPORTS = {
    "count": Support("count", "whole numbers from 0", lambda x: (x >= 0) & (x == np.round(x)), "negative_binomial"),
    "unit": Support("continuous", "numbers strictly between 0 and 1", lambda x: (x > 0) & (x < 1), "beta"),
    "positive": Support("continuous", "numbers above 0", lambda x: x > 0, "gamma"),
    "non-negative": Support("continuous", "numbers from 0", lambda x: x >= 0, "hurdle_gamma"),
    "real": Support("continuous", "numbers", np.isfinite, "normal"),
    "label": Support("label", "labels", np.isfinite, "categorical"),
}


def family_that_fits(values: np.ndarray, kind: str) -> str:
    """The name of a family whose support holds all these values; not one for counts, if `kind` is continuous."""
    seen = values[~np.isnan(values)]
    supports = (support for support in SUPPORTS.values() if support.kind in (kind, "continuous"))
    return next(support.usual_family for support in supports if support.contains(seen).all())
