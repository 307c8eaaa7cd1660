"""The model as one PyTensor graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from mixtab.errors import DataError
from mixtab.families import Family
from mixtab.families.base import sum_of_terms
from mixtab.families.priors import UNCOMPILED
from mixtab.model.scores import Array, Arrays

_REQUIRE_NO_ROW = CheckAndRaise(
    DataError,
    "The new data lack cells that other columns are given, in a pattern that the first table did not have. "
    "Build the model with to_pymc(df, missing_parents=True).",
)


class SymbolicScores:
    """`Scores` as a tensor. Formulas see only the rows that they apply to, so never a missing cell."""

    xp = pt

    def __init__(self, starts_unit: Array, k: int, prune: bool = False) -> None:
        """`prune` leaves out the graph for any pattern of missing parents that the data do not have at present."""
        self.k, self._starts_unit, self._prune = k, pt.as_tensor(starts_unit), prune
        self.by_row: TensorVariable = pt.zeros((self._starts_unit.shape[0], k))

    def apply(self, formula: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        return formula(*map(_as_tensor, arguments), **{name: _as_tensor(value) for name, value in named.items()})

    def add(self, formula: Callable[..., Any], where: Array, data: Arrays, parameters: Arrays) -> None:
        rows = pt.as_tensor(where).nonzero()[0]
        chosen = {name: pt.as_tensor(array)[rows][:, None] for name, array in data.items()}
        self.add_at(rows, self.apply(formula, **chosen, **parameters))

    def add_terms(self, formula: Callable[..., Any], where: Array, data: Arrays, parameters: Arrays) -> None:
        self.add(lambda **arguments: sum_of_terms(formula(**arguments)), where, data, parameters)

    def add_family(self, family: Family, values: Array, parameters: Arrays) -> None:
        missing = pt.isnan(values).all(1) if family.is_vector else pt.isnan(values)
        self.add(lambda value, **rest: family.log_density(value, **rest), ~missing, {"value": values}, parameters)

    def add_at(self, rows: Array, scores: Array) -> None:
        self.by_row = self.by_row[rows].inc(scores + pt.zeros((rows.shape[0], self.k)))

    def normalise(self) -> None:
        self.by_row -= self._starts_unit[:, None] * pt.logsumexp(self.by_row, axis=1, keepdims=True)

    def positions(self, where: Array) -> Array | None:
        where = pt.as_tensor(where)
        if self._prune and not list(explicit_graph_inputs([where])) and not where.eval(mode=UNCOMPILED).any():
            self.by_row += _REQUIRE_NO_ROW(pt.zeros(()), ~where.any())
            return None
        return where.nonzero()[0]

    def take(self, array: Array, index: Any) -> Array:
        return pt.as_tensor(array)[index]

    def put(self, array: Array, rows: Array, new: Array) -> Array:
        return pt.as_tensor(array)[rows].set(new)


def _as_tensor(value: Any) -> Any:
    return pt.constant(value.astype(float)) if isinstance(value, np.ndarray) else value
