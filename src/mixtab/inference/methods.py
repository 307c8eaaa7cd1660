"""Fits a model by the method that the options name."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from mixtab.data.dataset import Dataset
from mixtab.inference.advi import fit_advi
from mixtab.inference.em import fit_em
from mixtab.inference.job import Job
from mixtab.inference.nuts import fit_nuts, rerun_if_needed
from mixtab.inference.options import Options
from mixtab.limits import available_cores
from mixtab.model.model import Model
from mixtab.posterior.draws import Draws, evenly
from mixtab.posterior.posterior import Posterior
from mixtab.progress import Progress
from mixtab.threads import one_blas_thread

_RERUN_STREAM = 20
_maxima: WeakKeyDictionary[Draws, Draws] = WeakKeyDictionary()


def infer(
    model: Model,
    data: Dataset,
    options: Options,
    progress: Progress,
    *,
    mode: np.ndarray | None = None,
    reruns: bool = True,
) -> Posterior:
    """Search for the modes, and fit from the best.

    Parameters
    ----------
    mode
        A point near the mode to fit from, in place of the search.
    reruns
        If false, NUTS stops after its first run, and `continue_sampling` can do the rest later.
    """
    cores = options.cores or available_cores()
    rng = np.random.default_rng(options.seed)
    job = Job(model, data, rng, cores, progress, mode=mode, starts=options.starts)
    with one_blas_thread():
        if options.method == "nuts":
            draws = fit_nuts(
                job, int(options.draws), int(options.chains), int(options.tune), float(options.target_accept)
            )
        else:
            draws = fit_advi(job, options.draws, options.rank) if options.method == "advi" else fit_em(job)
    posterior = Posterior(model, data, draws, options.seed, cores)
    return continue_sampling(posterior, progress) if reruns else posterior


def continue_sampling(posterior: Posterior, progress: Progress) -> Posterior:
    """What `infer` would have returned with its reruns: the same object, if none is needed."""
    job = Job(posterior.model, posterior.data, posterior.rng(_RERUN_STREAM), posterior.cores, progress)
    with one_blas_thread():
        draws = rerun_if_needed(job, posterior.draws)
    return posterior if draws is posterior.draws else replace(posterior, draws=draws)


def maximum_likelihood(posterior: Posterior) -> Draws:
    """The EM fit of the same model, found once, from some of the draws and from fresh starts."""
    draws = posterior.draws
    if draws.method == "em":
        return draws
    if draws not in _maxima:
        known = [draws.flat.mean(0), *draws.flat[evenly(len(draws.flat), 4)]]
        # A fit that was given its mode made no search, and its maximum is the one at that mode.
        mode = known[0] if draws.history.search and draws.history.search.starts == 1 else None
        with one_blas_thread():
            job = Job(posterior.model, posterior.data, posterior.rng(0), posterior.cores, mode=mode)
            _maxima[draws] = fit_em(job, known)
    return _maxima[draws]


def max_log_likelihood(posterior: Posterior) -> float:
    recorded = posterior.draws.history.max_log_likelihood
    found = maximum_likelihood(posterior).history.max_log_likelihood if recorded is None else recorded
    assert found is not None
    return found


def with_maximum(posterior: Posterior) -> Posterior:
    """The same, with the maximum log-likelihood in its history, so that this is pickled and saved with it."""
    history = replace(posterior.draws.history, max_log_likelihood=max_log_likelihood(posterior))
    return replace(posterior, draws=replace(posterior.draws, history=history))
