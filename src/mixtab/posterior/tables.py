"""Tidy tables of the parameters and of the clusters' profiles."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.table import Table
from mixtab.errors import SchemaError
from mixtab.model.expectation import expected_values
from mixtab.model.membership import BASELINE, COEFFICIENT
from mixtab.model.variables import Values
from mixtab.posterior.draws import evenly
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.quantities import quantities, side_by_side

_PROFILE_DRAWS = 4_000
_EVERY_DRAW = 10**9


def require_probability(prob: float) -> None:
    if not 0 < prob < 1:
        raise SchemaError(f"prob={prob!r} must lie between 0 and 1, such as 0.9.")


def interval(draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    """The equal-tailed interval along the first axis; NaN for a point estimate."""
    require_probability(prob)
    ends = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0) * (1 if len(draws) > 1 else np.nan)
    return {"lower": ends[0], "upper": ends[1]}


def _moments(
    posterior: Posterior, statistic: Callable[[Values], np.ndarray], prob: float | None, most: int = _EVERY_DRAW
) -> dict[str, np.ndarray]:
    """Of a (draw, entry) statistic, at up to `most` draws. Without `prob`, only the mean is filled."""
    used = evenly(len(posterior.draws.flat), most)
    draws = statistic({name: array[used] for name, array in posterior.values.items()})
    mean = draws.mean(0)
    if prob is None:
        return {"mean": mean} | dict.fromkeys(["sd", "lower", "upper"], np.full_like(mean, np.nan))
    if uncertainty := posterior.uncertainty:
        values = posterior.model.constrain(np.vstack([uncertainty.steps, posterior.uncertain_points(most)]))
        at_steps, draws = np.split(statistic(values), [len(uncertainty.steps)])
        sd = uncertainty.sd(at_steps, draws)
    else:
        sd = draws.std(0, ddof=1) if len(draws) > 1 else np.full_like(mean, np.nan)
    return {"mean": mean, "sd": sd, **interval(draws, prob)}


def summary(posterior: Posterior, names: pd.Index, prob: float) -> pd.DataFrame:
    labels: list[tuple[Any, ...]] = []
    for q in posterior.quantities:
        for position in np.ndindex(q.values.shape[1:]):
            at = dict(zip(q.dims, position, strict=True))
            cluster = names[at.pop("cluster")] if "cluster" in at else "all"
            level = q.levels[next(iter(at.values()), 0)] if q.levels else ""
            labels.append((q.column, q.parameter, level, cluster))
    rhat, ess, _ = posterior.mixing

    def scalars(values: Values) -> np.ndarray:
        if not posterior.uncertainty:  # these are the draws themselves
            return side_by_side(posterior.quantities, 1)[0]
        return side_by_side(quantities(posterior.model, posterior.data.table, dict(values)), 1)[0]

    figures = _moments(posterior, scalars, prob) | {"ess_bulk": ess, "r_hat": rhat}
    table = pd.DataFrame(labels, columns=["column", "parameter", "level", "cluster"]).assign(**figures)
    working = (table["column"] == "") & table["parameter"].isin([COEFFICIENT, BASELINE])
    return table[~working].reset_index(drop=True)


def profile_table(
    posterior: Posterior, names: pd.Index, prob: float | None, points: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """One row for each column, level and cluster. A column that has `points` for its levels gets their mean instead."""
    model, table = posterior.model, posterior.data.table

    def expected(values: Values) -> np.ndarray:
        found = expected_values(model, values, table, posterior.rng(8))
        shaped = (each.reshape(len(each), model.k, -1) for each in found.values())
        scored = (
            each @ points[name][:, None] if name in points else each for name, each in zip(found, shaped, strict=True)
        )
        return np.hstack([each.mT.reshape(len(each), -1) for each in scored])

    labels, overall = [], []
    for column in model.encoding.columns:
        in_all, levels = _overall(posterior, column), column.feature_names
        if (worth := points.get(column.name)) is not None:
            in_all, levels = in_all @ worth[:, None], ()
        overall.append(in_all.repeat(model.k))
        labels += [(column.name, level, name) for level in levels or [""] for name in names]
    figures = _moments(posterior, expected, prob, _PROFILE_DRAWS // (8 if model.has_dependence else 1))
    return pd.DataFrame(labels, columns=["column", "level", "cluster"]).assign(
        **figures, overall=np.concatenate(overall)
    )


def _overall(posterior: Posterior, column: Any) -> np.ndarray:
    if posterior.totals:
        return posterior.totals.overall[column.name]
    with np.errstate(invalid="ignore"):
        return np.divide(*feature_sums(column, posterior.data.table))


def feature_sums(column: Any, table: Table) -> np.ndarray:
    """Each feature's weighted sum, and the weight of the rows that have it."""
    values, weights = table.values[column.name], table.weights
    if column.levels:  # by level, as a row of indicators for every row could be large
        seen = ~np.isnan(values)
        weights = np.bincount(values[seen].astype(int), weights[seen], len(column.levels))
        values = np.arange(len(column.levels), dtype=float)
    features = column.family.features(values, column.levels).reshape(len(values), -1)
    weights = weights * column.family.exposure(values)
    return np.array([weights @ np.nan_to_num(features), weights @ ~np.isnan(features)])


def coefficients(posterior: Posterior, names: pd.Index, reference: int, prob: float) -> pd.DataFrame:
    """Log odds of each cluster against the reference, in the covariates' own units."""
    model = posterior.model
    centres, units = np.concatenate([c.centres for c in model.covariates]), model.covariate_scales
    others = [cluster for cluster in range(model.k) if cluster != reference]

    def log_odds(values: Values) -> np.ndarray:
        slopes = values[COEFFICIENT] / units[:, None]
        draws = np.concatenate([(np.log(values[BASELINE]) - centres @ slopes)[:, None], slopes], axis=1)
        return (draws[..., others] - draws[..., [reference]]).reshape(len(draws), -1)

    return odds_table(model.encoding.terms, names[others], _moments(posterior, log_odds, prob))


def odds_table(terms: Sequence[tuple[str, str]], clusters: pd.Index, figures: dict[str, np.ndarray]) -> pd.DataFrame:
    """`figures` are of the log odds, by term (the intercept first) and then by cluster."""
    labels = [(*term, cluster) for term in [("intercept", ""), *terms] for cluster in clusters]
    table = pd.DataFrame(labels, columns=["covariate", "level", "cluster"]).assign(**figures)
    with np.errstate(over="ignore"):
        ends = {f"odds_ratio_{end}": np.exp(table[end]) for end in ("lower", "upper")}
        return table.assign(odds_ratio=np.exp(table["mean"]), **ends)
