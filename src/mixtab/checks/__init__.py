"""Posterior predictive checks of each column, and of each pair of columns within clusters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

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

    def pair_misfits(self, only_flagged: bool = True) -> dict[tuple[str, str], float]:
        """Worst first."""
        pairs = self.flagged_pairs if only_flagged else self.pairs
        return pairs.set_index(["first", "second"])["misfit"].to_dict()

    def suggesting(self, by_column: Mapping[str, str], by_pair: Mapping[tuple[str, str], str]) -> "Checks":
        """The same tests, with these suggestions beside the flagged ones."""

        def beside(tests: pd.DataFrame, keys: Iterable, texts: Mapping) -> pd.DataFrame:
            found = [texts.get(key, "") if flagged else "" for key, flagged in zip(keys, tests["flagged"], strict=True)]
            return tests.assign(suggestion=pd.array(found, dtype="str"))

        pairs = zip(self.pairs["first"].tolist(), self.pairs["second"].tolist(), strict=True)
        return Checks(beside(self.columns, self.columns["column"], by_column), beside(self.pairs, pairs, by_pair))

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
    """The flags, with no suggestions."""
    columns, clusters = binned_replicates(posterior)
    model, clustered = posterior.model, [column for column in columns if column.family]
    found = thread_map(lambda column: check_column(column, clusters, model.k), clustered, posterior.cores)
    by_column = pd.DataFrame([row for rows in found for row in rows])
    by_pair = check_pairs(columns, clusters, model.k, posterior.cores, model.has_dependence)
    return Checks(_flagged(by_column, len(clusters)), _flagged(by_pair, len(clusters))).suggesting({}, {})


def _flagged(tests: pd.DataFrame, n_replicates: int) -> pd.DataFrame:
    """Bonferroni's rule. A distance from the replicates can only be too large; other statistics go either way."""
    from scipy import stats

    two_sided = tests.pop("two_sided").to_numpy(bool)
    z = np.where(two_sided, np.abs(tests["z"]), tests["z"]).astype(float)
    p_value = stats.t.sf(z, n_replicates - 1) * (1 + two_sided)
    tests = tests.assign(p_value=p_value, flagged=p_value * len(tests) < FALSE_ALARMS)
    return worst_first(tests)


def worst_first(tests: pd.DataFrame) -> pd.DataFrame:
    return tests.sort_values(["flagged", "misfit"], ascending=False, kind="stable", ignore_index=True)
