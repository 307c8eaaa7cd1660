"""Measurements of mixtab's fits and sweeps."""

from dataclasses import replace
from importlib import import_module

import numpy as np

import mixtab as mt
from benchmarks import tables
from benchmarks.agreement import parameter_errors
from benchmarks.clock import CORES, clock

# mixtab imports lazily, and imports are off the clock on both sides.
for library in ("pymc", "nutpie", "arviz"):
    import_module(library)
Mixture = mt.Mixture

QUIET = {"progress": False, "cores": CORES}

# What can be timed after a fit. A Fit caches its results, so a step does not pay again for the work of those before it.
STEPS = {
    "idata": lambda fit, table: fit.idata,
    "memberships": lambda fit, table: fit.predict_proba(),
    "waic": lambda fit, table: fit.waic(),
    "loo": lambda fit, table: fit.loo(),
    "check": lambda fit, table: fit.check(),
}


def fit_table(table, seed, covariates=(), **options):
    return Mixture(table.schema, table.k, covariates=covariates).fit(table.frame, seed=seed, **QUIET, **options)


def fill_cache(table, seed):
    """Compile every family and method that the other measurements use."""
    every_simulated_family = tables.mixed(300, 6, 2, 0.1, seed, families=[*tables.COMMON_FAMILIES, "ordinal"])
    for small in (table, every_simulated_family):
        for method in ("em", "advi", "nuts"):
            fitted = fit_table(small, seed, method=method)
        for step in STEPS.values():
            step(fitted, small)
    fit_table(every_simulated_family, seed, covariates=every_simulated_family.extras)
    yield {}


def fit(table, seed, method="nuts", then=(), with_covariates=False, with_estimates=False, **options):
    """Time one fit and `then` the named steps. `total_seconds` and `total_peak_gb` cover them all."""
    with clock() as cost:
        fitted = fit_table(table, seed, table.extras if with_covariates else (), method=method, **options)
    yield cost
    costs = [cost]
    for step in then:
        with clock() as cost:
            STEPS[step](fitted, table)
        costs.append(cost)
        yield {f"{step}_seconds": cost["seconds"]}
    yield {"total_seconds": sum(c["seconds"] for c in costs), "total_peak_gb": max(c["peak_gb"] for c in costs)}

    match method:
        case "nuts":
            yield {name: getattr(fitted.diagnostics, name) for name in ("min_ess", "max_rhat", "converged")}
        case "advi":
            yield {"elbo": fitted.diagnostics.elbo}
        case "em":
            yield {"log_likelihood": fitted.max_log_likelihood}
    if with_estimates:
        summary = fitted.summary()[["column", "parameter", "level", "cluster", "mean", "sd"]]
        labels = np.asarray(fitted.predict(), int)
        if table.parameters:
            yield {"largest_error": parameter_errors(summary, labels, table).max()}
        else:
            yield {"summary": summary.astype({"level": str}).to_dict("list"), "labels": labels}


def inferred(table, seed):
    with clock() as cost:
        schema = mt.Schema.infer(table.frame[list(table.schema)])
    yield {"infer_seconds": cost["seconds"]}
    yield from fit(replace(table, schema=schema), seed)


def sweep(table, seed):
    with clock() as cost:
        swept = mt.sweep(table.schema, table.frame, k=range(1, 7), seed=seed, **QUIET)
        _ = swept.table, swept.best.check(), swept.idata
    yield cost
