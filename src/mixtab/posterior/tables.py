"""Tidy tables of the parameters and of the clusters' profiles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mixtab.errors import SchemaError
from mixtab.model.expectation import expected_values
from mixtab.model.membership import BASELINE, COEFFICIENT
from mixtab.posterior.draws import evenly
from mixtab.posterior.posterior import Posterior
from mixtab.posterior.quantities import side_by_side

_PROFILE_DRAWS = 4_000


def interval(draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    """The equal-tailed interval along the first axis; NaN for a point estimate."""
    if not 0 < prob < 1:
        raise SchemaError(f"prob={prob!r} must lie between 0 and 1, such as 0.9.")
    ends = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0) * (1 if len(draws) > 1 else np.nan)
    return {"lower": ends[0], "upper": ends[1]}


def _moments(draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    sd = draws.std(0, ddof=1) if len(draws) > 1 else np.full(draws.shape[1:], np.nan)
    return {"mean": draws.mean(0), "sd": sd, **interval(draws, prob)}


def summary(posterior: Posterior, names: pd.Index, prob: float) -> pd.DataFrame:
    labels: list[tuple[Any, ...]] = []
    for q in posterior.quantities:
        for position in np.ndindex(q.values.shape[1:]):
            at = dict(zip(q.dims, position, strict=True))
            cluster = names[at.pop("cluster")] if "cluster" in at else "all"
            level = q.levels[next(iter(at.values()), 0)] if q.levels else ""
            labels.append((q.column, q.parameter, level, cluster))
    rhat, ess, _ = posterior.mixing
    figures = _moments(side_by_side(posterior.quantities, 1)[0], prob) | {"ess_bulk": ess, "r_hat": rhat}
    table = pd.DataFrame(labels, columns=["column", "parameter", "level", "cluster"]).assign(**figures)
    working = (table["column"] == "") & table["parameter"].isin([COEFFICIENT, BASELINE])
    return table[~working].reset_index(drop=True)


def profile_table(posterior: Posterior, names: pd.Index, prob: float, points: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """One row for each column, level and cluster. A column that has `points` for its levels gets their mean instead."""
    model, table = posterior.model, posterior.data.table
    used = evenly(len(posterior.draws.flat), _PROFILE_DRAWS // (8 if model.has_dependence else 1))
    values = {name: array[used] for name, array in posterior.values.items()}
    found = expected_values(model, values, table, posterior.rng(8))
    labels, expected, overall = [], [], []
    for column in model.encoding.columns:
        by_cluster = found[column.name].reshape(len(used), model.k, -1)
        in_all, levels = _overall(column, table.values[column.name], table.weights), column.feature_names
        if (worth := points.get(column.name)) is not None:
            by_cluster, in_all, levels = by_cluster @ worth[:, None], in_all @ worth[:, None], ()
        expected.append(by_cluster.mT.reshape(len(used), -1))
        overall.append(in_all.repeat(model.k))
        labels += [(column.name, level, name) for level in levels or [""] for name in names]
    figures = _moments(np.hstack(expected), prob) | {"overall": np.concatenate(overall)}
    return pd.DataFrame(labels, columns=["column", "level", "cluster"]).assign(**figures)


def _overall(column: Any, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if column.levels:  # by level, as a row of indicators for every row could be large
        seen = ~np.isnan(values)
        weights = np.bincount(values[seen].astype(int), weights[seen], len(column.levels))
        values = np.arange(len(column.levels), dtype=float)
    features = column.family.features(values, column.levels).reshape(len(values), -1)
    weights = weights * column.family.exposure(values)
    with np.errstate(invalid="ignore"):
        return weights @ np.nan_to_num(features) / (weights @ ~np.isnan(features))


def coefficients(posterior: Posterior, names: pd.Index, reference: int, prob: float) -> pd.DataFrame:
    """Log odds of each cluster against the reference, in the covariates' own units."""
    model = posterior.model
    centres, units = np.concatenate([c.centres for c in model.covariates]), model.covariate_scales
    slopes = posterior.values[COEFFICIENT] / units[:, None]
    intercept = np.log(posterior.values[BASELINE]) - centres @ slopes
    draws = np.concatenate([intercept[:, None], slopes], axis=1)
    others = [cluster for cluster in range(model.k) if cluster != reference]
    draws = (draws[..., others] - draws[..., [reference]]).reshape(len(draws), -1)
    labels = [(*term, names[cluster]) for term in [("intercept", ""), *model.encoding.terms] for cluster in others]
    table = pd.DataFrame(labels, columns=["covariate", "level", "cluster"]).assign(**_moments(draws, prob))
    with np.errstate(over="ignore"):
        ends = {f"odds_ratio_{end}": np.exp(table[end]) for end in ("lower", "upper")}
        return table.assign(odds_ratio=np.exp(table["mean"]), **ends)
