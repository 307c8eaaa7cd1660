"""Items that are answered on one scale, and so should have one family."""

import re
from collections import defaultdict

import numpy as np

from mixtab.families.advice import has_few_values
from mixtab.findings.typed import TypedColumn


def find(columns: list[TypedColumn]) -> list[list[TypedColumn]]:
    """The columns in groups, most of them of one."""
    by_scale = defaultdict(list)
    for column in columns:
        distinct, counts = column.tally
        is_item = (
            has_few_values(counts) and (np.diff(distinct) == 1).mean() > 0.7 and not column.options.get("censored")
        )
        by_scale[column.levels or (tuple(distinct[[0, -1]]) if is_item else column.name)].append(column)
    groups = sorted(by_scale.values(), key=len, reverse=True)
    scales = [group for group in groups if len(group) > 2 or (len(group) == 2 and are_named_alike(*group))]
    rest = [column for group in groups if group not in scales for column in group]
    # An item on which nobody chose an end of the scale belongs with the others all the same.
    for group in [*scales[::-1], *([column] for column in rest)]:
        home = next((s for s in scales if s is not group and len(s) >= len(group) and _lies_within(group, s)), None)
        if home is not None:
            home += group
            scales = [scale for scale in scales if scale is not group]
    return scales + [[column] for column in rest if not any(column in scale for scale in scales)]


def are_named_alike(first: TypedColumn, second: TypedColumn) -> bool:
    names = [first.name, second.name]
    return first.name[:3] == second.name[:3] or all(re.fullmatch(r"\D{1,8}\d+[_.]?\w{0,2}", name) for name in names)


def _lies_within(group: list[TypedColumn], scale: list[TypedColumn]) -> bool:
    item, model = group[0], scale[0]
    if item.levels or model.levels or not has_few_values(item.tally[1]):
        return False
    is_inside = set(item.tally[0]) <= set(np.arange(model.tally[0][0], model.tally[0][-1] + 1))
    return is_inside and 2 * item.n_distinct > model.n_distinct and any(are_named_alike(item, other) for other in scale)
