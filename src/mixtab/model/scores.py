"""What a back end offers the model's parts, so that each states its formulas once."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from mixtab.families import Family

type Array = Any  # numbers, or a back end's stand-in for numbers that depend on the parameters
type Arrays = Mapping[str, Array]


class Scores(Protocol):
    """Adds up each row's score for each cluster: the log-probability of the cluster and of the row's values in it.

    A formula is a hashable function of PyTensor tensors that treats each row alone. It gets each array of `data`
    with an axis of length 1 after the rows, and its parameters with the clusters first.
    """

    k: int
    xp: Any  # numpy or pytensor.tensor, for whatever depends on the table alone

    def apply(self, formula: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        """The formula's result on arrays as they are."""

    def add(self, formula: Callable[..., Any], where: Array, data: Arrays, parameters: Arrays) -> None:
        """Add formula(**data, **parameters), of shape (row, cluster), in the rows that `where` marks."""

    def add_terms(self, formula: Callable[..., Any], where: Array, data: Arrays, parameters: Arrays) -> None:
        """The same for a formula that returns pairs of a statistic and a factor, to be multiplied and added up."""

    def add_family(self, family: Family, values: Array, parameters: Arrays) -> None:
        """Add a family's plain log-density wherever the column is not missing."""

    def add_at(self, rows: Array, scores: Array) -> None:
        """Add an array of shape (row, cluster) in the rows at these positions."""

    def normalise(self) -> None:
        """Turn the terms added so far, which are log odds, into log-probabilities."""

    def positions(self, where: Array) -> Array | None:
        """The rows that are marked; None if there are known to be none."""

    def take(self, array: Array, index: Any) -> Array: ...

    def put(self, array: Array, rows: Array, new: Array) -> Array:
        """A copy with other entries in these rows."""


class Rows(Protocol):
    """A `Table`, or the like with tensors for its arrays."""

    @property
    def values(self) -> Arrays: ...
    @property
    def inputs(self) -> Arrays: ...
    @property
    def wild(self) -> Arrays: ...
    @property
    def labels(self) -> Array: ...
    @property
    def starts_unit(self) -> Array: ...
