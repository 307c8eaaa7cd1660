"""One round of mending. Wrong families and direct effects can take over the clusters, so they come before other pairs.

Whatever is kept raises the score of the whole model, so rounds cannot go in circles.
"""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd

from mixtab.checks import Checks
from mixtab.errors import DataError, SchemaError
from mixtab.families import Family
from mixtab.mending.changes import Changes
from mixtab.mending.families import better_families
from mixtab.mending.parents import Link, Pair, direct_effects_on_all, useful_links, with_links
from mixtab.mending.trial import Trial
from mixtab.posterior.membership import disagreement

_ATTEMPTS = 2  # at a flag, each with another mend
_MOVED = 0.2  # of the rows, to another cluster


@dataclass(frozen=True)
class Standard:
    """What a mend must do."""

    margin: float  # log units gained, beyond the price of its parameters
    remainder: float  # the most that may be left of its misfit


@dataclass(eq=False)
class Round:
    """`trial` and `checks` start as those of the model to mend, and end as those of the mended one."""

    trial: Trial
    checks: Checks
    standard: Standard
    beyond_help: set[str] = field(default_factory=set)  # columns whose other families were fitted in vain
    families: dict[str, Family] = field(default_factory=dict)
    links: dict[Pair, Link] = field(default_factory=dict)
    # If covariates had bent the clusters: their tests, within clusters that they have not bent.
    covariate_tests: pd.DataFrame | None = None

    def run(self) -> "Round":
        for stage in (self._change_families, self._link_covariates, self._link_pairs):
            with suppress(DataError, SchemaError):  # the model would grow beyond a limit, or rule out some row
                stage()
        return self

    def _change_families(self) -> None:
        owners, tests = self.trial.owners, self.checks.columns.set_index(["column", "statistic", "scope"])

        def misfits(checks: Checks) -> dict[str, float]:
            """The worst of the statistics that are flagged, or were."""
            now = checks.columns.set_index(tests.index.names)
            worst = now.loc[now["flagged"] | now.index.isin(tests.index[tests["flagged"]]), "misfit"]
            return worst.groupby(lambda test: owners[test[0]], sort=False).max().to_dict()

        trial, margin = self.trial, self.standard.margin
        flagged = [name for name in misfits(self.checks) if name not in self.beyond_help]
        if not (rivals := better_families(trial, flagged, margin)):
            return
        start = trial.changed({name: families[0] for name, families in rivals.items()}, trial, search=True)
        if disagreement(trial.membership, start.membership, trial.table.weights) > _MOVED:
            # Within clusters that one wrong family had taken over, the other columns' right ones look wrong.
            rivals = better_families(replace(trial, membership=start.membership), flagged, margin)
        self.families = self._keep_helpful(rivals, dict, misfits, start, self.checks, search=False)
        self.beyond_help |= rivals.keys() - self.families.keys()

    def _link_covariates(self) -> None:
        """Clusters bend to imitate a covariate's direct effects, and the flags then fall on the other columns.

        They do not bend in a model that gives every column a direct effect, so look within its clusters.
        """
        everywhere = direct_effects_on_all(self.trial)
        if not everywhere or self.trial.model.k == 1 or self.checks.flagged_pairs.empty:
            return
        straight = self.trial.held_at(self.trial.changed(everywhere, self.trial, search=True).membership)
        tests = straight.checks.pairs
        tests = tests[tests["second"].isin([covariate.name for covariate in self.trial.model.covariates])]
        if self._link(list(Checks(self.checks.columns, tests).pair_misfits()), straight, straight.checks):
            self.covariate_tests = tests

    def _link_pairs(self) -> None:
        self._link(list(self.checks.pair_misfits()), self.trial, self.checks)

    def _link(self, pairs: list[Pair], start: Trial, checks: Checks) -> bool:
        def as_changes(links: Mapping[Pair, Link]) -> Changes:
            return with_links(start.families, list(links.values()))

        misfits = partial(Checks.pair_misfits, only_flagged=False)
        options = {pair: [link] for pair, link in useful_links(start, pairs, self.standard.margin).items()}
        self.links |= (kept := self._keep_helpful(options, as_changes, misfits, start, checks, search=True))
        return bool(kept)

    def _keep_helpful[K: Hashable, M](
        self,
        options: dict[K, list[M]],
        as_changes: Callable[[dict[K, M]], Changes],
        misfits: Callable[[Checks], dict[K, float]],
        start: Trial,
        checks: Checks,
        search: bool,
    ) -> dict[K, M]:
        """Fit the first option for every flag together. One whose misfit does not fall gives way to the next."""
        before, untested = misfits(checks), set(options)
        for attempt in range(1, _ATTEMPTS + 2):
            if not (mends := {flag: own[0] for flag, own in options.items() if own}):
                return {}
            start = self.trial.changed(as_changes(mends), start, search and attempt == 1)
            after = misfits(start.checks) if untested else {}
            failed = {flag for flag in untested if after.get(flag, 0) > self.standard.remainder * before[flag]}
            if not failed:
                break
            options = options | {flag: options[flag][1:] if attempt < _ATTEMPTS else [] for flag in failed}
            untested = {flag for flag in failed if options[flag]}
        if start.score <= self.trial.score + self.standard.margin:
            return {}
        self.trial, self.checks = start, start.checks
        return mends
