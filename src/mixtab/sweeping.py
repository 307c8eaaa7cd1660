"""Fits each number of clusters in a range."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from functools import partial
from typing import Any, Literal

from mixtab.choosing import clusters
from mixtab.data.dataset import Dataset
from mixtab.data.weights import WeightsAre
from mixtab.errors import ConvergenceWarning, SchemaError, did_you_mean
from mixtab.fit import Fit
from mixtab.inference.methods import infer, with_maximum
from mixtab.inference.options import Options, require_choice
from mixtab.mixture import CONCENTRATION, Mixture, warn_if_untrustworthy
from mixtab.model.model import Model
from mixtab.posterior.posterior import Posterior
from mixtab.progress import Progress, progress_bar
from mixtab.schema import SchemaLike
from mixtab.sweeps import Sweep
from mixtab.threads import one_blas_thread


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
    weights_are: WeightsAre | None = None,
    labels: str | None = None,
    unit: str | None = None,
    strata: str | None = None,
    psu: str | None = None,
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
    largest = max(mixtures, key=lambda mixture: mixture.k)
    frame, schema, first, data = largest.prepare(
        df, weights=weights, weights_are=weights_are, labels=labels, unit=unit, strata=strata, psu=psu
    )
    rows: dict[int, dict] = {each: {} for each in sorted(mixture.k for mixture in mixtures)}

    models, errors, posteriors = {}, dict[int, Exception](), {}
    for each in rows:
        try:
            settings.require_room(model := replace(first, k=each), data)
            models[each] = model
        except ValueError as error:
            errors[each] = error
    with progress_bar(progress and bool(models)) as report, one_blas_thread():
        for each, result in _results(models, data, settings, executor, report):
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


def _results(
    models: dict[int, Model], data: Dataset, options: Options, executor: Any, report: Progress
) -> Iterator[tuple[int, Any]]:
    """For each K, a function that returns its result or raises its error."""
    submit = executor.get_executor().submit if hasattr(executor, "get_executor") else getattr(executor, "submit", None)
    if executor is not None and submit is None:
        raise SchemaError(f"executor={executor!r} must be a concurrent.futures executor or a Dask client.")
    # The largest K takes longest, so it goes first.
    futures = {k: submit(_fit_one, models[k], data, options, Progress()) for k in reversed(models)} if submit else {}
    done, total = 0, sum(models)
    try:
        for k, model in models.items():
            part, done = report.part(done / total, (done + k) / total, f"K={k}: "), done + k
            part(0, "fitting")
            yield k, futures[k].result if futures else partial(_fit_one, model, data, options, part)
    finally:
        for future in futures.values():
            future.cancel()


def _fit_one(model: Model, data: Dataset, options: Options, progress: Progress) -> tuple[Posterior, dict]:
    posterior = with_maximum(infer(model, data, options, progress.part(0, 0.85)))
    progress(0.85, "comparing")
    return posterior, clusters.table_row(posterior)
