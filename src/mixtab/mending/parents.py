"""Parents, as in `given=`, for pairs of columns that are flagged."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mixtab.choosing.structure import Terms, find_structure
from mixtab.families import Family
from mixtab.mending.one_column import ColumnScores
from mixtab.mending.trial import Trial

type Pair = tuple[str, str]

_TRIES_PER_COLUMN = 4


class Link(NamedTuple):
    child: str
    parent: str
    slopes: str = "shared"

    def added_to(self, family: Family) -> Family:
        slopes = "each" if self.slopes == "each" else family.options.get("slopes")
        return family.with_options(given=[*family.given, self.parent], slopes=slopes)


def with_links(families: Mapping[str, Family], links: Sequence[Link]) -> dict[str, Family]:
    """The families that the links change."""
    changes: dict[str, Family] = {}
    for link in links:
        changes[link.child] = link.added_to(changes.get(link.child, families[link.child]))
    return changes


def direct_effects_on_all(trial: Trial) -> dict[str, Family]:
    """Every column that can be, given every covariate."""
    families = trial.families
    links = [Link(name, covariate.name) for name in families for covariate in trial.model.covariates]
    new = [link for link in links if link.parent not in families[link.child].given]
    return with_links(families, [link for link in new if _is_allowed(link, families, trial.owners)])


def useful_links(trial: Trial, pairs: Sequence[Pair], margin: float) -> dict[Pair, Link]:
    """The links that pay by the extended BIC, each tried on top of those before it, so that they fit together."""
    if not pairs:
        return {}
    scores, families, found = ColumnScores(trial), trial.families, {}
    margin += np.log(len(trial.owners))

    def gain(link: Link) -> float:
        family = families[link.child]
        if link.slopes == "each" and (family.options.get("shared") is True or trial.model.k == 1):
            return -np.inf
        before, after = (scores.score(link.child, {link.child: f}) for f in (family, link.added_to(family)))
        return after - before if np.isfinite(before) else -np.inf

    for pair, directions in list(_in_order_of_promise(trial, pairs))[: _TRIES_PER_COLUMN * len(families)]:
        allowed = [link for link in directions if _is_allowed(link, families, trial.owners)]
        for links in (allowed, [link._replace(slopes="each") for link in allowed]):
            if links and gain(best := max(links, key=gain)) > margin:
                found[pair], families[best.child] = best, best.added_to(families[best.child])
                break
    return found


def _in_order_of_promise(trial: Trial, pairs: Sequence[Pair]) -> Iterator[tuple[Pair, list[Link]]]:
    """Each pair with its possible directions. Those that a chain of others may explain wait for the next round."""
    structure = find_structure(Terms.of(trial.model, trial.table), trial.membership)
    proposed = [Link(child, parent) for child, parents in structure.items() for parent in parents]
    flagged = {frozenset(pair): pair for pair in pairs}
    first = {flagged[ends]: [link] for link in proposed if (ends := frozenset(link[:2])) in flagged}
    if trial.model.has_dependence:  # the proposals know nothing of the links that are there
        first = {}
    yield from first.items()
    linked = {name for pair in first for name in pair}
    yield from ((pair, [Link(*pair), Link(*pair[::-1])]) for pair in pairs if not linked.issuperset(pair))


def _is_allowed(link: Link, families: Mapping[str, Family], owners: Mapping[str, str]) -> bool:
    """Only a clustered column outside any block takes parents, and none may be its own ancestor."""
    if owners.get(link.child) != link.child or list(owners.values()).count(link.child) > 1:
        return False
    ancestors, waiting = set(), [link.parent]
    while waiting:
        if (name := owners.get(waiting.pop())) and name not in ancestors:
            ancestors.add(name)
            waiting += families[name].given
    return link.child not in ancestors
