"""Gathers the terms of rows' cluster scores, and lays them out in the form that the kernel runs fastest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixtab.engine.kernel import Pass, pass_over_rows
from mixtab.engine.lookups import Lookup, Lookups, lanes_for
from mixtab.engine.scattered import Scattered
from mixtab.native.lanes import BLOCK, TILE
from mixtab.native.machine import ADD, MULTIPLY
from mixtab.native.routines import Call
from mixtab.native.row_algebra import ROWS_PER_ENTRY, Column, RowAlgebra, Step, Sum, few_distinct
from mixtab.native.row_program import RowProgram, RowWriter
from mixtab.native.row_tracing import trace_row
from mixtab.native.schedule import aligned_zeros
from mixtab.native.tape import ZERO, Tape, Traced, Value
from mixtab.native.tracing import Untraceable, evaluate

_FEW_VALUES = 8  # a statistic with no more values than this is cheaper as part of a lookup
_ROWS_TO_JOIN = 2_000  # with fewer rows, too few lookups can be joined for that to hold
_STATISTICS_AT_ONCE = 32  # as many as stay in the fastest cache while the clusters take their turns
_STATISTICS_PER_SUM = 16  # for the cost of a sum on the tape
_SPARSE = 0.5  # a formula for a smaller share of the rows runs on those alone

type Source = Lookups | RowProgram | Scattered


@dataclass(frozen=True, eq=False)
class Layout:
    """The read-only part of the kernel's pass, with the tape's slot for each factor."""

    k: int
    weights: np.ndarray
    linear: list[Source]
    nonlinear: list[Source]
    slots: np.ndarray  # the sources', one after another, each from the start of a cache line
    offsets: np.ndarray  # by row: what depends on no parameter and is the same for all clusters

    def bind(self, mode: np.ndarray, factors: np.ndarray, gradient: np.ndarray) -> Call:
        """The kernel, with memory of its own for one thread."""
        cursor, calls, starts = np.zeros(2, np.int64), [], [0]
        for source in self.linear + self.nonlinear:
            span = slice(starts[-1], starts[-1] + source.slots.size)
            calls.append(source.bind(cursor, factors[span], gradient[span]))
            starts.append(starts[-1] + _rounded_up(source.slots.size, TILE))
        handles = np.array([[call.handle for call in source] for source in calls], np.int64).reshape(-1, 3, 2)
        n_rows, size = _rounded_up(len(self.weights), BLOCK), (1 + lanes_for(self.k)) * BLOCK
        weights, linear = aligned_zeros(n_rows), slice(starts[len(self.linear)])
        weights[: len(self.weights)] = self.weights
        memory = map(aligned_zeros, (size, size * (n_rows // BLOCK if self.nonlinear else 1), n_rows, n_rows * self.k))
        record = Pass(
            mode, self.k, cursor, *np.ascontiguousarray(handles.swapaxes(0, 1)), len(self.linear), factors[linear],
            gradient[linear], weights, *memory,
        )  # fmt: skip
        return pass_over_rows.bind(record, calls)


class LayoutBuilder:
    """Terms are given by row of the table. With `units`, each row's unit, the kernel's rows are the units."""

    def __init__(self, tape: Tape, weights: np.ndarray, k: int, units: np.ndarray | None = None) -> None:
        self._tape, self._weights, self._k, self._units = tape, weights, k, units
        self._products: dict[bytes, list[np.ndarray]] = {}  # each statistic's factors
        self._lookups: list[Lookup] = []
        self._formulas: list[tuple[list[Sum], np.ndarray]] = []  # with the rows that each applies to
        self._offsets = np.zeros(len(weights))

    def normaliser(self) -> Layout:
        """The terms so far under negated weights, which takes the log of the sum of their exponentials away again."""
        self._offsets = np.zeros_like(self._offsets)  # they would cancel
        return replace(self.layout(), weights=-self._weights)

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
            return
        if self._units is not None:
            units, codes, n_units = self._units[codes >= 0], codes[codes >= 0], len(self._weights)
            if len(slots) * n_units <= _STATISTICS_PER_SUM * len(codes):
                counts = np.bincount(codes * n_units + units, minlength=len(slots) * n_units).reshape(-1, n_units)
                for count, factor in zip(counts, slots, strict=True):
                    self._add_product(count, factor)
                return
            present, slots = self._tape.sums_by_group(slots[codes], units)
            codes = np.full(n_units, -1)
            codes[present] = np.arange(len(present))
        if (absent := codes < 0).any():
            codes, slots = np.where(absent, len(slots), codes), np.vstack([slots, np.full(self._k, ZERO, np.int32)])
        self._lookups.append((codes, slots))

    def add_formula(
        self, formula: Callable[..., Any], where: np.ndarray, data: Mapping[str, np.ndarray], parameters: Mapping
    ) -> None:
        """Add formula(**data, **parameters) in the rows that `where` marks, of which there must be some."""
        data = {name: array[where][:, None] for name, array in data.items()}
        n_rows = int(where.sum())
        columns = [column for array in data.values() for column in array.reshape(n_rows, -1).T]
        if (distinct := few_distinct(columns, max(n_rows, BLOCK) // ROWS_PER_ENTRY)) is None:
            try:
                trace = trace_row(formula, data, parameters, self._tape, self._k)
            except (Untraceable, ValueError, IndexError):  # it needs to see all its rows; a real fault is raised again
                distinct = few_distinct(columns, n_rows)
            else:
                return self._add_rows(RowAlgebra(self._tape, trace, n_rows), where)
        places, rows = distinct  # type: ignore[misc]
        table = evaluate(formula, tape=self._tape, **{name: array[rows] for name, array in data.items()}, **parameters)
        slots = np.broadcast_to(self._tape.slots(table), (len(rows), self._k))
        return self.add_lookup(_in_all_rows(places, where, -1), Traced(slots))

    def layout(self) -> Layout:
        statistics, lookups = self._statistics()
        linear: list[Source] = [statistics] if statistics else []
        if lookups := self._lookups + lookups:
            linear.append(Lookups.of(lookups))
        nonlinear = self._programs()
        slots = [np.pad(s.slots.ravel(), (0, -s.slots.size % TILE), constant_values=ZERO) for s in linear + nonlinear]
        return Layout(
            self._k, self._weights, linear, nonlinear, np.concatenate([np.zeros(0, np.int32), *slots]), self._offsets
        )

    def _add_product(self, statistic: np.ndarray, slots: np.ndarray) -> None:
        self._products.setdefault(np.asarray(statistic, float).tobytes(), []).append(slots)

    def _add_rows(self, algebra: RowAlgebra, where: np.ndarray) -> None:
        """Terms of data alone become statistics, and those of few distinct values lookups. A program does the rest."""
        scores = [dict(total) for total in algebra.scores]
        tables: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for term in {term: None for total in scores for term in total} if where.mean() >= _SPARSE else ():
            if isinstance(term, Step) and not algebra.distinct_rows(term):
                continue
            factor = np.array([total.pop(term, ZERO) for total in scores], np.int32)
            if isinstance(term, Step):
                places, rows = distinct = algebra.distinct_rows(term)  # type: ignore[misc]
                table = tables.setdefault(id(distinct), (places, np.full((len(rows), self._k), ZERO, np.int32)))[1]
                used, values = factor != ZERO, self._tape.slots(algebra.on_tape(term, rows))
                product = self._tape.apply(MULTIPLY, Traced(values[:, None]), Traced(factor[used]))
                table[:, used] = self._tape.apply(ADD, Traced(table[:, used]), product).slots
            else:
                numbers = [self._tape.number(slot) for slot in factor.tolist()]
                statistic = _in_all_rows(term.values if term else 1.0, where, 0.0)
                self.add_product(statistic, Traced(factor) if None in numbers else np.array(numbers))
        for places, table in tables.values():
            self.add_lookup(_in_all_rows(places, where, -1), Traced(table))
        if any(scores):
            self._formulas.append((scores, where))

    def _statistics(self) -> tuple[RowProgram | None, list[Lookup]]:
        """The products as a program, but for those that are cheaper as lookups."""
        n_rows, terms, lookups = len(self._weights), list[tuple[Column | None, list[int]]](), []
        for key, factors in self._products.items():
            statistic, slots = np.frombuffer(key), factors[0]
            if len(factors) > 1:
                slots = self._tape.sums_by_group(np.array(factors), np.zeros(len(factors), int))[1][0]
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

    def _programs(self) -> list[Source]:
        n_rows, sources = len(self._weights), list[Source]()
        on_all, on_own = RowWriter(self._tape, n_rows), dict[bytes, RowWriter]()
        for scores, where in self._formulas:
            if self._units is None and where.mean() >= _SPARSE:
                on_all.add(scores, None if where.all() else where)
            else:
                on_own.setdefault(where.tobytes(), RowWriter(self._tape, int(where.sum()))).add(scores)
        if len((program := on_all.program()).instructions):
            sources.append(program)
        if on_own:
            units = np.arange(n_rows) if self._units is None else self._units
            programs = [writer.program() for writer in on_own.values()]
            targets = [units[np.frombuffer(where, bool)] for where in on_own]
            slots = np.concatenate([program.slots for program in programs])
            sources.append(Scattered(programs, targets, -(-n_rows // BLOCK), self._k, slots))
        return sources


def _rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step


def _in_all_rows(values: np.ndarray | float, where: np.ndarray, elsewhere: float) -> np.ndarray:
    full = np.full(len(where), elsewhere)
    full[where] = values
    return full
