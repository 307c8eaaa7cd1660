"""Draws of new rows, and of the clusters of given ones."""

from dataclasses import replace

import numpy as np

from mixtab.data.table import Table
from mixtab.families.labels import draw_codes
from mixtab.model.density import predict
from mixtab.model.shard import Prediction
from mixtab.model.simulation import draw_column
from mixtab.posterior.posterior import Posterior


def simulate(posterior: Posterior, n: int, rng: np.random.Generator) -> tuple[Table, np.ndarray]:
    """New rows and their clusters, each from a draw of its own. Covariates and totals come from fitted rows."""
    space, values, fitted = posterior.space, posterior.values, posterior.space.problem.table
    like = fitted.take(rng.choice(len(fitted), n, p=fitted.weights / fitted.weights.sum()))
    draws = rng.integers(len(posterior.draws.flat), size=n)
    shares = values[space.baseline.name][draws]
    if space.coefficient:
        own = {name: values[name][draws] for name in (space.baseline.name, space.coefficient.name)}
        shares = space.shares_by_row(own, like.design[:, None])[:, 0]
    clusters, drawn = draw_codes(rng, shares), {}
    for column in space.encoding.columns:
        complete = like.values[column.name]
        complete[np.isnan(complete).reshape(n, len(column.sources)).any(1)] = np.nan
        drawn[column.name] = draw_column(space, column, values, draws, clusters, complete, rng)
    return replace(like, values=drawn), clusters


def draw_clusters(posterior: Posterior, table: Table, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(draw, row): a cluster for each row, given its values."""
    seed = int(rng.integers(2**62))

    def keep(prediction: Prediction, rows: slice) -> np.ndarray:
        return draw_codes(np.random.default_rng([seed, rows.start]), prediction.membership).astype(np.int8)

    points = posterior.draws.flat[draws]
    return np.hstack(
        predict(posterior.space, table, points, keep, posterior.cores, each_draw=True, log_likelihood=False)
    )
