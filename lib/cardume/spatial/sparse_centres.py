"""Finds the nearest centre of sparse points, through an index from each feature to its centres."""

from typing import Any, NamedTuple

import numpy as np

from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import over_ranges

_CANCELLED = 1e-6  # of a point's squared length: a smaller square has lost too many digits
_ROUNDING = 1e-12  # of the same; more than a score can be off by


class Lines(NamedTuple):
    """The arrays of a compressed sparse matrix, in the types that the kernel is compiled for."""

    starts: Ints
    indices: Ints
    values: Floats

    @classmethod
    def of(cls, matrix: Any) -> "Lines":
        """Return the arrays of a CSR or CSC matrix."""
        indices = matrix.indices.astype(np.int32, copy=False)
        return cls(matrix.indptr.astype(np.int64), indices, matrix.data)


def nearest_by_features(
    points: Lines, centres: Lines, by_feature: Lines, lengths: Floats
) -> tuple[Ints, Floats]:
    """Return each point's nearest centre, the first of equals, and the squared distance to it.

    `by_feature` has the `centres` in compressed columns, and `lengths` their (k,) squared lengths.
    """
    count = len(points.starts) - 1
    labels, squares = np.empty(count, np.int32), np.empty(count)

    def of_range(a: int, b: int) -> None:
        own = points._replace(starts=points.starts[a:])
        _nearest(own, centres, by_feature, lengths, labels[a:b], squares[a:b])

    over_ranges(count, of_range, 2048)
    return labels, squares


@kernel
def _nearest(
    points: Lines, centres: Lines, by_feature: Lines, lengths: Floats, labels: Ints, squares: Floats
) -> None:
    """Fill the (n,) `labels` and `squares` for the first n points, from |x|² - 2·x·c + |c|²."""
    products, scores = np.zeros(len(lengths)), np.empty(len(lengths))
    for row in range(len(labels)):
        own = 0.0
        for at in range(points.starts[row], points.starts[row + 1]):
            feature, value = points.indices[at], points.values[at]
            own += value * value
            first, stop = by_feature.starts[feature], by_feature.starts[feature + 1]
            for entry in range(np.uintp(first), np.uintp(stop)):
                products[np.uintp(by_feature.indices[entry])] += value * by_feature.values[entry]
        best, least = 0, np.inf
        for centre in range(len(lengths)):
            scores[centre] = lengths[centre] - 2 * products[centre]
            products[centre] = 0
            if scores[centre] < least:
                best, least = centre, scores[centre]
        labels[row], squares[row] = best, own + least
        if own + least < _CANCELLED * own:
            squares[row] = np.inf
            for centre in range(len(lengths)):
                if scores[centre] <= least + _ROUNDING * own:
                    square = _square(points, row, centres, centre)
                    if square < squares[row]:
                        labels[row], squares[row] = centre, square


@helper
def _square(points: Lines, row: int, centres: Lines, centre: int) -> float:
    """Return the squared distance from a point to a centre, from their differences."""
    square, entry, stop = 0.0, centres.starts[centre], centres.starts[centre + 1]
    for at in range(points.starts[row], points.starts[row + 1]):
        apart = points.values[at]
        while entry < stop and centres.indices[entry] <= points.indices[at]:
            if centres.indices[entry] == points.indices[at]:
                apart -= centres.values[entry]
            else:
                square += centres.values[entry] ** 2
            entry += 1
        square += apart * apart
    for rest in range(entry, stop):
        square += centres.values[rest] ** 2
    return square
