"""Finds the missing parents that can be summed out on their own, in one pass over a grid of their values.

`MissingParents` carries a belief about each missing cell from child to child, which the tape must unroll for every row,
cluster and value. Where no other gap touches a parent or its children, the result is simply a sum over the grid.
"""

from collections.abc import Iterator

import numpy as np

from mixtab.engine.layout import LayoutBuilder
from mixtab.model.columns import ColumnPart
from mixtab.model.likelihood import Formula
from mixtab.model.model import Model
from mixtab.model.regressors import terms_of
from mixtab.model.scores import Arrays, Scores

_WORTH_A_PASS = 96  # rows x values; fewer are cheaper on the tape


def sum_out_lone_parents(
    model: Model, cells: Arrays, values: Arrays, scores: Scores, builder: LayoutBuilder
) -> dict[str, np.ndarray]:
    """Score their children, and return for each parent the rows in which that was done."""
    summed = {}
    for parent, children, where in _lone_parents(model, cells):
        assert parent.grid is not None
        # The chances of the grid's values are normalised, by taking their sum without the children away again.
        for sign, parts in ((1, [parent, *children]), (-1, [parent])):
            inner, rows, copies = builder.summed_over(where, parent.grid.shape[1], sign)
            on_grid = {name: cells[name][rows] for part in parts for name in _names(part)}
            on_grid[parent.name] = parent.grid[0][copies]
            inner.add_product(parent.grid[1][copies], np.ones(1))
            for part in parts:
                parameters = model.arguments_of(part, scores, values)
                data, arguments = {"value": on_grid[part.name]}, part.density_arguments(parameters)
                if part.parents:
                    data["terms"], arguments["slope"] = terms_of(part.parents, on_grid), part.slopes(scores, parameters)
                if (seen := ~np.isnan(data["value"])).any():
                    formula = Formula(part.likelihood, "regressed" if part.parents else "log_density")
                    inner.add_formula(formula, seen, data, arguments)
        summed[parent.name] = where
    return summed


def _names(part: ColumnPart) -> list[str]:
    return [part.name, *(parent.name for parent in part.parents)]


def _lone_parents(model: Model, cells: Arrays) -> Iterator[tuple[ColumnPart, list[ColumnPart], np.ndarray]]:
    children: dict[str, list[ColumnPart]] = {}
    for part in model.parents_first:
        for parent in part.parents:
            children.setdefault(parent.name, []).append(part)
    missing = {name: np.isnan(values) for name, values in cells.items()}
    for name, own in children.items():
        if name not in model.columns or any(child.family.is_vector for child in own):
            continue
        if (part := model.columns[name]).grid is None:
            continue
        gaps = [missing[other.name] for other in part.parents]
        for child in own:
            absent = missing[child.name]
            gaps += [missing[other.name] & ~absent for other in child.parents if other.name != name]
            if child.name in children:  # it would pass the belief on
                gaps.append(absent)
        where = missing[name] & ~np.any(gaps, 0)
        if where.sum() * part.grid.shape[1] >= _WORTH_A_PASS:
            yield part, own, where
