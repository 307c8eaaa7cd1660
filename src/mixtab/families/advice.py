"""Which families might suit some values: candidates to choose among, and replacements for one that fits badly."""

import numpy as np

from mixtab.families.base import FAMILIES, Family
from mixtab.families.counts import Binomial
from mixtab.families.supports import SUPPORTS

_FEW_VALUES = 12  # so few that each can be a level
_MOST_TRIALS = 100


def for_labels(n_levels: int, ordered: bool) -> Family:
    return FAMILIES["bernoulli" if n_levels == 2 else "ordinal" if ordered else "categorical"]()


def candidates(values: np.ndarray) -> list[Family]:
    """The families that can hold these numbers, plainest first."""
    distinct, counts = np.unique(values, return_counts=True)
    whole, lowest = bool((distinct == np.round(distinct)).all()), distinct[0]
    few = len(distinct) <= _FEW_VALUES and len(values) >= 5 * len(distinct)
    names: list[str] = []
    if whole and lowest >= 0:
        names += ["poisson", "negative_binomial"]
        names += ["zero_inflated_poisson", "zero_inflated_negative_binomial"] if lowest == 0 else []
    if few:
        names += ["ordinal", "categorical"]
    elif lowest == 0 and not whole and counts[0] > max(1, len(values) / 100):
        names += ["hurdle_gamma", "hurdle_lognormal"]  # exact zeros are a mass, which no density can rival
    else:
        names += ["normal", "student_t"]
        names += ["gamma", "lognormal"] if lowest > 0 else ["hurdle_gamma", "hurdle_lognormal"] if lowest == 0 else []
        names += ["beta"] if lowest > 0 and distinct[-1] < 1 else []
        if lowest == 0 and not whole:  # a stray zero: a hurdle's mass there cannot be compared with a density
            names = [name for name in names if not name.startswith("hurdle")] if _is_symmetric(values) else names[2:]
    found = [FAMILIES[name]() for name in names]
    return found + [Binomial(int(distinct[-1]))] * bool(whole and lowest >= 0 and distinct[-1] <= _MOST_TRIALS)


def _is_symmetric(values: np.ndarray) -> bool:
    return abs(np.mean(((values - values.mean()) / values.std()) ** 3)) < 0.5


def replacement(family: Family, symptom: str, values: np.ndarray) -> str:
    """The name of the family to try when a check finds this symptom."""
    few = len(np.unique(values)) <= _FEW_VALUES
    if few and family.kind == "continuous":
        return "ordinal"
    first = family.alternatives.get(symptom, "")
    wanted = [
        first,
        f"hurdle_{first}",
        family.alternatives.get("", ""),
        "ordinal",
        "normal",
        "student_t",
        "categorical",
    ]
    for name in wanted:
        if name in FAMILIES and name != family.name:
            other = FAMILIES[name]
            if SUPPORTS[other.support].contains(values).all() and (few or other.support != "label"):
                return name
    return ""
