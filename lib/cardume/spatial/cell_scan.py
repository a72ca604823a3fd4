"""Finds near pairs among points of many dimensions, of all pairs or of those that probes select.

Two points are *compared* if either has the other's home among its probes (see `cells`). Their codes
rule out most such pairs, and the rest are measured in float64. Among the compared pairs the result is
therefore exact, and it does not depend on the order of the work.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from cardume.numeric.arrays import Flags, Float32s, Floats, Ints, group_rows
from cardume.numeric.jit import helper, kernel, lean_kernel
from cardume.numeric.parallel import cores, in_parallel
from cardume.numeric.simd import LANES, at_most, load, maximum, prefetch, splat, total
from cardume.numeric.sorting import spans
from cardume.numeric.unionfind import compare_and_swap
from cardume.spatial.codes import BATCH, Codes, Packs, estimate
from cardume.spatial.distance import Radius, score_between
from cardume.spatial.lanes import pop_lane

U = TypeVar("U")

NO_PAIRS = -1.0  # as a radius's limit
_JOB_PACKS = 16  # whose codes and points stay in the cache while the asking rows pass by
_JOB_ROWS = 4096
_PAIRS_AT_ONCE = 2**23  # that a thread compares before it hands over the close ones
_PHASES = (0, 1, 4, 16)  # ranges of probes start here; near cells come first, to tighten the bounds
_ROUNDING_MARGIN = 1e-9  # relative; far more than the order of its terms can change a sum
_AHEAD = 3  # candidates, whose points are fetched early


class Coded(NamedTuple):
    """Distinct points with their codes."""

    points: Floats  # (n, d) the measured axes, and then any with a tolerance
    codes: Codes
    ids: Ints  # (n,) by which the results name them; of equally near points the lower id wins
    unit: float  # of the codes


class Lists(NamedTuple):
    """The nearest others of n points, nearest first."""

    ids: Ints  # (n, count), padded with -1
    squares: Floats  # (n, count) of the distances, padded with infinity

    @classmethod
    def empty(cls, points: int, count: int) -> "Lists":
        """Return lists that hold nothing yet."""
        return cls(np.full((points, count), -1, np.int32), np.full((points, count), np.inf))

    def take(self, rows: Ints) -> "Lists":
        """Return the lists of these points."""
        return Lists(self.ids[rows], self.squares[rows])

    def absorb(self, rows: Ints, others: "Lists") -> None:
        """Merge in the lists that these points have among other neighbours."""
        _absorb(self, rows.astype(np.int32), others)


class Pairs(NamedTuple):
    """Pairs of points within a radius, by their ids."""

    firsts: Ints
    seconds: Ints
    squares: Floats

    def take(self, rows: Ints | Flags | slice) -> "Pairs":
        """Return the pairs that `rows` selects."""
        return Pairs._make(column[rows] for column in self)

    @classmethod
    def stack(cls, pieces: list["Pairs"]) -> "Pairs":
        """Concatenate any number of sets of pairs."""
        none = cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        return cls(*map(np.concatenate, zip(none, *pieces, strict=True)))


class _Search(NamedTuple):
    """What the threads of a scan share."""

    asking: Coded
    offered: Coded
    packs: Packs  # of the offered points
    probes: Ints  # (n, depth) if both sides are the same points, and otherwise empty
    homes: Ints
    radius: Radius
    lists: Lists  # of the asking points
    reaches: Float32s  # for each of those, how far a point that matters can be, in the codes' unit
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

    def compare_probed(self, probes: Ints, is_whole: Flags) -> None:
        """Compare the points with each other, in the cells of which they include all members.

        Over sets of cells that cover all, each compared pair is found once, in either order.
        """
        homes = probes[:, 0]
        order, starts = group_rows(np.ascontiguousarray(homes), len(is_whole))
        sizes = np.diff(starts) * is_whole
        first_packs = np.append(0, np.cumsum(-(-sizes // LANES)))
        rows = np.full(first_packs[-1] * LANES, -1)
        rows[spans(first_packs[:-1] * LANES, sizes)] = order[spans(starts[:-1], sizes)]
        search = self._search(self.asking, Packs.of(self.asking.codes, rows), probes)
        depth = probes.shape[1]
        for phase in pairwise([*(start for start in _PHASES if start < depth), depth]):
            askers, first_askers = _askers_by_cell(probes, *phase, is_whole)
            self._run(search, askers, _jobs(first_packs, first_askers), phase)

    def _search(self, offered: Coded, packs: Packs, probes: Ints) -> _Search:
        asking, radius, lists = self.asking, self._radius, self.lists
        reach = np.inf if lists.ids.shape[1] else min(radius.length / asking.unit, 1e30)
        reaches = np.full(len(asking.ids), reach, np.float32)
        locks = np.zeros(len(asking.ids), np.int32)
        homes = probes[:, :1].flatten()
        return _Search(asking, offered, packs, probes, homes, radius, lists, reaches, locks)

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
    reaches = np.zeros(_JOB_PACKS * LANES, np.float32)
    candidates = np.empty(estimates.size, np.int32)
    packs, found = search.packs, 0
    for job in jobs:
        slots = packs.rows[job[0] * LANES : job[1] * LANES]
        for first in range(job[2], job[3], BATCH):
            rows = askers[first : min(first + BATCH, job[3])]
            _prefetch_codes(search, askers[first + BATCH : first + 2 * BATCH])
            estimate(search.asking.codes, rows, packs, job[0], job[1], estimates)
            for at in range(len(slots) if len(search.probes) else 0):
                reaches[at] = search.reaches[np.uintp(max(slots[at], 0))]
            count = _screen(search, rows, job[0], job[1], estimates, reaches, candidates)
            count = _drop_repeats(search, rows, slots, start, stop, candidates[:count])
            found = _measure(search, rows, slots, estimates, candidates[:count], close, found)
    return found


@helper
def _prefetch_codes(search: _Search, rows: Ints) -> None:
    """Start loading all that the screen reads of these asking rows."""
    codes = search.asking.codes
    width = codes.words.shape[1]
    for row in rows:
        for word in range(0, width + 15, 16):
            prefetch(codes.words, row * width + word)
        for column in (codes.steps, codes.squares, codes.errors, search.reaches):
            prefetch(column, row)


@helper
def _screen(
    search: _Search,
    rows: Ints,
    first: int,
    stop: int,
    estimates: Float32s,
    reaches: Float32s,
    candidates: Ints,
) -> int:
    """List the flat positions in `estimates` of the pairs that may matter, and return their count.

    The estimates are from the rows to the packs [first, stop), whose slots have `reaches`.
    """
    count = 0
    for line, row in enumerate(rows):
        reach, error = splat(search.reaches[row]), splat(search.asking.codes.errors[row])
        for at in range(0, (stop - first) * LANES, LANES):
            errors = error + load(search.packs.errors, first * LANES + at)
            limit = maximum(reach, load(reaches, at)) + errors
            position = line * estimates.shape[1] + at
            lanes = at_most(load(estimates, position), limit * limit)
            while lanes:
                lane, lanes = pop_lane(lanes)
                candidates[count] = position + lane
                count += 1
    return count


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
    """Measure the candidates, for the lists and for `close`, which has `found` pairs. Return that."""
    asking, offered, radius = search.asking, search.offered, search.radius
    is_mutual, width = len(search.probes) > 0, _JOB_PACKS * LANES
    for at, position in enumerate(candidates):
        upcoming = candidates[min(at + _AHEAD, len(candidates) - 1)] // width
        if upcoming != candidates[min(at + _AHEAD, len(candidates)) - 1] // width:
            _prefetch_point(search, rows[upcoming])
        row, other = rows[position // width], slots[position % width]
        # The pairs before this one may have tightened its bounds.
        limit = max(search.reaches[row], search.reaches[other if is_mutual else row])
        limit += asking.codes.errors[row] + offered.codes.errors[other]
        if estimates[position // width, position % width] > limit * limit:
            continue
        square = _square(asking.points[row], offered.points[other], radius)
        if square <= radius.limit:
            close.firsts[found], close.seconds[found] = asking.ids[row], offered.ids[other]
            close.squares[found] = square
            found += 1
        _offer(search, row, offered.ids[other], square)
        if is_mutual:
            _offer(search, other, asking.ids[row], square)
    return found


@helper
def _prefetch_point(search: _Search, row: int) -> None:
    """Start loading an asking point and the end of its list."""
    points, squares = search.asking.points, search.lists.squares
    for axis in range(0, points.shape[1], 8):
        prefetch(points, row * points.shape[1] + axis)
    prefetch(squares, (row + 1) * squares.shape[1] - 1)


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
def _offer(search: _Search, row: int, other: int, square: float) -> None:
    """Put a neighbour in an asking row's list if it belongs there. Threads may do so at once."""
    lists, last = search.lists, search.lists.ids.shape[1] - 1
    if last < 0 or not square <= lists.squares[row, last]:
        return
    while not compare_and_swap(search.locks, row, 0, 1):
        pass
    _insert(lists.ids[row], lists.squares[row], other, square)
    bound = max(lists.squares[row, last], search.radius.limit)
    search.reaches[row] = math.sqrt(bound) / search.asking.unit
    compare_and_swap(search.locks, row, 1, 0)


@helper
def _insert(ids: Ints, squares: Floats, other: int, square: float) -> None:
    """Insert a neighbour into one sorted list, if it comes before the last."""
    rank = len(ids)
    while rank and (square, other) < (squares[rank - 1], ids[rank - 1]):
        rank -= 1
        if rank + 1 < len(ids):
            ids[rank + 1], squares[rank + 1] = ids[rank], squares[rank]
    if rank < len(ids):
        ids[rank], squares[rank] = other, square


@lean_kernel
def _absorb(lists: Lists, rows: Ints, others: Lists) -> None:
    """Insert each entry of the m `others` into the list of the (m,) row that it belongs to."""
    for at, row in enumerate(rows):
        for rank in range(others.ids.shape[1]):
            _insert(
                lists.ids[row], lists.squares[row], others.ids[at, rank], others.squares[at, rank]
            )
