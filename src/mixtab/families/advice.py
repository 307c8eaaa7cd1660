"""Which families might suit some values."""

import re
from collections.abc import Sequence

import numpy as np

from mixtab.families.base import FAMILIES, ExponentialFamily, Family
from mixtab.families.counts import Binomial

FEW_VALUES = 12  # so few that each can be a level
_MANY_VALUES = 30
_MANY_COUNTS = 90
_SLIGHT_VARIATION = 0.03  # of the mean: a gamma or a lognormal so narrow is a normal, which no unit of measure changes
# Log units a row by which a family must beat the normal, lognormal and Poisson, which are the quickest to fit and the
# ones whose dependence on other columns is modelled best.
_HANDICAPS = {
    "gamma": 0.005,
    "hurdle_gamma": 0.003,
    "negative_binomial": 0.002,
    "zero_inflated_poisson": 0.002,
    "zero_inflated_negative_binomial": 0.004,
    "categorical": 0.002,
    "beta": 0.01,
    "discrete_weibull": 0.05,
    "student_t": 0.025,
}
_COUNT_NAME = r"n|num|number|count|counts|times|visits|orders|purchases|events|calls|claims|children|kids"
_MEASURE_NAME = (
    r"age|years?|yrs|educ|education|schooling|weight|mass|height|length|width|depth|size|pressure|bp|sbp|dbp|pulse|"
    r"temp|temperature|mm|cm|km|kg|mg|grams?|lbs?|score|percent|pct|income|salary|price"
)


def for_labels(n_levels: int, ordered: bool) -> Family:
    return FAMILIES["bernoulli" if n_levels == 2 else "ordinal" if ordered else "categorical"]()


def handicap(family: Family, n_distinct: int) -> float:
    """A family with no sufficient statistics costs more to fit with each distinct count."""
    is_slow = family.kind == "count" and not isinstance(family, ExponentialFamily) and n_distinct > _MANY_COUNTS
    return _HANDICAPS.get(family.name, 0.0) + 0.02 * is_slow


def has_few_values(counts: np.ndarray) -> bool:
    return len(counts) <= min(FEW_VALUES, counts.sum() / 5)


def candidates(values: np.ndarray, words: Sequence[str] = (), censored: tuple = ()) -> list[Family]:
    """The families that can hold these numbers, plainest first. `words` are those of the column's name."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    lowest, highest = distinct[0], distinct[-1]
    mean = np.average(distinct, weights=counts)
    standard = (distinct - mean) / np.ptp(distinct)
    sd = np.sqrt(np.average(standard**2, weights=counts))
    may_be_skewed = lowest > 0 and sd * np.ptp(distinct) > _SLIGHT_VARIATION * mean
    if censored:
        return [FAMILIES[name](censored=censored) for name in ("normal", "lognormal")[: 1 + may_be_skewed]]
    skew = np.average((standard / sd) ** 3, weights=counts)
    is_count = _may_be_count(distinct, counts, words)
    names = ["poisson"] if is_count else []
    if is_count and (len(distinct) <= _MANY_COUNTS or skew > 0.3):  # overdispersed counts have a long tail
        names += ["negative_binomial"]
        names += ["zero_inflated_poisson", "zero_inflated_negative_binomial"] if lowest == 0 else []
    if has_few_values(counts):
        found = [FAMILIES[name]() for name in (*names, "ordinal", "categorical")]
        return [*found, Binomial(int(highest))] if is_count else found
    names += ["discrete_weibull"] if is_count and len(distinct) <= _MANY_VALUES else []
    hurdles = ["hurdle_lognormal", "hurdle_gamma"]
    is_rounded = counts.sum() >= 1.5 * len(distinct) and distinct[1] <= 1.01 * np.median(np.diff(distinct))
    # Exact zeros are a mass of their own, unless they are just where rounding fell.
    is_mass = lowest == 0 and (counts[0] > 2 * counts[1:4].max() or skew > 0.5)
    if is_mass and not is_rounded and not is_count:  # and no density can be compared with a mass
        return [FAMILIES[name]() for name in hurdles]
    names += ["normal"]
    # On a few small counts a skewed density would let a cluster settle on the smallest of them.
    if not is_count or len(distinct) > _MANY_VALUES:
        names += ["lognormal", "gamma"] if may_be_skewed else hurdles if is_mass else []
    names += ["beta"] if lowest > 0 and 0.5 < highest < 1 else []
    return [FAMILIES[name]() for name in (*names, "student_t")]


def _may_be_count(distinct: np.ndarray, counts: np.ndarray, words: Sequence[str]) -> bool:
    """A count reaches down to about 0 in steps of 1. Grams and years are whole numbers only by rounding."""
    if distinct[0] < 0 or distinct[-1] > 1e9 or (distinct != np.round(distinct)).any():
        return False
    if any(re.fullmatch(_MEASURE_NAME, word) for word in words) or np.gcd.reduce(distinct.astype(int)) > 1:
        return False
    above = distinct > 0
    mean = np.average(distinct[above], weights=counts[above])
    is_narrow = mean > 6 and np.average((distinct[above] - mean) ** 2, weights=counts[above]) < 0.8 * mean
    is_named = any(re.fullmatch(_COUNT_NAME, word) for word in words)
    reaches_down = np.average(distinct[above] <= 3, weights=counts[above]) >= 0.02
    return bool(is_named or (reaches_down and (not is_narrow or len(distinct) <= FEW_VALUES)))
