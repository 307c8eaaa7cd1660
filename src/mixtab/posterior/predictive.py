"""Draws of new rows, and of the clusters of given ones."""

from dataclasses import replace

import numpy as np

from mixtab.data.table import Table
from mixtab.engine.density import predict
from mixtab.engine.shard import Prediction
from mixtab.families.labels import draw_codes
from mixtab.model.simulation import draw_values
from mixtab.posterior.posterior import Posterior


def simulate(posterior: Posterior, n: int, rng: np.random.Generator) -> tuple[Table, np.ndarray]:
    """New rows and their clusters, each from a draw of its own. What is given comes from fitted rows."""
    model, values, fitted = posterior.model, posterior.values, posterior.data.table
    weights = fitted.weights[fitted.first_rows]
    count = n if fitted.units is None else n // np.bincount(fitted.unit_of_row).min() + 1
    like = fitted.take_units(rng.choice(len(weights), count, p=weights / weights.sum())).take(slice(n))
    draws = rng.integers(len(posterior.draws.flat), size=len(like.first_rows))
    own = {name: values[name][draws] for name in model.of_membership}
    shares = model.shares_by_row(own, model.design(like)[like.first_rows, None])[:, 0]
    clusters = draw_codes(rng, shares)[like.unit_of_row]
    for cells in like.values.values():  # a total that lacks some cells would be too small
        cells[np.isnan(cells).reshape(n, -1).any(1)] = np.nan
    drawn = draw_values(model, values, draws[like.unit_of_row], clusters, like, fitted, rng)
    return replace(like, values=drawn, wild={name: v for name, v in like.wild.items() if name in like.inputs}), clusters


def draw_clusters(posterior: Posterior, table: Table, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(draw, row): a cluster for each row, given its values."""
    seed = int(rng.integers(2**62))

    def keep(prediction: Prediction, rows: slice) -> np.ndarray:
        return draw_codes(np.random.default_rng([seed, rows.start]), prediction.membership).astype(np.int8)

    points = posterior.draws.flat[draws]
    drawn = np.hstack(
        predict(posterior.model, table, points, keep, posterior.cores, each_draw=True, log_likelihood=False)
    )
    return drawn[:, table.first_rows[table.unit_of_row]]
