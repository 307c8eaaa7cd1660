"""How well each cluster survives fitting again to resampled rows (Hennig, 2007)."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mixtab.data.dataset import Dataset
from mixtab.inference.climb import TRACE_OF_PRIOR
from mixtab.inference.job import Job
from mixtab.inference.search import Search
from mixtab.posterior.membership import mean_membership
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.tables import interval, require_probability
from mixtab.progress import Progress
from mixtab.threads import thread_map

_DISSOLVED = 0.5


def stability(posterior: Posterior, count: int, prob: float, progress: Progress) -> pd.DataFrame:
    require_probability(prob)
    model, data, k = posterior.model, posterior.data, posterior.model.k
    weights, assigned = posterior.counted_weights, posterior.membership.argmax(1)
    prior_weight, done = TRACE_OF_PRIOR if posterior.draws.method == "em" else 1.0, []

    def jaccards(rng: np.random.Generator) -> np.ndarray:
        resampled = np.bincount(data.places, data.sampling.resampled_weights(rng))
        sample = Dataset(replace(data.distinct, weights=resampled), np.arange(len(resampled)), resampled)
        start = (posterior.membership[sample.informative],)
        job = Job(model, sample, rng, 1, memberships=start, short_search=True, search_seed=int(rng.integers(2**32)))
        point = Search(job, prior_weight).run()[0][0].point
        again = mean_membership(model, data.distinct, point[None], 1).argmax(1)
        both = np.bincount(assigned * k + again, weights, k * k).reshape(k, k)
        done.append(point)
        progress(len(done) / count, "refitting")
        return (both / np.maximum(both.sum(1, keepdims=True) + both.sum(0) - both, 1e-300)).max(1)

    found = np.array(thread_map(jaccards, posterior.rng(24).spawn(count), posterior.cores))
    return pd.DataFrame({"jaccard": found.mean(0), **interval(found, prob), "dissolved": (found <= _DISSOLVED).mean(0)})
