"""WAIC, LOO and the criteria based on the maximum likelihood."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from mixtab.data.dataset import Dataset
from mixtab.posterior.psis import smooth_log_weights

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

UNRELIABLE_PENALTY = 0.4  # of one row, in WAIC (Vehtari, Gelman and Gabry, 2017)
_FEW_ROWS = 4  # so many rows cannot decide between two fits
_FAR_OUT = 3  # times as far from the median as the next row
_IN_CACHE = 250_000  # values smoothed at a time


@dataclass(frozen=True, eq=False)
class Pointwise:
    """A criterion's terms for each distinct row, taken once."""

    elpd: np.ndarray
    penalty: np.ndarray
    data: Dataset
    n_draws: int
    pareto_k: np.ndarray | None = None  # LOO has it
    corrected: bool = False

    @property
    def weights(self) -> np.ndarray:
        return self.data.distinct.unit_weights * self.data.informative

    @property
    def total(self) -> float:
        return float(self.weights @ self.elpd)

    @property
    def effective_parameters(self) -> float:
        return float(self.weights @ self.penalty)

    @property
    def good_k(self) -> float:
        return min(1 - 1 / np.log10(max(self.n_draws, 11)), 0.7)

    def count_k_above(self, limit: float) -> float:
        assert self.pareto_k is not None
        return float(self.weights @ (self.pareto_k > limit))

    def standard_error(self) -> float:
        return self._error_of(self.elpd)

    def difference(self, other: "Pointwise", robust: bool = True) -> tuple[float, float]:
        """This fit's total minus another's, and the paired standard error.

        A few wild rows would swamp both, so `robust` pulls their terms in to a few times the next largest. Where no
        row stands out so far, it changes nothing.
        """
        terms = self.elpd - other.elpd
        terms = _winsorised(terms, self.data.independent_rows) if robust else terms
        return float(self.weights @ terms), self._error_of(terms)

    def _error_of(self, terms: np.ndarray) -> float:
        centred = (terms - np.average(terms, weights=self.weights)) * (self.weights > 0)
        if self.data.sampling.is_simple:
            return float(np.sqrt(self.weights @ centred**2))
        return float(np.sqrt(self.data.sampling.covariance(lambda rows: centred[self.data.places[rows], None]).item()))

    def for_arviz(self, data: Dataset) -> "ELPDData":
        from arviz_stats.utils import ELPDDataLOO

        from mixtab.posterior.arviz_waic import ELPDDataWAIC

        def by_row(values: np.ndarray, name: str) -> xr.DataArray:
            return xr.DataArray(values, {"row": np.arange(len(values))}, "row", name=name)

        common = {
            "elpd": self.total,
            "se": self.standard_error(),
            "p": self.effective_parameters,
            "n_samples": self.n_draws,
            "n_data_points": round(data.n_observations),
            "scale": "log",
            "good_k": self.good_k,
            "elpd_i": by_row(
                self.elpd[data.places] * data.row_weights * data.distinct.starts_unit[data.places], "elpd_i"
            ),
        }
        if self.pareto_k is None:
            return ELPDDataWAIC(**common, warning=bool(self.weights @ (self.penalty > UNRELIABLE_PENALTY)))
        pareto_k = by_row(self.pareto_k[data.places], "pareto_k")
        warning = self.count_k_above(self.good_k) > 0
        return ELPDDataLOO(**common, warning=warning, pareto_k=pareto_k, approx_posterior=self.corrected)


def _winsorised(terms: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows` is how many rows each term stands for."""
    centre = np.quantile(terms, 0.5, method="inverted_cdf", weights=rows)
    ordinary = 1 - min((_FEW_ROWS + 0.5) / rows.sum(), 0.1)
    reach = _FAR_OUT * max(np.quantile(np.abs(terms - centre), ordinary, method="inverted_cdf", weights=rows), 1.0)
    return np.clip(terms, centre - reach, centre + reach)


def log_mean_exp(values: np.ndarray, axis: int = 0) -> np.ndarray:
    top = values.max(axis, keepdims=True)
    shifted = values - top
    return np.log(np.exp(shifted, out=shifted).mean(axis)) + top.squeeze(axis)


def pointwise(
    map_log_likelihood: Callable[[Callable[[np.ndarray, slice], np.ndarray]], list[np.ndarray]],
    data: Dataset,
    n_draws: int,
    correction: np.ndarray | None,
    with_loo: bool,
    efficiency: float = 1.0,
) -> list[Pointwise]:
    """WAIC, and LOO if asked. `correction` is log p - log q for draws from an approximation."""
    # Leaving a row out takes one of its count from the posterior, but the whole of its sampling weight.
    left_out = np.ones(len(data.distinct))
    if data.weights_are == "sampling":
        left_out = np.bincount(data.places, data.row_weights**2) / np.maximum(data.distinct.weights, 1e-300)

    def terms(log_likelihood: np.ndarray, weights: np.ndarray) -> np.ndarray:
        found = [log_mean_exp(log_likelihood, 1), weights * log_likelihood.var(1, ddof=min(n_draws - 1, 1))]
        if with_loo:
            log_weights = -weights[:, None] * log_likelihood
            if correction is not None:
                log_weights += correction
            pareto_k = smooth_log_weights(log_weights, efficiency)
            found += [log_mean_exp(log_weights + log_likelihood, 1) - log_mean_exp(log_weights, 1), pareto_k]
        return np.array(found)

    def keep(log_likelihood: np.ndarray, rows: slice) -> np.ndarray:
        by_row, step = log_likelihood.T, max(_IN_CACHE // n_draws, 1)
        parts = (slice(start, start + step) for start in range(0, len(by_row), step))
        return np.hstack([terms(by_row[part].copy(), left_out[rows][part]) for part in parts])

    density, variance, *loo = np.hstack(map_log_likelihood(keep))
    found = [Pointwise(density - variance, variance, data, n_draws)]
    if with_loo:
        found.append(Pointwise(loo[0], density - loo[0], data, n_draws, loo[1], correction is not None))
    return found


def likelihood_criteria(log_likelihood: float, n_parameters: int, n_rows: float, entropy: float) -> dict[str, float]:
    """Lower is better. `entropy` is that of the memberships, summed over the rows."""
    deviance = -2 * log_likelihood
    bic = deviance + n_parameters * np.log(n_rows)
    return {
        "aic": deviance + 2 * n_parameters,
        "bic": bic,
        "sabic": deviance + n_parameters * np.log((n_rows + 2) / 24),
        "icl": bic + 2 * entropy,
        "caic": bic + n_parameters,
        "awe": deviance + 2 * entropy + 2 * n_parameters * (np.log(n_rows) + 1.5),
    }
