"""The words that R, pandas, databases and spreadsheets write into a file for a missing label."""

import re
import warnings
from collections.abc import Mapping, Sequence

import pandas as pd

from mixtab.data.frames import fold, locate_columns

# Fewer than the markers among numbers, and exact in case: "none", "?" and "Na" can be real answers.
_WORDS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
_CODE = r"(?!YES$|NO$|TRUE$|FALSE$)[A-Z]{2,5}"
_NON_ANSWER = re.compile(
    r"(i )?(do ?n[o']?t|do not|did ?n[o']?t|did not) (know|answer|respond|remember|recall|wish to (say|answer))"
    r"|dk|na|n\.a\.?|nap|iap|refus(ed|al|e)( to (say|answer))?|declined?( to (say|answer|state))?"
    r"|(i )?(prefer|would rather|rather) not( to)? (say|answer|disclose|respond)|no (answer|response|opinion|reply)"
    r"|not (sure|known|stated|asked|answered|ascertained|reported|applicable|available)|unsure|unknown|missing"
    r"|(ca ?n[o']?t|cannot) (say|choose|tell)|(does|did) ?n[o']?t apply|inapplicable|(legitimate |valid )?skip(ped)?"
    r"|wei(ss|ß) nicht|keine angabe|ne sait pas|no sabe|no contesta"
)


def is_non_answer(label: object) -> bool:
    """Whether a label, such as "Don't know" or "8. Refused", says that no answer was given."""
    text = re.sub(r"^\W*\d+\W+|[()\[\]]", "", fold(str(label)).replace("’", "'")).replace("n/a", "na")
    return all(_NON_ANSWER.fullmatch(part.strip(" .")) for part in re.split(r"[/,;]| or ", text))


def blank_missing_words(table: pd.DataFrame, levels: Mapping[str, Sequence]) -> pd.DataFrame:
    """The table with those words missing in the columns that `levels` names, except where they are levels.

    Where a column's levels are not known, and given as empty, a warning says how its words were read.
    """
    table = table.copy(deep=False)
    blanked: dict[str, set[str]] = {}
    for wanted, column in locate_columns(table, levels, allow_absent=True).items():
        if not pd.api.types.is_string_dtype(column.dtype):
            continue
        name, declared = str(column.name), levels[wanted]
        cells = pd.Series([cell for cell in column.unique() if isinstance(cell, str)], dtype=object)
        words = set(cells[cells.isin(_WORDS)]) - set(declared)
        if "NA" in words and not declared and _are_codes(cells[~cells.isin(_WORDS)]):
            words.remove("NA")
            warnings.warn(
                f"'NA' in column {name!r} was read as a level, like the codes beside it. If it means missing, "
                "empty those cells.",
                stacklevel=3,
            )
        if words:
            table[name] = column.mask(column.isin(words))
            if not declared:
                blanked[name] = words
    if blanked:
        warnings.warn(
            f"{' and '.join(map(repr, sorted(set().union(*blanked.values()))))} was read as missing in "
            f"{', '.join(map(repr, blanked))}. To keep it as a level, list it under levels in a --schema file, or "
            "in mt.read(path, levels={column: [...]}).",
            stacklevel=3,
        )
    return table


def _are_codes(cells: pd.Series) -> bool:
    """Among regions such as EU and APAC, or countries, NA is likely one of them."""
    return 2 * cells.str.fullmatch(_CODE).sum() >= max(len(cells), 1)
