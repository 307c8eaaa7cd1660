"""Measurements of mixtab's fits and sweeps."""

import tempfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

import mixtab as mt
from benchmarks.agreement import parameter_errors
from benchmarks.clock import CORES, clock

# mixtab imports lazily, and imports are off the clock on both sides.
for library in ("pymc", "nutpie", "arviz"):
    import_module(library)
Mixture, _ = mt.Mixture, (mt.sweep, mt.load)

QUIET = {"progress": False, "cores": CORES}
SLOW_SECONDS = 4

# What can be timed after a fit. A Fit caches its results, so a step does not pay again for the work of those before it.
STEPS = {
    "idata": lambda fit, table: fit.idata,
    "memberships": lambda fit, table: fit.predict_proba(),
    "waic": lambda fit, table: fit.waic(),
    "loo": lambda fit, table: fit.loo(),
    "check": lambda fit, table: fit.check(),
}


def fit_table(table, seed, covariates=(), **options):
    schema = {name: _family(table, name) for name in table.schema} if table.parents else table.schema
    roles = {"unit": table.unit} if table.unit else {}
    return Mixture(schema, table.k, covariates=covariates).fit(table.frame, seed=seed, **QUIET, **roles, **options)


def _family(table, name):
    family = mt.Schema(table.schema)[name]
    return family.with_options(given=[table.parents[name]]) if name in table.parents else family


def fill_cache(table, seed):
    """Compile every routine that the other measurements use."""
    for method in ("em", "advi", "nuts"):
        fitted = fit_table(table, seed, method=method, draws=100)
    for step in STEPS.values():
        step(fitted, table)
    fit_table(table, seed, covariates=table.extras, method="advi")
    mt.sweep("auto", table.frame, k=[1, 2], method="advi", seed=seed, **QUIET)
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


def inferred(table, seed, **options):
    with clock() as cost:
        schema = mt.Schema.infer(table.frame[list(table.schema)])
    yield {"infer_seconds": cost["seconds"]}
    yield from fit(replace(table, schema=schema), seed, **options)


def _sweep(table, seed):
    swept = mt.sweep(table.schema, table.frame, k=range(1, 7), seed=seed, **QUIET)
    return swept.table, swept.best.check(), swept.idata


def sweep(table, seed):
    with clock() as cost:
        _sweep(table, seed)
    yield cost


def auto(table, seed, **options):
    with clock() as cost:
        k = mt.sweep("auto", table.frame, seed=seed, **QUIET, **options).best_k
    yield cost | {"k": k}


def main_calls(table, seed, calls, rounds=3):
    """The least seconds of each call. Those on a fit take the last one before them."""
    least = {}
    with tempfile.TemporaryDirectory() as folder:
        for round_ in range(rounds):
            fitted, path = None, Path(folder, f"{round_}.nc")
            for call in calls:
                with clock() as cost:
                    match call:
                        case "nuts" | "advi" | "em":
                            fitted = fit_table(table, seed + round_, method=call)
                        case "predict":
                            fitted.predict_proba(table.frame.copy())
                        case "save":
                            fitted.save(path)
                        case "load":
                            mt.load(path)
                        case "sweep":
                            _sweep(table, seed + round_)
                        case _:
                            STEPS[call](fitted, table)
                least[call] = min(cost["seconds"], least.get(call, np.inf))
                yield least
            if max(least.values()) > SLOW_SECONDS:
                return
