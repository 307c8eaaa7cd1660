"""Named arrays of parameters, laid out as one unconstrained vector."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from mixtab.families.links import Link, Shares, ZeroSum
from mixtab.families.parameters import Parameter
from mixtab.native.tracing import evaluate

type Values = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Variable:
    """One named array of parameters, and where its free coordinates lie."""

    name: str
    parameter: Parameter
    link: Link
    dims: tuple[str, ...]
    free_shape: tuple[int, ...]
    start: int

    @classmethod
    def of(cls, name: str, parameter: Parameter, level_dim: str, k: int, start: int) -> "Variable":
        axes = {level_dim: len(parameter.levels)} if parameter.levels else {}
        if parameter.clusters == "zero-sum":
            axes |= {"cluster": k}
            link: Link = (Shares if parameter.prior.name == "Dirichlet" else ZeroSum).over(k)
        else:
            axes, link = ({"cluster": k} if parameter.clusters == "each" else {}) | axes, parameter.link
        sizes = list(axes.values())
        return cls(name, parameter, link, tuple(axes), (*sizes[:-1], *(n - link.n_tied for n in sizes[-1:])), start)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + prod(self.free_shape))

    @property
    def hyperparameters(self) -> dict[str, str]:
        """The variable behind each argument of its prior that is not a number."""
        return {argument: f"{self.name}_{argument}" for argument in self.parameter.prior.hyperpriors}

    def free(self, points: np.ndarray) -> np.ndarray:
        return points[..., self.span].reshape((*points.shape[:-1], *self.free_shape))


def with_hyperparameters(
    key: str, name: str, parameter: Parameter, level_dim: str
) -> Iterator[tuple[str, str, Parameter, str]]:
    """A parameter after those of its prior. Each comes with its key in its part, its variable's name and its axis."""
    for argument, hyperparameter in parameter.hyperparameters.items():
        yield from with_hyperparameters(f"{key}_{argument}", f"{name}_{argument}", hyperparameter, level_dim)
    yield key, name, parameter, level_dim


def group_alike(variables: Iterable[Variable]) -> list[list[Variable]]:
    """Variables that differ only in their numbers, so that one formula can take them all at once."""
    groups: dict[tuple, list[Variable]] = {}
    for v in variables:
        prior = v.parameter.prior
        shapes = tuple((name, value.shape) for name, value in (v.link.constants | prior.arrays).items())
        key = type(v.link), v.free_shape, shapes, prior if v.parameter.clusters == "zero-sum" else prior.name
        groups.setdefault((v.name,) if prior.hyperpriors else key, []).append(v)
    return list(groups.values())


def constrain(groups: Iterable[list[Variable]], points: np.ndarray) -> dict[str, np.ndarray]:
    values: dict[str, np.ndarray] = {}
    for alike in groups:
        free = np.array([variable.free(points) for variable in alike])
        constants = stacked([variable.link.constants for variable in alike], free.ndim)
        found = evaluate(_value_of, alike[0].link.constrain, free, **constants)
        values.update(zip((variable.name for variable in alike), found, strict=True))
    return values


def stacked(arguments: list[dict[str, np.ndarray]], ndim: int) -> dict[str, np.ndarray]:
    """The arguments of variables that are alike, to broadcast against those stacked in `ndim` dimensions."""
    found = {}
    for name, first in arguments[0].items():
        each = np.array([own[name] for own in arguments])
        found[name] = first if (each == first).all() else np.expand_dims(each, tuple(range(1, ndim - first.ndim)))
    return found


def _value_of(constrain: Any, free: Any, **constants: Any) -> Any:
    return constrain(free, **constants)[0]
