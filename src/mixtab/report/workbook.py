"""The report's tables as a formatted Excel workbook, whose figures are numbers and whose names are never formulas."""

import io
import math
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from xlsxwriter import Workbook

from mixtab.display import checks
from mixtab.display.blocks import Block, Entry, Number, Paragraph, Swatch, TextTable, lines_of, text_width
from mixtab.display.wording import printable
from mixtab.overview import fits, sweeps
from mixtab.overview.dependence import links
from mixtab.report import summary, tables
from mixtab.report.contents import Contents
from mixtab.writing import PathLike, replacing

_WIDEST, _PARAGRAPH = 70, 110  # characters
_LINE = 15  # points
_TONES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 15},
    "hint": {"font_color": "#4b5560"},
    "good": {"bg_color": "#e3f3ee"},
    "warning": {"bg_color": "#fcf1da"},
}
_AGAINST_100 = {
    "type": "3_color_scale",
    **{"min_type": "num", "min_value": 0, "min_color": "#8fbfe0"},
    **{"mid_type": "num", "mid_value": 100, "mid_color": "#ffffff"},
    **{"max_type": "num", "max_value": 200, "max_color": "#f3c16b"},
}
_ALL_ROWS = 100_000


def write_workbook(path: PathLike, contents: Contents) -> None:
    with Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"title": contents.title})
        style = cache(lambda **options: book.add_format({"valign": "top", **options}))
        for name, blocks in _sheets(contents):
            _Sheet(book.add_worksheet(name), style).fill(list(blocks))
    with replacing(path) as draft:
        draft.write_bytes(file.getvalue())


def _sheets(contents: Contents) -> Iterator[tuple[str, Iterable[Block]]]:
    fit, sweep = contents.fit, contents.sweep

    def headed(title: str, guide: str, *blocks: Block) -> list[Block]:
        return [Paragraph(title, "title"), Paragraph(guide, "hint"), *blocks]

    sure = "“How sure” is the share of the rows placed in a cluster that are expected to belong there."
    yield "Clusters", headed(contents.title, sure, *summary.verdicts(contents), summary.clusters(contents))
    if contents.outcomes is not None:
        guide = "“From” and “To” hold the true average with 90% probability. An index of 100 equals all rows."
        yield "Outcomes", headed("Outcomes", guide, summary.outcome_ranges(contents))
    guide = "Each column's average, or each level's share, by cluster. The most separating columns come first."
    yield "Profiles", headed("Profiles", guide, *tables.profiles(fit, _ALL_ROWS))
    if tables.scales(fit):
        yield (
            "Ratings by level",
            headed("Ratings", " ".join(tables.scales(fit)), *tables.profiles(fit, _ALL_ROWS, True)),
        )
    guide = "100 equals all rows, 200 is twice that and 50 is half. Columns with negative averages have no index."
    yield "Index", headed("Index against the whole table", guide, tables.indices(fit))
    if sweep is not None:
        guide = " ".join([sweep.reason, *sweeps.footnotes(sweep)])
        yield "Number of clusters", headed("How many clusters?", guide, sweeps.comparison(sweep))
    if tables.has_odds_ratios(fit):
        guide = f"Odds of each cluster against {fit.clusters[0]}, with 90% intervals; 1 means no effect."
        yield "Covariates", headed("Covariates", guide, tables.odds_ratios(fit))
    if links(fit):
        guide = "Slopes are on the scale of each family's link."
        yield "Dependence", headed("Dependence within clusters", guide, *tables.dependence(fit, _ALL_ROWS))
    found = [
        *fits.trust(fit),
        checks.checks_verdict(contents.checks),
        *checks.flagged_tables(contents.checks, _ALL_ROWS),
    ]
    found += tables.stability(fit) if fit.k > 1 else []
    yield "Checks", headed("Can the clusters be trusted?", "For the statistician.", *found)
    guide = "Each in its column's own units."
    yield "Parameters", headed("Parameters", guide, *tables.parameters(fit, _ALL_ROWS))
    guide = "A family is the kind of distribution that describes a column within a cluster."
    yield "Method", headed("Method", guide, tables.method(fit), *tables.schema(fit))


class _Sheet:
    def __init__(self, sheet: Any, style: Any) -> None:
        self._sheet, self._style, self._row = sheet, style, 0

    def fill(self, blocks: list[Block]) -> None:
        sheet, grids = self._sheet, [block for block in blocks if isinstance(block, TextTable)]
        widths = _column_widths(grids)
        for column, width in enumerate(widths):
            sheet.set_column(column, column, width)
        while len(widths) < 2 or sum(widths) < _PARAGRAPH:
            widths.append(9)  # Excel's default
        for block in blocks:
            if isinstance(block, Paragraph):
                self._paragraph(block, widths)
            elif isinstance(block, TextTable):
                self._table(block, widths, is_only=len(grids) == 1)
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)

    def _paragraph(self, paragraph: Paragraph, widths: list[int]) -> None:
        look = _TONES.get(paragraph.tone, {})
        style, size = self._style(text_wrap=True, **look), look.get("font_size", 11) / 11
        self._sheet.merge_range(self._row, 0, self._row, len(widths) - 1, "", style)
        self._sheet.write_string(self._row, 0, words := printable(paragraph.words), style)
        self._sheet.set_row(self._row, _LINE * size * math.ceil(text_width(words) * size / sum(widths)) + 3)
        self._row += 1

    def _table(self, table: TextTable, widths: list[int], is_only: bool) -> None:
        top = self._row = self._row + 1
        for position, row in enumerate([table.header, *table.rows], -1):
            look = {"bold": position in (-1, table.marked), "bottom": 1, "bottom_color": "#c3c9d0"}
            for column, entry in enumerate(row):
                self._entry(column, entry, look | {"align": "right" if column in table.numeric else "left"})
            heights = (
                sum(math.ceil((text_width(line) or 1) / width) for line in lines_of(entry))
                for entry, width in zip(row, widths, strict=False)
            )
            self._sheet.set_row(self._row, _LINE * max(heights) + 3)
            self._row += 1
        if is_only:
            self._sheet.repeat_rows(top)
            self._sheet.freeze_panes(top + 1, 0)
        if self._sheet.name == "Index":
            self._sheet.conditional_format(top + 1, 1, self._row - 1, len(table.header) - 1, _AGAINST_100)

    def _entry(self, column: int, entry: Entry, look: dict[str, Any]) -> None:
        if isinstance(entry, Number) and math.isfinite(entry.value):
            self._sheet.write_number(self._row, column, entry.value, self._style(num_format=_like(entry.text), **look))
            return
        if isinstance(entry, Swatch):
            look = look | {"bold": True, "left": 5, "left_color": entry.colour}
        # The quote prefix keeps a name such as "=1+1" or "3-4" as it is even after someone edits its cell.
        style = self._style(text_wrap=True, quote_prefix=True, **look)
        self._sheet.write_string(self._row, column, "\n".join(lines_of(entry)), style)


def _column_widths(grids: list[TextTable]) -> list[int]:
    widths: dict[int, int] = {}
    for row in (row for grid in grids for row in (grid.header, *grid.rows)):
        for column, entry in enumerate(row):
            widths[column] = max([widths.get(column, 6), *map(text_width, lines_of(entry))])
    return [min(width + 3, _WIDEST) for width in widths.values()]


def _like(text: str) -> str:
    """The number format that shows a value as this text does."""
    if "e" in text:
        return "0.00E+00"
    decimals = re.sub(r"\d", "0", found[0]) if (found := re.search(r"\.\d+", text)) else ""
    return ("#,##0" if "," in text else "0") + decimals + "%" * text.endswith("%")
