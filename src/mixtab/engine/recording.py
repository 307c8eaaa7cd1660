"""Records the model, for some rows, as a tape and the kernel's layout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtab.data.table import Table, is_missing
from mixtab.engine.layout import Layout, LayoutBuilder
from mixtab.engine.lone_parents import sum_out_lone_parents
from mixtab.families import ExponentialFamily, Family
from mixtab.families.priors import prior_log_density
from mixtab.model.likelihood import Formula
from mixtab.model.model import Model
from mixtab.model.scores import Array, Arrays
from mixtab.model.variables import stacked
from mixtab.native.schedule import Program
from mixtab.native.tape import ZERO, Tape, Traced, Value
from mixtab.native.tracing import evaluate


@dataclass(frozen=True, eq=False)
class Recording:
    program: Program  # its outputs are the prior's terms, and then each layout's factors
    # The units' scores; then, with covariates, the scores that normalise their shares, with negated weights.
    layouts: list[Layout]
    n_units: int
    unit_of_row: np.ndarray | slice
    first_rows: np.ndarray | slice


def record(model: Model, table: Table, with_prior: bool, log_shares: np.ndarray | None = None) -> Recording:
    """`log_shares`, by row and cluster, stands in for the model's own shares."""
    tape = Tape(model.size)
    values, prior_slots = _record_parameters(model, tape, with_prior)
    scores = TapedScores(tape, table, model.k)
    if log_shares is None:
        model.add_membership(scores, table, values)
    else:
        scores.add_at(table.first_rows, log_shares[table.first_rows])
    cells = model.cells(table.values) | dict(table.inputs)
    summed = sum_out_lone_parents(model, cells, values, scores, scores.builder) if model.has_dependence else {}
    model.add_columns(scores, table, values, summed)
    layouts = [scores.builder.layout(), *scores.normalisers]
    program = tape.schedule([prior_slots, *(layout.sources.slots for layout in layouts)])
    units = (slice(None), slice(None)) if table.units is None else (table.unit_of_row, table.first_rows)
    return Recording(program, layouts, len(table.first_rows), *units)


def _record_parameters(model: Model, tape: Tape, with_prior: bool) -> tuple[dict[str, Value], np.ndarray]:
    values: dict[str, Value] = {}
    terms = [np.zeros(0, np.int32)]
    tape.inside_support = True
    for alike in model.alike:
        link, prior = alike[0].link, alike[0].parameter.prior
        free = Traced(np.array([variable.free(tape.inputs.slots) for variable in alike]))
        constants = stacked([variable.link.constants for variable in alike], free.slots.ndim)
        value, log_jacobian = evaluate(link.constrain, free, tape=tape, **constants)
        values |= {
            variable.name: Traced(np.asarray(slots)) for variable, slots in zip(alike, tape.slots(value), strict=True)
        }
        if with_prior and free.slots.size:
            arguments = stacked([variable.parameter.prior.arrays for variable in alike], free.slots.ndim)
            arguments |= {key: values[name] for key, name in alike[0].hyperparameters.items()}  # type: ignore[misc]
            log_prior = evaluate(prior_log_density, prior.name, value, tape=tape, **arguments)
            terms += [tape.slots(log_jacobian).ravel(), tape.slots(log_prior).ravel()]
    tape.inside_support = False
    slots = np.concatenate(terms)
    return values, slots[slots != ZERO]


class TapedScores:
    """`Scores` on a tape."""

    xp: Any = np

    def __init__(self, tape: Tape, table: Table, k: int) -> None:
        self.k, self._tape, self._n_rows = k, tape, len(table)
        units = None if table.units is None else table.unit_of_row
        self.builder = LayoutBuilder(tape, table.weights[table.first_rows], k, units)
        self.normalisers: list[Layout] = []

    def apply(self, formula: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        return evaluate(formula, *arguments, tape=self._tape, **named)

    def add(self, formula: Callable[..., Any], where: Array, data: Arrays, parameters: Arrays) -> None:
        if where.any():
            self.builder.add_formula(formula, where, data, parameters)

    def add_terms(self, formula: Callable[..., Any], where: Array, data: Arrays, parameters: Arrays) -> None:
        if not where.any():
            return
        chosen = {name: array[where][:, None] for name, array in data.items()}
        for statistic, factor in self.apply(formula, **chosen, **parameters):
            is_vector = statistic.ndim == 3
            full = np.zeros((statistic.shape[2] if is_vector else 1, self._n_rows))
            full[:, where] = statistic[:, 0].T if statistic.ndim else statistic
            for j, entry in enumerate(full):
                self.builder.add_product(entry, Traced(self._tape.slots(factor)[:, j]) if is_vector else factor)

    def add_family(self, family: Family, values: Array, parameters: Arrays) -> None:
        seen, data = ~is_missing(values), {"value": values}
        if not isinstance(family, ExponentialFamily):
            return self.add(_OfValue(Formula(family, "log_density")), seen, data, parameters)
        self.add_terms(_OfValue(Formula(family, "terms")), seen, data, parameters)
        if family.missing_cells_term:
            n_missing = np.isnan(values).sum(1) * seen
            # Rounded up to a power of two, so that few graphs are built.
            most = np.minimum(2 ** np.ceil(np.log2(np.maximum(n_missing, 1))), values.shape[1] - 1) * (n_missing > 0)
            for count in np.unique(most[most > 0]):
                self.builder.add_unrolled(  # each row picks parameters of its own, which a row program cannot
                    _OfValue(Formula(family, "missing_cells_term"), (int(count),)), most == count, data, parameters
                )
        return None

    def add_at(self, rows: Array, scores: Array) -> None:
        codes = np.full(self._n_rows, -1)
        codes[rows] = np.arange(len(rows))
        self.builder.add_lookup(codes, scores)

    def normalise(self) -> None:
        self.normalisers.append(self.builder.normaliser())

    def positions(self, where: Array) -> Array | None:
        return np.flatnonzero(where) if where.any() else None

    def take(self, array: Array, index: Any) -> Array:
        return Traced(np.asarray(array.slots)[index]) if isinstance(array, Traced) else array[index]

    def put(self, array: Array, rows: Array, new: Array) -> Array:
        slots = self._tape.slots(array).copy()
        slots[rows] = self._tape.slots(new)
        return Traced(slots)


@dataclass(frozen=True)
class _OfValue:
    """A family's formula, which takes the value first under any name."""

    formula: Formula
    further: tuple = ()

    def __call__(self, value: Any, **parameters: Any) -> Any:
        return self.formula(value, *self.further, **parameters)
