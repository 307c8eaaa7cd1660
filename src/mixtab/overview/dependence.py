"""The dependence within clusters, as lines for a figure or a table."""

from dataclasses import dataclass

import numpy as np

from mixtab.display.wording import counted, short
from mixtab.posterior.dependence import dependence_table
from mixtab.results.fit import FitResult


@dataclass(frozen=True, eq=False)
class Link:
    """Two related columns. Where labels make several slopes, it is the largest of them."""

    column: str
    term: str
    is_correlation: bool
    figures: np.ndarray  # (mean, lower, upper) by cluster, or just once if they share it
    standardised: np.ndarray

    @property
    def direction(self) -> str:
        means = self.figures[0]
        return "rises" if (means >= 0).all() else "falls" if (means <= 0).all() else "varies"


def links(fit: FitResult) -> list[Link]:
    """The strongest first."""
    table, found = dependence_table(fit.posterior, fit.clusters, 0.9), []
    for _, pair in table.groupby(["column", "given"], sort=False):
        top = pair.loc[(pair["mean"] / pair["unit"]).abs().idxmax()]
        figures = pair[(pair["level"] == top["level"]) & (pair["term"] == top["term"])][["mean", "lower", "upper"]]
        column = f"{top['column']} = {top['level']}" if top["level"] else top["column"]
        values = figures.to_numpy().T
        found.append(Link(column, top["term"], top["kind"] == "correlation", values, values / top["unit"]))
    return found


def dependence_sentence(fit: FitResult) -> str:
    """Empty if no column is given another."""
    pairs = [(name, given) for name, family in fit.schema.items() for given in family.given]
    some = ", ".join(f"{short(name, 30)} on {short(given, 30)}" for name, given in pairs[:3])
    more = ", …" * (len(pairs) > 3)
    return f"Within clusters the model has {counted(len(pairs), 'link')} between columns ({some}{more})." * bool(pairs)
