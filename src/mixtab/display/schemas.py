"""A schema, and a mixture that has not been fitted."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mixtab.display.blocks import Block, Code, Paragraph, Table
from mixtab.display.wording import counted, listed, short

if TYPE_CHECKING:
    import pandas as pd

    from mixtab.mixture import Mixture
    from mixtab.schema import Schema

_MOST_COLUMNS = 40


def schema_blocks(schema: "Schema") -> Iterator[Block]:
    skipped = f"; {len(schema.skipped):,} skipped" if schema.skipped else ""
    yield Paragraph(f"Schema: {counted(len(schema), 'column')}{skipped}", "title")
    yield from schema_table(schema.to_frame(), _MOST_COLUMNS)
    if len(schema) + len(schema.skipped) <= _MOST_COLUMNS:
        # The table has the reasons already.
        yield Code("To paste and edit", type(schema)(dict(schema)).to_code().split("\n"))
    else:
        yield Paragraph(f"Families: {_family_counts(schema)}.")
        yield Paragraph(".to_frame() has every column, and print(schema.to_code()) the code to paste and edit.", "hint")


def schema_table(frame: "pd.DataFrame", most: int) -> Iterator[Block]:
    """From `Schema.to_frame`. Skipped columns keep their place in a table that is cut short."""
    shown = frame if len(frame) <= most else frame.groupby(frame["family"] == "skipped").head(most // 2)
    width = 3 if shown["reason"].any() else 2
    rows = [(short(name), family, reason)[:width] for name, family, reason in shown.itertuples()]
    yield Table(["Column", "Family", "Why"][:width], rows)
    if len(shown) < len(frame):
        yield Paragraph(f"… and {counted(len(frame) - len(shown), 'more column')}.", "hint")


def mixture_blocks(mixture: "Mixture") -> Iterator[Block]:
    yield Paragraph(f"Mixture of {counted(mixture.k, 'cluster')}, not yet fitted", "title")
    if isinstance(schema := mixture.schema, str):
        yield Paragraph("The schema will be inferred from the table.")
    else:
        yield Paragraph(f"{counted(len(schema), 'column')}: {listed(list(schema), 8)}.")
        yield Paragraph(f"Families: {_family_counts(schema)}.")
    if mixture.covariates:
        yield Paragraph(f"Covariates: {listed(mixture.covariates, 8)}.")
    yield Paragraph(f"The shares have a Dirichlet prior of concentration {mixture.concentration:g}.")
    yield Paragraph("Next: .fit(df), .prior_predictive(df), .to_pymc(df)", "hint")


def _family_counts(schema: "Schema") -> str:
    counts = Counter(family.name for family in schema.values())
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
