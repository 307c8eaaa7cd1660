"""Maximum likelihood."""

from collections.abc import Sequence

import numpy as np

from mixtab.inference.job import Job
from mixtab.inference.search import Search
from mixtab.posterior.draws import Draws
from mixtab.posterior.relabel import order_by_share

# Keeps probabilities a hair inside 0 and 1. It costs the log-likelihood about this much for each one.
_TRACE_OF_PRIOR = 1e-6


def fit_em(job: Job, known: Sequence[np.ndarray] = ()) -> Draws:
    search = Search(job, _TRACE_OF_PRIOR)
    point = search.modes(known)[0].point
    starts, at_best = search.tally()
    facts = {
        "max_log_likelihood": job.density.evaluator(job.cores).log_likelihood(point),
        "starts": starts,
        "starts_at_best": at_best,
    }
    return Draws("em", order_by_share(job.space, point[None])[None], facts=facts)
