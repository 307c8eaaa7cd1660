"""How often `Schema.infer` picks the generating family, or one that predicts new rows as well."""

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

import mixtab as mt
from benchmarks.studies.simulated import quiet_fit

TABLES = 60

AS_WELL = 0.01  # log units a row


def generators(rng, k):
    """By family: clusters -> values."""

    def between(low, high):
        return np.geomspace(low, high, k)[rng.permutation(k)] * rng.lognormal(0, 0.1, k)

    mean, scale, shape, rate, p = (
        rng.normal(0, 4, k),
        between(5, 50),
        between(1.5, 5),
        between(2, 14),
        between(0.2, 0.7),
    )
    psi, splits = rng.uniform(0.5, 0.85, k), rng.dirichlet(np.ones(4), k)

    def some(z):
        return rng.random(len(z)) < psi[z]

    def counts(z):
        return rng.negative_binomial(shape[z], shape[z] / (shape[z] + 2 * rate[z]))

    return {
        "normal": lambda z: rng.normal(mean[z], shape[z] / 2),
        "student_t": lambda z: mean[z] + rng.standard_t(3, len(z)),
        "gamma": lambda z: rng.gamma(shape[z], scale[z]),
        "lognormal": lambda z: rng.lognormal(np.log(scale[z]), 0.8),
        "hurdle_gamma": lambda z: some(z) * rng.gamma(shape[z], scale[z]),
        "hurdle_lognormal": lambda z: some(z) * rng.lognormal(np.log(scale[z]), 0.8),
        "beta": lambda z: rng.beta(8 * p[z], 8 * (1 - p[z])),
        "poisson": lambda z: rng.poisson(rate[z]),
        "negative_binomial": counts,
        "zero_inflated_poisson": lambda z: some(z) * rng.poisson(2 + rate[z]),
        "zero_inflated_negative_binomial": lambda z: some(z) * counts(z),
        "binomial": lambda z: rng.binomial(10, p[z]),
        "bernoulli": lambda z: rng.binomial(1, p[z]),
        "categorical": lambda z: rng.multinomial(1, splits[z]).argmax(1),
        "ordinal": lambda z: (
            1 + (rng.random((len(z), 1)) > expit(np.array([-2, -0.5, 1, 1.5]) - mean[z, None] / 4)).sum(1)
        ),
    }


def held_out_score(family, name, train, test, k):
    """With the true clusters given. On whole numbers, a density is integrated over those that round to each."""
    fit = quiet_fit({name: family}, train, k, 0, method="em", labels="cluster", cores=1)
    if not (fit.schema[name].kind == "continuous" and (test[name] % 1 == 0).all()):
        return fit.score_samples(test, use_labels=True).mean()
    at_mass = (test[name] == 0) & (fit.schema[name].support == "non-negative")
    steps = np.linspace(-0.45, 0.45, 10)
    scores = [fit.score_samples(test.assign(**{name: test[name] + step * ~at_mass}), use_labels=True) for step in steps]
    return (logsumexp(scores, axis=0) - np.log(len(steps))).mean()


def one_table(seed):
    rng, k = np.random.default_rng([4, seed]), 1 + seed % 4
    makers = generators(rng, k)
    names = rng.choice(list(makers), 10, replace=False).tolist()
    clusters = [rng.integers(k, size=n) for n in (int(rng.integers(400, 2000)), 5000)]
    train, test = (pd.DataFrame({name: makers[name](z) for name in names}).assign(cluster=z) for z in clusters)
    rows = []
    for name, family in mt.Schema.infer(train, exclude=["cluster"]).items():
        good = exact = family.name == name
        if not exact:
            try:
                true = held_out_score(mt.Binomial(10) if name == "binomial" else name, name, train, test, k)
                good = held_out_score(family, name, train, test, k) > true - AS_WELL
            except mt.DataError:  # the chosen family cannot even take the new rows
                good = False
        rows.append({"family": name, "chosen": family.name, "exact": exact, "exact or as good": good})
    return rows


def study(seeds, spread=map):
    table = pd.DataFrame([row for rows in spread(one_table, seeds) for row in rows])
    by_family = table.groupby("family")["exact or as good"].mean()
    return table[["exact", "exact or as good"]].mean().to_dict() | {
        f"worst family ({by_family.idxmin()})": by_family.min()
    }
