"""The numbers of one fit, which displays, figures, reports and files read."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from mixtab.checks import Checks, run_checks
from mixtab.data.frames import as_frame, as_names
from mixtab.errors import SchemaError, did_you_mean
from mixtab.inference.methods import max_log_likelihood
from mixtab.inference.options import require_whole
from mixtab.mending import Advice, advise
from mixtab.palette import colour
from mixtab.posterior import classification, groups, tables
from mixtab.posterior.classification import Classification
from mixtab.posterior.criteria import likelihood_criteria
from mixtab.posterior.describe import describe
from mixtab.posterior.diagnostics import Diagnostics, diagnose
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.ratings import points_by_item
from mixtab.posterior.table_groups import constant_group, observed_group
from mixtab.posterior.without_rows import PosteriorWithoutRows
from mixtab.schema import Schema
from mixtab.threads import one_blas_thread

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_LARGE_GROUPS = ("log_likelihood", "posterior_predictive")


@dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """A posterior with its table and its clusters' names. Each result is computed when first asked for."""

    posterior: Posterior
    #: The schema as fitted, with any dependence that was found.
    schema: Schema
    #: The table that was fitted.
    frame: pd.DataFrame
    names: Sequence | None = None  # by default the known labels, then numbers
    hues: Sequence[int] | None = None  # each cluster's place in the palette; by default its own position
    # Slow results without cluster names in them: "checks" and ArviZ's large groups. Renamed copies share them.
    computed: dict[str, Any] = field(default_factory=dict)
    comparison: str = ""  # how its K was compared with others, if it is part of a sweep
    lazy_frame: Any = None  # the Dask DataFrame that was fitted, of which `frame` is a sample

    @cached_property
    def clusters(self) -> pd.Index:
        """The clusters' names. Unless renamed, they are the known labels and then numbers."""
        known = self.posterior.model.encoding.known_clusters
        unnamed = (number for number in range(len(known), 3 * self.k) if str(number) not in map(str, known))
        return pd.Index(list(self.names or [*known, *unnamed][: self.k]), name="cluster")

    @property
    def colours(self) -> list[str]:
        """The clusters' colours in every figure and table."""
        return [colour(hue) for hue in self.hues or range(self.k)]

    @property
    def k(self) -> int:
        """The number of clusters."""
        return self.posterior.model.k

    @property
    def method(self) -> str:
        """ "nuts", "advi" or "em"."""
        return self.posterior.draws.method

    @property
    def seed(self) -> int:
        """The seed that gives this fit again, whether or not you chose it."""
        return self.posterior.seed

    @property
    def clustered_columns(self) -> list[str]:
        """By their names in the table."""
        columns = self.posterior.model.encoding.columns
        return list(dict.fromkeys(name for c in columns for name in c.family.table_columns(c.name)))

    @property
    def has_rows(self) -> bool:
        """False for a fit that was saved with `data=False`."""
        return not isinstance(self.posterior, PosteriorWithoutRows)

    @property
    def roles(self) -> dict[str, str]:
        """The columns that the fit uses without clustering on them, each with its role."""
        encoding = self.posterior.model.encoding
        roles: list[tuple[Any, str]] = [(source, "given") for source in encoding.given]
        roles += [(source, "covariate") for source in encoding.covariates]
        roles += [(encoding.weights, "weights"), (encoding.labels, "labels")]
        others = [(encoding.unit, "unit")]
        if design := self.posterior.data.design:
            others += [(design.strata_column, "strata"), (design.psu_column, "psu")]
        return {source.name: role for source, role in roles if source} | {name: role for name, role in others if name}

    def rename(self, names: Mapping[Any, Any]) -> Self:
        """The same fit with other names for some clusters.

        Parameters
        ----------
        names : mapping
            From a cluster's number or present name to its new name.

        Examples
        --------
        >>> fit.rename({0: "Big spenders"})  # doctest: +SKIP
        """
        renamed = self.clusters.tolist()
        for old, new in names.items():
            renamed[self._position(old)] = new.item() if isinstance(new, np.generic) else new
        if len(set(map(str, renamed))) < self.k or not all(isinstance(name, str | int | float) for name in renamed):
            raise SchemaError(f"The clusters need distinct texts or numbers as names, not {renamed}.")
        return replace(self, names=renamed)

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
        """Each cluster's expected share of the rows."""
        return pd.Series(self.posterior.shares, self.clusters, name="share")

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Every parameter, in its column's own units. Under EM, `sd` is the standard error.

        Parameters
        ----------
        prob : float
            The probability that the intervals hold.

        Examples
        --------
        >>> fit.summary().query("column == 'age'")  # doctest: +SKIP
        """
        return tables.summary(self.posterior, self.clusters, prob)

    def profiles(self, *, tidy: bool = False, levels: bool = False, prob: float = 0.9) -> pd.DataFrame:
        """Each column's expected value, or each level's probability, by cluster and overall.

        Parameters
        ----------
        tidy : bool
            One row for each column, level and cluster, with intervals.
        levels : bool
            Each level's probability for the items of a rating scale too, in place of their means.
        prob : float
            The probability that the intervals hold.
        """
        points = {} if levels else points_by_item(self.posterior.model.encoding.columns)
        table = tables.profile_table(self.posterior, self.clusters, prob if tidy else None, points)
        if tidy:
            return table
        first = table.iloc[:: self.k].set_index(["column", "level"])
        wide = pd.DataFrame(table["mean"].to_numpy().reshape(-1, self.k), first.index, self.clusters)
        wide.insert(self.k, "overall", first["overall"].to_numpy(), allow_duplicates=True)
        return wide

    def coefficients(self, reference: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """The covariates' log odds and odds ratios, in their own units.

        Parameters
        ----------
        reference : optional
            The cluster that the others are compared with; by default the first.
        prob : float
            The probability that the intervals hold.

        Examples
        --------
        >>> fit.coefficients(reference=1)  # doctest: +SKIP
        """
        if not self.posterior.model.covariates:
            raise SchemaError("This fit has no covariates; name them in Mixture(..., covariates=[...]).")
        return tables.coefficients(
            self.posterior, self.clusters, 0 if reference is None else self._position(reference), prob
        )

    def importance(self) -> pd.Series:
        """The share of the uncertainty about a row's cluster that each column alone removes, highest first.

        Examples
        --------
        >>> fit.importance().head()  # doctest: +SKIP
        """
        return self.once("importance", lambda: classification.importance(self.posterior)).copy()

    def classification(self) -> Classification:
        """How cleanly the clusters divide the rows: entropy, and the chances of misclassification."""
        return classification.classification(self.posterior, self.clusters)

    def exemplars(self, n: int = 10) -> pd.DataFrame:
        """The most typical rows of each cluster: sure members, complete, and near its centre.

        Parameters
        ----------
        n : int
            How many of each.

        Examples
        --------
        >>> fit.exemplars(3)  # doctest: +SKIP
        """
        positions, clusters = classification.exemplars(self.posterior, require_whole("n", n, 1))
        probability = self.posterior.membership[self.posterior.data.places[positions], clusters]
        return with_columns(self.frame.iloc[positions], cluster=self.clusters[clusters], probability=probability)

    def describe(self, df: Any, columns: Iterable[str], prob: float = 0.9) -> pd.DataFrame:
        """Means and level shares of other columns by cluster, corrected for classification error.

        Parameters
        ----------
        df : table or None
            With the clustered columns, or an ID or index that matches it to the fitted rows. None is the fitted table.
        columns : list of str
            The columns to describe.
        prob : float
            The probability that the intervals hold.

        Examples
        --------
        >>> fit.describe(df, ["churned"])  # doctest: +SKIP
        """
        frame = self.frame if df is None else as_frame(df)
        found = describe(self.posterior, frame, self.frame, as_names(columns), self.clusters, prob)
        return found[["column", "level", "cluster", "mean", "lower", "upper"]]

    # Whether to trust them

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Whether the fit converged, with its figures and what to try if not."""
        return diagnose(self.posterior, self.clusters.tolist(), self.frame.index)

    def check(self, *, advice: bool = True) -> Checks:
        """Posterior predictive checks by column and by pair of columns, covariates included.

        Parameters
        ----------
        advice : bool
            Whether to try mends for what is flagged, and suggest those that help. That takes a few quick fits.

        Examples
        --------
        >>> fit.check().flagged_columns[["column", "suggestion"]]  # doctest: +SKIP
        """
        with one_blas_thread():
            return self._advice.checks if advice else self.once("checks", lambda: run_checks(self.posterior))

    def improve(self) -> Schema:
        """The schema with every mend that the checks call for, each tried and found to help; to be fitted again.

        Examples
        --------
        >>> better = mt.Mixture(fit.improve(), fit.k).fit(df)  # doctest: +SKIP
        """
        with one_blas_thread():
            return self.schema | self.once("mends", lambda: self._advice.all_mends(self.posterior))

    @property
    def _advice(self) -> Advice:
        return self.once("advice", lambda: advise(self.posterior, self.check(advice=False)))

    def once[T](self, name: str, compute: Callable[[], T]) -> T:
        """Keep a slow result that has no cluster's name in it."""
        if name not in self.computed:
            self.computed[name] = compute()
        return self.computed[name]

    @property
    def max_log_likelihood(self) -> float:
        """With all constants, in the data's units."""
        totals = self.posterior.totals
        return totals.max_log_likelihood if totals else max_log_likelihood(self.posterior)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return self.posterior.model.n_parameters

    @property
    def n_observations(self) -> float:
        """The total weight of the rows in which anything was observed."""
        return self.posterior.n_observations

    @property
    def aic(self) -> float:
        """Akaike's criterion, from the maximum log-likelihood; lower is better."""
        return self._likelihood_criteria["aic"]

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, from the maximum log-likelihood; lower is better."""
        return self._likelihood_criteria["bic"]

    @cached_property
    def _likelihood_criteria(self) -> dict[str, float]:
        entropy = classification.total_entropy(self.posterior)
        return likelihood_criteria(self.max_log_likelihood, self.n_parameters, self.n_observations, entropy)

    def waic(self) -> "ELPDData":
        """WAIC on the log scale, where higher is better, as `az.compare` takes it."""
        require_posterior(self, "WAIC")
        return self.posterior.waic.for_arviz(self.posterior.data)

    def loo(self) -> "ELPDData":
        """Pareto-smoothed leave-one-out cross-validation, as `az.compare` takes it."""
        require_posterior(self, "LOO")
        return self.posterior.waic_and_loo[1].for_arviz(self.posterior.data)

    # InferenceData

    @cached_property
    def idata(self) -> xr.DataTree:
        """ArviZ's InferenceData. docs/file-format.md lists its groups."""
        posterior, names = self.posterior, self.clusters.tolist()
        model, table = posterior.model, posterior.data.rows()
        found = {
            "/": xr.Dataset(attrs={"inference_library": "mixtab", "method": self.method}),
            "posterior": groups.posterior_group(posterior, names),
            "sample_stats": groups.sample_stats_group(posterior),
            "observed_data": observed_group(model, table),
            "prior": groups.prior_group(posterior, names),
            "log_prior": groups.log_prior_group(posterior),
        }
        if (constants := constant_group(model, table)).data_vars:
            found["constant_data"] = constants
        derived = {
            "log_likelihood": lambda: self.once("log_likelihood", lambda: groups.log_likelihood_group(posterior)),
            "posterior_predictive": lambda: self.once("posterior_predictive", groups.replicates(posterior).group),
            "membership": lambda: groups.membership_group(posterior, names),
            "checks": lambda: self.check(advice=False).to_dataset(),
        }
        for name, make in derived.items():
            try:
                found[name] = make()
            except Exception as error:  # this is the way to the draws, and to saving them
                warnings.warn(f"The group {name!r} is left out, because it failed: {error!r}.", stacklevel=3)
        return xr.DataTree.from_dict(found)

    def __getstate__(self) -> dict[str, Any]:
        small = {name: value for name, value in self.computed.items() if name not in _LARGE_GROUPS}
        return {name: value for name, value in vars(self).items() if name != "idata"} | {"computed": small}


def with_columns(frame: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """The frame with these columns in front, under names that it does not have already."""
    frame = frame.copy(deep=False)
    for position, (name, values) in enumerate(columns.items()):
        while name in frame.columns:
            name += "_"
        frame.insert(position, name, np.asarray(values))
    return frame


def require_posterior(fit: FitResult, what: str) -> None:
    if fit.method == "em":
        raise SchemaError(f"{what} needs a posterior, and EM gives a point. Use fit.bic, or method='nuts' or 'advi'.")
