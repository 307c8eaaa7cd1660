"""Names and numbers, made to fit. Room is in inches and sizes are in points."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from os.path import commonprefix

from mixtab.display.wording import may_be_a_year
from mixtab.overview.sweeps import outcome
from mixtab.plots.fonts import character_width
from mixtab.results.fit import FitResult
from mixtab.results.sweep import SweepResult

SIZE = 9.0
BOLD = 1.15  # how much wider bold text is
_SLACK = 1.07  # at low resolutions, letters are widened to whole pixels


def width_of(text: str, size: float = SIZE) -> float:
    return max(sum(map(character_width, line)) for line in text.split("\n")) * _SLACK * size / 72


def widest(texts: Iterable[str], size: float = SIZE) -> float:
    return max((width_of(text, size) for text in texts), default=0.0)


def shorten(text: str, room: float, size: float = SIZE) -> str:
    """On one line, without its middle if need be, since long names tend to differ at an end."""
    short = text = " ".join(text.split())
    kept = min(len(text), 200)
    while width_of(short, size) > room and (kept := kept - 1) > 1:
        short = f"{text[: kept // 2].rstrip()}…{text[kept // 2 - kept :].lstrip()}"
    return short


def shorten_all(names: Iterable[object], room: float, size: float = SIZE) -> list[str]:
    """Names that shortening would make alike show the part where they differ, or failing that a number."""
    texts = list(map(str, names))
    short = [shorten(text, room, size) for text in texts]
    for clash in [label for label, count in Counter(short).items() if count > 1]:
        places = [place for place, label in enumerate(short) if label == clash]
        start = commonprefix([texts[place] for place in places]).rfind(" ") + 1  # noqa: RUF071
        ends = [shorten("…" * bool(start) + texts[place][start:], room, size) for place in places]
        for number, (place, end) in enumerate(zip(places, ends, strict=True), 1):
            distinct = ends.count(end) == 1 and end not in short
            short[place] = end if distinct else f"{shorten(texts[place], room - 0.3, size)} #{number}"
    return short


def wrap(text: str, room: float, size: float = SIZE) -> str:
    lines = [""]
    for word in re.findall(r"\S+\s*", text):
        for piece in [word] if width_of(word.rstrip(), size) <= room else word:
            if lines[-1] and width_of((lines[-1] + piece).rstrip(), size) > room:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.strip() for line in lines)


def number(value: float, resolution: float = math.inf) -> str:
    """Three significant digits, or as many as show a difference of `resolution`."""
    if not math.isfinite(value):
        return "–"
    scale = min(abs(value) / 100, resolution) or 1
    digits = max(-math.floor(math.log10(scale)), 0)
    if math.isfinite(resolution) and resolution > 0:
        digits = min(digits, max(1 - math.floor(math.log10(resolution)), 0))
    comma = "" if may_be_a_year(value, resolution) else ","
    return (f"{value:{comma}.{digits}f}" if digits < 7 and abs(value) < 1e13 else f"{value:.3g}").replace("-", "−")


def percent(share: float) -> str:
    if not math.isfinite(share):
        return "–"
    return f"{share:.1%}" if 0.0005 <= share < 0.0095 else f"{share:.0%}"


def share_of_rows(share: float) -> str:
    return "<0.1%" if share < 0.0005 else percent(share)


def cluster_names(fit: FitResult, room: float = 2.2) -> list[str]:
    return shorten_all((name if isinstance(name, str) else f"Cluster {name}" for name in fit.clusters), room)


def cluster_labels(fit: FitResult) -> list[str]:
    return [f"{name} ({share_of_rows(share)})" for name, share in zip(cluster_names(fit), fit.shares, strict=True)]


def sweep_outcome(sweep: SweepResult) -> str:
    words = outcome(sweep)
    return words if words.startswith("mixtab") else words[0].upper() + words[1:]


def failure_note(sweep: SweepResult) -> str:
    failed = ", ".join(map(str, sorted(sweep.failures)))
    return f"K={failed} failed; sweep.failures says why." if failed else ""


def cut_note(shown: int, total: int, which: str) -> str:
    return f"Showing the {shown:,} of {total:,} columns {which}." if shown < total else ""
