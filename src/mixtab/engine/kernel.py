"""The mixture's log-likelihood and its gradient, in one pass over the rows.

A row's score for each cluster is a sum of rows of `factors`: the first `n_dense` times the row's statistics,
and one more picked by each of its codes. Clusters lie along the vector lanes, and eight rows go together
so that the processor has independent sums to work on.
"""

import math
from typing import NamedTuple

from mixtab.native.functions import exp_in_range
from mixtab.native.lanes import (
    LANES,
    add,
    add_scaled,
    at,
    broadcast,
    lanewise,
    larger,
    largest,
    load,
    maximum,
    scale,
    store,
    total,
)
from mixtab.native.routines import Count, Floats, Ints, Routine, Slots, helper, unpack

TILE = 8

GRADIENT = 0  # fill `gradient`
PREDICT = 1  # fill `log_likelihood` and `membership`
GIVEN = 2  # fill `gradient` as if the memberships were those in `membership`
FROZEN = 3  # keep the memberships behind `gradient`: the objective of an M-step, with no pass over the rows

# It stops at exp(-300), so that products never turn denormal.
_exp_below = lanewise(lambda score, top: exp_in_range(maximum(-300, score - top)))


class Rows(NamedTuple):
    mode: Ints
    n_dense: Count
    n_codes: Count
    statistics: Floats  # tile, statistic, row in tile
    codes: Slots  # tile, lookup, row in tile: offsets into `factors`
    weights: Floats  # zero in the rows that fill the last tile
    padding: Floats  # one a lane: zero for a cluster, and minus infinity after the last
    factors: Floats  # factor, lane
    gradient: Floats
    scores: Floats  # row in tile, lane
    log_likelihood: Floats
    membership: Floats  # row, lane


@helper
def _score(rows: Rows, tile: int, lane: int) -> None:
    width, x, codes, factors, scores = len(rows.padding), rows.statistics, rows.codes, rows.factors, rows.scores
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = load(rows.padding, lane)
    for f in range(rows.n_dense):
        i, factor = (tile * rows.n_dense + f) * TILE, load(factors, f * width + lane)
        s0, s1 = add_scaled(s0, at(x, i), factor), add_scaled(s1, at(x, i + 1), factor)
        s2, s3 = add_scaled(s2, at(x, i + 2), factor), add_scaled(s3, at(x, i + 3), factor)
        s4, s5 = add_scaled(s4, at(x, i + 4), factor), add_scaled(s5, at(x, i + 5), factor)
        s6, s7 = add_scaled(s6, at(x, i + 6), factor), add_scaled(s7, at(x, i + 7), factor)
    for c in range(rows.n_codes):
        i = (tile * rows.n_codes + c) * TILE
        s0, s1 = add(s0, load(factors, at(codes, i) + lane)), add(s1, load(factors, at(codes, i + 1) + lane))
        s2, s3 = add(s2, load(factors, at(codes, i + 2) + lane)), add(s3, load(factors, at(codes, i + 3) + lane))
        s4, s5 = add(s4, load(factors, at(codes, i + 4) + lane)), add(s5, load(factors, at(codes, i + 5) + lane))
        s6, s7 = add(s6, load(factors, at(codes, i + 6) + lane)), add(s7, load(factors, at(codes, i + 7) + lane))
    store(scores, lane, s0)
    store(scores, lane + width, s1)
    store(scores, lane + 2 * width, s2)
    store(scores, lane + 3 * width, s3)
    store(scores, lane + 4 * width, s4)
    store(scores, lane + 5 * width, s5)
    store(scores, lane + 6 * width, s6)
    store(scores, lane + 7 * width, s7)


@helper
def _accumulate(rows: Rows, tile: int, lane: int) -> None:
    """The transpose of `_score`, with the weighted memberships now in `scores`."""
    width, x, gradient, scores = len(rows.padding), rows.statistics, rows.gradient, rows.scores
    r0, r1, r2 = load(scores, lane), load(scores, lane + width), load(scores, lane + 2 * width)
    r3, r4, r5 = load(scores, lane + 3 * width), load(scores, lane + 4 * width), load(scores, lane + 5 * width)
    r6, r7 = load(scores, lane + 6 * width), load(scores, lane + 7 * width)
    for f in range(rows.n_dense):
        i = (tile * rows.n_dense + f) * TILE
        even, odd = add_scaled(load(gradient, f * width + lane), at(x, i), r0), scale(at(x, i + 1), r1)
        even, odd = add_scaled(even, at(x, i + 2), r2), add_scaled(odd, at(x, i + 3), r3)
        even, odd = add_scaled(even, at(x, i + 4), r4), add_scaled(odd, at(x, i + 5), r5)
        even, odd = add_scaled(even, at(x, i + 6), r6), add_scaled(odd, at(x, i + 7), r7)
        store(gradient, f * width + lane, add(even, odd))
    for c in range(rows.n_codes):
        for row in range(TILE):
            offset = at(rows.codes, (tile * rows.n_codes + c) * TILE + row) + lane
            store(gradient, offset, add(load(gradient, offset), (r0, r1, r2, r3, r4, r5, r6, r7)[row]))


@helper
def _exponentiate(scores: Floats, start: int, width: int) -> tuple[float, float]:
    """Turn one row's scores into exp(score - top); return the top and their sum."""
    best = load(scores, start)
    for lane in range(LANES, width, LANES):
        best = larger(best, load(scores, start + lane))
    top, summed = largest(best), broadcast(0.0)
    for lane in range(0, width, LANES):
        powers = _exp_below(load(scores, start + lane), top)
        store(scores, start + lane, powers)
        summed = add(summed, powers)
    return top, total(summed)


@helper
def _pass(rows: Rows, mode: int, width: int) -> float:
    scores, value, product = rows.scores, 0.0, 1.0
    for tile in range(len(rows.weights) // TILE):
        for lane in range(0, width, LANES):
            _score(rows, tile, lane)
        for i in range(TILE):
            row, start = tile * TILE + i, i * width
            weight = at(rows.weights, row)
            top, norm = _exponentiate(scores, start, width)
            if mode == GRADIENT:
                value += weight * top
                if weight == 1:  # each norm lies in [1, K], so one logarithm serves many rows
                    product *= norm
                elif weight == -1:
                    product /= norm
                else:
                    value += weight * math.log(norm)
                for lane in range(start, start + width, LANES):
                    store(scores, lane, scale(weight / norm, load(scores, lane)))
            elif mode == PREDICT:
                rows.log_likelihood[row] = top + math.log(norm)
                for lane in range(0, width, LANES):
                    store(rows.membership, row * width + lane, scale(1 / norm, load(scores, start + lane)))
            else:
                for lane in range(0, width, LANES):
                    store(scores, start + lane, scale(weight, load(rows.membership, row * width + lane)))
        if mode != PREDICT:
            for lane in range(0, width, LANES):
                _accumulate(rows, tile, lane)
        if not 1e-250 < product < 1e250:
            value, product = value + math.log(product), 1.0
    return value + math.log(product)


@Routine
def pass_over_rows(address: int) -> float:
    rows = unpack(address, Rows)
    mode, value = rows.mode[0], 0.0
    if mode == FROZEN:
        for i in range(len(rows.factors)):
            value += rows.gradient[i] * rows.factors[i]
        return value
    if mode != PREDICT:
        for i in range(len(rows.gradient)):
            rows.gradient[i] = 0.0
    return _pass(rows, mode, len(rows.padding))
