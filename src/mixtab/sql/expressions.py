"""Scalar expressions in one row's cells, simplified as they are built, with each distinct one held once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import isnan, prod
from typing import Any

import numpy as np

CASE = "CASE WHEN _c0_ THEN _1_ ELSE _2_ END"
_CAST_CASE = "CASE WHEN _c0_ THEN _1_ ELSE CAST(_2_ AS DOUBLE) END"  # or the database takes both for decimals
_NOT = "CASE WHEN _c0_ THEN 1 ELSE 0 END = 0"
_IS_NULL, _IS_NOT_NULL = "_0_ IS NULL", "NOT _0_ IS NULL"
_FILLED = "COALESCE(_0_, _1_)"


@dataclass(frozen=True)
class Name:
    """A column of the user's table."""

    text: str


@dataclass(frozen=True, eq=False)
class Node:
    """`template` is SQL in which `_0_` stands for the first argument, and `_c0_` for the same as a condition."""

    number: int
    template: str
    arguments: tuple["Scalar", ...]
    is_condition: bool = False
    table: tuple[float, ...] = ()  # instead of a template: the value for each level of a label, and then for none


type Scalar = Node | float | str | Name


class Expressions:
    """NaN is followed here, and never left to the database, whose functions differ in what they make of NULL."""

    def __init__(self) -> None:
        self._known: dict[tuple, Node] = {}
        self._is_missing: dict[Node, Scalar] = {}

    def node(self, template: str, *arguments: Scalar, is_condition: bool = False, table: tuple = ()) -> Node:
        if (key := (template, arguments, np.array(table).tobytes())) not in self._known:
            self._known[key] = Node(len(self._known), template, arguments, is_condition, table)
        return self._known[key]

    def test(self, template: str, *arguments: Scalar) -> Node:
        return self.node(template, *arguments, is_condition=True)

    def number(self, cell: Scalar, filler: float) -> Node:
        """A cell that may be NULL. Arithmetic sees the filler then, so that it cannot fail."""
        found = self.node(_FILLED, cell, filler)
        self._is_missing[found] = self.test(_IS_NULL, cell)
        return found

    def lookup(self, code: Scalar, table: Iterable[float]) -> Scalar:
        values = np.array(list(table), float)
        if (values == values[0]).all() or np.isnan(values).all():
            return float(values[0])
        return self.node("", code, is_condition=bool(np.isin(values, (0, 1)).all()), table=tuple(values.tolist()))

    def folded(self, function: Callable[..., Any], arguments: Iterable[Scalar]) -> Scalar | None:
        """The result, if the arguments are numbers, or vary with the level of just one label."""
        nodes = [a for a in arguments if isinstance(a, Node)]
        if not all(node.table and node.arguments == nodes[0].arguments for node in nodes):
            return None
        with np.errstate(all="ignore"):
            found = function(*(np.array(a.table if isinstance(a, Node) else a) for a in arguments))
        return self.lookup(nodes[0].arguments[0], found) if nodes else float(found)

    def add(self, *terms: Scalar) -> Scalar:
        constant, rest = sum((t for t in terms if isinstance(t, float)), 0.0), []
        by_label: dict[Scalar, np.ndarray] = {}
        for term in terms:
            if isinstance(term, Node) and term.table:
                by_label[term.arguments[0]] = by_label.get(term.arguments[0], 0) + np.array(term.table)
            elif isinstance(term, Node):
                rest.append(term)
        found: list[Scalar] = list(rest)
        for code, table in by_label.items():
            found, constant = [*found, self.lookup(code, table + constant)], 0.0
        found += [constant] * (constant != 0 or not found)
        return found[0] if len(found) == 1 else self.node(_joined(" + ", len(found)), *found)

    def multiply(self, *factors: Scalar) -> Scalar:
        if (found := self.folded(lambda *values: prod(values), factors)) is not None:
            return found
        constant, rest = prod((f for f in factors if isinstance(f, float)), start=1.0), []
        for factor in (f for f in factors if isinstance(f, Node)):
            if factor.template == _joined(" * ", 2) and isinstance(factor.arguments[0], float):
                constant, factor = constant * factor.arguments[0], factor.arguments[1]  # type: ignore[assignment]
            rest.append(factor)
        if constant == 0:
            return 0.0
        product = rest[0] if len(rest) == 1 else self.node(_joined(" * ", len(rest)), *rest)
        return product if constant == 1 else self.node(_joined(" * ", 2), constant, product)

    def case(self, condition: Scalar, chosen: Scalar, other: Scalar) -> Scalar:
        if isinstance(condition, float) or chosen == other:
            return chosen if condition else other
        if (found := self.folded(np.where, (condition, chosen, other))) is not None:
            return found
        are_numbers = isinstance(chosen, float) and isinstance(other, float)
        return self.node(_CAST_CASE if are_numbers else CASE, condition, chosen, other)

    def any_of(self, *conditions: Scalar) -> Scalar:
        return self._logical(" OR ", 1.0, conditions)

    def all_of(self, *conditions: Scalar) -> Scalar:
        return self._logical(" AND ", 0.0, conditions)

    def _logical(self, word: str, decisive: float, conditions: tuple[Scalar, ...]) -> Scalar:
        if decisive in conditions:
            return decisive
        nodes = list(dict.fromkeys(c for c in conditions if isinstance(c, Node)))
        if len(nodes) < 2:
            return nodes[0] if nodes else 1 - decisive
        return self.test(_joined(word, len(nodes), "c"), *nodes)

    def negation(self, condition: Scalar) -> Scalar:
        if (found := self.folded(np.logical_not, [condition])) is not None:
            return found
        assert isinstance(condition, Node)
        if condition.template == _IS_NULL:
            return self.test(_IS_NOT_NULL, *condition.arguments)
        return self.test(_NOT, condition)

    def compare(self, operator: str, left: Scalar, right: Scalar) -> Scalar:
        """False where either side is NaN."""
        missing = self.any_of(self.is_missing(left), self.is_missing(right))
        return self.all_of(self.negation(missing), self.test(f"_0_ {operator} _1_", left, right))

    def is_missing(self, value: Scalar) -> Scalar:
        if not isinstance(value, Node):
            return float(isinstance(value, float) and isnan(value))
        if value not in self._is_missing:
            if value.table:
                found = self.lookup(value.arguments[0], np.isnan(value.table))
            elif value.is_condition:
                found = 0.0
            elif value.template in (CASE, _CAST_CASE):
                condition, chosen, other = value.arguments
                branches = ((condition, chosen), (self.negation(condition), other))
                found = self.any_of(*(self.all_of(taken, self.is_missing(branch)) for taken, branch in branches))
            else:
                found = self.any_of(*map(self.is_missing, value.arguments))
            self._is_missing[value] = found
        return self._is_missing[value]


def _joined(operator: str, count: int, mark: str = "") -> str:
    return operator.join(f"_{mark}{position}_" for position in range(count))
