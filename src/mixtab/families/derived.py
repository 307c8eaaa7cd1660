"""Families for labels that the table spells out in another shape. `data/derived.py` reads and writes those shapes."""

from collections.abc import Iterable
from typing import Any

from mixtab.errors import SchemaError
from mixtab.families.base import Family
from mixtab.families.blocks import common_stem, distinct_columns
from mixtab.families.labels import Bernoulli, Categorical


class OneHot(Categorical):
    """One label, given as a column of 0 and 1 for each level.

    Parameters
    ----------
    columns
        The table's columns. The levels are their names, less the start that they share.
    rest
        The level of the rows that have no 1, if the first level has no column. Otherwise such rows are missing.

    Examples
    --------
    >>> OneHot(["region_north", "region_south"], rest="east").labels
    ('east', 'north', 'south')
    """

    option_names = ("columns", "rest")
    is_derived = True

    def __init__(self, columns: Iterable[str] | None = None, **settings: Any) -> None:
        Family.__init__(self, columns=columns, **settings)
        distinct_columns(self)
        if len(set(self.labels)) < len(self.labels):
            raise SchemaError(f"one_hot: rest={self.labels[0]!r} has a column already; give that level another name.")

    def table_columns(self, name: str) -> tuple[str, ...]:
        return distinct_columns(self)

    @property
    def labels(self) -> tuple[str, ...]:
        names = distinct_columns(self)
        own = (name[len(common_stem(names)) :].lstrip("_.:=-[ ").rstrip("]") or name for name in names)
        return (*([str(self.options["rest"])] if "rest" in self.options else []), *own)


class Answer(Bernoulli):
    """Whether a cell that lists several answers has this one. `Answers` declares them all at once.

    Parameters
    ----------
    column : str
        The column of lists.
    answer : str
        The answer to look for.
    separator, blank : str, optional
        As for `Answers`.

    Examples
    --------
    >>> schema = mt.Schema({"by bus": mt.Answer("travel", "bus")})
    """

    option_names = ("column", "answer", "separator", "blank")
    is_derived = True

    def __init__(self, column: str | None = None, answer: str | None = None, **settings: Any) -> None:
        Family.__init__(self, column=column, answer=answer, **settings)
        if not (isinstance(column, str) and isinstance(answer, str)):
            raise SchemaError("answer needs two texts, as in mt.Answer(column='travel', answer='bus').")
        _check_list_options(self)

    def table_columns(self, name: str) -> tuple[str, ...]:
        return (self.options["column"],)


class Answers(Family):
    """Several answers in a cell, such as "bus;tram". The schema gets a yes-or-no entry for each, such as "travel: bus".

    Parameters
    ----------
    levels
        The answers to use; by default, all that the column has.
    separator
        What stands between answers; ";" by default.
    blank
        "missing", the default, or "no" if a blank cell means none of the answers.

    Examples
    --------
    >>> list(Answers(["bus", "tram"]).one_by_one("travel", ["bus", "tram"]))
    ['travel: bus', 'travel: tram']
    """

    support = "label"
    parameter_names = ("p",)
    option_names = ("levels", "separator", "blank")

    def __init__(self, levels: Iterable[str] | None = None, **settings: Any) -> None:
        super().__init__(levels=levels, **settings)
        if not isinstance(self.options.get("levels", ()), tuple):
            raise SchemaError(f"answers: levels={levels!r} must be a list of texts.")
        _check_list_options(self)

    def one_by_one(self, column: str, answers: Iterable[object]) -> dict[str, Answer]:
        settings = {key: value for key, value in self.options.items() if key != "levels"} | self.priors
        return {f"{column}: {answer}": Answer(column, str(answer), **settings) for answer in answers}


def _check_list_options(family: Family) -> None:
    if not (isinstance(separator := family.options.get("separator", ";"), str) and separator):
        raise SchemaError(f"{family.name}: separator={separator!r} must be a text such as ';'.")
    if (blank := family.options.get("blank", "missing")) not in ("missing", "no"):
        raise SchemaError(f"{family.name}: blank={blank!r} must be 'missing' or 'no'.")
