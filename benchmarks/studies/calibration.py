"""Simulation-based calibration (Talts et al., 2018) of the default NUTS path, with and without dependence.

Parameters come from the prior and tables from the parameters, so clusters overlap to every degree. The true
value's rank among the draws is then uniform for any quantity, if the posterior is right.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, logit, logsumexp

import mixtab as mt
from benchmarks.studies.simulated import quiet_fit
from mixtab.posterior.membership import mean_membership

TABLES = 400
MISSING_PARENTS = 0.15

MEAN, SPREAD = mt.Prior("Normal", mu=0, sigma=2), mt.Prior("LogNormal", mu=0, sigma=0.3)
RATE, CHANCE = mt.Prior("Gamma", alpha=3, beta=0.75), mt.Prior("Beta", alpha=1, beta=1)
SLOPE_SDS = {"weight": 1.0, "count": 0.2, "flag": 1.0}


class Design(NamedTuple):
    schema: dict
    draw: Callable  # (rng, parameters, clusters) -> the table; it adds its own parameters
    quantities: Callable  # (parameters by draw and cluster, table) -> those that are free of the clusters' labels
    of_one_cluster: tuple[str, ...]  # parameters that mean something only once the clusters are relabelled
    draws: int = 1000  # a chain


def draw_independent(rng, p, z):
    return pd.DataFrame(
        {
            "size": np.where(rng.random(len(z)) < 0.1, np.nan, rng.normal(p["size_mu"][z], p["size_sigma"][z])),
            "count": rng.poisson(p["count_mu"][z]),
            "flag": rng.binomial(1, p["flag_p"][z]),
            "kind": rng.multinomial(1, p["kind_p"][z]).argmax(1),
        }
    )


def of_independent(p, frame):
    share, rows = p["share"], {name: frame[name].to_numpy()[:, None, None] for name in frame}
    scores = np.log(share) + np.nan_to_num(stats.norm.logpdf(rows["size"], p["size_mu"], p["size_sigma"]))
    scores += stats.poisson.logpmf(rows["count"], p["count_mu"]) + stats.bernoulli.logpmf(rows["flag"], p["flag_p"])
    scores += np.log(p["kind_p"]).transpose(2, 0, 1)[frame["kind"]]
    return {
        "log-likelihood": logsumexp(scores, axis=2).sum(0),
        "largest share": share.max(1),
        "mean size": (share * p["size_mu"]).sum(1),
        "lowest cluster mean of size": p["size_mu"].min(1),
        "mean sigma": p["size_sigma"].mean(1),
        "highest count rate": p["count_mu"].max(1),
        "P(flag and first kind)": (share * p["flag_p"] * p["kind_p"][..., 0]).sum(1),
    }


def draw_dependent(rng, p, z):
    """Slopes act on parents less their observed mean, so a parent loses its cells before its children are drawn."""
    k, missing = len(p["share"]), {name: rng.random(len(z)) < MISSING_PARENTS for name in ("kind", "size", "count")}
    p["weight_mu"], p["weight_sigma"] = rng.normal(0, 2, k), rng.lognormal(0, 0.3, k)
    for name, n_terms in (("weight", 3), ("count", 1), ("flag", 1)):
        p[f"{name}_slope"] = rng.normal(0, SLOPE_SDS[name], n_terms)

    def centred(name, terms):
        return terms - terms[~missing[name]].mean(0)

    kind, size = rng.multinomial(1, p["kind_p"][z]), rng.normal(p["size_mu"][z], p["size_sigma"][z])
    terms = np.column_stack([centred("size", size), centred("kind", kind[:, 1:])])
    weight = rng.normal(p["weight_mu"][z] + terms @ p["weight_slope"], p["weight_sigma"][z])
    count = rng.poisson(p["count_mu"][z] * np.exp(p["count_slope"] * terms[:, 0]))
    flag = rng.binomial(1, expit(logit(p["flag_p"][z]) + p["flag_slope"] * centred("count", np.log1p(count))))
    columns = {"kind": kind.argmax(1), "size": size, "weight": weight, "count": count, "flag": flag}
    return pd.DataFrame({name: np.where(missing.get(name, False), np.nan, x) for name, x in columns.items()})


def of_dependent(p, frame):
    terms = pd.concat([frame["size"], *(frame["kind"].eq(j).where(frame["kind"].notna()) for j in (1, 2))], axis=1)
    terms, log_count = (terms := terms.astype(float)) - terms.mean(), np.log1p(frame["count"])
    whole = frame.notna().all(axis=1)
    rows = {name: frame.loc[whole, name].to_numpy()[:, None, None] for name in frame}
    terms, log_count = terms[whole].to_numpy(), (log_count - log_count.mean())[whole].to_numpy()[:, None, None]
    weight = p["weight_mu"] + (terms @ p["weight_slope"].T)[..., None]
    scores = np.log(p["share"]) + np.log(p["kind_p"]).transpose(2, 0, 1)[frame.loc[whole, "kind"].astype(int)]
    scores += stats.norm.logpdf(rows["size"], p["size_mu"], p["size_sigma"])
    scores += stats.norm.logpdf(rows["weight"], weight, p["weight_sigma"])
    scores += stats.poisson.logpmf(rows["count"], p["count_mu"] * np.exp(p["count_slope"] * terms[:, :1, None]))
    scores += stats.bernoulli.logpmf(rows["flag"], expit(logit(p["flag_p"]) + p["flag_slope"] * log_count))
    return {
        "log-likelihood of whole rows": logsumexp(scores, axis=2).sum(0),
        "largest share": p["share"].max(1),
        "mean size": (p["share"] * p["size_mu"]).sum(1),
        "mean sigma of weight": p["weight_sigma"].mean(1),
        "slope of weight on size": p["weight_slope"][:, 0],
        "slope of weight on kind": p["weight_slope"][:, 1],
        "slope of count on size": p["count_slope"][:, 0],
        "slope of flag on count": p["flag_slope"][:, 0],
    }


def given(child, *parents):
    return {"given": parents, "slope": mt.Prior("Normal", mu=0, sigma=SLOPE_SDS[child])}


WITHOUT_PARENTS = {
    "size": mt.Normal(mu=MEAN, sigma=SPREAD),
    "count": mt.Poisson(mu=RATE),
    "flag": mt.Bernoulli(levels=[0, 1], p=CHANCE),
    "kind": mt.Categorical(levels=[0, 1, 2], p=mt.Prior("Dirichlet", a=1)),
}
WITH_PARENTS = WITHOUT_PARENTS | {
    "weight": mt.Normal(mu=MEAN, sigma=SPREAD, **given("weight", "size", "kind")),
    "count": mt.Poisson(mu=RATE, **given("count", "size")),
    "flag": mt.Bernoulli(levels=[0, 1], p=CHANCE, **given("flag", "count")),
}
DESIGNS = {
    "independent": Design(WITHOUT_PARENTS, draw_independent, of_independent, ("share", "size_mu", "count_mu")),
    "dependent": Design(WITH_PARENTS, draw_dependent, of_dependent, ("share", "weight_mu", "count_mu"), 300),
}


def relabelled(truth, posterior):
    """The true cluster for each of the fit's, by the rule that relabels the draws, so that the truth is like a draw."""
    model, table = posterior.model, posterior.data.table
    point = model.unconstrain({name: array[None] for name, array in truth.items()})
    log_mean = np.log(posterior.membership_of(table) + 1e-6) * table.weights[:, None]
    return linear_sum_assignment(log_mean.T @ mean_membership(model, table, point, 1), maximize=True)[1]


def from_the_prior(design, rng, k):
    """Parameters, and a table drawn with them."""
    truth = {
        "share": rng.dirichlet(np.ones(k)),
        "size_mu": rng.normal(0, 2, k),
        "size_sigma": rng.lognormal(0, 0.3, k),
        "count_mu": rng.gamma(3, 1 / 0.75, k),
        "flag_p": rng.random(k),
        "kind_p": rng.dirichlet(np.ones(3), k),
    }
    return truth, design.draw(rng, truth, rng.choice(k, int(rng.integers(60, 200)), p=truth["share"]))


def one_table(name, seed):
    design, rng, k = DESIGNS[name], np.random.default_rng([2, seed]), 2 + seed % 2
    truth, frame = from_the_prior(design, rng, k)
    posterior = quiet_fit(design.schema, frame, k, seed, draws=design.draws, cores=1).posterior
    values, order = {key: array[::4] for key, array in posterior.values.items()}, relabelled(truth, posterior)
    drawn = design.quantities(values, frame)
    true = design.quantities({key: array[None] for key, array in truth.items()}, frame)
    for parameter in design.of_one_cluster:
        for place, cluster in (("largest", 0), ("smallest", -1)):
            label = f"{parameter} of the {place} cluster"
            drawn[label], true[label] = values[parameter][:, cluster], truth[parameter][order[cluster]]
    return {key: ((drawn[key] < true[key]).sum() + rng.random()) / (len(drawn[key]) + 1) for key in true}


def study(seeds, spread=map, designs=DESIGNS):
    figures = {}
    for design in designs:
        for name, ranks in pd.DataFrame(spread(one_table, [design] * len(seeds), seeds)).items():
            figures[f"{design}: {name}"] = {
                "coverage of 90 %": ranks.between(0.05, 0.95).mean(),
                "p of uniformity": stats.kstest(ranks, "uniform").pvalue,
            }
    return figures
