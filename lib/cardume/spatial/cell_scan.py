"""Finds near pairs among points of many dimensions, of all pairs or of those that probes select.

Two points are *compared* if either has the other's home among its probes (see `cells`). Their codes
rule out most such pairs. Every pair that may be within the radius is measured in float64.

A list of nearest goes by *scores*. A pair's score is its squared distance; or among probed pairs, its
estimate, if that is so much larger than its error that it can change a rank by little. The pairs that
end up in a list are then measured too. No result depends on the order of the work.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from cardume.numeric.arrays import Flags, Float32s, Floats, Ints, group_rows
from cardume.numeric.jit import helper, kernel, lean_kernel
from cardume.numeric.parallel import cores, in_parallel, over_ranges
from cardume.numeric.simd import LANES, at_most, load, maximum, prefetch, splat, total
from cardume.numeric.sorting import spans
from cardume.numeric.unionfind import compare_and_swap
from cardume.spatial.codes import BATCH, Codes, Packs, estimate
from cardume.spatial.distance import Radius, score_between
from cardume.spatial.lanes import pop_lane
from cardume.spatial.neighbour_lists import Lists, Pairs

U = TypeVar("U")

NO_PAIRS = -1.0  # as a radius's limit
_JOB_PACKS = 16  # whose codes and points stay in the cache while the asking rows pass by
_JOB_ROWS = 4096
_PAIRS_AT_ONCE = 2**23  # that a thread compares before it hands over the close ones
# Ranges of probes start here; near cells come first, to tighten the bounds.
_PHASES = (0, 1, 4, 16, 40)
_ROUNDING_MARGIN = 1e-9  # relative; far more than the order of its terms can change a sum
_TRUSTED = 16  # times its error, from which an estimate is typically off by 0.3% or less
_ROUNDED_UP = 1 + 1e-6  # more than float32 can take from a reach
_AHEAD = 4  # candidates, whose lists are fetched early


class Coded(NamedTuple):
    """Distinct points with their codes."""

    points: Floats  # (n, d) the measured axes, and then any with a tolerance
    codes: Codes
    ids: Ints  # (n,) by which the results name them; of equally near points the lower id wins
    unit: float  # of the codes


class _Search(NamedTuple):
    """What the threads of a scan share."""

    asking: Coded
    offered: Coded
    packs: Packs  # of the offered points
    probes: Ints  # (n, depth) if both sides are the same points, and otherwise empty
    homes: Ints
    radius: Radius
    lists: Lists  # of the asking points
    reaches: Float32s  # for each of those, how far its list reaches, in the codes' unit
    close_reach: np.float32  # likewise the radius; negative for none
    trusted: np.float32  # how many times its error an estimate must be, to serve as a score
    locks: Ints


class Scan(Generic[U]):
    """Finds `count` nearest for each asking point, and the pairs within the radius.

    The pairs may be too many to hold, so `consume` gets them in pieces, on several threads. Then
    `consumed` has what it returned.
    """

    def __init__(
        self, asking: Coded, count: int, radius: Radius, consume: Callable[[Pairs], U]
    ) -> None:
        self.asking = asking
        self._radius = radius
        self._consume = consume
        self.lists = Lists.empty(len(asking.ids), count)
        self.consumed: list[U] = []

    def compare_all(self, offered: Coded) -> None:
        """Compare each asking point with every offered one that has another id."""
        search = self._search(offered, Packs.of(offered.codes), np.empty((0, 0), np.int32))
        askers = np.arange(len(self.asking.ids), dtype=np.int32)
        jobs = _jobs(np.array([0, len(search.packs.words)]), np.array([0, len(askers)]))
        self._run(search, askers, jobs, (0, 0))
        _finish_lists(search, askers)

    def compare_probed(self, probes: Ints, is_whole: Flags, trusts: bool) -> None:
        """Compare the points with each other, in the cells of which they include all members.

        Over sets of cells that cover all, each compared pair is found once, in either order. `trusts`
        lets estimates serve as scores.
        """
        homes = probes[:, 0]
        order, starts = group_rows(np.ascontiguousarray(homes), len(is_whole))
        sizes = np.diff(starts) * is_whole
        first_packs = np.append(0, np.cumsum(-(-sizes // LANES)))
        rows = np.full(first_packs[-1] * LANES, -1)
        rows[spans(first_packs[:-1] * LANES, sizes)] = order[spans(starts[:-1], sizes)]
        search = self._search(self.asking, Packs.of(self.asking.codes, rows), probes, trusts)
        depth = probes.shape[1]
        phases = list(pairwise([*(start for start in _PHASES if start < depth), depth]))
        by_phase = in_parallel(lambda phase: _askers_by_cell(probes, *phase, is_whole), phases)
        for phase in phases:
            askers, first_askers = by_phase.pop(0)
            self._run(search, askers, _jobs(first_packs, first_askers), phase)
        order = order.astype(np.int32)  # the members of a cell share many neighbours
        over_ranges(len(order), lambda a, b: _finish_lists(search, order[a:b]), 1024)

    def _search(self, offered: Coded, packs: Packs, probes: Ints, trusts: bool = False) -> _Search:
        asking, radius, lists = self.asking, self._radius, self.lists
        reaches = np.full(len(asking.ids), np.inf if lists.ids.shape[1] else 0, np.float32)
        close_reach = np.float32(
            -1e18 if radius.limit < 0 else min(radius.length / asking.unit, 1e18)
        )
        trusted = np.float32(_TRUSTED if trusts and not len(radius.tolerances) else np.inf)
        locks = np.zeros(len(asking.ids), np.int32)
        homes = probes[:, :1].flatten()
        return _Search(
            asking,
            offered,
            packs,
            probes,
            homes,
            radius,
            lists,
            reaches,
            close_reach,
            trusted,
            locks,
        )

    def _run(self, search: _Search, askers: Ints, jobs: Ints, phase: tuple[int, int]) -> None:
        """Do the jobs in batches, each of which has room for all its pairs to be close."""
        pairs = (jobs[:, 1] - jobs[:, 0]) * (jobs[:, 3] - jobs[:, 2]) * LANES
        batch_of = np.cumsum(pairs) // min(_PAIRS_AT_ONCE, pairs.sum() // (4 * cores()) + 1)

        def of_batch(batch: Ints) -> list[U]:
            room = int(pairs[batch].sum()) if search.radius.limit >= 0 else 0
            close = Pairs(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
            count = _scan(search, askers, jobs[batch], *phase, close)
            return [self._consume(close.take(np.arange(count)))] if count else []

        batches = np.split(np.arange(len(jobs)), np.flatnonzero(np.diff(batch_of)) + 1)
        self.consumed += [each for found in in_parallel(of_batch, batches) for each in found]


def trusted_scores(a: Codes, b: Codes, squares: Floats, unit: float) -> Floats:
    """Return the scores that a trusting scan gives to pairs with these codes and squared distances."""
    estimates = a.estimates_to(b)
    return np.where(
        estimates > (_TRUSTED * (a.errors + b.errors)) ** 2, estimates * unit**2, squares
    )


def _jobs(first_packs: Ints, first_askers: Ints) -> Ints:
    """Cut the work of each cell into jobs, each a row of a range of packs and a range of askers."""
    across = -(-np.diff(first_packs) // _JOB_PACKS)
    counts = across * -(-np.diff(first_askers) // _JOB_ROWS)
    cell = np.repeat(np.arange(len(counts)), counts)
    down, along = np.divmod(spans(0 * counts, counts), across[cell])
    pack, asker = first_packs[cell] + along * _JOB_PACKS, first_askers[cell] + down * _JOB_ROWS
    stop_pack = np.minimum(pack + _JOB_PACKS, first_packs[cell + 1])
    stop_asker = np.minimum(asker + _JOB_ROWS, first_askers[cell + 1])
    return np.column_stack([pack, stop_pack, asker, stop_asker])


@kernel
def _askers_by_cell(probes: Ints, start: int, stop: int, is_wanted: Flags) -> tuple[Ints, Ints]:
    """Return the rows that have each wanted cell in `probes[:, start:stop]`, and where each starts."""
    starts = np.zeros(len(is_wanted) + 2, np.int64)
    for row in range(len(probes)):
        for cell in probes[row, start:stop]:
            starts[cell + 2] += is_wanted[cell]
    for cell in range(2, len(starts)):
        starts[cell] += starts[cell - 1]
    askers = np.empty(starts[-1], np.int32)
    for row in range(len(probes)):
        for cell in probes[row, start:stop]:
            if is_wanted[cell]:
                askers[starts[cell + 1]] = row
                starts[cell + 1] += 1
    return askers, starts[:-1]


@kernel
def _scan(search: _Search, askers: Ints, jobs: Ints, start: int, stop: int, close: Pairs) -> int:
    """Do some jobs of the phase of the probes [start, stop). Return how many pairs are in `close`."""
    estimates = np.empty((BATCH, _JOB_PACKS * LANES), np.float32)
    limits = np.zeros(_JOB_PACKS * LANES, np.float32)
    candidates = np.empty(estimates.size, np.int32)
    packs, found = search.packs, 0
    for job in jobs:
        slots = packs.rows[job[0] * LANES : job[1] * LANES]
        errors = packs.errors[job[0] * LANES : job[1] * LANES]
        for first in range(job[2], job[3], BATCH):
            rows = askers[first : min(first + BATCH, job[3])]
            for row in rows:
                prefetch(search.reaches, row)
            with_next = askers[first : min(first + 2 * BATCH, job[3])]
            estimate(search.asking.codes, with_next, packs, job[0], job[1], estimates)
            count = _screen(search, rows, slots, errors, estimates, limits, candidates)
            count = _drop_repeats(search, rows, slots, start, stop, candidates[:count])
            found = _measure(search, rows, slots, estimates, candidates[:count], close, found)
    return found


@helper
def _screen(
    search: _Search,
    rows: Ints,
    slots: Ints,
    errors: Float32s,
    estimates: Float32s,
    limits: Float32s,
    candidates: Ints,
) -> int:
    """List the flat positions in `estimates` of the pairs that may matter, and return their count.

    The estimates are from the rows to the offered rows in `slots`, whose codes have `errors`. `limits`
    is scratch space.
    """
    of_rows = of_slots = np.float32(0)  # the greatest errors
    for row in rows:
        of_rows = max(of_rows, search.asking.codes.errors[row])
    for at in range(len(slots)):
        of_slots = max(of_slots, errors[at])
        if len(search.probes):
            limits[at] = _limit(search, search.reaches[max(slots[at], 0)], errors[at] + of_rows)
    count = 0
    for line, row in enumerate(rows):
        own = splat(_limit(search, search.reaches[row], search.asking.codes.errors[row] + of_slots))
        for at in range(0, len(slots), LANES):
            position = line * estimates.shape[1] + at
            lanes = at_most(load(estimates, position), maximum(own, load(limits, at)))
            while lanes:
                lane, lanes = pop_lane(lanes)
                candidates[count] = position + lane
                count += 1
    return count


@helper
def _limit(search: _Search, reach: np.float32, error: np.float32) -> np.float32:
    """Return the greatest squared estimate that matters to a list with this reach, or to the radius."""
    limit = max(reach, min(reach + error, search.trusted * error), search.close_reach + error)
    return limit * limit


@helper
def _drop_repeats(
    search: _Search, rows: Ints, slots: Ints, start: int, stop: int, candidates: Ints
) -> int:
    """Keep the candidates that are not found from the other side instead. Return their count.

    A pair belongs to the side that probes for it in the earlier phase, and else to the lower id.
    """
    count = 0
    for position in candidates:
        row, other = rows[position // (_JOB_PACKS * LANES)], slots[position % (_JOB_PACKS * LANES)]
        own_id, other_id = search.asking.ids[row], search.offered.ids[other]
        is_repeat = own_id == other_id
        if len(search.probes):
            home, probes = search.homes[row], search.probes[other]
            for rank in range(start if own_id < other_id else stop):
                is_repeat |= probes[np.uintp(rank)] == home
        candidates[count] = position
        count += not is_repeat
    return count


@helper
def _measure(
    search: _Search,
    rows: Ints,
    slots: Ints,
    estimates: Float32s,
    candidates: Ints,
    close: Pairs,
    found: int,
) -> int:
    """Score the candidates, for the lists and for `close`, which has `found` pairs. Return that."""
    asking, offered, radius = search.asking, search.offered, search.radius
    is_mutual, width = len(search.probes) > 0, _JOB_PACKS * LANES
    for at, position in enumerate(candidates):
        upcoming = rows[candidates[min(at + _AHEAD, len(candidates) - 1)] // width]
        _prefetch_list(search.lists, upcoming)
        row, other = rows[position // width], slots[position % width]
        estimated = estimates[position // width, position % width]
        error = asking.codes.errors[row] + offered.codes.errors[other]
        # The pairs before this one may have tightened its bounds.
        reach = max(search.reaches[row], search.reaches[other if is_mutual else row])
        is_trusted = estimated > (search.trusted * error) ** 2
        may_be_close = estimated <= (search.close_reach + error) ** 2 and radius.limit >= 0
        score = asking.unit * asking.unit * estimated
        if may_be_close or (not is_trusted and estimated <= (reach + error) ** 2):
            square = _square(asking.points[row], offered.points[other], radius)
            score = score if is_trusted else square
            if square <= radius.limit:
                close.firsts[found], close.seconds[found] = asking.ids[row], offered.ids[other]
                close.squares[found] = square
                found += 1
        elif not is_trusted:
            continue
        _offer(search, row, other, score)
        if is_mutual:
            _offer(search, other, row, score)
    return found


@helper
def _prefetch_list(lists: Lists, row: int) -> None:
    """Start loading the end of a row's list."""
    end = (row + 1) * lists.ids.shape[1] - 1
    prefetch(lists.ids, end)
    prefetch(lists.scores, end)
    prefetch(lists.scores, end - 8)


@helper
def _prefetch_point(points: Floats, row: int) -> None:
    """Start loading one of the (n, d) points."""
    for axis in range(0, points.shape[1], 8):
        prefetch(points, row * points.shape[1] + axis)


@helper
def _square(a: Floats, b: Floats, radius: Radius) -> float:
    """Return the squared distance of two contiguous (d,) points, or NaN past a tolerance.

    It is summed in lanes, with the same bits on every machine. Where the order of the terms could
    decide whether the points are within the radius, it is the score of the exact methods.
    """
    for axis in range(radius.axes, len(a)):
        if abs(a[axis] - b[axis]) > radius.tolerances[axis - radius.axes]:
            return math.nan
    sums = splat(0.0)
    whole = radius.axes - radius.axes % LANES
    for start in range(0, whole, LANES):
        apart = load(a, start) - load(b, start)
        sums = sums + apart * apart
    square = total(sums)
    for axis in range(whole, radius.axes):
        square += (a[axis] - b[axis]) ** 2
    is_clear = abs(square - radius.limit) > radius.limit * _ROUNDING_MARGIN
    return square if is_clear else score_between(a, b, radius)


@helper
def _offer(search: _Search, row: int, other: int, score: float) -> None:
    """Put the offered row `other` in an asking row's list if it belongs there.

    Threads may do so at once. Until the scan ends, lists hold rows in place of ids.
    """
    rows, scores, ids = search.lists.ids[row], search.lists.scores[row], search.offered.ids
    rank = len(rows)
    if not (rank and score <= scores[rank - 1]):
        return
    while not compare_and_swap(search.locks, row, 0, 1):
        pass
    while rank and score <= scores[rank - 1]:
        if score == scores[rank - 1] and ids[other] > ids[rows[rank - 1]]:
            break
        rank -= 1
        if rank + 1 < len(rows):
            rows[rank + 1], scores[rank + 1] = rows[rank], scores[rank]
    if rank < len(rows):
        rows[rank], scores[rank] = other, score
    search.reaches[row] = math.sqrt(scores[len(rows) - 1]) / search.asking.unit * _ROUNDED_UP
    compare_and_swap(search.locks, row, 1, 0)


@lean_kernel
def _finish_lists(search: _Search, asking_rows: Ints) -> None:
    """Measure the pairs in the lists of these rows, and put ids in place of the offered rows."""
    asking, offered, lists = search.asking, search.offered, search.lists
    for row in asking_rows:
        rows = lists.ids[row]
        for rank in range(len(rows)):
            if rows[rank] >= 0:
                _prefetch_point(offered.points, rows[min(rank + 1, len(rows) - 1)])
                other = offered.points[rows[rank]]
                lists.squares[row, rank] = _square(asking.points[row], other, search.radius)
                rows[rank] = offered.ids[rows[rank]]
