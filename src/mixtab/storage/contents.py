"""What a file of any version holds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from mixtab.posterior.posterior import Posterior
from mixtab.schema import Schema


class SavedFit(NamedTuple):
    posterior: Posterior
    schema: Schema
    frame: pd.DataFrame
    names: list
    hues: list[int] | None = None


@dataclass(frozen=True, eq=False)
class Contents:
    tree: xr.DataTree
    fits: list[SavedFit]  # the tree's groups are those of the first
    sweep: dict[str, Any] | None  # what a sweep has beside its fits and its table
