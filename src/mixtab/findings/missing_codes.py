"""Numbers such as 999 and -9 that stand for no answer."""

import re

import numpy as np

from mixtab.data.frames import name_words
from mixtab.data.ids import has_id_name
from mixtab.data.labels import as_level
from mixtab.data.outliers import find_fences
from mixtab.findings.typed import TypedColumn, TypedTable, listed

_NINES = r"9{2,}(\.9+)?"
_HIGH = rf"{_NINES}|9+[678]|7{{2,}}|8{{2,}}"
_LOW = rf"-([1-9]|{_HIGH})"
_FEWEST_ROWS = 3  # fewer are wild cells, which the diagnostics name one by one
_LARGEST_SHARE = 0.5
_RARE = 0.01
_MOST_CODES = 7


def is_code(value: object) -> bool:
    return re.fullmatch(f"{_HIGH}|{_LOW}", str(as_level(value)).strip()) is not None


def find(table: TypedTable) -> None:
    for column in table.where():
        if column.family:
            continue
        codes = _among_labels(column) if column.levels else _among_numbers(column)
        if codes:
            rows, labels = np.isin(column.values, codes).sum(), listed(map(column.label, codes))
            column.notes.append(f"{labels} read as missing: {rows:,} rows hold it, and it is unlike the other values")
            column.make_missing(codes)


def set_aside_wild(table: TypedTable) -> None:
    """A typing error must neither hide a finding nor choose a family."""
    for column in table.where(numbers=True):
        if fences := find_fences(column.values, table.weights):
            beyond = fences.excludes(column.values)
            column.wild = tuple(np.unique(column.values[beyond]))
            column.blank(beyond)


def _among_numbers(column: TypedColumn) -> list[float]:
    return [*_below(column), *_above(column)] or _inside(column)


def _among_labels(column: TypedColumn) -> list[float]:
    """Numbers in a Categorical are judged as numbers, unless they name things, as a shop's ID does."""
    if all(isinstance(level, int) for level in column.levels) and not has_id_name(" ".join(name_words(column.name)), 0):
        numbers = np.append(column.levels, np.nan)[np.nan_to_num(column.values, nan=-1).astype(int)]
        return [float(column.levels.index(code)) for code in _among_numbers(TypedColumn(column.name, numbers))]
    codes = [float(code) for code, level in enumerate(column.levels) if is_code(level)]
    words = [level for level in column.levels if not re.search(r"\d", str(level))]
    return codes if len(words) >= 2 and len(words) + len(codes) == len(column.levels) else []


def _matches(pattern: str, value: float) -> bool:
    return re.fullmatch(pattern, f"{value:.15g}" if value % 1 == 0 else f"{value:.7g}") is not None


def _leading(pattern: str, values: np.ndarray) -> int:
    """How many values, from the first on, could be codes. Two must be left."""
    return next((i for i, value in enumerate(values[:-2]) if not _matches(pattern, value)), max(len(values) - 2, 0))


def _above(column: TypedColumn) -> list[float]:
    distinct, counts = (array[::-1] for array in column.tally)
    for n in range(min(_leading(rf"{_HIGH}|[789]", distinct), _MOST_CODES), 0, -1):
        codes, rest, heap = distinct[:n], distinct[n:], counts[:n].sum()
        if not _FEWEST_ROWS <= heap <= _LARGEST_SHARE * counts.sum() or counts[n - 1] < min(heap / n / 4, 3):
            continue
        if codes[-1] < 10:
            # After a short scale that ends abruptly. The thin tail of a count leaves such gaps by chance.
            is_scale = (np.diff(rest) == -1).all() and rest[-1] in (0, 1) and counts[n] >= 10
            if is_scale and (9 in codes or n > 1) and heap >= 5 and codes[-1] > rest[0] + 1:
                return list(codes[::-1])
        elif np.mean(rest % 10 == 9) < 0.5 and _stands_apart(codes[-1], heap, rest, counts[n:]):  # or they are prices
            if heap < _RARE * counts.sum() and _may_be_in_long_tail(codes[-1], rest, counts[n:]):
                code = as_level(codes[0])
                column.notes.append(f"{code} may be a ceiling or a code; if a code, give it as missing=[{code}]")
                return []
            return list(codes[::-1])
    return []


def _below(column: TypedColumn) -> list[float]:
    distinct, counts = column.tally
    for n in range(min(_leading(_LOW, distinct), _MOST_CODES), 0, -1):
        codes, rest, heap = distinct[:n], distinct[n:], counts[:n].sum()
        if not _FEWEST_ROWS * n <= heap <= _LARGEST_SHARE * counts.sum():
            continue
        if rest[0] >= 0:
            # Whole numbers that run through zero, as on a scale from -2 to 2, are what they seem.
            runs_on = rest[0] - codes[-1] <= 2 and (rest == np.round(rest)).all() and rest[0] <= 1
            is_mirrored = np.isin(-codes, rest).all() and rest[-1] <= 2 * -codes[0]
            lone = n == 1 and heap >= max(10, counts[n] / 3) and (len(rest) >= 6 or rest[0] > 0)
            if not is_mirrored and (not runs_on or lone or (rest[0] > 0 and len(rest) > 2 and heap >= 5 * n)):
                return list(codes)
        if codes[-1] <= -7 and _stands_apart(codes[-1], heap, rest, counts[n:]):
            return list(codes)
    return []


def _inside(column: TypedColumn) -> list[float]:
    """999 among incomes, where no other value is nearly so frequent. Prices, which favour nines, have many such."""
    distinct, counts = column.tally
    if len(distinct) < 30:
        return []
    top, second = np.argsort(-counts * (distinct != 0), kind="stable")[:2]
    is_heap = counts[top] >= max(10, 0.02 * counts.sum(), 5 * counts[second])
    is_ceiling = top == len(distinct) - 1 or (top == 0 and distinct[0] < 0)
    return [distinct[top]] if is_heap and not is_ceiling and _matches(f"-9|-?{_NINES}", distinct[top]) else []


def _spread(values: np.ndarray, counts: np.ndarray) -> float:
    return float(np.sqrt(np.cov(values, fweights=counts)))


def _stands_apart(code: float, heap: int, rest: np.ndarray, counts: np.ndarray) -> bool:
    """A true maximum or a ceiling has the column running up to it. `rest` starts with the nearest value."""
    distances = np.abs(rest - code)
    step = np.median(np.diff(distances))
    near = counts[distances <= max(_spread(rest, counts) / 2, 2 * step)].sum()
    # With few values, as in 0, 33, 66, 99, a gap is only one if it is much wider than theirs.
    return bool(distances[0] > 1.5 * step and heap > 3 * near + 2 * (near > 0) and (distances[0] > 3 * step or near))


def _may_be_in_long_tail(code: float, rest: np.ndarray, counts: np.ndarray) -> bool:
    above = rest > 0
    return bool(above.sum() > 2 and np.log(code / rest[0]) < 2 * _spread(np.log(rest[above]), counts[above]))
