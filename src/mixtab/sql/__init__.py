"""A fit as one SELECT, translated from the model's own statement. docs/scoring.md describes it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from sqlglot import Dialects, exp
from sqlglot.errors import SqlglotError

from mixtab.data.sources import Unknown
from mixtab.errors import SchemaError, did_you_mean
from mixtab.model.model import Model
from mixtab.model.scores import Arrays
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.representative import representative_point
from mixtab.posterior.without_rows import incomplete_columns
from mixtab.sql import functions
from mixtab.sql.cells import Cells
from mixtab.sql.expressions import Expressions, Name, Node, Scalar
from mixtab.sql.graphs import as_scalars, translate
from mixtab.sql.scores import FewerGrids, OneRowScores, summed_exactly
from mixtab.sql.select import Select, quoted

_ALIASES = {"postgresql": "postgres", "sqlite3": "sqlite", "mssql": "tsql", "mariadb": "mysql"}


@dataclass(frozen=True)
class _Row:
    values: Arrays
    inputs: Arrays
    wild: Arrays = field(default_factory=dict)
    labels: Any = field(default_factory=lambda: np.full(1, np.nan))
    starts_unit: Any = field(default_factory=lambda: np.ones(1, bool))


def to_sql(posterior: Posterior, names: list, table: str, dialect: str, keep: Sequence[str], unknown: Unknown) -> str:
    dialect, e = _known_dialect(dialect), Expressions()
    if unknown not in ("error", "missing"):
        raise SchemaError(f"unknown={unknown!r} must be 'error' or 'missing'.")
    model = replace(posterior.model, encoding=replace(posterior.model.encoding, labels=None))
    cells = Cells(e, model.encoding, dialect, unknown)
    # A window may change the order of the rows.
    order = e.node("ROW_NUMBER() OVER ()") if model.encoding.unit else None
    unit = order and e.node("CASE WHEN _1_ > 0 THEN _0_ END", Name(str(model.encoding.unit)), order)
    try:
        scores = _scores(e, model, posterior, cells, unit)
    except NotImplementedError as error:
        raise SchemaError(f"This model needs {error}, which SQL does not have. Score it with predict.") from None
    is_valid = e.negation(e.any_of(*cells.problems, *([e.test("_0_ IS NULL", unit)] if unit else [])))
    outputs = _results(e, scores, is_valid, names)
    if taken := set(keep) & set(outputs):
        raise SchemaError(f"keep={sorted(taken)} has the name of a result. Rename it in a view, and score that.")
    return Select({name: Name(name) for name in keep} | outputs, dialect, order).sql(_table_name(table, dialect))


def _scores(e: Expressions, model: Model, posterior: Posterior, cells: Cells, unit: Node | None) -> list[Scalar]:
    """By cluster, at one parameter vector."""
    values = {c.name: np.array([cells.of_column(c)], object) for c in model.encoding.columns}
    values = {name: array if model.columns[name].family.is_vector else array[0] for name, array in values.items()}
    inputs = {
        name: np.array([cells.of_input(source, unit if source in model.encoding.covariates else None)], object)
        for name, source in model.encoding.inputs.items()
    }
    row = _Row(*({name: pt.tensor(shape=a.shape) for name, a in arrays.items()} for arrays in (values, inputs)))
    known = {row.values[name]: a for name, a in values.items()} | {row.inputs[name]: a for name, a in inputs.items()}

    point = model.constrain(representative_point(posterior)[None])
    estimate = {name: np.asarray(value[0]) for name, value in point.items()}
    by_column = {name: {key: a[0] for key, a in model.parameters_of(name, point).items()} for name in model.columns}
    of_membership, of_columns = OneRowScores(model.k), OneRowScores(model.k)
    model.add_membership(of_membership, row, estimate)
    integrator = partial(FewerGrids, summed_exactly(model, incomplete_columns(posterior)), by_column)
    model.add_columns(of_columns, row, estimate, integrator=integrator)

    totals: list[Scalar] = [0.0] * model.k
    for term in of_columns.terms:  # one at a time, so that a step of the SQL can forget the values before it
        totals = list(map(e.add, totals, as_scalars(translate(e, [term], known)[0])[0]))
    if unit:
        totals = [e.node("SUM(_0_) OVER (PARTITION BY _1_)", total, unit) for total in totals]
    for term in translate(e, of_membership.terms, known):
        totals = list(map(e.add, totals, as_scalars(term)[0]))
    return totals


def _results(e: Expressions, scores: list[Scalar], is_valid: Scalar, names: list) -> dict[str, Scalar]:
    top = functions.largest(e, *scores)
    odds = [functions.exp(e, functions.subtract(e, score, top)) for score in scores]
    total, are_numbers = e.add(*odds), all(isinstance(name, int) for name in names)
    results = [str(name) if are_numbers else f"_{len(names) + 1 + i}_" for i, name in enumerate(names)]
    branches = " ".join(f"WHEN _{i + 1}_ >= _0_ THEN {result}" for i, result in enumerate(results))
    found: dict[str, Scalar] = {"cluster": e.node(f"CASE {branches} END", top, *scores, *map(str, names))}
    found |= {f"probability_{name}": functions.divide(e, own, total) for name, own in zip(names, odds, strict=True)}
    return {name: e.node("CASE WHEN _c0_ THEN _1_ END", is_valid, value) for name, value in found.items()}


def _known_dialect(dialect: str) -> str:
    name, known = str(dialect).lower(), [each.value for each in Dialects if each.value]
    if (name := _ALIASES.get(name, name)) not in known:
        raise SchemaError(f"There is no dialect {dialect!r}.{did_you_mean(name, known) or f' Choose from {known}.'}")
    return name


def _table_name(table: str, dialect: str) -> str:
    """Dots separate a schema from a table, unless the name comes in the dialect's quotes."""
    if not isinstance(table, str) or not table.strip():
        raise SchemaError(f"table={table!r:.60} must be the name of a table or a view, such as 'shop.customers'.")
    parts = table.split(".")
    if re.search(rf"(^|\.){re.escape(quoted('x', dialect)[0])}", table):
        with suppress(SqlglotError):
            parts = [part.name for part in exp.to_table(table, dialect=dialect).parts]
    return ".".join(quoted(part, dialect) for part in parts)
