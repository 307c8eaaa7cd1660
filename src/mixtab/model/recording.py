"""Records the model, for some rows, as a tape and the kernel's layout."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixtab.data.encoding import Column
from mixtab.data.table import Table, distinct_rows, is_missing
from mixtab.families import ExponentialFamily
from mixtab.families.priors import prior_log_density
from mixtab.model.formulas import Formula
from mixtab.model.scores import Layout, Scores
from mixtab.model.space import COEFFICIENT, Space
from mixtab.native.machine import LOG
from mixtab.native.tape import ZERO, Program, Tape, Traced, Value
from mixtab.native.tracing import evaluate

_RULED_OUT = -1e30


@dataclass(frozen=True, eq=False)
class Recording:
    program: Program
    # The rows' scores; then, with covariates, the scores that normalise their shares, with negated weights.
    layouts: list[Layout]
    prior_slots: np.ndarray
    n_rows: int


def record(space: Space, table: Table, with_prior: bool, log_shares: np.ndarray | None = None) -> Recording:
    """`log_shares`, by row and cluster, stands in for the model's own shares."""
    tape = Tape(space.size)
    values, prior_slots = _record_parameters(space, tape, with_prior)
    scores = [Scores(tape, table.weights, space.k)]
    if space.coefficient:
        scores.append(Scores(tape, -table.weights, space.k))
    for part in scores:
        if log_shares is None:
            part.add_product(np.ones(len(table)), tape.apply(LOG, values[space.baseline.name]))
        else:
            part.add_lookup(np.arange(len(table)), log_shares)
        for term, statistic in enumerate(space.problem.standardise(table.design).T):
            part.add_product(statistic, Traced(tape.slots(values[COEFFICIENT])[term]))
    if space.encoding.labels:
        scores[0].add_lookup(np.nan_to_num(table.labels, nan=-1).astype(int), _RULED_OUT * (1 - np.eye(space.k)))
    for column in space.encoding.columns:
        arguments = {name: values[variable.name] for name, variable in space.by_column[column.name].items()}
        arguments |= space.problem.scaled[column.name][1]
        _record_column(column, table.values[column.name], arguments, tape, scores[0])

    layouts = [part.layout() for part in scores]
    program = tape.schedule([prior_slots, *(layout.slots for layout in layouts)])
    layouts = [replace(layout, slots=slots) for layout, slots in zip(layouts, program.outputs[1:], strict=True)]
    return Recording(program, layouts, program.outputs[0], len(table))


def _record_parameters(space: Space, tape: Tape, with_prior: bool) -> tuple[dict[str, Value], np.ndarray]:
    values, terms = {}, [np.zeros(0, np.int32)]
    tape.inside_support = True
    for variable in space.variables:
        link, prior = variable.link, variable.parameter.prior
        free = Traced(variable.free(tape.inputs.slots))
        values[variable.name], log_jacobian = evaluate(link.constrain, free, tape=tape, **link.constants)
        if with_prior and free.slots.size:
            log_prior = evaluate(prior_log_density, prior.name, values[variable.name], tape=tape, **prior.arrays)
            terms += [tape.slots(log_jacobian).ravel(), tape.slots(log_prior).ravel()]
    tape.inside_support = False
    slots = np.concatenate(terms)
    return values, slots[slots != ZERO]


def _record_column(column: Column, values: np.ndarray, arguments: dict, tape: Tape, scores: Scores) -> None:
    family, seen = column.family, ~is_missing(values)

    def add_lookup(formula: Any, rows: np.ndarray) -> None:
        if rows.any():
            places, firsts = distinct_rows(values[rows].reshape(rows.sum(), -1).T)
            codes = np.full(len(values), -1)
            codes[rows] = places
            scores.add_lookup(codes, evaluate(formula, values[rows][firsts][:, None], tape=tape, **arguments))

    if not isinstance(family, ExponentialFamily):
        add_lookup(Formula(family, "log_density"), seen)
    elif seen.any():
        for statistic, factor in evaluate(Formula(family, "terms"), values[seen][:, None], tape=tape, **arguments):
            is_vector = statistic.ndim == 3
            full = np.zeros((statistic.shape[2] if is_vector else 1, len(values)))
            full[:, seen] = statistic[:, 0].T if statistic.ndim else statistic
            for j, entry in enumerate(full):
                scores.add_product(entry, Traced(tape.slots(factor)[:, j]) if is_vector else factor)
        if family.missing_cells_term:
            add_lookup(Formula(family, "missing_cells_term"), seen & np.isnan(values).any(1))
