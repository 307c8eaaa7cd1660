"""Whether a fit can be trusted, and what to try if not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mixtab.posterior.convergence import MAX_DIVERGENT, MAX_RHAT, MIN_ESS
from mixtab.posterior.history import AdviRun, History
from mixtab.posterior.identification import undetermined
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.separation import separating_terms

MAX_PARETO_K = 0.7
_HOPELESS_PARETO_K = 1.0  # beyond this the importance ratios have no mean
_EFFICIENT = 0.25  # of the draws
_MISPLACED = 0.01  # the share of rows that leaving out a rival mode may be expected to misplace
_OFTEN = 0.01  # of the draws
_CELLS_NAMED = 3


@dataclass(frozen=True)
class Diagnostics:
    """Computed after relabelling. A figure that the method does not have is NaN or None."""

    method: str
    converged: bool
    max_rhat: float
    min_ess: float  # in the bulk
    divergences: int
    messages: tuple[str, ...]
    empty: tuple = ()
    twins: tuple[tuple, ...] = ()
    pareto_k: float | None = None  # ADVI: of its importance ratios
    elbo: float | None = None
    starts: int | None = None  # of the search
    starts_at_best: int | None = None
    min_tail_ess: float = np.nan
    identified: bool = True
    wild: tuple[tuple[str, Any, float], ...] = ()  # the column, row and value of each cell that was set aside
    caveats: tuple[str, ...] = ()  # what the verdict adds to its figures
    history: History = field(default_factory=History)  # every run, including those that were replaced

    @property
    def verdict(self) -> str:
        if self.method == "advi" and self.pareto_k is None:
            return "; ".join(["Draws from PyMC's ADVI, whose convergence they do not show", *self.caveats])
        figures = {
            "nuts": f"R-hat {self.max_rhat:.3f}, ESS {np.fmin(self.min_ess, self.min_tail_ess):,.0f}, "
            f"{self.divergences} divergences",
            "advi": f"Pareto k {self.pareto_k or 0:.2f}",
            "em": f"{self.starts_at_best} of {self.starts} starts reached the best value",
        }
        outcome = f"{self.method.upper()} {'converged' if self.converged else 'did not converge'}"
        return "; ".join([f"{outcome}: {figures[self.method]}", *self.caveats])

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *(f"- {message}" for message in self.messages)])


class _Finding(NamedTuple):
    message: str
    fatal: bool = False  # the fit has then not converged
    caveat: str = ""


def diagnose(posterior: Posterior, names: Sequence, index: pd.Index | None = None) -> Diagnostics:
    """`names` are the clusters', and `index` labels the user's rows."""
    draws, redundant = posterior.draws, posterior.redundant
    search, advi = draws.history.search, draws.history.advi
    max_rhat, min_ess, min_tail_ess = posterior.mixing.extremes if draws.method == "nuts" else (np.nan,) * 3
    divergences = int(draws.statistics.get("diverging", np.zeros(1)).sum())
    empty, twins = tuple(names[c] for c in redundant.empty), tuple((names[a], names[b]) for a, b in redundant.twins)
    free = undetermined(posterior.model, posterior.data.table)
    wild = tuple(_wild_cells(posterior, index))
    findings = [
        *([_not_identified(posterior, free)] if free else ()),
        *(_Finding(f"Cluster {name!r} is empty: no row clearly belongs to it. Use a smaller k.") for name in empty),
        *(
            _Finding(f"Clusters {a!r} and {b!r} are twins: they describe the same rows. Use a smaller k.")
            for a, b in twins
        ),
        *(_sampling(posterior, divergences) if draws.method == "nuts" else ()),
        *(_approximation(advi) if advi else ()),
        *(() if free else _modes(draws.history, draws.method)),
        *_separation(posterior, names),
        *_floors(posterior),
        *([about_wild(wild)] if wild else ()),
    ]
    return Diagnostics(
        method=draws.method,
        converged=not any(finding.fatal for finding in findings),
        max_rhat=max_rhat,
        min_ess=min_ess,
        min_tail_ess=min_tail_ess,
        divergences=divergences,
        messages=tuple(finding.message for finding in findings),
        empty=empty,
        twins=twins,
        pareto_k=advi.pareto_k if advi else None,
        elbo=advi.elbo if advi else None,
        starts=search.starts if search else None,
        starts_at_best=search.starts_at_best if search else None,
        identified=not free,
        wild=wild,
        caveats=tuple(dict.fromkeys(finding.caveat for finding in findings if finding.caveat)),
        history=draws.history,
    )


def _not_identified(posterior: Posterior, free: int) -> _Finding:
    size = posterior.model.size
    consequence = "Other values fit equally well" if posterior.draws.method == "em" else "The prior decides the rest"
    return _Finding(
        f"The model is not identified: these columns determine only {size - free} of its {size} parameters, however "
        f"many rows there are. {consequence}. Use a smaller k, or more columns.",
        True,
        "the model is not identified",
    )


def _sampling(posterior: Posterior, divergences: int) -> Iterator[_Finding]:
    (rhat, bulk, tail), history = posterior.mixing.extremes, posterior.draws.history
    mend = "Use a smaller k." if posterior.redundant else "Take more draws, or try a smaller k."
    if not rhat <= MAX_RHAT:
        owners = [q.name for q in posterior.quantities for _ in range(q.values[0].size)]
        worst = owners[int(np.nan_to_num(posterior.mixing.rhat).argmax())]
        cause = "The chains are in unlike modes, so summaries mix them" if rhat > 1.1 else "The chains disagree"
        yield _Finding(f"{cause}: R-hat is {rhat:.3f} for {worst}, above {MAX_RHAT}. {mend}", True)
    if not (ess := posterior.mixing.least_ess) >= MIN_ESS:
        where = " in the tails" if tail < bulk else ""
        yield _Finding(f"The smallest effective sample size is {ess:.0f}{where}, below {MIN_ESS}. {mend}", True)
    if divergences:
        share = divergences / len(posterior.draws.flat)
        yield _Finding(
            f"{divergences} of the draws ({share:.2%}) diverged, so part of the posterior may be missed. "
            "Raise target_accept towards 1.",
            share > MAX_DIVERGENT,
        )
    if (share := _share_at_max_depth(posterior)) > _OFTEN:
        yield _Finding(
            f"{share:.0%} of the draws reached the largest tree depth. That slows the chains, but does not bias them.",
            caveat=f"{share:.0%} of draws at the largest tree depth",
        )
    if history.unmatched:
        yield _Finding(f"The draws are as sampled, because matching their clusters failed: {history.unmatched}.", True)
    if any(run.purpose == "restarted" for run in history.nuts) and not history.rival:
        yield _Finding("The first chains ended in unlike modes, so all were run again from the best.")


def _share_at_max_depth(posterior: Posterior) -> float:
    if runs := [run for run in posterior.draws.history.nuts if not run.failure]:
        return runs[-1].at_max_depth / len(posterior.draws.flat)
    statistics = posterior.draws.statistics  # under PyMC's name or nutpie's
    return float(np.mean(statistics.get("reached_max_treedepth", statistics.get("maxdepth_reached", 0))))


def _approximation(run: AdviRun) -> Iterator[_Finding]:
    if run.ending == "out of steps":
        yield _Finding("ADVI was still improving when it ran out of steps. Use method='nuts'.", True, "out of steps")
    if run.ending == "fell":
        yield _Finding("ADVI's ELBO fell instead of levelling off. Use method='nuts'.", True, "the ELBO fell")
    if not run.pareto_k <= MAX_PARETO_K:
        # Pareto k sees only the shape of the ratios' tail, so it can be large where they hardly vary.
        hopeless = not run.pareto_k <= _HOPELESS_PARETO_K and not run.efficiency > _EFFICIENT
        yield _Finding(
            f"ADVI's Pareto k is {run.pareto_k:.2f}, above {MAX_PARETO_K}, so the posterior is "
            f"{'far from' if hopeless else 'not quite'} the normal that stands for it. "
            "NUTS is needed (method='nuts') for intervals or a LOO that you will publish.",
            hopeless,
            "a poor approximation" if hopeless else "a rough approximation",
        )
    if run.rank == "mean-field":
        yield _Finding("Mean-field ADVI ignores correlations, so intervals are too narrow where clusters overlap.")


def _modes(history: History, method: str) -> Iterator[_Finding]:
    if (rival := history.rival) and rival.disagreement > _MISPLACED / 2:
        odds = np.exp(-rival.gap)
        matters = rival.disagreement * odds / (1 + odds) > _MISPLACED
        standing = f"{rival.gap:.2f} lower in log-likelihood" if method == "em" else f"about {odds:.0%} as probable"
        found = f"A second mode is {standing} and places {rival.disagreement:.1%} of the rows differently."
        if rival.sampled:
            yield _Finding(f"{found} The draws visit both, and the results average over them.")
        else:
            yield _Finding(
                f"{found} The results describe the better mode alone; another k may not have this ambiguity.",
                matters and method != "em",  # EM seeks the highest point, and not the mass around it
                "a second mode is nearly as good" if matters else "",
            )
    if not (search := history.search):
        return
    if not search.finished and method == "em":
        yield _Finding(
            "EM was still climbing when it ran out of steps: the likelihood is nearly flat. Use a smaller k, or "
            "method='nuts'.",
            True,
            "out of steps",
        )
    if search.starts_at_best == 1 and search.starts > 1:
        yield _Finding(
            f"Only one of {search.starts} starts reached the best value, so a higher one may exist, with other "
            f"clusters. Try starts={4 * search.starts}."
        )
    if search.spurious_cause:
        yield _Finding(
            f"A mode that is {search.spurious_gap:,.1f} log units higher was passed over as spurious, because it rests "
            f"on {search.spurious_cause}."
        )


def _separation(posterior: Posterior, names: Sequence) -> Iterator[_Finding]:
    is_em = posterior.draws.method == "em"
    for covariate, first, second in separating_terms(posterior):
        consequence = (
            "has no finite estimate, and the one shown is arbitrary. Merge its levels, leave it out, or use "
            "method='nuts', whose prior keeps it finite"
            if is_em
            else "is kept finite only by the prior. Read it as a direction, and not as a size"
        )
        yield _Finding(
            f"The covariate {covariate!r} separates clusters {names[first]!r} and {names[second]!r} perfectly, so its "
            f"odds ratio {consequence}.",
            is_em,
            f"{covariate!r} separates clusters perfectly",
        )


def _wild_cells(posterior: Posterior, index: pd.Index | None) -> Iterator[tuple[str, Any, float]]:
    for column, distinct in posterior.data.distinct.wild.items():
        positions = np.flatnonzero(~np.isnan(values := distinct[posterior.data.places]))
        labels = positions if index is None else index[positions]
        yield from ((column, *cell) for cell in zip(labels.tolist(), values[positions].tolist(), strict=True))


def about_wild(wild: tuple[tuple[str, Any, float], ...]) -> _Finding:
    named = "; ".join(f"{column!r} is {value:.10g} in row {row!r}" for column, row, value in wild[:_CELLS_NAMED])
    more = f"; and diagnostics.wild has {len(wild) - _CELLS_NAMED:,} more" * (len(wild) > _CELLS_NAMED)
    subject = "That cell lies" if len(wild) == 1 else "Those cells lie"
    return _Finding(
        f"{named}{more}. {subject} far beyond all other values, and had no say in the clusters. Correct any error."
    )


def _floors(posterior: Posterior) -> Iterator[_Finding]:
    for column, variables in posterior.model.by_column.items():
        for name, variable in variables.items():
            floor = variable.parameter.floor
            if variable.parameter.is_on_floor(posterior.values[variable.name].mean(0)):
                yield _Finding(
                    f"{name} of {column!r} is at its lower limit ({np.min(floor):.3g}) in some cluster, as "
                    "happens with tied values. A family for counts or labels may suit the column better."
                )
