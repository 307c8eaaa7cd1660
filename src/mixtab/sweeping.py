"""Fits each number of clusters in a range."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from mixtab.checks import run_checks
from mixtab.choosing import clusters
from mixtab.choosing.dependence import DependenceFinder, Descriptions
from mixtab.choosing.reasons import put_into_words
from mixtab.choosing.rule import Judge, predictive_k
from mixtab.data.dataset import Dataset
from mixtab.data.weights import WeightsAre
from mixtab.errors import ConvergenceWarning, SchemaError, did_you_mean
from mixtab.fit import Fit
from mixtab.inference.methods import continue_sampling, infer, with_maximum
from mixtab.inference.options import Options, require_choice
from mixtab.limits import available_cores
from mixtab.mending.shape import families_instead_of_clusters
from mixtab.mixture import CONCENTRATION, Mixture, on_workers, warn_if_untrustworthy
from mixtab.model.model import Model
from mixtab.posterior.posterior import Posterior
from mixtab.progress import Progress, progress_bar
from mixtab.resolving import spelt_out, with_dependence, with_selection
from mixtab.schema import Schema, SchemaLike
from mixtab.sweeps import Sweep
from mixtab.threads import one_blas_thread

_USUAL_RANGE = range(1, 7)


def sweep(
    schema: SchemaLike | Literal["auto"],
    df: Any,
    k: Iterable[int] | int = _USUAL_RANGE,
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
    """Fit each number of clusters, and choose among them.

    Parameters
    ----------
    schema : Schema, dict or "auto"
        Each column's family. "auto" infers the families, and finds the dependence within clusters at each K.
    df : table
        A pandas, Polars or Arrow table; or with ADVI or EM, a Dask DataFrame.
    k : int or iterable of int
        The numbers of clusters to try.
    criterion : {"waic", "loo", "bic", "aic", "sabic", "caic", "awe", "icl"}
        WAIC and LOO decide where the model passes its checks; under EM, BIC takes WAIC's place. Any other that you
        name decides outright.
    executor : optional
        A `concurrent.futures` executor or a Dask client. It changes no result.
    concentration, covariates
        As for `Mixture`.
    weights, weights_are, labels, unit, strata, psu, progress, **options
        As for `Mixture.fit`. Where dependence is to be found and you name no `method`, each K is compared by ADVI,
        and the one chosen is sampled by NUTS.

    Examples
    --------
    >>> sweep = mt.sweep("auto", df)  # doctest: +SKIP
    >>> print(sweep.best_k, sweep.reason)  # doctest: +SKIP
    """
    known = [field.name for field in fields(Options)]
    if unknown := [name for name in options if name not in known]:
        raise SchemaError(f"sweep has no option {unknown[0]!r}.{did_you_mean(unknown[0], known)}")
    options = {name: value for name, value in options.items() if value is not None}
    settings, by_criterion = Options(**options).checked(), criterion not in clusters.PREDICTIVE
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
    roles: dict[str, Any] = {"weights": weights, "weights_are": weights_are, "labels": labels, "unit": unit}
    roles |= {"strata": strata, "psu": psu}
    if remote := on_workers(df, largest, roles, settings):
        df, roles = remote.sample, roles | remote.sample_weights
    frame, schema, first, data = largest.prepare(df, **roles)
    fewest = len(first.encoding.known_clusters) if k is _USUAL_RANGE else 0
    rows: dict[int, dict] = {each: {} for each in sorted(mixture.k for mixture in mixtures) if each >= fewest}

    cores, errors, fitted = settings.cores or available_cores(), dict[int, Exception](), dict[int, _Fitted]()
    with progress_bar(progress) as report, one_blas_thread():
        models, selected = {}, with_selection(schema, first, data, list(rows), cores)
        for each in rows:
            try:
                settings.require_room(model := replace(selected, k=each), data)
                models[each] = model
            except ValueError as error:
                errors[each] = error
        in_memory = replace(settings, method="em") if remote else settings
        fit_one = partial(_fit_one, schema, data, in_memory, "method" not in options)
        for each, outcome in _results(models, fit_one, executor, report.part(0, 0.2 if remote else 0.7)):
            try:
                fitted[each] = outcome()
            except Exception as error:  # one K must not cost the user the others
                errors[each] = error
        if not fitted:
            raise next(iter(errors.values()))
        posteriors = {each: one.posterior for each, one in fitted.items()}
        rows |= {each: one.row for each, one in fitted.items()}
        if remote:
            refined = remote.refine(list(posteriors.values()), report.part(0.2, 0.7))
            posteriors = dict(zip(posteriors, refined, strict=True))
            rows |= {each: clusters.table_row(posterior) for each, posterior in posteriors.items()}
        report(0.7, "choosing K")
        table = clusters.comparison_table(rows, posteriors, criterion)
        describe = partial(_describe, DependenceFinder(selected, data, cores), fitted)
        judge = Judge(
            table,
            posteriors,
            criterion,
            describe,
            lambda each: run_checks(posteriors[each]),
            families_instead_of_clusters,
        )
        verdict = judge.verdict(by_criterion=by_criterion, finds_dependence=bool(schema.related))

        complete = partial(_complete, settings, {each: one.mode for each, one in fitted.items()})
        best = complete(posteriors[verdict.k], report.part(0.7, 1, f"K={verdict.k}: "))
        if best is not posteriors[verdict.k]:
            rows[verdict.k] = clusters.table_row(best)
            table = clusters.comparison_table(rows, posteriors | {verdict.k: best}, criterion)
            verdict = replace(verdict, predictive_k=predictive_k(table, posteriors | {verdict.k: best}, criterion))
        fits = {
            each: Fit(posterior, spelt_out(schema, posterior.model), frame)
            for each, posterior in (posteriors | {verdict.k: best}).items()
        }
        fits = {each: remote.attach(fit) for each, fit in fits.items()} if remote else fits
        note = _about_wild_cells(fits[verdict.k])
        choice, reason = put_into_words(verdict, list(fits), criterion, judge.check, bool(schema.related), note)

    failures = {each: str(error) or repr(error) for each, error in errors.items()}
    result = Sweep(fits, table, criterion, failures, choice=choice, reason=reason, complete=complete)
    if failures:
        warnings.warn(
            " ".join(f"K={each} failed: {why}" for each, why in failures.items()), ConvergenceWarning, stacklevel=2
        )
    warn_if_untrustworthy(result.best, f"K={result.best_k}: ")
    return result


class _Fitted(NamedTuple):
    posterior: Posterior
    row: dict
    mode: np.ndarray | None
    descriptions: Descriptions | None


def _results(
    models: dict[int, Model], fit_one: Callable[[Model, Progress], _Fitted], executor: Any, report: Progress
) -> Iterator[tuple[int, Callable[[], _Fitted]]]:
    """For each K, a function that returns its result or raises its error."""
    submit = executor.get_executor().submit if hasattr(executor, "get_executor") else getattr(executor, "submit", None)
    if executor is not None and submit is None:
        raise SchemaError(f"executor={executor!r} must be a concurrent.futures executor or a Dask client.")
    # The largest K takes longest, so it goes first.
    futures = {k: submit(fit_one, models[k], Progress()) for k in reversed(models)} if submit else {}
    done, total = 0, sum(models)
    try:
        for k, model in models.items():
            part, done = report.part(done / total, (done + k) / total, f"K={k}: "), done + k
            part(0, "fitting")
            yield k, futures[k].result if futures else partial(fit_one, model, part)
    finally:
        for future in futures.values():
            future.cancel()


def _fit_one(
    schema: Schema, data: Dataset, options: Options, may_approximate: bool, model: Model, progress: Progress
) -> _Fitted:
    """Enough to compare this K. NUTS is dear with dependence, so it waits for the K that is chosen, if it may."""
    with one_blas_thread():
        model, mode, descriptions = with_dependence(schema, model, data, options.cores or available_cores())
        options = replace(options, method="advi") if may_approximate and schema.related else options
        options.require_room(model, data)
        posterior = with_maximum(infer(model, data, options, progress.part(0, 0.85), mode=mode, reruns=False))
        progress(0.85, "comparing")
        return _Fitted(posterior, clusters.table_row(posterior), mode, descriptions)


def _complete(
    options: Options, modes: dict[int, np.ndarray | None], posterior: Posterior, progress: Progress | None = None
) -> Posterior:
    """The fit that `Mixture.fit` would have given."""
    progress, maximum = progress or Progress(), posterior.draws.history.max_log_likelihood
    if posterior.draws.method == options.method:
        return continue_sampling(posterior, progress)
    sampled = infer(posterior.model, posterior.data, options, progress, mode=modes[posterior.model.k])
    history = replace(sampled.draws.history, max_log_likelihood=maximum)
    return replace(sampled, draws=replace(sampled.draws, history=history))


def _describe(finder: DependenceFinder, fitted: dict[int, _Fitted], k: int) -> Descriptions:
    if k not in fitted:
        return finder.describe(k)
    return fitted[k].descriptions or finder.describe(k, fitted[k].posterior.draws.flat.mean(0))


def _about_wild_cells(fit: Fit) -> str:
    if not (wild := fit.diagnostics.wild):
        return ""
    column, row, value = wild[0]
    more = f", as were {len(wild) - 1:,} more" * (len(wild) > 1)
    return f"The value {value:.10g} of {column!r} in row {row!r} is far beyond all others and was set aside{more}."
