"""Records the model, for some rows, as a tape and the kernel's layout."""

from dataclasses import dataclass, replace

import numpy as np

from mixtab.data.encoding import Column
from mixtab.data.table import Table, distinct_rows, is_missing
from mixtab.families import ExponentialFamily
from mixtab.families.priors import prior_log_density
from mixtab.model.formulas import Formula
from mixtab.model.scores import Layout, Scores
from mixtab.model.space import COEFFICIENT, Space, stacked
from mixtab.native.machine import LOG
from mixtab.native.schedule import Program
from mixtab.native.tape import ZERO, Tape, Traced, Value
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
    values: dict[str, Value] = {}
    terms = [np.zeros(0, np.int32)]
    tape.inside_support = True
    for alike in space.alike:
        link, prior = alike[0].link, alike[0].parameter.prior
        free = Traced(np.array([variable.free(tape.inputs.slots) for variable in alike]))
        constants = stacked([variable.link.constants for variable in alike], free.slots.ndim)
        value, log_jacobian = evaluate(link.constrain, free, tape=tape, **constants)
        values |= {variable.name: Traced(slots) for variable, slots in zip(alike, tape.slots(value), strict=True)}
        if with_prior and free.slots.size:
            arguments = stacked([variable.parameter.prior.arrays for variable in alike], free.slots.ndim)
            log_prior = evaluate(prior_log_density, prior.name, value, tape=tape, **arguments)
            terms += [tape.slots(log_jacobian).ravel(), tape.slots(log_prior).ravel()]
    tape.inside_support = False
    slots = np.concatenate(terms)
    return values, slots[slots != ZERO]


def _record_column(column: Column, values: np.ndarray, arguments: dict, tape: Tape, scores: Scores) -> None:
    family, seen = column.family, ~is_missing(values)

    def add_lookup(method: str, batches: dict[tuple, np.ndarray]) -> None:
        """Evaluate on the distinct values of each batch of rows, with that batch's further arguments."""
        codes, tables = np.full(len(values), -1), list[np.ndarray]()
        for further, rows in batches.items():
            if rows.any():
                places, firsts = distinct_rows(values[rows].reshape(rows.sum(), -1).T)
                codes[rows] = places + sum(map(len, tables))
                table = evaluate(
                    Formula(family, method), values[rows][firsts][:, None], *further, tape=tape, **arguments
                )
                tables.append(tape.slots(table))
        if tables:
            scores.add_lookup(codes, Traced(np.vstack(tables)))

    if not isinstance(family, ExponentialFamily):
        add_lookup("log_density", {(): seen})
    elif seen.any():
        for statistic, factor in evaluate(Formula(family, "terms"), values[seen][:, None], tape=tape, **arguments):
            is_vector = statistic.ndim == 3
            full = np.zeros((statistic.shape[2] if is_vector else 1, len(values)))
            full[:, seen] = statistic[:, 0].T if statistic.ndim else statistic
            for j, entry in enumerate(full):
                scores.add_product(entry, Traced(tape.slots(factor)[:, j]) if is_vector else factor)
        if family.missing_cells_term:
            n_missing = np.isnan(values).sum(1) * seen
            # Rounded up to a power of two, so that few graphs are built.
            most = np.minimum(2 ** np.ceil(np.log2(np.maximum(n_missing, 1))), values.shape[1] - 1) * (n_missing > 0)
            add_lookup("missing_cells_term", {(int(count),): most == count for count in np.unique(most[most > 0])})
