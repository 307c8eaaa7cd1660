"""A schema, and a mixture that has not been fitted."""

import io
import tokenize
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from mixtab.display.blocks import Block, Code, Paragraph, TextTable
from mixtab.display.wording import counted, listed, short

if TYPE_CHECKING:
    import pandas as pd

_MOST_COLUMNS = 40


class SchemaListing(Protocol):
    """A schema as a table with a row for each column, skipped ones too, and as code."""

    def to_frame(self) -> "pd.DataFrame": ...
    def to_code(self) -> str: ...


class MixtureSettings(Protocol):
    @property
    def schema(self) -> SchemaListing | str: ...
    @property
    def k(self) -> int: ...
    @property
    def concentration(self) -> float: ...
    @property
    def covariates(self) -> Sequence[str]: ...


def schema_blocks(schema: SchemaListing) -> Iterator[Block]:
    frame = schema.to_frame()
    used = _used(frame)
    skipped = f"; {len(frame) - len(used):,} skipped" if len(frame) > len(used) else ""
    yield Paragraph(f"Schema: {counted(len(used), 'column')}{skipped}", "title")
    yield from schema_table(frame, _MOST_COLUMNS)
    if len(frame) <= _MOST_COLUMNS:
        # Without its comments, since the table has the reasons already.
        yield Code("To paste and edit", _without_comments(schema.to_code()))
    else:
        yield Paragraph(f"Families: {_family_counts(used)}.")
        yield Paragraph(".to_frame() has every column, and print(schema.to_code()) the code to paste and edit.", "hint")


def schema_table(frame: "pd.DataFrame", most: int) -> Iterator[Block]:
    """From `Schema.to_frame`. Skipped columns keep their place in a table that is cut short."""
    shown = frame if len(frame) <= most else frame.groupby(frame["family"] == "skipped").head(most // 2)
    width = 3 if shown["reason"].any() else 2
    rows = [(short(name), family, reason)[:width] for name, family, reason in shown.itertuples()]
    yield TextTable(["Column", "Family", "Why"][:width], rows)
    if len(shown) < len(frame):
        yield Paragraph(f"… and {counted(len(frame) - len(shown), 'more column')}.", "hint")


def mixture_blocks(mixture: MixtureSettings) -> Iterator[Block]:
    yield Paragraph(f"Mixture of {counted(mixture.k, 'cluster')}, not yet fitted", "title")
    if isinstance(schema := mixture.schema, str):
        yield Paragraph("The schema will be inferred from the table.")
    else:
        used = _used(schema.to_frame())
        yield Paragraph(f"{counted(len(used), 'column')}: {listed(list(used.index), 8)}.")
        yield Paragraph(f"Families: {_family_counts(used)}.")
    if mixture.covariates:
        yield Paragraph(f"Covariates: {listed(mixture.covariates, 8)}.")
    yield Paragraph(f"The shares have a Dirichlet prior of concentration {mixture.concentration:g}.")
    yield Paragraph("Next: .fit(df), .prior_predictive(df), .to_pymc(df)", "hint")


def _used(frame: "pd.DataFrame") -> "pd.DataFrame":
    return frame[frame["family"] != "skipped"]


def _without_comments(code: str) -> list[str]:
    lines = code.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        if token.type == tokenize.COMMENT:
            line, start = token.start
            lines[line - 1] = lines[line - 1][:start].rstrip()
    return [line for line in lines if line]


def _family_counts(frame: "pd.DataFrame") -> str:
    counts = Counter(frame["family"])
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
