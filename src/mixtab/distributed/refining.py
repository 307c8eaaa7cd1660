"""EM and ADVI on all rows, for models that were fitted to the sample."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from mixtab.distributed.ascent import Position, ascend
from mixtab.distributed.passes import Ask, sharing_passes
from mixtab.distributed.rows import Question, Rows, curvatures, gradients, log_likelihood
from mixtab.distributed.sums import Census, add_up
from mixtab.inference.advi import Pace, approximate
from mixtab.inference.climb import TRACE_OF_PRIOR
from mixtab.inference.job import Job
from mixtab.inference.options import Options
from mixtab.inference.search import Search
from mixtab.inference.whitening import Whitening
from mixtab.model.model import Model
from mixtab.posterior.draws import Draws
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.relabel import order_by_share
from mixtab.progress import Progress
from mixtab.threads import one_blas_thread

_LEVEL, _LEVEL_BY_ROW = 0.01, 1e-8  # a gain in log units that is not worth a pass
_PACE = Pace(steps_per_round=2, pairs=12, averaged_rounds=1)  # a step is a pass, so they are few and well measured
_LEAST_CURVATURE = 0.25  # no prior leaves an unconstrained coordinate much wider


def refine(
    rows: Rows, n_rows: int, posteriors: Sequence[Posterior], options: Options, progress: Progress
) -> list[Posterior]:
    passes = count(1)

    def answer(questions: Sequence[Question]) -> list[Any]:
        progress((number := next(passes)) / (number + 8), f"pass {number} over all rows")
        return rows.answer(questions)

    progress(0, "reading all rows")
    census = Census.take(rows, n_rows)
    rows = replace(
        rows, reading=replace(rows.reading, mean_weight=census.mean_weight, n_observations=census.n_observations)
    )
    with one_blas_thread():
        tasks: list[Callable[[Ask[Question]], Any]] = []
        for posterior in posteriors:
            model, start = posterior.model, _start(posterior)
            tasks.append(partial(_maximise, model, start, n_rows))
            if options.method == "advi":
                tasks.append(partial(_approximate, model, start, n_rows, options))
        found = iter(sharing_passes(tasks, answer))
    refined, maxima = [], []
    for posterior in posteriors:
        model, history = posterior.model, posterior.draws.history
        point, maximum, finished = next(found)
        points, statistics, run = next(found) if options.method == "advi" else (point[None], {}, None)
        history = replace(history, search=history.search and replace(history.search, finished=finished), advi=run)
        draws = Draws(options.method, order_by_share(model, posterior.data.table, points)[None], statistics, history)
        refined.append(replace(posterior, draws=draws))
        maxima.append(maximum)
    progress(0.9, "classifying all rows")
    return [replace(p, totals=totals) for p, totals in zip(refined, add_up(rows, census, refined, maxima), strict=True)]


def _start(posterior: Posterior) -> Whitening:
    """The sample's mode under the priors. Its maximum likelihood may rule out what other rows have."""
    job = Job(posterior.model, posterior.data, posterior.rng(0), posterior.cores)
    return Whitening.at_mode(job, Search(job).refit(posterior.draws.flat.mean(0)).point)


def _climb(
    model: Model, start: Whitening, n_rows: int, prior_weight: float, ask: Ask[Question]
) -> tuple[Position, bool]:
    tolerance = max(_LEVEL, _LEVEL_BY_ROW * n_rows)
    return ascend(lambda points: ask(partial(curvatures, model, points, prior_weight)), start, tolerance)


def _maximise(model: Model, start: Whitening, n_rows: int, ask: Ask[Question]) -> tuple[np.ndarray, float, bool]:
    top, finished = _climb(model, start, n_rows, TRACE_OF_PRIOR, ask)
    return top.point, ask(partial(log_likelihood, model, top.point)), finished


def _approximate(model: Model, start: Whitening, n_rows: int, options: Options, ask: Ask[Question]) -> tuple:
    mode, _ = _climb(model, start, n_rows, 1.0, ask)
    laplace = replace(start, centre=mode.point, scale=np.maximum(np.abs(mode.curvature), _LEAST_CURVATURE) ** -0.5)
    return approximate(
        lambda points: ask(partial(gradients, model, points)),
        laplace,
        np.random.default_rng(options.seed),
        options.draws,
        options.rank,
        n_rows,
        _PACE,
        Progress(),
    )
