"""Mends for what the checks flag. Each is fitted first, and kept only if its misfit falls."""

from dataclasses import dataclass

import pandas as pd

from mixtab.checks import Checks, worst_first
from mixtab.families import Family
from mixtab.mending.parents import Link
from mixtab.mending.rounds import Round, Standard
from mixtab.mending.trial import Trial
from mixtab.posterior.posterior import Posterior

# It takes a clear mend to begin, and then all that help are made. So none is left at the border of the first standard,
# where chance would let it through when the mended schema is fitted and checked in its turn.
_TO_BEGIN = Standard(margin=3.0, remainder=0.7)
_TO_GO_ON = Standard(margin=1.0, remainder=0.9)
_CLEARED = "the other mends clear it"


@dataclass(frozen=True, eq=False)
class Advice:
    checks: Checks  # with their suggestions
    mended: Trial | None = None  # the model with those, if there are any

    def all_mends(self, posterior: Posterior) -> dict[str, Family]:
        """The suggested mends, and those that the mended model calls for in its turn, until it calls for none."""
        if not (trial := self.mended):
            return {}
        beyond_help: set[str] = set()
        while (further := Round(trial, trial.checks, _TO_GO_ON, beyond_help).run().trial) is not trial:
            trial = further
        declared = posterior.model.columns
        return {name: family for name, family in trial.families.items() if family != declared[name].family}


def advise(posterior: Posterior, checks: Checks) -> Advice:
    if checks.flagged_columns.empty and checks.flagged_pairs.empty:
        return Advice(checks)
    start = Trial.of(posterior)
    tried = Round(start, checks, _TO_BEGIN).run()
    if tried.trial is start:
        return Advice(checks.suggesting({}, {}))
    if tried.covariate_tests is not None:
        pairs = pd.concat([tried.covariate_tests, checks.pairs]).drop_duplicates(["first", "second"])
        checks = Checks(checks.columns, worst_first(pairs))
    by_column = {name: tried.families[entry].name for name, entry in start.owners.items() if entry in tried.families}
    by_pair = dict.fromkeys(checks.pair_misfits().keys() - tried.checks.pair_misfits().keys(), _CLEARED)
    by_pair |= {pair: _as_option(link) for pair, link in tried.links.items()}
    return Advice(checks.suggesting(by_column, by_pair), tried.trial)


def _as_option(link: Link) -> str:
    return f"{link.child}: given={[link.parent]}" + ", slopes='each'" * (link.slopes == "each")
