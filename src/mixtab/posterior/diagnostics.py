"""Whether a fit can be trusted, and what to try if not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mixtab.posterior.posterior import Posterior

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT = 0.01  # of the draws
MAX_PARETO_K = 0.7
_MISPLACED = 0.01  # the share of rows that leaving out a rival mode may be expected to misplace


@dataclass(frozen=True)
class Diagnostics:
    """Computed after relabelling. A figure that the method does not have is NaN or None."""

    method: str
    converged: bool
    max_rhat: float
    min_ess: float
    divergences: int
    messages: tuple[str, ...]
    empty: tuple = ()
    twins: tuple[tuple, ...] = ()
    pareto_k: float | None = None  # ADVI: of its importance ratios
    elbo: float | None = None
    starts: int | None = None  # EM
    starts_at_best: int | None = None

    @property
    def verdict(self) -> str:
        figures = {
            "nuts": f"R-hat {self.max_rhat:.3f}, ESS {self.min_ess:,.0f}, {self.divergences} divergences",
            "advi": f"Pareto k {self.pareto_k or 0:.2f}",
            "em": f"{self.starts_at_best} of {self.starts} starts reached the best value",
        }
        return f"{self.method.upper()} {'converged' if self.converged else 'did not converge'}: {figures[self.method]}"

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *(f"- {message}" for message in self.messages)])


def diagnose(posterior: Posterior, names: Sequence) -> Diagnostics:
    draws, facts, spares = posterior.draws, posterior.draws.facts, posterior.spares
    max_rhat = min_ess = np.nan
    divergences = int(draws.statistics.get("diverging", np.zeros(1)).sum())
    if draws.method == "nuts":
        max_rhat, min_ess = float(np.fmax.reduce(posterior.mixing[0])), float(np.fmin.reduce(posterior.mixing[1]))
    empty, twins = tuple(names[c] for c in spares.empty), tuple((names[a], names[b]) for a, b in spares.twins)
    findings = [
        *((False, f"Cluster {name!r} is empty: no row clearly belongs to it. Use a smaller k.") for name in empty),
        *(
            (False, f"Clusters {a!r} and {b!r} are twins: they describe the same rows. Use a smaller k.")
            for a, b in twins
        ),
        *(_sampling(posterior, max_rhat, min_ess, divergences) if draws.method == "nuts" else ()),
        *_search(facts),
        *((False, message) for message in _floors(posterior)),
    ]
    return Diagnostics(
        draws.method,
        not any(fatal for fatal, _ in findings),
        max_rhat,
        min_ess,
        divergences,
        tuple(message for _, message in findings),
        empty,
        twins,
        **{name: facts[name] for name in ("pareto_k", "elbo", "starts", "starts_at_best") if name in facts},
    )


def _sampling(posterior: Posterior, rhat: float, ess: float, divergences: int) -> Iterator[tuple[bool, str]]:
    mend = "Use a smaller k." if posterior.spares else "Take more draws, or try a smaller k."
    if not rhat <= MAX_RHAT:
        owners = [q.name for q in posterior.quantities for _ in range(q.values[0].size)]
        worst = owners[int(np.nan_to_num(posterior.mixing[0]).argmax())]
        cause = "The chains are in unlike modes, so summaries mix them" if rhat > 1.1 else "The chains disagree"
        yield True, f"{cause}: R-hat is {rhat:.3f} for {worst}, above {MAX_RHAT}. {mend}"
    if not ess >= MIN_ESS:
        yield True, f"The smallest effective sample size is {ess:.0f}, below {MIN_ESS}. {mend}"
    if divergences:
        share = divergences / len(posterior.draws.flat)
        yield (
            share > MAX_DIVERGENT,
            f"{divergences} of the draws ({share:.2%}) diverged. Raise target_accept to avoid it.",
        )


def _search(facts: dict) -> Iterator[tuple[bool, str]]:
    if "failure" in facts:
        yield True, f"The draws are as sampled, because matching their clusters failed: {facts['failure']}."
    if "rival_gap" in facts:
        differ, odds = facts["rival_disagreement"], np.exp(-facts["rival_gap"])
        yield (
            differ * odds / (1 + odds) > _MISPLACED,
            f"A second mode is about {odds:.0%} as probable and places {differ:.1%} of the rows "
            "differently. The results describe the better mode alone; another k may not have this ambiguity.",
        )
    elif facts.get("modes_resolved"):
        yield False, "The first chains ended in unlike modes. One holds nearly all the probability, and was sampled."
    if not facts.get("settled", True):
        yield True, "ADVI was still improving when it ran out of steps. Use method='nuts'."
    if facts.get("pareto_k", 0) > MAX_PARETO_K:
        yield (
            False,
            f"ADVI's Pareto k is {facts['pareto_k']:.2f}, above {MAX_PARETO_K}, so the posterior is not quite normal. "
            "NUTS is needed (method='nuts') for intervals or a LOO that you will publish.",
        )
    if facts.get("rank") == "mean-field":
        yield False, "Mean-field ADVI ignores correlations, so intervals are too narrow where clusters overlap."
    if facts.get("starts_at_best") == 1 and facts["starts"] > 1:
        yield False, f"Only one of {facts['starts']} starts reached the best value, so a higher one may exist."


def _floors(posterior: Posterior) -> Iterator[str]:
    for column, variables in posterior.space.by_column.items():
        for name, variable in variables.items():
            floor = variable.parameter.floor
            if variable.parameter.is_on_floor(posterior.values[variable.name].mean(0)):
                yield (
                    f"{name} of {column!r} is at its lower limit ({np.min(floor):.3g}) in some cluster, as "
                    "happens with tied values. A family for counts or labels may suit the column better."
                )
