"""The bootstrap likelihood ratio test of K clusters against K - 1 (McLachlan, 1987)."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mixtab.analysis.resampling import simulated_p_value
from mixtab.data.dataset import Dataset
from mixtab.errors import SchemaError
from mixtab.inference.climb import TRACE_OF_PRIOR
from mixtab.inference.em import fit_em
from mixtab.inference.job import Job
from mixtab.inference.methods import max_log_likelihood
from mixtab.inference.search import Search
from mixtab.posterior.posterior import Posterior
from mixtab.progress import Progress

_COLUMNS = ["likelihood_ratio", "extra_parameters", "p_value", "replicates"]


def bootstrap_test(posteriors: Mapping[int, Posterior], count: int, progress: Progress) -> pd.DataFrame:
    testable = {k: p for k, p in posteriors.items() if k > max(len(p.model.encoding.known_clusters), 1)}
    if not testable:
        raise SchemaError(f"The test compares K with K - 1, so K={list(posteriors)} leaves none. Use a larger k.")
    rows = []
    for position, (k, posterior) in enumerate(testable.items()):
        progress(position / len(testable), f"K={k} against {k - 1}")
        rows.append(_against_one_fewer(posterior, count))
    return pd.DataFrame(rows, pd.Index(list(testable), name="k"), _COLUMNS)


def _against_one_fewer(posterior: Posterior, count: int) -> tuple[float, int, float, int]:
    # The smaller model has this one's dependence between columns, whatever a sweep found for its own K - 1.
    larger, data, rng = posterior.model, posterior.data, posterior.rng(23)
    smaller = replace(larger, k=larger.k - 1)
    null = fit_em(Job(smaller, data, rng, posterior.cores))
    assert null.history.max_log_likelihood is not None
    observed = max(2 * (max_log_likelihood(posterior) - null.history.max_log_likelihood), 0.0)

    def ratio(replicate: Dataset) -> float:
        job = Job(smaller, replicate, rng, 1)
        below = Search(job, TRACE_OF_PRIOR).refit(null.flat[0])
        starts = _with_one_more(job.density.evaluator().predict(below.point)[1])
        search = Search(Job(larger, replicate, rng, 1, memberships=starts, short_search=True), TRACE_OF_PRIOR)
        return max(2 * (search.run()[0][0].height - below.height), 0.0)

    p_value, used = simulated_p_value(observed, ratio, smaller, data, null.flat[0], count, rng, posterior.cores)
    return observed, larger.size - smaller.size, p_value, used


def _with_one_more(membership: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each cluster in turn, divided at random."""
    rng, starts = np.random.default_rng(0), []
    for cluster in range(membership.shape[1]):
        start = np.column_stack([membership, membership[:, cluster] * (rng.random(len(membership)) < 0.5)])
        start[:, cluster] -= start[:, -1]
        starts.append(start)
    return tuple(starts)
