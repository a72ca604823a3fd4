"""Finds each point's nearest centre, exactly, at the speed of a float32 matrix product.

A first pass in float32, the *screen*, scores every centre by |c|² - 2·x·c. Where the best two are
too close for its rounding to tell them apart, the point is measured again in float64. Of equally
near centres the lexicographically smallest wins, and of identical ones the first.
"""

import math
from typing import NamedTuple

import numpy as np

from cardume.numeric.arrays import Float32s, Floats, Ints
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import (
    LANES,
    Lanes,
    add_four_products,
    at_most,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    splat,
    store,
    where_less,
)
from cardume.spatial.distance import is_nearer, squared_between
from cardume.spatial.lanes import pop_lane, squares_to, to_packs

_GROUP = 4  # centres scored at once: their sums fill the vector registers
_UNDERFLOW = 1e-30


class Centres(NamedTuple):
    """Centres, prepared for `find_nearest`."""

    points: Floats  # (k, d)
    packs: Floats  # the same points, as in `lanes`
    origin: Floats  # the screen sees (x - origin) * scale
    scale: float
    factors: Float32s  # (groups, d, _GROUP): -2·c
    offsets: Float32s  # |c|², less its share of the rounding error; infinite for padding
    slack: float  # a score is off by less than slack · (|x|² + |c|²)


@kernel
def index_centres(centres: Floats) -> Centres:
    """Prepare the (k, d) centres for the screen, shifted and scaled into [-1, 1] to suit float32."""
    count, dimensions = centres.shape
    origin = centres[_most_central(centres)]
    radius = 1e-290
    for centre in range(count):
        for axis in range(dimensions):
            radius = max(radius, abs(centres[centre, axis] - origin[axis]))
    scale = 1 / radius if radius > 1e-290 else 1.0
    slack = (dimensions + 8) * 2.0**-23
    groups = -(-count // _GROUP)
    factors = np.zeros((groups, dimensions, _GROUP), np.float32)
    offsets = np.empty(groups * _GROUP, np.float32)
    for centre in range(len(offsets)):
        norm = 0.0 if centre < count else np.inf
        for axis in range(dimensions if centre < count else 0):
            value = (centres[centre, axis] - origin[axis]) * scale
            factors[centre // _GROUP, axis, centre % _GROUP] = -2 * value
            norm += value * value
        offsets[centre] = norm * (1 - slack)
    return Centres(centres, to_packs(centres), origin, scale, factors, offsets, slack)


@kernel
def _most_central(centres: Floats) -> int:
    """Return which of the (k, d) centres is nearest to their mean.

    It makes a better origin than the mean itself, which would follow an outlier away.
    """
    mean = np.zeros(centres.shape[1])
    for centre in centres:
        for axis in range(len(mean)):
            mean[axis] += centre[axis] / len(centres)
    best, least = 0, np.inf
    for at in range(len(centres)):
        square = squared_between(centres[at], mean)
        if square < least:
            best, least = at, square
    return best


def nearest_by_screen(points: Floats, centres: Floats) -> tuple[Ints, Floats]:
    """Return each point's nearest centre and its squared distance to it, using the caller's cores."""
    index = index_centres(np.ascontiguousarray(centres))
    labels = np.empty(len(points), np.int32)
    squares = np.empty(len(points))

    def of_range(start: int, stop: int) -> None:
        find_nearest(
            index, points[start:stop], labels[start:stop], squares[start:stop], squares[:0]
        )

    over_ranges(len(points), of_range, grain_for(centres))
    return labels, squares


def grain_for(centres: Floats) -> int:
    """Return how many rows are worth a thread, which is about a millisecond's work."""
    return max(256, 50_000_000 // (centres.size + 500))


@kernel
def find_nearest(
    centres: Centres, points: Floats, labels: Ints, squares: Floats, leads: Floats
) -> None:
    """Fill the (n,) `labels` and `squares` with each point's nearest centre and squared distance.

    `points` is (n, d). Unless `leads` is empty, it gets roughly how much greater each point's
    squared distance to its second nearest centre is.
    """
    dimensions = points.shape[1]
    room = np.zeros((dimensions + 1) * LANES, np.float32)
    skip = -room.ctypes.data % 64 // 4  # a vector that straddles two cache lines loads slowly
    pack = room[np.intp(skip) :][: dimensions * LANES]
    scores = np.empty((4, LANES), np.float32)
    scratch = np.empty(LANES)
    _find_in_packs(centres, points, labels, squares, leads, pack, scores, scratch)


@helper
def _find_in_packs(
    centres: Centres,
    points: Floats,
    labels: Ints,
    squares: Floats,
    leads: Floats,
    pack: Float32s,
    scores: Float32s,
    scratch: Floats,
) -> None:
    """Do the work of `find_nearest`, LANES points at a time.

    `pack` (d * LANES,), `scores` (4, LANES) and `scratch` (LANES,) are scratch space.
    """
    for start in range(0, len(points), LANES):
        rows = points[start : start + LANES]
        _fill_pack(centres, rows, pack)
        _screen(centres, pack, scores, rows)
        for lane in range(len(rows)):
            row = np.uintp(start + lane)
            label = np.uintp(scores[0, lane])
            lead = scores[2, lane] - scores[1, lane]
            error = centres.slack * (centres.offsets[label] + scores[3, lane]) + _UNDERFLOW
            if not lead > 2.1 * error:
                label = np.uintp(_measure_all(centres, rows[lane], scratch))
            labels[row] = label
            squares[row] = squared_between(rows[lane], centres.points[label])
            if len(leads):
                leads[row] = lead / centres.scale / centres.scale


@helper
def _fill_pack(centres: Centres, rows: Floats, pack: Float32s) -> None:
    """Write up to LANES rows into the flat (d * LANES,) pack, shifted and scaled as the centres are."""
    for axis in range(rows.shape[1]):
        origin = centres.origin[axis]
        for lane in range(len(rows)):
            pack[np.uintp(axis * LANES + lane)] = (rows[lane, axis] - origin) * centres.scale


@helper
def _screen(centres: Centres, pack: Float32s, scores: Float32s, rows: Floats) -> None:
    """Fill the (4, LANES) `scores` with each lane's best centre, its score, the next score, and |x|².

    Meanwhile the points that follow `rows` are prefetched, a few cache lines for each group of
    centres.
    """
    factors, offsets = centres.factors, centres.offsets
    norm = splat(np.float32(0))
    infinite = splat(np.float32(math.inf))
    leaders = norm, infinite, infinite
    lines = -(-rows.size // (8 * len(factors)))
    for group in range(len(factors)):
        for line in range(group * lines, (group + 1) * lines):
            prefetch(rows, rows.size + 8 * line)
        first = group * _GROUP
        a, b = splat(offsets[first]), splat(offsets[first + 1])
        c, d = splat(offsets[first + 2]), splat(offsets[first + 3])
        a, b, c, d = add_four_products((a, b, c, d), pack, factors[group], 0)
        leaders = _rank(_rank(leaders, a, first), b, first + 1)
        leaders = _rank(_rank(leaders, c, first + 2), d, first + 3)
    for axis in range(rows.shape[1]):
        values = load(pack, axis * LANES)
        norm = multiply_add(values, values, norm)
    store(scores, 0, leaders[0])
    store(scores, LANES, leaders[1])
    store(scores, 2 * LANES, leaders[2])
    store(scores, 3 * LANES, norm)


@helper
def _rank(
    leaders: tuple[Lanes, Lanes, Lanes], score: Lanes, centre: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Return each lane's (best centre, best score, second score), updated with one more centre."""
    winner, best, second = leaders
    winner = where_less(score, best, splat(np.float32(centre)), winner)
    return winner, minimum(score, best), minimum(maximum(score, best), second)


@helper
def _measure_all(centres: Centres, point: Floats, squares: Floats) -> int:
    """Return the centre nearest to the (d,) point in float64. `squares` is (LANES,) scratch space."""
    best, least = 0, math.inf
    for pack in range(len(centres.packs)):
        measured = squares_to(centres.packs, pack, point)
        store(squares, 0, measured)
        lanes = at_most(measured, splat(least))
        while lanes:
            lane, lanes = pop_lane(lanes)
            centre = pack * LANES + lane
            if is_nearer(squares[lane], centres.points[centre], least, centres.points[best]):
                best, least = centre, squares[lane]
    return best
