"""Orders a tape's operations into the runs that the machine loops over."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from mixtab.native.lanes import WIDE
from mixtab.native.machine import ADJACENT, EXTERNAL, INPUT, SCATTERED, Machine, backward, forward
from mixtab.native.routines import Call

_WORTH_A_RUN = 16 // WIDE  # vectors; a shorter regular stretch is cheaper as part of a scattered one


class External(Protocol):
    """Work that the machine hands to other code, from some arrays of slots to others."""

    @property
    def operands(self) -> list[np.ndarray]: ...

    @property
    def outputs(self) -> list[np.ndarray]: ...

    def pruned(self, needed: np.ndarray) -> Self | None:
        """As much of it as these slots need."""

    def moved(self, position: np.ndarray) -> Self:
        """With every slot in its new position."""

    def bind(self, values: np.ndarray, adjoints: np.ndarray) -> tuple[Call, Call]:
        """The calls that run it forwards and backwards on a machine's memory."""


@dataclass(frozen=True, eq=False)
class Program:
    """A scheduled tape. Its inputs are the first slots."""

    runs: np.ndarray
    left: np.ndarray
    right: np.ndarray
    constants: np.ndarray
    outputs: list[np.ndarray]
    externals: dict[int, list[External]]  # by run


class Runner:
    """A program with memory of its own, for one thread."""

    def __init__(self, program: Program) -> None:
        values, slopes, adjoints = (aligned_zeros(len(program.left)) for _ in range(3))
        values[: len(program.constants)] = program.constants
        by_run = [program.externals.get(run, []) for run in range(len(program.runs))]
        pairs = [external.bind(values, adjoints) for externals in by_run for external in externals]
        self.values, self.adjoints, self.externals = values, adjoints, [call for pair in pairs for call in pair]
        handles = np.array([call.handle for call in self.externals], np.int64).reshape(-1, 2, 2).swapaxes(0, 1).copy()
        starts = np.cumsum([0, *map(len, by_run)])
        machine = Machine(
            program.runs, program.left, program.right, values, slopes, adjoints, handles[0], handles[1], starts
        )
        self.forward, self.backward = forward.bind(machine, pairs), backward.bind(machine, pairs)


def aligned_zeros(size: int) -> np.ndarray:
    """Starts on a cache line, so that no vector straddles two."""
    spare = np.zeros(size + 16)
    return spare[-spare.ctypes.data // 8 % 8 :][:size]


def schedule(
    operation: np.ndarray,
    operands: np.ndarray,
    depth: np.ndarray,
    numbers: np.ndarray,
    outputs: list[np.ndarray],
    externals: dict[int, list[External]],
) -> Program:
    """Keep what the outputs need, and order it so that like operations of all columns run as one loop.

    `externals` are by depth.
    """
    stage = np.where(depth > 0, depth.astype(np.int64) * 32 + operation, operation != INPUT)
    order = np.argsort(stage, kind="stable")
    needed = operation == INPUT
    for slots in outputs:
        needed[slots] = True
    kept: dict[int, list[External]] = {}
    for level in np.split(order, np.flatnonzero(np.diff(depth[order])) + 1)[:0:-1]:
        needed[operands[:, level[needed[level]]]] = True
        for external in filter(None, (each.pruned(needed) for each in externals.get(depth[level[0]], ()))):
            kept.setdefault(depth[level[0]], []).append(external)
            for slots in external.operands + external.outputs:
                needed[slots] = True
    order = order[needed[order]]

    # Each stage fills its last vector with copies of its last slot, which nothing reads.
    ends = np.flatnonzero(np.diff(np.maximum(stage[order], 1), append=-1))
    copies = np.ones(len(order), np.int64)
    copies[ends] += -np.diff(ends, prepend=-1) % WIDE
    position = np.zeros(len(operation), np.uint32)
    position[order] = np.cumsum(copies) - copies
    order = order.repeat(copies)

    left, right = position[operands[0, order]], position[operands[1, order]]
    leaves = order[depth[order] == 0]
    is_constant = (depth[order] == 0) & (operation[order] != INPUT)
    runs = _runs(stage[order[::WIDE]], len(leaves) // WIDE, left, right, is_constant)
    runs[:, 0] = operation[order[runs[:, 1]]]
    by_run = {
        int(run): [external.moved(position) for external in kept[depth[order[runs[run, 1]]]]]
        for run in np.flatnonzero(runs[:, 0] == EXTERNAL)
    }
    return Program(runs, left, right, numbers[leaves], [position[slots] for slots in outputs], by_run)


def _runs(stage: np.ndarray, n_leaves: int, left: np.ndarray, right: np.ndarray, is_constant: np.ndarray) -> np.ndarray:
    """Cut the stages wherever an operand changes its pattern. `stage` and `n_leaves` count vectors, not slots."""
    (left_pattern, left_cuts), (right_pattern, right_cuts) = _patterns(left), _patterns(right)
    starts = np.flatnonzero((np.diff(stage, prepend=-1) != 0) | left_cuts | right_cuts)
    starts = starts[starts >= n_leaves]
    fields = [stage[starts], starts * WIDE, np.append(starts, len(stage))[1:] * WIDE]
    for slots, pattern in ((left, left_pattern), (right, right_pattern)):
        fields += [pattern[starts], np.logical_and.reduceat(is_constant[slots], starts * WIDE)]
    return np.stack(fields, axis=1, dtype=np.int64)


def _patterns(slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each vector of an operand, its pattern and whether it breaks with the vector before."""
    steps = np.diff(slots.astype(np.int64), prepend=-2).reshape(-1, WIDE).T
    step = steps[1]
    pattern = np.where((steps[2:] == step).all(0) & (step >= 0) & (step <= ADJACENT), step, SCATTERED)
    cuts = (np.diff(pattern, prepend=-1) != 0) | (steps[0] != step)
    stretch = np.cumsum(cuts)
    pattern[np.bincount(stretch)[stretch] < _WORTH_A_RUN] = SCATTERED
    return pattern, (np.diff(pattern, prepend=-1) != 0) | (cuts & (pattern != SCATTERED))
