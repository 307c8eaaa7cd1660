"""The analyses as methods of a fit and of a sweep."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from mixtab.analysis.bootstrap import bootstrap_test
from mixtab.analysis.contrast import Contrast, contrast
from mixtab.analysis.external import with_all_rows
from mixtab.analysis.goodness import GoodnessOfFit, goodness_of_fit
from mixtab.analysis.invariance import Invariance, invariance
from mixtab.analysis.paragraph import methods_paragraph
from mixtab.analysis.regression import regress
from mixtab.analysis.stability import stability
from mixtab.data.frames import as_names
from mixtab.errors import SchemaError
from mixtab.inference.options import require_whole
from mixtab.progress import progress_bar
from mixtab.threads import one_blas_thread


class Analyses:
    """For a `FitResult`. `df` is a table with the clustered columns or an ID of the fitted rows, or None for those."""

    def regress(
        self: Any, df: Any, covariates: Iterable[str], reference: Any = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """How covariates predict membership, without moving the clusters; a table like `coefficients()`.

        It corrects for classification error, and its intervals carry the fit's own uncertainty.

        Parameters
        ----------
        df : table or None
        covariates : list of str
            Numbers or labels that were not clustered on. Rows that lack one are left out, with a warning.
        reference : optional
            The cluster against which the odds are given; by default the first.
        prob : float
            The probability that the intervals hold.

        Examples
        --------
        >>> fit.regress(df, ["age", "sex"])  # doctest: +SKIP
        """
        with one_blas_thread():
            return regress(self, df, as_names(covariates), 0 if reference is None else self._position(reference), prob)

    def contrast(self: Any, df: Any, outcome: str, adjust: Iterable[str] = (), prob: float = 0.9) -> Contrast:
        """Test whether an outcome differs between clusters, overall and by pair, allowing for classification error.

        Parameters
        ----------
        df : table or None
        outcome : str
            A number or a label that the fit has not used.
        adjust : list of str
            Columns to hold equal between the clusters.
        prob : float
            The probability that the intervals hold.

        Examples
        --------
        >>> fit.contrast(df, "income", adjust=["age"]).pairs  # doctest: +SKIP
        """
        with one_blas_thread():
            return contrast(self, df, _one_name("outcome", outcome), as_names(adjust), prob)

    def invariance(self: Any, df: Any, group: str) -> Invariance:
        """Test whether the clusters mean the same in each group, and name the columns that work differently.

        Parameters
        ----------
        df : table or None
        group : str
            A column of up to 50 values that was not clustered on.

        Examples
        --------
        >>> fit.invariance(df, "country").models  # doctest: +SKIP
        """
        with one_blas_thread():
            return invariance(self, df, _one_name("group", group))

    def goodness_of_fit(self: Any, n: int = 200) -> GoodnessOfFit:
        """G², chi-square and their degrees of freedom, with a simulated p-value. Every column must be labels.

        Parameters
        ----------
        n : int
            The most tables to simulate.

        Examples
        --------
        >>> fit.goodness_of_fit().p_value  # doctest: +SKIP
        """
        with one_blas_thread():
            return goodness_of_fit(with_all_rows(self.posterior), require_whole("n", n, 1))

    def stability(self: Any, n: int = 50, prob: float = 0.9, *, progress: bool = False) -> pd.DataFrame:
        """By cluster, its `jaccard` overlap with the likest cluster of a fit to resampled rows.

        Above 0.75 is stable, and below 0.6 is not to be trusted. `dissolved` is the share of resamples in which
        the overlap was a half or less. A report shows the latest result.

        Parameters
        ----------
        n : int
            The number of resamples, each of which is fitted.
        prob : float
            The share of the resamples between `lower` and `upper`.
        progress : bool

        Examples
        --------
        >>> fit.stability(n=100)  # doctest: +SKIP
        """
        with one_blas_thread(), progress_bar(progress) as report:
            self.computed["stability"] = stability(
                with_all_rows(self.posterior), require_whole("n", n, 2), prob, report
            )
        return self.computed["stability"].set_axis(self.clusters)

    def methods(self: Any) -> str:
        """A paragraph for a paper's methods section, true of this fit.

        Examples
        --------
        >>> print(fit.methods())  # doctest: +SKIP
        """
        return methods_paragraph(self)


class SweepAnalyses:
    """For a `SweepResult`."""

    def bootstrap_test(
        self: Any, n: int = 100, k: Iterable[int] | int | None = None, *, progress: bool = False
    ) -> pd.DataFrame:
        """By K, the bootstrap likelihood ratio test against K - 1. A small `p_value` favours K.

        Parameters
        ----------
        n : int
            The most tables to simulate for each K. Fewer are used where the p-value is plainly large.
        k : int or list of int, optional
            The numbers of clusters to test; by default all that were fitted.
        progress : bool

        Examples
        --------
        >>> sweep.bootstrap_test(n=200, k=[3, 4])  # doctest: +SKIP
        """
        wanted = self if k is None else k if isinstance(k, Iterable) else [k]
        posteriors = {each: with_all_rows(self[each].posterior) for each in sorted(wanted)}
        with one_blas_thread(), progress_bar(progress) as report:
            return bootstrap_test(posteriors, require_whole("n", n, 1), report)

    def methods(self: Any) -> str:
        """A paragraph for a paper's methods section, true of the best fit."""
        return methods_paragraph(self.best)


def _one_name(role: str, given: Any) -> str:
    if not isinstance(given, str | int):
        raise SchemaError(f"{role} must name one column, as in {role}='age'. Call this once for each.")
    return as_names(given)[0]
