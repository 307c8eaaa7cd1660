"""Which family each column has."""

import tomllib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Literal

import pandas as pd
import tomli_w

from mixtab import display
from mixtab.choosing.families import choose_families
from mixtab.data.derived import count_answers
from mixtab.data.encoding import Roles
from mixtab.data.frames import as_frame, as_names, locate_columns, trim
from mixtab.data.labels import blank_values
from mixtab.data.sources import Parsed, wholly_missing
from mixtab.errors import SchemaError, did_you_mean
from mixtab.families import Answer, Answers, Family, Prior, family_named
from mixtab.findings.unclustered import codes_for_no_answer
from mixtab.threads import one_blas_thread

type SchemaLike = Mapping[Any, str | Family | type[Family]]


class Schema(Mapping[str, Family]):
    """An immutable mapping from column to family. Columns outside it are ignored, and `|` overrides or adds some.

    Parameters
    ----------
    families : dict
        For each column, a family or its name.
    related : "auto" or False, optional
        Whether a fit also finds which columns depend on each other within clusters.
    select : "auto" or False, optional
        Whether a fit also finds which columns do not separate clusters.
    reasons, skipped : dict, optional
        By column, why `infer` chose its family, or left it out.

    Examples
    --------
    >>> schema = Schema({"age": "normal", "visits": "poisson"})
    >>> (schema | {"visits": "negative_binomial"})["visits"]
    NegativeBinomial()
    """

    def __init__(
        self,
        families: SchemaLike,
        *,
        related: Literal["auto", False] | None = None,
        select: Literal["auto", False] | None = None,
        reasons: Mapping[str, str] | None = None,
        skipped: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(families, Mapping) or not families:
            raise SchemaError(f"A schema maps columns to families, as in {{'age': 'normal'}}; got {families!r:.80}.")
        self._searches: dict[str, Any] = {}
        for name, value in (("related", related), ("select", select)):
            if not (value is None or value is False or (isinstance(value, str) and value == "auto")):
                raise SchemaError(f"{name}={value!r} must be 'auto' or False.")
            if getattr(families, name) if value is None and isinstance(families, Schema) else value:
                self._searches[name] = "auto"
        if isinstance(families, Schema) and reasons is None and skipped is None:
            reasons, skipped = families.reasons, families.skipped
        parsed: dict[str, Family] = {}
        problems = []
        for given, family in families.items():
            try:
                if (name := trim(str(given))) in parsed:
                    raise SchemaError("It is named twice; keep one.")
                parsed |= _one_by_one(name, _as_family(family))
            except SchemaError as error:
                problems.append(f"Column {given!r}: {error}")
        if problems:
            raise SchemaError("\n".join(problems))
        self._families = parsed
        self._reasons = {name: reason for name, reason in (reasons or {}).items() if name in parsed}
        self._skipped = {name: reason for name, reason in (skipped or {}).items() if name not in parsed}

    @classmethod
    def infer(
        cls,
        df: Any,
        exclude: Iterable[str] = (),
        *,
        weights: str | None = None,
        related: Literal["auto", False] = "auto",
    ) -> "Schema":
        """Choose a family for each column, and skip IDs, copies, constants, dates and free text.

        Parameters
        ----------
        df : table
            A pandas, Polars or Arrow table.
        exclude : list of str
            Columns to leave out.
        weights : str, optional
            A column of row weights.
        related : "auto" or False
            Whether fits of the schema find the dependence within clusters.

        Examples
        --------
        >>> df, _ = mt.datasets.customers(200)
        >>> mt.Schema.infer(df[["region", "newsletter", "segment"]], exclude=["segment"])["region"]
        Categorical()
        """
        with one_blas_thread():
            choices = choose_families(as_frame(df), as_names(exclude), weights)
        return cls(choices.families, related=related, reasons=choices.reasons, skipped=choices.skipped)

    @property
    def related(self) -> Literal["auto", False]:
        """Whether a fit finds the dependence within clusters, beyond any that `given=` declares."""
        return self._searches.get("related", False)

    @property
    def select(self) -> Literal["auto", False]:
        """Whether a fit finds the columns that do not separate clusters, and makes them `shared=True`."""
        return self._searches.get("select", False)

    @property
    def reasons(self) -> Mapping[str, str]:
        """Why `infer` chose each family."""
        return MappingProxyType(self._reasons)

    @property
    def skipped(self) -> dict[str, str]:
        """Why `infer` left each other column out."""
        return dict(self._skipped)

    def __getitem__(self, name: str) -> Family:
        return self._families[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._families)

    def __len__(self) -> int:
        return len(self._families)

    def __hash__(self) -> int:
        return hash(frozenset(self._families.items()))

    def __or__(self, other: SchemaLike) -> "Schema":
        """Override or add columns. A block takes the place of the columns in it."""
        added = Schema(other) if other else {}
        taken = {c for name, f in added.items() if not isinstance(f, Answer) for c in f.table_columns(name)}
        lists = {f.options["column"] for f in added.values() if isinstance(f, Answer)}
        kept: dict[str, Any] = {}
        for name, family in self.items():
            columns = family.table_columns(name)
            if name in added or (name not in taken | lists and not taken.intersection(columns)):
                kept[name] = family
            elif columns != (name,) and not taken.issuperset(columns):
                # What was found to be one column falls apart again; what was declared so stays, and is refused.
                apart = dict.fromkeys(columns, "bernoulli" if family.kind == "label" else "normal")
                kept |= {c: f for c, f in apart.items() if c not in taken} if name in self._reasons else {name: family}
        # A reason stands as long as the family does, whatever it is made to depend on.
        reasons = {n: why for n, why in self._reasons.items() if n not in added or _same_reading(added[n], self[n])}
        return Schema(
            {**kept, **added},
            related=self.related or (added.related if isinstance(added, Schema) else False),
            select=self.select or (added.select if isinstance(added, Schema) else False),
            reasons=reasons,
            skipped=self._skipped,
        )

    def __ror__(self, other: SchemaLike) -> "Schema":
        return Schema(other) | self

    def drop(self, *columns: str | Iterable[str]) -> "Schema":
        """The schema without these columns, as parents too: `schema.drop("age", "region")`."""
        names = [name for group in columns for name in as_names(group)]
        lists = {n: f.options["column"] for n, f in self.items() if isinstance(f, Answer)}
        names += [entry for entry, column in lists.items() if column in names]
        if absent := [name for name in names if name not in self and name not in lists.values()]:
            raise SchemaError(" ".join(f"The schema has no {name!r}.{did_you_mean(name, self)}" for name in absent))
        # A dropped column must not live on as a parent from outside the schema, which every new table would need.
        kept = {name: _without_parents(family, names) for name, family in self.items() if name not in names}
        return Schema(kept, **self._searches, reasons=self._reasons, skipped=self._skipped)

    def to_frame(self) -> pd.DataFrame:
        """A row for each column, the skipped ones too, with its family and the reason."""
        rows = [(name, family.name, self._reasons.get(name, "")) for name, family in self.items()]
        rows += [(name, "skipped", reason) for name, reason in self._skipped.items()]
        return pd.DataFrame(rows, columns=["column", "family", "reason"]).set_index("column")

    def to_code(self) -> str:
        """Python to paste and edit."""
        lines = [
            f"    {name!r}: {_as_code(family)},{_comment(self._reasons.get(name))}" for name, family in self.items()
        ]
        lines += [f"    # {name!r} is skipped:{_comment(reason)[3:]}" for name, reason in self._skipped.items()]
        return "\n".join(
            ["mt.Schema({", *lines, "}" + "".join(f", {k}={v!r}" for k, v in self._searches.items()) + ")"]
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as in the TOML form."""
        parts = {"reasons": self._reasons, "skipped": self._skipped}
        return (
            self._searches
            | {"columns": {name: _as_plain(f) for name, f in self.items()}}
            | {k: dict(v) for k, v in parts.items() if v}
        )

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> "Schema":
        """The schema that `to_dict` describes."""
        parts = ("columns", "reasons", "skipped")
        searches = {name: plain[name] for name in ("related", "select") if name in plain}
        plain = {name: part for name, part in plain.items() if name not in searches}
        if "columns" not in plain or not all(key in parts and isinstance(plain[key], dict) for key in plain):
            raise SchemaError(f'A schema file has lines such as age = "normal" under [columns]; got {list(plain)}.')
        return cls(plain["columns"], **searches, reasons=plain.get("reasons"), skipped=plain.get("skipped"))

    def to_toml(self) -> str:
        """Text to keep, edit, and give to `from_toml` or to the command line's `--schema`."""
        return tomli_w.dumps(self.to_dict())

    @classmethod
    def from_toml(cls, text: str) -> "Schema":
        """The schema in a text such as `to_toml` writes."""
        try:
            return cls.from_dict(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise SchemaError(f"The schema is not valid TOML: {error}.") from None

    def __repr__(self) -> str:
        return display.schema_text(self)

    def _repr_html_(self) -> str:
        return display.schema_html(self)


def schema_for(schema: Schema | Literal["auto"], frame: pd.DataFrame, roles: Roles) -> tuple[Schema, dict[str, Parsed]]:
    """The schema with all that depends on the table spelt out, and the columns that were parsed on the way."""
    parsed = {}
    if not isinstance(schema, Schema):
        with one_blas_thread():
            others = [name for name in (*roles.names, roles.strata, roles.psu) if name and name != roles.weights]
            found = choose_families(frame, others, roles.weights)
        for name, reason in found.skipped.items():
            if "unit=" in reason and not roles.unit:
                warnings.warn(f"Column {name!r} is {reason}.", stacklevel=4)
        schema = Schema(found.families, related="auto", reasons=found.reasons, skipped=found.skipped)
        parsed = found.parsed
    for name, series in locate_columns(frame, roles.covariates if schema.reasons else ()).items():
        parsed[name] = Parsed(series, missing=codes_for_no_answer(series))
    lists = {name: family for name, family in schema.items() if isinstance(family, Answers)}
    for name, series in locate_columns(frame, lists).items():
        options = lists[name].options
        if not (
            answers := count_answers(blank_values(series, options.get("missing", ())), options.get("separator", ";"))
        ):
            raise wholly_missing(name)
        schema |= {name: lists[name].with_options(levels=sorted(answers))}
    return schema, parsed


def _one_by_one(name: str, family: Family) -> Mapping[str, Family]:
    is_list = isinstance(family, Answers) and "levels" in family.options
    return family.one_by_one(name, family.options["levels"]) if is_list else {name: family}  # type: ignore[attr-defined]


def _same_reading(first: Family, second: Family) -> bool:
    unrelated = dict.fromkeys(("given", "slopes", "shared"))
    return first != second and first.with_options(**unrelated) == second.with_options(**unrelated)


def _without_parents(family: Family, names: list[str]) -> Family:
    if (given := [name for name in family.given if name not in names]) == list(family.given):
        return family
    return family.with_options(given=given, **({} if given else {"slopes": None}))


def _as_family(given: Any) -> Family:
    if isinstance(given, Family):
        return given
    if isinstance(given, type) and issubclass(given, Family):
        return given()
    if isinstance(given, str):
        return family_named(given)()
    if isinstance(given, dict) and isinstance(given.get("family"), str):
        settings = {key: _as_setting(value) for key, value in given.items()}
        return family_named(settings.pop("family"))(**settings)
    raise SchemaError(f"{given!r} is not a family. Give a name such as 'normal', or an object such as mt.Normal().")


def _as_setting(value: Any) -> Any:
    return Prior.from_dict(value) if isinstance(value, dict) else value


def _as_plain(family: Family) -> Any:
    priors = {name: prior.to_dict() for name, prior in family.priors.items()}
    limits = {"censored": family.limits} if "censored" in family.options else {}  # TOML has no None
    return {"family": family.name, **family.options, **limits, **priors} if family.options or priors else family.name


def _as_code(family: Family) -> str:
    if not family.options and not family.priors:
        return repr(family.name)
    settings = [f"{key}={list(v) if isinstance(v, tuple) else v!r}" for key, v in family.options.items()]
    settings += [f"{name}={prior.to_code()}" for name, prior in family.priors.items()]
    prefix = "mt." * type(family).__module__.startswith("mixtab.")
    return f"{prefix}{type(family).__name__}({', '.join(settings)})"


def _comment(text: str | None) -> str:
    return f"  # {' '.join(text.split())}" if text else ""
