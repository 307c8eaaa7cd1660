"""Fonts: matplotlib's own, and others for the characters that it lacks."""

from functools import cache

from matplotlib import font_manager

FONT = "DejaVu Sans"
# Matplotlib takes each character from the first family that has it. These come with Linux, macOS and Windows.
_OTHER_SCRIPTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans JP", "Source Han Sans", "IPAexGothic", "IPAGothic",
    "WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Droid Sans Fallback", "Hiragino Sans", "PingFang SC",
    "Apple SD Gothic Neo", "Yu Gothic", "Meiryo", "Microsoft YaHei", "Malgun Gothic", "Noto Sans Thai",
    "Noto Sans Devanagari", "Thonburi", "Leelawadee UI", "Nirmala UI", "Arial Unicode MS",
)  # fmt: skip


def font_families() -> list[str]:
    """The usual font, then those for other scripts that are installed."""
    installed = set(font_manager.get_font_names())
    return [FONT, *(family for family in _OTHER_SCRIPTS if family in installed)]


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
