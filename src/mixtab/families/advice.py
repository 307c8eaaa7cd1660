"""Which families might suit some values: candidates to choose among, and replacements for one that fits badly."""

import numpy as np

from mixtab.families.base import FAMILIES, Family
from mixtab.families.counts import Binomial
from mixtab.families.supports import SUPPORTS

_FEW_VALUES = 12  # so few that each can be a level
_MANY_VALUES = 30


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
    hurdles = ["hurdle_gamma", "hurdle_lognormal"]
    if few:
        names += ["ordinal", "categorical"]
    elif lowest == 0 and not whole:
        # Exact zeros are a mass, which no density can be compared with; unless they are just where rounding fell.
        names += hurdles if counts[0] > 2 * counts[1:4].max() or _skew(values) > 0.5 else ["normal", "student_t"]
    else:
        names += ["normal", "student_t"]
        # On few whole numbers a skewed density would let a cluster settle on the smallest of them.
        if lowest >= 0 and (not whole or len(distinct) > _MANY_VALUES):
            names += ["gamma", "lognormal"] if lowest > 0 else hurdles
        names += ["beta"] if lowest > 0 and distinct[-1] < 1 else []
    found = [FAMILIES[name]() for name in names]
    return [*found, Binomial(int(distinct[-1]))] if few and whole and lowest >= 0 and distinct[-1] > 0 else found


def _skew(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))


def replacement(family: Family, symptom: str, values: np.ndarray) -> str:
    """The name of the family to try when a check finds this symptom; empty if none is likely to do better."""
    few = len(np.unique(values)) <= _FEW_VALUES
    if few and family.kind == "continuous":
        return "ordinal"
    for name in (*family.alternatives.get(symptom, ()), *family.alternatives.get("", ())):
        support = SUPPORTS[FAMILIES[name].support]
        if support.contains(values).all() and (few or support.kind != "label" or family.kind == "label"):
            return name
    return ""
