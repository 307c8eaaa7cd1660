"""The model's scores for a few rows at many draws, in NumPy. Recording a tape would take far longer than this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtab.data.table import Table, is_missing
from mixtab.families import Family
from mixtab.families.base import sum_of_terms
from mixtab.model.missing_parents import MissingParents
from mixtab.model.model import Model
from mixtab.model.scores import Array, Arrays
from mixtab.model.variables import Values
from mixtab.native.staging import ByDraw, Staged

_ROW_DRAWS = 8_000  # at once, which bounds the memory


class FewRows:
    """Keeps, between calls, all that does not depend on the rows. Each row is a unit of its own."""

    def __init__(self, model: Model, values: Values) -> None:
        self._model, self._staged = model, dict[tuple, Staged]()
        self._parents = {parent.name for part in model.columns.values() for parent in part.parents}
        self._n_draws = len(values[model.variables[0].name])
        self._values = {name: ByDraw(np.moveaxis(draws, 0, -1).copy(), is_fixed=True) for name, draws in values.items()}

    def predict(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Log-likelihoods by row and draw, and memberships by row, cluster and draw."""
        if len(table) > (most := max(_ROW_DRAWS // self._n_draws, 1)):
            log_likelihoods, memberships = zip(*(self.predict(table.take(p)) for p in table.split(most)), strict=True)
            return np.concatenate(log_likelihoods), np.concatenate(memberships)
        scores = _ScoresByDraw(self._staged, np.zeros((len(table), self._model.k, self._n_draws)))
        with np.errstate(all="ignore"):
            self._model.add_membership(scores, table, self._values)
            self._model.add_columns(scores, table, self._values, integrator=self._integrator(table))
            log_likelihood = _log_sum_exp(scores.total)
            return log_likelihood[:, 0], np.exp(scores.total - log_likelihood)

    def _integrator(self, table: Table) -> type[MissingParents]:
        cells = self._model.cells(table.values) | table.inputs
        return MissingParents if np.isnan([cells[name] for name in self._parents]).any() else _NoneMissing


class _NoneMissing(MissingParents):
    """Looking for missing parents column by column would take a sixth of the time."""

    def visit(self, *_: Any) -> None:  # type: ignore[override]
        pass


class _ScoresByDraw:
    """`Scores` as an array of shape (row, cluster, draw)."""

    xp: Any = np

    def __init__(self, staged: dict[tuple, Staged], total: np.ndarray) -> None:
        self._staged, self.total, self.k = staged, total, total.shape[1]

    def apply(self, formula: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        given = (*arguments, *named.values())
        if (staged := self._staged.get(key := (formula, *named, *map(_likeness, given)))) is None:
            staged = self._staged[key] = Staged(formula, arguments, named)
        return staged(given)

    def add(self, formula: Callable[..., Any], where: Array, data: Arrays, parameters: Arrays) -> None:
        if count := np.count_nonzero(where):
            rows = slice(None) if count == len(where) else where
            chosen = {name: array[rows, None] for name, array in data.items()}
            self.add_at(rows, self.apply(formula, **chosen, **parameters))

    def add_terms(self, formula: Callable[..., Any], where: Array, data: Arrays, parameters: Arrays) -> None:
        self.add(_Summed(formula), where, data, parameters)

    def add_family(self, family: Family, values: Array, parameters: Arrays) -> None:
        self.add(_LogDensity(family), ~is_missing(values), {"value": values}, parameters)

    def add_at(self, rows: Array, scores: Array) -> None:
        self.total[rows] += _with_draws(scores)

    def normalise(self) -> None:
        self.total -= _log_sum_exp(self.total)

    def positions(self, where: Array) -> Array | None:
        return rows if len(rows := where.nonzero()[0]) else None

    def take(self, array: Array, index: Any) -> Array:
        if not isinstance(array, ByDraw):
            return array[index]
        if not array.is_fixed:
            return ByDraw(array.array[index])
        parts = index if isinstance(index, tuple) else (index,)
        key = tuple((part.shape, part.tobytes()) if isinstance(part, np.ndarray) else part for part in parts)
        if key not in array.parts:
            array.parts[key] = ByDraw(array.array[index], is_fixed=True)
        return array.parts[key]

    def put(self, array: Array, rows: Array, new: Array) -> Array:
        old = _with_draws(array)
        changed = old.repeat(self.total.shape[-1] // old.shape[-1], axis=-1)
        changed[rows] = _with_draws(new)
        return ByDraw(changed)


@dataclass(frozen=True)
class _Summed:
    terms: Callable[..., Any]

    def __call__(self, **arguments: Any) -> Any:
        return sum_of_terms(self.terms(**arguments))


@dataclass(frozen=True)
class _LogDensity:
    family: Family

    def __call__(self, value: Any, **parameters: Any) -> Any:
        return self.family.log_density(value, **parameters)


def _likeness(value: Any) -> Any:
    """Equal for arguments that can take each other's place in a staged formula."""
    if isinstance(value, ByDraw):
        return value if value.is_fixed else ("by draw", *_likeness(value.array))
    return tuple([size == 1 for size in value.shape]) if isinstance(value, np.ndarray) else value


def _with_draws(value: Array) -> np.ndarray:
    return value.array if isinstance(value, ByDraw) else np.asarray(value)[..., None]


def _log_sum_exp(scores: np.ndarray) -> np.ndarray:
    top = scores.max(1, keepdims=True)
    return top + np.log(np.exp(scores - top).sum(1, keepdims=True))
