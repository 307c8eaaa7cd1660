"""Simulation-based calibration (Talts et al., 2018) of the default NUTS path.

Parameters come from the prior and tables from the parameters, so clusters overlap to every degree. The true
value's rank among the draws is then uniform for any quantity, if the posterior is right.
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

import mixtab as mt
from benchmarks.studies.simulated import quiet_fit

TABLES = 400

SCHEMA = {
    "size": mt.Normal(mu=mt.Prior("Normal", mu=0, sigma=2), sigma=mt.Prior("LogNormal", mu=0, sigma=0.3)),
    "count": mt.Poisson(mu=mt.Prior("Gamma", alpha=3, beta=0.75)),
    "flag": mt.Bernoulli(levels=[0, 1], p=mt.Prior("Beta", alpha=1, beta=1)),
    "kind": mt.Categorical(levels=[0, 1, 2], p=mt.Prior("Dirichlet", a=1)),
}


def quantities(p, frame):
    """Free of the clusters' labels. Parameters have axes draw and cluster."""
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


def one_table(seed):
    rng, k = np.random.default_rng([2, seed]), 2 + seed % 2
    truth = {
        "share": rng.dirichlet(np.ones(k)),
        "size_mu": rng.normal(0, 2, k),
        "size_sigma": rng.lognormal(0, 0.3, k),
        "count_mu": rng.gamma(3, 1 / 0.75, k),
        "flag_p": rng.random(k),
        "kind_p": rng.dirichlet(np.ones(3), k),
    }
    z = rng.choice(k, int(rng.integers(60, 200)), p=truth["share"])
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(len(z)) < 0.1, np.nan, rng.normal(truth["size_mu"][z], truth["size_sigma"][z])),
            "count": rng.poisson(truth["count_mu"][z]),
            "flag": rng.binomial(1, truth["flag_p"][z]),
            "kind": rng.multinomial(1, truth["kind_p"][z]).argmax(1),
        }
    )
    values = quiet_fit(SCHEMA, frame, k, seed, cores=1).posterior.values
    drawn = quantities({name: array[::4] for name, array in values.items()}, frame)
    true = quantities({name: array[None] for name, array in truth.items()}, frame)
    return {name: ((drawn[name] < true[name]).sum() + rng.random()) / (len(drawn[name]) + 1) for name in true}


def study(seeds, spread=map):
    ranks = pd.DataFrame(spread(one_table, seeds))
    return {
        name: {
            "coverage of 90 %": ranks[name].between(0.05, 0.95).mean(),
            "p of uniformity": stats.kstest(ranks[name], "uniform").pvalue,
        }
        for name in ranks
    }
