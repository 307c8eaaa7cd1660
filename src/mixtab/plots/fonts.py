"""Finds installed fonts for the characters that matplotlib's own font lacks."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import font_manager

FONT = "DejaVu Sans"
_LIKELY = re.compile(r"sans.?cjk|source.?han|hiragino|ヒラギノ|yugoth|meiryo|msyh|malgun|pingfang|arial.?uni", re.I)


def families_for(text: str) -> list[str]:
    """The usual font, then those that the text needs besides."""
    return list(_families(frozenset(map(ord, text)) - _usual_characters() - {ord("\n")}))


@cache
def character_width(character: str) -> float:
    """In ems. Characters from other fonts are mostly square."""
    if ord(character) not in _usual_characters():
        return 1.0
    font = font_manager.get_font(_usual_path())
    font.set_size(100, 72)
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100


@cache
def _usual_path() -> str:
    return font_manager.findfont(font_manager.FontProperties(family=[FONT]))


@cache
def _usual_characters() -> frozenset[int]:
    return frozenset(font_manager.get_font(_usual_path()).get_charmap())


@cache
def _families(lacking: frozenset[int]) -> tuple[str, ...]:
    if not lacking:
        return (FONT,)
    families = [FONT]
    for path, family, characters in _installed():
        if lacking & characters:
            _register(path)
            families.append(family)
            if not (lacking := lacking - characters):
                break
    return tuple(families)


def _installed() -> Iterator[tuple[str, str, set[int]]]:
    """Likeliest first. The system is asked afresh, as matplotlib's list misses fonts newer than its cache."""
    for path in sorted(font_manager.findSystemFonts(), key=lambda p: (not _LIKELY.search(p), "Regular" not in p, p)):
        with suppress(OSError, RuntimeError):  # a file that FreeType cannot read
            font = font_manager.get_font(path)
            if font.scalable and "lastresort" not in font.family_name.replace(" ", "").lower():
                yield path, font.family_name, set(font.get_charmap())


@cache
def _register(path: str) -> None:
    for each in {path, path.replace("Regular", "Bold")}:
        if Path(each).exists():
            font_manager.fontManager.addfont(each)
