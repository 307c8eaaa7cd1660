"""Fits for several numbers of clusters, and the choice among them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
import xarray as xr

from mixtab import display, storage
from mixtab.choosing import clusters
from mixtab.fit import Fit, Path
from mixtab.inference.options import require_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Sweep:
    """What `mt.sweep` returns. `sweep[k]` is a `Fit`, and `failures` says why any K has none."""

    def __init__(
        self, fits: Mapping[int, Fit], table: pd.DataFrame, criterion: str, failures: Mapping[int, str]
    ) -> None:
        self._fits, self._table, self.criterion, self.failures = dict(fits), table, criterion, dict(failures)
        self._posteriors = {k: fit._posterior for k, fit in fits.items()}

    @property
    def table(self) -> pd.DataFrame:
        """One row for each K. docs/choosing-k.md explains the fields."""
        return self._table.copy()

    @cached_property
    def _choice(self) -> clusters.Choice:
        return clusters.choose(self._table, self._posteriors, self.criterion)

    @property
    def best_k(self) -> int:
        return self._choice.k

    @property
    def settled(self) -> bool:
        """Whether the criterion levelled off within the range. If not, `best_k` is only the largest K tried."""
        return self._choice.settled

    @cached_property
    def reason(self) -> str:
        return clusters.explain(self._choice, self._table, self.criterion, lambda k: self[k].check())

    @property
    def best(self) -> Fit:
        return self[self.best_k]

    def __getitem__(self, k: int) -> Fit:
        if k not in self._fits:
            raise KeyError(
                f"K={k} failed: {self.failures[k]}" if k in self.failures else f"K={k} is not among {list(self)}"
            )
        return self._fits[k]

    def __iter__(self) -> Iterator[int]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def compare(self, criterion: Literal["waic", "loo"] = "waic") -> pd.DataFrame:
        """ArviZ's comparison table, for `az.plot_compare`."""
        require_choice("criterion", criterion, clusters.PREDICTIVE)
        self.best._require_posterior(criterion.upper())
        return clusters.arviz_comparison(self._posteriors, criterion)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The best fit's InferenceData, with the table in the group `comparison`."""
        tree = self.best.idata.copy()
        attrs = {
            "criterion": self.criterion,
            "best_k": self.best_k,
            "settled": int(self.settled),
            "reason": self.reason,
        }
        tree["comparison"] = xr.Dataset.from_dataframe(self._table).assign_attrs(attrs)
        return tree

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "idata"}

    def save(self, path: Path) -> None:
        """Write every fit to one netCDF file, which `mt.load` and ArviZ both open."""
        others = [fit for fit in self._fits.values() if fit is not self.best]
        storage.save(path, self.idata, [self.best, *others], {"rule": self._choice.rule, "failures": self.failures})

    def report(self, path: Path) -> None:
        """Write one self-contained HTML page on the choice of K and the best fit."""
        from mixtab.report import write_report

        write_report(path, self.best, self)

    def plot(self) -> "Figure":
        """The criteria against K, with the choice marked."""
        from mixtab.plots.criteria import plot_criteria

        return plot_criteria(self)

    def plot_flow(self) -> "Figure":
        """How clusters split as K grows."""
        from mixtab.plots.flow import plot_flow

        return plot_flow(self)

    def __repr__(self) -> str:
        return display.sweep_text(self)

    def _repr_html_(self) -> str:
        return display.sweep_html(self)
