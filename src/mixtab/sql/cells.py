"""Reads a row's cells in SQL, as `Encoding.read` does in Python."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from mixtab.data.columns import Column
from mixtab.data.encoding import Encoding
from mixtab.data.labels import BLANK
from mixtab.data.sources import Source, Unknown
from mixtab.families import Answer, Family, OneHot
from mixtab.sql.expressions import Expressions, Name, Node, Scalar

_OUTSIDE = {
    "count": "_0_ < 0 OR _0_ <> ROUND(_0_)",
    "unit": "_0_ <= 0 OR _0_ >= 1",
    "positive": "_0_ <= 0",
    "non-negative": "_0_ < 0",
}
_FLAGS = (("0", "0.0", "false"), ("1", "1.0", "true"))
_UNKNOWN = -1
_WITH_NAN = ("duckdb", "postgres")  # their floats can be NaN as well as NULL


class Cells:
    """`problems` collects the conditions under which `predict` would refuse the row."""

    def __init__(self, e: Expressions, encoding: Encoding, dialect: str, unknown: Unknown) -> None:
        self._e, self._encoding, self._dialect, self._unknown = e, encoding, dialect, unknown
        self.problems: list[Scalar] = []

    def of_column(self, column: Column) -> list[Scalar]:
        """A value for each of its sources."""
        e, family, skipped = self._e, column.family, self._is_skipped(column.family)
        if column.levels:
            return [self._label(self._code(column.modelled[0], family), len(column.levels), skipped)]
        found: list[Scalar] = []
        for source in column.sources:
            if isinstance(source, int):
                found.append(float(source))
                continue
            cell = self._null_when(skipped, self._number(source))
            cell = self._in_support(source, cell, family)
            found.append(cell if family.n_given else self._tamed(source.name, cell, family.support))
        if family.n_given and column.modelled[0].span:
            found[0] = e.node("CASE WHEN _0_ > _1_ THEN _1_ ELSE _0_ END", found[0], found[-1])
        elif family.n_given:
            self.problems.append(e.test("_0_ > COALESCE(_1_, -1)", found[0], found[-1]))
        if family.n_given:
            found[-1] = self._null_when(e.test("_0_ IS NULL", found[0]), found[-1])
        return [e.number(cell, 0.5 if family.support == "unit" else 1.0) for cell in found]

    def of_input(self, source: Source, unit: Scalar | None) -> Scalar:
        """With a `unit`, any of its rows may have the value."""
        cell = self._code(source, None) if source.levels else self._tamed(source.name, self._number(source), "real")
        cell = cell if unit is None else self._e.node("MAX(_0_) OVER (PARTITION BY _1_)", cell, unit)
        return self._label(cell, len(source.levels), 0.0) if source.levels else self._e.number(cell, 0.0)

    def _null_when(self, condition: Scalar, cell: Scalar) -> Scalar:
        return self._e.node("CASE WHEN _c0_ THEN NULL ELSE _1_ END", condition, cell) if condition else cell

    def _text(self, name: str) -> Node:
        return self._e.node("COALESCE(TRIM(CAST(_0_ AS VARCHAR)), '')", Name(name))

    def _is_among(self, text: Scalar, values: Iterable[object]) -> Scalar:
        spellings = [spelling for value in values for spelling in _spellings(value)]
        listed = ", ".join(f"LOWER(_{position}_)" for position in range(1, len(spellings) + 1))
        return self._e.test(f"LOWER(_0_) IN ({listed})", text, *spellings) if spellings else 0.0

    def _is_skipped(self, family: Family) -> Scalar:
        gate, *answers = family.options.get("missing_when", ("",))
        return self._is_among(self._text(gate), answers) if gate else 0.0

    # Numbers

    def _number(self, source: Source) -> Scalar:
        e, column = self._e, Name(source.name)
        cell: Scalar = e.node("CAST(_0_ AS DOUBLE)", column)
        words = [value for value in source.missing if isinstance(value, str)]
        if words or self._dialect == "sqlite":  # which has text in columns of any type, and would read it as 0
            is_blank = self._is_among(self._text(source.name), ["", *words])
            cell = e.node("CASE WHEN _c0_ THEN NULL ELSE CAST(_1_ AS DOUBLE) END", is_blank, column)
        if self._dialect == "sqlite":
            self.problems.append(e.test("_0_ IS NOT NULL AND CAST(_1_ AS DOUBLE) <> _1_", cell, column))
        if self._dialect in _WITH_NAN:
            cell = e.node("NULLIF(_0_, CAST('NaN' AS DOUBLE))", cell)
        for code in source.missing:
            cell = cell if isinstance(code, str) else e.node("NULLIF(_0_, _1_)", cell, float(code))
        return cell

    def _in_support(self, source: Source, cell: Scalar, family: Family) -> Scalar:
        e, support = self._e, family.support
        if support not in _OUTSIDE:
            return cell
        if not source.span:
            self.problems.append(outside := e.test(_OUTSIDE[support], cell))
            return self._null_when(outside, cell)
        # The family was inferred, so a plausible value is read as the nearest that it can take.
        (lowest, highest), reach = source.span, float(np.ptp(source.span))
        self.problems.append(e.test("_0_ < _1_", cell, float(min(lowest, 0) - reach)))
        bottom = lowest / 2 if support in ("positive", "unit") else 0.0
        cell = e.node("CASE WHEN _0_ <= 0 THEN _1_ ELSE _0_ END", cell, bottom)
        if support == "unit":
            self.problems.append(e.test("_0_ > _1_", cell, 1 + reach))
            cell = e.node("CASE WHEN _0_ >= 1 THEN _1_ ELSE _0_ END", cell, (1 + highest) / 2)
        return cell

    def _tamed(self, name: str, cell: Scalar, support: str) -> Scalar:
        """A wild cell says nothing of its row's cluster."""
        if (fences := self._encoding.fences.get(name)) is None:
            return cell
        usual_zero = " AND _0_ <> 0" * (support == "non-negative")
        return self._null_when(
            self._e.test(f"(_0_ < _1_ OR _0_ > _2_){usual_zero}", cell, fences.lower, fences.upper), cell
        )

    # Labels

    def _label(self, code: Scalar, n_levels: int, skipped: Scalar) -> Scalar:
        e, code = self._e, self._null_when(skipped, code)
        if self._unknown == "error":
            self.problems.append(e.test(f"_0_ = {_UNKNOWN}", code))
        return e.lookup(code, [*range(n_levels), np.nan])

    def _code(self, source: Source, family: Family | None) -> Scalar:
        """The level's position; NULL for a missing cell."""
        if isinstance(family, OneHot):
            return self._one_hot(family, source.name)
        if isinstance(family, Answer):
            return self._answer(family)
        e, levels, text = self._e, source.levels, self._text(source.name)
        are_numbers = not any(isinstance(level, str) for level in levels)
        if are_numbers and set(levels) != {0, 1}:  # those two may be booleans, which not every database casts
            return self._code_of_number(source, self._number(source))
        spellings = [(spelling, code) for code, level in enumerate(levels) for spelling in _spellings(level)]
        fold = "LOWER" if len({spelling.lower() for spelling, _ in spellings}) == len(spellings) else ""
        branches = " ".join(f"WHEN {fold}(_{i}_) THEN {code}" for i, (_, code) in enumerate(spellings, 2))
        other = f"CASE {fold}(_1_) {branches} ELSE {_UNKNOWN} END"
        is_missing = self._is_among(text, [*source.missing, *[""] * (BLANK not in levels)])
        return e.node(f"CASE WHEN _c0_ THEN NULL ELSE {other} END", is_missing, text, *(s for s, _ in spellings))

    def _code_of_number(self, source: Source, cell: Scalar) -> Scalar:
        ranked = sorted((float(level), code) for code, level in enumerate(source.levels))
        if source.between_levels == "nearest" and self._unknown == "error":
            steps = [((low + high) / 2, code) for (low, code), (high, _) in pairwise(ranked)]
            operator, other = "<=", str(ranked[-1][1])
        else:
            steps, operator, other = ranked, "=", "NULL" if source.between_levels else str(_UNKNOWN)
        branches = " ".join(f"WHEN _0_ {operator} _{i}_ THEN {code}" for i, (_, code) in enumerate(steps, 1))
        return self._e.node(f"CASE {branches} WHEN NOT _0_ IS NULL THEN {other} END", cell, *(at for at, _ in steps))

    def _one_hot(self, family: OneHot, name: str) -> Scalar:
        e, has_rest, texts = self._e, "rest" in family.options, list(map(self._text, family.table_columns(name)))
        on = [self._is_among(text, [1, "yes", "y"]) for text in texts]
        off = [self._is_among(text, [0, "no", "n"]) for text in texts]
        blank = [self._is_among(text, ["", *family.options.get("missing", ())]) for text in texts]
        self.problems += [e.negation(e.any_of(*each)) for each in zip(on, off, blank, strict=True)]
        self.problems.append(e.test("_0_ > 1", e.add(*on)))
        conditions = [e.all_of(*off)] * has_rest + on
        return e.node(f"CASE {' '.join(f'WHEN _c{i}_ THEN {i}' for i in range(len(conditions)))} END", *conditions)

    def _answer(self, family: Answer) -> Scalar:
        e, text, mark = self._e, self._text(family.options["column"]), family.options.get("separator", ";")
        spaces = "" if mark.isspace() else " "  # taken out, since they may pad an answer
        listed = e.node("REPLACE(LOWER(_1_ || _0_ || _1_), _2_, '')", text, mark, spaces)
        answer = (mark + family.options["answer"] + mark).replace(spaces, "")
        no_answer = [*family.options.get("missing", ()), *[""] * (family.options.get("blank") != "no")]
        code = e.node("CASE WHEN REPLACE(_0_, LOWER(_1_), '') = _0_ THEN 0 ELSE 1 END", listed, answer)
        return self._null_when(self._is_among(text, no_answer), code)


def _spellings(level: object) -> tuple[str, ...]:
    """What databases make of a value when they cast it to text."""
    if isinstance(level, str):
        return (level.strip(),)
    if level in (0, 1):
        return _FLAGS[int(level)]  # type: ignore[call-overload]
    return (f"{level:.0f}", f"{level:.1f}") if float(level).is_integer() else (str(level),)  # type: ignore[arg-type]
