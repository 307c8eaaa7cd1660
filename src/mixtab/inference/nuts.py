"""NUTS from the competitive modes, and again wherever the first chains show that to be needed."""

from dataclasses import asdict, replace

import numpy as np

from mixtab.inference.chains import Chains, Settings, sample
from mixtab.inference.job import Job
from mixtab.inference.peaks import COMPETITIVE, Peak, rival_of_peaks, weigh
from mixtab.inference.search import Search
from mixtab.inference.whitening import Whitening
from mixtab.posterior.convergence import MAX_DIVERGENT, MAX_RHAT, MIN_ESS, measure_mixing
from mixtab.posterior.draws import Draws, evenly
from mixtab.posterior.history import History, NutsRun, Purpose
from mixtab.posterior.membership import find_redundant, mean_membership, mean_shares
from mixtab.posterior.quantities import quantities, side_by_side
from mixtab.posterior.relabel import order_by_share, relabel
from mixtab.progress import Progress

_RHAT_BY_CHANCE = 1.015  # the largest of hundreds of R-hats often comes this far
_STUCK = 1.1  # an R-hat that longer chains would not mend
_MAX_DEPTH = 7  # a whitened posterior needs 3 or 4; redundant clusters would take any number
_RERUN_DEPTH = 9
_OFTEN = 0.1  # of the draws
_MANY_PARAMETERS = 2_000  # the largest of so many R-hats passes the threshold by chance, unless chains are longer
_ROWS_TO_JUDGE = 5_000


def fit_nuts(job: Job, draws: int, chains: int, tune: int, target_accept: float) -> Draws:
    """The search and the first run. `rerun_if_needed` does the rest."""
    modes, search = Search(job).run()
    peaks = weigh(job, modes)
    settings = Settings(draws, tune, target_accept, _MAX_DEPTH, thin=1 + (job.model.size > _MANY_PARAMETERS))
    result = _run(job, "first", _spread_over(peaks, chains), settings, job.progress.part(0.3, 0.9), History(search))
    return _with_peaks(job, result, peaks)


def rerun_if_needed(job: Job, result: Draws) -> Draws:
    """Sample again, in the way that the failure of a first run calls for."""
    if len(result.history.nuts) != 1 or not result.modes or result.mixing is None or _has_converged(result):
        return result
    first, rhat = result.history.nuts[0], result.mixing.worst_rhat
    # Short runs cannot pass the thresholds, and redundant clusters leave nothing definite to converge to.
    if first.chains * first.draws < 2.5 * MIN_ESS or _has_redundant_clusters(job, result):
        return result

    settings = Settings(first.draws, first.tune, first.target_accept, first.max_depth, first.thin)
    search, progress = Search(job), job.progress.part(0.9, 1.0, "again: ")
    peaks = weigh(job, search.finish(job.density, result.modes))
    whitenings = _spread_over(peaks, first.chains)
    if _has_converged(result, _RHAT_BY_CHANCE):
        earlier = Chains(result.points, result.statistics)
        result = _later(result, _run(job, "extended", whitenings, settings, progress, result.history, earlier))
    elif rhat > _STUCK:
        found = search.finish(job.density, [chain[len(chain) // 2 :].mean(0) for chain in result.points])
        peaks = weigh(job, sorted(found, key=lambda mode: -mode.merit), peaks)
        whitenings = _spread_over(peaks[:1], first.chains)
        if not all(mode.is_like(found[0]) for mode in found):
            result = _later(result, _run(job, "restarted", whitenings, settings, progress, result.history))
    if not _has_converged(result):
        assert result.mixing is not None
        if result.mixing.least_ess < len(result.flat) / 4:  # the shape at the mode is a poor guide
            whitenings = [Whitening.from_draws(result.flat, float(np.nanmedian(result.mixing.ess)))] * first.chains
        longer = _run(job, "longer", whitenings, _longer(job, result, settings), progress, result.history)
        result = _later(result, longer)
    return _with_peaks(job, result, peaks)


def _spread_over(peaks: list[Peak], chains: int) -> list[Whitening]:
    starts = [peak.whitening.pruned() for peak in peaks if peak.log_mass > peaks[0].log_mass - COMPETITIVE]
    return [starts[chain % len(starts)] for chain in range(chains)]


def _with_peaks(job: Job, result: Draws, peaks: list[Peak]) -> Draws:
    history = replace(result.history, rival=rival_of_peaks(job, peaks, result.flat))
    return replace(result, history=history, modes=tuple(peak.mode.point for peak in peaks))


def _longer(job: Job, result: Draws, settings: Settings) -> Settings:
    assert result.mixing is not None
    statistics = result.statistics
    # R-hat exceeds 1 by about chains / ESS, so both fall in proportion to the length of the run.
    shortfall = max(MIN_ESS / result.mixing.least_ess, (result.mixing.worst_rhat - 1) / (MAX_RHAT - 1))
    # Up to 4 times as long, or 12 where a run takes only a moment.
    work = statistics["n_steps"].sum() * (len(job.density.table) + 2 * job.model.size)
    diverges = statistics["diverging"].mean() > MAX_DIVERGENT
    return replace(
        settings,
        tune=2 * settings.tune,
        thin=int(np.clip(np.ceil(1.5 * shortfall * settings.thin), 1, int(np.clip(4e8 / work, 4, 12)))),
        target_accept=max(settings.target_accept, 0.95) if diverges else settings.target_accept,
        max_depth=_RERUN_DEPTH if (statistics["tree_depth"] >= settings.max_depth).mean() > _OFTEN else _MAX_DEPTH,
    )


def _later(earlier: Draws, later: Draws) -> Draws:
    """The later run, unless its clusters could not be matched; with the record of both."""
    return replace(earlier, history=replace(later.history, unmatched=None)) if later.mixing is None else later


def _run(
    job: Job,
    purpose: Purpose,
    whitenings: list[Whitening],
    settings: Settings,
    progress: Progress,
    history: History,
    earlier: Chains | None = None,
) -> Draws:
    chains = sample(job, whitenings, settings, progress)
    points, statistics = chains.after(earlier) if earlier else chains
    progress(1, "matching clusters across draws")
    model, mixing, failure = job.model, None, None
    try:
        flat = order_by_share(
            model,
            job.data.table,
            relabel(model, job.data.table, points.reshape(-1, model.size), whitenings[0].centre, job.cores),
        )
        mixing = measure_mixing(
            side_by_side(quantities(model, job.data.table, model.constrain(flat)), len(whitenings)), job.cores
        )
        points = flat.reshape(points.shape)
    except Exception as error:  # the draws may have taken long, and are worth having as they are
        failure = repr(error)
    rhat, ess, tail_ess = mixing.extremes if mixing else (None, None, None)
    run = NutsRun(
        purpose=purpose,
        chains=len(whitenings),
        **asdict(settings),
        divergences=int(statistics["diverging"].sum()),
        at_max_depth=int((statistics["tree_depth"] >= settings.max_depth).sum()),
        max_rhat=rhat,
        min_ess=ess,
        min_tail_ess=tail_ess,
        failure=failure,
    )
    return Draws("nuts", points, statistics, replace(history, nuts=(*history.nuts, run), unmatched=failure), mixing)


def _has_converged(result: Draws, max_rhat: float = MAX_RHAT) -> bool:
    mixing, diverging = result.mixing, result.statistics["diverging"].mean()
    return (
        mixing is not None
        and mixing.worst_rhat <= max_rhat
        and mixing.least_ess >= MIN_ESS
        and diverging <= MAX_DIVERGENT
    )


def _has_redundant_clusters(job: Job, result: Draws) -> bool:
    model, points = job.model, result.flat[evenly(len(result.flat), 400)]
    table = job.density.table.sample(_ROWS_TO_JUDGE, job.rng)
    shares = mean_shares(model, table, model.constrain(points, shares_only=True))
    return bool(
        find_redundant(
            model, job.data.n_observations, shares, mean_membership(model, table, points, job.cores), table.unit_weights
        )
    )
