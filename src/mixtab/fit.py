"""A fitted mixture."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mixtab import storage
from mixtab.analysis.calls import Analyses
from mixtab.data.frames import as_frame, as_names
from mixtab.data.sources import Unknown
from mixtab.display.blocks import as_html, as_text
from mixtab.errors import DataError
from mixtab.inference.options import require_whole
from mixtab.overview.fits import fit_blocks
from mixtab.posterior.imputation import impute
from mixtab.posterior.prediction import Predictor, is_dask
from mixtab.posterior.predictive import simulate
from mixtab.posterior.without_rows import needs_rows
from mixtab.report.methods import Reporting
from mixtab.results.fit import FitResult, with_columns
from mixtab.short_form import ShortForm, short_form
from mixtab.writing import require_suffix

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Path = str | os.PathLike[str]


class Fit(FitResult, Analyses, Reporting):
    """What `Mixture.fit` returns, whatever the method. Results are computed when first asked for.

    Clusters are numbered from 0 by falling share. Results by row keep the table's index, and `df=None` means
    the fitted rows. Intervals are equal-tailed, and hold the probability `prob`.
    """

    # Rows

    def predict_proba(
        self, df: Any = None, *, unknown: Unknown = "error", absent: Unknown = "error", use_labels: bool = False
    ) -> pd.DataFrame:
        """Each row's probability of each cluster, averaged over the posterior.

        Parameters
        ----------
        df : table, optional
            A table, one row as a dict or a Series, or a list of dicts. A Dask DataFrame stays lazy. By default the
            fitted rows, with their known labels.
        unknown, absent : {"error", "missing"}
            How to treat a level that the fit never saw, and a column that `df` lacks.
        use_labels : bool
            Whether a row of `df` whose `labels` column is filled in goes to that cluster, whatever its other cells.

        Examples
        --------
        >>> fit.predict_proba({"age": 41, "visits": 3}, absent="missing")  # doctest: +SKIP
        """
        return self._by_row("probabilities", df, unknown, absent, use_labels)

    def predict(
        self, df: Any = None, *, unknown: Unknown = "error", absent: Unknown = "error", use_labels: bool = False
    ) -> pd.Series:
        """Each row's most probable cluster.

        Parameters
        ----------
        df, unknown, absent, use_labels
            As in `predict_proba`.

        Examples
        --------
        >>> fit.predict(new_rows)  # doctest: +SKIP
        """
        return self._by_row("clusters", df, unknown, absent, use_labels)

    def score_samples(
        self, df: Any = None, *, unknown: Unknown = "error", absent: Unknown = "error", use_labels: bool = False
    ) -> pd.Series:
        """Each row's log predictive density.

        Parameters
        ----------
        df, unknown, absent, use_labels
            As in `predict_proba`.

        Examples
        --------
        >>> fit.score_samples(df).nsmallest(5)  # doctest: +SKIP
        """
        return self._by_row("log_densities", df, unknown, absent, use_labels)

    def _by_row(self, result: str, df: Any, unknown: Unknown, absent: Unknown, use_labels: bool) -> Any:
        if df is None and self.posterior.totals:
            df, use_labels = self._lazy_rows(), True
        return Predictor(self.posterior, self.clusters, self.frame.index, unknown, absent, use_labels).apply(result, df)

    def _lazy_rows(self) -> Any:
        if self.lazy_frame is None:
            raise DataError("This fit was of a Dask DataFrame, whose rows were not saved. Pass the table as `df`.")
        return self.lazy_frame

    def short_form(self, n: int) -> ShortForm:
        """The few columns that best recover a row's cluster, as for a short questionnaire.

        Parameters
        ----------
        n : int
            How many. Columns that say nothing apart, such as counts that share a total, count as one.

        Returns
        -------
        ShortForm
            With `columns`, and their `accuracy` on held-out rows, also `by_cluster`.

        Examples
        --------
        >>> form = fit.short_form(5)  # doctest: +SKIP
        >>> fit.predict(answers[form.columns], absent="missing")  # doctest: +SKIP
        """
        return short_form(self.posterior, self.clusters, require_whole("n", n, 1))

    def impute(self, df: Any = None, n: int | None = None, seed: int | None = None) -> Any:
        """The table with each missing cell filled by its predictive mean, or its most probable level.

        Parameters
        ----------
        df : table, optional
            By default the fitted one.
        n : int, optional
            Return a list of this many random completions instead, for multiple imputation.
        seed : int, optional
            The same seed gives the same draws.

        Examples
        --------
        >>> fit.impute(df, n=20, seed=1)  # doctest: +SKIP
        """
        if not self.has_rows:
            raise needs_rows()
        rng = self.posterior.rng(6) if seed is None else np.random.default_rng(seed)
        count = None if n is None else require_whole("n", n, 1)
        if is_dask(df := self._lazy_rows() if df is None and self.posterior.totals else df):
            from mixtab.distributed.imputing import impute_lazily

            frames = impute_lazily(self.posterior, df, count, rng)
        else:
            frames = impute(self.posterior, self.frame if df is None else as_frame(df), count, rng)
        if isinstance(df, pd.DataFrame):  # with its headers as they were
            frames = [frame.set_axis(df.columns, axis=1) for frame in frames]
        return frames[0] if n is None else frames

    def simulate(self, n: int, seed: int | None = None, *, clusters: bool = False) -> pd.DataFrame:
        """New rows from the posterior predictive distribution.

        Parameters
        ----------
        n : int
            How many.
        seed : int, optional
            The same seed gives the same draws.
        clusters : bool
            Whether to add each row's cluster.

        Examples
        --------
        >>> fit.simulate(1000, seed=1)  # doctest: +SKIP
        """
        table, drawn = simulate(self.posterior, require_whole("n", n, 1), np.random.default_rng(seed))
        frame = self.posterior.model.encoding.write(table, drawn=True)
        return with_columns(frame, cluster=self.clusters[drawn]) if clusters else frame

    # Files

    def save(self, path: Path, *, data: bool = True) -> None:
        """Write one netCDF file, which `mt.load` opens.

        Parameters
        ----------
        path : str or path
        data : bool
            Whether the file holds the modelled columns' values, and the groups that ArviZ reads. Without them it is
            small, and has all that scoring new rows needs.

        Examples
        --------
        >>> fit.save("model.nc", data=False)  # doctest: +SKIP
        """
        require_suffix(path, "A fit is saved as netCDF", ".nc")
        if data and self.has_rows:
            storage.save(path, self.idata, [self])
        else:
            storage.save_without_rows(path, self)

    def to_sql(
        self, table: str, dialect: str = "postgres", *, keep: Iterable[str] = (), unknown: Unknown = "error"
    ) -> str:
        """One SELECT that gives each row's `cluster` and each `probability_<cluster>`.

        Parameters
        ----------
        table : str
            A table or view with the fitted columns, such as "shop.customers".
        dialect : str
            One of SQLGlot's. "postgres", "sqlite" and "duckdb" are tested.
        keep : list of str
            Columns to put before the results, such as an ID.
        unknown : {"error", "missing"}
            Whether a row with a level that the fit never saw gets NULL results, or is scored without that cell.

        Examples
        --------
        >>> connection.execute(fit.to_sql("customers", dialect="sqlite", keep=["id"]))  # doctest: +SKIP
        """
        from mixtab.sql import to_sql

        return to_sql(self.posterior, self.clusters.tolist(), table, dialect, as_names(keep), unknown)

    # Figures. Matplotlib loads when the first is drawn.

    def plot_profiles(self, columns: Iterable[str] | None = None, *, top: int = 24, levels: bool = False) -> "Figure":
        """Each column by cluster, with intervals, against the overall figure; the most separating first.

        Parameters
        ----------
        columns : list of str, optional
            Which to show, in this order.
        top : int
            The most columns to show.
        levels : bool
            Each level's share for the items of a rating scale, in place of their means.

        Examples
        --------
        >>> fit.plot_profiles(top=10).savefig("profiles.png")  # doctest: +SKIP
        """
        from mixtab.plots.profiles import plot_profiles

        return plot_profiles(self, columns, top, levels)

    def plot_items(self, columns: Iterable[str] | None = None, *, top: int = 40) -> "Figure":
        """A line for each cluster across the items: means on each rating scale, and shares of yes-or-no answers.

        Parameters
        ----------
        columns : list of str, optional
            Which to show, in this order.
        top : int
            The most items to show.

        Examples
        --------
        >>> fit.plot_items()  # doctest: +SKIP
        """
        from mixtab.plots.items import plot_items

        return plot_items(self, columns, top)

    def plot_dependence(self, *, top: int = 40) -> "Figure":
        """The links that the model has within clusters, found or declared, with their sizes and signs.

        Parameters
        ----------
        top : int
            The most links to show.

        Examples
        --------
        >>> fit.plot_dependence()  # doctest: +SKIP
        """
        from mixtab.plots.dependence import plot_dependence

        return plot_dependence(self, top)

    def plot_ppc(self, columns: Iterable[str] | None = None, *, top: int = 24) -> "Figure":
        """Observed against replicated values; the worst fitting columns first.

        Parameters
        ----------
        columns : list of str, optional
            Which to show, in this order.
        top : int
            The most columns to show.

        Examples
        --------
        >>> fit.plot_ppc(["income"])  # doctest: +SKIP
        """
        from mixtab.plots.ppc import plot_ppc

        return plot_ppc(self, columns, top)

    def plot_pairs(self, *, top: int = 40) -> "Figure":
        """The dependence that the model leaves within clusters, among the columns that have most.

        Parameters
        ----------
        top : int
            The most columns to show.

        Examples
        --------
        >>> fit.plot_pairs()  # doctest: +SKIP
        """
        from mixtab.plots.pairs import plot_pairs

        return plot_pairs(self, top)

    def plot_map(self, compare: str | None = None) -> "Figure":
        """The rows in two principal components, coloured by cluster.

        Parameters
        ----------
        compare : "kmeans", optional
            Put the groups of k-means beside them.

        Examples
        --------
        >>> fit.plot_map("kmeans")  # doctest: +SKIP
        """
        from mixtab.plots.map import plot_map

        return plot_map(self, compare)

    def plot_matrix(self) -> "Figure":
        """The table as a heat map, with rows sorted by cluster."""
        from mixtab.plots.matrix import plot_matrix

        return plot_matrix(self)

    def plot_importance(self, *, top: int = 30) -> "Figure":
        """How much each column alone says about a row's cluster.

        Parameters
        ----------
        top : int
            The most columns to show.

        Examples
        --------
        >>> fit.plot_importance()  # doctest: +SKIP
        """
        from mixtab.plots.importance import plot_importance

        return plot_importance(self, top)

    def plot_trajectories(self, columns: Iterable[str] | None = None, *, time: str | None = None) -> "Figure":
        """Each unit's rows over time, with each cluster's expected curve.

        Parameters
        ----------
        columns : list of str, optional
            Which to show, in this order.
        time : str, optional
            A column in some `given=`; by default the first that is not clustered on.

        Examples
        --------
        >>> fit.plot_trajectories(time="week")  # doctest: +SKIP
        """
        from mixtab.plots.trajectories import plot_trajectories

        return plot_trajectories(self, columns, time)

    def __repr__(self) -> str:
        return as_text(fit_blocks(self))

    def _repr_html_(self) -> str:
        return as_html(fit_blocks(self))
