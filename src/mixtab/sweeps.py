"""Fits for several numbers of clusters, and the choice among them."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
import xarray as xr

from mixtab import display, storage
from mixtab.choosing import clusters
from mixtab.errors import ConvergenceWarning, SchemaError, did_you_mean
from mixtab.fit import Fit, Path
from mixtab.inference.options import Options, infer, require_choice
from mixtab.mixture import CONCENTRATION, Mixture, warn_if_untrustworthy
from mixtab.model.space import Space
from mixtab.posterior.posterior import Posterior
from mixtab.progress import Progress, progress_bar
from mixtab.schema import SchemaLike
from mixtab.threads import one_blas_thread

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Sweep:
    """What `mt.sweep` returns. `sweep[k]` is a `Fit`, and `failures` says why any K has none."""

    def __init__(
        self, fits: Mapping[int, Fit], table: pd.DataFrame, criterion: str, failures: Mapping[int, str]
    ) -> None:
        self._fits, self._table, self.criterion, self.failures = dict(fits), table, criterion, dict(failures)
        self._posteriors = {k: fit._posterior for k, fit in fits.items()}

    @property
    def table(self) -> pd.DataFrame:
        """One row for each K. docs/choosing-k.md explains the fields."""
        return self._table.copy()

    @cached_property
    def _choice(self) -> clusters.Choice:
        return clusters.choose(self._table, self._posteriors, self.criterion)

    @property
    def best_k(self) -> int:
        return self._choice.k

    @property
    def settled(self) -> bool:
        """Whether the criterion levelled off within the range. If not, `best_k` is only the largest K tried."""
        return self._choice.settled

    @cached_property
    def reason(self) -> str:
        return clusters.explain(self._choice, self._table, self.criterion, lambda k: self[k].check())

    @property
    def best(self) -> Fit:
        return self[self.best_k]

    def __getitem__(self, k: int) -> Fit:
        if k not in self._fits:
            raise KeyError(
                f"K={k} failed: {self.failures[k]}" if k in self.failures else f"K={k} is not among {list(self)}"
            )
        return self._fits[k]

    def __iter__(self) -> Iterator[int]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def compare(self, criterion: Literal["waic", "loo"] = "waic") -> pd.DataFrame:
        """ArviZ's comparison table, for `az.plot_compare`."""
        require_choice("criterion", criterion, clusters.PREDICTIVE)
        self.best._require_posterior(criterion.upper())
        return clusters.arviz_comparison(self._posteriors, criterion)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The best fit's InferenceData, with the table in the group `comparison`."""
        tree = self.best.idata.copy()
        attrs = {
            "criterion": self.criterion,
            "best_k": self.best_k,
            "settled": int(self.settled),
            "reason": self.reason,
        }
        tree["comparison"] = xr.Dataset.from_dataframe(self._table).assign_attrs(attrs)
        return tree

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "idata"}

    def save(self, path: Path) -> None:
        """Write every fit to one netCDF file, which `mt.load` and ArviZ both open."""
        others = [fit for fit in self._fits.values() if fit is not self.best]
        storage.save(path, self.idata, [self.best, *others], {"rule": self._choice.rule, "failures": self.failures})

    def report(self, path: Path) -> None:
        """Write one self-contained HTML page on the choice of K and the best fit."""
        from mixtab.report import write_report

        write_report(path, self.best, self)

    def plot(self) -> "Figure":
        """The criteria against K, with the choice marked."""
        from mixtab.plots.criteria import plot_criteria

        return plot_criteria(self)

    def plot_flow(self) -> "Figure":
        """How clusters split as K grows."""
        from mixtab.plots.flow import plot_flow

        return plot_flow(self)

    def __repr__(self) -> str:
        return display.sweep_text(self)

    def _repr_html_(self) -> str:
        return display.sweep_html(self)


def sweep(
    schema: SchemaLike | Literal["auto"],
    df: Any,
    k: Iterable[int] | int = range(1, 7),
    *,
    criterion: str = "waic",
    executor: Any = None,
    concentration: float = CONCENTRATION,
    covariates: Iterable[str] = (),
    weights: str | None = None,
    labels: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Sweep:
    """Fit each K and choose among them. Further options are those of `Mixture.fit`.

    `criterion` is "waic", "loo", "bic", "aic", "sabic" or "icl"; under EM, BIC takes the place of WAIC.
    `executor` is a `concurrent.futures` executor or a Dask client, and changes no result.
    """
    known = [field.name for field in fields(Options)]
    if unknown := [name for name in options if name not in known]:
        raise SchemaError(f"sweep has no option {unknown[0]!r}.{did_you_mean(unknown[0], known)}")
    settings = Options(**options).checked()
    criterion = "bic" if settings.method == "em" and criterion == "waic" else criterion
    require_choice("criterion", criterion, clusters.CRITERIA[2 * (settings.method == "em") :])
    make = partial(
        Mixture,
        concentration=concentration,
        covariates=list(covariates) if not isinstance(covariates, str) else covariates,
    )
    mixtures = [make(schema, each) for each in (k if isinstance(k, Iterable) else [k])]
    if not mixtures:
        raise SchemaError("k is empty; give the numbers of clusters to try, as in k=range(1, 7).")
    frame, schema, problem = mixtures[0].prepare(df, weights, labels)
    rows: dict[int, dict] = {each: {} for each in sorted(mixture.k for mixture in mixtures)}

    spaces, errors, posteriors = {}, dict[int, Exception](), {}
    for each in rows:
        try:
            settings.require_room(space := Space(problem, each))
            spaces[each] = space
        except ValueError as error:
            errors[each] = error
    with progress_bar(progress and bool(spaces)) as report, one_blas_thread():
        for each, result in _results(spaces, settings, executor, report):
            try:
                posteriors[each], rows[each] = result()
            except Exception as error:  # one K must not cost the user the others
                errors[each] = error
    if not posteriors:
        raise next(iter(errors.values()))

    fits = {each: Fit(posterior, schema, frame) for each, posterior in posteriors.items()}
    failures = {each: str(error) or repr(error) for each, error in errors.items()}
    result = Sweep(fits, clusters.comparison_table(rows, posteriors, criterion), criterion, failures)
    if failures:
        warnings.warn(
            " ".join(f"K={each} failed: {why}" for each, why in failures.items()), ConvergenceWarning, stacklevel=2
        )
    warn_if_untrustworthy(result.best, f"K={result.best_k}: ")
    return result


def _results(spaces: dict[int, Space], options: Options, executor: Any, report: Progress) -> Iterator[tuple[int, Any]]:
    """For each K, a function that returns its result or raises its error."""
    submit = executor.get_executor().submit if hasattr(executor, "get_executor") else getattr(executor, "submit", None)
    if executor is not None and submit is None:
        raise SchemaError(f"executor={executor!r} must be a concurrent.futures executor or a Dask client.")
    # The largest K takes longest, so it goes first.
    futures = {k: submit(_fit_one, spaces[k], options, Progress()) for k in reversed(spaces)} if submit else {}
    done, total = 0, sum(spaces)
    try:
        for k, space in spaces.items():
            part, done = report.part(done / total, (done + k) / total, f"K={k}: "), done + k
            part(0, "fitting")
            yield k, futures[k].result if futures else partial(_fit_one, space, options, part)
    finally:
        for future in futures.values():
            future.cancel()


def _fit_one(space: Space, options: Options, progress: Progress) -> tuple[Posterior, dict]:
    posterior = infer(space, options, progress.part(0, 0.85))
    progress(0.85, "comparing")
    return posterior, clusters.table_row(posterior)
