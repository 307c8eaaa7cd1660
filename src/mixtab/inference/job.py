"""What every method of inference starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixtab.data.dataset import Dataset
from mixtab.engine.batch import Batch
from mixtab.engine.density import Density
from mixtab.model.model import Model
from mixtab.progress import Progress


@dataclass(frozen=True, eq=False)
class Job:
    model: Model
    data: Dataset
    rng: np.random.Generator
    cores: int
    progress: Progress = Progress()  # noqa: RUF009
    memberships: tuple[np.ndarray, ...] = ()  # further starts for the search: (row, cluster), for `density.table`
    short_search: bool = False  # rely on those, with only a few fresh starts
    mode: np.ndarray | None = None  # a point near the mode to use, if that has been chosen already
    starts: int | None = None  # how many fresh starts, if not the usual number
    search_seed: int = 0  # apart from `rng`, so that every seed of a fit finds the same clusters

    @cached_property
    def density(self) -> Density:
        return Density(self.model, self.data.table)

    @cached_property
    def batch(self) -> Batch:
        return Batch(self.density, self.cores)
