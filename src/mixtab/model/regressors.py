"""How a column enters a regression: as a covariate of membership, or as the parent of another column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from mixtab.data.sources import Source
from mixtab.families import Family
from mixtab.families.observed import Observed

type Transform = Literal["identity", "log", "log1p", "logit", "levels"]

# A clustered column enters on the scale on which its own family is regressed, which tames its skew.
_BY_SUPPORT: dict[str, Transform] = {"positive": "log", "count": "log1p", "non-negative": "log1p", "unit": "logit"}


@dataclass(frozen=True, eq=False)
class Regressor:
    """A column's terms are its transformed value, or an indicator for each level but the first, less their means."""

    name: str
    transform: Transform
    levels: tuple[str, ...]  # that of each term; "" for a number
    centres: np.ndarray
    sds: np.ndarray
    unit: float = 1.0  # log1p takes log(1 + value / unit)

    @classmethod
    def of(cls, source: Source, column: Observed, family: Family | None = None) -> "Regressor":
        """Without a `family`, the column is outside the schema and enters in its own units."""
        transform, unit = _BY_SUPPORT.get(family.support, "identity") if family else "identity", 1.0
        if source.levels and not (family and family.is_ordered):
            transform = "levels"
        elif family and family.is_vector:
            transform = "identity"
        elif family and family.support == "non-negative":
            unit = column.positive.quantile(0.1) or 1.0
        levels = tuple(map(str, source.levels[1:])) if transform == "levels" else ("",)
        regressor = cls(source.name, transform, levels, np.zeros(len(levels)), np.ones(len(levels)), unit)
        terms = [Observed(term, column.weights) for term in regressor.terms(column.values).T]
        return replace(regressor, centres=np.array([t.mean for t in terms]), sds=np.array([t.sd for t in terms]))

    @property
    def scales(self) -> np.ndarray:
        """The change in each term for which priors are set: a standard deviation, or a change of level."""
        return np.ones_like(self.sds) if self.transform == "levels" else self.sds

    @property
    def term_names(self) -> tuple[str, ...]:
        if self.transform == "levels":
            return tuple(f"{self.name}[{level}]" for level in self.levels)
        return (self.name if self.transform == "identity" else f"{self.transform}({self.name})",)

    def terms(self, values: Any, xp: Any = np) -> Any:
        """With an axis for the terms added, and NaN where the value is missing."""
        values = values[..., None]
        if self.transform == "levels":
            indicators = xp.abs(values - np.arange(1.0, len(self.levels) + 1)) < 0.5
            return xp.where(xp.isnan(values), np.nan, indicators - self.centres)
        if self.transform == "logit":
            return xp.log(values) - xp.log1p(-values) - self.centres
        if self.transform == "log1p":
            return xp.log1p(values / self.unit) - self.centres
        return (xp.log(values) if self.transform == "log" else values) - self.centres


def terms_of(regressors: Sequence[Regressor], cells: Any, xp: Any = np) -> Any:
    """The terms of several columns side by side. `cells` has each column's values, all of one shape."""
    return xp.concatenate([regressor.terms(cells[regressor.name], xp) for regressor in regressors], axis=-1)
