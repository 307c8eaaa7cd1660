"""Values at a floor or a ceiling, which mean "this or beyond"."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt

from mixtab.errors import SchemaError
from mixtab.families import Family
from mixtab.families.base import Tensor
from mixtab.families.supports import SUPPORTS
from mixtab.native.tracing import evaluate

_LARGEST_COUNT = 300  # a count's tail is summed value by value
_SMALLEST_TAIL = 1e-13  # one less a sum of probabilities has no digits below this
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(96)
_VALUES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Censoring:
    family: Family  # without its options for reading
    lower: float = -np.inf
    upper: float = np.inf
    step: float = 0.0  # what rounds to a limit is at it

    @classmethod
    def of(cls, name: str, family: Family, step: float = 0.0) -> "Censoring | None":
        if "censored" not in family.options:
            return None
        (lower, upper), support = family.limits, SUPPORTS[family.support]
        if lower <= 0 and family.support != "real":  # nothing lies beyond it
            lower = -np.inf
        for limit in filter(np.isfinite, (lower, upper)):
            if not support.contains(np.asarray(limit)):
                raise SchemaError(
                    f"Column {name!r} is censored at {limit:g}, but {family.name} takes {support.description}. "
                    "Use 'normal'."
                )
            if family.kind == "count" and limit > _LARGEST_COUNT:
                raise SchemaError(
                    f"Column {name!r} is censored at {limit:g}; for counts the limit is {_LARGEST_COUNT}. Use 'normal' "
                    "or 'hurdle_lognormal'."
                )
        return cls(family.bare(), lower, upper, step) if np.isfinite([lower, upper]).any() else None

    def at_limit(self, values: Any) -> Any:
        return (values <= self.lower) | (values >= self.upper)

    def log_density(self, value: Tensor, inside: Tensor, **parameters: Tensor) -> Tensor:
        """`inside` is the family's own log-density of the values."""
        if np.isfinite(self.lower):
            inside = pt.switch(value <= self.lower, self._log_tail(self.lower, False, parameters), inside)
        if np.isfinite(self.upper):
            inside = pt.switch(value >= self.upper, self._log_tail(self.upper, True, parameters), inside)
        return inside

    def _log_tail(self, limit: float, above: bool, parameters: dict[str, Tensor]) -> Tensor:
        if self.family.kind != "count":
            return self.family.log_tail(_number(limit + self.step * (0.5 - above)), above, **parameters)
        parts = (self.family.log_density(_number(count), **parameters) for count in range(int(limit) + (not above)))
        below = reduce(lambda total, part: total + pt.softplus(part - total), parts)
        return pt.log(pt.maximum(-pt.expm1(below), _SMALLEST_TAIL)) if above else below

    def expected(self, parameters: dict[str, np.ndarray], constants: dict[str, np.ndarray], scale: float) -> np.ndarray:
        """The mean of the values as they are recorded. `scale` is the column's spread."""
        if (mean := self.family.limited_mean(self.lower, self.upper, **parameters)) is not None:
            return mean
        # Below a ceiling the mean is the area under P(X > x); a floor alone adds the area under P(X < x).
        above, end = bool(np.isfinite(self.upper)), self.upper if np.isfinite(self.upper) else self.lower
        start = self.lower if above and np.isfinite(self.lower) else end - 15 * scale * (self.family.support == "real")
        start = 0.0 if start == end else start
        arrays = np.broadcast_arrays(*parameters.values())
        flat, areas = {name: array.ravel() for name, array in zip(parameters, arrays, strict=True)}, []
        size = _VALUES_AT_ONCE // _LARGEST_COUNT
        for first in range(0, arrays[0].size, size):
            some = {name: array[first : first + size] for name, array in flat.items()} | constants
            areas.append(self._area(start, end, above, some))
        area = np.concatenate(areas).reshape(arrays[0].shape)
        return start + area if above else self.family.expected(**parameters) + area

    def _area(self, start: float, end: float, above: bool, arguments: dict[str, np.ndarray]) -> np.ndarray:
        if self.family.kind == "count":
            counts = np.arange(end)[:, None]
            below = np.exp(evaluate(_log_density, self.family, counts, **arguments)).cumsum(0)[int(start) :]
            return (1 - below if above else below).sum(0)
        nodes = start + (end - start) * (1 + _NODES[:, None]) / 2
        return (end - start) / 2 * _NODE_WEIGHTS @ np.exp(evaluate(_log_tail, self.family, nodes, above, **arguments))


def _number(value: float) -> Tensor:
    return pt.constant(np.full((1, 1), float(value)))


def _log_density(family: Family, value: Tensor, **arguments: Tensor) -> Tensor:
    return family.log_density(value, **arguments)


def _log_tail(family: Family, value: Tensor, above: bool, **arguments: Tensor) -> Tensor:
    return family.log_tail(value, above, **arguments)
