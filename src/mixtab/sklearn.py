"""A mixture as a scikit-learn estimator, for `Pipeline` and `GridSearchCV`."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mixtab.data.frames import as_frame
from mixtab.data.sources import Unknown
from mixtab.errors import DataError
from mixtab.mixture import Mixture
from mixtab.schema import SchemaLike
from mixtab.sweeping import sweep


class MixtureClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Clusters a table whose columns are of different kinds, and may have missing cells.

    Parameters
    ----------
    schema : "auto", Schema or dict
        Each column's family. The columns of an array are named 0, 1, 2 and so on.
    k : int or iterable of int
        The number of clusters, or those to choose among as `mt.sweep` does.
    method : {"advi", "nuts", "em"}
    random_state : int, RandomState or None
    covariates : list of str
        Columns that predict the cluster without being clustered on.
    weights : str, optional
        A column of row weights.
    unknown : {"missing", "error"}
        How to treat a level that the fit never saw, as a rare one often is in cross-validation.

    Attributes
    ----------
    fit_ : Fit
        The fit, with its profiles, checks and report.
    sweep_ : Sweep or None
        The comparison, if `k` is several.
    k_ : int
    labels_ : array of int
        The cluster of each fitted row.

    Examples
    --------
    >>> clusterer = MixtureClusterer(k=range(1, 6), random_state=1).fit(df)  # doctest: +SKIP
    >>> clusterer.predict(new_rows)  # doctest: +SKIP
    """

    def __init__(
        self,
        schema: SchemaLike | Literal["auto"] = "auto",
        k: int | Iterable[int] = 3,
        method: Literal["advi", "nuts", "em"] = "advi",
        random_state: int | np.random.RandomState | None = None,
        *,
        covariates: Iterable[str] = (),
        weights: str | None = None,
        unknown: Unknown = "missing",
    ) -> None:
        self.schema, self.k, self.method, self.random_state = schema, k, method, random_state
        self.covariates, self.weights, self.unknown = covariates, weights, unknown

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to a DataFrame or an array. `y` is ignored."""
        if len(frame := self._frame(X, reset=True)) == 1:
            raise DataError("The table has 1 sample, and clusters take several.")
        seed = self.random_state
        seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1))
        options: dict[str, Any] = {"method": self.method, "seed": seed, "weights": self.weights, "progress": False}
        if isinstance(self.k, Iterable):
            self.sweep_: Any = sweep(self.schema, frame, self.k, covariates=self.covariates, **options)
            self.fit_ = self.sweep_.best
        else:
            self.sweep_, self.fit_ = (
                None,
                Mixture(self.schema, self.k, covariates=self.covariates).fit(frame, **options),
            )
        self.k_ = self._n_features_out = self.fit_.k
        self.labels_ = self.fit_.predict_proba().to_numpy().argmax(1)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each cluster."""
        frame = self._frame(X, reset=False)
        return self.fit_.predict_proba(frame, unknown=self.unknown).to_numpy(copy=True)

    def transform(self, X: Any) -> np.ndarray:
        """The probabilities, as features for a later step."""
        return self.predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable cluster."""
        return self.predict_proba(X).argmax(1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log predictive density."""
        frame = self._frame(X, reset=False)
        return self.fit_.score_samples(frame, unknown=self.unknown).to_numpy(copy=True)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log predictive density, which is what `GridSearchCV` maximises."""
        densities, frame = self.score_samples(X), self._frame(X, reset=False)
        return float(np.average(densities, weights=frame.get(self.weights)))

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            frame = as_frame(X)
        else:
            # As objects, or NumPy would turn the numbers in a list of mixed rows into text.
            cells = np.array(X, dtype=object) if isinstance(X, list) else X
            frame = pd.DataFrame(check_array(cells, dtype=None, ensure_all_finite="allow-nan")).infer_objects()
        validate_data(self, X if hasattr(X, "columns") else frame, reset=reset, skip_check_array=True)
        if reset:
            self._columns = frame.columns
        return as_frame(frame.set_axis(self._columns, axis=1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
