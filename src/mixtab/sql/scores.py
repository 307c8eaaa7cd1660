"""The model's statement for one row, as a PyTensor graph in which every choice of rows is a switch."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from mixtab.families import ExponentialFamily, Family
from mixtab.families.base import sum_of_terms
from mixtab.model.columns import ColumnPart
from mixtab.model.likelihood import Formula
from mixtab.model.missing_parents import MissingParents
from mixtab.model.model import Model
from mixtab.model.scores import Array, Arrays, Scores
from mixtab.model.symbolic import SymbolicScores
from mixtab.native.tracing import evaluate

_EXACT_DENSITIES = 600  # summing missing parents out may add so many densities to the SQL; more where it is needed
_NEEDED = 4
_STEP = 0.05


@dataclass(frozen=True, eq=False)
class _When:
    """In place of the positions of rows: whether the one row is among them."""

    condition: TensorVariable

    def switch(self, new: Array, old: Array) -> TensorVariable:
        new, old = pt.as_tensor(new), pt.as_tensor(old)
        return pt.switch(pt.shape_padright(self.condition, max(new.ndim, old.ndim) - 1), new, old)


class OneRowScores(SymbolicScores):
    """What is the same in all clusters is left out, since it cancels."""

    def __init__(self, k: int) -> None:
        super().__init__(np.ones(1, bool), k)
        self.terms: list[TensorVariable] = []

    def add(self, formula: Callable[..., Any], where: Array, data: Arrays, parameters: Arrays) -> None:
        chosen = {name: pt.as_tensor(array)[:, None] for name, array in data.items()}
        self.add_at(self.positions(where), self.apply(formula, **chosen, **parameters))

    def add_terms(self, formula: Callable[..., Any], where: Array, data: Arrays, parameters: Arrays) -> None:
        def by_cluster(**arguments: Any) -> Any:
            return sum_of_terms([(0.0, 0.0), *(term for term in formula(**arguments) if getattr(term[1], "ndim", 0))])

        self.add(by_cluster, where, data, parameters)

    def add_family(self, family: Family, values: Array, parameters: Arrays) -> None:
        if not isinstance(family, ExponentialFamily):
            return super().add_family(family, values, parameters)
        missing, data = pt.isnan(values), {"value": values}
        seen = ~(missing.all(1) if family.is_vector else missing)
        self.add_terms(lambda value, **rest: family.terms(value, **rest), seen, data, parameters)
        if term := family.missing_cells_term:
            width = len(family.sources(""))
            self.add(lambda value, **rest: term(value, width, **rest), seen & missing.any(1), data, parameters)
        return None

    def add_at(self, rows: Array, scores: Array) -> None:
        self.terms.append(rows.switch(scores, np.zeros((1, self.k))))

    def normalise(self) -> None:
        pass

    def positions(self, where: Array) -> Array:
        return _When(pt.as_tensor(where))

    def take(self, array: Array, index: Any) -> Array:
        return pt.as_tensor(array) if isinstance(index, _When) else super().take(array, index)

    def put(self, array: Array, rows: Array, new: Array) -> Array:
        return rows.switch(new, array)


def summed_exactly(model: Model, incomplete: Collection[str]) -> set[str]:
    """The parents whose missing cells are summed over their grids, as in `predict`. With many, the SQL would be too
    long for a database, so those that the fitted table lacked come first, and then the cheapest."""

    def size(part: ColumnPart) -> int:
        return (len(part.column.levels) if part.likelihood.link == "softmax" else 1) * (1 + 4 * part.likelihood.rounded)

    costs = {}
    for name, part in model.columns.items():
        if part.grid is not None:
            children = [child for child in model.columns.values() if name in child.family.given]
            costs[name] = model.k * part.grid.shape[1] * sum(map(size, children + [part] * bool(part.parents)))
    chosen, total = set(), 0
    for name in sorted(costs, key=lambda name: (name not in incomplete, costs[name])):
        if total + costs[name] <= _EXACT_DENSITIES * (_NEEDED if name in incomplete else 1):
            chosen.add(name)
            total += costs[name]
    return chosen


class FewerGrids(MissingParents):
    """Takes each missing parent but the `exact` ones as normal, with a mean that is linear in its own parents."""

    def __init__(
        self,
        exact: set[str],
        estimate: Mapping[str, Arrays],
        scores: Scores,
        parts: Mapping[str, ColumnPart],
        *rest: Any,
    ) -> None:
        super().__init__(scores, parts, *rest)
        self._exact, self._estimate, self._usual = exact, estimate, dict[str, np.ndarray]()

    def _grid(self, name: str) -> np.ndarray | None:
        return super()._grid(name) if name in self._exact else None

    def _predict(self, part: ColumnPart, rows: Array, parameters: Arrays) -> None:
        if part.grid is None or part.name in self._exact:
            return super()._predict(part, rows, parameters)
        usual = self._usual_shift(part)
        mean, variance = self._moments(part, usual)
        if part.parents and part.likelihood.link != "softmax":
            gain = (self._moments(part, usual + _STEP)[0] - self._moments(part, usual - _STEP)[0]) / (2 * _STEP)
            parents = self._of_parents(part, rows, parameters)
            shift = part.likelihood.shift(parents["mean"], parents["slope"], pt)
            mean = mean + gain * (shift - usual)[..., None]
            variance = variance + gain**2 * (parents["variance"] * parents["slope"] ** 2).sum(-1)[..., None]
        return self._update(part.name, rows, mean=mean, variance=variance)

    def _moments(self, part: ColumnPart, shift: Any) -> tuple[np.ndarray, np.ndarray]:
        """By cluster and term, of the column as a parent."""
        regressor, arguments = self._regressors[part.name], part.density_arguments(self._estimate[part.name])
        if part.grid is None:
            return (arguments["mu"] + shift)[:, None] - regressor.centres, np.square(arguments["sigma"])[:, None]
        arguments |= {"shift": shift[None]} if part.parents else {}
        values, log_widths = part.grid
        chances = softmax(
            evaluate(Formula(part.likelihood, "log_density"), values[:, None], **arguments).T + log_widths, 1
        )
        mean = chances @ (terms := regressor.terms(values))
        return mean, np.maximum(chances @ terms**2 - mean**2, 0)

    def _usual_shift(self, part: ColumnPart) -> Any:
        """By cluster, where the column's parents are at their means in it."""
        if not part.parents:
            return 0.0
        if part.name not in self._usual:
            means = []
            for parent in part.parents:
                own = self._parts.get(parent.name)
                is_known = own is not None and not own.family.is_vector
                zeros = np.zeros((self._scores.k, len(parent.levels)))
                means.append(self._moments(own, self._usual_shift(own))[0] if own and is_known else zeros)
            slope = self._estimate[part.name]["slope"].reshape(-1, *part.slope_shape())
            self._usual[part.name] = part.likelihood.shift(np.hstack(means), slope)
        return self._usual[part.name]
