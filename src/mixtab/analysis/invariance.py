"""Whether clusters mean the same in each of several groups (Clogg and Goodman, 1985), by maximum likelihood."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from mixtab.analysis.displayed import Displayed, p_text, text_table
from mixtab.analysis.external import External
from mixtab.analysis.groups import GroupFit, Groups, RatioTests
from mixtab.data.dataset import Dataset
from mixtab.data.table import is_missing
from mixtab.display.blocks import Block, Paragraph
from mixtab.display.wording import listed, short
from mixtab.errors import DataError
from mixtab.inference.climb import TRACE_OF_PRIOR
from mixtab.inference.job import Job
from mixtab.inference.search import Search
from mixtab.model.membership import Membership
from mixtab.model.model import Model
from mixtab.model.variables import Variable
from mixtab.posterior.criteria import likelihood_criteria
from mixtab.posterior.membership import best_match, disagreement, mean_shares
from mixtab.results.fit import FitResult

_LEVEL = 0.05
_MOST_GROUPS = 50
_POOLED_STARTS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Invariance(Displayed):
    """Three nested models of the groups, and a test for each column.

    Attributes
    ----------
    models
        In "pooled" the groups do not differ; in "invariant" only their shares of the clusters do; in "free" everything
        does. Each has `log_likelihood`, `n_parameters` and the criteria, and a test against the one above it.
    columns
        For each column, the test that it works alike in all groups. `flagged` holds the chance of any false flag to 5%.
    shares
        Each group's shares of the clusters, in the invariant model.
    moved
        The share of the rows that the invariant model places otherwise than the fit does.
    """

    group: str
    models: pd.DataFrame
    columns: pd.DataFrame
    shares: pd.DataFrame
    moved: float

    @property
    def p_value(self) -> float:
        """Of the invariant model against the free one. Small means that the clusters differ between the groups."""
        return float(self.models["p_value"]["free"])

    def blocks(self) -> list[Block]:
        flagged, differ = self.columns.index[self.columns["flagged"]].tolist(), self.p_value < _LEVEL
        finding = "The clusters differ" if differ else "There is no sign that the clusters differ"
        columns = f"Working differently: {listed(flagged)}." if flagged else "No single column works differently."
        forms = dict.fromkeys(["log_likelihood", "aic", "bic"], ",.2f") | {"n_parameters": ",.0f", "p_value": ".2g"}
        shares = self.shares.rename(columns=str)
        return [
            Paragraph(f"Invariance across {short(self.group)}", "title"),
            Paragraph(
                f"{finding} between the groups ({p_text(self.p_value)}). {columns}",
                "warning" if differ or flagged else "good",
            ),
            text_table(self.models[["log_likelihood", "n_parameters", "aic", "bic", "p_value"]].reset_index(), forms),
            Paragraph(f"Shares in the invariant model, which places {self.moved:.0%} of the rows unlike the fit:"),
            text_table(shares.reset_index(allow_duplicates=True), dict.fromkeys(shares.columns, ".0%")),
        ]


def invariance(fit: FitResult, df: Any, group: str) -> Invariance:
    external = External.read(fit, df, [group], least_k=1).of_units()
    (column,), posterior = external.columns, fit.posterior
    name, model, rng = column.source.name, _without_covariate(posterior.model, column.source.name), posterior.rng(25)
    table = replace(external.table, weights=external.table.weights * external.complete([column]))
    codes = np.unique(column.values[(table.weights > 0) & table.observed])
    labels = pd.Index(
        column.source.write(codes) if column.source.levels else pd.Series(codes).convert_dtypes(), name=name
    )
    if not 1 < len(codes) <= _MOST_GROUPS:
        raise DataError(f"Column {name!r} makes {len(codes):,} groups; from 2 to {_MOST_GROUPS} are needed. Band it.")
    members = [column.values == code for code in codes]
    whole = Job(model, Dataset.of(table), rng, posterior.cores)
    jobs = [Job(model, Dataset.of(table.take(rows)), rng, posterior.cores) for rows in members]
    for label, job in zip(labels, jobs, strict=True):
        if (rows := job.data.n_observations) < 2 * model.k:
            raise DataError(
                f"Group {label!r} of {name!r} has {rows:g} rows, too few for k={model.k}. Merge it with another."
            )

    known = posterior.membership_of(whole.data.table)
    pooled = Search(replace(whole, memberships=(known,)), TRACE_OF_PRIOR).run()[0]
    groups, shares = Groups([job.density for job in jobs]), list(model.of_membership.values())
    starts = [mode.point for mode in pooled[:_POOLED_STARTS] if mode.discount <= pooled[0].discount]
    invariant = max((groups.fit(start, shares) for start in starts), key=lambda found: found.log_likelihood)
    searches = zip(jobs, groups.memberships(invariant.points), strict=True)
    free = np.array([Search(replace(job, memberships=(m,)), TRACE_OF_PRIOR).run()[0][0].point for job, m in searches])

    # A column that a group was never asked has no parameters there.
    extra_sets = {c: sum(not is_missing(job.data.table.values[c]).all() for job in jobs) - 1 for c in model.columns}
    freed = {c: max(sets, 0) * _count(model.by_column[c].values()) for c, sets in extra_sets.items()}
    n_invariant = model.size + (len(jobs) - 1) * _count(shares)
    fits = {
        "pooled": (np.tile(pooled[0].point, (len(jobs), 1)), model.size),
        "invariant": (invariant.points, n_invariant),
        "free": (free, n_invariant + sum(freed.values())),
    }
    models = pd.DataFrame([_figures(jobs, *found) for found in fits.values()], pd.Index(list(fits), name="model"))
    numbers = np.select(members, range(len(jobs)), -1)
    tests = RatioTests.at(groups, invariant.points, model, whole.data, external.sampling, numbers)
    ratios, extra = (2 * models["log_likelihood"].diff()).clip(lower=0), models["n_parameters"].diff()
    p_values = {
        "invariant": tests.p_value(ratios["invariant"], extra["invariant"], shares, []),
        "free": tests.p_value(ratios["free"], extra["free"], [v for v in model.variables if v not in shares], shares),
    }
    models = models.assign(likelihood_ratio=ratios, df=extra, p_value=pd.Series(p_values))

    before = np.vstack([posterior.membership_of(job.data.table) for job in jobs])
    after, weights = (
        np.vstack(groups.memberships(invariant.points)),
        np.hstack([j.data.table.unit_weights for j in jobs]),
    )
    order = best_match(before, after, weights)
    by_group = [
        mean_shares(model, job.data.table, model.constrain(point[None], shares_only=True))[0, order]
        for job, point in zip(jobs, invariant.points, strict=True)
    ]
    columns = _test_columns(model, groups, invariant, tests, freed)
    return Invariance(
        name, models, columns, pd.DataFrame(by_group, labels, fit.clusters), disagreement(before, after, weights)
    )


def _without_covariate(model: Model, name: str) -> Model:
    """The groups get shares of their own here, so their column must not predict membership as well."""
    if len(covariates := tuple(c for c in model.covariates if c.name != name)) == len(model.covariates):
        return model
    encoding = replace(model.encoding, covariates=tuple(s for s in model.encoding.covariates if s.name != name))
    membership = type(model.membership)(c.name for c in covariates) if covariates else Membership()
    return replace(model, encoding=encoding, covariates=covariates, membership=membership)


def _count(variables: Iterable[Variable]) -> int:
    return sum(variable.span.stop - variable.span.start for variable in variables)


def _figures(jobs: list[Job], points: np.ndarray, n_parameters: int) -> dict[str, float]:
    log_likelihood = entropy = 0.0
    for job, point in zip(jobs, points, strict=True):
        evaluator = job.density.evaluator()
        log_likelihood += evaluator.log_likelihood(point)
        entropy += job.data.table.unit_weights @ entr(evaluator.predict(point)[1]).sum(1)
    criteria = likelihood_criteria(log_likelihood, n_parameters, sum(job.data.n_observations for job in jobs), entropy)
    return {"log_likelihood": log_likelihood, "n_parameters": n_parameters, **criteria}


def _test_columns(
    model: Model, groups: Groups, base: GroupFit, tests: RatioTests, freed: dict[str, int]
) -> pd.DataFrame:
    """One column that works differently makes the others seem to, so each is set free before the rest are tested."""
    differing, flagged = list(model.of_membership.values()), list[str]()
    found: dict[str, tuple[float, int, float]] = {}
    while rest := {name: list(own.values()) for name, own in model.by_column.items() if name not in flagged}:
        fits = {name: groups.fit(base.points, differing + own) for name, own in rest.items()}
        for name, own in rest.items():
            ratio = max(2 * (fits[name].log_likelihood - base.log_likelihood), 0.0)
            found[name] = ratio, freed[name], tests.p_value(ratio, freed[name], own, differing)
        worst = min(rest, key=lambda name: (found[name][2], -found[name][0]))
        if not found[worst][2] * len(rest) < _LEVEL:
            break
        base, flagged, differing = fits[worst], [*flagged, worst], differing + rest[worst]
    table = pd.DataFrame(
        list(found.values()), pd.Index(list(found), name="column"), ["likelihood_ratio", "df", "p_value"]
    )
    return table.assign(flagged=table.index.isin(flagged))
