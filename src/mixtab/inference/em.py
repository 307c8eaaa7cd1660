"""Maximum likelihood."""

from collections.abc import Sequence

import numpy as np

from mixtab.inference.climb import TRACE_OF_PRIOR
from mixtab.inference.job import Job
from mixtab.inference.peaks import find_rival
from mixtab.inference.search import Search
from mixtab.posterior.draws import Draws
from mixtab.posterior.history import History
from mixtab.posterior.relabel import order_by_share


def fit_em(job: Job, known: Sequence[np.ndarray] = ()) -> Draws:
    modes, search = Search(job, TRACE_OF_PRIOR).run(known)
    point = modes[0].point
    history = History(
        search,
        None if known else find_rival(job, [(mode.merit, mode.point) for mode in modes]),
        max_log_likelihood=float(job.density.evaluator(job.cores).log_likelihood(point)),
    )
    return Draws("em", order_by_share(job.model, job.data.table, point[None])[None], history=history)
