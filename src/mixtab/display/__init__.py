"""Text and HTML forms. Each is composed once, as blocks, which the report uses too."""

from typing import TYPE_CHECKING

from mixtab.display.blocks import as_html, as_text
from mixtab.display.checks import checks_blocks
from mixtab.display.fits import fit_blocks
from mixtab.display.schemas import mixture_blocks, schema_blocks
from mixtab.display.sweeps import sweep_blocks

if TYPE_CHECKING:
    from mixtab.checks import Checks
    from mixtab.fit import Fit
    from mixtab.mixture import Mixture
    from mixtab.schema import Schema
    from mixtab.sweeps import Sweep


def schema_text(schema: "Schema") -> str:
    return as_text(schema_blocks(schema))


def schema_html(schema: "Schema") -> str:
    return as_html(schema_blocks(schema))


def mixture_text(mixture: "Mixture") -> str:
    return as_text(mixture_blocks(mixture))


def mixture_html(mixture: "Mixture") -> str:
    return as_html(mixture_blocks(mixture))


def fit_text(fit: "Fit") -> str:
    return as_text(fit_blocks(fit))


def fit_html(fit: "Fit") -> str:
    return as_html(fit_blocks(fit))


def sweep_text(sweep: "Sweep") -> str:
    return as_text(sweep_blocks(sweep))


def sweep_html(sweep: "Sweep") -> str:
    return as_html(sweep_blocks(sweep))


def checks_text(checks: "Checks") -> str:
    return as_text(checks_blocks(checks))


def checks_html(checks: "Checks") -> str:
    return as_html(checks_blocks(checks))
