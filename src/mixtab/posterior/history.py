"""What happened on the way to the draws: an immutable record of every run, including those that were replaced."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class SearchRun:
    """The search for modes."""

    starts: int
    starts_at_best: int  # those that reached the chosen mode independently of each other
    finished: bool = True  # whether the climb to it levelled off before it ran out of steps
    spurious_gap: float = 0.0  # how much higher a mode was that was passed over as spurious
    spurious_cause: str = ""


@dataclass(frozen=True)
class Rival:
    """A mode that is nearly as good as the best."""

    gap: float  # in log units of posterior mass, or of likelihood under EM
    disagreement: float  # the share of rows that it places differently
    sampled: bool = False  # whether the draws visit it too


type Purpose = Literal["first", "extended", "restarted", "longer"]


@dataclass(frozen=True)
class NutsRun:
    """One run of all chains.

    An "extended" run is pooled with the one before. A "restarted" one begins at the best mode, after chains stuck
    in different ones, and a "longer" one is thinned. A figure that could not be measured is None.
    """

    purpose: Purpose
    chains: int
    draws: int
    tune: int
    thin: int
    target_accept: float
    max_depth: int
    divergences: int
    at_max_depth: int
    max_rhat: float | None
    min_ess: float | None
    min_tail_ess: float | None
    failure: str | None = None


type Ending = Literal["levelled off", "out of steps", "fell"]


@dataclass(frozen=True)
class AdviRun:
    """The optimisation of the ELBO."""

    rank: Literal["full", "mean-field"]
    ending: Ending
    elbo: float
    pareto_k: float
    efficiency: float = 0.0  # the effective share of the draws under their importance weights, if it was measured


@dataclass(frozen=True)
class History:
    """The records of one fit. Draws that came from PyMC have none."""

    search: SearchRun | None = None
    rival: Rival | None = None
    nuts: tuple[NutsRun, ...] = ()
    advi: AdviRun | None = None
    max_log_likelihood: float | None = None
    unmatched: str | None = None  # the error, if the clusters could not be matched across the draws

    @classmethod
    def from_format_1(cls, facts: Mapping[str, Any]) -> "History":
        """From the `facts` of a file of format 1, which kept no record of the runs of NUTS."""
        ending: Ending = "levelled off" if facts.get("settled") else "out of steps"
        return cls(
            SearchRun(facts["starts"], facts["starts_at_best"]) if "starts" in facts else None,
            Rival(facts["rival_gap"], facts["rival_disagreement"]) if "rival_gap" in facts else None,
            (),
            AdviRun(facts["rank"], ending, facts["elbo"], facts["pareto_k"]) if "elbo" in facts else None,
            facts.get("max_log_likelihood"),
            facts.get("failure"),
        )
