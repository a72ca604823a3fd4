"""Points with whole-number weights, which add up exactly in any order."""

from typing import NamedTuple

import numpy as np

from cardume.numeric.arrays import Flags, Floats, Index, Ints, take_rows
from cardume.numeric.jit import helper, kernel
from cardume.numeric.sorting import distinct_by_hash

UNIT_WEIGHTS = np.empty(0, np.int64)
MAX_UNITS = 2**61  # sums stop here, so that one more term never overflows


class CountedPoints(NamedTuple):
    """Points, and the weight of each as a whole number of *units*."""

    points: Floats  # (n, d) the measured axes, then any time and key columns
    units: Ints = UNIT_WEIGHTS  # (n,) weights; empty if every weight is 1

    @property
    def each_units(self) -> Ints:
        """Return the (n,) weights, even if they are all 1 and so are not stored."""
        return self.units if len(self.units) else np.ones(len(self.points), np.int64)

    @property
    def with_weight(self) -> "CountedPoints":
        """Return the points whose weight is not zero."""
        return self if self.units.all() else self.take(self.units > 0)

    def take(self, rows: Ints | Flags) -> "CountedPoints":
        """Return the points at these row numbers, or where these flags are set."""
        chosen = np.flatnonzero(rows) if rows.dtype == np.bool_ else np.asarray(rows, np.int64)
        units = self.units[chosen] if len(self.units) else UNIT_WEIGHTS
        return CountedPoints(take_rows(self.points, chosen), units)

    @classmethod
    def stack(cls, pieces: list["CountedPoints"]) -> "CountedPoints":
        """Return the concatenation of one or more sets of points."""
        if len(pieces) == 1:
            return pieces[0]
        weighted = any(len(piece.units) for piece in pieces)
        units = np.concatenate([piece.each_units for piece in pieces]) if weighted else UNIT_WEIGHTS
        return cls(np.concatenate([piece.points for piece in pieces]), units)

    def collapsed(self, most: bool = False) -> "CountedPoints":
        """Return each distinct point with its copies' total weight, or their greatest if `most`."""
        first, place, copies = distinct_by_hash(self.points)
        if len(self.units):
            units = combine_weights(self.units, place, len(first), most)
        elif most:
            units = np.ones_like(copies)
        else:
            units = copies
        return CountedPoints(take_rows(self.points, first), units)

    def distinct_rows(self) -> Ints:
        """Return one row number for each distinct point."""
        return distinct_by_hash(self.points)[0]


@helper
def units_of(units: Ints, row: Index) -> int:
    """Return a row's weight from the (n,) `units`, or 1 if that array is empty."""
    return units[row] if len(units) else 1


@kernel
def combine_weights(units: Ints, place: Ints, places: int, most: bool) -> Ints:
    """Return the (places,) sums of the (n,) `units` by their (n,) `place`, or the maxima if `most`.

    A sum stops growing at MAX_UNITS.
    """
    combined = np.zeros(places, np.int64)
    for row, at in enumerate(place):
        if most:
            combined[at] = max(combined[at], units[row])
        else:
            combined[at] = min(combined[at] + units[row], MAX_UNITS)
    return combined
