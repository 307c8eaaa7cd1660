"""What the results of the analyses have in common."""

import pandas as pd

from mixtab.display.blocks import Block, TextTable, as_html, as_text
from mixtab.display.wording import figure, short


class Displayed:
    """A result that prints, and shows in a notebook, as its `blocks`."""

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {figure(p_value, '.3f')}"


def text_table(frame: pd.DataFrame, forms: dict[str, str]) -> TextTable:
    """The columns in `forms` are numbers, written in those formats."""
    rows = [
        [figure(value, forms[name]) if name in forms else short(value) for name, value in row.items()]
        for row in frame.to_dict("records")
    ]
    return TextTable(list(frame.columns), rows, [j for j, name in enumerate(frame.columns) if name in forms])
