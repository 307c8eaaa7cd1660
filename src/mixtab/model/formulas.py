"""A family's density, evaluated on numbers or onto a tape."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtab.data.encoding import Column
from mixtab.model.space import Space, Values
from mixtab.native.tracing import evaluate


@dataclass(frozen=True)
class Formula:
    """A family's formula. Unlike a bound method it is equal for equal families, so they share one graph."""

    family: Any
    name: str

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return getattr(self.family, self.name)(*arguments, **named)


def column_log_density(space: Space, column: Column, values: Values, cells: np.ndarray) -> np.ndarray:
    """(row, cluster), for one set of parameters and rows in which the column is not missing."""
    arguments = {name: values[variable.name] for name, variable in space.by_column[column.name].items()}
    constants = space.problem.scaled[column.name][1]
    return evaluate(Formula(column.family, "log_density"), cells[:, None], **arguments, **constants)
