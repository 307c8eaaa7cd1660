"""Rating scales: ordinal columns that share their levels, and are summarised by a mean."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from mixtab.data.columns import Column

_FEWEST_LEVELS = 3


@dataclass(frozen=True, eq=False)
class Scale:
    points: dict  # what each level counts for
    items: list[Column]

    @property
    def is_numbered(self) -> bool:
        """Whether the levels show their own points."""
        return all(_number_in(level) == points for level, points in self.points.items())

    def points_of(self, item: Column) -> np.ndarray:
        return np.array([self.points[level] for level in item.levels], float)


def rating_scales(columns: Iterable[Column], fewest_items: int = 3) -> list[Scale]:
    """An item may lack levels that nobody chose. A lone ordinal, such as education, is better told by its levels."""
    ordinals = [c for c in columns if c.family.is_ordered and len(c.levels) >= _FEWEST_LEVELS]
    groups: list[list[Column]] = []
    for item in sorted(ordinals, key=lambda column: -len(column.levels)):
        group = next((group for group in groups if _is_on_the_scale_of(item, group[0])), None)
        if group is None:
            groups.append(group := [])
        group.append(item)
    return [
        Scale(_points(group), [item for item in ordinals if item.name in {each.name for each in group}])
        for group in groups
        if len(group) >= fewest_items
    ]


def points_by_item(columns: Iterable[Column]) -> dict[str, np.ndarray]:
    """For each item of a rating scale, what each of its levels counts for."""
    return {item.name: scale.points_of(item) for scale in rating_scales(columns) for item in scale.items}


def in_points(codes: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.append(points, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]


def _is_on_the_scale_of(item: Column, first: Column) -> bool:
    common = tuple(level for level in first.levels if level in item.levels)
    are_numbers = all(isinstance(level, Real) for level in (*item.levels, *first.levels))
    return common == item.levels or (are_numbers and len(common) >= _FEWEST_LEVELS)


def _points(group: list[Column]) -> dict:
    """Numbers count as themselves, and so do "1 never" to "5 always". Other levels count from 1."""
    levels = group[0].levels
    if all(isinstance(level, Real) for level in levels):
        return {level: level for level in sorted({level for item in group for level in item.levels})}
    first = _number_in(levels[0])
    counts_on = first is not None and all(_number_in(level) == first + j for j, level in enumerate(levels))
    return {level: j + (first if counts_on else 1) for j, level in enumerate(levels)}  # type: ignore[operator]


def _number_in(level: object) -> float | None:
    return float(found[0]) if (found := re.match(r"-?\d+(\.\d+)?", str(level))) else None
