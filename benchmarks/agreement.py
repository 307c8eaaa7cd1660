"""How closely a fit agrees with the truth or with another fit, whatever numbers their clusters have."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment


def match_clusters(labels, reference, k):
    """For each cluster of `labels`, the cluster of `reference` that holds the same rows."""
    overlap = np.zeros((k, k))
    np.add.at(overlap, (labels, reference), 1)
    return linear_sum_assignment(overlap, maximize=True)[1]


def parameter_errors(summary, labels, table):
    """The distance of each true parameter from its posterior mean, in posterior standard deviations."""
    true_cluster = match_clusters(labels, table.labels, table.k)
    errors = []
    for (column, parameter), truth in table.parameters.items():
        rows = summary[(summary["column"] == column) & (summary["parameter"] == parameter)]
        if rows.empty:
            raise LookupError(f"the summary has no {parameter} for {column}")
        errors.extend((rows["mean"] - truth[true_cluster[rows["cluster"].to_numpy(int)]]) / rows["sd"])
    return np.abs(errors)


def between_fits(fit, reference):
    """Percentages of means, standard deviations and rows on which two results of `ours.fit` agree."""
    if "summary" not in fit or "summary" not in reference:
        return np.nan, np.nan, np.nan
    ours, theirs = (pd.DataFrame(result["summary"]) for result in (fit, reference))
    renumbered = match_clusters(fit["labels"], reference["labels"], ours["cluster"].nunique())
    ours["cluster"] = ours["cluster"].map(dict(enumerate(renumbered)))
    both = ours.merge(theirs, on=["column", "parameter", "level", "cluster"], suffixes=("", "_reference"))
    close_means = (both["mean"] - both["mean_reference"]).abs() <= 0.25 * both["sd_reference"]
    close_spreads = (both["sd"] / both["sd_reference"]).between(1 / 1.25, 1.25)
    same_rows = renumbered[fit["labels"]] == reference["labels"]
    return tuple(100 * agrees.mean() for agrees in (close_means, close_spreads, same_rows))
