"""How one of the user's columns turns into numbers, and back."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mixtab.data.frames import by_row, distinct_cells
from mixtab.data.labels import BLANK, as_level, blank_values, find_levels, read_codes
from mixtab.data.numbers import close_ends, read_numbers, require_moderate
from mixtab.data.scales import numbered_order, scale_order
from mixtab.errors import DataError
from mixtab.limits import MAX_LEVELS

type Unknown = Literal["error", "missing", "undeclared"]


class Parsed(NamedTuple):
    """A column whose text has been read already: as floats, or as a Categorical."""

    series: pd.Series
    decimal: str | None = None
    missing: tuple = ()  # for a column that has no family to say so


@dataclass(frozen=True)
class Source:
    """Labels, if it has levels; otherwise numbers."""

    name: str
    levels: tuple = ()
    decimal: str | None = None
    missing: tuple = ()  # values that stand for a missing cell
    censored: tuple = ()  # limits, at which a text such as "90+" is a number
    # The rest is set only where the family was inferred, so that nobody has vouched for its support or its levels.
    between_levels: Literal["", "nearest", "missing"] = ""  # how a value between or beyond the levels is read
    span: tuple = ()  # of the fitted numbers
    is_whole: bool = False

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Source":
        """From what `dataclasses.asdict` gave, and JSON gave back."""
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in plain.items()}
        return cls(**fields)

    @classmethod
    def of_numbers(cls, name: str, series: pd.Series, missing: tuple = (), censored: tuple = ()) -> "Source":
        source = cls(name, missing=missing, censored=censored)
        if pd.api.types.is_numeric_dtype(series.dtype):
            return source
        return replace(source, decimal=read_numbers(source._cleaned(series))[1])

    @classmethod
    def of_labels(cls, name: str, series: pd.Series, missing: tuple = ()) -> "Source":
        levels = find_levels(blank_values(series, missing))
        if len(levels) > MAX_LEVELS:
            raise DataError(
                f"Column {name!r} has {len(levels):,} levels, such as {levels[0]!r}; the limit is {MAX_LEVELS:,}. "
                "Leave it out if it is an ID, give it a numeric family, or group its rare levels."
            )
        if not levels:
            raise wholly_missing(name)
        return cls(name, levels, missing=missing)

    def _cleaned(self, series: pd.Series) -> pd.Series:
        missing = self.missing if self.levels else [value for value in self.missing if isinstance(value, str)]
        return close_ends(blank_values(series, missing), self.censored)

    def read(self, series: pd.Series, unknown: Unknown = "error") -> np.ndarray:
        if not self.levels:
            numbers, _ = read_numbers(self._cleaned(series), self.decimal)
            if self.missing:
                numbers = blank_values(pd.Series(numbers), self.missing).to_numpy(copy=True)
                with np.errstate(over="ignore"):  # 999.9 has other digits in single precision
                    numbers[
                        np.isin(numbers, np.array([v for v in self.missing if isinstance(v, float)], np.float32))
                    ] = np.nan
            require_moderate(series, numbers)
            return numbers
        cleaned = self._cleaned(series)
        if unknown != "error" or not self.between_levels:
            codes = read_codes(cleaned, self.levels, unknown=unknown)
        else:
            codes = self._read_between_levels(cleaned)
        if self.missing and BLANK in self.levels:
            codes[cleaned.isna().to_numpy() & series.notna().to_numpy()] = np.nan
        return codes

    def _read_between_levels(self, series: pd.Series) -> np.ndarray:
        """A number or a step of the scale that was not seen when fitting. Other labels are an error, as ever."""
        codes = read_codes(series, self.levels, unknown="missing")
        rows = np.flatnonzero(np.isnan(codes) & series.notna().to_numpy())
        positions, values = distinct_cells(series.iloc[rows])
        nearest = by_row([self._nearest_level(as_level(value)) for value in values], positions, np.nan)
        read_codes(series.iloc[rows[np.isnan(nearest)]], self.levels)
        codes[rows] = nearest if self.between_levels == "nearest" else np.nan
        return codes

    def _nearest_level(self, value: Any) -> float:
        with suppress(DataError):
            *levels, number = read_numbers(pd.Series([*self.levels, value], dtype=object), self.decimal)[0]
            distances = np.abs(np.array(levels) - number)
            return float(distances.argmin()) if distances.min() <= 3 * np.ptp(levels) else np.nan
        if not (order := scale_order([*self.levels, value])):
            return np.nan
        place = order.index(value)
        return self.levels.index(order[place + 1 if 2 * place < len(order) - 1 else place - 1])

    def gaps(self, series: pd.Series) -> np.ndarray:
        """The cells that hold no value."""
        source = replace(self, between_levels="nearest") if self.between_levels else self
        return np.isnan(source.read(series))

    def possible(self, drawn: np.ndarray) -> np.ndarray:
        """Drawn numbers, kept to what the fitted ones show that the column can hold: not negative, say, or whole."""
        if not self.span:
            return drawn
        lowest, highest = self.span
        drawn = np.round(drawn) if self.is_whole else drawn
        if lowest >= 0:
            drawn = np.where(drawn <= 0, lowest, drawn)
            top = next((top for top in (1, 100) if 0.8 * top < highest <= top), np.inf)  # proportions, percentages
            drawn = np.minimum(drawn, top)
        return drawn

    def write(self, values: np.ndarray) -> Any:
        """Values as the user would have them: labels for codes."""
        if not self.levels:
            return values
        codes = np.nan_to_num(values, nan=-1).astype(int)
        if BLANK in self.levels:
            codes = np.where(codes == self.levels.index(BLANK), -1, codes)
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


def in_order(series: pd.Series, levels: tuple) -> tuple | None:
    """The levels from lowest to highest, if the dtype, their wording or their numbers give an order."""
    if len(levels) == 2 or (isinstance(series.dtype, pd.CategoricalDtype) and series.cat.ordered):
        return levels
    return scale_order(levels) or numbered_order(levels)


def wholly_missing(name: str) -> DataError:
    return DataError(f"Column {name!r} has no values at all. Leave it out of the schema, or fill it in.")
