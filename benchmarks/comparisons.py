"""What is compared with what, and the targets.

A comparison is a generator of table rows, and its docstring is the table's caption. To add one, write a measurement
(see `worker`), ask the runner for it here, and list the function in COMPARISONS. If it has a second
parameter, the command line can choose those parts of it.
"""

import math

from benchmarks.agreement import between_fits
from benchmarks.report import at_least, at_most, converged_row, number, ratio_row, value_row
from benchmarks.runner import Result

CUSTOMERS = "complete customers"
NUTS_SHAPES = (
    "customers",
    "120 x 80 binary",
    "40 % missing",
    "election",
    "25 ordinal items",
    "500 levels",
    "given",
    "unit",
)
# The methods timed on each shape. The first makes the shared Fit; NUTS is left out where it would take minutes.
WITH_NUTS, WITHOUT_NUTS = ["nuts", "advi", "em"], ["advi", "em"]
EM_PEERS = {
    "polca": ("peers.polca_cpp:fit", 10),
    "poLCA": ("peers.in_r:polca", 5),
    "StepMix": ("peers.stepmix_em:fit", 20),
}
SHAPES = {
    "120 x 80 binary": WITH_NUTS,
    "customers": WITH_NUTS,
    "50,000 rows": WITHOUT_NUTS,
    "1,000,000 rows": WITHOUT_NUTS,
    "1,000 binary columns": WITHOUT_NUTS,
    "25 ordinal items": WITH_NUTS,
    "500 levels": WITH_NUTS,
    "K=15": WITHOUT_NUTS,
    "40 % missing": WITH_NUTS,
}


def _our_customers(runner):
    return runner.ours("ours:fit", CUSTOMERS, then=["idata"], with_estimates=True)


def _by_hand(runner, repeat):
    """The first process has an empty cache, and the second a warm one."""
    cache = runner.empty_cache("PyMC")
    return [runner.run("peers.by_hand:sample", CUSTOMERS, cache=cache, repeat=each) for each in range(repeat + 1)][-1]


def _ess_rows(work, ours, peer, factor):
    ours_rate, peer_rate = (result["min_ess"] / result["seconds"] for result in (ours, peer))
    yield ratio_row(f"{work}: smallest ESS a second", ours_rate, peer_rate, at_least(factor))
    yield ratio_row(f"{work}: seconds", ours["seconds"], peer["seconds"], speedup=True)
    yield ratio_row(f"{work}: peak GB", ours["peak_gb"], peer["peak_gb"])
    yield converged_row(work, ours)


def _race_row(work, seconds, peer, factor):
    if not peer.get("reached", True):
        work += " (a lower bound: the peer was stopped before it got there)"
    return ratio_row(work, seconds, peer["seconds"], at_least(factor), speedup=True)


def customers(runner):
    """Complete customers, K=3, 4 chains of 1,000 draws, against hand-written PyMC with nutpie."""
    ours, peer = _our_customers(runner), _by_hand(runner, 1)
    yield from _ess_rows("Warm cache", ours, peer, 25)
    with_idata = ours["min_ess"] / ours["total_seconds"]
    yield ratio_row("Warm cache, with `.idata`: smallest ESS a second", with_idata, peer["min_ess"] / peer["seconds"])
    cold, cold_peer = runner.run("ours:fit", CUSTOMERS, cache=runner.empty_cache("mixtab")), _by_hand(runner, 0)
    yield ratio_row("Empty caches: seconds", cold["seconds"], cold_peer["seconds"], at_least(6), speedup=True)


def shapes(runner, tables=NUTS_SHAPES):
    """NUTS against an expert's PyMC with nutpie, which has the same priors and starts at the mode. Caches are warm."""
    for name in tables:
        table = CUSTOMERS if name == "customers" else name
        runner.run("peers.expert:fill_cache", table, cache="expert")
        ours, peer = runner.ours("ours:fit", table), runner.run("peers.expert:sample", table, cache="expert")
        yield from _ess_rows(name, ours, peer, 25 if name in ("given", "unit") else 10)
        rates = ours["min_ess"] / ours["seconds"], peer["min_ess"] / peer["sampling_seconds"]
        yield ratio_row(f"{name}: smallest ESS a second, against the peer's sampling alone", *rates)
        yield value_row(f"{name}: median distance between the two fits' means, in sds", peer["distance"], at_most(0.25))


def stan(runner):
    """Complete customers, K=3, against CmdStan, already built and started at the best mode."""
    yield from _ess_rows("NUTS", _our_customers(runner), runner.run("peers.stan:sample", CUSTOMERS, cache="peers"), 25)


def sweep(runner):
    """Customers, K=1 to 6 with WAIC, LOO and the best fit's checks, against one warm hand-written fit at K=3."""
    ours = runner.ours("ours:sweep", "customers")
    yield ratio_row("Seconds", ours["seconds"], _by_hand(runner, 1)["seconds"], at_least(1), speedup=True)
    yield value_row("Peak GB", ours["peak_gb"], at_most(2))


def advi(runner):
    """ADVI on the complete customers, K=3, against mixtab's NUTS and against `pm.fit` on `to_pymc()`."""
    ours, nuts = runner.ours("ours:fit", CUSTOMERS, method="advi", with_estimates=True), _our_customers(runner)
    means, spreads, rows = between_fits(ours, nuts)
    yield ratio_row("Seconds, against NUTS", ours["seconds"], nuts["seconds"], at_least(2), speedup=True)
    yield value_row("% of means within 0.25 sd of NUTS's", means, at_least(90))
    yield value_row("% of sds within a factor 1.25 of NUTS's", spreads, at_least(90))
    yield value_row("% of rows in the same cluster", rows, at_least(99))

    ours, peer = runner.ours("ours:fit", CUSTOMERS, method="advi", rank="mean-field"), Result()
    if "elbo" in ours:
        for patience in (0, 45):  # the first process only fills the cache
            peer = runner.run("peers.pymc_advi:fit", CUSTOMERS, cache="peers", elbo=ours["elbo"], patience=patience)
    yield _race_row("Mean-field seconds, against `pm.fit` to the same ELBO", ours["seconds"], peer, 10)
    yield value_row("ELBO minus `pm.fit`'s when it stopped", ours["elbo"] - peer["elbo"], at_least(0))


def em(runner, peers=tuple(EM_PEERS)):
    """EM on all rows of the election table, K=3. The peers make ten starts."""
    ours = runner.ours("ours:fit", "election", method="em")
    for name in peers:
        measurement, factor = EM_PEERS[name]
        peer = runner.run(measurement, "election", cache="peers", starts=10)
        yield ratio_row(f"Seconds, against {name}", ours["seconds"], peer["seconds"], at_least(factor), speedup=True)
        lead = ours["log_likelihood"] - peer["log_likelihood"]
        yield value_row(f"Log-likelihood minus {name}'s", lead, at_least(-0.02))


def million(runner):
    """ADVI with memberships and WAIC on 1,000,000 rows of 25 mixed columns, K=5, 5 % missing."""
    ours, tenth = (
        runner.ours("ours:fit", table, method="advi", then=["memberships", "waic"], with_estimates=True)
        for table in ("1,000,000 rows", "100,000 rows")
    )
    # An iteration takes StepMix several seconds here, so it is stopped early, which can only favour it.
    peer = runner.run("peers.stepmix_em:fit", "1,000,000 rows", cache="peers", starts=1, max_iter=20)
    seconds, peak = ours["total_seconds"], ours["total_peak_gb"]
    yield _race_row("Seconds, against StepMix with one start", seconds, peer, 1)
    yield ratio_row("Peak GB, against StepMix", peak, peer["peak_gb"])
    yield value_row("Peak GB", peak, at_most(3))
    # The largest of 150 standard normal errors passes 4 once in a hundred tables.
    yield value_row("Largest error of a true parameter, in posterior sds", ours["largest_error"], at_most(4))
    yield ratio_row("Seconds, against 100,000 rows", seconds, tenth["total_seconds"], at_most(10))
    yield ratio_row("Peak GB, against 100,000 rows", peak, tenth["total_peak_gb"], at_most(10))


def adult(runner):
    """NUTS on the 48,842 rows of the adult table, K=4."""
    ours = runner.ours("ours:fit", "adult")
    yield converged_row(f"NUTS in {number(ours['seconds'])} s", ours)
    yield value_row("Peak GB", ours["peak_gb"], at_most(2))


def extras(runner):
    """Seconds of further work, against those of the plain NUTS fit. The table is customers, except for covariates."""
    ours = runner.ours("ours:fit", "customers", then=["loo", "waic", "check"])
    yield ratio_row("WAIC and LOO", ours["waic_seconds"] + ours["loo_seconds"], ours["seconds"], at_most(0.5))
    yield ratio_row("`check()`", ours["check_seconds"], ours["seconds"], at_most(1))
    inferred = runner.ours("ours:inferred", "customers")
    yield ratio_row(
        "`Schema.infer`, against the fit of its schema", inferred["infer_seconds"], inferred["seconds"], at_most(1)
    )
    yield converged_row("The inferred schema", inferred)
    plain, full = (runner.ours("ours:fit", "five covariates", with_covariates=flag) for flag in (False, True))
    yield ratio_row("A fit with five covariates", full["seconds"], plain["seconds"], at_most(2))


def kernel(runner):
    """Microseconds of one gradient on the complete customers, K=3."""
    ours = runner.ours("gradient:timings", CUSTOMERS)
    yield ratio_row("In the sampler, against the bare density", ours["in_sampler"], ours["density"], at_most(1.3))
    yield ratio_row(
        "In the sampler, against the pass over the rows alone", ours["in_sampler"], ours["rows"], at_most(1.3)
    )
    yield ratio_row(
        "Sampling on two cores, against one", ours["on_two_cores"], ours["in_sampler"], at_least(1.8), speedup=True
    )
    yield ratio_row(
        "Counts as negative binomial, against Poisson", ours["negative_binomial"], ours["density"], at_most(2)
    )


def _call_costs(runner, measurement, table, **options):
    """{call: its costs, first and second}, with calls that raised noted as failures."""
    result = runner.ours(measurement, table, **options)
    costs = {call: [Result(cost) for cost in times] for call, times in result.items() if call != "error"}
    for call, times in costs.items():
        runner.failures |= {f"{call} on {table}": cost["error"] for cost in times if "error" in cost}
    return costs


def growth(runner):
    """Time / peak memory at ten times the size, as multiples of those on 3,000 rows of 15 columns with K=2.

    The target is at most 10, except for the pairs of columns in `check`. Each figure is the call's last in its process.
    """
    only = [*(f"fit, {method}" for method in WITH_NUTS), "Schema.infer", "predict_proba, all rows"]
    only += ["waic", "loo", "check", "describe", "impute"]
    methods = sorted(WITH_NUTS)  # ADVI makes the shared Fit, so that a slow NUTS fit need not be repeated
    by_table = {
        table: _call_costs(runner, "calls:every_call", table, methods=methods, only=only)
        for table in ("growth base", "10x rows", "10x columns", "10x K")
    }
    for call, (*_, small) in by_table.pop("growth base").items():
        row = {"Call": call, "Base seconds": number(small["seconds"])}
        for table, costs in by_table.items():
            *_, large = costs.get(call, [Result()])
            time, memory = (large[figure] / small[figure] for figure in ("seconds", "peak_gb"))
            exempt = (call, table) == ("check", "10x columns")
            verdict = "" if exempt else at_most(10).verdict(max(time, memory))
            row[table] = f"{number(time)} / {number(memory)} {verdict}"
        yield row


def calls(runner, tables=tuple(SHAPES)):
    """Seconds of the first / second call in a process with a warm disk cache, and peak GB in brackets.

    Calls on a Fit use NUTS's where the shape has one, otherwise ADVI's. The second round has a new Fit and skips slow
    calls. A Fit caches its results, so a call does not pay again for those above it. Commands include their imports.
    """
    rows = {}
    for table in tables:
        methods = SHAPES[table]
        costs = _call_costs(runner, "calls:every_call", table, methods=methods)
        costs |= _call_costs(runner, "command_line:fit_and_predict", table, method=methods[0])
        for call, times in costs.items():
            peak = max((cost["peak_gb"] for cost in times if "peak_gb" in cost), default=math.nan)
            seconds = " / ".join(number(cost["seconds"]) for cost in times)
            rows.setdefault(call, {"Call": call} | dict.fromkeys(tables, ""))[table] = f"{seconds} ({number(peak)})"
    yield from rows.values()


COMPARISONS = (customers, shapes, stan, sweep, advi, em, million, adult, extras, kernel, growth, calls)
