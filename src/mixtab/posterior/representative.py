"""One parameter vector to stand for the whole posterior, where only one can be used."""

import numpy as np
from scipy.optimize import minimize

from mixtab.engine.density import Density
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.without_rows import PosteriorWithoutRows
from mixtab.threads import one_blas_thread

_ROWS, _STEPS = 5_000, 60
_PULL = 0.02  # towards the mean, in log units for a posterior standard deviation; new rows need it


def representative_point(posterior: Posterior) -> np.ndarray:
    """Near the posterior mean, but with memberships as close as can be to those averaged over the draws.

    The mean alone is too sure of rows where the posterior is wide. So this minimises the Kullback-Leibler divergence
    of the memberships, which is the log-likelihood less its expectation under the averaged ones.
    """
    if isinstance(posterior, PosteriorWithoutRows):
        return posterior.representative
    model, flat = posterior.model, posterior.draws.flat
    if len(flat) == 1:
        return flat[0]
    mean = model.unconstrain({name: draws.mean(0, keepdims=True) for name, draws in posterior.values.items()})[0]
    table, sd = posterior.data.table.sample(_ROWS, np.random.default_rng(0)), flat.std(0)
    density = Density(model, table)
    marginal, expected = density.evaluator(), density.evaluator()

    def divergence(step: np.ndarray) -> tuple[float, np.ndarray]:
        (value, gradient), (less, its_gradient) = marginal(mean + sd * step), expected(mean + sd * step)
        return value - less + _PULL * step @ step / 2, sd * (gradient - its_gradient) + _PULL * step

    with one_blas_thread(), expected.frozen(posterior.membership_of(table)):
        found = minimize(
            divergence, np.zeros(model.size), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS, "ftol": 0}
        )
    return mean + sd * found.x
