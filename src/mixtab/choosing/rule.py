"""Chooses the number of clusters. docs/choosing-k.md gives the reasons for each step.

1. Where the model passes its checks, the criterion decides.
2. Otherwise clusters compete with dependence: K must beat every smaller one when both may relate the columns.
3. If that goes on rewarding more clusters, they are mending misfit, and K is where the gains fall off.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Literal, cast

import numpy as np
import pandas as pd

from mixtab.checks import Checks
from mixtab.choosing.clusters import PREDICTIVE, paired_differences
from mixtab.choosing.dependence import Description, Descriptions
from mixtab.posterior.criteria import Pointwise
from mixtab.posterior.posterior import Posterior

_STANDARD_ERRORS = 2
_FALLS_OFF = 0.25  # a step that gains less than this share of all the gain before it
_BLURRED, _SHARP = 0.7, 0.9  # in relative entropy
_SAME_GROUPS = 0.6  # in adjusted Rand index
_FEW_OUTLIERS = 0.1  # of the rows
_SCATTERED = 0.5  # log units a column less dense than the other rows, or 1.6 times as wide

type Basis = Literal["only", "criterion", "dependence", "diminishing", "one group", "shape"]
type Doubt = Literal["", "largest", "smallest", "gap", "dependence", "shape", "outliers", "misfit", "continuum"]


@dataclass(frozen=True)
class Choice:
    k: int
    settled: bool
    rule: str  # as a clause
    predictive_k: int | None = None
    continuum: bool = False


@dataclass(frozen=True)
class Verdict:
    """A choice before it is put into words."""

    k: int
    basis: Basis
    doubt: Doubt
    predictive_k: int
    passed_over: tuple[int, ...]  # those with redundant clusters, or more parameters than the table can determine
    segments: int = 0  # for one group whose columns vary together: how many segments are useful
    families: Mapping[str, str] = field(default_factory=dict)  # with which fewer clusters would do


def predictive_k(table: pd.DataFrame, posteriors: Mapping[int, Posterior], criterion: str) -> int:
    """WAIC hardly penalises a redundant cluster, so its maximum has too many; take the smallest K that is as good."""
    usable = _usable(table, posteriors)
    if criterion not in PREDICTIVE:
        return int(table.loc[usable, criterion].idxmin())
    differences = paired_differences({k: posteriors[k] for k in usable}, criterion, robust=True)
    return int((-differences["elpd_diff"] <= _STANDARD_ERRORS * differences["dse"]).idxmax())


def _usable(table: pd.DataFrame, posteriors: Mapping[int, Posterior]) -> list[int]:
    usable = [k for k in posteriors if not table.loc[k, "spare_clusters"] and table.loc[k, "identified"]]
    return usable or [min(posteriors)]


class Judge:
    """Asks `describe`, `check` and `reshape` only about the numbers of clusters that matter."""

    def __init__(
        self,
        table: pd.DataFrame,
        posteriors: Mapping[int, Posterior],
        criterion: str,
        describe: Callable[[int], Descriptions],
        check: Callable[[int], Checks],
        reshape: Callable[[Posterior, Posterior, Iterable[str]], Mapping[str, str]],
    ) -> None:
        self._table, self._posteriors, self._criterion = table, posteriors, criterion
        self._describe, self.check = cache(describe), cache(check)
        self._reshape = reshape
        self._usable = _usable(table, posteriors)
        self._fewest = max(len(next(iter(posteriors.values())).model.encoding.known_clusters), 1)

    def verdict(self, *, by_criterion: bool, finds_dependence: bool) -> Verdict:
        """With `by_criterion`, the user's criterion decides K, and only the doubts are ours."""
        predictive, segments = predictive_k(self._table, self._posteriors, self._criterion), 0
        passed_over = tuple(k for k in self._posteriors if k not in self._usable)
        if len(self._posteriors) == 1:
            return Verdict(predictive, "only", "", predictive, passed_over)
        # A model that found its own dependence passes the checks too easily to be trusted for that.
        as_declared = not (finds_dependence and self._describe(predictive).dependent.structure)
        fits = as_declared and self._passes(predictive)
        if fits and finds_dependence:  # on a small table, enough clusters leave no dependence to find
            fits = predictive <= self._against_dependence()[0] + 1
        k, basis, doubt = predictive, cast(Basis, "criterion"), cast(Doubt, "")
        if fits or by_criterion:
            doubt = self._other_explanation(predictive) or ("" if fits else "misfit")
        # With enough clusters any model passes, so the end of the range proves nothing if something else explains it.
        if not by_criterion and (not fits or (doubt and predictive == max(self._posteriors))):
            k, basis, doubt = self._against_dependence()
        fewer, families = self._other_families(k)
        if families:
            doubt = "shape"
            if not by_criterion and (basis != "criterion" or k == max(self._posteriors)):
                k, basis = fewer, "shape"
        elif basis == "one group" and k == 1 and self._describe(1).dependent.structure:
            doubt, segments = "continuum", max(self._falls_off("independent"), 2)
        elif basis != "one group":
            edge = self._at_the_edge(k)
            doubt = edge if edge == "gap" else doubt or edge
        return Verdict(k, basis, doubt, predictive, passed_over, segments, families)

    def _passes(self, k: int) -> bool:
        return self.check(k).flagged_columns.empty and self.check(k).flagged_pairs.empty

    def _at_the_edge(self, k: int) -> Doubt:
        if k == max(self._posteriors):
            return "largest"
        if k + 1 not in self._posteriors or (k > min(self._posteriors) and k - 1 not in self._posteriors):
            return "gap"
        return "smallest" if self._fewest < k == min(self._posteriors) and self._loses_to_fewer(k) else ""

    def _other_explanation(self, k: int) -> Doubt:
        """Whether the last cluster may only stand in for outliers, or for dependence."""
        if k == self._fewest:
            return ""
        return "outliers" if _holds_outliers(self._posteriors[k]) else "dependence" if self._loses_to_fewer(k) else ""

    def _other_families(self, k: int) -> tuple[int, Mapping[str, str]]:
        """Missing clusters show as dependence between columns. With none left, more may only mend columns' shapes."""
        fewer = next((other for other in self._usable if other < k and self.check(other).flagged_pairs.empty), None)
        if fewer is None or (flagged := self.check(fewer).flagged_columns).empty:
            return k, {}
        return fewer, self._reshape(self._posteriors[fewer], self._posteriors[k], flagged["column"])

    def _loses_to_fewer(self, k: int) -> bool:
        fewer = self._describe(k - 1).dependent
        is_rival = bool(fewer.structure) or k - 1 not in self._posteriors
        return is_rival and not _within_one_error(self._describe(k).dependent.score, fewer.score)

    @property
    def _compared(self) -> list[int]:
        """Gains are counted from the fewest clusters possible, whether or not those were asked for."""
        return sorted({self._fewest, *self._usable})

    def _against_dependence(self) -> tuple[int, Basis, Doubt]:
        scores = {k: self._describe(k).dependent.score for k in self._compared if self._may_be_groups(k)}
        falls_off = self._falls_off("dependent")
        scores = {k: score for k, score in scores.items() if k <= falls_off or not self._slice_a_group(k, falls_off)}
        top = max(scores.values(), key=lambda score: score.total)
        best = next(k for k, score in scores.items() if _within_one_error(score, top))
        # A winner may lie one beyond where the gains fall off if the next K loses, and one more if it fits well.
        beyond = best - falls_off - (best < max(self._posteriors))
        basis: Basis
        if best == 1 and not self._has_two_groups():
            k, basis = 1, "one group"
        elif best > 1 and (beyond < 1 or (beyond == 1 and best in self._posteriors and self._passes(best))):
            k, basis = best, "dependence"
        else:
            names = ("independent", "shared", "free") if best > 1 else ("independent",)
            k, basis = max(int(np.median([self._falls_off(name) for name in names])), 2), "diminishing"
        k = min(self._usable, key=lambda other: (abs(other - k), other))
        found = self._describe(k)
        if k > 1 and (basis == "one group" or found.agreement < _SAME_GROUPS or not self._may_be_groups(k)):
            return k, basis, "continuum"
        if basis == "diminishing":
            return k, basis, "dependence" if best == 1 else "misfit"
        return k, basis, "outliers" if k > self._fewest and _holds_outliers(self._posteriors[k]) else ""

    def _may_be_groups(self, k: int) -> bool:
        """Clusters that patch a bent or skewed cloud overlap heavily. Real ones may too, but then they fit well."""
        found = self._describe(k).dependent
        if self._slice_one_trait(k):
            return False
        if k == self._fewest or found.entropy >= _BLURRED or not found.n_links:
            return True
        return 2 * found.n_links <= self._describe(self._fewest).dependent.n_links and self._passes(k)

    def _slice_one_trait(self, k: int) -> bool:
        """If the best description of all is slices of one trait, any other clusters are only thicker slices."""
        if k == 1 or self._fewest > 1 or not self._describe(1).dependent.structure:
            return False
        best = max((self._describe(other).dependent for other in self._compared), key=lambda each: each.score.total)
        return any(each.entropy < _SHARP and each.are_slices for each in (best, self._describe(k).dependent))

    def _slice_a_group(self, k: int, fewer: int) -> bool:
        """Whether going from `fewer` clusters to `k` may only have traded regressions for slices."""
        before, found = self._describe(fewer).dependent, self._describe(k).dependent
        return fewer > 1 and 0 < found.n_links < before.n_links and found.has_slices

    def _has_two_groups(self) -> bool:
        """Among labels, regressions can imitate any groups. Real ones stay sharp and the same beside them."""
        if 2 not in self._compared or self._slice_one_trait(2):
            return False
        two = self._describe(2)
        is_sharp = two.dependent.entropy >= _BLURRED and two.dependent.agreement(two.independent) >= _SAME_GROUPS
        return is_sharp and bool(two.dependent.structure)

    def _falls_off(self, description: str) -> int:
        """The first K after which a further cluster gains little, under one of the descriptions."""
        found: dict[int, Description] = {k: getattr(self._describe(k), description) for k in self._compared}
        gains = {k: each.score.total - found[self._fewest].score.total for k, each in found.items()}
        steps = pairwise(gains)
        return next(
            (k for k, more in steps if gains[more] - gains[k] <= _FALLS_OFF * gains[k] * (more - k)), max(gains)
        )


def _within_one_error(score: Pointwise, top: Pointwise) -> bool:
    difference, error = score.difference(top)
    return -difference <= error


def _holds_outliers(posterior: Posterior) -> bool:
    """Whether some small cluster is only a wide background, for rows that lie far from everything."""
    table = posterior.data.table.sample(5_000, np.random.default_rng(0))
    weighted = posterior.membership_of(table) * table.weights[:, None]
    shares = weighted.sum(0) / weighted.sum()
    if shares.min() > _FEW_OUTLIERS:
        return False
    density = posterior.log_density_of(table) @ weighted / np.maximum(weighted.sum(0), 1e-9) - np.log(shares + 1e-9)
    rows_each = len(table) / len(table.first_rows)
    scattered = shares @ density - density > _SCATTERED * len(table.values) * rows_each
    return bool((scattered & (shares <= _FEW_OUTLIERS)).any())
