"""Tables simulated from a fitted model, and the p-value of a statistic among them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mixtab.data.dataset import Dataset
from mixtab.data.table import Table
from mixtab.model.model import Model
from mixtab.model.simulation import replicate
from mixtab.posterior.uncertainty import clustering_effect
from mixtab.threads import thread_map

_ENOUGH = 20  # replicates beyond the observed statistic, after which more would not change the conclusion
_BATCH = 10  # the same on any number of cores


def simulated_p_value(
    observed: float,
    statistic: Callable[[Dataset], float],
    model: Model,
    data: Dataset,
    point: np.ndarray,
    count: int,
    rng: np.random.Generator,
    cores: int,
) -> tuple[float, int]:
    """By the parametric bootstrap, stopped early where it is plainly large (Besag and Clifford, 1991).

    Returns it with the number of replicates used. They keep the table's missing cells, covariates, units and weights.
    """
    like, values = _one_row_each(data), model.constrain(point[None])
    if data.design:  # replicates have independent rows, so take what the strata and PSUs do out of the statistic
        observed /= clustering_effect(model, data, point, cores)

    def of_replicate(stream: np.random.Generator) -> float:
        drawn = replicate(model, values, like, data.table, stream)
        cells = {name: np.where(np.isnan(like.values[name]), np.nan, drawn[name][0]) for name in drawn}
        return statistic(Dataset.of(replace(like, values=cells), data.weights_are))

    def replicates() -> Iterator[float]:
        for start in range(0, count, _BATCH):
            yield from thread_map(of_replicate, rng.spawn(min(_BATCH, count - start)), cores)

    beyond = 0
    for used, value in enumerate(replicates(), 1):
        if (beyond := beyond + (value >= observed - 1e-3)) == _ENOUGH:
            return beyond / used, used
    return (beyond + 1) / (count + 1), count


def _one_row_each(data: Dataset) -> Table:
    """Rows that were merged for being alike have to be drawn apart. Their order does not depend on the user's."""
    table = data.table
    if data.weights_are == "counts":
        return data.unweighted(2**40)
    if table.units is not None:
        return table
    order = np.lexsort((data.row_weights, data.places))
    return data.rows(order[data.informative[data.places[order]] & (data.row_weights[order] > 0)])
