"""Finds each point's nearest of many centres, exactly, while measuring its distance to few of them.

In few dimensions a kd-tree rules most centres out, and in many their codes do (see `codes`).
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cardume.numeric.arrays import Float32s, Floats, Ints, take_rows
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import LANES, at_most, equal, load, lowest_lane, splat
from cardume.numeric.sorting import distinct_by_hash
from cardume.spatial.codes import BATCH, Coder, Codes, Packs, estimate, lowest_of
from cardume.spatial.distance import Radius, is_nearer, squared_between, squares_to_own
from cardume.spatial.lanes import pop_lane
from cardume.spatial.nearest import nearest_by_screen
from cardume.spatial.neighbours import NearestIndex
from cardume.spatial.norms import EUCLIDEAN

_TREE_AXES, _TREE_CENTRES = 6, 2048  # at most, and at least
_CODE_AXES, _CODE_VALUES = 24, 16_384  # both at least; values are centres times axes
_SLAB_PACKS = 64  # whose codes stay in the cache while a block of rows passes by
_BLOCK_ROWS = 16 * BATCH
_CLOSE = 1 + 1e-9  # squares within this ratio are measured again, axis by axis
_MEASURED_SHARE = 1 / 16  # of the centres; a point that needs more is left to the float32 screen


def has_index(centres: Floats) -> bool:
    """Return whether so many centres are searched faster than by comparing a point with each."""
    count, axes = centres.shape
    if axes <= _TREE_AXES:
        return count >= _TREE_CENTRES
    return axes >= _CODE_AXES and count >= 2 * LANES and centres.size >= _CODE_VALUES


def nearest_centres(points: Floats, centres: Floats) -> tuple[Ints, Floats]:
    """Return each point's nearest centre and its squared distance to it, using the caller's cores.

    Of equally near centres the lexicographically smallest wins, and of identical ones the first.
    """
    return CentreIndex(centres).nearest(points)


class _Coded(NamedTuple):
    centres: Floats
    packs: Packs
    unit: float


class CentreIndex:
    """Centres that are searched many times."""

    def __init__(self, centres: Floats) -> None:
        self._centres = np.ascontiguousarray(centres)

    def __reduce__(self) -> tuple[Any, ...]:
        return CentreIndex, (self._centres,)  # the index is quicker to build than to send

    def nearest(self, points: Floats) -> tuple[Ints, Floats]:
        """Return what `nearest_centres` does."""
        centres = self._centres
        if not has_index(centres):
            return nearest_by_screen(points, centres)
        if centres.shape[1] <= _TREE_AXES:
            tree, firsts = self._tree
            labels = firsts[tree.nearest(points, 1)[:, 0]]
            return labels, squares_to_own(points, labels, centres)
        return self._by_codes(points)

    @cached_property
    def _tree(self) -> tuple[NearestIndex, Ints]:
        """Return the tree of the distinct centres, and the first centre at each."""
        firsts = np.unique(distinct_by_hash(self._centres)[1], return_index=True)[1]
        radius = Radius(EUCLIDEAN, math.inf, self._centres.shape[1], np.empty(0))
        return NearestIndex(self._centres[firsts], radius), firsts.astype(np.int32)

    @cached_property
    def _codes(self) -> tuple[Coder, _Coded]:
        centres = self._centres
        coder = Coder.around(centres[:: len(centres) // 128 + 1])
        return coder, _Coded(centres, Packs.of(coder.encode(centres)), coder.unit)

    def _by_codes(self, points: Floats) -> tuple[Ints, Floats]:
        coder, coded = self._codes
        labels, squares = np.zeros(len(points), np.int32), np.full(len(points), np.inf)

        def of_range(start: int, stop: int) -> None:
            for first in range(start, stop, _BLOCK_ROWS):
                rows = slice(first, min(first + _BLOCK_ROWS, stop))
                _nearest(
                    points[rows], coder.encode(points[rows]), coded, labels[rows], squares[rows]
                )

        over_ranges(len(points), of_range, _BLOCK_ROWS)
        if len(left := np.flatnonzero(labels < 0)):
            labels[left], squares[left] = nearest_by_screen(take_rows(points, left), self._centres)
        return labels, squares


@kernel
def _nearest(points: Floats, codes: Codes, coded: _Coded, labels: Ints, squares: Floats) -> None:
    """Lower the (n,) `squares` to those of the nearest centres, and write these into `labels`.

    A point whose estimates rule out too few centres gets the label -1.
    """
    estimates = np.empty((BATCH, _SLAB_PACKS * LANES), np.float32)
    rows = np.arange(len(points)).astype(np.int32)
    packs = len(coded.packs.words)
    for first in range(0, packs, _SLAB_PACKS):
        stop = min(first + _SLAB_PACKS, packs)
        for start in range(0, len(points), BATCH):
            batch = rows[start : start + BATCH]
            estimate(codes, batch, coded.packs, first, stop, estimates)
            for line, row in enumerate(batch):
                own = estimates[line, : (stop - first) * LANES]
                if labels[row] >= 0:
                    labels[row], squares[row] = _improve(
                        points[row],
                        codes.errors[row],
                        own,
                        first,
                        coded,
                        labels[row],
                        squares[row],
                    )


@helper
def _improve(
    point: Floats,
    error: float,
    estimates: Float32s,
    first: int,
    coded: _Coded,
    best: int,
    least: float,
) -> tuple[int, float]:
    """Return the nearest of the centre `best` and those of the packs from `first`, and its square."""
    lowest, guess = lowest_of(estimates), 0
    while not equal(load(estimates, guess), splat(lowest)):
        guess += LANES
    guess += first * LANES + lowest_lane(equal(load(estimates, guess), splat(lowest)))
    by_guess = math.sqrt(abs(lowest)) + error + coded.packs.errors[guess]
    if by_guess < math.sqrt(least) / coded.unit or least == math.inf:
        best, least = _nearer(point, coded.centres, guess, best, least)
    reach = splat(np.float32(math.sqrt(least) / coded.unit + error))
    allowed = 8 + _MEASURED_SHARE * len(estimates)
    for start in range(0, len(estimates), LANES):
        limit = reach + load(coded.packs.errors, first * LANES + start)
        lanes = at_most(load(estimates, start), limit * limit)
        while lanes:
            lane, lanes = pop_lane(lanes)
            centre = first * LANES + start + lane
            if centre != best:
                best, least = _nearer(point, coded.centres, centre, best, least)
                reach = splat(np.float32(math.sqrt(least) / coded.unit + error))
                allowed -= 1
        if allowed < 0:
            return -1, least
    return best, least


@helper
def _nearer(
    point: Floats, centres: Floats, other: int, best: int, least: float
) -> tuple[int, float]:
    """Return whichever of two centres is nearer, and its square. `least` is that of `best`."""
    square = squared_between(point, centres[other])
    if square > least * _CLOSE:
        return best, least
    if square * _CLOSE < least:
        return other, square
    to_other = to_best = 0.0
    for axis in range(len(point)):
        to_other += (centres[other, axis] - point[axis]) ** 2
        to_best += (centres[best, axis] - point[axis]) ** 2
    if is_nearer(to_best, centres[best], to_other, centres[other]):
        return best, least
    wins = other < best or is_nearer(to_other, centres[other], to_best, centres[best])
    return (other, square) if wins else (best, least)
