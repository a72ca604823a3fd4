"""Finds neighbours in many dimensions, by blocked matrix products with an exact recheck.

For two packs of points, a *screen* (see `screens`) gives the pairs that may be neighbours. Those that
could change the answer are then measured in float64.
"""

import math
from typing import NamedTuple

import numpy as np

from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import cores, in_parallel
from cardume.numeric.simd import LANES, load, multiply_add, splat, total
from cardume.numeric.unionfind import find, union
from cardume.spatial.best import Best, insert, reset
from cardume.spatial.counted_points import CountedPoints, units_of
from cardume.spatial.distance import Radius, score_between
from cardume.spatial.lanes import pop_lane
from cardume.spatial.screens import Screen, box_gap, screen_packs, screen_within

_ALL_LANES = (1 << LANES) - 1
_ROUNDING_MARGIN = 1e-9  # relative; far more than the order of its terms can change a sum


@helper
def _rough_score(a: Floats, b: Floats, axes: int, bound: float) -> float:
    """Return the squared distance over the leading `axes` of two contiguous (d,) points.

    Its last bits may differ from the exact score. A partial sum is returned early if it is already
    past the bound.
    """
    sums = splat(0.0)
    whole = axes - axes % LANES
    for start in range(0, whole, LANES):
        apart = load(a, start) - load(b, start)
        sums = multiply_add(apart, apart, sums)
        if start % (8 * LANES) == 7 * LANES and total(sums) > bound:
            break
    score = total(sums)
    for axis in range(whole, axes):
        score += (a[axis] - b[axis]) ** 2
    return score


@helper
def _are_neighbours(a: Floats, b: Floats, radius: Radius) -> bool:
    """Return exactly whether two (d,) points are neighbours, by the rough score where that is clear."""
    bound = radius.limit * (1 + _ROUNDING_MARGIN)
    rough = _rough_score(a, b, radius.axes, bound)
    if rough > bound:
        return False
    is_clear = rough < radius.limit * (1 - _ROUNDING_MARGIN) and not len(radius.tolerances)
    return is_clear or score_between(a, b, radius) <= radius.limit


class _Count(NamedTuple):
    """One thread's running totals of the neighbours' weight, for the points of one screen."""

    units: Ints  # by row
    totals: Ints  # by slot
    done: Ints  # per pack, the lanes that have the minimum weight, or are padding

    @classmethod
    def of(cls, screen: Screen, units: Ints) -> "_Count":
        """Return zero totals, with the last pack's unused lanes marked as done."""
        done = np.zeros(len(screen.packs), np.int64)
        filled = (len(screen.rows) - 1) % LANES + 1
        done[-1] = _ALL_LANES & (_ALL_LANES << filled)
        return cls(units, np.zeros(len(screen.halves), np.int64), done)


def weigh_rows(
    screens: list[Screen], counted: list[CountedPoints], radius: Radius, min_weight: int
) -> list[Ints]:
    """Return, for each screen, the total weight of each point's neighbours, capped at `min_weight`.

    With two screens, a point's neighbours are sought in the other. With one, they are sought in its
    own.
    """
    threads = cores()

    def of_share(first: int) -> list[_Count]:
        counts = [
            _Count.of(screen, own.units) for screen, own in zip(screens, counted, strict=True)
        ]
        is_alone = len(screens) == 1
        left, right = screens[0], screens[-1]
        _weigh(left, right, is_alone, first, threads, radius, min_weight, counts[0], counts[-1])
        return counts

    weights = []
    for screen, *counts in zip(screens, *in_parallel(of_share, range(threads)), strict=True):
        totals = np.zeros(len(screen.rows), np.int64)
        for count in counts:
            summed = totals[screen.rows] + count.totals[: len(totals)]
            totals[screen.rows] = np.minimum(summed, min_weight)
        weights.append(totals)
    return weights


@kernel
def _weigh(
    left: Screen,
    right: Screen,
    same: bool,
    first: int,
    step: int,
    radius: Radius,
    min_weight: int,
    lefts: _Count,
    rights: _Count,
) -> None:
    """Add the neighbours of every `step`th left pack, from `first` on, to `lefts` and `rights`.

    Each pair is tried once, and counts for both its points. If the screens are the `same`, near
    packs come first. Two packs are skipped once all their points have the minimum weight.
    """
    masks = np.empty(LANES, np.int64)
    bounds = np.ones(LANES)  # the radius is the sketches' unit
    for a in range(first, len(left.packs), step):
        for b in range(a if same else len(right.packs) - 1, -1, -1):
            if lefts.done[a] & rights.done[b] != _ALL_LANES and box_gap(left, a, right, b) <= 1:
                screen_packs(left, a, right, b, bounds, masks)
                _weigh_packs(
                    left, a, right, b, same and a == b, masks, radius, min_weight, lefts, rights
                )


@helper
def _weigh_packs(
    left: Screen,
    a: int,
    right: Screen,
    b: int,
    same: bool,
    masks: Ints,
    radius: Radius,
    min_weight: int,
    lefts: _Count,
    rights: _Count,
) -> None:
    """Recheck the pairs in the (LANES,) `masks` of packs a and b, and credit both points of each.

    If the packs are the `same`, each pair is taken once, and a point counts itself once.
    """
    for lane in range(LANES):
        others = masks[lane] & ((2 << lane) - 1 if same else _ALL_LANES)
        while others:
            other, others = pop_lane(others)
            if lefts.done[a] >> lane & rights.done[b] >> other & 1:
                continue
            row, other_row = left.rows[a * LANES + lane], right.rows[b * LANES + other]
            if _are_neighbours(left.points[row], right.points[other_row], radius):
                _credit(lefts, a, lane, units_of(rights.units, other_row), min_weight)
                if not same or other != lane:
                    _credit(rights, b, other, units_of(lefts.units, row), min_weight)


@helper
def _credit(count: _Count, pack: int, lane: int, units: int, min_weight: int) -> None:
    """Add weight to a slot's total, up to `min_weight`, and mark its lane as done at that weight."""
    slot = pack * LANES + lane
    count.totals[slot] = min(count.totals[slot] + units, min_weight)
    count.done[pack] |= (count.totals[slot] == min_weight) << lane


def join_rows(screen: Screen, radius: Radius) -> Ints:
    """Return the (n,) `parent` array of disjoint sets in which all neighbouring rows are joined."""
    parent = np.arange(len(screen.points), dtype=np.int32)
    threads = cores()
    whole = np.zeros(len(screen.packs), np.bool_)
    in_parallel(lambda first: _join(screen, first, threads, radius, parent, whole), range(threads))
    return parent


@kernel
def _join(
    screen: Screen, first: int, step: int, radius: Radius, parent: Ints, whole: Flags
) -> None:
    """Join neighbours in the (n,) `parent`, for every `step`th pack from `first` and the packs up to it.

    The (packs,) `whole` marks the packs known to lie in one set. Two such packs of the same set
    need no product.
    """
    masks = np.empty(LANES, np.int64)
    bounds = np.ones(LANES)  # the radius is the sketches' unit
    rows = screen.rows
    for a in range(first, len(screen.packs), step):
        for b in range(a, -1, -1):
            if (
                whole[a]
                and whole[b]
                and find(parent, rows[a * LANES]) == find(parent, rows[b * LANES])
            ):
                continue
            if box_gap(screen, a, screen, b) <= 1:
                screen_packs(screen, a, screen, b, bounds, masks)
                _join_packs(screen, a, b, masks, radius, parent)
                whole[a] = whole[a] or _is_one_set(parent, rows[a * LANES : (a + 1) * LANES])
                whole[b] = whole[b] or _is_one_set(parent, rows[b * LANES : (b + 1) * LANES])


@helper
def _join_packs(screen: Screen, a: int, b: int, masks: Ints, radius: Radius, parent: Ints) -> None:
    """Recheck the pairs in the (LANES,) `masks` of packs a and b, and join neighbours in `parent`."""
    for lane in range(LANES):
        others = masks[lane]
        while others:
            other, others = pop_lane(others)
            row, other_row = screen.rows[a * LANES + lane], screen.rows[b * LANES + other]
            if find(parent, row) != find(parent, other_row) and _are_neighbours(
                screen.points[row], screen.points[other_row], radius
            ):
                union(parent, row, other_row)


@helper
def _is_one_set(parent: Ints, rows: Ints) -> bool:
    """Return whether all these rows are in one set of the (n,) `parent`."""
    root = find(parent, rows[0])
    at = 1
    while at < len(rows) and find(parent, rows[at]) == root:
        at += 1
    return at == len(rows)


def nearest_rows(asking: Screen, offered: Screen, radius: Radius, count: int) -> Ints:
    """Return the (queries, count) rows of the nearest neighbours, nearest first, padded with -1."""
    found = np.full((len(asking.points), count), -1, np.int32)
    threads = cores()
    unit_packs = offered.points[:, :, None]  # packs of one lane each

    def of_share(first: int) -> None:
        _nearest(asking, offered, unit_packs, first, threads, radius, Best.empty(count), found)

    in_parallel(of_share, range(threads))
    return found


@kernel
def _nearest(
    left: Screen,
    right: Screen,
    unit_packs: Floats,
    first: int,
    step: int,
    radius: Radius,
    best: Best,
    found: Ints,
) -> None:
    """Fill the rows of the (queries, k) `found` for every `step`th left pack, from `first` on.

    `unit_packs` views the right points as (n, d, 1) packs, so the slots in `best` are rows.
    """
    masks = np.empty(LANES, np.int64)
    room = np.empty(LANES)
    packs = len(right.packs)
    for a in range(first, len(left.packs), step):
        reset(best, radius)
        rows = left.rows[a * LANES : (a + 1) * LANES]
        for turn in range(packs):
            b = outwards(a * packs // len(left.packs), turn, packs)
            if screen_within(left, a, (1 << len(rows)) - 1, right, b, best.bounds, room, masks):
                _improve(left, rows, right, b, unit_packs, masks, radius, best)
        for lane, row in enumerate(rows):
            for rank in range(found.shape[1]):
                found[row, rank] = best.slots[lane, rank]


@helper
def outwards(start: int, turn: int, packs: int) -> int:
    """Return the pack to visit on this turn: `start`, then those on alternate sides, wrapping round.

    Neighbours tend to lie in nearby packs, so this order tightens the bounds early.
    """
    return (start + (turn + 1) // 2 * (turn % 2 * 2 - 1)) % packs


@helper
def score_within(a: Floats, b: Floats, radius: Radius, bound: float) -> float:
    """Return the exact score between two (d,) points, or infinity if it is surely past the bound."""
    widened = bound * (1 + _ROUNDING_MARGIN)
    is_near = _rough_score(a, b, radius.axes, widened) <= widened
    return score_between(a, b, radius) if is_near else math.inf


@helper
def _improve(
    left: Screen,
    rows: Ints,
    right: Screen,
    b: int,
    unit_packs: Floats,
    masks: Ints,
    radius: Radius,
    best: Best,
) -> None:
    """Measure the candidates in pack b that the (LANES,) `masks` give, and insert them into `best`.

    `rows` has the row of the left point in each lane.
    """
    for lane, row in enumerate(rows):
        others = masks[lane]
        while others:
            other, others = pop_lane(others)
            other_row = right.rows[b * LANES + other]
            score = score_within(
                left.points[row], right.points[other_row], radius, best.bounds[lane]
            )
            if score <= best.bounds[lane]:
                insert(best, lane, unit_packs, other_row, score, radius)
