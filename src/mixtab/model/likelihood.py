"""The probability of one cell within a cluster: a family's density, moved by the cell's parents and rounded."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt

from mixtab.families import Family
from mixtab.families.base import Tensor
from mixtab.model.censoring import Censoring

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(5)


@dataclass(frozen=True)
class Formula:
    """A method. Unlike a bound one it is equal for equal owners, so they share one graph."""

    owner: Any
    name: str

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return getattr(self.owner, self.name)(*arguments, **named)


@dataclass(frozen=True)
class Likelihood:
    """Formulas for one column. A shift is by row and cluster, and by level too under the softmax link."""

    family: Family
    location: str = ""
    link: str = "identity"
    rounded: bool = False  # the density is then averaged over the numbers that round to the value
    censoring: Censoring | None = None

    def log_density(self, value: Tensor, shift: Any = None, step: Any = None, **parameters: Tensor) -> Tensor:
        inside = self._uncensored(value, shift, step, **parameters)
        if not self.censoring:
            return inside
        moved = parameters if shift is None else self.moved(parameters, shift, pt)
        return self.censoring.log_density(value, inside, **moved)

    def _uncensored(self, value: Tensor, shift: Any, step: Any, **parameters: Tensor) -> Tensor:
        if shift is not None:
            parameters = (
                {**parameters, "shift": shift} if self.family.takes_shift else self.moved(parameters, shift, pt)
            )
        if not self.rounded:
            return self.family.log_density(value, **parameters)
        lower, upper = value - step / 2, value + step / 2
        if self.family.support != "real":
            lower = pt.maximum(lower, 0.0)
        if self.family.support == "unit":
            upper = pt.minimum(upper, 1.0)
        if self.family.support == "non-negative":  # a zero is exact, and has a probability of its own
            upper = pt.switch(value > 0, upper, 0.0)
        width = pt.switch(upper > lower, (upper - lower) / step, 1.0)
        # The nodes take the first of four axes, since a family reads three as a vector of values.
        nodes, weights = (array.reshape(-1, 1, 1, 1) for array in (_NODES, _NODE_WEIGHTS))
        parts = self.family.log_density(lower + (upper - lower) * (1 + nodes) / 2, **parameters)
        parts += pt.log(width * weights / 2)
        return reduce(lambda total, part: total + pt.softplus(part - total), (parts[i, 0] for i in range(len(nodes))))

    def regressed(self, value: Tensor, terms: Tensor, slope: Tensor, **parameters: Tensor) -> Tensor:
        return self.log_density(value, self.shift(terms, slope, pt), **parameters)

    def shift(self, terms: Any, slope: Any, xp: Any = np) -> Any:
        """The terms times their slopes, both on the last axis. A label's first level is never shifted."""
        if self.link != "softmax":
            return (terms * slope).sum(-1)
        by_level = (terms[..., None, :] * slope).sum(-1)
        return xp.concatenate([xp.zeros_like(by_level[..., :1]), by_level], axis=-1)

    def moved(self, parameters: dict[str, Any], shift: Any, xp: Any = np) -> dict[str, Any]:
        """The parameters, with the location shifted on the scale of its link."""
        location = parameters[self.location]
        if self.link == "identity":
            location = location + shift
        elif self.link == "logit":
            location = location / (location + (1 - location) * xp.exp(-shift))
        else:
            location = location * xp.exp(shift)
        if self.link == "softmax":
            location = location / location.sum(-1, keepdims=True)
        return {**parameters, self.location: location}
