"""Labels that the table spells out in another shape: as one-hot columns, or among the answers that a cell lists."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from mixtab.data.frames import by_row, cite, distinct_cells, fold, trim
from mixtab.data.labels import as_level, blank_values, commonest, flag_levels, read_codes
from mixtab.errors import DataError
from mixtab.families import Answer, Family, OneHot

NO_YES = ("no", "yes")


def split_answers(text: str, separator: str) -> list[str]:
    return [answer for part in text.split(separator) if (answer := trim(part))]


def count_answers(series: pd.Series, separator: str) -> Counter[str]:
    """How many cells list each answer, under its commonest spelling."""
    spellings: dict[str, Counter] = defaultdict(Counter)
    for cell, count in series.value_counts().items():
        for answer in set(split_answers(str(as_level(cell)), separator)):
            spellings[fold(answer)][answer] += count
    return Counter({str(commonest(counts)): counts.total() for counts in spellings.values()})


def derive(families: Mapping[str, Family], found: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
    """The labels of each entry of a derived family, if the table's columns for it were found."""
    derived, lists = {}, {}
    for name, family in families.items():
        if not family.is_derived or not all(column in found for column in family.table_columns(name)):
            continue
        columns = [found[column] for column in family.table_columns(name)]
        missing = family.options.get("missing", ())
        if isinstance(family, OneHot):
            codes, levels = _read_one_hot([blank_values(column, missing) for column in columns], family), family.labels
        else:
            key = (columns[0].name, family.options.get("separator", ";"), missing, family.options.get("blank"))
            if key not in lists:
                lists[key] = _read_lists(columns[0], *key[1:])
            positions, cells = lists[key]
            answer = fold(family.options["answer"])
            codes, levels = np.array([-1 if cell is None else answer in cell for cell in cells])[positions], NO_YES
        labels = pd.Categorical.from_codes(codes.astype(int), levels, ordered=True)
        derived[name] = pd.Series(labels, columns[0].index, name=name)
    return derived


def _read_lists(series: pd.Series, separator: str, missing: tuple, blank: str | None) -> tuple[np.ndarray, list]:
    """Each row's position among the distinct cells, and their sets of answers; None is a missing cell."""
    positions, values = distinct_cells(series)
    no_answer = {fold(str(value)) for value in missing}
    cells = [set(map(fold, split_answers(str(as_level(value)), separator))) for value in values] + [set()]
    return positions, [None if (cell <= no_answer if cell else blank != "no") else cell for cell in cells]


def _read_one_hot(columns: list[pd.Series], family: OneHot) -> np.ndarray:
    has_rest = "rest" in family.options
    codes, any_missing = np.full(len(columns[0]), -1), np.zeros(len(columns[0]), bool)
    for code, column in enumerate(columns, start=has_rest):
        positions, values = distinct_cells(column)
        flags = by_row(read_codes(pd.Series(values), flag_levels(values), unknown="missing"), positions, np.nan)
        blank = by_row([not trim(str(value)) for value in values], positions, True)
        if (stray := np.isnan(flags) & ~blank).any():
            raise DataError(f"Column {column.name!r} has {cite(column, stray)}, but one_hot takes 0 and 1. Correct it.")
        if (twice := (flags == 1) & (codes >= 0)).any():
            raise DataError(
                f"Column {column.name!r} has {cite(column, twice)}, and so has "
                f"{columns[codes[twice][0] - has_rest].name!r}, but one_hot takes one 1 in a row. Correct it, or "
                "declare each column 'bernoulli'."
            )
        codes[flags == 1], any_missing = code, any_missing | blank
    return np.where((codes < 0) & ~any_missing & has_rest, 0, codes)


def spell_out(families: Mapping[str, Family], columns: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
    """The columns with each derived one in the table's own shape again."""
    spelt: dict[str, pd.Series] = {}
    for name, series in columns.items():
        family = families.get(name)
        if isinstance(family, OneHot):
            names = family.table_columns(name)
            for column, label in zip(names, family.labels[-len(names) :], strict=True):
                spelt[column] = (series == label).astype(int).mask(series.isna())
        elif isinstance(family, Answer):
            column, separator = family.options["column"], family.options.get("separator", ";")
            own = series.astype(object).map({"no": "", "yes": family.options["answer"]}).astype("str")
            before = spelt.get(column, own.where(own.isna(), ""))
            spelt[column] = (before + separator + own).str.removeprefix(separator).str.removesuffix(separator)
        else:
            spelt[name] = series
    for family in families.values():  # where a blank is a missing cell, a row with no answer needs a word
        if isinstance(family, Answer) and family.options.get("blank") != "no" and family.options["column"] in spelt:
            spelt[family.options["column"]] = spelt[family.options["column"]].replace("", "(none)")
    return spelt
