"""The figures of a table whose rows stayed on Dask's workers. Its posterior holds only a sample of them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

import numpy as np

from mixtab.data.dataset import Dataset
from mixtab.posterior.criteria import Pointwise

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


@dataclass(frozen=True, eq=False)
class CriterionTotals:
    """WAIC or LOO."""

    k: int
    elpd: float
    effective_parameters: float
    standard_error: float
    n_draws: int
    warning: bool
    k_above: Mapping[float, float]  # LOO: the rows whose Pareto k is above `good_k`, and above 1
    paired_errors: Mapping[int, float]  # of the difference from each K of the same sweep


@dataclass(frozen=True, eq=False)
class Totals:
    n_rows: int
    n_observations: float
    overall: Mapping[str, np.ndarray]  # each column's mean, or its levels' shares
    max_log_likelihood: float
    assignments: np.ndarray  # (assigned, true)
    entropy: float
    criteria: tuple[CriterionTotals, ...]  # WAIC and LOO, unless the method is EM


@dataclass(frozen=True, eq=False, kw_only=True)
class WholeTable(Pointwise):
    """The terms of the sample's rows, with the sums of the whole table's."""

    sums: CriterionTotals
    n_observations: float

    @classmethod
    def of(cls, sample: Pointwise, sums: CriterionTotals, n_observations: float) -> "WholeTable":
        own = {field.name: getattr(sample, field.name) for field in fields(sample)}
        return replace(cls(**own, sums=sums, n_observations=n_observations), n_draws=sums.n_draws)

    @property
    def total(self) -> float:
        return self.sums.elpd

    @property
    def effective_parameters(self) -> float:
        return self.sums.effective_parameters

    def count_k_above(self, limit: float) -> float:
        return self.sums.k_above[limit]

    def standard_error(self) -> float:
        return self.sums.standard_error

    def difference(self, other: Pointwise, robust: bool = True) -> tuple[float, float]:
        """Never robust, which would take the rows themselves; among so many, a few matter little."""
        assert isinstance(other, WholeTable)
        return self.total - other.total, self.sums.paired_errors[other.sums.k]

    def for_arviz(self, data: Dataset) -> "ELPDData":
        """Without values by row, which ArviZ would take for the whole table's."""
        found, n_rows = super().for_arviz(data), round(self.n_observations)
        return replace(found, n_data_points=n_rows, warning=self.sums.warning, elpd_i=None, pareto_k=None)
