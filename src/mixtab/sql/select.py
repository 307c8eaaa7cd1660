"""Writes expressions as one SELECT: a chain of steps, each of which names the values that later ones reuse."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import sqlglot
from sqlglot import exp

from mixtab.errors import SchemaError
from mixtab.sql.expressions import CASE, Name, Node, Scalar

_PLACEHOLDER = re.compile(r"_(c?)(\d+)_")
_DEEPEST = 14  # brackets and CASEs within each other; SQLite's parser gives up at about twice that
_MOST_NAMES = 40  # in one expression, which all stay alive until it is worked out
_AT_ONCE = 400  # values named in steps that overlap
_MOST_COLUMNS = 1_600  # PostgreSQL's limit
_RARELY_NEEDED = 100  # so many values under one condition are worked out only where it holds
_DUCKDB_CHAIN = 40  # steps between materialised ones; its planner takes time in the square of this
_STEP = "mixtab_step_"
_HUGE = 1e30  # stands for infinity
# Without these, the database would paste each step into the next, and the work would grow exponentially.
_FENCES = {"postgres": " OFFSET 0", "sqlite": " LIMIT -1 OFFSET 0"}
# Always true, but thought to leave few rows. Otherwise PostgreSQL spends minutes compiling the steps to machine code.
_FEW_ROWS = " WHERE mixtab_one - 1 = 0 AND mixtab_one + 1 = 2"


@cache
def _in_dialect(template: str, dialect: str) -> str:
    if not re.search(r"[A-Z]\(|\|\|", template):
        return template
    tree = exp.paren(sqlglot.parse_one(template, read="duckdb"))
    # NULL does not matter in these, and to keep its meaning SQLGlot would repeat their arguments.
    for call in reversed(list(tree.find_all(exp.Greatest, exp.Least))):
        name = {"greatest": "MAX", "least": "MIN"}[call.key] if dialect == "sqlite" else call.key.upper()
        plain = exp.Anonymous(this=name, expressions=[call.this, *call.expressions])
        call.replace(plain)
    return tree.this.sql(dialect)


def quoted(name: str, dialect: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(dialect)


@dataclass
class _Text:
    sql: str
    is_condition: bool = False
    is_closed: bool = True  # needs no brackets around it
    depth: int = 0
    names: frozenset[Node | Name] = frozenset()


@dataclass
class _Step:
    definitions: dict[str, str] = field(default_factory=dict)
    passed_on: list[str] = field(default_factory=list)


class Select:
    def __init__(self, outputs: Mapping[str, Scalar], dialect: str, order: Node | None = None) -> None:
        self._dialect, self._outputs, self._order = dialect, outputs, order
        roots = [value for value in (*outputs.values(), order) if isinstance(value, Node)]
        nodes, self._uses, self._guards = _survey(roots)
        self._texts: dict[Node, _Text] = {}
        self._steps: list[_Step] = []
        self._defined_in: dict[Node | Name, int] = {}
        self._last_used: dict[Node | Name, int] = {}
        self._names: dict[Node | Name, str] = {}
        self._earliest = 0
        for node in nodes:
            self._of_node(node)

    def sql(self, table: str) -> str:
        final = {name: self._value(value) for name, value in self._outputs.items()}
        order = self._value(self._order) if self._order else None
        for text in (*final.values(), *([order] if order else [])):
            self._last_used |= dict.fromkeys(text.names, len(self._steps))
        source = [f"t.{quoted(n.text, self._dialect)} AS {self._names[n]}" for n in self._names if isinstance(n, Name)]
        for value, last in self._last_used.items():
            for step in self._steps[self._defined_in[value] + 1 : last]:
                step.passed_on.append(self._names[value])
        lists, widths = list[list[str]](), [len(source) + 1]
        for step in self._steps:  # all columns are passed on until many are no longer needed, which is shorter to write
            takes_all = bool(lists) and widths[-1] <= 1.25 * len(step.passed_on)
            new = [f"{sql} AS {name}" for name, sql in step.definitions.items()]
            lists.append([*(["*"] if takes_all else step.passed_on), *new])
            widths.append((widths[-1] if takes_all else len(step.passed_on)) + len(new))
        if max(widths) > _MOST_COLUMNS:
            raise SchemaError(
                f"This model needs more than the {_MOST_COLUMNS:,} columns that a database allows in a query. "
                "Fit fewer columns, such as those of fit.short_form(n)."
            )
        fence = _FENCES.get(self._dialect, "")
        first = f"{_STEP}0 AS (SELECT {', '.join([*source, '1 AS mixtab_one'])} FROM {table} t{fence})"
        columns = ",\n  ".join(f"{text.sql} AS {quoted(name, self._dialect)}" for name, text in final.items())
        results = f"SELECT\n  {columns}\nFROM {_STEP}{len(lists)}" + (f"\nORDER BY {order.sql}" if order else "")
        if self._dialect == "postgres":
            return _for_postgres(first, lists, results, by_row=not order)
        cuts = range(0, len(lists), _DUCKDB_CHAIN) if self._dialect == "duckdb" else ()
        steps = [_step(number, each, fence, "MATERIALIZED " * (number in cuts)) for number, each in enumerate(lists, 1)]
        return "WITH\n" + ",\n".join([first, *steps]) + f"\n{results}"

    def _value(self, value: Scalar, as_condition: bool = False) -> _Text:
        if isinstance(value, Node):
            text = self._of_node(value)
        elif isinstance(value, Name):
            self._defined_in[value] = -1
            text = _Text(self._names.setdefault(value, f"v{len(self._names)}"), names=frozenset([value]))
        elif isinstance(value, str):
            text = _Text(exp.Literal.string(value).sql(self._dialect))
        else:
            text = _Text(_number(value), is_closed=not value < 0)
        if text.is_condition == as_condition:
            return text
        if as_condition:
            return _Text(f"{_closed(text)} <> 0", True, False, text.depth + 1, text.names)
        return _Text(
            f"CASE WHEN {text.sql} THEN 1 ELSE {self._double(0.0)} END", False, True, text.depth + 2, text.names
        )

    def _double(self, value: float) -> str:
        return _in_dialect("CAST(_0_ AS DOUBLE)", self._dialect).replace("_0_", _number(value))

    def _of_node(self, node: Node) -> _Text:
        if node not in self._texts:
            self._texts[node] = text = self._lookup(node) if node.table else self._filled(node)
            is_short = text.depth < 2 and len(text.sql) < 24
            if (
                (self._uses[node] > 1 and not is_short)
                or " OVER " in node.template
                or text.depth > _DEEPEST
                or len(text.names) > _MOST_NAMES
            ):
                self._texts[node] = self._named(node)
        return self._texts[node]

    def _filled(self, node: Node) -> _Text:
        used: list[_Text] = []
        template = _in_dialect(node.template, self._dialect)
        is_sum = set(_PLACEHOLDER.sub("", template)) <= set(" +")

        def fill(match: re.Match) -> str:
            used.append(text := self._value(node.arguments[int(match[2])], bool(match[1])))
            before, after = template[: match.start()], template[match.end() :]
            alone = before.endswith(("(", ", ", "WHEN ", "THEN ", "ELSE ")) and after.startswith(
                (")", ",", " AS", " THEN", " WHEN", " ELSE", " END")
            )
            return text.sql if alone or is_sum else _closed(text)

        sql = _PLACEHOLDER.sub(fill, template)
        depth = max((text.depth for text in used), default=0) + (0 if is_sum else _nesting(template))
        is_closed = template.startswith("CASE") and template.endswith("END") and not node.is_condition
        is_closed |= re.fullmatch(r"[A-Z]+\([^+*/]*\)", template) is not None and not node.is_condition
        return _Text(sql, node.is_condition, is_closed, depth, frozenset().union(*(text.names for text in used)))

    def _lookup(self, node: Node) -> _Text:
        code, (*by_level, otherwise) = (
            self._value(node.arguments[0]),
            np.nan_to_num(node.table, posinf=np.inf, neginf=-np.inf),
        )
        differing = {level: value for level, value in enumerate(by_level) if value != otherwise}
        if node.is_condition:
            sql = f"COALESCE({code.sql}, -1) {'NOT ' * bool(otherwise)}IN ({', '.join(map(str, differing))})"
        else:
            branches = " ".join(f"WHEN {level} THEN {_number(value)}" for level, value in differing.items())
            sql = (
                f"CASE {code.sql} {branches} ELSE {self._double(otherwise)} END"
                if differing
                else self._double(otherwise)
            )
        return _Text(sql, node.is_condition, not node.is_condition, code.depth + 3, code.names)

    def _named(self, node: Node) -> _Text:
        text = self._value(node)
        sql, names = text.sql, text.names
        if guard := self._guards[node]:
            condition = self._value(guard, as_condition=True)
            sql, names = f"CASE WHEN {condition.sql} THEN {sql} END", names | condition.names
        if len(self._names) % _AT_ONCE == _AT_ONCE - 1:
            self._earliest = len(self._steps)
        number = max([self._earliest, *(self._defined_in[name] + 1 for name in names)])
        if number == len(self._steps):
            self._steps.append(_Step())
        name = self._names.setdefault(node, f"v{len(self._names)}")
        self._steps[number].definitions[name], self._defined_in[node] = sql, number
        self._last_used |= {
            value: max(self._last_used.get(value, 0), number) for value in sorted(names, key=self._names.__getitem__)
        }
        return _Text(name, names=frozenset([node]))


def _step(number: int, columns: list[str], ending: str, kind: str = "") -> str:
    return f"{_STEP}{number} AS {kind}(SELECT {', '.join(columns)} FROM {_STEP}{number - 1}{ending})"


def _for_postgres(first: str, lists: list[list[str]], last: str, by_row: bool) -> str:
    """Its planner takes time in the square of a chain's length, so the chain is cut by materialised steps.

    Where rows are independent the chain runs for one row at a time, so that those steps hold next to nothing.
    """
    steps = [
        _step(number, each, _FEW_ROWS * (number == 1 and not by_row) + " OFFSET 0", "MATERIALIZED " * (number % 8 == 0))
        for number, each in enumerate(lists, 1)
    ]
    if not by_row:
        return "WITH\n" + ",\n".join([first, *steps]) + f"\n{last}"
    chain = ",\n".join([f"{_STEP}0 AS (SELECT cells.*)", *steps])
    return f"WITH\n{first}\nSELECT scored.* FROM {_STEP}0 cells, LATERAL (WITH\n{chain}\n{last}\n) scored{_FEW_ROWS}"


def _survey(roots: list[Node]) -> tuple[list[Node], Counter, dict[Node, Node | None]]:
    """The nodes in use, arguments first; how often each is used; and any rare condition that it is used under."""
    found, waiting = set(roots), list(roots)
    while waiting:
        new = {argument for argument in waiting.pop().arguments if isinstance(argument, Node)} - found
        found |= new
        waiting += new
    nodes, uses = sorted(found, key=lambda node: node.number), Counter(roots)
    guards: dict[Node, Node | None] = dict.fromkeys(roots)
    for node in reversed(nodes):
        positions = [0] if node.table else [int(match[2]) for match in _PLACEHOLDER.finditer(node.template)]
        for position in positions:
            if isinstance(argument := node.arguments[position], Node):
                uses[argument] += 1
                guard = guards[node] or (node.arguments[0] if node.template == CASE and position == 1 else None)
                guards[argument] = guard if guards.get(argument, guard) is guard else None  # type: ignore[assignment]
    sizes = Counter(guards.values())
    guards = {node: guard if sizes[guard] >= _RARELY_NEEDED else None for node, guard in guards.items()}
    uses.update(guard for guard in guards.values() if guard)
    return nodes, uses, guards


@cache
def _nesting(template: str) -> int:
    """A measure of how far the template buries its arguments."""
    steps = [{"(": 1, ")": -1, "CASE": 2, "END": -2}[mark] for mark in re.findall(r"[()]|CASE|END", template)]
    return 1 + int(max(np.cumsum([0, *steps])))


def _closed(text: _Text) -> str:
    return text.sql if text.is_closed else f"({text.sql})"


def _number(value: float) -> str:
    """With an exponent, which makes it a float and not a decimal. NaN is in branches that are never taken."""
    text = repr(float(np.nan_to_num(value, posinf=_HUGE, neginf=-_HUGE)))
    return text if "e" in text else f"{text.removesuffix('.0')}e0"
