"""Which columns a figure shows, and what it calls them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mixtab.data.columns import Column
from mixtab.data.frames import as_names
from mixtab.errors import SchemaError, did_you_mean
from mixtab.inference.options import require_whole
from mixtab.plots.text import cut_note


def choose(
    asked: Iterable[str] | None, top: int, ranked: Sequence[str], aliases: Mapping[str, list[str]], which: str
) -> tuple[list[str], str]:
    """All the columns asked for, in that order; or else the `top` ranked, with a note if that leaves some out."""
    top = require_whole("top", top, 1)
    if asked is None:
        return list(ranked[:top]), cut_note(top, len(ranked), which)
    if not isinstance(asked, Iterable | int) or not (names := as_names(asked)):
        raise SchemaError(f"columns={asked!r} must name at least one column, such as {list(ranked[:1])}.")
    known = {**aliases, **{name: [name] for name in ranked}}
    if unknown := [name for name in names if name not in known]:
        raise SchemaError(" ".join(f"The fit has no column {name!r}.{did_you_mean(name, known)}" for name in unknown))
    return list(dict.fromkeys(each for name in names for each in known[name])), ""


def features_of(column: Column, values: np.ndarray) -> np.ndarray:
    """(row, feature): what a profile averages."""
    return np.asarray(column.family.features(values, column.levels), float).reshape(len(values), -1)


def feature_labels(column: Column) -> list[str]:
    joint = " = " if column.levels else ": "
    return [f"{column.name}{joint}{name}" for name in column.feature_names] or [column.name]


def highest(scores: np.ndarray, most: int) -> np.ndarray:
    """The positions of the highest scores, in their own order, as levels may have one."""
    return np.sort(np.argsort(-scores, kind="stable")[:most])
