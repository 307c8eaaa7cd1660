"""What a short form can ask, and a table in which nothing else was asked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mixtab.data.sources import Source
from mixtab.data.table import Table
from mixtab.model.model import Model


@dataclass(frozen=True)
class Question:
    """What the model reads from one column, or from several that say nothing apart, such as counts and their total."""

    columns: tuple[str, ...]  # of the table
    entry: str | None  # of the schema; None for a column that is only conditioned on
    cell: int | None = None  # its place in a block of measurements
    is_label: bool = False

    def values(self, table: Table) -> np.ndarray:
        values = table.inputs[self.columns[0]] if self.entry is None else table.values[self.entry]
        return values if self.cell is None else values[:, self.cell]


def questions_of(model: Model) -> list[Question]:
    found, families = [], model.encoding.families
    for column in model.encoding.columns:
        gate = column.family.options.get("missing_when", ())[:1]
        gate = families[gate[0]].table_columns(gate[0]) if gate and gate[0] in families else gate
        if column.family.is_vector and column.family.support == "real":
            found += [Question((source.name, *gate), column.name, j) for j, source in enumerate(column.modelled)]
        else:
            totals = [source.name for source in column.sources[len(column.modelled) :] if isinstance(source, Source)]
            names = (*column.family.table_columns(column.name), *totals, *gate)
            found.append(Question(names, column.name, is_label=bool(column.levels)))
    return found + [Question((name,), None, is_label=bool(s.levels)) for name, s in model.encoding.inputs.items()]


def answered_by(questions: list[Question], asked: Iterable[Question]) -> list[Question]:
    """Those whose columns were asked anyway, as are all the answers that one cell lists."""
    columns = {name for question in asked for name in question.columns}
    return [question for question in questions if columns.issuperset(question.columns)]


def askable(questions: list[Question]) -> list[Question]:
    """One for each set of columns."""
    return list({question.columns: question for question in questions}.values())


def only(table: Table, questions: Iterable[Question]) -> Table:
    """The table with every other cell missing."""
    values, inputs = (
        {name: np.full_like(array, np.nan) for name, array in arrays.items()} for arrays in (table.values, table.inputs)
    )
    blank = replace(table, values=values, inputs=inputs, labels=np.full(len(table), np.nan), wild={})
    for question in questions:
        question.values(blank)[:] = question.values(table)
    return blank
