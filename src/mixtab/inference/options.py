"""The options of a fit, checked before any work begins; and the fit itself."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from mixtab.errors import SchemaError, did_you_mean
from mixtab.inference.advi import fit_advi
from mixtab.inference.em import fit_em
from mixtab.inference.job import Job
from mixtab.inference.nuts import fit_nuts
from mixtab.limits import MAX_FULL_RANK, MAX_STORED_DRAWS, available_cores
from mixtab.model.space import Space
from mixtab.posterior.draws import evenly
from mixtab.posterior.posterior import Posterior
from mixtab.progress import Progress
from mixtab.threads import one_blas_thread


@dataclass(frozen=True)
class Options:
    method: str = "nuts"
    seed: Any = None
    draws: int = 1000
    chains: int = 4
    tune: int = 150
    target_accept: float = 0.75
    rank: str = "auto"
    cores: int | None = None

    def checked(self) -> "Options":
        """The same, with a seed."""
        require_choice("method", self.method, ("nuts", "advi", "em"))
        require_choice("rank", self.rank, ("auto", "full", "mean-field"))
        for name, least in (("draws", 4), ("chains", 1), ("tune", 10)):
            require_whole(name, getattr(self, name), least)
        if self.cores is not None:
            require_whole("cores", self.cores, 1)
        if not isinstance(self.target_accept, Real) or not 0 < self.target_accept < 1:
            raise SchemaError(f"target_accept={self.target_accept!r} must lie between 0 and 1.")
        if self.seed is None or isinstance(self.seed, np.random.Generator):
            return replace(self, seed=int(np.random.default_rng(self.seed).integers(2**62)))
        return replace(self, seed=require_whole("seed", self.seed, 0))

    def require_room(self, space: Space) -> None:
        stored = {"nuts": self.chains * self.draws, "advi": self.draws, "em": 1}[self.method] * space.size
        if stored > MAX_STORED_DRAWS:
            raise SchemaError(
                f"The draws of {space.size:,} parameters would be {stored:,} numbers; the limit is "
                f"{MAX_STORED_DRAWS:,}. Take fewer draws or chains, or use method='em'."
            )
        if self.method == "advi" and self.rank == "full" and space.size > MAX_FULL_RANK:
            raise SchemaError(
                f"Full-rank ADVI takes up to {MAX_FULL_RANK:,} parameters, not {space.size:,}; use rank='auto'."
            )


def infer(space: Space, options: Options, progress: Progress) -> Posterior:
    cores = options.cores or available_cores()
    job = Job(space, np.random.default_rng(options.seed), cores, progress)
    with one_blas_thread():
        if options.method == "nuts":
            draws = fit_nuts(job, int(options.draws), int(options.chains), int(options.tune), options.target_accept)
        else:
            draws = fit_advi(job, options.draws, options.rank) if options.method == "advi" else fit_em(job)
    return Posterior(space, draws, options.seed, cores)


def max_log_likelihood(posterior: Posterior) -> float:
    """Found once, by EM from some of the draws and from fresh starts, and kept with the draws."""
    facts, points = posterior.draws.facts, posterior.draws.flat
    if "max_log_likelihood" not in facts:
        job = Job(posterior.space, posterior.rng(0), posterior.cores)
        with one_blas_thread():
            found = fit_em(job, [points.mean(0), *points[evenly(len(points), 4)]])
        facts["max_log_likelihood"] = found.facts["max_log_likelihood"]
    return facts["max_log_likelihood"]


def require_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SchemaError(f"{name}={value!r} must be one of {list(choices)}.{did_you_mean(value, choices)}")


def require_whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise SchemaError(f"{name}={value!r} must be a whole number from {least}.")
    return int(value)
