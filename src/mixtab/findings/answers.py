"""Cells that list several answers, such as "bus;tram". Each answer becomes a column."""

from collections import Counter

import numpy as np
import pandas as pd

from mixtab.data.derived import NO_YES, count_answers, derive, split_answers
from mixtab.data.frames import distinct_texts, fold
from mixtab.data.labels import read_codes
from mixtab.data.missing_words import is_non_answer
from mixtab.families import Answer, Answers
from mixtab.findings.typed import TypedColumn

_SEPARATORS = (";", "|", ",", "\n", "+", "/")
_MOST_ANSWERS = 60
_COVERED = 0.9  # of all mentions; the rest may be what people wrote under "Other"
_NONE = {"none", "none of these", "none of the above", "nothing"}


def find(name: str, series: pd.Series) -> list[TypedColumn]:
    texts = list(distinct_texts(series, 2_000))
    separator = next((mark for mark in _SEPARATORS if _separates_answers(texts, mark)), None)
    if separator is None:
        return []
    counts = count_answers(series, separator)
    common = sorted(answer for answer, count in counts.items() if count >= max(3, len(series) / 200))
    if not 2 <= len(common) <= _MOST_ANSWERS or sum(counts[answer] for answer in common) < _COVERED * counts.total():
        return []
    missing = [answer for answer in sorted(counts) if is_non_answer(answer)]
    answers = [answer for answer in common if answer not in missing and fold(answer) not in _NONE]
    # Blanks say "none of these" if there is no other way to say so, and about as many would be expected.
    blank = ~series.isin([text for text in distinct_texts(series) if text.strip()])
    expected = len(series) * np.prod([1 - counts[answer] / len(series) for answer in answers])
    means_none = 0 < blank.sum() <= 3 * expected + 2 and not _NONE & set(map(fold, counts))
    family = Answers(answers, separator=separator, blank="no" if means_none else None, missing=missing or None)
    note = f"one of the answers that {name!r} lists" + ", where a blank is none of them" * bool(means_none)
    families: dict[str, Answer] = family.one_by_one(name, answers)
    derived = derive(families, {name: series})
    columns = [
        TypedColumn(entry, read_codes(derived[entry], NO_YES), NO_YES, family=one, notes=[note])
        for entry, one in families.items()
    ]
    return [column for column in columns if column.n_distinct == 2]


def _separates_answers(texts: list[str], mark: str) -> bool:
    """Answers combine freely. The parts of "Austin, Texas" or of "Yes, often" do not."""
    if not any(mark in text for text in texts):
        return False
    lists = [parts for text in texts if (parts := [fold(part) for part in split_answers(text, mark)])]
    uses = Counter(part for parts in {frozenset(parts) for parts in lists} for part in parts)
    recurring = {part for part, count in uses.items() if count > 1}
    first, later = {parts[0] for parts in lists}, {part for parts in lists for part in parts[1:]}
    repeats_itself = np.mean([len(set(parts)) < len(parts) for parts in lists]) > 0.1  # such as the genotype A/A
    fewest = 3 if mark in "+/" else 2  # these also occur within labels
    combines = len({frozenset(parts) for parts in lists if recurring.issuperset(parts)}) > len(recurring) >= fewest
    return combines and not repeats_itself and 2 * len(first & later & recurring) >= len(recurring)
