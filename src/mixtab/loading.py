"""Opens saved fits and sweeps."""

from mixtab import storage
from mixtab.checks import Checks
from mixtab.choosing.clusters import Choice
from mixtab.fit import Fit, Path
from mixtab.sweeps import Sweep


def load(path: Path) -> Fit | Sweep:
    """The `Fit` or `Sweep` in a file. No code is run from it; a family of your own must be defined already."""
    with storage.reading(path) as saved:
        fits = [Fit(posterior, saved.schema, saved.frame, names, hues) for posterior, names, hues in saved.fits]
        # What was drawn at random is taken as saved, since another NumPy may draw differently.
        if "checks" in saved.tree:
            fits[0].computed["checks"] = Checks.from_dataset(saved.tree["checks"].to_dataset())
        for name in {"log_likelihood", "posterior_predictive"} & set(saved.tree):
            fits[0].computed[name] = saved.tree[name].to_dataset()
        if (notes := saved.sweep) is None:
            return fits[0]
        comparison = saved.tree["comparison"].to_dataset()
        if "choice" not in notes:  # as the first release wrote it
            choice = {"k": fits[0].k, "settled": bool(comparison.attrs["settled"]), "rule": notes["rule"]}
            notes |= {"choice": choice, "reason": comparison.attrs["reason"], "chosen_k": None}
        return Sweep(
            {fit.k: fit for fit in fits},
            comparison.to_dataframe(),
            comparison.attrs["criterion"],
            {int(k): why for k, why in notes["failures"].items()},
            choice=Choice(**notes["choice"]),
            reason=notes["reason"],
            chosen_k=notes["chosen_k"],
        )
