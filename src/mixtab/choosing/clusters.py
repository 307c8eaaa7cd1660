"""The table that compares fits across K."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixtab.data.table import unweighted_rows
from mixtab.inference.methods import max_log_likelihood
from mixtab.posterior.classification import classification, total_entropy
from mixtab.posterior.criteria import UNRELIABLE_PENALTY, likelihood_criteria
from mixtab.posterior.diagnostics import diagnose
from mixtab.posterior.posterior import Posterior

PREDICTIVE = ("waic", "loo")
CRITERIA = (*PREDICTIVE, "bic", "aic", "sabic", "icl", "caic", "awe")
_STACKING_ROWS = 100_000
_FIELDS = (
    "elpd_waic", "se_waic", "p_waic", "elpd_loo", "se_loo", "p_loo", "pareto_k_high", "pareto_k_above_1", "elpd_diff",
    "dse", "log_likelihood", "n_parameters", "aic", "bic", "sabic", "icl", "caic", "awe",
    "entropy", "min_avepp", "smallest_share",
    "spare_clusters", "max_rhat", "min_ess",
)  # fmt: skip
_FLAGS = ("converged", "identified", "waic_reliable")
_UNRELIABLE_ROWS = 0.05


def table_row(posterior: Posterior) -> dict[str, Any]:
    """All of one K's row that does not depend on the others."""
    model, names = posterior.model, pd.RangeIndex(posterior.model.k)
    log_likelihood = posterior.totals.max_log_likelihood if posterior.totals else max_log_likelihood(posterior)
    found = classification(posterior, names)
    diagnostics, redundant = diagnose(posterior, names), posterior.redundant
    row = {
        "log_likelihood": log_likelihood,
        "n_parameters": model.n_parameters,
        **likelihood_criteria(log_likelihood, model.n_parameters, posterior.n_observations, total_entropy(posterior)),
        "entropy": found.entropy,
        "min_avepp": found.average_posterior_probability.min(),
        "smallest_share": posterior.shares.min(),
        "spare_clusters": len({*redundant.empty, *(second for _, second in redundant.twins)}),
        "max_rhat": diagnostics.max_rhat,
        "min_ess": diagnostics.min_ess,
        "converged": diagnostics.converged,
        "identified": diagnostics.identified,
        "method": posterior.draws.method,
    }
    if posterior.draws.method != "em":
        for name, terms in zip(PREDICTIVE, posterior.waic_and_loo, strict=True):
            row |= {
                f"elpd_{name}": terms.total,
                f"se_{name}": terms.standard_error(),
                f"p_{name}": terms.effective_parameters,
            }
        row |= {"pareto_k_high": terms.count_k_above(terms.good_k), "pareto_k_above_1": terms.count_k_above(1)}
        waic = posterior.waic
        row["waic_reliable"] = np.average(waic.penalty > UNRELIABLE_PENALTY, weights=waic.weights) <= _UNRELIABLE_ROWS
    return row


def comparison_table(rows: Mapping[int, dict], posteriors: Mapping[int, Posterior], criterion: str) -> pd.DataFrame:
    """A K that failed has an empty row. Differences are from the highest WAIC, or LOO if that is the criterion."""
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="k"), _FIELDS)
    table = table.astype(dict.fromkeys(_FIELDS, float) if len(posteriors) < len(rows) else {})
    for flag in _FLAGS:
        table[flag] = [bool(row.get(flag)) for row in rows.values()]
    table["method"] = [row.get("method", "") for row in rows.values()]
    if table["elpd_waic"].notna().any():
        differences = paired_differences(posteriors, "loo" if criterion == "loo" else "waic")
        table["elpd_diff"], table["dse"] = differences["elpd_diff"], differences["dse"]
    return table


def paired_differences(posteriors: Mapping[int, Posterior], criterion: str, robust: bool = False) -> pd.DataFrame:
    """By K: the difference from the best of these fits, and its standard error."""
    terms = {k: posterior.waic_and_loo[PREDICTIVE.index(criterion)] for k, posterior in posteriors.items()}
    top = max(terms.values(), key=lambda found: found.total)
    rows = [found.difference(top, robust) for found in terms.values()]
    return pd.DataFrame(rows, pd.Index(list(terms), name="k"), ["elpd_diff", "dse"])


def arviz_comparison(posteriors: Mapping[int, Posterior], criterion: str) -> pd.DataFrame:
    from arviz_stats import compare

    terms = {k: posterior.waic_and_loo[PREDICTIVE.index(criterion)] for k, posterior in posteriors.items()}
    # ArviZ knows no row weights, and its stacking underflows unless each row's best value is near zero.
    rows = unweighted_rows(next(iter(terms.values())).weights, _STACKING_ROWS)
    best = np.max([found.elpd[rows] for found in terms.values()], axis=0)
    results = {
        k: replace(found.for_arviz(posteriors[k].data), elpd_i=xr.DataArray(found.elpd[rows] - best, dims="row"))
        for k, found in terms.items()
    }
    table, exact = compare(results, round_to="none"), paired_differences(posteriors, criterion)
    table["elpd_diff"], table["dse"] = exact["elpd_diff"], exact["dse"]
    return table
