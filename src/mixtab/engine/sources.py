"""What the kernel asks of a source of scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from mixtab.native.lanes import TILE
from mixtab.native.routines import Call
from mixtab.native.tape import ZERO


class Source(Protocol):
    @property
    def slots(self) -> np.ndarray:
        """The tape's slot for each of its factors."""

    def bind(self, cursor: np.ndarray, factors: np.ndarray, gradient: np.ndarray) -> list[Call]:
        """Three calls with memory of their own. `cursor` holds a block, and the address of its scores or adjoints.

        The first adds to the block's scores, and the second takes in their adjoints. After the last block, the third
        fills `gradient`.
        """


@dataclass(frozen=True, eq=False)
class Sources:
    linear: list[Source]  # in their factors
    nonlinear: list[Source]

    @cached_property
    def slots(self) -> np.ndarray:
        """The sources', one after another, each from the start of a cache line."""
        own = [source.slots.ravel() for source in self.linear + self.nonlinear]
        return np.concatenate(
            [np.zeros(0, np.int32), *(np.pad(x, (0, -len(x) % TILE), constant_values=ZERO) for x in own)]
        )

    @property
    def n_linear_factors(self) -> int:
        return sum(rounded_up(source.slots.size, TILE) for source in self.linear)

    def bind(self, cursor: np.ndarray, factors: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, list]:
        """The handles by call and source; and the calls, which must be kept alive."""
        calls, start = [], 0
        for source in self.linear + self.nonlinear:
            span = slice(start, start + source.slots.size)
            calls.append(source.bind(cursor, factors[span], gradient[span]))
            start = rounded_up(span.stop, TILE)
        handles = np.array([[call.handle for call in own] for own in calls], np.int64).reshape(-1, 3, 2)
        return np.ascontiguousarray(handles.swapaxes(0, 1)), calls


def rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step
