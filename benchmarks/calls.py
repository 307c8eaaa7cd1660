"""Every public call on one table, timed twice in one process."""

import tempfile
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt

import mixtab as mt
from benchmarks.clock import clock
from benchmarks.ours import QUIET, fit_table
from benchmarks.worker import attempt

PLOTS = ("plot_profiles", "plot_ppc", "plot_pairs", "plot_map", "plot_matrix", "plot_importance")
# Beyond this, compiling is a small part of a call, and a second timing would only lengthen the run.
REPEAT_BELOW_SECONDS = 5


def _calls(table, seed, methods, folder):
    """The calls by name, in the order to make them. Those on a Fit use the one made by the first of `methods`."""
    frame, fits = table.frame, {}

    def fit(method):
        fits[method] = fit_table(table, seed, method=method)

    def on_fit(name, *arguments):
        return lambda: getattr(fits[methods[0]], name)(*arguments)

    def plot(name):
        figure = on_fit(name)()
        figure.canvas.draw()
        plt.close(figure)

    def sweep():
        return mt.sweep(table.schema, frame, k=[table.k - 1, table.k], method=methods[0], seed=seed, **QUIET).table

    return {
        "Schema.infer": partial(mt.Schema.infer, frame),
        **{f"fit, {method}": partial(fit, method) for method in methods},
        "predict_proba, one row": on_fit("predict_proba", frame.head(1)),
        "predict_proba, all rows": on_fit("predict_proba", frame.copy()),
        **{name: on_fit(name) for name in ("waic", "loo", "check")},
        "describe": on_fit("describe", frame, list(table.extras)),
        "impute": on_fit("impute"),
        **{name: partial(plot, name) for name in PLOTS},
        "save": on_fit("save", folder / "fit.nc"),
        "load": partial(mt.load, folder / "fit.nc"),
        "report": on_fit("report", folder / "report.html"),
        "sweep, two K": sweep,
    }


def _clock_call(call):
    with clock() as cost:
        call()
    return cost


def every_call(table, seed, methods, only=None):
    """Yield {call: [first cost, second cost]}. The second round has a new Fit, as a Fit caches its results."""
    costs = {}
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            for name, call in _calls(table, seed, methods, Path(folder)).items():
                earlier = costs.setdefault(name, [])
                slow = earlier and earlier[0].get("seconds", 0) > REPEAT_BELOW_SECONDS
                needed_later = name in (f"fit, {methods[0]}", "save")
                if (only is None or name in only) and (needed_later or not slow):
                    earlier.append(attempt(_clock_call, call))
                    yield {name: earlier}
