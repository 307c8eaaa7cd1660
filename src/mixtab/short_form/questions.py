"""What a short form can ask, and a table in which nothing else was asked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mixtab.data.sources import Source
from mixtab.data.table import Table
from mixtab.model.model import Model


@dataclass(frozen=True)
class Question:
    """One column; or counts with their total or their fellows, which say nothing apart."""

    columns: tuple[str, ...]
    entry: str | None  # of the schema; None for a column that is only conditioned on
    cell: int | None = None  # its place in a block of measurements
    is_label: bool = False

    def values(self, table: Table) -> np.ndarray:
        values = table.inputs[self.columns[0]] if self.entry is None else table.values[self.entry]
        return values if self.cell is None else values[:, self.cell]


def questions_of(model: Model) -> list[Question]:
    found = []
    for column in model.encoding.columns:
        if column.family.is_vector and column.family.support == "real":
            found += [Question((source.name,), column.name, j) for j, source in enumerate(column.modelled)]
        else:
            names = tuple(source.name for source in column.sources if isinstance(source, Source))
            found.append(Question(names, column.name, is_label=bool(column.levels)))
    return found + [Question((name,), None, is_label=bool(s.levels)) for name, s in model.encoding.inputs.items()]


def only(table: Table, questions: Iterable[Question]) -> Table:
    """The table with every other cell missing."""
    values, inputs = (
        {name: np.full_like(array, np.nan) for name, array in arrays.items()} for arrays in (table.values, table.inputs)
    )
    blank = replace(table, values=values, inputs=inputs, labels=np.full(len(table), np.nan), wild={})
    for question in questions:
        question.values(blank)[:] = question.values(table)
    return blank
