"""NUTS from the competitive modes, and again wherever the first chains show that to be needed."""

from dataclasses import dataclass, replace

import numpy as np

from mixtab.inference.chains import Chains, Settings, sample
from mixtab.inference.climb import Climber, Mode
from mixtab.inference.job import Job
from mixtab.inference.search import Search
from mixtab.inference.whitening import Whitening
from mixtab.posterior.convergence import rhat_and_ess
from mixtab.posterior.diagnostics import MAX_DIVERGENT, MAX_RHAT, MIN_ESS
from mixtab.posterior.draws import Draws, evenly
from mixtab.posterior.membership import disagreement, find_spares, mean_membership, mean_shares
from mixtab.posterior.quantities import quantities, side_by_side
from mixtab.posterior.relabel import order_by_share, relabel
from mixtab.progress import Progress

_WORTH_WEIGHING = 10.0  # log units of height below the best mode
_COMPETITIVE = 3.0  # log units of mass below the best mode: a twentieth of it
_NEAR_MISS = 1.015  # the largest of hundreds of R-hats often comes this far by chance
_STUCK = 1.1  # an R-hat that longer chains would not mend
_MAX_DEPTH = 7  # a whitened posterior needs 3 or 4; spare clusters would take any number
_MANY_PARAMETERS = 2_000  # the largest of so many R-hats passes the threshold by chance, unless chains are longer
_ROWS_TO_JUDGE = 5_000


@dataclass(frozen=True, eq=False)
class Peak:
    """A mode with its normal approximation."""

    mode: Mode
    whitening: Whitening

    @property
    def log_mass(self) -> float:
        return self.mode.height + self.whitening.log_volume


def weigh(job: Job, modes: list[Mode], known: tuple[Peak, ...] = ()) -> list[Peak]:
    """The modes that may hold much of the posterior, heaviest first."""
    peaks = list(known)
    top = max(mode.height for mode in [*modes, *(peak.mode for peak in known)])
    for mode in modes[:4]:
        if mode.height > top - _WORTH_WEIGHING and not any(mode.is_like(peak.mode) for peak in peaks):
            peaks.append(Peak(mode, Whitening.at_mode(job, mode.point)))
    return sorted(peaks, key=lambda peak: -peak.log_mass)


def rival_facts(job: Job, peaks: list[Peak]) -> dict[str, float]:
    """How the runner-up compares with the heaviest mode, if it is competitive."""
    if len(peaks) < 2 or (gap := peaks[0].log_mass - peaks[1].log_mass) > _COMPETITIVE:
        return {}
    table = job.density.table.sample(_ROWS_TO_JUDGE, job.rng)
    first, second = (mean_membership(job.space, table, peak.mode.point[None], 1) for peak in peaks[:2])
    return {"rival_gap": gap, "rival_disagreement": disagreement(first, second, table.weights)}


def fit_nuts(job: Job, draws: int, chains: int, tune: int, target_accept: float) -> Draws:
    peaks = weigh(job, Search(job).modes())
    settings = Settings(draws, tune, target_accept, _MAX_DEPTH, thin=1 + (job.space.size > _MANY_PARAMETERS))
    starts = [peak.whitening.pruned() for peak in peaks if peak.log_mass > peaks[0].log_mass - _COMPETITIVE]
    whitenings = [starts[chain % len(starts)] for chain in range(chains)]
    result = _run(job, whitenings, settings, job.progress.part(0.3, 0.9))
    if chains == 1:  # it cannot disagree with itself
        result = replace(result, facts={**result.facts, **rival_facts(job, peaks)})
    # Short runs cannot pass the thresholds, and spare clusters leave nothing definite to converge to.
    if result.mixing is None or chains * draws < 2.5 * MIN_ESS or _is_sound(result) or _has_spares(job, result):
        return result

    again = job.progress.part(0.9, 1.0, "again: ")
    if _is_sound(result, _NEAR_MISS):
        result = _superseded(result, _run(job, whitenings, settings, again, Chains(result.points, result.statistics)))
    elif _worst(result)[0] > _STUCK:
        climber = Climber(job.density.evaluator(job.cores))
        found = [climber.summit(chain[len(chain) // 2 :].mean(0)) for chain in result.points]
        peaks = weigh(job, sorted(found, key=lambda mode: -mode.height), tuple(peaks))
        if not all(mode.is_like(found[0]) for mode in found):
            result = _run(job, [peaks[0].whitening.pruned()] * chains, settings, again)
            result = replace(result, facts={**result.facts, "modes_resolved": True, **rival_facts(job, peaks)})
    if result.mixing is None or _is_sound(result):
        return result

    rhat, ess = _worst(result)
    diverges = result.statistics["diverging"].mean() > MAX_DIVERGENT / 4
    # R-hat exceeds 1 by about chains / ESS, so both fall in proportion to the length of the run.
    shortfall = max(MIN_ESS / ess, (rhat - 1) / (MAX_RHAT - 1))
    settings = replace(
        settings,
        tune=2 * tune,
        thin=int(np.clip(np.ceil(1.5 * shortfall * settings.thin), 1, _longest_thinning(job, result))),
        target_accept=max(target_accept, 0.95) if diverges else target_accept,
    )
    whitening = peaks[0].whitening.pruned()
    if ess < chains * draws / 4:  # the shape at the mode is a poor guide
        whitening = Whitening.from_draws(result.flat, float(np.nanmedian(result.mixing[1])))
    return _superseded(result, _run(job, [whitening] * chains, settings, again))


def _superseded(earlier: Draws, later: Draws) -> Draws:
    """The later run with what was already known of the modes, unless its clusters could not be matched."""
    return earlier if later.mixing is None else replace(later, facts=earlier.facts)


def _run(
    job: Job, whitenings: list[Whitening], settings: Settings, progress: Progress, earlier: Chains | None = None
) -> Draws:
    chains = sample(job, whitenings, settings, progress)
    chains = chains.after(earlier) if earlier else chains
    progress(1, "matching clusters across draws")
    space, flat = job.space, chains.points.reshape(-1, job.space.size)
    try:
        flat = order_by_share(space, relabel(space, flat, whitenings[0].centre, job.cores))
        mixing = rhat_and_ess(side_by_side(quantities(space, space.constrain(flat)), len(whitenings)), job.cores)
    except Exception as error:  # the draws may have taken long, and are worth having as they are
        return Draws("nuts", chains.points, chains.statistics, {"failure": repr(error)})
    return Draws("nuts", flat.reshape(chains.points.shape), chains.statistics, mixing=mixing)


def _worst(result: Draws) -> tuple[float, float]:
    if result.mixing is None:
        return np.inf, 1.0
    return float(np.nanmax(result.mixing[0])), float(np.nanmin(result.mixing[1]))


def _is_sound(result: Draws, max_rhat: float = MAX_RHAT) -> bool:
    rhat, ess = _worst(result)
    return rhat <= max_rhat and ess >= MIN_ESS and result.statistics["diverging"].mean() <= MAX_DIVERGENT


def _has_spares(job: Job, result: Draws) -> bool:
    space, points = job.space, result.flat[evenly(len(result.flat), 400)]
    table = job.density.table.sample(_ROWS_TO_JUDGE, job.rng)
    shares = mean_shares(space, space.constrain(points, shares_only=True))
    return bool(find_spares(space, shares, mean_membership(space, table, points, job.cores), table.weights))


def _longest_thinning(job: Job, result: Draws) -> int:
    """Up to 4 times as long, or 12 where a run takes only a moment."""
    work = result.statistics["n_steps"].sum() * (len(job.density.table) + 2 * job.space.size)
    return int(np.clip(4e8 / work, 4, 12))
