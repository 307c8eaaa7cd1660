"""Gathers the terms of rows' cluster scores, and lays them out in the form that the kernel runs fastest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixtab.engine.kernel import Pass, pass_over_rows
from mixtab.engine.lookups import Lookup, Lookups, lanes_for
from mixtab.engine.nested import Nested, copies_of
from mixtab.engine.sources import Sources, rounded_up
from mixtab.native.lanes import BLOCK
from mixtab.native.machine import MULTIPLY
from mixtab.native.routines import Call
from mixtab.native.row_algebra import Column, RowAlgebra, Step, Sum, few_distinct
from mixtab.native.row_machine import new_cursor
from mixtab.native.row_program import RowProgram, RowWriter
from mixtab.native.row_table import RowTable
from mixtab.native.row_tracing import trace_row
from mixtab.native.schedule import aligned_zeros
from mixtab.native.tape import ZERO, Tape, Traced, Value
from mixtab.native.tracing import Interpreter, Untraceable, evaluate

_FEW_VALUES = 8  # a statistic with no more values than this is cheaper as part of a lookup
_ROWS_TO_JOIN = 2_000  # with fewer rows, too few lookups can be joined for that to hold
_STATISTICS_AT_ONCE = 32  # as many as stay in the fastest cache while the clusters take their turns
_STATISTICS_PER_LOOKUP = 8  # for the same cost
_FEW_ROWS = 16  # distinct; so few are cheaper unrolled on the tape
_ROWS_PER_UNROLLED = 200  # and so are more, where a lookup spares many rows their statistics
_SPARSE = 0.5  # a formula for a smaller share of the rows runs on those alone


@dataclass(frozen=True, eq=False)
class Layout:
    """The read-only part of the kernel's pass."""

    k: int
    weights: np.ndarray
    sources: Sources
    offsets: np.ndarray  # by row: what depends on no parameter and is the same for all clusters

    def bind(self, mode: np.ndarray, factors: np.ndarray, gradient: np.ndarray) -> Call:
        """The kernel, with memory of its own for one thread."""
        cursor, sources = new_cursor(), self.sources
        handles, calls = sources.bind(cursor, factors, gradient)
        n_rows, size = rounded_up(len(self.weights), BLOCK), (1 + lanes_for(self.k)) * BLOCK
        weights, linear = aligned_zeros(n_rows), slice(sources.n_linear_factors)
        weights[: len(self.weights)] = self.weights
        memory = map(
            aligned_zeros, (size, size * (n_rows // BLOCK if sources.nonlinear else 1), n_rows, n_rows * self.k)
        )
        record = Pass(
            mode,
            self.k,
            cursor,
            handles[0],
            handles[1],
            handles[2],
            len(sources.linear),
            factors[linear],
            gradient[linear],
            weights,
            *memory,
        )
        return pass_over_rows.bind(record, calls)


class LayoutBuilder:
    """Terms are given by row of the table. With `units`, each row's unit, the kernel's rows are the units."""

    def __init__(self, tape: Tape, weights: np.ndarray, k: int, units: np.ndarray | None = None) -> None:
        self._tape, self._weights, self._k, self._units = tape, weights, k, units
        self._products: dict[bytes, list[np.ndarray]] = {}  # each statistic's factors
        self._lookups: list[Lookup] = []
        self._formulas: list[tuple[list[Sum], np.ndarray]] = []  # with the rows that each applies to
        self._offsets = np.zeros(len(weights))
        self._subsets: dict[bytes, LayoutBuilder] = {}
        self._nested: list[tuple[LayoutBuilder, np.ndarray, int, int]] = []  # with their rows, copies and sign

    def normaliser(self) -> Layout:
        """The terms so far under negated weights, which takes the log of the sum of their exponentials away again."""
        self._offsets = np.zeros_like(self._offsets)  # they would cancel
        return replace(self.layout(), weights=-self._weights)

    def summed_over(
        self, where: np.ndarray, n_copies: int, sign: int
    ) -> "tuple[LayoutBuilder, np.ndarray, np.ndarray]":
        """A builder for copies of these rows; and for each of its rows, which row and which copy it is.

        The log of the sum of the exponentials of a row's copies is added to it, times `sign`.
        """
        rows, copies = copies_of(int(where.sum()), n_copies)
        self._nested.append((inner := LayoutBuilder(self._tape, np.ones(len(rows)), self._k), where, n_copies, sign))
        return inner, np.flatnonzero(where)[rows], copies

    def add_product(self, statistic: np.ndarray, factor: Value) -> None:
        """Add statistic[row] x factor[cluster]."""
        if self._units is not None:
            statistic = np.bincount(self._units, statistic, len(self._weights))
        if not isinstance(factor, Traced) and np.ptp(factor) == 0:
            self._offsets += statistic * np.ravel(factor)[0]
        else:
            self._add_product(statistic, np.broadcast_to(self._tape.slots(factor), self._k))

    def add_lookup(self, codes: np.ndarray, table: Value) -> None:
        """Add table[codes[row], cluster], or nothing where the code is -1."""
        slots = self._tape.slots(table)
        slots = np.broadcast_to(slots, (len(slots), self._k))
        if (slots == ZERO).all():
            return None
        if self._units is not None:
            seen, n_units = codes >= 0, len(self._weights)
            if len(slots) * n_units > _STATISTICS_PER_LOOKUP * len(codes):
                return self._subset(np.ones_like(seen)).add_lookup(codes, table)
            counts = np.bincount(codes[seen] * n_units + self._units[seen], minlength=len(slots) * n_units)
            for count, factor in zip(counts.reshape(-1, n_units), slots, strict=True):
                self._add_product(count, factor)
            return None
        if (absent := codes < 0).any():
            codes, slots = np.where(absent, len(slots), codes), np.vstack([slots, np.full(self._k, ZERO, np.int32)])
        return self._lookups.append((codes, slots))

    def add_formula(self, formula: Callable[..., Any], where: np.ndarray, data: Mapping, parameters: Mapping) -> None:
        """Add formula(**data, **parameters) in the rows that `where` marks, of which there must be some."""
        n_rows, chosen = int(where.sum()), {name: array[where][:, None] for name, array in data.items()}
        distinct = few_distinct(_columns_of(chosen), max(n_rows // 4, _FEW_ROWS))
        if distinct and len(distinct[1]) <= max(n_rows // _ROWS_PER_UNROLLED, _FEW_ROWS):
            return self.add_unrolled(formula, where, data, parameters)
        try:
            trace = trace_row(formula, chosen, parameters, self._tape, self._k, may_choose=not distinct)
        except (Untraceable, ValueError, IndexError):  # it needs to see all its rows; a real fault is raised again
            return self.add_unrolled(formula, where, data, parameters)
        builder, rows = (self._subset(where), where[where]) if where.mean() < _SPARSE else (self, where)
        return builder.add_rows(RowAlgebra(self._tape, trace, n_rows), rows)

    def add_unrolled(self, formula: Callable[..., Any], where: np.ndarray, data: Mapping, parameters: Mapping) -> None:
        """The same as a lookup, whose entries the tape works out for each distinct row."""
        chosen = {name: array[where][:, None] for name, array in data.items()}
        places, rows = few_distinct(_columns_of(chosen), len(where))  # type: ignore[misc]
        table = evaluate(
            formula, tape=self._tape, **{name: array[rows] for name, array in chosen.items()}, **parameters
        )
        slots = np.broadcast_to(self._tape.slots(table), (len(rows), self._k))
        self.add_lookup(_in_all_rows(places, where, -1), Traced(slots))

    def add_steps(self, scores: list[Sum], where: np.ndarray) -> None:
        self._formulas.append((scores, where))

    def layout(self) -> Layout:
        statistics, lookups = self._statistics()
        sources = Sources([statistics] if statistics else [], [])
        if lookups := self._lookups + lookups:
            sources.linear.append(Lookups.of(lookups))
        if self._formulas:
            writer = RowWriter(self._tape, len(self._weights))
            for scores, where in self._formulas:
                writer.add(scores, None if where.all() else np.where(where, np.cumsum(where) - 1, -1))
            sources.nonlinear.append(writer.program())
        for builder, where, n_copies, sign in self._nested:
            inner, targets = builder.layout(), np.flatnonzero(where) if self._units is None else self._units[where]
            nested = Nested(inner.sources, inner.offsets, targets, n_copies, sign, len(self._weights), self._k)
            is_linear = n_copies == 1 and not inner.sources.nonlinear and not inner.offsets.any()
            (sources.linear if is_linear else sources.nonlinear).append(nested)
        return Layout(self._k, self._weights, sources, self._offsets)

    def _subset(self, where: np.ndarray) -> "LayoutBuilder":
        """A builder for these rows alone."""
        if (key := where.tobytes()) not in self._subsets:
            self._subsets[key] = LayoutBuilder(self._tape, np.ones(where.sum()), self._k)
            self._nested.append((self._subsets[key], where, 1, 1))
        return self._subsets[key]

    def _add_product(self, statistic: np.ndarray, slots: np.ndarray) -> None:
        self._products.setdefault(np.asarray(statistic, float).tobytes(), []).append(slots)

    def add_rows(self, algebra: RowAlgebra, where: np.ndarray) -> None:
        """Terms of data alone become statistics, and those of few distinct values lookups. A program does the rest."""
        scores = [dict(total) for total in algebra.scores]
        tables: dict[bytes, tuple[Any, list[Sum]]] = {}
        for term in {term: None for total in scores for term in total}:
            if not isinstance(term, Step):
                factor = [total.pop(term, ZERO) for total in scores]
                numbers = [self._tape.number(slot) for slot in factor]
                statistic = _in_all_rows(term.values if term else 1.0, where, 0.0)
                self.add_product(
                    statistic, Traced(np.array(factor, np.int32)) if None in numbers else np.array(numbers)
                )
            elif distinct := algebra.distinct_rows(term):
                _, sums = tables.setdefault(distinct[0].tobytes(), (distinct, [{} for _ in scores]))
                for total, tabled in zip(scores, sums, strict=True):
                    tabled |= {term: total.pop(term)} if term in total else {}
        for (places, rows), sums in tables.values():
            (writer := RowWriter(self._tape, len(rows))).add(sums, rows)
            (table,) = self._tape.external(RowTable(writer.program(), []), [(self._k, len(rows))])
            self.add_lookup(_in_all_rows(places, where, -1), Traced(table.slots.T))
        if any(scores):
            (self if self._units is None else self._subset(np.ones_like(where))).add_steps(scores, where)

    def _statistics(self) -> tuple[RowProgram | None, list[Lookup]]:
        """The products as a program, but for those that are cheaper as lookups."""
        n_rows, terms, lookups = len(self._weights), list[tuple[Column | None, list[int]]](), []
        for key, factors in self._products.items():
            statistic, slots = np.frombuffer(key), factors[0]
            if len(factors) > 1:
                slots = self._tape.slots(Interpreter(self._tape).reduce("Add", Traced(np.array(factors)), (0,)))
            if (statistic == 1).all():
                terms.append((None, slots.tolist()))
            elif n_rows >= _ROWS_TO_JOIN and (distinct := few_distinct([statistic], _FEW_VALUES)):
                table = self._tape.apply(MULTIPLY, statistic[distinct[1], None], Traced(slots))
                lookups.append((distinct[0], table.slots))
            elif statistic.any():
                terms.append((Column(statistic), slots.tolist()))
        writer = RowWriter(self._tape, n_rows)
        for start in range(0, len(terms), _STATISTICS_AT_ONCE):
            some = terms[start : start + _STATISTICS_AT_ONCE]
            writer.add([{term: slots[j] for term, slots in some if slots[j] != ZERO} for j in range(self._k)])
        return writer.program() if terms else None, lookups


def _columns_of(data: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    return [column for array in data.values() for column in array.reshape(len(array), -1).T]


def _in_all_rows(values: np.ndarray | float, where: np.ndarray, elsewhere: float) -> np.ndarray:
    full = np.full(len(where), elsewhere)
    full[where] = values
    return full
