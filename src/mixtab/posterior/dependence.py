"""The dependence that the model has within clusters: slopes on given columns, and correlations in blocks."""

from itertools import combinations, product

import numpy as np
import pandas as pd

from mixtab.model.columns import SLOPE
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.tables import interval

_FIELDS = ["column", "level", "given", "term", "kind", "cluster", "mean", "lower", "upper", "unit"]


def dependence_table(posterior: Posterior, names: pd.Index, prob: float) -> pd.DataFrame:
    """A row for each slope or correlation. Dividing by `unit` standardises it; the strongest pair comes first."""
    rows = []
    for quantity in posterior.quantities:
        part = posterior.model.columns.get(quantity.column)
        if part and part.parents and quantity.parameter == SLOPE:
            levels = list(map(str, part.column.levels[1:])) if part.likelihood.link == "softmax" else [""]
            terms = [(parent.name, term) for parent in part.parents for term in parent.term_names]
            labels = [(part.name, level, *term, "slope") for level, term in product(levels, terms)]
            units = np.broadcast_to(part.parameters[SLOPE].scale, len(labels))
        elif part and part.family.is_vector and quantity.parameter == "corr":
            pairs = combinations([source.name for source in part.column.modelled], 2)
            labels = [(second, "", first, first, "correlation") for first, second in pairs]
            units = np.ones(len(labels))
        else:
            continue
        draws = quantity.values.reshape(len(quantity.values), -1, len(labels))
        if np.ptp(draws, axis=1).max() == 0:  # a correlation is reported by cluster even if they share it
            draws = draws[:, :1]
        figures = [draws.mean(0), *interval(draws, prob).values()]
        clusters = names if draws.shape[1] > 1 else ["all"]
        rows += [
            (*label, cluster, *(figure[c, j] for figure in figures), units[j])
            for j, label in enumerate(labels)
            for c, cluster in enumerate(clusters)
        ]
    table = pd.DataFrame(rows, columns=_FIELDS)
    strength = (table["mean"] / table["unit"]).abs().groupby([table["column"], table["given"]]).transform("max")
    return table.loc[strength.sort_values(ascending=False, kind="stable").index].reset_index(drop=True)
