"""Rules out most pairs of points in many dimensions, a pack against a pack.

A *screen* holds the points' sketches (see `sketch`), packed as kd-tree leaves are. For two packs, a
product of those, or of the points' byte codes, gives the pairs that may be neighbours. It misses
none.
"""

import math
from typing import NamedTuple

import numpy as np

from cardume.numeric.arrays import Flags, Float32s, Floats, Ints
from cardume.numeric.jit import helper, kernel
from cardume.numeric.simd import LANES, add_four_products, at_most, load, splat
from cardume.spatial.codes import Coder, Codes, Packs, estimate_two
from cardume.spatial.distance import Radius, gap
from cardume.spatial.kdtree import build_tree
from cardume.spatial.norms import EUCLIDEAN
from cardume.spatial.sketch import Sketcher

_BOXED_AXES = 8
_UNBOUNDED = 1e35  # past every square of sketches, and yet finite in float32


class Screen(NamedTuple):
    """Points with their sketches, arranged in packs of nearby points."""

    points: Floats
    sketches: Float32s  # one for each point
    sketcher: Sketcher
    unit: float  # the score that 1 between sketches stands for
    rows: Ints  # the row of the point in each slot
    packs: Float32s  # (packs, width, LANES)
    halves: Float32s  # per slot, half the squared length less its rounding; infinite for padding
    low: Floats  # (packs, _BOXED_AXES) each pack's box
    high: Floats
    codes: Codes  # by slot; empty unless the sketcher screens by codes
    code_packs: Packs

    def only(self, chosen: Flags) -> "Screen":
        """Return a screen whose packs hold only the chosen points, of which there must be some."""
        return _arrange(self.points, self.sketches, self.sketcher, np.flatnonzero(chosen))


def build_screen(points: Floats, sketcher: Sketcher) -> Screen | None:
    """Return the screen of one or more points, or None if their sketches do not fit float32."""
    sketches = sketcher.sketch(points)
    if sketches is None:
        return None
    return _arrange(points, sketches, sketcher, np.arange(len(points)))


def _arrange(points: Floats, sketches: Float32s, sketcher: Sketcher, rows: Ints) -> Screen:
    """Return a screen of these rows, packed by a kd-tree over the leading axes of their sketches."""
    slack = sketcher.slack
    leading = sketches[rows, :_BOXED_AXES].astype(np.float64, order="C")
    tree = build_tree(leading, Radius(EUCLIDEAN, 1.0, leading.shape[1], np.empty(0)))
    rows = rows[tree.order]
    shape = (len(tree.leaves), sketches.shape[1], LANES)
    room = np.zeros(math.prod(shape) + 16, np.float32)  # with room to align the vectors
    packs = room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
    halves = np.full(shape[0] * LANES, np.inf, np.float32)
    _pack(sketches, rows, slack, packs, halves)
    lengths = np.sqrt(np.einsum("ij,ij->i", sketches, sketches)[rows])
    margin = slack * (1 + np.maximum.reduceat(lengths, np.arange(0, len(rows), LANES)))[:, None]
    low, high = tree.low[tree.right == 0] - margin, tree.high[tree.right == 0] + margin
    codes = Coder(sketcher.origin, sketcher.radius).encode(
        points[: None if sketcher.by_codes else 0]
    )
    code_packs = Packs.of(codes, rows if sketcher.by_codes else rows[:0])
    codes = codes.take(code_packs.rows)._replace(squares=code_packs.squares)
    unit = sketcher.radius**2
    return Screen(
        points, sketches, sketcher, unit, rows, packs, halves, low, high, codes, code_packs
    )


@kernel
def _pack(sketches: Float32s, rows: Ints, slack: float, packs: Float32s, halves: Float32s) -> None:
    """Copy these rows of the (n, width) sketches into `packs`, and fill `halves`, as in `Screen`."""
    for slot, row in enumerate(rows):
        square = 0.0
        for axis in range(sketches.shape[1]):
            packs[slot // LANES, axis, slot % LANES] = sketches[row, axis]
            square += np.float64(sketches[row, axis]) ** 2
        halves[slot] = (square - slack * (1 + square)) / 2


@helper
def box_gap(left: Screen, a: int, right: Screen, b: int) -> float:
    """Return the squared gap between the boxes of packs a and b, in the sketches' unit."""
    square = 0.0
    for axis in range(left.low.shape[1]):
        apart = gap(left.low[a, axis], left.high[a, axis], right.low[b, axis], right.high[b, axis])
        square += apart**2
    return square


@helper
def screen_packs(left: Screen, a: int, right: Screen, b: int, bounds: Floats, masks: Ints) -> None:
    """Fill `masks` with, for each lane of pack a, the lanes of pack b that may be within its bound.

    Both `masks` and `bounds` are (LANES,). The bounds are squared distances in the sketches' unit.
    """
    if len(left.codes.steps):
        _screen_codes(left, a, right, b, bounds, masks)
        return
    start = splat(np.float32(0)) - load(right.halves, b * LANES)
    for lane in range(0, LANES, 4):
        four = add_four_products((start, start, start, start), right.packs[b], left.packs[a], lane)
        for at, sums in enumerate(four):
            least = left.halves[a * LANES + lane + at] - bounds[lane + at] / 2
            masks[lane + at] = at_most(splat(np.float32(least)), sums)


@helper
def _screen_codes(left: Screen, a: int, right: Screen, b: int, bounds: Floats, masks: Ints) -> None:
    """Do the work of `screen_packs` on byte codes. A lane with a negative bound gets no candidates."""
    errors = load(right.code_packs.errors, b * LANES)
    for lane in range(0, LANES, 2):
        slot = a * LANES + lane
        masks[lane] = masks[lane + 1] = 0
        if max(bounds[lane], bounds[lane + 1]) >= 0:
            two = estimate_two(left.codes, slot, slot + 1, right.code_packs, b)
            for at, estimates in enumerate(two):
                reach = math.sqrt(bounds[lane + at]) + left.codes.errors[slot + at]
                limit = splat(np.float32(reach)) + errors
                masks[lane + at] = at_most(estimates, limit * limit)


@helper
def screen_within(
    left: Screen,
    a: int,
    lanes: int,
    right: Screen,
    b: int,
    bounds: Floats,
    room: Floats,
    masks: Ints,
) -> bool:
    """Screen these lanes of pack a against pack b. Return False if the whole pack is out of bounds.

    Otherwise fill `masks` with the lanes of b that may be within each lane's score in `bounds`.
    Both are (LANES,), as is the scratch array `room`.
    """
    widest = -1.0
    for lane in range(LANES):
        room[lane] = min(bounds[lane] / left.unit, _UNBOUNDED) if lanes >> lane & 1 else -1.0
        widest = max(widest, room[lane])
    if not lanes or box_gap(left, a, right, b) > widest:
        return False
    screen_packs(left, a, right, b, room, masks)
    return True
