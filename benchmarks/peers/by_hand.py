"""The mixture as a practised PyMC user writes it: labels summed out, one vectorised term a family, nutpie."""

import numpy as np
import nutpie  # noqa: F401  (imported here to keep it off the clock)
import pymc as pm
import pytensor.tensor as pt

from benchmarks.clock import CORES, clock
from benchmarks.peers.ess import smallest_ess

# Each term maps cells[row, column, 1] to log densities[row, column, cluster].


def normal(cells, shape):
    standard = (cells - cells.mean(0)) / cells.std(0)
    mu, sigma = pm.Normal("mu", 0, 2, shape=shape), pm.LogNormal("sigma", 0, 1, shape=shape)
    return pm.logp(pm.Normal.dist(mu, sigma), standard)


def gamma(cells, shape, name="gamma"):
    alpha = pm.LogNormal(f"{name}_alpha", 0.5, 1.5, shape=shape)
    mean = pm.LogNormal(f"{name}_mean", 0, 1.5, shape=shape)
    return pm.logp(pm.Gamma.dist(alpha, alpha / mean), np.where(cells > 0, cells / cells.mean(0), 1))


def hurdle_gamma(cells, shape):
    zero = pm.Beta("zero", 1, 1, shape=shape)
    return pt.where(cells > 0, pt.log1p(-zero) + gamma(cells, shape, "hurdle"), pt.log(zero))


def poisson(cells, shape):
    return pm.logp(pm.Poisson.dist(pm.LogNormal("rate", np.log(cells.mean(0)), 1.5, shape=shape)), cells.astype(int))


def bernoulli(cells, shape):
    return pm.logp(pm.Bernoulli.dist(pm.Beta("p", 1, 1, shape=shape)), cells.astype(int))


def sum_observed(term, block, k):
    """Sum a family's term over its columns. Missing cells hold a harmless value and are masked."""
    observed = block.notna().to_numpy()[..., None]
    density = term(block.fillna(block.median()).to_numpy(float)[..., None], (block.shape[1], k))
    return (density if observed.all() else density * observed).sum(axis=1)


def sum_labels(codes, levels, k):
    """Columns with the same number of levels, as one product with their indicators. A missing cell has none set."""
    indicators = (codes.to_numpy()[..., None] == np.arange(levels)).reshape(len(codes), -1).astype(float)
    p = pm.Dirichlet(f"levels_{levels}", np.ones((codes.shape[1], k, levels)))
    return indicators @ pt.log(p).swapaxes(1, 2).reshape((-1, k))


def build(table):
    with pm.Model() as model:
        score = pt.log(pm.Dirichlet("share", np.full(table.k, 4.0)))
        for term in (normal, gamma, hurdle_gamma, poisson, bernoulli):
            if columns := table.columns(term.__name__):
                score += sum_observed(term, table.frame[columns], table.k)
        codes = table.codes("categorical")
        for levels in codes.nunique().unique():
            score += sum_labels(codes.loc[:, codes.nunique() == levels], levels, table.k)
        pm.Potential("rows", pt.logsumexp(score, axis=1).sum())
    return model


def sample(table, seed):
    with clock() as cost, build(table):
        trace = pm.sample(chains=4, cores=CORES, nuts_sampler="nutpie", random_seed=seed, progressbar=False, quiet=True)
    yield cost
    variables = trace["posterior"].to_dataset().items()
    cluster_last = [v.values.swapaxes(-1, -2) if name.startswith("levels") else v.values for name, v in variables]
    yield {"min_ess": smallest_ess(cluster_last)}
