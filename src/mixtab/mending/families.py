"""Other families for columns that are flagged."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from mixtab.data.columns import Column
from mixtab.errors import SchemaError
from mixtab.families import (
    Categorical,
    DirichletMultinomial,
    DiscreteWeibull,
    Family,
    Multinomial,
    NegativeBinomial,
    Poisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from mixtab.families.advice import candidates
from mixtab.families.base import SLOPE
from mixtab.mending.one_column import ColumnScores
from mixtab.mending.trial import Trial

_COUNTS = (Poisson(), NegativeBinomial(), DiscreteWeibull())
_ZERO_INFLATED = (ZeroInflatedPoisson(), ZeroInflatedNegativeBinomial())
_MANY_VALUES = 30
_AS_GOOD = 2.0  # log units, within which the plainer family comes first


def better_families(trial: Trial, names: Iterable[str], margin: float) -> dict[str, list[Family]]:
    """For each of these entries, the families that beat its own by the margin, best first."""
    scores, found = ColumnScores(trial), {}
    encoding, copies = trial.model.encoding, trial.table.weights.astype(int)
    sampled, every = encoding.cells(trial.table), encoding.cells(encoding.with_wild(trial.whole))
    for name in names:
        column = trial.model.columns[name].column
        children = [child for child, family in trial.families.items() if name in family.given]
        # The sample shows the column's shape, but a family must hold its every value.
        first = column.modelled[0].name
        rivals = _rivals(column, np.append(sampled[first].repeat(copies), np.setdiff1d(every[first], sampled[first])))
        if trial.has_unseen_rows:
            rivals = [rival for rival in rivals if rival.support in (column.family.support, "real")]
        own = [scores.score(name, {name: rival}) - scores.score(name, {}) for rival in rivals]
        gains = {
            rival: gain + sum(scores.score(child, {name: rival}) - scores.score(child, {}) for child in children)
            for rival, gain in zip(rivals, own, strict=True)
            if gain > margin
        }
        nearly_best = max(gains.values(), default=0) - _AS_GOOD
        if better := [rival for rival, gain in gains.items() if gain > margin]:
            found[name] = sorted(better, key=lambda rival: -min(gains[rival], nearly_best))
    return found


def _rivals(column: Column, values: np.ndarray) -> list[Family]:
    family, values = column.family, values[~np.isnan(values)]
    rivals: list[Family] = []
    if column.levels:
        rivals = [Categorical()] if family.is_ordered else []
    elif isinstance(family, Multinomial):
        rivals = [DirichletMultinomial(columns=family.options["columns"])]
    elif len(column.modelled) == 1 and not any(isinstance(source, str) for source in family.sources(column.name)[1:]):
        rivals = _for_numbers(family, values)
    found = []
    for rival in rivals:
        with suppress(SchemaError):  # it cannot take one of the options
            found += [in_place_of(family, rival)] if rival.name != family.name else []
    return found


def _for_numbers(family: Family, values: np.ndarray) -> list[Family]:
    has_many = len(np.unique(values)) > _MANY_VALUES
    rivals = candidates(values, censored=family.options.get("censored", ()))
    if family.kind == "count":  # a density would put a small count below zero
        counts = _COUNTS + _ZERO_INFLATED * bool(values.min() == 0)
        return [*counts, *(r for r in rivals if r.kind == "label" or (r.kind == "continuous" and has_many))]
    # A family of counts would refuse a measurement's next fraction, and the largest value is no number of trials.
    return [rival for rival in rivals if not (rival.kind == "count" and (has_many or rival.n_given))]


def in_place_of(old: Family, new: Family) -> Family:
    """The new family, with whatever of the old one's settings still means the same."""
    options = {k: v for k, v in old.options.items() if k not in old.option_names or k in new.option_names}
    if isinstance(shared := options.get("shared"), tuple):
        options["shared"] = [name for name in shared if name in new.parameter_names]
    prior = {SLOPE: old.priors.get(SLOPE)} if old.given and old.support == new.support else {}
    return type(new)(**(new.options | options | prior))
