"""What a caller sets before an evaluation. Nothing else changes the kernel's mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from mixtab.engine.kernel import FROZEN, GRADIENT, PREDICT
from mixtab.native.routines import Call, Ints, Routine, run, unpack


class Controls(NamedTuple):
    """All shards of a density share one."""

    point: np.ndarray
    modes: np.ndarray  # the kernel's mode for the scores, and for their normaliser
    prior_weight: np.ndarray

    @classmethod
    def of(cls, size: int) -> "Controls":
        return cls(np.zeros(size), np.array([GRADIENT, GRADIENT]), np.ones(1))

    @contextmanager
    def in_mode(self, mode: int) -> Iterator[None]:
        before = self.modes.copy()
        self.modes[:] = mode, PREDICT if mode == PREDICT else GRADIENT  # the normaliser has no memberships to hold
        try:
            yield
        finally:
            self.modes[:] = before

    def frozen(self, density: Call) -> Call:
        """The same call in the mode FROZEN, for compiled callers."""
        return _frozen.bind(_Frozen(density.handle, self.modes), density)


class _Frozen(NamedTuple):
    density: Ints
    modes: Ints


@Routine
def _frozen(address: int) -> float:
    density, modes = unpack(address, _Frozen)
    before, modes[0] = modes[0], FROZEN
    value = run(density)
    modes[0] = before
    return value
