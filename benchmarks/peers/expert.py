"""The mixture as an expert writes it in PyMC, sampled by nutpie.

Every row's score in every cluster is one product of sufficient statistics and natural parameters. Repeated rows are
weights, and a unit's statistics are added up beforehand. The priors are mixtab's, and the chains start at mixtab's
mode without jitter. Finding that mode is off the clock, and so is a first compilation, which fills the disk cache.
"""

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from benchmarks.clock import CORES, clock
from benchmarks.ours import fit_table
from benchmarks.peers.ess import smallest_ess

MOST_INDICATORS = 50  # levels; beyond this, indexing is faster than a product


class Block:
    """Columns of one family and one number of levels, with their priors."""

    def __init__(self, name, parts, posterior):
        self.name, self.parts, self.posterior, self.k = name, parts, posterior, posterior.model.k
        cells = np.column_stack([posterior.data.table.values[part.name] for part in parts])
        self.seen, self.cells = ~np.isnan(cells), np.nan_to_num(cells)
        self.starts = {}

    def variable(self, parameter, **options):
        """By column, then cluster unless it is shared, then level."""
        model, priors = self.posterior.model, [part.parameters[parameter].prior for part in self.parts]
        names = [model.by_column[part.name][parameter].name for part in self.parts]
        start = np.array([self.posterior.values[name].mean(0) for name in names])
        arguments = {
            key: np.array([np.broadcast_to(prior.arrays[key], start.shape[1:]) for prior in priors])
            for key in priors[0].arrays
        }
        if priors[0].name == "ZeroSumNormal":
            arguments = priors[0].arguments
        variable = getattr(pm, priors[0].name)(f"{self.name}_{parameter}", **arguments, shape=start.shape, **options)
        self.starts[variable.name] = start
        return variable

    def shift(self):
        """(row, column): the effect of each column's one parent, which has no missing cells."""
        values = self.posterior.data.table.values
        terms = np.hstack([parent.terms(values[parent.name]) for part in self.parts for parent in part.parents])
        return terms * self.variable("slope")[:, 0]


# Each family gives pairs of statistics[row, term] and factors[term, cluster].


def normal(block):
    mu, sigma = block.variable("mu"), block.variable("sigma")
    cells = block.cells - block.shift() if block.parts[0].parents else block.cells
    precision = sigma**-2
    return [(cells, mu * precision), (cells**2, -precision / 2), (block.seen, -pt.log(sigma) - mu**2 * precision / 2)]


def gamma(block):
    alpha, above = block.variable("alpha"), block.cells > 0
    rate = alpha / block.variable("mu")
    logs = np.log(np.where(above, block.cells, 1))
    return [(block.cells, -rate), (logs, alpha), (above, alpha * pt.log(rate) - pt.gammaln(alpha))]


def hurdle_gamma(block):
    psi = block.variable("psi")
    *others, (above, normaliser) = gamma(block)
    return [*others, (above, normaliser + pt.log(psi) - pt.log1p(-psi)), (block.seen, pt.log1p(-psi))]


def poisson(block):
    mu = block.variable("mu")
    if not block.parts[0].parents:
        return [(block.cells, pt.log(mu)), (block.seen, -mu)]
    shift = block.shift()
    pm.Potential(f"{block.name}_shift", block.posterior.data.table.weights @ (block.cells * shift).sum(1))
    return [(block.cells, pt.log(mu)), (pt.exp(shift), -mu)]


def bernoulli(block):
    p = block.variable("p")
    return [(block.cells, pt.log(p) - pt.log1p(-p)), (block.seen, pt.log1p(-p))]


def categorical(block):
    return _by_level(block, block.variable("p"))


def ordinal(block):
    cutpoints = block.variable("cutpoints", transform=pm.distributions.transforms.ordered)
    below, ends = pt.sigmoid(cutpoints[:, None] - block.variable("mu")[..., None]), (len(block.parts), block.k, 1)
    return _by_level(block, pt.diff(pt.concatenate([np.zeros(ends), below, np.ones(ends)], axis=2)))


def _by_level(block, p):
    levels, log_p = len(block.parts[0].column.levels), pt.log(p).swapaxes(1, 2)
    if levels > MOST_INDICATORS:
        looked_up = log_p[np.arange(len(block.parts)), block.cells.astype(int)]
        return [(None, (looked_up * block.seen[..., None]).sum(1))]
    indicators = (block.cells[..., None] == np.arange(levels)) & block.seen[..., None]
    return [(indicators.reshape(len(indicators), -1), log_p.reshape((-1, block.k)))]


FAMILIES = {
    family.__name__: family for family in (normal, gamma, hurdle_gamma, poisson, bernoulli, categorical, ordinal)
}


def build(posterior):
    """The PyMC model of a mixtab fit, and the fit's posterior means under that model's names."""
    table, groups = posterior.data.table, {}
    for part in posterior.model.columns.values():
        groups.setdefault(f"{part.family.name}_{len(part.column.levels)}_{len(part.parents)}", []).append(part)
    with pm.Model() as model:
        constant = pt.log(pm.Dirichlet("share", np.full(posterior.model.k, posterior.model.concentration)))
        starts, fixed, score = {"share": posterior.shares}, [], 0
        for name, parts in groups.items():
            block = Block(name, parts, posterior)
            for statistics, factors in FAMILIES[parts[0].family.name](block):
                if not isinstance(statistics, np.ndarray):
                    score += factors if statistics is None else statistics @ factors
                elif table.units is None and (statistics == 1).all():
                    constant += factors.sum(0)
                else:
                    fixed.append((statistics, factors))
            starts |= block.starts
        statistics = np.hstack([statistics for statistics, _ in fixed], dtype=float)
        by_unit = np.zeros((len(table.first_rows), statistics.shape[1]))
        np.add.at(by_unit, table.unit_of_row, statistics)
        score += by_unit @ pt.concatenate([factors for _, factors in fixed]) + constant
        pm.Potential("rows", table.weights[table.first_rows] @ pt.logsumexp(score, axis=1))
    return model, starts


def _compiled(posterior):
    model, starts = build(posterior)
    names = [variable.name for variable in model.free_RVs]
    return nutpie.compile_pymc_model(model, initial_points=starts, jitter_rvs=set(), var_names=names), starts


def fill_cache(table, seed):
    _compiled(fit_table(table, seed, method="advi").posterior)
    yield {}


def sample(table, seed, draws=1000):
    posterior = fit_table(table, seed, method="advi").posterior
    with clock() as cost:
        compiled, starts = _compiled(posterior)
        with clock() as sampling:
            trace = nutpie.sample(compiled, draws=draws, chains=4, cores=CORES, seed=seed, progress_bar=False)
    yield cost | {"sampling_seconds": sampling["seconds"]}
    found = {name: trace["posterior"][name].values for name in starts}
    distances = [np.abs(v.mean((0, 1)) - starts[name]) / v.std((0, 1)) for name, v in found.items()]
    yield {"distance": np.median(np.concatenate([each.ravel() for each in distances]))}
    # What all clusters share has no labels to align, and leaving it out can only raise the smallest ESS.
    by_cluster = [v for name, v in found.items() if not name.endswith(("cutpoints", "slope"))]
    yield {"min_ess": smallest_ess([v.swapaxes(-1, -2) if v.ndim == 5 else v for v in by_cluster])}
