"""Sums that have the same bits in any order.

Adding a suitable large constant to a float rounds it to a multiple of a *quantum*, and leaves the
multiple in the low bits. What is left over goes on to a finer quantum. The multiples are summed as
integers, one *limb* per quantum, and integer addition does not care about order.
"""

import math

import numpy as np

from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.jit import helper, kernel
from cardume.numeric.simd import LANES, add_steps, at_most, load, splat

_ROUNDER = 1.5 * 2.0**52
_FINEST = -1074  # the exponent of the smallest float64
_FEW_AXES = 6  # with fewer axes than this, vectors would be mostly empty


def quanta_for(largest: float, smallest: float, count: int) -> Floats:
    """Return the quanta, coarsest first, with which `count` values can be summed exactly.

    The magnitude of each value must be zero, or between `smallest` and `largest`.
    """
    bits = min(50, 62 - count.bit_length())
    top = math.frexp(largest)[1]
    if largest:
        least = min(smallest, largest) or 5e-324
        bottom = max(math.frexp(least)[1] - 53, _FINEST)
    else:
        bottom = top
    limbs = max(2, -(-(top - bottom) // bits))
    return np.array(
        [math.ldexp(1, max(top - bits * limb, _FINEST)) for limb in range(1, limbs + 1)]
    )


@helper
def _split(value: float, quantum: float) -> tuple[int, float]:
    """Round the value to a multiple of the quantum. Return how many quanta, and the exact remainder."""
    rounder = np.float64(quantum * _ROUNDER)
    rounded = np.float64(value + rounder)
    multiple = rounded.view(np.int64) - rounder.view(np.int64)
    return multiple, value - (rounded - rounder)  # type: ignore[return-value]


@helper
def add(limbs: Ints, quanta: Floats, value: float) -> None:
    """Add a value to the sum held in `limbs`, which has one integer for each of the quanta."""
    for limb in range(len(quanta)):
        multiple, value = _split(value, quanta[limb])
        limbs[limb] += multiple
        if limb and value == 0:
            return


def row_width(dimensions: int) -> int:
    """Return the width of the limbs that `add_row` fills. Columns past `dimensions` hold rubbish."""
    return dimensions if dimensions < _FEW_AXES else -(-dimensions // LANES) * LANES


@helper
def add_row(limbs: Ints, quanta: Floats, points: Floats, row: int, weight: float) -> None:
    """Add `weight * points[row]` to the sums held in `limbs`, of shape (len(quanta), row_width(d)).

    `points` is (n, d) and C-ordered. The first two limbs hold nearly every value, so the finer ones
    are visited only if something is left over.
    """
    dimensions, width = points.shape[1], limbs.shape[1]
    finer_needed = False
    if dimensions >= _FEW_AXES and row * dimensions + width <= points.size:
        coarse = splat(quanta[0] * _ROUNDER)
        fine = splat(quanta[1] * _ROUNDER)
        zero = splat(0.0)
        for axis in range(0, dimensions, LANES):  # the last vector runs on into the next row
            values = load(points, row * dimensions + axis) * splat(weight)
            high = values + coarse
            rest = values - (high - coarse)
            low = rest + fine
            rest = rest - (low - fine)
            add_steps(limbs, axis, high, coarse)
            add_steps(limbs, width + axis, low, fine)
            finer_needed |= at_most(rest, zero) & at_most(zero, rest) != (1 << LANES) - 1
    else:
        for axis in range(dimensions):
            coarse_part, left = _split(points[row, axis] * weight, quanta[0])
            fine_part, left = _split(left, quanta[1])
            limbs[0, axis] += coarse_part
            limbs[1, axis] += fine_part
            finer_needed |= left != 0
    for axis in range(dimensions if finer_needed else 0):
        left = _split(_split(points[row, axis] * weight, quanta[0])[1], quanta[1])[1]
        add(limbs[2:, axis], quanta[2:], left)


@kernel
def sum_by_group(values: Floats, group: Ints, groups: int, quanta: Floats) -> Ints:
    """Return the (groups, len(quanta)) limbs that sum the (n,) values by their (n,) group numbers."""
    limbs = np.zeros((groups, len(quanta)), np.int64)
    for row in range(len(values)):
        add(limbs[group[row]], quanta, values[row])
    return limbs


def sum_rows_by_group(
    points: Floats, weights: Floats, group: Ints, groups: int, quanta: Floats
) -> Ints:
    """Return the (groups, len(quanta), d) limbs that sum the weighted (n, d) points by group."""
    limbs = np.zeros((groups, len(quanta), row_width(points.shape[1])), np.int64)
    _add_rows(points, weights, group, quanta, limbs)
    return limbs[:, :, : points.shape[1]]


@kernel
def _add_rows(points: Floats, weights: Floats, group: Ints, quanta: Floats, limbs: Ints) -> None:
    """Add each of the (n, d) points, times its (n,) weight, to the limbs of its (n,) group."""
    for row in range(len(points)):
        add_row(limbs[group[row]], quanta, points, row, weights[row])


def to_floats(limbs: Ints, quanta: Floats, divisor: Ints | None = None) -> Floats:
    """Return the (n, …) sums that the (n, len(quanta), …) limbs hold.

    If the (n,) integers `divisor` are given, each sum is divided by its own. The division is done
    limb by limb, so that the mean of equal values is that value.
    """
    total = np.zeros(limbs.shape[:1] + limbs.shape[2:])
    for limb in reversed(range(len(quanta))):
        multiples = limbs[:, limb].T
        if divisor is not None:
            rest = np.fmod(multiples, divisor)
            multiples = (multiples - rest) // divisor + rest / divisor
        total += multiples.T * quanta[limb]
    return total
