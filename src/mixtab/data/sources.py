"""How one of the user's columns turns into numbers, and back."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from mixtab.data.frames import cite
from mixtab.data.labels import find_levels, read_codes
from mixtab.data.numbers import read_numbers
from mixtab.errors import DataError
from mixtab.limits import MAX_LEVELS, MAX_MAGNITUDE

type Unknown = Literal["error", "missing", "undeclared"]


@dataclass(frozen=True)
class Source:
    """Labels, if it has levels; otherwise numbers."""

    name: str
    levels: tuple = ()
    decimal: str | None = None

    @classmethod
    def of_numbers(cls, name: str, series: pd.Series) -> "Source":
        is_text = not pd.api.types.is_numeric_dtype(series.dtype)
        return cls(name, decimal=read_numbers(series)[1] if is_text else None)

    @classmethod
    def of_labels(cls, name: str, series: pd.Series) -> "Source":
        levels = find_levels(series)
        if len(levels) > MAX_LEVELS:
            raise DataError(
                f"Column {name!r} has {len(levels):,} levels, such as {levels[0]!r}; the limit is {MAX_LEVELS:,}. "
                "Leave it out if it is an ID, give it a numeric family, or group its rare levels."
            )
        if not levels:
            raise wholly_missing(name)
        return cls(name, levels)

    def with_levels(self, levels: tuple) -> "Source":
        return replace(self, levels=levels)

    def read(self, series: pd.Series, unknown: Unknown = "error") -> np.ndarray:
        if self.levels:
            return read_codes(series, self.levels, unknown=unknown)
        numbers, _ = read_numbers(series, self.decimal)
        if (huge := np.abs(numbers) > MAX_MAGNITUDE).any():
            raise DataError(
                f"Column {self.name!r} has {cite(series, huge)}, beyond the limit of {MAX_MAGNITUDE:g}. "
                "Make it missing if it is a code for that, or use larger units."
            )
        return numbers

    def write(self, values: np.ndarray) -> Any:
        """Values as the user would have them: labels for codes."""
        if not self.levels:
            return values
        codes = np.nan_to_num(values, nan=-1).astype(int)
        return pd.Index(self.levels).array.take(codes, allow_fill=bool((codes < 0).any()))

    def fill(self, series: pd.Series, positions: np.ndarray, values: np.ndarray) -> pd.Series:
        """The series, in its own dtype, with these values at these positions."""
        is_categorical = isinstance(series.dtype, pd.CategoricalDtype)
        dtype = series.cat.categories.dtype if is_categorical else series.dtype
        new = pd.Series(self.write(values.round() if pd.api.types.is_integer_dtype(dtype) else values))
        if self.levels:  # spell a level as the column does
            codes = self.read(series)
            seen, firsts = np.unique(codes[~np.isnan(codes)], return_index=True)
            spelling = dict(zip(seen, series[~np.isnan(codes)].iloc[firsts], strict=True))
            new = pd.Series([spelling.get(code, level) for code, level in zip(values, new, strict=True)], dtype=object)
        elif pd.api.types.infer_dtype(series.cat.categories if is_categorical else series) == "string":
            # Never three decimals, which could be read back as thousands.
            new = new.map("{:.15g}".format).str.replace(r"(\.\d{3})$", r"\g<1>0", regex=True)
            new = new.str.replace(".", self.decimal or ".", regex=False)
        new, filled = new.astype(dtype), series.copy()
        if is_categorical:
            filled = filled.cat.add_categories(new[~new.isin(series.cat.categories)].unique())
        filled.iloc[positions] = new.to_numpy()
        return filled


def has_order(series: pd.Series, levels: tuple) -> bool:
    """Whether the order of `levels` means something: they were declared in it, or each starts with a number."""
    if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.ordered:
        return True
    return len(levels) == 2 or all(re.match(r"\s*[-+]?\.?\d", str(level)) for level in levels)


def wholly_missing(name: str) -> DataError:
    return DataError(f"Column {name!r} has no values at all. Leave it out of the schema, or fill it in.")
