"""Opens saved fits and sweeps."""

from mixtab import storage
from mixtab.checks import Checks
from mixtab.choosing.rule import Choice
from mixtab.fit import Fit, Path
from mixtab.sweeps import Sweep


def load(path: Path) -> Fit | Sweep:
    """The `Fit` or `Sweep` in a file that any release saved.

    Parameters
    ----------
    path : str or path
        No code is run from the file, so a family or a membership part of your own must be defined already.

    Examples
    --------
    >>> mt.load("fit.nc").predict(df)  # doctest: +SKIP
    """
    with storage.reading(path) as saved:
        fits = [Fit(*parts) for parts in saved.fits]
        if "checks" in saved.tree:  # taken as saved, since another NumPy may draw other replicates
            fits[0].computed["checks"] = Checks.from_dataset(saved.tree["checks"].to_dataset())
        if saved.sweep is None:
            return fits[0]
        notes, comparison = dict(saved.sweep), saved.tree["comparison"].to_dataset()
        return Sweep(
            {fit.k: fit for fit in fits},
            comparison.to_dataframe(),
            comparison.attrs["criterion"],
            {int(k): why for k, why in notes.pop("failures").items()},
            choice=Choice(**notes.pop("choice")),
            **notes,
        )
