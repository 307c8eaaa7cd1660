"""The options, common to families, that say how a column's cells are to be read."""

import math
from typing import Any

from mixtab.errors import SchemaError

READING_OPTIONS = ("missing", "missing_when", "censored")


def reading_options(
    family: str, takes_limits: bool, missing: Any = (), missing_when: Any = (), censored: Any = ()
) -> dict[str, Any]:
    """Checked, and without those that have their default value."""
    missing = missing if isinstance(missing, tuple) else (missing,)
    if not all(map(_is_cell, missing)):
        raise SchemaError(f"{family}: missing={list(missing)} must be a list of texts or numbers, such as [999].")
    is_rule = isinstance(missing_when, tuple) and len(missing_when) > 1 and isinstance(missing_when[0], str)
    if missing_when != () and not (is_rule and all(map(_is_cell, missing_when))):
        raise SchemaError(
            f"{family}: missing_when={missing_when!r} must be a column and its values, such as ['has_car', 'no']."
        )
    options = {"missing": missing, "missing_when": missing_when, "censored": _limits(family, censored)}
    if options["censored"] and not takes_limits:
        raise SchemaError(f"censored= is for families of one column of numbers, which {family} is not. Leave it out.")
    return {key: value for key, value in options.items() if value}


def _is_cell(value: object) -> bool:
    return isinstance(value, str | int | float) and value == value


def _limits(family: str, given: Any) -> tuple:
    """With None for no limit. TOML, which has no None, gives an infinite one."""
    if given == ():
        return ()
    if isinstance(given, tuple) and len(given) == 2 and not any(isinstance(x, str | tuple | bool) for x in given):
        lower, upper = -math.inf if given[0] is None else given[0], math.inf if given[1] is None else given[1]
        if lower < upper:
            limits = tuple(limit if math.isfinite(limit) else None for limit in (lower, upper))
            return limits if limits != (None, None) else ()
    raise SchemaError(
        f"{family}: censored={given!r} must be a lower and an upper limit, as in (0, 100) or (None, 100)."
    )
