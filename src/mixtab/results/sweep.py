"""The numbers of a sweep: its fits, their comparison, and the choice among them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import pandas as pd
import xarray as xr

from mixtab.choosing import clusters
from mixtab.choosing.rule import Choice
from mixtab.errors import SchemaError
from mixtab.inference.options import require_choice, require_whole
from mixtab.posterior.posterior import Posterior
from mixtab.results.fit import FitResult, require_posterior
from mixtab.results.lineage import inherited_hues, numbered_like


class SweepResult[F: FitResult]:
    """Fits by K. `choice` and `reason` are mixtab's own, and `chosen_k` is the user's.

    `complete` gives a fit the sampling that was spared it while it was not the one chosen.
    """

    def __init__(
        self,
        fits: Mapping[int, F],
        table: pd.DataFrame,
        criterion: str,
        failures: Mapping[int, str],
        *,
        choice: Choice,
        reason: str,
        chosen_k: int | None = None,
        complete: Callable[[Posterior], Posterior] | None = None,
    ) -> None:
        self._fits = dict(sorted(fits.items()))
        if any(fit.hues is None for fit in fits.values()):
            hues = inherited_hues(list(self.posteriors.values()))
            self._fits = {k: replace(fit, hues=each) for (k, fit), each in zip(self._fits.items(), hues, strict=True)}
        self._table, self.choice_reason, self._complete = table, reason, complete
        self.criterion, self.failures, self.chosen_k = criterion, dict(failures), chosen_k
        self.choice = choice
        compared = f"Models with K = {', '.join(map(str, self._fits))} were compared: {self.choice.rule}."
        compared += " The table does not settle the number of clusters." * (not self.choice.settled)
        compared += f" The analyst chose K={chosen_k}." * bool(chosen_k)
        if len(fits) > 1:
            self._fits = {k: replace(fit, comparison=compared) for k, fit in self._fits.items()}

    @property
    def table(self) -> pd.DataFrame:
        """One row for each K. docs/choosing-k.md explains the fields."""
        return self._table.copy()

    @property
    def posteriors(self) -> dict[int, Posterior]:
        return {k: fit.posterior for k, fit in self._fits.items()}

    @property
    def best_k(self) -> int:
        """The number of clusters to use, which is yours after `choose`, and otherwise mixtab's."""
        return self.chosen_k or self.choice.k

    @property
    def best(self) -> F:
        """The fit at `best_k`."""
        return self[self.best_k]

    @property
    def predictive_k(self) -> int:
        """What the plain rule on the criterion says, whether or not the model fits."""
        return self.choice.predictive_k or self.choice.k

    @property
    def settled(self) -> bool:
        """Whether the table supports `best_k` as its number of clusters."""
        return self.choice.settled and self.best_k == self.choice.k

    @property
    def reason(self) -> str:
        """Why `best_k` is what it is, in a few sentences."""
        if self.chosen_k is None:
            return self.choice_reason
        own = "as mixtab does" if self.chosen_k == self.choice.k else f"where mixtab suggests K={self.choice.k}"
        return f"The analyst chose K={self.chosen_k}, {own}. {self.choice_reason}"

    def choose(self, k: int) -> Self:
        """The same sweep with your own number of clusters as `best_k`. Displays, files and reports say who chose.

        If that K had only a quick fit, it is now sampled in full, and its clusters keep their numbers.

        Parameters
        ----------
        k : int
            One of the numbers that were fitted.

        Examples
        --------
        >>> sweep.choose(3).report("report.html")  # doctest: +SKIP
        """
        if (k := require_whole("k", k, 1)) not in self._fits:
            raise SchemaError(f"{self._why_absent(k)}. Choose one that was fitted, or sweep again with it.")
        fit = self[k]
        if not self._complete or (sampled := self._complete(fit.posterior)) is fit.posterior:
            return self._with(self._fits, k)
        fits = self._fits | {k: replace(fit, posterior=numbered_like(sampled, fit.posterior), computed={})}
        rows = {int(other): dict(row.dropna()) if other in fits else {} for other, row in self._table.iterrows()}
        rows[k] = clusters.table_row(fits[k].posterior)
        posteriors = {other: each.posterior for other, each in fits.items()}
        return self._with(fits, k, clusters.comparison_table(rows, posteriors, self.criterion))

    def rename(self, names: Mapping[Any, Any]) -> Self:
        """The same sweep with names for the clusters of `best`. They stay with that K, so choose first.

        Parameters
        ----------
        names : mapping
            From a cluster's number or present name to its new name.

        Examples
        --------
        >>> sweep.choose(3).rename({0: "Families", 1: "Big spenders"})  # doctest: +SKIP
        """
        return self._with(self._fits | {self.best_k: self.best.rename(names)}, self.chosen_k)

    def _with(self, fits: Mapping[int, F], chosen_k: int | None, table: pd.DataFrame | None = None) -> Self:
        given = (fits, self._table if table is None else table, self.criterion, self.failures)
        return type(self)(
            *given, choice=self.choice, reason=self.choice_reason, chosen_k=chosen_k, complete=self._complete
        )

    def _why_absent(self, k: int) -> str:
        return f"K={k} failed: {self.failures[k]}" if k in self.failures else f"K={k} is not among {list(self)}"

    def __getitem__(self, k: int) -> F:
        if k not in self._fits:
            raise KeyError(self._why_absent(k))
        return self._fits[k]

    def __iter__(self) -> Iterator[int]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def compare(self, criterion: Literal["waic", "loo"] = "waic") -> pd.DataFrame:
        """ArviZ's comparison table, for `az.plot_compare`.

        Parameters
        ----------
        criterion : {"waic", "loo"}

        Examples
        --------
        >>> az.plot_compare(sweep.compare("loo"))  # doctest: +SKIP
        """
        require_choice("criterion", criterion, clusters.PREDICTIVE)
        require_posterior(self.best, criterion.upper())
        return clusters.arviz_comparison(self.posteriors, criterion)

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
