"""A model with its draws, and what follows from them row by row. Each result is computed once, when first needed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mixtab.data.dataset import Dataset
from mixtab.data.table import Table
from mixtab.engine.density import predict
from mixtab.engine.shard import Prediction
from mixtab.model.model import Model
from mixtab.posterior.convergence import Mixing, measure_mixing, relative_efficiency
from mixtab.posterior.criteria import Pointwise, log_mean_exp, pointwise
from mixtab.posterior.draws import Draws, draws_for_rows, evenly
from mixtab.posterior.membership import RedundantClusters, find_redundant, mean_membership
from mixtab.posterior.quantities import Quantity, quantities, side_by_side
from mixtab.posterior.totals import Totals, WholeTable
from mixtab.posterior.uncertainty import Uncertainty, find_uncertainty
from mixtab.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class Posterior:
    model: Model
    data: Dataset
    draws: Draws
    seed: int
    cores: int
    totals: Totals | None = None  # if `data` is only a sample of the rows that were fitted

    def rng(self, purpose: int) -> np.random.Generator:
        """A stream of its own for each purpose, so that results do not depend on the order of asking."""
        return np.random.default_rng([self.seed, purpose])

    @property
    def n_observations(self) -> float:
        return (self.totals or self.data).n_observations

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """The parameters, with chains and draws on one axis."""
        return self.model.constrain(self.draws.flat)

    @cached_property
    def quantities(self) -> list[Quantity]:
        return quantities(self.model, self.data.table, self.values)

    @cached_property
    def shares(self) -> np.ndarray:
        return self.quantities[0].values.mean(0)

    @cached_property
    def mixing(self) -> Mixing:
        """R-hat and ESS of every scalar in `quantities`."""
        found = self.draws.mixing or measure_mixing(side_by_side(self.quantities, len(self.draws.points)), self.cores)
        return found if self.draws.method == "nuts" else found._replace(rhat=np.full_like(found.rhat, np.nan))

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """Under EM or a survey's design, what intervals come from in place of the draws."""
        with one_blas_thread():
            return find_uncertainty(self.model, self.data, self.draws, self.cores, self.n_observations)

    def uncertain_points(self, count: int) -> np.ndarray:
        """Up to `count` parameter vectors that vary as much as the fit is uncertain, whatever its method."""
        points = self.uncertainty.points if self.uncertainty else self.draws.flat
        return points[evenly(len(points), count)]

    def points_for(self, table: Table) -> np.ndarray:
        return self.draws.flat[draws_for_rows(len(self.draws.flat), len(table))]

    def membership_of(self, table: Table) -> np.ndarray:
        if not len(table):
            return np.zeros((0, self.model.k))
        return mean_membership(self.model, table, self.points_for(table), self.cores)

    def log_density_of(self, table: Table) -> np.ndarray:
        def keep(prediction: Prediction, _: slice) -> np.ndarray:
            return log_mean_exp(prediction.log_likelihood)

        return np.concatenate([[], *predict(self.model, table, self.points_for(table), keep, self.cores)])

    def map_log_likelihood[R](
        self, keep: Callable[[np.ndarray, slice], R], draws: np.ndarray | slice, rows: np.ndarray | slice = slice(None)
    ) -> list[R]:
        """What `keep` takes from the log-likelihoods, by draw and row, of each chunk of these distinct rows."""
        table, points = self.data.distinct.take(rows), self.draws.flat[draws]
        return predict(self.model, table, points, lambda found, part: keep(found.log_likelihood, part), self.cores)

    @cached_property
    def membership(self) -> np.ndarray:
        """Of the dataset's distinct rows."""
        return self.membership_of(self.data.distinct)

    @cached_property
    def counted_weights(self) -> np.ndarray:
        """Of the distinct rows, with zero for those in which nothing was observed, and for a unit's later rows."""
        return self.data.distinct.unit_weights * self.data.informative

    @cached_property
    def redundant(self) -> RedundantClusters:
        return find_redundant(
            self.model, self.data.n_observations, self.quantities[0].values, self.membership, self.counted_weights
        )

    @cached_property
    def waic(self) -> Pointwise:
        return self.waic_and_loo[0] if "waic_and_loo" in vars(self) else self._pointwise(with_loo=False)[0]

    @cached_property
    def waic_and_loo(self) -> list[Pointwise]:
        return self._pointwise(with_loo=True)

    def _pointwise(self, with_loo: bool) -> list[Pointwise]:
        table, statistics = self.data.distinct, self.draws.statistics
        used = draws_for_rows(len(self.draws.flat), len(table))
        correction = (statistics["lp"] - statistics["log_q"]).ravel()[used] if "log_q" in statistics else None
        efficiency = 1.0
        if with_loo and len(self.draws.points) > 1:
            efficiency = relative_efficiency(side_by_side(self.quantities, len(self.draws.points)), self.cores)
            efficiency = min(efficiency * len(self.draws.flat) / len(used), max(efficiency, 1))  # thinning raises it
        of_draws = partial(self.map_log_likelihood, draws=used)
        found = pointwise(of_draws, self.data, len(used), correction, with_loo, efficiency)
        if not self.totals:
            return found
        return [WholeTable.of(*pair, self.n_observations) for pair in zip(found, self.totals.criteria, strict=False)]
