"""Columns of 0 and 1 that spell out one label, with or without a column for its first level."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mixtab.data.labels import are_flags
from mixtab.families import OneHot
from mixtab.families.blocks import common_stem
from mixtab.findings.typed import TypedColumn, TypedTable, listed

# Rows in which two of the columns would be expected to be 1 together if they were unrelated, and yet none is.
_EVIDENCE_WITH_NAMES, _EVIDENCE = 4.0, 15.0


def find(table: TypedTable) -> None:
    flags = [c for c in table.columns.values() if not c.family and _is_flag(c)]
    if len(flags) < 2:
        return
    together = np.zeros((len(flags), len(flags)))
    for start in range(0, table.n_rows, 20_000):
        ones = np.column_stack([flag.values[start : start + 20_000] == 1 for flag in flags]).astype(np.float32)
        together += ones.T @ ones
    counts, free = np.diag(together), set(range(len(flags)))
    exclusive = (together == 0) | np.eye(len(flags), dtype=bool)
    for group, needed in _candidates(flags, exclusive, counts):
        if len(group) < 2 or not free.issuperset(group) or not exclusive[np.ix_(group, group)].all():
            continue
        parts = sorted((flags[j] for j in group), key=lambda part: part.name.casefold())
        totals = np.sum([part.values for part in parts], axis=0)
        is_complete = bool((totals != 0).all())
        expected = (counts[group].sum() ** 2 - (counts[group] ** 2).sum()) / 2 / table.n_rows
        if expected >= (_EVIDENCE_WITH_NAMES if is_complete else needed) and (len(group) > 2 or not is_complete):
            free -= set(group)
            table.join(parts, _joined(parts, totals, is_complete))


def _is_flag(column: TypedColumn) -> bool:
    return are_flags(column.levels or [column.label(value) for value in column.tally[0][:3]])


def _candidates(flags: list[TypedColumn], exclusive: np.ndarray, counts: np.ndarray) -> Iterator[tuple[list, float]]:
    """Groups, each with the evidence that it needs if some rows have no 1: by name, by clique, and by position."""
    by_prefix = defaultdict(list)
    for j, flag in enumerate(flags):
        for mark in re.finditer(r"[_.:= \[-]+(?=.)|(?<=[a-z])(?=[A-Z])", flag.name):
            by_prefix[flag.name[: mark.end()]].append(j)
    for prefix in sorted(by_prefix, key=len):
        yield by_prefix[prefix], _EVIDENCE_WITH_NAMES
    order = np.argsort(-counts, kind="stable")
    for seed in order[exclusive[order].sum(1) > 2][:200]:
        clique, open_to = [seed], exclusive[seed].copy()
        for j in order[open_to[order] & (order != seed)]:
            if open_to[j]:
                clique.append(j)
                open_to &= exclusive[j]
        yield clique, np.inf
    run: list[int] = []
    for j in range(len(flags)):
        if not exclusive[j, run].all():
            yield run, _EVIDENCE
            run = []
        run.append(j)
    yield run, _EVIDENCE


def _joined(parts: list[TypedColumn], totals: np.ndarray, is_complete: bool) -> TypedColumn:
    names = [part.name for part in parts]
    missing = list(dict.fromkeys(value for part in parts for value in part.options.get("missing", ())))
    family = OneHot(names, rest=None if is_complete else "(none)", missing=missing)
    codes = np.where(totals == 0, 0.0, np.nan)
    for code, part in enumerate(parts, start=not is_complete):
        codes[part.values == 1] = code
    note = f"joins {listed(names)}, of which {'exactly' if is_complete else 'at most'} one is 1"
    return TypedColumn(common_stem(names) or " / ".join(names[:3]), codes, family.labels, family=family, notes=[note])
