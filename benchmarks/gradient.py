"""The cost of one gradient: alone, and inside the sampler."""

import time
import timeit

import numpy as np

import mixtab as mt
from mixtab.inference import chains
from mixtab.inference.job import Job
from mixtab.inference.peaks import weigh
from mixtab.inference.search import Search
from mixtab.progress import Progress
from mixtab.threads import one_blas_thread


def _microseconds(call):
    return np.median(timeit.repeat(call, number=200, repeat=25)) / 200 * 1e6


def _at_mode(schema, table, seed):
    _, _, model, data = mt.Mixture(schema, table.k).prepare(table.frame)
    job = Job(model, data, np.random.default_rng(seed), 2)
    whitening = weigh(job, Search(job).run()[0])[0].whitening.pruned()
    evaluator = job.density.evaluator()
    evaluator(whitening.centre)
    return job, whitening, evaluator


def _in_sampler(job, whitening, seed, cores):
    """Wall time by gradient. Tuning is off the count and kept short, so this errs on the high side."""
    job, settings = Job(job.model, job.data, np.random.default_rng(seed), cores), chains.Settings(2000, 30, 0.75, 7)
    _ = job.density
    started = time.perf_counter()
    drawn = chains.sample(job, [whitening] * 4, settings, Progress())
    return (time.perf_counter() - started) / drawn.statistics["n_steps"].sum() * 1e6


def timings(table, seed):
    with one_blas_thread():
        job, whitening, evaluator = _at_mode(table.schema, table, seed)
        yield {"density": _microseconds(evaluator.call), "rows": _microseconds(evaluator.shards[0].kernels[0])}
        _in_sampler(job, whitening, seed, 2)  # loads the sampler's routines
        yield {
            "in_sampler": _in_sampler(job, whitening, seed, 1),
            "on_two_cores": _in_sampler(job, whitening, seed, 2),
        }
        overdispersed = table.schema | dict.fromkeys(table.columns("poisson"), "negative_binomial")
        yield {"negative_binomial": _microseconds(_at_mode(overdispersed, table, seed)[2].call)}
