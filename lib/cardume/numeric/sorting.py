"""Sorting rows and finding duplicates among them, at the speed of NumPy's vectorised sort."""

import numpy as np

from cardume.numeric.arrays import Floats, Hashes, Ints, precedes
from cardume.numeric.hashing import hash_rows
from cardume.numeric.jit import kernel
from cardume.numeric.parallel import cores, in_parallel, over_ranges

_HASH_BITS = 13  # of a Z-order key, after those of its cell
_MAX_CELL_BITS = 30


def lexicographic_order(points: Floats) -> Ints:
    """Return the permutation that sorts rows by their first coordinate, then their second, and so on."""
    order = np.argsort(points[:, 0])
    tied = np.arange(len(order))
    sorted_by = 1
    while sorted_by < points.shape[1] and len(tied):  # most ties end within a few more axes
        leading = points[order[tied], :sorted_by]
        repeats = (leading[1:] == leading[:-1]).all(axis=1)
        tied = tied[np.append(repeats, False) | np.append(False, repeats)]
        sorted_by = 8 * sorted_by
        order[tied] = order[tied][np.lexsort(points[order[tied], :sorted_by].T[::-1])]
    return order


def tied_positions(ordered: Floats | Ints) -> Ints:
    """Return the positions in a sorted array whose value occurs more than once."""
    repeats = ordered[1:] == ordered[:-1]
    return np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Return the concatenation of `range(start, start + length)` for each start and length."""
    return np.arange(lengths.sum()) + np.repeat(starts + lengths - np.cumsum(lengths), lengths)


def distinct_by_hash(points: Floats) -> tuple[Ints, Ints, Ints]:
    """Find the distinct points among the (n, d) rows, and number them in the order of their hashes.

    Return one row number for each distinct point, each row's point number, and how many copies each
    point has.
    """
    hashes = hash_rows(points)
    order = np.argsort(hashes)
    return _group_duplicates(points, order, hashes.take(order))


def distinct_in_z_order(points: Floats) -> tuple[Ints, Ints, Ints]:
    """Return what `distinct_by_hash` does, but give nearby points nearby numbers.

    That keeps later steps in cache. The order depends on the points alone: they are sorted by their
    cells along a Z-order curve over the first three axes, and then by their hashes.
    """
    if not len(points):
        return distinct_by_hash(points)
    hashes = np.concatenate(over_ranges(len(points), lambda a, b: hash_rows(points[a:b])))
    keys = np.empty(len(points), np.int64)
    bits = 63 - len(points).bit_length()
    low = np.array([np.min(column) for column in points.T[:3]])
    high = np.array([np.max(column) for column in points.T[:3]])

    def fill_keys(a: int, b: int) -> None:
        _z_order_keys(points[a:b], hashes[a:b], low, high - low, bits, keys[a:b])

    over_ranges(len(keys), fill_keys)
    order = sort_keys(keys, bits)
    in_order = hashes.take(order)
    # A key holds only part of a hash, so rows that share a key are sorted by the whole hash.
    shared = np.unique(keys[1:][(keys[1:] == keys[:-1]) & (in_order[1:] != in_order[:-1])])
    starts, stops = (np.searchsorted(keys, shared, side) for side in ("left", "right"))
    tied = spans(starts, stops - starts)
    settled = tied[np.lexsort((in_order[tied], keys[tied]))]
    order[tied], in_order[tied] = order[settled], in_order[settled]
    return _group_duplicates(points, order, in_order)


@kernel
def _z_order_keys(
    points: Floats, hashes: Hashes, low: Floats, extent: Floats, bits: int, keys: Ints
) -> None:
    """Fill the (n,) `keys`, each `bits` long, with a point's Z-order cell and then its hash's top bits.

    `low` and `extent` give the bounding box of the (n, d) points on up to three leading axes.
    """
    axes = len(low)
    cell_bits = min(bits - _HASH_BITS, _MAX_CELL_BITS)
    levels = cell_bits // axes
    spread = np.zeros(256, np.int64)  # each byte with its bits moved `axes` apart
    for byte in range(256):
        for bit in range(8):
            spread[byte] |= (byte >> bit & 1) << (bit * axes)
    for row in range(len(points)):
        cell = 0
        for axis in range(axes):
            has_extent = 0 < extent[axis] < np.inf
            share = (points[row, axis] - low[axis]) / extent[axis] if has_extent else 0.0
            step = min(int(share * (1 << levels)), (1 << levels) - 1)
            for level in range(0, levels, 8):
                cell |= spread[step >> level & 255] << (level * axes + axis)
        hash_bits = np.int64(hashes[row] >> np.uint64(64 - bits + cell_bits))
        keys[row] = cell << (bits - cell_bits) | hash_bits


@kernel
def _group_duplicates(points: Floats, order: Ints, hashes: Hashes) -> tuple[Ints, Ints, Ints]:
    """Return the three arrays of `distinct_by_hash`, given an (n,) order that puts copies together.

    The (n,) `hashes` are already in that order, and the (n, d) points are not.
    """
    first = np.empty_like(order)
    place = np.empty(len(order), np.int32)
    copies = np.zeros(len(order), np.int64)
    count = 0
    for at, row in enumerate(order):
        last = first[count - 1] if count else row
        if (
            not count
            or hashes[at] != hashes[at - 1]
            or precedes(points[row], points[last])
            or precedes(points[last], points[row])
        ):
            first[count] = row
            count += 1
        place[row] = count - 1
        copies[count - 1] += 1
    return first[:count], place, copies[:count]


def sort_keys(keys: Ints, key_bits: int) -> Ints:
    """Sort the non-negative `keys`, of at most `key_bits` bits, in place. Return the permutation.

    NumPy sorts values many times faster than it argsorts, so each row's number rides in the low
    bits of its key. A key too long for that is sorted in stable passes, low digits first.
    """
    count = len(keys)
    row_bits = count.bit_length()
    digit_bits = 63 - row_bits
    if key_bits > digit_bits:
        order = sort_keys(keys & ((1 << digit_bits) - 1), digit_bits)
        order = order[sort_keys(keys[order] >> digit_bits, key_bits - digit_bits)]
        keys[:] = keys[order]
        return order
    order = np.empty(count, np.int64)
    over_ranges(count, lambda a, b: _pack(keys[a:b], a, row_bits))
    _sort(keys)
    over_ranges(count, lambda a, b: _unpack(keys[a:b], row_bits, order[a:b]))
    return order


def _sort(values: Ints) -> None:
    """Sort in place. A long array is split at its median, and its halves are sorted in parallel."""
    if cores() == 1 or len(values) < 100_000:
        values.sort()
    else:
        middle = len(values) // 2
        values.partition(middle)
        in_parallel(_sort, [values[:middle], values[middle:]])


@kernel
def _pack(keys: Ints, first_row: int, row_bits: int) -> None:
    """Shift each of the (n,) keys left in place, and put its row number in the freed bits."""
    for row in range(len(keys)):
        keys[row] = keys[row] << row_bits | (first_row + row)


@kernel
def _unpack(keys: Ints, row_bits: int, order: Ints) -> None:
    """Undo `_pack`: move the row numbers into the (n,) `order`, and restore the (n,) keys."""
    for row in range(len(keys)):
        order[row] = keys[row] & ((1 << row_bits) - 1)
        keys[row] >>= row_bits
