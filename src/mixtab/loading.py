"""Opens saved fits and sweeps."""

from mixtab import storage
from mixtab.checks import Checks
from mixtab.choosing.clusters import Choice
from mixtab.fit import Fit, Path
from mixtab.sweeps import Sweep


def load(path: Path) -> Fit | Sweep:
    """The `Fit` or `Sweep` in a file. No code is run from it; a family of your own must be defined already."""
    with storage.reading(path) as saved:
        fits = [Fit(posterior, saved.schema, saved.frame, names) for posterior, names in saved.fits]
        # What was drawn at random is taken as saved, since another NumPy may draw differently.
        if "checks" in saved.tree:
            fits[0]._checks = Checks.from_dataset(saved.tree["checks"].to_dataset())
        for name in {"log_likelihood", "posterior_predictive"} & set(saved.tree):
            setattr(fits[0], f"_{name}", saved.tree[name].to_dataset())
        if saved.sweep is None:
            return fits[0]
        comparison = saved.tree["comparison"].to_dataset()
        failures = {int(k): why for k, why in saved.sweep["failures"].items()}
        by_k = {fit.k: fit for fit in sorted(fits, key=lambda fit: fit.k)}
        sweep = Sweep(by_k, comparison.to_dataframe(), comparison.attrs["criterion"], failures)
        sweep._choice = Choice(fits[0].k, bool(comparison.attrs["settled"]), saved.sweep["rule"])
        sweep.reason = comparison.attrs["reason"]
        return sweep
