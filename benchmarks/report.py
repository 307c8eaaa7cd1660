"""Markdown for the figures and the machine they came from."""

import math
import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

PACKAGES = ("mixtab", "pymc", "pytensor", "nutpie", "numba", "stepmix", "polca", "cmdstanpy")


class Target(NamedTuple):
    words: str
    lowest: float = -math.inf
    highest: float = math.inf

    def verdict(self, value):
        if math.isnan(value):
            return "not measured"
        return "met" if self.lowest <= value <= self.highest else "**missed**"


def at_least(bound):
    return Target(f"≥ {number(bound)}", lowest=bound)


def at_most(bound):
    return Target(f"≤ {number(bound)}", highest=bound)


def number(value):
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _row(work, ours, peer, ratio, target, verdict):
    return {"Work": work, "mixtab": ours, "Peer": peer, "Ratio": ratio, "Target": target, "Result": verdict}


def ratio_row(work, ours, peer, target=None, *, speedup=False):
    """The target applies to ours / peer, or to peer / ours for a `speedup` between two times."""
    above, below = (peer, ours) if speedup else (ours, peer)
    ratio = above / below if below else math.nan
    judged = (target.words, target.verdict(ratio)) if target else ("", "")
    return _row(work, number(ours), number(peer), f"{number(ratio)}x" if ratio >= 0 else "-", *judged)


def value_row(work, ours, target):
    """The target applies to our figure itself."""
    return _row(work, number(ours), "", "", target.words, target.verdict(ours))


def converged_row(work, result):
    verdict = at_least(1).verdict(result["converged"])
    return _row(f"{work}: largest R-hat", f"{result['max_rhat']:.3f}", "", "", "converged", verdict)


def markdown_lines(rows):
    """A table, line by line. `rows` are dicts from heading to text, and the first has all the headings."""
    headings = []
    for row in rows:
        lines = []
        if not headings:
            headings = list(row)
            lines = [headings, ["---"] * len(headings)]
        lines.append([row.get(heading, "") for heading in headings])
        yield from (f"| {' | '.join(line)} |" for line in lines)


def hardware():
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GB, {platform.system()}. {', '.join(versions)}."
