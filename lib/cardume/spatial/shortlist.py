"""A quick filter that keeps, of many points in few dimensions, those that may lie in a few balls.

Each ball marks the cells that it touches, in a grid whose cell width is a power of two no less than
its radius. The marks of all grids share one hash table, where a collision only lets an extra point
through.
"""

import itertools

import numpy as np

from cardume.numeric.arrays import Flags, Floats
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import over_ranges
from cardume.spatial.counted_points import CountedPoints

MAX_AXES = 3
_TABLE_BITS = 20
_MAX_GRIDS = 12


def sifted(counted: CountedPoints, centres: Floats, radii: Floats) -> CountedPoints:
    """Return a subset of the points that includes all those inside the balls.

    `centres` has only the leading axes of the points. If there are more than MAX_AXES of those, no
    balls, or an infinite radius, every point is returned.
    """
    passed = shortlisted(counted.points, centres, radii)
    return counted if passed.all() else counted.take(passed)


def shortlisted(points: Floats, centres: Floats, radii: Floats) -> Flags:
    """Flag the points that `sifted` returns."""
    if centres.shape[1] > MAX_AXES or not len(radii) or not radii.max() < np.inf:
        return np.ones(len(points), np.bool_)
    radii = radii * (1 + 1e-9)
    powers = np.frexp(np.maximum(radii, 1e-290))[1]
    scales = np.ldexp(1.0, -np.maximum(powers, powers.max() - _MAX_GRIDS + 1))
    marks = np.zeros(1 << _TABLE_BITS, np.bool_)
    for corner in itertools.product((-1, 0, 1), repeat=centres.shape[1]):
        _mark(centres + np.outer(radii, corner), scales, marks)
    passed = np.empty(len(points), np.bool_)
    grids = np.unique(scales)
    over_ranges(
        len(points), lambda a, b: _sift(points[a:b], centres.shape[1], grids, marks, passed[a:b])
    )
    return passed


@helper
def _bucket(points: Floats, row: int, axes: int, scale: float) -> np.uint64:
    """Return the hash table's entry for a row's cell, in the grid with `scale` cells per unit."""
    state = np.float64(scale).view(np.uint64)
    for axis in range(axes):
        state ^= np.float64(np.floor(points[row, axis] * scale) + 0.0).view(np.uint64)
        state = (state ^ state >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return state >> np.uint64(64 - _TABLE_BITS)


@kernel
def _mark(points: Floats, scales: Floats, marks: Flags) -> None:
    """Set `marks` for the cell of each of the (m, axes) points, in the grid of its own (m,) scale."""
    for row in range(len(points)):
        marks[_bucket(points, row, points.shape[1], scales[row])] = True


@kernel
def _sift(points: Floats, axes: int, scales: Floats, marks: Flags, passed: Flags) -> None:
    """Fill the (n,) `passed` with whether each of the (n, d) points is in a marked cell of any grid."""
    for row in range(len(points)):
        found = False
        for grid in range(len(scales)):
            found |= marks[_bucket(points, row, axes, scales[grid])]
        passed[row] = found
