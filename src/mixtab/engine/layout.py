"""Gathers the terms of rows' cluster scores, and lays them out in the form that the kernel runs fastest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mixtab.engine.kernel import TILE
from mixtab.native.lanes import LANES
from mixtab.native.machine import ADD, MULTIPLY
from mixtab.native.tape import ZERO, Tape, Traced, Value

_FEW_VALUES = 8  # a statistic with no more values than this is cheaper as part of a lookup
_LARGEST_JOINT = 512  # a joint lookup of more entries falls out of the fastest cache
_ENTRY_COST = 8  # of one cluster's entry in a joint lookup, in units of looking up one row


@dataclass(frozen=True, eq=False)
class Layout:
    """The read-only part of `kernel.Rows`, with the tape's slot for each factor."""

    statistics: np.ndarray  # tile, statistic, row in tile
    codes: np.ndarray  # tile, lookup, row in tile
    weights: np.ndarray
    slots: np.ndarray  # factor, lane
    offsets: np.ndarray  # by row: what all clusters' scores have in common


class LayoutBuilder:
    """Takes terms by row. With `units`, each row's goes to its unit, and `weights` are by unit."""

    def __init__(self, tape: Tape, weights: np.ndarray, k: int, units: np.ndarray | None = None) -> None:
        self._tape, self._weights, self._k, self._units = tape, weights, k, units
        self._statistics: list[np.ndarray] = []
        self._factors: list[np.ndarray] = []
        self._lookups: list[tuple[np.ndarray, np.ndarray]] = []
        self._offsets = np.zeros(len(weights))

    def add_product(self, statistic: np.ndarray, factor: Value) -> None:
        """Add statistic[row] x factor[cluster]."""
        if self._units is not None:
            statistic = np.bincount(self._units, statistic)
        if not isinstance(factor, Traced) and np.ptp(factor) == 0:
            self._offsets += statistic * np.ravel(factor)[0]
            return
        slots = np.broadcast_to(self._tape.slots(factor), self._k)
        if len(set(statistic[:: len(statistic) // 64 + 1].tolist())) <= _FEW_VALUES:
            codes, values = pd.factorize(statistic)
            if len(values) <= _FEW_VALUES:
                self._add_by_unit(codes, self._tape.apply(MULTIPLY, values[:, None], Traced(slots)).slots)
                return
        self._statistics.append(statistic)
        self._factors.append(slots)

    def add_lookup(self, codes: np.ndarray, table: Value) -> None:
        """Add table[codes[row], cluster], or nothing where the code is -1."""
        slots = self._tape.slots(table)
        slots = np.broadcast_to(slots, (len(slots), self._k))
        if self._units is not None:
            codes, slots = (
                np.arange(len(self._weights)),
                self._sums_by_unit(self._units[codes >= 0], slots[codes[codes >= 0]]),
            )
        self._add_by_unit(codes, slots)

    def _sums_by_unit(self, units: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Neighbours are added in pairs, so a long unit makes no long chain of sums."""
        order = np.argsort(units, kind="stable")
        units, slots = units[order], slots[order]
        while len(second := np.flatnonzero((np.arange(len(units)) - np.searchsorted(units, units)) % 2)):
            slots[second - 1] = self._tape.apply(ADD, Traced(slots[second - 1]), Traced(slots[second])).slots
            units, slots = np.delete(units, second), np.delete(slots, second, axis=0)
        sums = np.full((len(self._weights), self._k), ZERO, np.int32)
        sums[units] = slots
        return sums

    def negated(self) -> "LayoutBuilder":
        """The terms so far, under weights of the other sign."""
        twin = LayoutBuilder(self._tape, -self._weights, self._k, self._units)
        twin._statistics, twin._factors, twin._lookups = (
            list(self._statistics),
            list(self._factors),
            list(self._lookups),
        )
        self._offsets = np.zeros_like(self._offsets)  # they would cancel
        return twin

    def _add_by_unit(self, codes: np.ndarray, slots: np.ndarray) -> None:
        if (absent := codes < 0).any():
            codes, slots = np.where(absent, len(slots), codes), np.vstack([slots, np.full(self._k, ZERO, np.int32)])
        if (slots != ZERO).any():
            self._lookups.append((codes, slots))

    def layout(self) -> Layout:
        lookups, width = self._joined_lookups(), -(-self._k // LANES) * LANES
        tables = [np.array(self._factors, np.int32).reshape(-1, self._k), *(slots for _, slots in lookups)]
        starts = np.cumsum([len(table) for table in tables])
        return Layout(
            self._tiled(self._statistics, np.float64),
            self._tiled(
                [(codes + start) * width for (codes, _), start in zip(lookups, starts, strict=False)], np.uint32
            ),
            self._tiled([self._weights], np.float64).ravel(),
            np.pad(np.vstack(tables), ((0, int(not starts[-1])), (0, width - self._k)), constant_values=ZERO),
            self._offsets,
        )

    def _joined_lookups(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Small lookups joined into one over the combinations that occur: six binary columns cost as one."""
        work_by_row = len(self._weights) * -(-self._k // LANES)
        largest = max(min(work_by_row // (_ENTRY_COST * self._k), _LARGEST_JOINT), 1)
        joined: list[tuple[np.ndarray, np.ndarray]] = []
        for codes, slots in sorted(self._lookups, key=lambda lookup: len(lookup[1])):
            if joined and len(slots) <= largest:
                earlier_codes, earlier = joined[-1]
                joint_codes, pairs = pd.factorize(earlier_codes * len(slots) + codes)
                if len(pairs) <= largest:
                    table = self._tape.apply(
                        ADD, Traced(earlier[pairs // len(slots)]), Traced(slots[pairs % len(slots)])
                    )
                    joined[-1] = joint_codes, table.slots
                    continue
            joined.append((codes, slots))
        return joined

    def _tiled(self, columns: list[np.ndarray], dtype: type) -> np.ndarray:
        n_rows = len(self._weights)
        padded: np.ndarray = np.zeros((len(columns), -(-n_rows // TILE) * TILE), dtype)
        for row, column in zip(padded, columns, strict=True):
            row[:n_rows] = column
        return np.ascontiguousarray(padded.reshape(len(columns), padded.shape[1] // TILE, TILE).transpose(1, 0, 2))
