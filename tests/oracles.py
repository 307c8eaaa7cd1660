"""Every family as SciPy has it: the independent statement that mixtab's is held to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.special import expit, logsumexp

import mixtab as mt


class Weibull(mt.Family):
    """A family as a user would write it."""

    support = "positive"

    def parameters(self, column):
        return {
            "alpha": mt.Prior("LogNormal", mu=0.5, sigma=1),
            "beta": mt.Prior("LogNormal", mu=np.log(column.mean), sigma=1.5),
        }

    def distribution(self, alpha, beta):
        return pm.Weibull.dist(alpha, beta)


@dataclass
class Case:
    family: mt.Family
    scipy: object  # parameters of one cluster -> a frozen distribution, or the like
    truth: tuple  # the parameters of two clusters

    @property
    def columns(self):
        return list(self.family.options.get("columns", ["x"]))

    def draw(self, clusters, rng):
        rows = [self.scipy(**truth).rvs(len(clusters), random_state=rng) for truth in self.truth]
        values = np.array(rows, float)[clusters, np.arange(len(clusters))]
        return pd.DataFrame(values.reshape(len(clusters), -1), columns=self.columns)

    def log_density(self, frame, **parameters):
        """Zero for a missing cell."""
        values, distribution = frame[self.columns].to_numpy(), self.scipy(**parameters)
        density = getattr(distribution, "logpdf", None) or distribution.logpmf
        if len(self.columns) > 1:
            return np.array([0.0 if np.isnan(row).all() else density(row) for row in values])
        seen, found = ~np.isnan(values[:, 0]), np.zeros(len(values))
        found[seen] = density(values[seen, 0])
        return found


@dataclass
class WithZeros:
    psi: float
    inner: object

    def rvs(self, size, random_state):
        return self.inner.rvs(size, random_state=random_state) * (random_state.random(size) < self.psi)

    def logpdf(self, x):
        if hasattr(self.inner, "pmf"):
            return np.log(self.psi * self.inner.pmf(x) + (1 - self.psi) * (x == 0))
        return np.where(x > 0, np.log(self.psi) + self.inner.logpdf(x), np.log(1 - self.psi))

    def mean(self):
        return self.psi * self.inner.mean()


@dataclass
class WholePart:
    inner: object

    def rvs(self, size, random_state):
        return np.floor(self.inner.rvs(size, random_state=random_state))

    def logpmf(self, x):
        return self.inner.logsf(x) + np.log(-np.expm1(self.inner.logsf(x + 1) - self.inner.logsf(x)))

    def mean(self):
        return self.inner.sf(np.arange(1, 100_000)).sum()


@dataclass
class Counts:
    p: np.ndarray
    alpha: float | None = None

    def rvs(self, size, random_state):
        p = random_state.dirichlet(self.alpha * np.array(self.p), size) if self.alpha else self.p
        return random_state.multinomial(random_state.integers(5, 30, size), p)

    def logpdf(self, row):
        seen = ~np.isnan(row)
        counts, p = row[seen].astype(int), np.array(self.p)[seen]
        if counts.sum() == 0:
            return 0.0
        if self.alpha:
            return stats.dirichlet_multinomial.logpmf(counts, self.alpha * p, counts.sum())
        return stats.multinomial.logpmf(counts, counts.sum(), p / p.sum())


@dataclass
class Percentages:
    p: np.ndarray
    alpha: float

    def rvs(self, size, random_state):
        return 100 * random_state.dirichlet(self.alpha * np.array(self.p), size)

    def logpdf(self, row):
        seen, a = ~np.isnan(row), self.alpha * np.array(self.p)
        shares = row[seen] / 100
        if not seen.all():
            shares, a = np.append(shares, 1 - shares.sum()), np.append(a[seen], a[~seen].sum())
        return stats.dirichlet.logpdf(shares, a) - (len(a) - 1) * np.log(100)


@dataclass
class Correlated:
    mu: np.ndarray
    sigma: np.ndarray
    partial_corr: np.ndarray

    @property
    def covariance(self):
        ab, ac, bc_given_a = self.partial_corr
        bc = ab * ac + bc_given_a * np.sqrt((1 - ab**2) * (1 - ac**2))
        return np.array([[1, ab, ac], [ab, 1, bc], [ac, bc, 1]]) * np.outer(self.sigma, self.sigma)

    def rvs(self, size, random_state):
        return random_state.multivariate_normal(self.mu, self.covariance, size)

    def logpdf(self, row):
        seen = ~np.isnan(row)
        return stats.multivariate_normal.logpdf(row[seen], np.array(self.mu)[seen], self.covariance[seen][:, seen])


def levels(p):
    return stats.rv_discrete(values=(np.arange(len(p)), p))()


def gamma(mu, alpha):
    return stats.gamma(alpha, scale=mu / alpha)


def lognormal(mu, sigma):
    return stats.lognorm(sigma, scale=np.exp(mu))


def negative_binomial(mu, alpha):
    return stats.nbinom(alpha, alpha / (alpha + mu))


def two(**parameters):
    return tuple({name: values[cluster] for name, values in parameters.items()} for cluster in (0, 1))


ABC = ["a", "b", "c"]
SPLITS = ([0.6, 0.3, 0.1], [0.2, 0.3, 0.5])
CASES = {
    case.family.name: case
    for case in [
        Case(mt.Normal(), lambda mu, sigma: stats.norm(mu, sigma), two(mu=(-2, 4), sigma=(1, 2))),
        Case(mt.StudentT(), lambda mu, sigma, nu: stats.t(nu, mu, sigma), two(mu=(-2, 4), sigma=(1, 2), nu=(3, 5))),
        Case(mt.Gamma(), gamma, two(mu=(10, 60), alpha=(2, 5))),
        Case(mt.Lognormal(), lognormal, two(mu=(1, 3), sigma=(0.8, 0.5))),
        Case(
            mt.HurdleGamma(),
            lambda psi, **p: WithZeros(psi, gamma(**p)),
            two(psi=(0.5, 0.9), mu=(10, 60), alpha=(2, 5)),
        ),
        Case(
            mt.HurdleLognormal(),
            lambda psi, **p: WithZeros(psi, lognormal(**p)),
            two(psi=(0.5, 0.9), mu=(1, 3), sigma=(0.8, 0.5)),
        ),
        Case(mt.Beta(), lambda mu, nu: stats.beta(mu * nu, (1 - mu) * nu), two(mu=(0.2, 0.7), nu=(8, 5))),
        Case(mt.Poisson(), stats.poisson, two(mu=(2, 9))),
        Case(mt.NegativeBinomial(), negative_binomial, two(mu=(3, 20), alpha=(1.5, 4))),
        Case(
            mt.ZeroInflatedPoisson(), lambda psi, mu: WithZeros(psi, stats.poisson(mu)), two(psi=(0.5, 0.8), mu=(4, 11))
        ),
        Case(
            mt.ZeroInflatedNegativeBinomial(),
            lambda psi, **p: WithZeros(psi, negative_binomial(**p)),
            two(psi=(0.5, 0.8), mu=(8, 25), alpha=(3, 4)),
        ),
        Case(
            mt.DiscreteWeibull(),
            lambda scale, shape: WholePart(stats.weibull_min(shape, scale=scale)),
            two(scale=(3.5, 12), shape=(3, 1.5)),
        ),
        Case(mt.Binomial(trials=12), lambda p: stats.binom(12, p), two(p=(0.2, 0.7))),
        Case(mt.Bernoulli(), stats.bernoulli, two(p=(0.2, 0.7))),
        Case(mt.Categorical(), levels, two(p=SPLITS)),
        Case(
            mt.Ordinal(),
            lambda mu, cutpoints: levels(np.diff(expit(np.array(cutpoints) - mu), prepend=0, append=1)),
            two(mu=(-1, 1), cutpoints=[[-1.5, 0.2, 1.3]] * 2),
        ),
        Case(mt.Multinomial(columns=ABC), Counts, two(p=SPLITS)),
        Case(mt.DirichletMultinomial(columns=ABC), Counts, two(p=SPLITS, alpha=(4, 12))),
        Case(mt.Composition(columns=ABC, total=100), Percentages, two(p=SPLITS, alpha=(20, 40))),
        Case(
            mt.MvNormal(columns=ABC),
            Correlated,
            two(
                mu=([0, 10, -5], [3, 20, -4]),
                sigma=([1, 4, 2], [2, 3, 1]),
                partial_corr=([0.7, -0.3, 0.4], [-0.5, 0.2, 0]),
            ),
        ),
        Case(Weibull(), lambda alpha, beta: stats.weibull_min(alpha, scale=beta), two(alpha=(1.2, 3), beta=(5, 20))),
    ]
}


def table_for(case, n, seed, missing=0.1):
    """The case's columns beside a normal one that also tells the clusters apart."""
    rng = np.random.default_rng(seed)
    clusters = (rng.random(n) < 0.35).astype(int)
    frame = case.draw(clusters, rng).assign(guide=rng.normal(3.0 * clusters))
    return frame.mask(rng.random(frame.shape) < missing), {"x": case.family, "guide": "normal"}


def row_log_likelihood(case, frame, values):
    """For one set of parameters under the posterior's names."""
    scores = []
    for cluster, share in enumerate(values["share"]):
        own = {name: values[f"x_{name}"] for name in case.truth[0]}
        own = {name: value if name == "cutpoints" else value[cluster] for name, value in own.items()}
        guide = stats.norm.logpdf(frame["guide"], values["guide_mu"][cluster], values["guide_sigma"][cluster])
        scores.append(np.log(share) + case.log_density(frame, **own) + np.nan_to_num(guide))
    return logsumexp(scores, axis=0)
