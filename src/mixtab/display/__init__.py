"""Text and HTML forms. Each is composed once, as blocks, which the report uses too."""

from mixtab.display.blocks import as_html, as_text
from mixtab.display.checks import CheckTables, checks_blocks
from mixtab.display.schemas import MixtureSettings, SchemaListing, mixture_blocks, schema_blocks


def schema_text(schema: SchemaListing) -> str:
    return as_text(schema_blocks(schema))


def schema_html(schema: SchemaListing) -> str:
    return as_html(schema_blocks(schema))


def mixture_text(mixture: MixtureSettings) -> str:
    return as_text(mixture_blocks(mixture))


def mixture_html(mixture: MixtureSettings) -> str:
    return as_html(mixture_blocks(mixture))


def checks_text(checks: CheckTables) -> str:
    return as_text(checks_blocks(checks))


def checks_html(checks: CheckTables) -> str:
    return as_html(checks_blocks(checks))
