"""What every method of inference starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixtab.model.batch import Batch
from mixtab.model.density import Density
from mixtab.model.space import Space
from mixtab.progress import Progress


@dataclass(frozen=True, eq=False)
class Job:
    space: Space
    rng: np.random.Generator
    cores: int
    progress: Progress = Progress()  # noqa: RUF009

    @cached_property
    def density(self) -> Density:
        return Density(self.space, self.space.problem.table)

    @cached_property
    def batch(self) -> Batch:
        return Batch(self.density, self.cores)
