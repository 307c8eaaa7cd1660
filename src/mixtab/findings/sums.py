"""Exact sums: a total or a mean beside its parts, and shares that add up to a constant."""

import numpy as np

from mixtab.data.labels import are_flags, as_level
from mixtab.families import Composition, DirichletMultinomial, Family
from mixtab.families.blocks import common_stem
from mixtab.findings.copies import seems_derived
from mixtab.findings.regression import forward_selection, regress, standardised, step
from mixtab.findings.typed import TypedColumn, TypedTable, listed

_MOST_PARTS = 200
_UNEXPLAINED = 0.15  # of a column's standard deviation: more than that is not put down to rounding


def find(table: TypedTable) -> None:
    columns = [c for c in table.where() if c.n_distinct > 1 and (c.holds_numbers or _is_flag(c))]
    columns, sample = _complete_sample(table, columns)
    if len(columns) < 3:
        return
    unit = standardised(sample)
    correlations, allowed = unit.T @ unit, np.ones(len(columns), bool)
    unexplained = np.diag(np.linalg.inv(correlations + 1e-10 * np.eye(len(columns)))) ** -0.5
    # A total varies more than its parts, so it is tried before them.
    for j in sorted(np.flatnonzero(unexplained < _UNEXPLAINED).tolist(), key=lambda j: -sample[:, j].std()):
        if not allowed[j] or columns[j].levels:
            continue
        others = allowed & (np.arange(len(columns)) != j)
        chosen = forward_selection(correlations, j, others, _MOST_PARTS)
        parts = _needed(sample, j, chosen)
        if len(parts) < 2 or (slopes := _exact_slopes(columns[j], [columns[i] for i in parts])) is None:
            continue
        members = [columns[i] for i in sorted([j, *parts])]
        if np.allclose(slopes, -1, atol=0.1) and (family := _as_shares(members)):
            names = [member.name for member in members]
            values = np.column_stack([member.values for member in members])
            note = f"joins {listed(names)}, which add up to {np.nanmedian(values.sum(1)):.4g}"
            table.join(members, TypedColumn(common_stem(names) or "shares", values, family=family, notes=[note]))
            allowed[[j, *parts]] = False
            continue
        # Of total = a + b and a = total - b, the first is how it came about.
        signs = np.append(slopes > 0, False)
        alone = [i for i, sign in zip([*parts, j], signs, strict=True) if (signs == sign).sum() == 1]
        total = max((i for i in (*alone, j, *parts) if not columns[i].levels), key=lambda i: seems_derived(columns[i]))
        what = "the sum of" if total == j and np.allclose(slopes, 1, atol=0.02) else "a weighted sum of"
        rest = [member.name for member in members if member is not columns[total]]
        table.skip(columns[total], f"{what} {listed(rest)}, which it would count twice")
        allowed[total] = False


def _is_flag(column: TypedColumn) -> bool:
    """A column of two levels that can be a part of a total."""
    return are_flags(column.levels) or (len(column.levels) == 2 and str not in map(type, column.levels))


def _complete_sample(table: TypedTable, columns: list[TypedColumn]) -> tuple[list[TypedColumn], np.ndarray]:
    """Rows with no missing cell, at the cost of the columns with most. In few rows, columns add up by chance."""
    rows = table.some_rows(5_000)
    kept: list[TypedColumn] = []
    for column in sorted(columns, key=lambda column: -column.tally[1].sum()):
        if len(left := rows[~np.isnan(column.values[rows])]) >= 2 * len(kept) + 20:
            kept, rows = [*kept, column], left
    kept = [column for column in columns if column in kept and np.ptp(column.values[rows])]
    return kept, np.array([column.values[rows[: 2_000 + 2 * len(kept)]] for column in kept]).T


def _needed(sample: np.ndarray, target: int, chosen: list[int]) -> list[int]:
    """Without the predictors that only chase the rounding."""
    if not chosen:
        return []
    slopes, residuals = regress(sample[:, target], list(sample[:, chosen].T))
    unit = standardised(sample[:, chosen])
    own_spread = sample[:, chosen].std(0) / np.sqrt(np.diag(np.linalg.pinv(unit.T @ unit)))
    noise = max(residuals.std(), 1e-7 * sample[:, target].std())
    return [j for j, size in zip(chosen, np.abs(slopes) * own_spread, strict=True) if size > 0.7 * noise]


def _exact_slopes(total: TypedColumn, parts: list[TypedColumn]) -> np.ndarray | None:
    """The parts' weights, if rounding is all that they leave unexplained."""
    rows = np.all([~np.isnan(column.values) for column in (total, *parts)], axis=0)
    slopes, residuals = regress(total.values[rows], [part.values[rows] for part in parts])
    spread = total.values[rows].std()
    if np.quantile(np.abs(residuals), 0.99) < 1e-6 * spread:
        return slopes
    # Values with few levels are exact; whole numbers with many may have been rounded.
    steps = [step(total), *(abs(b) * step(p) * (p.n_distinct > 12) for b, p in zip(slopes, parts, strict=True))]
    rounding = np.linalg.norm(steps) / np.sqrt(12)
    return slopes if residuals.std() <= min(1.2 * rounding, _UNEXPLAINED * spread) else None


def _as_shares(members: list[TypedColumn]) -> Family | None:
    if any(member.levels or member.options or member.tally[0][0] < 0 for member in members):
        return None
    values = np.column_stack([member.values for member in members])
    values = values[~np.isnan(values).any(1)]
    totals, names = values.sum(1), [member.name for member in members]
    total = float(f"{np.median(totals):.4g}")
    total = next((round_total for round_total in (1.0, 100.0) if abs(total / round_total - 1) < 0.011), total)
    are_ranks = not np.ptp(np.sort(values), axis=0).any()
    if are_ranks or np.abs(totals / total - 1).max() > Composition.tolerance:
        return None
    if total < 100 and (values == np.round(values)).all():
        return DirichletMultinomial(names)
    return Composition(names, total=as_level(total))
