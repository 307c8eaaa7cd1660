"""Paragraphs, tables and code that render as text or as HTML. All escaping happens here."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest
from typing import Literal
from unicodedata import combining, east_asian_width

from mixtab.display.wording import printable

_LINE_WIDTH = 110

# Text colours are inherited and tints are translucent, so that light and dark themes both work.
STYLE = """\
.mixtab{line-height:1.45}
.mixtab p{margin:.5em 0;max-width:62em;overflow-wrap:anywhere}
.mixtab .mt-title{font-weight:600;font-size:1.1em}
.mixtab .mt-hint{opacity:.75}
.mixtab .mt-good,.mixtab .mt-warning{border-left:4px solid #009e73;padding:.25em .7em;background:#009e7318}
.mixtab .mt-warning{border-color:#e69f00;background:#e69f0022}
.mixtab .mt-scroll{overflow-x:auto}
.mixtab .mt-scroll table{border-collapse:collapse;table-layout:auto;margin:.5em 0;color:inherit;font-size:inherit}
.mixtab .mt-scroll table tbody tr{background:none}
.mixtab .mt-scroll th,.mixtab .mt-scroll td{text-align:left;vertical-align:top;padding:.3em .7em;max-width:none;
border-bottom:1px solid #8884}
.mixtab .mt-scroll .mt-number{text-align:right;font-variant-numeric:tabular-nums}
.mixtab .mt-scroll td.mt-number{white-space:nowrap}
.mixtab .mt-scroll table tbody .mt-marked{background:#8882;font-weight:600}
.mixtab summary{cursor:pointer;display:list-item}
.mixtab pre{overflow:auto;max-height:30em;white-space:pre}"""


@dataclass(frozen=True)
class Paragraph:
    words: str
    tone: Literal["plain", "title", "hint", "good", "warning"] = "plain"

    def text(self) -> str:
        mark = "! " if self.tone == "warning" else ""
        return textwrap.fill(mark + printable(self.words), _LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)

    def html(self) -> str:
        return f'<p class="mt-{self.tone}">{_escaped(self.words)}</p>'


@dataclass(frozen=True)
class Swatch:
    """A cluster's name with its colour."""

    name: str
    colour: str


@dataclass(frozen=True)
class Number:
    """Its text is for readers, and its value for spreadsheets."""

    value: float
    text: str


type Entry = str | Number | Swatch | list[str]  # a list has one line for each item


@dataclass(frozen=True)
class TextTable:
    header: Sequence[Entry]
    rows: Sequence[Sequence[Entry]]
    numeric: Sequence[int] = ()  # the positions of the right-aligned columns
    marked: int | None = None  # the position of a row to emphasise

    def text(self) -> str:
        lines = [line for row in (self.header, *self.rows) for line in zip_longest(*map(lines_of, row), fillvalue="")]
        widths = [max(map(text_width, column)) for column in zip(*lines, strict=True)]

        def padded(position: int, cell: str) -> str:
            gap = " " * (widths[position] - text_width(cell))
            return gap + cell if position in self.numeric else cell + gap

        return "\n".join(f"  {'  '.join(padded(*cell) for cell in enumerate(line))}".rstrip() for line in lines)

    def html(self) -> str:
        def tr(tag: str, row: Sequence[Entry], marked: bool = False) -> str:
            cells = (
                f"<{tag}{_class('mt-number', position in self.numeric)}>{_cell_html(cell)}</{tag}>"
                for position, cell in enumerate(row)
            )
            return f"<tr{_class('mt-marked', marked)}>{''.join(cells)}</tr>"

        head = tr("th", self.header)
        body = "".join(tr("td", row, position == self.marked) for position, row in enumerate(self.rows))
        return f'<div class="mt-scroll"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'


@dataclass(frozen=True)
class Code:
    caption: str
    lines: Sequence[str]

    def text(self) -> str:
        return "\n".join([f"{self.caption}:", *map(printable, self.lines)])

    def html(self) -> str:
        code = "\n".join(map(_escaped, self.lines))
        return f"<details><summary>{_escaped(self.caption)}</summary><pre>{code}</pre></details>"


type Block = Paragraph | TextTable | Code


def as_text(blocks: Iterable[Block]) -> str:
    parts = (block.text() if isinstance(block, Paragraph) else f"\n{block.text()}\n" for block in blocks)
    return "\n".join(parts).replace("\n\n\n", "\n\n").strip("\n")


def as_html(blocks: Iterable[Block]) -> str:
    body = "".join(block.html() for block in blocks)
    return f'<div class="mixtab tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>{body}</div>'


def _escaped(text: str) -> str:
    # Some notebook viewers disregard MathJax's classes, but none finds a formula across elements.
    return escape(printable(text)).replace("$", "<span>$</span>")


def _class(name: str, applies: bool) -> str:
    return f' class="{name}"' if applies else ""


def _cell_html(cell: Entry) -> str:
    if isinstance(cell, Swatch):
        square = f'<span style="color:{cell.colour};font-size:1.4em;line-height:1">■</span>'
        return f"{square}&nbsp;<b>{_escaped(cell.name)}</b>"
    return "<br>".join(map(_escaped, lines_of(cell)))


def lines_of(cell: Entry) -> list[str]:
    if isinstance(cell, Swatch | Number):
        cell = cell.name if isinstance(cell, Swatch) else cell.text
    return [printable(line) for line in (cell if isinstance(cell, list) else [cell])]


def text_width(text: str) -> int:
    """In a terminal's cells, of which a Japanese character takes two."""
    return sum(0 if combining(letter) else 1 + (east_asian_width(letter) in "WF") for letter in text)
