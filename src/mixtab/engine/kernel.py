"""The mixture's log-likelihood and its gradient, in one pass over the rows.

For each block of rows, every source adds to the scores, the softmax turns those into memberships, and every source
takes its gradient from them. Scores lie along the rows: first what all clusters have in common, then each cluster's.
"""

import math
from typing import NamedTuple

from mixtab.native import functions
from mixtab.native.lanes import (
    BLOCK,
    SEVERAL,
    add,
    add_products,
    add_scaled,
    address_of,
    broadcast_several,
    broadcast_wide,
    lanewise,
    larger,
    load_block,
    load_several,
    maximum,
    scale,
    store,
    subtract,
    total,
    where,
)
from mixtab.native.routines import Count, Floats, Ints, Ints2, Routine, helper, run, unpack
from mixtab.native.row_machine import clear

GRADIENT = 0  # fill the sources' gradients
PREDICT = 1  # fill `log_likelihood` and `membership`
GIVEN = 2  # fill the gradients as if the memberships were those in `membership`
FROZEN = 3  # keep the memberships behind the last gradient: the objective of an M-step

_NEGLIGIBLE = -300  # a cluster so far below the best adds nothing, so that products never turn denormal
_LEAST_MEMBERSHIP = math.exp(_NEGLIGIBLE)  # as predicted, so that each has a logarithm

exp_below = lanewise(lambda x: where(x < _NEGLIGIBLE, 0, functions.exp_in_range(maximum(_NEGLIGIBLE, x))))
log_and_reciprocal = lanewise(lambda x: (functions.log_of_positive(x), 1 / x), 2)


class Pass(NamedTuple):
    mode: Ints
    k: Count
    cursor: Ints  # for the sources: the block; then the address of its scores, or of their adjoints
    # The sources' routines. The first `n_linear` are linear in their factors: frozen, they need no pass over the rows.
    forward: Ints2
    backward: Ints2
    finish: Ints2
    n_linear: Count
    linear_factors: Floats
    linear_gradient: Floats
    weights: Floats  # zero in the rows that fill the last block
    scores: Floats  # score, row in block
    adjoints: Floats  # block, score, row in block: weight times membership. One block if all sources are linear.
    log_likelihood: Floats
    membership: Floats  # block, cluster, row in block


@helper
def _softmax(p: Pass, block: int, predicting: bool, into: int) -> float:
    """Write the adjoints at the address `into`, or predict. Returns the block's log-likelihood."""
    scores, end, value = p.scores, (p.k + 1) * BLOCK, broadcast_several(0.0)
    for i in range(0, BLOCK, SEVERAL):
        top, norm = load_several(scores, BLOCK + i), broadcast_several(0.0)
        for place in range(2 * BLOCK + i, end, BLOCK):
            top = larger(top, load_several(scores, place))
        for place in range(BLOCK + i, end, BLOCK):
            power = exp_below(subtract(load_several(scores, place), top))
            store(scores, place, power)
            norm = add(norm, power)
        log_norm, factor = log_and_reciprocal(norm)
        by_row = add(add(top, load_several(scores, i)), log_norm)
        if predicting:
            store(p.log_likelihood, block * BLOCK + i, by_row)
        else:
            weight = load_several(p.weights, block * BLOCK + i)
            value, factor = add_scaled(value, weight, by_row), scale(weight, factor)
        for place in range(BLOCK + i, end, BLOCK):
            store(
                into, place, add_scaled(_LEAST_MEMBERSHIP if predicting else 0.0, factor, load_several(scores, place))
            )
    return total(value)


@helper
def _pass(p: Pass, mode: int) -> float:
    size, value = len(p.scores), 0.0
    first_forward, first_backward = (p.n_linear if mode >= GIVEN else 0), (p.n_linear if mode == FROZEN else 0)
    for block in range(len(p.weights) // BLOCK):
        clear(p.scores)
        p.cursor[0], p.cursor[1] = block, address_of(p.scores, 0)
        for source in range(first_forward, len(p.forward)):
            run(p.forward[source])
        adjoints = address_of(p.adjoints, block * size if len(p.adjoints) > size else 0)
        membership = address_of(p.membership, (block * p.k - 1) * BLOCK)  # laid out like scores, less the common one
        if mode < GIVEN:
            value += _softmax(p, block, mode == PREDICT, membership if mode == PREDICT else adjoints)
        if mode == PREDICT:
            continue
        weights = load_block(p.weights, block * BLOCK)
        store(adjoints, 0, weights)
        if mode >= GIVEN:
            expected = broadcast_wide(0.0)
            for place in range(0, (p.k + 1) * BLOCK, BLOCK):
                if mode == GIVEN and place:
                    store(adjoints, place, scale(weights, load_block(membership, place)))
                expected = add_products(expected, load_block(adjoints, place), load_block(p.scores, place))
            value += total(expected)
        p.cursor[1] = adjoints
        for source in range(first_backward, len(p.backward)):
            run(p.backward[source])
    for source in range(first_backward, 0 if mode == PREDICT else len(p.finish)):
        run(p.finish[source])
    return value


@Routine
def pass_over_rows(address: int) -> float:
    p = unpack(address, Pass)
    mode = p.mode[0]
    value = 0.0 if mode == FROZEN and p.n_linear == len(p.forward) else _pass(p, mode)
    if mode >= GIVEN:
        for i in range(len(p.linear_factors)):
            value += p.linear_gradient[i] * p.linear_factors[i]
    return value
