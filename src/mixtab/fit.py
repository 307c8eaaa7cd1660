"""A fitted mixture."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData

from mixtab import display, storage
from mixtab.checks import Checks, run_checks
from mixtab.data.frames import as_frame, as_names
from mixtab.data.sources import Unknown
from mixtab.errors import SchemaError, did_you_mean
from mixtab.inference.options import max_log_likelihood, require_whole
from mixtab.posterior import classification, groups, tables
from mixtab.posterior.classification import Classification
from mixtab.posterior.criteria import likelihood_criteria
from mixtab.posterior.describe import describe
from mixtab.posterior.diagnostics import Diagnostics, diagnose
from mixtab.posterior.imputation import impute
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.prediction import Predictor
from mixtab.posterior.predictive import simulate
from mixtab.schema import Schema
from mixtab.threads import one_blas_thread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Path = str | os.PathLike[str]

_LARGE_GROUPS = ("_log_likelihood", "_posterior_predictive")


class Fit:
    """What `Mixture.fit` returns, whatever the method. Results are computed when first asked for.

    Clusters are numbered from 0 by falling share. Results by row keep the table's index, and `df=None` means
    the fitted rows. Intervals are equal-tailed, and hold the probability `prob`.
    """

    def __init__(
        self, posterior: Posterior, schema: Schema, frame: pd.DataFrame, names: Sequence | None = None
    ) -> None:
        self._posterior, self._frame, self.schema = posterior, frame, schema
        known = posterior.space.encoding.known_clusters
        unnamed = (number for number in range(len(known), 3 * self.k) if str(number) not in map(str, known))
        self.clusters = pd.Index(list(names or [*known, *unnamed][: self.k]), name="cluster")

    @property
    def k(self) -> int:
        return self._posterior.space.k

    @property
    def method(self) -> str:
        return self._posterior.draws.method

    @property
    def seed(self) -> int:
        """The seed that gives this fit again, whether or not you chose it."""
        return self._posterior.seed

    def rename(self, names: Mapping[Any, Any]) -> "Fit":
        """The same fit with other names for some clusters, as in `fit.rename({0: "Big spenders"})`."""
        renamed = self.clusters.tolist()
        for old, new in names.items():
            renamed[self._position(old)] = new.item() if isinstance(new, np.generic) else new
        if len(set(map(str, renamed))) < self.k or not all(isinstance(name, str | int | float) for name in renamed):
            raise SchemaError(f"The clusters need distinct texts or numbers as names, not {renamed}.")
        fit = Fit(self._posterior, self.schema, self._frame, renamed)
        vars(fit).update({name: value for name, value in vars(self).items() if name in ("_checks", *_LARGE_GROUPS)})
        return fit

    def _position(self, cluster: Any) -> int:
        names = self.clusters.tolist()
        if cluster in names:
            return names.index(cluster)
        if cluster in range(self.k):
            return int(cluster)
        raise SchemaError(f"There is no cluster {cluster!r} among {names}.{did_you_mean(cluster, names)}")

    # The clusters

    @property
    def shares(self) -> pd.Series:
        return pd.Series(self._posterior.shares, self.clusters, name="share")

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Every parameter, in its column's own units. EM has no sd, interval or ESS."""
        return tables.summary(self._posterior, self.clusters, prob)

    def profiles(self, *, tidy: bool = False, prob: float = 0.9) -> pd.DataFrame:
        """Each column's expected value, or each level's probability, by cluster and overall.

        With `tidy`, one row for each column, level and cluster, with intervals.
        """
        table = tables.profile_table(self._posterior, self.clusters, prob)
        if tidy:
            return table
        first = table.iloc[:: self.k].set_index(["column", "level"])
        wide = pd.DataFrame(table["mean"].to_numpy().reshape(-1, self.k), first.index, self.clusters)
        wide.insert(self.k, "overall", first["overall"].to_numpy(), allow_duplicates=True)
        return wide

    def coefficients(self, reference: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """The covariates' log odds and odds ratios, in their own units, against one cluster (by default the first)."""
        if not self._posterior.space.coefficient:
            raise SchemaError("This fit has no covariates; name them in Mixture(..., covariates=[...]).")
        return tables.coefficients(
            self._posterior, self.clusters, 0 if reference is None else self._position(reference), prob
        )

    def importance(self) -> pd.Series:
        """The share of the uncertainty about a row's cluster that each column alone removes, highest first."""
        return classification.importance(self._posterior)

    def classification(self) -> Classification:
        return classification.classification(self._posterior, self.clusters)

    def exemplars(self, n: int = 10) -> pd.DataFrame:
        """The `n` most typical rows of each cluster."""
        positions, clusters = classification.exemplars(self._posterior, require_whole("n", n, 1))
        probability = self._posterior.membership[self._posterior.space.problem.places[positions], clusters]
        return _with_columns(self._frame.iloc[positions], cluster=self.clusters[clusters], probability=probability)

    def describe(self, df: Any, columns: Iterable[str], prob: float = 0.9) -> pd.DataFrame:
        """Means and level shares by cluster of other columns of `df`, corrected for classification error."""
        frame = self._frame if df is None else as_frame(df)
        with one_blas_thread():
            return describe(self._posterior, frame, self._frame.index, as_names(columns), self.clusters, prob)

    # Whether to trust them

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnose(self._posterior, self.clusters.tolist())

    def check(self) -> Checks:
        """Posterior predictive checks by column and by pair of columns."""
        return self._checks

    @cached_property
    def _checks(self) -> Checks:
        with one_blas_thread():
            return run_checks(self._posterior)

    @property
    def max_log_likelihood(self) -> float:
        """With all constants, in the data's units."""
        return max_log_likelihood(self._posterior)

    @property
    def n_parameters(self) -> int:
        return self._posterior.space.size

    @property
    def n_observations(self) -> float:
        """The total weight of the rows in which anything was observed."""
        return self._posterior.space.problem.n_observations

    @property
    def aic(self) -> float:
        return self._likelihood_criteria["aic"]

    @property
    def bic(self) -> float:
        return self._likelihood_criteria["bic"]

    @cached_property
    def _likelihood_criteria(self) -> dict[str, float]:
        entropy = classification.total_entropy(self._posterior)
        return likelihood_criteria(self.max_log_likelihood, self.n_parameters, self.n_observations, entropy)

    def waic(self) -> ELPDData:
        self._require_posterior("WAIC")
        return self._posterior.waic.for_arviz(self._posterior.space.problem)

    def loo(self) -> ELPDData:
        self._require_posterior("LOO")
        return self._posterior.waic_and_loo[1].for_arviz(self._posterior.space.problem)

    def _require_posterior(self, what: str) -> None:
        if self.method == "em":
            raise SchemaError(
                f"{what} needs a posterior, and EM gives a point. Use fit.bic, or method='nuts' or 'advi'."
            )

    # Rows

    def predict_proba(self, df: Any = None, *, unknown: Unknown = "error", absent: Unknown = "error") -> pd.DataFrame:
        """Each row's probability of each cluster, averaged over the posterior. A Dask DataFrame stays lazy.

        With "missing", `unknown` levels and `absent` columns are treated as missing values.
        """
        return self._predictor(unknown, absent).apply("probabilities", df)

    def predict(self, df: Any = None, *, unknown: Unknown = "error", absent: Unknown = "error") -> pd.Series:
        """Each row's most probable cluster."""
        return self._predictor(unknown, absent).apply("clusters", df)

    def score_samples(self, df: Any = None, *, unknown: Unknown = "error", absent: Unknown = "error") -> pd.Series:
        """Each row's log predictive density."""
        return self._predictor(unknown, absent).apply("log_densities", df)

    def _predictor(self, unknown: Unknown, absent: Unknown) -> Predictor:
        return Predictor(self._posterior, self.clusters, self._frame.index, unknown, absent)

    def impute(self, df: Any = None, n: int | None = None, seed: int | None = None) -> Any:
        """The table with each missing cell filled by its predictive mean, or its most probable level.

        With `n`, a list of that many random completions, for multiple imputation.
        """
        rng = self._posterior.rng(6) if seed is None else np.random.default_rng(seed)
        count = None if n is None else require_whole("n", n, 1)
        frames = impute(self._posterior, self._frame if df is None else as_frame(df), count, rng)
        if isinstance(df, pd.DataFrame):  # with its headers as they were
            frames = [frame.set_axis(df.columns, axis=1) for frame in frames]
        return frames[0] if n is None else frames

    def simulate(self, n: int, seed: int | None = None, *, clusters: bool = False) -> pd.DataFrame:
        """New rows from the posterior predictive distribution; with `clusters`, their cluster too."""
        table, drawn = simulate(self._posterior, require_whole("n", n, 1), np.random.default_rng(seed))
        frame = self._posterior.space.encoding.write(table)
        return _with_columns(frame, cluster=self.clusters[drawn]) if clusters else frame

    # InferenceData and files

    @cached_property
    def idata(self) -> xr.DataTree:
        """ArviZ's InferenceData. docs/file-format.md lists its groups."""
        posterior, names = self._posterior, self.clusters.tolist()
        space, table = posterior.space, posterior.space.problem.rows()
        found = {
            "/": xr.Dataset(attrs={"inference_library": "mixtab", "method": self.method}),
            "posterior": groups.parameter_group(posterior.quantities, len(posterior.draws.points), names),
            "sample_stats": groups.sample_stats_group(posterior),
            "observed_data": groups.observed_group(space, table),
        }
        if (constants := groups.constant_group(space, table)).data_vars:
            found["constant_data"] = constants
        derived = {
            "log_likelihood": lambda: self._log_likelihood,
            "posterior_predictive": lambda: self._posterior_predictive,
            "membership": lambda: groups.membership_group(posterior, names),
            "checks": lambda: self._checks.to_dataset(),
        }
        for name, make in derived.items():
            try:
                found[name] = make()
            except Exception as error:  # this is the way to the draws, and to saving them
                warnings.warn(f"The group {name!r} is left out, because it failed: {error!r}.", stacklevel=3)
        return xr.DataTree.from_dict(found)

    @cached_property
    def _log_likelihood(self) -> xr.Dataset:
        return groups.log_likelihood_group(self._posterior)

    @cached_property
    def _posterior_predictive(self) -> xr.Dataset:
        posterior = self._posterior
        return groups.predictive_group(posterior.space, posterior.values, len(posterior.draws.points), posterior.rng(7))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("idata", *_LARGE_GROUPS)}

    def save(self, path: Path) -> None:
        """Write one netCDF file, which `mt.load` and ArviZ both open. It holds the modelled columns' values."""
        storage.save(path, self.idata, [self])

    def report(self, path: Path) -> None:
        """Write one self-contained HTML page."""
        from mixtab.report import write_report

        write_report(path, self)

    # Figures. Matplotlib loads when the first is drawn.

    def plot_profiles(self, columns: Iterable[str] | None = None, *, top: int = 24) -> "Figure":
        """Each column by cluster, with intervals, against the overall figure; the `top` most separating first."""
        from mixtab.plots.profiles import plot_profiles

        return plot_profiles(self, columns, top)

    def plot_ppc(self, columns: Iterable[str] | None = None, *, top: int = 24) -> "Figure":
        """Observed against replicated values; the `top` worst fitting columns first."""
        from mixtab.plots.ppc import plot_ppc

        return plot_ppc(self, columns, top)

    def plot_pairs(self, *, top: int = 40) -> "Figure":
        """The dependence left within clusters, among the `top` columns that have most."""
        from mixtab.plots.pairs import plot_pairs

        return plot_pairs(self, top)

    def plot_map(self, compare: str | None = None) -> "Figure":
        """Rows in two principal components; with compare="kmeans", beside k-means."""
        from mixtab.plots.map import plot_map

        return plot_map(self, compare)

    def plot_matrix(self) -> "Figure":
        """The table as a heat map, with rows sorted by cluster."""
        from mixtab.plots.matrix import plot_matrix

        return plot_matrix(self)

    def plot_importance(self, *, top: int = 30) -> "Figure":
        from mixtab.plots.importance import plot_importance

        return plot_importance(self, top)

    def __repr__(self) -> str:
        return display.fit_text(self)

    def _repr_html_(self) -> str:
        return display.fit_html(self)


def _with_columns(frame: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """The frame with these columns in front, under names that it does not have already."""
    frame = frame.copy(deep=False)
    for position, (name, values) in enumerate(columns.items()):
        while name in frame.columns:
            name += "_"
        frame.insert(position, name, np.asarray(values))
    return frame
