"""Appends operations to a tape, unless algebra or an earlier slot gives their result already."""

import math
from typing import Annotated, Any, NamedTuple

import numba as nb
import numpy as np

from mixtab.native import machine as op
from mixtab.native.lanes import at
from mixtab.native.routines import Floats, Ints, Routine, helper, unpack

ZERO, ONE = 0, 1  # the slots of these constants
MOST_SLOTS = 2  # that one operation can add
SIZE, N_INDEXED, OPERATION, COUNT = range(4)  # in `state`

Words = Annotated[np.ndarray, nb.int32[::1]]


class Entries(NamedTuple):
    state: Ints
    operation: Words
    operands: Words  # two a slot; for a constant, the halves of its number
    numbers: Floats  # the same memory
    depth: Words
    hashed: Words  # a hash table of slots, each plus one; its size is a power of two
    requests: Words  # the operands of `COUNT` operations of one kind
    results: Words


@helper
def _place_in_table(e: Entries, operation: int, a: int, b: int) -> int:
    """Where the operation is, or belongs."""
    mixed = a * 0x5BD1E995 + b * 0x2C1B3C6D + operation * 0x297A2D39
    place = (mixed >> 7) ^ (mixed >> 31)
    while True:
        place = (place + 1) & (len(e.hashed) - 1)
        slot = at(e.hashed, place) - 1
        if slot < 0:
            return place
        if at(e.operands, 2 * slot) == a and at(e.operands, 2 * slot + 1) == b and at(e.operation, slot) == operation:
            return place


@helper
def _slot_of(e: Entries, operation: int, a: int, b: int) -> int:
    place, slot = _place_in_table(e, operation, a, b), at(e.state, SIZE)
    if not at(e.hashed, place):
        e.state[SIZE] = e.hashed[place] = slot + 1
        e.operation[slot], e.operands[2 * slot], e.operands[2 * slot + 1] = operation, a, b
        e.depth[slot] = 0 if operation == op.CONSTANT else max(at(e.depth, a), at(e.depth, b)) + 1
    return at(e.hashed, place) - 1


@helper
def _simplified(e: Entries, operation: int, a: int, b: int) -> int:
    if operation == op.CONSTANT:
        return _slot_of(e, operation, a, b)
    is_sum, is_product = operation <= op.SUBTRACT, (operation == op.MULTIPLY) | (operation == op.WHEN)
    if (is_sum & (b == ZERO)) | (is_product & ((a == ZERO) | (b == ONE))) | ((operation == op.LOG1P) & (a == ZERO)):
        return a
    if ((operation == op.ADD) & (a == ZERO)) | (is_product & (b == ZERO)) | ((operation == op.MULTIPLY) & (a == ONE)):
        return b
    left: Any
    made_by, left, right = at(e.operation, a), np.int64(at(e.operands, 2 * a)), np.int64(at(e.operands, 2 * a + 1))
    is_log, is_plain = operation == op.LOG, (operation <= op.MULTIPLY) | (operation == op.RECIPROCAL)
    is_complement = (made_by == op.SUBTRACT) & (left == (ONE if is_log else ZERO))
    if (is_plain | is_log) & (made_by == op.CONSTANT) & (at(e.operation, b) == op.CONSTANT):
        x, y, free = at(e.numbers, a), at(e.numbers, b), at(e.state, SIZE)
        if is_sum:
            e.numbers[free] = x + y if operation == op.ADD else x - y
        else:
            e.numbers[free] = x * y if is_product else math.log(x) if is_log else 1 / x
        operation, a, b = op.CONSTANT, at(e.operands, 2 * free), at(e.operands, 2 * free + 1)
    elif (operation == op.ADD) & (a == ONE) & (at(e.operation, b) == op.ERF):  # PyMC counts on this for 1 + erf(x)
        a = b = _slot_of(e, np.int64(op.SUBTRACT), np.int64(ZERO), np.int64(at(e.operands, 2 * b)))
        operation = op.ERFC
    # Undoing an exp or a sigmoid is faster, and keeps the digits of probabilities near 0 and 1.
    elif is_log & (made_by == op.EXP):
        return left
    elif is_log & (made_by == op.SIGMOID):
        operation, a, b = op.SUBTRACT, left, _slot_of(e, np.int64(op.SOFTPLUS), left, left)
    elif (is_log | (operation == op.LOG1P)) & is_complement and at(e.operation, right) == op.SIGMOID:
        logit = np.int64(at(e.operands, 2 * right))
        operation, a, b = op.SUBTRACT, ZERO, _slot_of(e, np.int64(op.SOFTPLUS), logit, logit)
    return _slot_of(e, operation, a, b)


@Routine
def append(address: int) -> float:
    """Fill `results`. There must be room for the new slots; a hash table that has been replaced is filled first."""
    e = unpack(address, Entries)
    for slot in range(e.state[N_INDEXED], e.state[SIZE]):
        operation, a, b = (
            np.int64(e.operation[slot]),
            np.int64(e.operands[2 * slot]),
            np.int64(e.operands[2 * slot + 1]),
        )
        if op.INPUT != operation != op.EXTERNAL:
            e.hashed[_place_in_table(e, operation, a, b)] = slot + 1
    for i in range(e.state[COUNT]):
        e.results[i] = _simplified(e, e.state[OPERATION], np.int64(e.requests[2 * i]), np.int64(e.requests[2 * i + 1]))
    e.state[N_INDEXED] = e.state[SIZE]
    return 0.0
