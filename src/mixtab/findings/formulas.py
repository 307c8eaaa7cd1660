"""Numbers that are nearly a function of a few others: other units, an area from a radius, a ratio such as BMI.

With such a column in the model, clusters go to following the formula's curve. Sums of the columns and of their
logarithms cover products, ratios and powers.
"""

from dataclasses import dataclass

import numpy as np

from mixtab.findings.copies import preference, seems_derived
from mixtab.findings.regression import forward_selection, regress, standardised, step
from mixtab.findings.typed import TypedColumn, TypedTable, listed

_MOST_INPUTS = 3
_FEWEST_ROWS = 40
# What may be left unexplained, as a share of a column's standard deviation. Separate measurements of one object
# seldom agree so well, though several together come nearer than one.
_NEARLY_BY_ONE, _NEARLY_BY_SEVERAL = 0.05, 0.03
_IF_ROUNDED = 0.15


@dataclass(frozen=True, eq=False)
class _Term:
    column: TypedColumn
    values: np.ndarray  # or their logarithms
    steps: np.ndarray  # of the rounding, on the same scale


def find(table: TypedTable) -> None:
    rows = table.some_rows(2_000)
    terms = [term for column in table.where(numbers=True) if column.n_distinct > 2 for term in _terms(column, rows)]
    if len(terms) < 2:
        return
    unit = standardised(np.column_stack([term.values for term in terms]))
    correlations, owners = unit.T @ unit, np.array([term.column.name for term in terms], dtype=object)
    for n_inputs in range(1, _MOST_INPUTS + 1):
        for j, term in enumerate(terms):
            if term.column.name not in table.columns or term.column.n_distinct <= 12:
                continue
            allowed = (owners != owners[j]) & np.array([owner in table.columns for owner in owners])
            inputs = [terms[i] for i in forward_selection(correlations, j, allowed, n_inputs)]
            if len(inputs) == n_inputs and _is_formula(term, inputs):
                members = list(dict.fromkeys(member.column for member in (term, *inputs)))
                derived = _derived(members, term.column, [term, *inputs])
                rest = sorted(member.name for member in members if member is not derived)
                table.skip(derived, f"follows almost exactly from {listed(rest)}, which it would count twice")


def _terms(column: TypedColumn, rows: np.ndarray) -> list[_Term]:
    values, (lowest, highest) = column.values[rows], column.tally[0][[0, -1]]
    terms = [_Term(column, values, np.full(len(rows), step(column)))]
    if lowest > 0 and highest > 1.01 * lowest:
        terms.append(_Term(column, np.log(values), step(column) / values))
    return terms


def _is_formula(target: _Term, inputs: list[_Term]) -> bool:
    rows = np.all([~np.isnan(term.values) for term in (target, *inputs)], axis=0)
    if rows.sum() < max(_FEWEST_ROWS, np.sum(~np.isnan(target.values)) / 2):
        return False
    values = target.values[rows]
    slopes, residuals = regress(values, [term.values[rows] for term in inputs])
    steps = [target.steps, *(slope * term.steps for slope, term in zip(slopes, inputs, strict=True))]
    rounding = np.sqrt(np.mean(np.sum(np.square(steps), axis=0)[rows]) / 12)
    nearly = _NEARLY_BY_ONE if len(inputs) == 1 else _NEARLY_BY_SEVERAL
    if residuals.std() >= max(nearly * values.std(), min(1.1 * rounding, _IF_ROUNDED * values.std())):
        return False
    # Clusters that lie far apart explain as much, but leave the columns unrelated among neighbouring rows.
    fitted = values - residuals
    blocks = np.array_split(np.argsort(fitted), min(len(values) // 10, 15))
    explained = [1 - residuals[block].var() / max(values[block].var(), 1e-300) for block in blocks]
    return bool(np.median(explained) > 0.25 or residuals.std() <= 1.1 * rounding)


def _derived(members: list[TypedColumn], target: TypedColumn, terms: list[_Term]) -> TypedColumn:
    """The column to leave out. It must be one that the others determine."""
    if len(members) == 2:
        fine, coarse = sorted(members, key=lambda member: -member.n_distinct)
        is_coarser = coarse.n_distinct < 0.8 * fine.n_distinct and seems_derived(fine) <= seems_derived(coarse)
        return coarse if is_coarser else max(members, key=preference)

    def others(column: TypedColumn) -> list[_Term]:
        return [term for term in terms if term.column is not column]

    def independence_without(column: TypedColumn) -> float:
        unit = standardised(np.column_stack([term.values for term in others(column)]))
        return float(np.linalg.det(unit.T @ unit))

    able = [term.column for term in terms if term.column is target or _is_formula(term, others(term.column))]
    return max(able, key=lambda column: (seems_derived(column), independence_without(column)))
