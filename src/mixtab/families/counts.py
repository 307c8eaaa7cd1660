"""Families for counts."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator

from mixtab.errors import SchemaError
from mixtab.families.base import ExponentialFamily, Family, Tensor, Terms
from mixtab.families.observed import Observed
from mixtab.families.parameters import Parameter, positive, probability

# Beyond this a negative binomial is a Poisson, and its differences of log-gammas lose their digits.
_LARGEST_ALPHA = 1e6


def _mean_count(column: Observed) -> Parameter:
    return positive(max(column.mean, 0.5 / column.weights.sum()))


class Poisson(ExponentialFamily):
    """Counts whose variance equals their mean.

    Parameters
    ----------
    mu : Prior, optional
        A prior for the mean.

    Examples
    --------
    >>> schema = mt.Schema({"visits": mt.Poisson(missing=[999])})
    """

    support = "count"
    parameter_names = ("mu",)
    takes_shift = True

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        return {"mu": _mean_count(column)}

    def terms(self, value: Tensor, mu: Tensor, shift: Any = 0.0) -> Terms:
        return [(value, pt.log(mu)), (pt.exp(shift), -mu), (value * shift - pt.gammaln(value + 1), 1)]

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray) -> np.ndarray:
        return rng.poisson(mu)

    def expected(self, mu: np.ndarray) -> np.ndarray:
        return mu


class NegativeBinomial(Family):
    """Counts that vary more than a Poisson's.

    Parameters
    ----------
    mu, alpha : Prior, optional
        Priors for the mean and the shape. The variance is mu + mu² / alpha.

    Examples
    --------
    >>> schema = mt.Schema({"purchases": mt.NegativeBinomial(shared=["alpha"])})
    """

    support = "count"
    parameter_names = ("mu", "alpha")
    takes_shift = True

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        shape = np.clip(2 * (column.mean / column.sd) ** 2, 2, _LARGEST_ALPHA / 10)
        return {"mu": _mean_count(column), "alpha": positive(shape, width=2.0, ceiling=_LARGEST_ALPHA)}

    def log_density(self, value: Tensor, mu: Tensor, alpha: Tensor, shift: Any = 0.0) -> Tensor:
        odds, ways = mu / alpha, pt.gammaln(value + alpha) - pt.gammaln(alpha) - pt.gammaln(value + 1)
        return ways + value * pt.log(odds) + value * shift - (value + alpha) * pt.log1p(odds * pt.exp(shift))

    def draw(self, rng: Generator, like: np.ndarray, mu: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return rng.poisson(rng.gamma(alpha, mu / alpha))

    def expected(self, mu: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        return mu


class _ZeroInflated(Family, abstract=True):
    """A value of the family `counts` with probability `psi`, and otherwise zero."""

    support = "count"
    takes_shift = True
    counts: Any

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        nonzero = column.positive.weights.sum() / column.weights.sum()
        psi = (1 + nonzero) / 2 if column.positive.mean < 3 else nonzero
        return {"psi": probability(psi), **self.counts.parameters(column.map(lambda x: x / max(psi, 0.01)))}

    def log_density(self, value: Tensor, psi: Tensor, **rest: Tensor) -> Tensor:
        counted, at_zero = (pt.log(psi) + self.counts.log_density(x, **rest) for x in (value, pt.zeros((1, 1))))
        extra = pt.log1p(-psi)
        return pt.switch(value > 0, counted, extra + pt.softplus(at_zero - extra))

    def draw(self, rng: Generator, like: np.ndarray, psi: np.ndarray, **rest: np.ndarray) -> np.ndarray:
        return np.where(rng.random(psi.shape) < psi, self.counts.draw(rng, like, **rest), 0)

    def expected(self, psi: np.ndarray, mu: np.ndarray, **_: np.ndarray) -> np.ndarray:
        return psi * mu


class ZeroInflatedPoisson(_ZeroInflated):
    """Poisson counts with extra zeros.

    Parameters
    ----------
    psi : Prior, optional
        A prior for the probability of not being an extra zero.
    mu : Prior, optional
        A prior for the Poisson's mean.

    Examples
    --------
    >>> schema = mt.Schema({"cigarettes": mt.ZeroInflatedPoisson(given=["age"])})
    """

    counts = Poisson()
    parameter_names = ("psi", "mu")


class ZeroInflatedNegativeBinomial(_ZeroInflated):
    """Negative binomial counts with extra zeros.

    Parameters
    ----------
    psi : Prior, optional
        A prior for the probability of not being an extra zero.
    mu, alpha : Prior, optional
        Priors for the negative binomial's mean and shape.

    Examples
    --------
    >>> schema = mt.Schema({"sick_days": mt.ZeroInflatedNegativeBinomial(shared=["alpha"])})
    """

    counts = NegativeBinomial()
    parameter_names = ("psi", "mu", "alpha")


class Binomial(ExponentialFamily):
    """Successes in a known number of trials.

    Parameters
    ----------
    trials : int or str
        The number of trials, or the name of the column that has it.
    p : Prior, optional
        A prior for the probability of success.

    Examples
    --------
    >>> schema = mt.Schema({"correct": mt.Binomial(trials=20), "opened": mt.Binomial(trials="emails_sent")})
    """

    support = "count"
    parameter_names = ("p",)
    option_names = ("trials",)
    is_vector = True  # the successes, then the trials
    n_given = 1

    def __init__(self, trials: int | str | None = None, **priors: Any) -> None:
        super().__init__(trials=trials, **priors)
        trials = self.options.get("trials")
        if not isinstance(trials, str) and not (isinstance(trials, int) and trials > 0):
            raise SchemaError(
                f"binomial needs a whole number or a column, as in mt.Binomial(trials=10); got {trials!r}."
            )

    def sources(self, name: str) -> tuple[str | int, ...]:
        return name, self.options["trials"]

    def objection_to_rows(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        bad = ~np.isnan(values[:, 0]) & ~(values[:, 0] <= values[:, 1])
        return bad, f"its trials ({self.options['trials']}) are fewer or missing; mend them, or use 'negative_binomial'"

    def parameters(self, column: Observed) -> dict[str, Parameter]:
        successes, trials = column.weights @ column.values
        return {"p": probability((successes + 0.5) / (trials + 1))}

    def terms(self, value: Tensor, p: Tensor) -> Terms:
        x, n = value[..., 0], value[..., 1]
        ways = pt.gammaln(n + 1) - pt.gammaln(x + 1) - pt.gammaln(n - x + 1)
        return [(x, pt.log(p) - pt.log1p(-p)), (n, pt.log1p(-p)), (ways, 1)]

    def draw(self, rng: Generator, like: np.ndarray, p: np.ndarray) -> np.ndarray:
        trials = np.broadcast_to(like[..., 1], p.shape)
        return np.stack([rng.binomial(trials.astype(int), p), trials], axis=-1)

    def expected(self, p: np.ndarray) -> np.ndarray:
        return p if isinstance(self.options["trials"], str) else p * self.options["trials"]

    def features(self, values: np.ndarray, levels: tuple) -> np.ndarray:
        successes, trials = values[..., 0], values[..., 1]
        return self.expected(successes / np.where(trials > 0, trials, np.nan))

    def exposure(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values[..., 1])
