"""Orders a tape's operations into the runs that the machine loops over."""

from dataclasses import dataclass

import numpy as np

from mixtab.native.lanes import LANES
from mixtab.native.machine import ADJACENT, INPUT, SCATTERED, Machine

_WORTH_A_RUN = 4  # vectors; a shorter regular stretch is cheaper as part of a scattered one


@dataclass(frozen=True, eq=False)
class Program:
    """A scheduled tape. Its inputs are the first slots."""

    runs: np.ndarray
    left: np.ndarray
    right: np.ndarray
    constants: np.ndarray
    outputs: list[np.ndarray]

    def machine(self) -> Machine:
        """A machine with its own memory, for one thread."""
        values, slopes, adjoints = (aligned_zeros(len(self.left)) for _ in range(3))
        values[: len(self.constants)] = self.constants
        return Machine(self.runs, self.left, self.right, values, slopes, adjoints)


def aligned_zeros(size: int) -> np.ndarray:
    """Starts on a cache line, so that no vector straddles two."""
    spare = np.zeros(size + 16)
    return spare[-spare.ctypes.data // 8 % 8 :][:size]


def schedule(
    operation: np.ndarray, operands: np.ndarray, depth: np.ndarray, numbers: np.ndarray, outputs: list[np.ndarray]
) -> Program:
    """Keep what the outputs need, and order it so that like operations of all columns run as one loop."""
    stage = np.where(depth > 0, depth.astype(np.int64) * 32 + operation, operation != INPUT)
    order = np.argsort(stage, kind="stable")
    needed = operation == INPUT
    for slots in outputs:
        needed[slots] = True
    for level in np.split(order, np.flatnonzero(np.diff(depth[order])) + 1)[:0:-1]:
        needed[operands[:, level[needed[level]]]] = True
    order = order[needed[order]]

    # Each stage fills its last vector with copies of its last slot, which nothing reads.
    ends = np.flatnonzero(np.diff(np.maximum(stage[order], 1), append=-1))
    copies = np.ones(len(order), np.int64)
    copies[ends] += -np.diff(ends, prepend=-1) % LANES
    position = np.zeros(len(operation), np.uint32)
    position[order] = np.cumsum(copies) - copies
    order = order.repeat(copies)

    left, right = position[operands[0, order]], position[operands[1, order]]
    leaves = order[depth[order] == 0]
    is_constant = (depth[order] == 0) & (operation[order] != INPUT)
    runs = _runs(stage[order[::LANES]], len(leaves) // LANES, left, right, is_constant)
    runs[:, 0] = operation[order[runs[:, 1]]]
    return Program(runs, left, right, numbers[leaves], [position[slots] for slots in outputs])


def _runs(stage: np.ndarray, n_leaves: int, left: np.ndarray, right: np.ndarray, is_constant: np.ndarray) -> np.ndarray:
    """Cut the stages wherever an operand changes its pattern. `stage` and `n_leaves` count vectors, not slots."""
    (left_pattern, left_cuts), (right_pattern, right_cuts) = _patterns(left), _patterns(right)
    starts = np.flatnonzero((np.diff(stage, prepend=-1) != 0) | left_cuts | right_cuts)
    starts = starts[starts >= n_leaves]
    fields = [stage[starts], starts * LANES, np.append(starts, len(stage))[1:] * LANES]
    for slots, pattern in ((left, left_pattern), (right, right_pattern)):
        fields += [pattern[starts], np.logical_and.reduceat(is_constant[slots], starts * LANES)]
    return np.stack(fields, axis=1, dtype=np.int64)


def _patterns(slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each vector of an operand, its pattern and whether it breaks with the vector before."""
    steps = np.diff(slots.astype(np.int64), prepend=-2).reshape(-1, LANES).T
    step = steps[1]
    pattern = np.where((steps[2:] == step).all(0) & (step >= 0) & (step <= ADJACENT), step, SCATTERED)
    cuts = (np.diff(pattern, prepend=-1) != 0) | (steps[0] != step)
    stretch = np.cumsum(cuts)
    pattern[np.bincount(stretch)[stretch] < _WORTH_A_RUN] = SCATTERED
    return pattern, (np.diff(pattern, prepend=-1) != 0) | (cuts & (pattern != SCATTERED))
