"""The model: a schema and a number of clusters."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from mixtab import display
from mixtab.data.encoding import Encoding
from mixtab.data.frames import as_frame, as_names
from mixtab.errors import ConvergenceWarning, SchemaError
from mixtab.fit import Fit
from mixtab.inference.methods import infer
from mixtab.inference.options import Options, require_whole
from mixtab.limits import MAX_CLUSTERS
from mixtab.model.problem import Problem
from mixtab.model.pymc_model import build_pymc_model
from mixtab.model.space import Space
from mixtab.posterior.traces import posterior_from_trace, prior_tree
from mixtab.progress import progress_bar
from mixtab.schema import Schema, SchemaLike

CONCENTRATION = 1.0


@dataclass(frozen=True, init=False, repr=False)
class Mixture:
    """Rows belong to one of `k` clusters, within which the schema's columns are independent.

    `schema` may be "auto", for `Schema.infer` on the table given later. `concentration` is the Dirichlet
    parameter of the shares. `covariates` name columns that predict membership without being clustered on.
    """

    schema: Schema | Literal["auto"]
    k: int
    concentration: float
    covariates: tuple[str, ...]

    def __init__(
        self,
        schema: SchemaLike | Literal["auto"],
        k: int,
        *,
        concentration: float = CONCENTRATION,
        covariates: Iterable[str] = (),
    ) -> None:
        if (k := require_whole("k", k, 1)) > MAX_CLUSTERS:
            raise SchemaError(f"k={k} is beyond the limit of {MAX_CLUSTERS} clusters.")
        if not isinstance(concentration, Real) or not 0 < float(concentration) < np.inf:
            raise SchemaError(f"concentration={concentration!r} must be a number above 0.")
        if not isinstance(schema, Schema) and not (isinstance(schema, str) and schema == "auto"):
            schema = Schema(schema)  # type: ignore[arg-type]
        vars(self).update(schema=schema, k=k, concentration=float(concentration), covariates=as_names(covariates))

    def fit(
        self,
        df: Any,
        *,
        method: Literal["nuts", "advi", "em"] = Options.method,  # type: ignore[assignment]
        seed: int | None = None,
        draws: int = Options.draws,
        chains: int = Options.chains,
        weights: str | None = None,
        labels: str | None = None,
        progress: bool = True,
        tune: int = Options.tune,
        target_accept: float = Options.target_accept,
        rank: Literal["auto", "full", "mean-field"] = "auto",
        cores: int | None = None,
    ) -> Fit:
        """Fit to a pandas, Polars or Arrow table.

        `weights` names a column of row weights, and `labels` one that gives the cluster of some rows.
        `chains`, `tune` and `target_accept` are for NUTS, and `rank` is for ADVI.
        The same seed gives the same result, on any number of cores.
        """
        options = Options(method, seed, draws, chains, tune, target_accept, rank, cores).checked()
        frame, schema, problem = self.prepare(df, weights, labels)
        space = Space(problem, self.k)
        options.require_room(space)
        with progress_bar(progress) as report:
            fit = Fit(infer(space, options, report), schema, frame)
        warn_if_untrustworthy(fit)
        return fit

    def to_pymc(self, df: Any, *, weights: str | None = None, labels: str | None = None) -> pm.Model:
        """The PyMC model, with the clusters summed out of its observed variable `rows`."""
        return build_pymc_model(Space(self.prepare(df, weights, labels)[2], self.k))

    def prior_predictive(self, df: Any, seed: int | None = None, *, draws: int = 500) -> xr.DataTree:
        """Parameters and tables drawn from the prior, beside the observed table."""
        options = Options(seed=seed, draws=draws).checked()
        return prior_tree(Space(self.prepare(df)[2], self.k), options.draws, options.seed)

    def from_trace(self, idata: xr.DataTree, df: Any, *, weights: str | None = None, labels: str | None = None) -> Fit:
        """A relabelled `Fit` from draws that you took from `to_pymc`, given the same table and arguments."""
        frame, schema, problem = self.prepare(df, weights, labels)
        fit = Fit(posterior_from_trace(Space(problem, self.k), idata), schema, frame)
        warn_if_untrustworthy(fit)
        return fit

    def prepare(
        self, df: Any, weights: str | None = None, labels: str | None = None
    ) -> tuple[pd.DataFrame, Schema, Problem]:
        """Read and check the table, without fitting."""
        for role, name in (("weights", weights), ("labels", labels)):
            if name is not None and not isinstance(name, str | int):
                raise SchemaError(
                    f"{role} must name a column: add it with df.assign({role}=...), and pass {role}={role!r}."
                )
        weights, labels = (None if name is None else as_names(name)[0] for name in (weights, labels))
        frame, schema = as_frame(df).copy(deep=False), self.schema
        if not isinstance(schema, Schema):
            schema = Schema.infer(frame, [*self.covariates, *filter(None, [labels])], weights=weights)
        encoding, table = Encoding.learn(schema, frame, self.covariates, weights, labels)
        return frame, schema, Problem.of(encoding, table, self.concentration)

    def __repr__(self) -> str:
        return display.mixture_text(self)

    def _repr_html_(self) -> str:
        return display.mixture_html(self)


def warn_if_untrustworthy(fit: Fit, prefix: str = "") -> None:
    try:
        problem = "" if fit.diagnostics.converged else " ".join(fit.diagnostics.messages)
    except Exception as error:  # the fit must reach the user, who can save it or ask again
        problem = f"The fit has its draws, but its diagnostics failed: {error!r}."
    if problem:
        warnings.warn(prefix + problem, ConvergenceWarning, stacklevel=3)
