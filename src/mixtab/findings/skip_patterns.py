"""Questions that were not put to some rows, because of their answer to another: no car, so no make of car."""

from dataclasses import dataclass

import numpy as np

from mixtab.data.frames import fold
from mixtab.data.missing_words import is_non_answer
from mixtab.findings.missing_codes import is_code
from mixtab.findings.typed import TypedColumn, TypedTable, listed

_MOST_GATE_LEVELS = 8
_FEWEST_ROWS = 15


@dataclass(frozen=True, eq=False)
class _Pattern:
    question: TypedColumn
    filler: float  # what the question holds where it was skipped
    answers: tuple[float, ...]  # of the gate, which lead to the skip
    is_only_there: bool
    is_explicit: bool  # the filler says that it is no answer


def find(table: TypedTable) -> None:
    columns = [column for column in table.where() if not column.family]
    questions = [column for column in columns if column.n_distinct > 2]
    gates = sorted((c for c in columns if 2 <= c.n_distinct <= _MOST_GATE_LEVELS), key=lambda c: c.n_distinct)
    if not questions:
        return
    rows = table.some_rows(1_000)
    sample = np.column_stack([question.values[rows] for question in questions])
    done: set[str] = set()
    for gate in gates:
        if gate.name in done:
            continue
        parts = [part for answer in gate.tally[0] if len(part := sample[gate.values[rows] == answer]) >= 5]
        constant = np.any([np.fmin.reduce(part) == np.fmax.reduce(part) for part in parts], axis=0)
        suspects = [questions[j] for j in np.flatnonzero(constant) if questions[j].name not in {gate.name, *done}]
        patterns = [pattern for question in suspects if (pattern := _pattern(gate, question))]
        for pattern in patterns:
            # One question that is 0 for some answer may be chance or a cluster; two with the same rows are a rule.
            if pattern.is_explicit or sum(other.answers == pattern.answers for other in patterns) >= 2:
                _apply(gate, pattern)
                done |= {gate.name, pattern.question.name}


def _pattern(gate: TypedColumn, question: TypedColumn) -> _Pattern | None:
    seen = ~np.isnan(question.values) & ~np.isnan(gate.values)
    gates, values = gate.values[seen], question.values[seen]
    groups = {answer: values[gates == answer] for answer in gate.tally[0]}
    fillers = {answer: group[0] for answer, group in groups.items() if len(group) >= 5 and not np.ptp(group)}
    if len(set(fillers.values())) != 1:
        return None
    filler, skipped = next(iter(fillers.values())), np.isin(gates, list(fillers))
    asked, label = values[~skipped], question.label(filler)
    if (
        min(int(skipped.sum()), len(asked)) < _FEWEST_ROWS
        or len(set(asked) - {filler}) < 2
        or np.mean(asked == filler) > 0.5
    ):
        return None
    is_only_there = filler not in asked
    is_a_code = is_code(label) or (label in (8, 9) and filler > asked.max() + 1)
    is_explicit = is_non_answer(label) or fold(str(label)) in ("-", "--") or (is_only_there and is_a_code)
    if is_explicit or (is_only_there and question.levels) or (label == 0 and gate.n_distinct == 2):
        return _Pattern(question, filler, tuple(fillers), is_only_there, is_explicit)
    return None


def _apply(gate: TypedColumn, pattern: _Pattern) -> None:
    question, answers = pattern.question, [gate.label(answer) for answer in pattern.answers]
    question.notes.append(
        f"always {question.label(pattern.filler)!r} where {gate.name!r} is {listed(answers)}, so missing there"
    )
    question.options["missing_when"] = (gate.name, *answers)
    question.blank(np.isin(gate.values, pattern.answers))
    if pattern.is_explicit or (pattern.is_only_there and question.levels):
        question.make_missing([pattern.filler])
