"""Rewrites a traced row as weighted sums, so that as little as possible is left to do for each row and cluster.

The coefficients depend on the parameters alone and stay on the tape. What they multiply is a column of data, which
NumPy works out now, or a step, which the row machine works out. Equal steps are one step, so what does not depend on
the cluster is done once a row.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from mixtab.native import machine as op
from mixtab.native.row_machine import SQUARE, SUM
from mixtab.native.row_tracing import Operation, RowTrace
from mixtab.native.tape import ONE, ZERO, Tape

_ROWS_PER_ENTRY = 4  # an entry of a table, with its lookups, costs about as much as so many rows


@dataclass(frozen=True, eq=False)
class Column:
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Step:
    """An operation on a weighted sum, and on a second operand if it takes one."""

    operation: int
    sum: "Sum"
    second: "Column | Step | None"
    columns: frozenset[Column]  # all that it depends on
    is_costly: bool


type Sum = dict[Column | Step | None, int]  # each term's coefficient, as a slot; None is the constant term

_ON_COLUMNS: dict[int, Callable[[Any, Any], Any]] = {
    op.LOG: lambda x, _: np.log(x),
    op.RECIPROCAL: lambda x, _: 1 / x,
    op.MULTIPLY: np.multiply,
    op.WHEN: lambda x, condition: np.where(condition == 0, 0.0, x),
    op.LOG_GAMMA: lambda x, _: gammaln(x),
    op.LESS: np.less,
    op.EQUAL: np.equal,
}
_CHEAP = (SUM, SQUARE, op.MULTIPLY, op.MAXIMUM, op.WHEN, op.RECIPROCAL)
_BINARY = (op.MAXIMUM, op.POWER, op.LESS, op.EQUAL)


class RowAlgebra:
    """`scores` holds the trace's result for each cluster."""

    def __init__(self, tape: Tape, trace: RowTrace, n_rows: int) -> None:
        self._tape, self._n_rows = tape, n_rows
        self._columns: dict[bytes, Column] = {}
        self._steps: dict[tuple, Column | Step] = {}
        self._distinct: dict[frozenset[Column], tuple[np.ndarray, np.ndarray] | None] = {}
        self._sums: dict[int, Sum] = {slot: {self._column(values): ONE} for slot, values in trace.data.items()}
        operations, uses = _needed(trace)
        with np.errstate(all="ignore"):
            for slot, operation, left, right in operations:
                result = self._apply(operation, self._sum(left), self._sum(right))
                self._sums[slot] = self._shared(result) if uses[slot] > 1 else result
        self.scores = [self._sum(slot) for slot in trace.outputs.tolist()]

    def distinct_rows(self, step: Step) -> tuple[np.ndarray, np.ndarray] | None:
        """As `few_distinct`, if the step is cheaper as a table over the distinct values of its data."""
        if not step.is_costly:
            return None
        if step.columns not in self._distinct:
            columns = [column.values for column in step.columns] or [np.zeros(self._n_rows)]
            self._distinct[step.columns] = few_distinct(columns, self._n_rows // _ROWS_PER_ENTRY)
        return self._distinct[step.columns]

    def _sum(self, slot: int) -> Sum:
        if slot not in self._sums:
            number = self._tape.number(slot)
            self._sums[slot] = {} if number == 0 else {None: slot if number is None else self._tape.constant(number)}
        return self._sums[slot]

    def _column(self, values: np.ndarray) -> Column:
        return self._columns.setdefault(values.tobytes(), Column(values))

    def _numbers(self, total: Sum) -> np.ndarray | float | None:
        """The sum's value, if it depends on no parameter."""
        numbers = [None if isinstance(term, Step) else self._tape.number(slot) for term, slot in total.items()]
        if None in numbers:
            return None
        return sum((n * (term.values if term else 1.0) for term, n in zip(total, numbers, strict=True)), 0.0)  # type: ignore[operator, union-attr]

    def _step(self, operation: int, total: Sum, second: Column | Step | None = None) -> Column | Step:
        key = (operation, frozenset(total.items()), second)
        if key not in self._steps:
            self._steps[key] = self._new_step(operation, total, second)
        return self._steps[key]

    def _new_step(self, operation: int, total: Sum, second: Column | Step | None) -> Column | Step:
        on_columns = (operation == SUM or operation in _ON_COLUMNS) and not isinstance(second, Step)
        if on_columns and (x := self._numbers(total)) is not None:
            values = x if operation == SUM else _ON_COLUMNS[operation](x, second and second.values)  # type: ignore[union-attr]
            return self._column(np.broadcast_to(values, self._n_rows).astype(float))
        operands = [term for term in (*total, second) if term]
        columns = frozenset().union(*(term.columns if isinstance(term, Step) else (term,) for term in operands))
        is_costly = operation not in _CHEAP or any(isinstance(term, Step) and term.is_costly for term in operands)
        return Step(operation, total, second, columns, is_costly)

    def _operand(self, total: Sum) -> Column | Step:
        term, coefficient = _only_term(total)
        return term if term and coefficient == ONE else self._step(SUM, total)

    def _shared(self, total: Sum) -> Sum:
        """With its terms added up once, for all who use it. The constant stays outside, as it differs by cluster."""
        if len(total) - (None in total) < 2:
            return total
        constant: Sum = {None: total[None]} if None in total else {}
        return constant | {self._step(SUM, {term: slot for term, slot in total.items() if term}): ONE}

    def _scaled(self, total: Sum, factor: int) -> Sum:
        return {term: self._tape.scalar(op.MULTIPLY, slot, factor) for term, slot in total.items()}

    def _added(self, a: Sum, b: Sum, operation: int = op.ADD) -> Sum:
        result = a | {term: self._tape.scalar(operation, a.get(term, ZERO), slot) for term, slot in b.items()}
        return {term: slot for term, slot in result.items() if slot != ZERO}

    def _apply(self, operation: int, a: Sum, b: Sum) -> Sum:
        if operation in (op.ADD, op.SUBTRACT):
            return self._added(a, b, operation)
        if operation == op.MULTIPLY:
            return self._product(a, b)
        if operation == op.WHEN:
            condition = self._operand(b)
            if isinstance(condition, Column):
                return self._distributed(op.WHEN, a, condition)
            return {self._step(op.WHEN, a, condition): ONE}
        if operation in _BINARY:
            return {self._step(operation, a, self._operand(b)): ONE}
        term, coefficient = _only_term(a)
        if term and operation == op.RECIPROCAL:
            return {self._step(operation, {term: ONE}): self._tape.scalar(operation, coefficient)}
        if term and operation == op.LOG and (logarithm := self._logarithm(term)):
            return self._added(logarithm, self._sum(self._tape.scalar(op.LOG, coefficient)))
        return {self._step(operation, self._shared(a) if operation == op.EXP else a): ONE}

    def _logarithm(self, term: Column | Step) -> Sum | None:
        """Of a term that is known to be positive, where that costs nothing by row."""
        if isinstance(term, Column):
            return {self._step(op.LOG, {term: ONE}): ONE} if (term.values > 0).all() else None
        inner, coefficient = _only_term(term.sum)
        if term.operation == op.RECIPROCAL and inner and coefficient == ONE and (logarithm := self._logarithm(inner)):
            return self._added({}, logarithm, op.SUBTRACT)
        return term.sum if term.operation == op.EXP else None

    def _product(self, a: Sum, b: Sum) -> Sum:
        if not a or not b:
            return {}
        simpler, other = sorted((a, b), key=lambda x: (len(x), any(x), any(isinstance(term, Step) for term in x)))
        term, coefficient = _only_term(simpler)
        if len(simpler) > 1:
            return {self._step(SQUARE, a) if a == b else self._step(op.MULTIPLY, other, self._operand(simpler)): ONE}
        return self._scaled(self._distributed(op.MULTIPLY, other, term) if term else other, coefficient)

    def _distributed(self, operation: int, total: Sum, factor: Column | Step) -> Sum:
        """A product or a choice, term by term wherever the result is a column or can be looked up."""
        result: Sum = {}
        rest: Sum = {}
        for term, slot in total.items():
            if isinstance(factor, Step) or (isinstance(term, Step) and not self.distinct_rows(term)):
                rest[term] = slot
            elif np.isfinite(self._tape.number(slot) or 0):
                result = self._added(result, {self._step(operation, {term: ONE}, factor): slot})
            else:  # an infinite coefficient would spoil the rows that do not choose it
                result = self._added(result, {self._step(operation, {term: slot}, factor): ONE})
        if len(rest) == 1:
            term, slot = _only_term(rest)
            return self._added(result, {self._step(operation, {term: ONE}, factor): slot})
        return self._added(result, {self._step(operation, rest, factor): ONE}) if rest else result


def _needed(trace: RowTrace) -> tuple[list[Operation], Counter[int]]:
    """The operations that the outputs need, and how many of them use each slot."""
    uses, needed = Counter(set(trace.outputs.tolist())), []
    for slot, operation, left, right in reversed(trace.operations):
        if slot in uses:
            needed.append((slot, operation, left, right))
            uses[left] += 1
            uses[right] += right != left
    return needed[::-1], uses


def _only_term(total: Sum) -> tuple[Column | Step | None, int]:
    return next(iter(total.items())) if len(total) == 1 else (None, ZERO)


def few_distinct(columns: Collection[np.ndarray], most: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's place among the distinct rows, and a row for each place; or None if there are over `most`.

    Places count up in the order of first appearance, so the order of the columns does not matter.
    """
    places = np.zeros(1, np.int64)
    for column in columns:
        if len(column) > 8 * most and len(pd.unique(column[: 2 * most + 1])) > most:
            return None
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if len(values) <= most and len(places) > 1:
            codes, values = pd.factorize(places * len(values) + codes)
        if len(values) > most:
            return None
        places = codes
    rows = np.zeros(places.max() + 1, np.int64)
    rows[places] = np.arange(len(places))
    return places, rows
