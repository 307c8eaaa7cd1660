"""The model: a schema and a number of clusters."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from mixtab import display
from mixtab.data.dataset import Dataset
from mixtab.data.encoding import Encoding, Roles
from mixtab.data.frames import as_frame, as_names
from mixtab.data.survey import SurveyDesign
from mixtab.data.weights import WeightsAre
from mixtab.errors import ConvergenceWarning, SchemaError
from mixtab.fit import Fit
from mixtab.inference.methods import infer
from mixtab.inference.options import Options, require_whole
from mixtab.limits import MAX_CLUSTERS
from mixtab.model.membership import Membership
from mixtab.model.model import Model
from mixtab.model.pymc_model import MixtureModel, build_pymc_model
from mixtab.posterior.diagnostics import about_wild
from mixtab.posterior.prediction import is_dask
from mixtab.posterior.traces import posterior_from_trace, prior_tree
from mixtab.progress import progress_bar
from mixtab.resolving import resolve, spelt_out
from mixtab.schema import Schema, SchemaLike, schema_for

if TYPE_CHECKING:
    from mixtab.distributed.table import DistributedTable

CONCENTRATION = 1.0


class Prepared(NamedTuple):
    frame: pd.DataFrame
    schema: Schema
    model: Model
    data: Dataset


@dataclass(frozen=True, init=False, repr=False)
class Mixture:
    """A model in which each row belongs to one of `k` clusters. `sweep` tries several `k`.

    Parameters
    ----------
    schema : Schema, dict or "auto"
        Each column's family, and how columns depend on each other within a cluster. "auto" infers both from the
        table given later.
    k : int
        The number of clusters.
    concentration : float
        The Dirichlet parameter of the shares. Higher values expect clusters of more equal size.
    covariates : list of str
        Columns that predict a row's cluster without being clustered on.
    membership : Membership, optional
        A rule of your own for doing so, in place of `covariates`.

    Examples
    --------
    >>> mixture = mt.Mixture({"spend": "gamma", "visits": "poisson"}, k=3, covariates=["age"])
    """

    schema: Schema | Literal["auto"]
    k: int
    concentration: float
    covariates: tuple[str, ...]
    membership: Membership | None

    def __init__(
        self,
        schema: SchemaLike | Literal["auto"],
        k: int,
        *,
        concentration: float = CONCENTRATION,
        covariates: Iterable[str] = (),
        membership: Membership | None = None,
    ) -> None:
        if (k := require_whole("k", k, 1)) > MAX_CLUSTERS:
            raise SchemaError(f"k={k} is beyond the limit of {MAX_CLUSTERS} clusters.")
        if not isinstance(concentration, Real) or not 0 < float(concentration) < np.inf:
            raise SchemaError(f"concentration={concentration!r} must be a number above 0.")
        if not isinstance(schema, Schema) and not (isinstance(schema, str) and schema == "auto"):
            schema = Schema(schema)  # type: ignore[arg-type]
        if membership and as_names(covariates):
            raise SchemaError("Give covariates= or membership=, not both; a membership part names its own columns.")
        names = as_names(membership.columns if membership else covariates)
        vars(self).update(
            schema=schema, k=k, concentration=float(concentration), covariates=names, membership=membership
        )

    def fit(
        self,
        df: Any,
        *,
        method: Literal["nuts", "advi", "em"] = Options.method,  # type: ignore[assignment]
        seed: int | None = None,
        draws: int = Options.draws,
        chains: int = Options.chains,
        weights: str | None = None,
        weights_are: WeightsAre | None = None,
        labels: str | None = None,
        unit: str | None = None,
        strata: str | None = None,
        psu: str | None = None,
        progress: bool = True,
        tune: int = Options.tune,
        target_accept: float = Options.target_accept,
        rank: Literal["auto", "full", "mean-field"] = "auto",
        cores: int | None = None,
        starts: int | None = None,
    ) -> Fit:
        """Find the clusters in a table. A fit that has not converged emits a `ConvergenceWarning`.

        Parameters
        ----------
        df : table
            A pandas, Polars or Arrow table; or with ADVI or EM, a Dask DataFrame.
        method : {"nuts", "advi", "em"}
            Sample the posterior, approximate it, or find the maximum likelihood.
        seed : int, optional
            The same seed gives the same result, on any number of cores.
        draws : int
            Draws from the posterior, for each chain.
        chains, tune : int
            For NUTS: the number of chains, and the steps that each takes to adapt.
        weights : str, optional
            A column of row weights.
        weights_are : {"counts", "sampling"}, optional
            Whether a weight repeats its row or comes from a survey; by default told from the values.
        labels : str, optional
            A column that gives the cluster of some rows, and is missing for the rest.
        unit : str, optional
            A column, such as a person's ID, whose rows all belong to one cluster.
        strata, psu : str, optional
            The columns of a survey's design, which intervals and tests then respect.
        progress : bool
            Whether to show a progress bar.
        target_accept : float
            For NUTS. Higher values take smaller steps.
        rank : {"auto", "full", "mean-field"}
            For ADVI: whether the approximation has correlations between parameters.
        cores : int, optional
            By default, all.
        starts : int, optional
            The number of fresh starts in the search for clusters; by default it grows with `k`.

        Examples
        --------
        >>> df, schema = mt.datasets.customers(200)
        >>> fit = mt.Mixture(schema, k=4).fit(df, method="em", progress=False)
        >>> fit.predict_proba().shape
        (200, 4)
        """
        options = Options(method, seed, draws, chains, tune, target_accept, rank, cores, starts).checked()
        roles: dict[str, Any] = {"weights": weights, "weights_are": weights_are, "labels": labels, "unit": unit}
        roles |= {"strata": strata, "psu": psu}
        if remote := on_workers(df, self, roles, options):
            df, roles = remote.sample, roles | remote.sample_weights
        frame, schema, model, data = self.prepare(df, **roles)
        options.require_room(model, data)
        with progress_bar(progress) as report:
            report(0, "searching for clusters")
            model, mode, _ = resolve(schema, model, data, options.cores)
            options.require_room(model, data)
            if remote:
                start = infer(model, data, replace(options, method="em"), report.part(0, 0.2), mode=mode)
                posterior = remote.refine([start], report.part(0.2, 1))[0]
            else:
                posterior = infer(model, data, options, report, mode=mode)
            fit = Fit(posterior, spelt_out(schema, model), frame)
            fit = remote.attach(fit) if remote else fit
        warn_if_untrustworthy(fit)
        return fit

    def to_pymc(self, df: Any, *, missing_parents: bool = False, **roles: Any) -> MixtureModel:
        """The PyMC model, with the clusters summed out of its observed variable `rows`.

        Parameters
        ----------
        df : table
            Scales the priors, and is the model's first data.
        missing_parents : bool
            Whether `log_joint` and `membership` allow for any missing cell in the columns that others are `given`,
            and not just for the patterns in `df`. That takes longer to compile.
        **roles
            `weights`, `weights_are`, `labels` and `unit`, as in `fit`.

        Examples
        --------
        >>> trace = pm.sample(model=mixture.to_pymc(df))  # doctest: +SKIP
        """
        _, schema, model, data = self.prepare(df, **roles)
        return build_pymc_model(resolve(schema, model, data).model, data, missing_parents)

    def prior_predictive(self, df: Any, seed: int | None = None, *, draws: int = 500) -> xr.DataTree:
        """Parameters and tables drawn from the prior, beside the observed table.

        Parameters
        ----------
        df : table
            Scales the priors.
        seed : int, optional
            The same seed gives the same draws.
        draws : int
            The number of draws.

        Examples
        --------
        >>> df, _ = mt.datasets.customers(200)
        >>> tree = mt.Mixture({"age": "normal"}, k=2).prior_predictive(df, seed=1, draws=50)
        >>> tree["prior"]["age_mu"].shape
        (1, 50, 2)
        """
        options, prepared = Options(seed=seed, draws=draws).checked(), self.prepare(df)
        return prior_tree(prepared.model, prepared.data, options.draws, options.seed)

    def from_trace(self, idata: xr.DataTree, df: Any, *, model: pm.Model | None = None, **roles: Any) -> Fit:
        """A relabelled `Fit` from draws that you took from `to_pymc`, with any variables that you added.

        Parameters
        ----------
        idata : DataTree
            From `pm.sample`, or from the `sample` method of what `pm.fit` returns.
        df, **roles
            The table that you sampled with, and its roles as they were given to `to_pymc`.
        model : pm.Model, optional
            The model that you sampled, whose likelihood gives the memberships, WAIC and LOO. By default, the one
            from `to_pymc` that has the trace's variables.

        Examples
        --------
        >>> mixture.from_trace(trace, df).predict()  # doctest: +SKIP
        """
        frame, schema, ours, data = self.prepare(df, **roles)
        ours = ours if model else resolve(schema, ours, data).model
        posterior = posterior_from_trace(ours, data, frame, idata, model)
        fit = Fit(posterior, spelt_out(schema, posterior.model), frame)
        warn_if_untrustworthy(fit)
        return fit

    def prepare(
        self,
        df: Any,
        *,
        weights: str | None = None,
        weights_are: WeightsAre | None = None,
        labels: str | None = None,
        unit: str | None = None,
        strata: str | None = None,
        psu: str | None = None,
    ) -> Prepared:
        """Read and check the table, and scale the priors from it, without fitting."""
        roles = _checked_roles(self.covariates, weights, weights_are, labels, unit, strata, psu)
        frame = as_frame(df).copy(deep=False)
        schema, parsed = schema_for(self.schema, frame, roles)
        encoding, table = Encoding.learn(schema, frame, roles, schema.reasons, parsed)
        data = Dataset.of(table, encoding.weights_are, SurveyDesign.read(frame, strata, psu, table))
        return Prepared(
            frame, schema, Model.resolve(encoding, data.table, self.k, self.concentration, self.membership), data
        )

    def __repr__(self) -> str:
        return display.mixture_text(self)

    def _repr_html_(self) -> str:
        return display.mixture_html(self)


def _checked_roles(
    covariates: tuple[str, ...],
    weights: Any,
    weights_are: WeightsAre | None,
    labels: Any,
    unit: Any,
    strata: Any,
    psu: Any,
) -> Roles:
    for role, name in (("weights", weights), ("labels", labels), ("unit", unit), ("strata", strata), ("psu", psu)):
        if name is not None and not isinstance(name, str | int):
            raise SchemaError(
                f"{role} must name a column: add it with df.assign({role}=...), and pass {role}={role!r}."
            )
    if weights_are and weights is None:
        raise SchemaError(f"weights_are={weights_are!r} needs the column of weights, as in weights='weight'.")
    weights, labels, unit = (None if name is None else as_names(name)[0] for name in (weights, labels, unit))
    strata, psu = (None if name is None else as_names(name)[0] for name in (strata, psu))
    if weights and (strata or psu):
        if weights_are == "counts" and not psu:
            raise SchemaError("With counts, strata= needs psu= too. A survey's weights take weights_are='sampling'.")
        weights_are = weights_are or "sampling"
    return Roles(covariates, weights, labels, unit, weights_are, strata, psu)


def on_workers(df: Any, mixture: Mixture, roles: dict[str, Any], options: Options) -> "DistributedTable | None":
    """None for a table in memory."""
    if not is_dask(df):
        return None
    from mixtab.distributed.table import DistributedTable

    return DistributedTable(df, mixture.schema, _checked_roles(mixture.covariates, **roles), options)


def warn_if_untrustworthy(fit: Fit, prefix: str = "") -> None:
    try:
        problem = "" if fit.diagnostics.converged else " ".join(fit.diagnostics.messages)
    except Exception as error:  # the fit must reach the user, who can save it or ask again
        problem = f"The fit has its draws, but its diagnostics failed: {error!r}."
    if problem:
        warnings.warn(prefix + problem, ConvergenceWarning, stacklevel=3)
    elif fit.diagnostics.wild:
        warnings.warn(about_wild(fit.diagnostics.wild).message, stacklevel=3)
