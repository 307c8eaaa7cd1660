"""Fits for several numbers of clusters, and the choice among them."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from mixtab import storage
from mixtab.analysis.calls import SweepAnalyses
from mixtab.display.blocks import as_html, as_text
from mixtab.fit import Fit, Path
from mixtab.overview.sweeps import sweep_blocks
from mixtab.report.methods import Reporting
from mixtab.results.sweep import SweepResult
from mixtab.writing import require_suffix

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Sweep(SweepResult[Fit], SweepAnalyses, Reporting):
    """What `mt.sweep` returns. `sweep[k]` is a `Fit`, and `failures` says why any K has none."""

    def save(self, path: Path, *, data: bool = True) -> None:
        """Write every fit to one netCDF file, which `mt.load` opens.

        Parameters
        ----------
        path : str or path
        data : bool
            If false, write just the best fit, with no row of the table.

        Examples
        --------
        >>> sweep.save("sweep.nc")  # doctest: +SKIP
        """
        require_suffix(path, "A fit is saved as netCDF", ".nc")
        if not data:
            self.best.save(path, data=False)
            return
        others = [self[k] for k in self if k != self.best_k]
        notes = {
            "choice": asdict(self.choice),
            "reason": self.choice_reason,
            "chosen_k": self.chosen_k,
            "failures": self.failures,
        }
        storage.save(path, self.idata, [self.best, *others], notes)

    def plot(self) -> "Figure":
        """The criteria against K, with the choice marked."""
        from mixtab.plots.criteria import plot_criteria

        return plot_criteria(self)

    def plot_flow(self) -> "Figure":
        """How clusters split as K grows."""
        from mixtab.plots.flow import plot_flow

        return plot_flow(self)

    def __repr__(self) -> str:
        return as_text(sweep_blocks(self))

    def _repr_html_(self) -> str:
        return as_html(sweep_blocks(self))
