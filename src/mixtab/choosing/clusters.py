"""Compares fits across K, chooses one, and says why."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import compare

from mixtab.checks import Checks
from mixtab.data.table import unweighted_rows
from mixtab.inference.methods import max_log_likelihood
from mixtab.posterior.classification import classification, total_entropy
from mixtab.posterior.criteria import likelihood_criteria
from mixtab.posterior.diagnostics import diagnose
from mixtab.posterior.posterior import Posterior

PREDICTIVE = ("waic", "loo")
CRITERIA = (*PREDICTIVE, "bic", "aic", "sabic", "icl", "caic", "awe")
_STANDARD_ERRORS = 2
_FLAT = 0.1  # a step that gains less than this share of all the gain before it
_STACKING_ROWS = 100_000
_FIELDS = (
    "elpd_waic", "se_waic", "p_waic", "elpd_loo", "se_loo", "p_loo", "pareto_k_high", "pareto_k_above_1", "elpd_diff",
    "dse", "log_likelihood", "n_parameters", "aic", "bic", "sabic", "icl", "caic", "awe",
    "entropy", "min_avepp", "smallest_share",
    "spare_clusters", "max_rhat", "min_ess", "converged",
)  # fmt: skip


def table_row(posterior: Posterior) -> dict[str, float]:
    """All of one K's row that does not depend on the others."""
    model, names = posterior.model, pd.RangeIndex(posterior.model.k)
    log_likelihood, found = max_log_likelihood(posterior), classification(posterior, names)
    diagnostics, redundant = diagnose(posterior, names), posterior.redundant
    row = {
        "log_likelihood": log_likelihood,
        "n_parameters": model.size,
        **likelihood_criteria(log_likelihood, model.size, posterior.data.n_observations, total_entropy(posterior)),
        "entropy": found.entropy,
        "min_avepp": found.average_posterior_probability.min(),
        "smallest_share": posterior.shares.min(),
        "spare_clusters": len({*redundant.empty, *(second for _, second in redundant.twins)}),
        "max_rhat": diagnostics.max_rhat,
        "min_ess": diagnostics.min_ess,
        "converged": diagnostics.converged,
    }
    if posterior.draws.method != "em":
        for name, terms in zip(PREDICTIVE, posterior.waic_and_loo, strict=True):
            row |= {
                f"elpd_{name}": terms.total,
                f"se_{name}": terms.standard_error(),
                f"p_{name}": terms.effective_parameters,
            }
        row |= {"pareto_k_high": terms.count_k_above(terms.good_k), "pareto_k_above_1": terms.count_k_above(1)}
    return row


def comparison_table(rows: Mapping[int, dict], posteriors: Mapping[int, Posterior], criterion: str) -> pd.DataFrame:
    """A K that failed has an empty row. Differences are from the highest WAIC, or LOO if that is the criterion."""
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="k"), _FIELDS)
    table = table.astype(dict.fromkeys(_FIELDS[:-1], float) if len(posteriors) < len(rows) else {})
    table["converged"] = [bool(row.get("converged")) for row in rows.values()]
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


@dataclass(frozen=True)
class Choice:
    k: int
    settled: bool
    rule: str


def choose(table: pd.DataFrame, posteriors: Mapping[int, Posterior], criterion: str) -> Choice:
    """WAIC hardly penalises spare clusters, so its maximum has too many; take the smallest K that is as good."""
    eligible = {k: p for k, p in posteriors.items() if not table.loc[k, "spare_clusters"]}
    passed_over = [k for k in posteriors if k not in eligible]
    eligible, name = eligible or {min(posteriors): posteriors[min(posteriors)]}, criterion.upper()
    if criterion in PREDICTIVE:
        differences = paired_differences(eligible, criterion, robust=True)
        k = int((-differences["elpd_diff"] <= _STANDARD_ERRORS * differences["dse"]).idxmax())
        rule = f"K={k} is the smallest K within two paired standard errors of the best {name}"
    else:
        k = int(table.loc[list(eligible), criterion].idxmin())
        rule = f"K={k} has the lowest {name}"
    if passed_over:
        rule += f" (K={_listed(passed_over)} had empty or twin clusters)"
    return Choice(k, len(posteriors) > 1 and (k < max(posteriors) or k in passed_over), rule)


def explain(choice: Choice, table: pd.DataFrame, criterion: str, check: Callable[[int], Checks]) -> str:
    fitted = table.dropna(subset="n_parameters")
    smaller = [int(k) for k in fitted.index if k < choice.k]
    # Missing clusters show as dependence between columns. With none left, more clusters only mend columns' shapes.
    independent = next((k for k in smaller if check(k).flagged_pairs.empty), None)
    if choice.settled:
        sentences = [f"{choice.rule}."]
        if not smaller and choice.k > 1:
            sentences.append("No smaller K was tried.")
    elif not smaller:
        return f"Only K={choice.k} was fitted, so nothing was compared."
    else:
        score = fitted[f"elpd_{criterion}"] if criterion in PREDICTIVE else -fitted[criterion]
        flat = score.diff().shift(-1) < _FLAT * (score - score.iloc[0])
        elbow = int(flat.idxmax()) if flat.any() else None
        sentences = [
            f"{criterion.upper()} is still improving at K={choice.k}, the largest tried, so the table does not settle "
            "the number of clusters.",
            f"The gains {f'flatten after K={elbow}' if elbow else 'do not flatten in this range'}, "
            f"and ICL prefers K={fitted['icl'].idxmin()}.",
        ]
        if independent is None and (misfits := _misfits(check(at := elbow or smaller[-1]))):
            sentences.append(f"Clusters beyond K={at} are absorbing {misfits}.")
    if independent is not None and (misfits := _misfits(check(independent))):
        sentences.append(
            f"At K={independent} no dependence between columns is left, so further clusters may only be "
            f"absorbing {misfits}."
        )
    return " ".join(sentences)


def _misfits(checks: Checks) -> str:
    columns = [
        f"{row.column!r} ({f'try {row.suggestion}' if row.suggestion else row.family})"
        for row in checks.flagged_columns.head(3).itertuples()
    ]
    pairs = [f"{row.first!r} with {row.second!r}" for row in checks.flagged_pairs.head(3).itertuples()]
    parts = [f"the misfit of {_listed(columns)}"] * bool(columns) + [f"the dependence of {_listed(pairs)}"] * bool(
        pairs
    )
    return ", and ".join(parts)


def _listed(items: list) -> str:
    return " and ".join(filter(None, [", ".join(map(str, items[:-1])), *map(str, items[-1:])]))
