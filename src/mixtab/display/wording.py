"""Numbers, lists and users' text as a reader wants them."""

import math
import re
from collections.abc import Sequence

# Control characters, line separators and the marks that reverse the direction of the text after them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text on one line, with anything that a terminal would obey spelt out instead."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def short(name: object, most: int = 48) -> str:
    """A long name loses its middle, since survey questions often differ only at the end."""
    text = str(name)
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-(most // 3 - 1) :]}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def listed(names: Sequence[object], most: int = 5) -> str:
    shown = ", ".join(map(short, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "<0.1%"
    return figure(share, ".1%" if 0 < share < 0.0095 else ".0%")


def figure(value: float, form: str) -> str:
    return "–" if math.isnan(value) else format(value, form)


def may_be_a_year(value: float, spread: float) -> bool:
    return abs(value) < 2200 and spread < 100


def amount(value: float, spread: float) -> str:
    """With the digits that matter in a column of this standard deviation. Years get no comma."""
    if not (math.isfinite(value) and 1e-6 < spread < 1e12):
        return figure(value, ".4g")
    size = min(spread, max(abs(value), spread / 100))
    return f"{value:z{'' if may_be_a_year(value, spread) else ','}.{max(1 - math.floor(math.log10(size)), 0)}f}"
