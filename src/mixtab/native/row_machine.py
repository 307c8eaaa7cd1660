"""Runs a row program on one block of rows: forwards to add to their scores, and backwards for the gradient.

A register holds one number for each row of the block. Each instruction forms a weighted sum of registers and columns
of data, whose coefficients come from the tape, and applies one operation to it.
"""

from typing import Any, NamedTuple

import numpy as np

from mixtab.native import machine as op
from mixtab.native.lanes import (
    BLOCK,
    SEVERAL,
    WIDE,
    add,
    add_products,
    add_scaled,
    add_to,
    address_of,
    at,
    broadcast_block,
    broadcast_wide,
    load_block,
    load_several,
    load_wide,
    scale,
    store,
    subtract,
    total,
    unless_zero,
)
from mixtab.native.machine import carry, scalar_function, vector_function
from mixtab.native.routines import Count, Floats, Ints, Ints2, Routine, helper, unpack
from mixtab.native.schedule import aligned_zeros

# Beside the tape's operations: add the sum to a score; keep it as it is; square it.
SCORE, SUM, SQUARE = -3, -2, -1

# An instruction: its operation; its terms, of which the first is the constant and the last is the second operand;
# where its value and its adjoint lie. Its slope is in the register after its value.
OPERATION, FIRST_TERM, LAST_TERM, RESULT, RESULT_ADJOINT = range(5)
# A term: where its value and its adjoint lie, and these flags.
VALUE, ADJOINT, FLAGS = range(3)
IS_DATA, HAS_GRADIENT, FIRST_TO_ADD = 1, 2, 4
MAY_BE_INFINITE = 8  # in rows that take the other side of a branch
ABSENT = -1


class RowMachine(NamedTuple):
    cursor: Ints  # the block; then the address of its scores, or of their adjoints
    instructions: Ints2
    terms: Ints2
    n_columns: Count
    data: Floats  # block, column, row in block
    coefficients: Floats  # one a term
    gradient: Floats
    partial_gradient: Floats  # term, lane: zero between passes
    values: Floats
    adjoints: Floats


def new_cursor() -> np.ndarray:
    """On a cache line of its own, since it changes with every block and other threads have theirs."""
    return aligned_zeros(2).view(np.int64)


@helper
def clear(blocks: Floats) -> None:
    for place in range(0, len(blocks), BLOCK):
        store(blocks, place, broadcast_block(0.0))


@helper
def _place(m: RowMachine, data: int, term: int) -> int:
    """The address of a term's value."""
    return (data if m.terms[term, FLAGS] & IS_DATA else address_of(m.values, 0)) + 8 * m.terms[term, VALUE]


@helper
def _apply(m: RowMachine, operation: int, result: int, second: int) -> None:
    """Replace the sum in the register `result` by a function of it, and store the slope."""
    if operation < op.POWER:
        for i in range(0, BLOCK, SEVERAL):
            x = load_several(m.values, result + i)
            value, slope = vector_function(operation, x, load_several(second, i))
            store(m.values, result + i, value)
            store(m.values, result + BLOCK + i, slope)
        return
    store(m.values, result + BLOCK, load_block(second, 0))
    for i in range(result, result + BLOCK):
        m.values[i], m.values[i + BLOCK] = scalar_function(operation, m.values[i], m.values[i + BLOCK])


@Routine
def forward(address: int) -> float:
    m = unpack(address, RowMachine)
    data, scores = address_of(m.data, m.cursor[0] * m.n_columns * BLOCK), m.cursor[1]
    for i in range(len(m.instructions)):
        operation, result = m.instructions[i, OPERATION], m.instructions[i, RESULT]
        first, last = m.instructions[i, FIRST_TERM], m.instructions[i, LAST_TERM]
        x = broadcast_block(at(m.coefficients, first))
        for term in range(first + 1, last):
            x = add_scaled(x, at(m.coefficients, term), load_block(_place(m, data, term), 0))
        if operation == SCORE:
            if m.terms[last, VALUE] != ABSENT:
                x = unless_zero(x, load_block(_place(m, data, last), 0))
            add_to(scores, result, x)
        elif operation == SQUARE:
            store(m.values, result, scale(x, x))
            store(m.values, result + BLOCK, add(x, x))
        elif operation == op.MULTIPLY:
            store(m.values, result, scale(x, load_block(_place(m, data, last), 0)))
            if m.terms[last, ADJOINT] != ABSENT:
                store(m.values, result + BLOCK, x)
        else:
            store(m.values, result, x)
            if operation != SUM:
                is_unary = m.terms[last, VALUE] == ABSENT
                _apply(m, operation, result, address_of(m.values, result) if is_unary else _place(m, data, last))
    return 0.0


@helper
def _add_adjoint(m: RowMachine, term: int, coefficient: float, adjoint: Any) -> None:
    place, flags = m.terms[term, ADJOINT], m.terms[term, FLAGS]
    carried = carry(adjoint, coefficient) if flags & MAY_BE_INFINITE else scale(coefficient, adjoint)
    if flags & FIRST_TO_ADD:
        store(m.adjoints, place, carried)
    else:
        add_to(m.adjoints, place, carried)


@helper
def _adjoint_of_sum(m: RowMachine, data: int, instruction: int) -> Any:
    operation, result = m.instructions[instruction, OPERATION], m.instructions[instruction, RESULT]
    last = m.instructions[instruction, LAST_TERM]
    if operation == SCORE:
        adjoint = load_block(m.cursor[1], result)
        return adjoint if m.terms[last, VALUE] == ABSENT else scale(adjoint, load_block(_place(m, data, last), 0))
    adjoint = load_block(m.adjoints, m.instructions[instruction, RESULT_ADJOINT])
    if operation == SUM:
        return adjoint
    if operation != op.MULTIPLY:
        carried = carry(adjoint, load_block(m.values, result + BLOCK))
        if operation == op.MAXIMUM and m.terms[last, ADJOINT] != ABSENT:
            _add_adjoint(m, last, 1.0, subtract(adjoint, carried))
        return carried
    if m.terms[last, ADJOINT] != ABSENT:
        _add_adjoint(m, last, 1.0, carry(adjoint, load_block(m.values, result + BLOCK)))
    return carry(adjoint, load_block(_place(m, data, last), 0))


@Routine
def backward(address: int) -> float:
    """Add the block's part to `partial_gradient`. The block must be the last that was run forwards."""
    m = unpack(address, RowMachine)
    data, partial = address_of(m.data, m.cursor[0] * m.n_columns * BLOCK), m.partial_gradient
    for i in range(len(m.instructions) - 1, -1, -1):
        if m.instructions[i, RESULT_ADJOINT] == ABSENT:
            continue
        first, adjoint = m.instructions[i, FIRST_TERM], _adjoint_of_sum(m, data, i)
        if m.terms[first, FLAGS] & HAS_GRADIENT:
            store(partial, first * WIDE, add_products(load_wide(partial, first * WIDE), adjoint, broadcast_block(1.0)))
        for term in range(first + 1, m.instructions[i, LAST_TERM]):
            if m.terms[term, FLAGS] & HAS_GRADIENT:
                value = load_block(_place(m, data, term), 0)
                if m.terms[term, FLAGS] & MAY_BE_INFINITE:
                    value = unless_zero(value, adjoint)
                store(partial, term * WIDE, add_products(load_wide(partial, term * WIDE), adjoint, value))
            if m.terms[term, ADJOINT] != ABSENT:
                _add_adjoint(m, term, at(m.coefficients, term), adjoint)
    return 0.0


@Routine
def finish(address: int) -> float:
    """End a pass over the blocks, and fill `gradient`."""
    m = unpack(address, RowMachine)
    for term in range(len(m.gradient)):
        m.gradient[term] = total(load_wide(m.partial_gradient, term * WIDE))
        store(m.partial_gradient, term * WIDE, broadcast_wide(0.0))
    return 0.0
