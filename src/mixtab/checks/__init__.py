"""Posterior predictive checks of each column, and of each pair of columns within clusters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from mixtab import display
from mixtab.checks.columns import check_column
from mixtab.checks.pairs import check_pairs
from mixtab.checks.replicates import binned_replicates
from mixtab.posterior.posterior import Posterior
from mixtab.threads import thread_map

FALSE_ALARMS = 0.04  # the chance that a correct model gets any flag, in each of the two tables


@dataclass(frozen=True, eq=False, repr=False)
class Checks:
    """Two tables, flagged rows first and then by the size of the misfit. docs/checks.md explains their fields."""

    columns: pd.DataFrame
    pairs: pd.DataFrame

    @property
    def flagged_columns(self) -> pd.DataFrame:
        """The worst statistic of each flagged column."""
        return self.columns[self.columns["flagged"]].drop_duplicates("column")

    @property
    def flagged_pairs(self) -> pd.DataFrame:
        return self.pairs[self.pairs["flagged"]]

    def to_dataset(self) -> xr.Dataset:
        """Fields become `column_<field>` along the dimension `check`, and `pair_<field>` along `pair`."""
        tables = (("column", "check", self.columns), ("pair", "pair", self.pairs))
        return xr.Dataset(
            {f"{kind}_{name}": (dim, table[name].to_numpy()) for kind, dim, table in tables for name in table}
        )

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "Checks":
        def table(prefix: str) -> pd.DataFrame:
            fields = {str(name): array.to_numpy() for name, array in dataset.items()}
            return pd.DataFrame({name.removeprefix(prefix): v for name, v in fields.items() if name.startswith(prefix)})

        return cls(table("column_"), table("pair_"))

    def __repr__(self) -> str:
        return display.checks_text(self)

    def _repr_html_(self) -> str:
        return display.checks_html(self)


def run_checks(posterior: Posterior) -> Checks:
    cells, clusters = binned_replicates(posterior)
    k, n_replicates = posterior.model.k, len(clusters)
    found = thread_map(lambda cell: check_column(cell, clusters, k), cells, posterior.cores)
    columns = pd.DataFrame([row for rows in found for row in rows])
    columns = _flagged(columns, n_replicates)
    # The advice rests on all of a column's flags together.
    by_name, flagged = {cell.name: cell for cell in cells}, columns[columns["flagged"]]
    advice = {name: by_name[name].advice(rows) for name, rows in flagged.groupby("column")}
    columns["suggestion"] = np.where(columns["flagged"], columns["column"].map(advice), "").astype(str)
    pairs = _flagged(check_pairs(cells, clusters, k, posterior.cores, posterior.model.has_dependence), n_replicates)
    pairs["suggestion"] = ""
    names = zip(*(pairs.loc[pairs["flagged"], side] for side in ("first", "second")), strict=True)
    pairs.loc[pairs["flagged"], "suggestion"] = [
        f"mt.MvNormal(columns={[first, second]})"
        if by_name[first].is_continuous and by_name[second].is_continuous
        else "drop one, or combine the two"
        for first, second in names
    ]
    return Checks(columns, pairs)


def _flagged(tests: pd.DataFrame, n_replicates: int) -> pd.DataFrame:
    """Bonferroni's rule. A distance from the replicates can only be too large; other statistics go either way."""
    two_sided = tests.pop("two_sided").to_numpy(bool)
    z = np.where(two_sided, np.abs(tests["z"]), tests["z"]).astype(float)
    p_value = stats.t.sf(z, n_replicates - 1) * (1 + two_sided)
    tests = tests.assign(p_value=p_value, flagged=p_value * len(tests) < FALSE_ALARMS)
    return tests.sort_values(["flagged", "misfit"], ascending=False, kind="stable", ignore_index=True)
