"""The rows on the workers, and the questions that a pass can put to them. Every answer is a sum over partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from mixtab.data.dataset import Dataset
from mixtab.data.encoding import Encoding
from mixtab.data.frames import as_frame, locate_columns
from mixtab.data.table import Table
from mixtab.data.units import one_for_each_unit
from mixtab.data.weights import read_weights
from mixtab.distributed.passes import add, map_reduce
from mixtab.engine.density import Density, Evaluator
from mixtab.model.model import Model
from mixtab.threads import one_blas_thread

_PROBE = 1e-5


@dataclass(frozen=True)
class Reading:
    """What a worker needs to read its rows as part of the whole table."""

    encoding: Encoding
    repeats: bool  # whether rows repeat so often that merging them saves time
    mean_weight: float = 1.0  # sampling weights are divided by this
    n_observations: float = 1.0

    def read(self, frame: pd.DataFrame) -> Table:
        """The rows that have a weight."""
        if not (source := self.encoding.weights):
            return self.encoding.read(frame)
        series = locate_columns(frame, [source.name])[source.name]
        # All rows of a partition may weigh nothing, though not all of a table.
        weights = read_weights(source, series) if source.read(series).any() else np.zeros(len(frame))
        table = self.encoding.read(frame[weights > 0])
        if table.units is not None:
            one_for_each_unit(table.units, weights[weights > 0], series[weights > 0])
        return replace(table, weights=weights[weights > 0] / self.mean_weight)


class Partition:
    def __init__(self, frame: pd.DataFrame, reading: Reading) -> None:
        self.table, self.reading = reading.read(as_frame(frame)), reading
        self._evaluator: Evaluator | None = None

    @cached_property
    def data(self) -> Dataset:
        return Dataset.of(self.table, self.reading.encoding.weights_are)

    @cached_property
    def informative(self) -> Table:
        if len(self.table) and (self.reading.repeats or self.table.units is not None):
            return self.data.table
        counts = self.table.observed
        return self.table if counts.all() else self.table.take(counts)

    def evaluator(self, model: Model, prior_weight: float) -> Evaluator:
        """It has as large a part of the prior as of the rows, so that the partitions' densities add up."""
        if not self._evaluator or self._evaluator.density.model is not model:
            self._evaluator = None  # only one is held at a time
            self._evaluator = Density(model, self.informative).evaluator()
        share = self.informative.unit_weights.sum() / self.reading.n_observations
        self._evaluator.controls.prior_weight[0] = prior_weight * share
        return self._evaluator


type Question = Callable[[Partition], Any]


@dataclass(frozen=True, eq=False)
class Rows:
    df: Any
    reading: Reading

    def answer(self, questions: Sequence[Question]) -> list[Any]:
        """All in one pass."""
        return map_reduce(self.df, partial(_answers, self.reading, questions), add)


def _answers(reading: Reading, questions: Sequence[Question], frame: pd.DataFrame, _: int) -> list[Any] | None:
    if not len(frame):
        return None
    partition = Partition(frame, reading)
    with one_blas_thread():
        return [question(partition) for question in questions] if len(partition.informative) else None


def gradients(model: Model, points: np.ndarray, partition: Partition) -> list[np.ndarray]:
    """The log-posterior and its gradient at each point."""
    return list(map(np.array, zip(*map(partition.evaluator(model, 1.0), points), strict=True)))


def curvatures(model: Model, points: np.ndarray, prior_weight: float, partition: Partition) -> list[list[Any]]:
    """For each point: the height, its gradient, and each coordinate's curvature with the memberships held."""
    evaluator, found = partition.evaluator(model, prior_weight), []
    for point in points:
        (height, gradient), curvature = evaluator(point), np.zeros(model.size)
        with evaluator.frozen():
            for group in model.colours == np.unique(model.colours)[:, None]:
                curvature[group] = (gradient - evaluator(point + _PROBE * group)[1])[group] / _PROBE
        found.append([height, gradient, curvature])
    return found


def log_likelihood(model: Model, point: np.ndarray, partition: Partition) -> float:
    return partition.evaluator(model, 0.0)(point)[0]
