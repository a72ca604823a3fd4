"""Array type names, and small operations on rows of points."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import over_ranges

Floats = NDArray[np.float64]
Float32s = NDArray[np.float32]
Values = NDArray[Any]  # float32 or float64
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]
Index = int | np.uintp  # an unsigned index spares Numba's test for negative ones
Hashes = NDArray[np.uint64]


def take_rows(points: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """Return a copy of the given rows of an array, gathered on several threads."""
    taken = np.empty((len(rows), *points.shape[1:]), points.dtype)
    grain = min(65_536, 2**19 // max(points[:1].size, 1) + 1)
    over_ranges(len(rows), lambda a, b: points.take(rows[a:b], 0, taken[a:b], "clip"), grain)
    return taken


def widened(values: Values) -> Floats:
    """Return the values as float64, which takes a copy only if they are float32."""
    if values.dtype == np.float64:
        return values
    wide = np.empty(values.shape)
    over_ranges(len(values), lambda a, b: np.copyto(wide[a:b], values[a:b]), 4096)
    return wide


def stack_columns(tables: Sequence[Mapping[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    """Concatenate the rows of one or more tables, each of which has the same arrays by name."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def join_columns(tables: list[Floats]) -> Floats:
    """Return one C-ordered array with the columns of all the tables, which have equally many rows."""
    if len(tables) == 1:
        return np.ascontiguousarray(tables[0])
    columns = sum(table.shape[1] for table in tables)
    joined = np.empty((len(tables[0]), columns))
    first = 0
    for table in map(np.ascontiguousarray, tables):
        over_ranges(len(table), partial(_copy_columns, table, joined, first), 65_536)
        first += table.shape[1]
    return joined


@kernel
def _copy_columns(table: Floats, joined: Floats, first: int, start: int, stop: int) -> None:
    """Copy rows [start, stop) of the (n, k) table into `joined`, from its column `first` on."""
    for row in range(start, stop):
        for axis in range(table.shape[1]):
            joined[np.uintp(row), np.uintp(first + axis)] = table[np.uintp(row), axis]


def distinct_pairs(pairs: Ints) -> Ints:
    """Return the distinct rows of the (m, 2) integers, in lexicographic order."""
    values, codes = np.unique(pairs.ravel(), return_inverse=True)
    packed = np.unique(codes[::2] * len(values) + codes[1::2])
    return values[np.stack(np.divmod(packed, max(len(values), 1)), axis=1)].astype(np.int64)


@helper
def precedes(a: Floats, b: Floats) -> bool:
    """Return whether the (d,) point `a` is lexicographically smaller than the (d,) point `b`."""
    for axis in range(len(a)):
        if a[axis] != b[axis]:
            return a[axis] < b[axis]
    return False


@helper
def copy_point(source: Floats, target: Floats) -> None:
    """Copy the (d,) `source` into the (d,) `target`."""
    # Slice assignment takes Numba seconds to compile.
    for axis in range(len(source)):
        target[axis] = source[axis]


def all_finite(points: Values) -> bool:
    """Return whether the array has neither a NaN nor an infinity."""
    values = points.reshape(-1)
    return not any(over_ranges(len(values), lambda a, b: _count_not_finite(values[a:b]), 2**19))


@kernel
def _count_not_finite(values: Floats) -> int:
    """Return how many of the (n,) values are NaN or infinite."""
    count = 0
    for at in range(len(values)):
        count += not abs(values[at]) < np.inf
    return count


def grouped(keys: Ints, count: int) -> Iterator[tuple[int, Ints]]:
    """Yield each key that occurs, with its positions. The keys must be in `range(count)`."""
    order, starts = group_rows(keys, count)
    for key in np.flatnonzero(np.diff(starts)).tolist():
        yield key, order[starts[key] : starts[key + 1]]


@kernel
def group_rows(group: Ints, groups: int) -> tuple[Ints, Ints]:
    """Sort the rows by their (n,) group numbers, stably, and return `(order, starts)`.

    The rows of group g are `order[starts[g]:starts[g + 1]]`, for each g in `range(groups)`.
    """
    starts = np.zeros(groups + 2, np.int64)
    for g in group:
        starts[g + 2] += 1
    for g in range(2, groups + 2):
        starts[g] += starts[g - 1]
    order = np.empty(len(group), np.int64)
    for row, g in enumerate(group):
        order[starts[g + 1]] = row
        starts[g + 1] += 1
    return order, starts[:-1]
