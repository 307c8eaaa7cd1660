"""Comparisons of what users call with no options, most of them beside an earlier checkout. See `comparisons`."""

import math

from benchmarks import tables
from benchmarks.report import at_least, at_most, number, ratio_row, value_row

SPEEDUPS = {"customers": 5, "ionosphere": 10}
# The tables on which each part of `slowdown` is measured, and how.
RELEASED = {
    "customers": ("complete customers", ["nuts", "predict", "waic", "loo", "check", "save", "load", "advi", "em"]),
    **{shape: (shape, ["nuts"]) for shape in ("120 x 80 binary", "40 % missing", "25 ordinal items")},
    "election": ("election", ["nuts", "em"]),
    "50,000 rows": ("50,000 rows", ["advi", "predict", "waic", "em"]),
    "sweep": ("customers", ["sweep"]),
}


def _against_total(title, pairs, factor):
    ours, peer = (sum(each) for each in zip(*pairs, strict=True))
    return ratio_row(f"{title}, {len(pairs)} tables", ours, peer, at_least(factor), speedup=True)


def auto(runner, names=("customers", *tables.KINDS)):
    """Seconds of `sweep("auto", df)`, against the earlier checkout."""
    pairs = []
    for name in names:
        table = "customers as read" if name == "customers" else name
        ours, earlier = runner.ours("ours:auto", table), runner.earlier("ours:auto", table)
        pairs.append((ours["seconds"], earlier["seconds"]))
        target = at_least(SPEEDUPS[name]) if name in SPEEDUPS else None
        yield ratio_row(f"{name}: K={ours['k']} against {earlier['k']}", *pairs[-1], target, speedup=True)
    yield _against_total("In total", pairs, 3)


def mclust(runner, names=tables.NUMERIC_KINDS):
    """Seconds of `sweep("auto", df, method="em")` on tables of numbers, against mclust's default."""
    pairs = []
    for name in names:
        ours, peer = runner.ours("ours:auto", name, method="em"), runner.run("peers.in_r:mclust", name, cache="peers")
        pairs.append((ours["seconds"], peer["seconds"]))
        yield ratio_row(f"{name}: K={ours['k']} against {peer['k']}", *pairs[-1], speedup=True)
    yield _against_total("In total", pairs, 2)


def slowdown(runner, parts=tuple(RELEASED)):
    """Seconds of the main calls with declared schemas, against the earlier checkout. The checkouts take turns.

    Each figure is the least of three rounds in one process, with other seeds; a call that is slow has a single round.
    """
    for part in parts:
        table, calls = RELEASED[part]
        ours, earlier = (side("ours:main_calls", table, calls=calls) for side in (runner.ours, runner.earlier))
        for call in calls:
            yield ratio_row(f"{part}: {call}", ours[call], earlier[call], at_most(1.1))


def distinct(runner):
    """Microseconds of one gradient on 100,000 distinct values, K=3, against the normal's."""
    ours = runner.ours("distinct_values:microseconds", "100,000 distinct values")
    for family in ("student_t", "negative_binomial"):
        yield ratio_row(family, ours[family], ours["normal"], at_most(4))


def first_prediction(runner):
    """A new process imports mixtab, loads a model and predicts one row, against the earlier checkout."""
    ours, earlier = (side("first_prediction:measure", "complete customers") for side in (runner.ours, runner.earlier))
    yield ratio_row("Seconds", ours["seconds"], earlier["seconds"], at_most(0.5))
    yield value_row("Imports of PyMC", float(ours.get("imports_pymc", math.nan)), at_most(0))


def million_inferred(runner):
    """`Mixture("auto", 5).fit(df, method="advi")` on 1,000,000 rows of 25 columns, against the declared schema."""
    ours = runner.ours("ours:inferred", "1,000,000 rows", method="advi")
    declared = runner.ours("ours:fit", "1,000,000 rows", method="advi")
    yield ratio_row("Seconds", ours["infer_seconds"] + ours["seconds"], declared["seconds"])
    yield ratio_row("Of these, `Schema.infer`", ours["infer_seconds"], declared["seconds"])
    yield value_row("Peak GB", ours["peak_gb"], at_most(3))


def ten_million(runner, methods=("em", "advi")):
    """A fit and `predict()` on 10,000,000 rows of 16 columns in Parquet, K=3, on a Dask worker of limited memory."""
    for method in methods:
        ours = runner.ours("larger_than_memory:fit", "16 numbers", rows=10_000_000, method=method)
        yield value_row(f"{method}, in {number(ours['seconds'])} s: the client's peak GB", ours["peak_gb"], at_most(1))
        yield ratio_row("The worker's limit, against the table's GB", ours["limit_gb"], ours["table_gb"], at_most(1))
        yield ratio_row("The worker's peak GB, against its limit", ours["worker_gb"], ours["limit_gb"], at_most(1))
        yield value_row("Rows classified", ours["classified"], at_least(10_000_000))
        yield value_row("Largest error of a true parameter, in standard errors", ours["largest_error"], at_most(4))


COMPARISONS = (auto, mclust, slowdown, distinct, first_prediction, million_inferred, ten_million)
