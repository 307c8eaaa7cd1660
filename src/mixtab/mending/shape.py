"""Whether other families would make up for clusters."""

from collections.abc import Iterable

from mixtab.mending.families import better_families, in_place_of
from mixtab.mending.trial import Trial
from mixtab.posterior.posterior import Posterior

_AS_GOOD = 3.0  # log units


def families_instead_of_clusters(fewer: Posterior, more: Posterior, columns: Iterable[str]) -> dict[str, str]:
    """Families for some of these columns with which the fewer clusters fit as well as the more; empty if none do."""
    trial = Trial.of(fewer)
    better = better_families(trial, dict.fromkeys(trial.owners[name] for name in columns), _AS_GOOD)
    # A family of labels fits any shape, real clusters included.
    numeric = {name: [family for family in families if family.kind != "label"] for name, families in better.items()}
    changes = {name: families[0] for name, families in numeric.items() if families}
    if not changes:
        return {}
    # The new families may help the larger model as much, and its clusters are then no substitute for them.
    rival = Trial.of(more)
    rivals = [
        rival,
        rival.changed({n: in_place_of(rival.families[n], f.bare()) for n, f in changes.items()}, rival, False),
    ]
    if trial.changed(changes, trial, search=False).score > max(each.score for each in rivals) - _AS_GOOD:
        return {name: family.name for name, family in changes.items()}
    return {}
