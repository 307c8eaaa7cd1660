"""What a method of inference hands over."""

from dataclasses import dataclass, field

import numpy as np

from mixtab.limits import FEWEST_DRAWS, ROW_DRAWS
from mixtab.posterior.convergence import Mixing
from mixtab.posterior.history import History


@dataclass(frozen=True, eq=False)
class Draws:
    method: str
    points: np.ndarray  # chain, draw, coordinate; relabelled. EM has a single one.
    statistics: dict[str, np.ndarray] = field(default_factory=dict)  # each by chain and draw
    history: History = field(default_factory=History)
    mixing: Mixing | None = None  # where the method has measured it
    modes: tuple[np.ndarray, ...] = ()  # NUTS: the points that a further run would start from

    @property
    def flat(self) -> np.ndarray:
        return self.points.reshape(-1, self.points.shape[-1])


def evenly(total: int, count: int) -> np.ndarray:
    """At most `count` of `total` positions, evenly spread."""
    count = min(total, count)
    return np.arange(count) * total // max(count, 1)


def draws_for_rows(n_draws: int, n_rows: int) -> np.ndarray:
    """The draws at which every row is evaluated: all of them, unless the table is large."""
    return evenly(n_draws, max(ROW_DRAWS // max(n_rows, 1), FEWEST_DRAWS))
