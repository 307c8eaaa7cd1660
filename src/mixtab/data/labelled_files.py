"""Read the files of SPSS, Stata and SAS, which label their values and declare their codes for no answer."""

import warnings
from collections import Counter
from pathlib import Path

import pandas as pd

from mixtab.data.frames import show
from mixtab.data.missing_words import is_non_answer

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_labelled(path: Path) -> pd.DataFrame:
    """The table, with labels for its codes, and its declared missing values missing."""
    import pyreadstat

    table, about = getattr(pyreadstat, READERS[path.suffix.lower()])(path)
    value_labels = about.variable_value_labels
    catalogs = [file for file in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")) if file.exists()]
    if path.suffix.lower() == ".sas7bdat" and catalogs:  # SAS keeps value labels in a file of their own
        formats = pyreadstat.read_sas7bcat(catalogs[0])[1].value_labels
        value_labels = {name: formats[key] for name, key in about.variable_to_label.items() if key in formats}
    for name, column in table.items():
        if column.dtype.kind == "O":
            table[name] = column = column.mask(column == "").infer_objects()
        if labels := value_labels.get(name):
            table[name] = _apply_labels(column, labels, ordered=about.variable_measure.get(name) != "nominal")
    table.attrs["variable_labels"] = {name: label for name, label in about.column_names_to_labels.items() if label}
    return table


def _apply_labels(column: pd.Series, labels: dict, *, ordered: bool) -> pd.Series:
    seen = set(column.dropna().unique())
    non_answers = {code for code, label in labels.items() if is_non_answer(label)}
    if seen <= set(labels) and seen - non_answers:
        answers = {code for code in labels if isinstance(code, str) == (column.dtype.kind == "O")} - non_answers
        # Labels of codes that no row has are most often those of the missing values, which lie outside the answers.
        codes = sorted(seen | {code for code in answers if min(seen - non_answers) < code < max(seen - non_answers)})
        uses = Counter(labels[code] for code in codes)
        names = [labels[c] if labels[c].strip() and uses[labels[c]] == 1 else f"{labels[c]} ({show(c)})" for c in codes]
        is_text = column.dtype.kind == "O"
        return column.astype(pd.CategoricalDtype(codes, ordered and not is_text)).cat.rename_categories(names)
    # Numbers of which only some have a label: the ends of a scale, or codes for no answer.
    if found := sorted(seen & non_answers):
        listed = ", ".join(f"{show(code)} ({labels[code]})" for code in found)
        warnings.warn(f"In column {column.name!r}, {listed} was read as missing.", stacklevel=6)
    return column.mask(column.isin(found))
