"""Cuts a space of many dimensions into *cells*, each of which holds the points nearest to a centre.

A point's *probes* are its nearest cells in order, and the first is its *home*. Nearness goes by the
estimates of `codes`, and ties go to the lower number, so the probes depend on the point alone.
"""

import math
from typing import NamedTuple

import numpy as np

from cardume.numeric.arrays import Float32s, Floats, Ints
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import LANES, at_most, count_lanes, load, splat
from cardume.spatial.codes import BATCH, Coder, Codes, Packs, estimate, lowest_of
from cardume.spatial.lanes import pop_lane
from cardume.spatial.sphere import unit_rows

_STEPS = 2  # of Lloyd's iteration; more make the cells little better
_SPARE = 8  # cells beyond the wanted ones that are cheaper to sort than to rule out


class Cells(NamedTuple):
    """The centres of the cells."""

    centres: Floats  # (cells, axes)
    packs: Packs
    sizes: Ints  # how many of the sample's points have their home in each; never 0

    def probes(self, codes: Codes, depth: int) -> Ints:
        """Return the (n, depth) probes. There must be at least `depth` cells."""
        return nearest_slots(codes, self.packs, depth)


def fit_cells(coder: Coder, sample: Codes, count: int, on_sphere: bool) -> Cells:
    """Return up to `count` cells, by k-means from the first points of a shuffled sample."""
    packs = Packs.of(sample.take(slice(count)))
    for _ in range(_STEPS):
        homes = nearest_slots(sample, packs, 1).ravel()
        centres = coder.means(sample, homes, count)[np.unique(homes)]
        # On a sphere, the short means of scattered points would draw in the points of other cells.
        centres = unit_rows(centres) if on_sphere else centres
        packs = Packs.of(coder.encode(centres))
    sizes = np.bincount(nearest_slots(sample, packs, 1).ravel(), minlength=len(centres))
    centres = centres[sizes > 0]
    return Cells(centres, Packs.of(coder.encode(centres)), sizes[sizes > 0])


class Shortlists(NamedTuple):
    """For each of n codes, the centres with the least estimates, in order."""

    centres: Ints  # (n, count)
    estimates: Float32s  # (n, count); infinite where there is no centre yet

    @classmethod
    def empty(cls, codes: int, count: int) -> "Shortlists":
        """Return lists that hold nothing yet."""
        return cls(np.zeros((codes, count), np.int32), np.full((codes, count), np.inf, np.float32))

    def extend(self, codes: Codes, packs: Packs, first: int = 0) -> None:
        """Consider the centres in the packs too, whose numbers are their slots plus `first`."""
        if not len(packs.rows):
            return
        over_ranges(
            len(codes.steps), lambda a, b: _extend(codes, a, b, packs, first, self), 16 * BATCH
        )


def nearest_slots(codes: Codes, packs: Packs, count: int) -> Ints:
    """Return the (n, count) slots with the least estimates from each code, in order."""
    lists = Shortlists.empty(len(codes.steps), count)
    lists.extend(codes, packs)
    return lists.centres


@kernel
def _extend(
    codes: Codes, start: int, stop: int, packs: Packs, first: int, lists: Shortlists
) -> None:
    """Do the work of `Shortlists.extend` for the rows [start, stop)."""
    estimates = np.empty((BATCH, len(packs.rows)), np.float32)
    rows = np.empty(BATCH, np.int32)
    for batch in range(start, stop, BATCH):
        count = min(BATCH, stop - batch)
        for line in range(count):
            rows[line] = batch + line
        estimate(codes, rows[:count], packs, 0, len(packs.words), estimates)
        for line in range(count):
            own, kept = estimates[line], lists.estimates[batch + line]
            bound = kept[-1] if kept[-1] < math.inf else _bound_of(own, len(kept))
            _insert_within(own, bound, first, kept, lists.centres[batch + line])


@helper
def _bound_of(estimates: Float32s, count: int) -> np.float32:
    """Return a bound within which are at least `count` of the estimates, and seldom many more."""
    low = lowest_of(estimates)
    if count == 1:
        return low
    high = np.float32(math.inf)
    middle = low + abs(low) / np.float32(2) + np.float32(1e-6)
    for _ in range(24):
        within = 0
        for start in range(0, len(estimates), LANES):
            within += count_lanes(at_most(load(estimates, start), splat(middle)))
        if count <= within <= count + _SPARE:
            return middle
        low, high = (middle, high) if within < count else (low, middle)
        middle = min((low + high) / np.float32(2), low + np.float32(2) * abs(low))
    return high


@helper
def _insert_within(
    estimates: Float32s, bound: np.float32, first: int, kept: Float32s, centres: Ints
) -> None:
    """Insert the estimates within the bound into the sorted `kept`, and their centres likewise."""
    filled = len(kept) if kept[-1] < math.inf else 0
    while filled < len(kept) and kept[filled] < math.inf:
        filled += 1
    for start in range(0, len(estimates), LANES):
        lanes = at_most(load(estimates, start), splat(bound))
        while lanes:
            lane, lanes = pop_lane(lanes)
            value = estimates[start + lane]
            if value < kept[-1]:
                filled = min(filled + 1, len(kept))
                at, one = np.uintp(filled - 1), np.uintp(1)
                while at and value < kept[at - one]:
                    kept[at], centres[at] = kept[at - one], centres[at - one]
                    at -= one
                kept[at], centres[at] = value, first + start + lane
