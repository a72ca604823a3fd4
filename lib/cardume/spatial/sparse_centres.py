"""Finds the nearest centre of sparse points, through an index from each feature to its centres."""

from typing import Any, NamedTuple

import numpy as np

from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.jit import kernel
from cardume.numeric.parallel import over_ranges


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


def nearest_by_features(points: Lines, by_feature: Lines, lengths: Floats) -> tuple[Ints, Floats]:
    """Return each point's nearest centre, the first of equals, and the squared distance to it.

    `by_feature` has the centres in compressed columns, and `lengths` their (k,) squared lengths.
    """
    count = len(points.starts) - 1
    labels, squares = np.empty(count, np.int32), np.empty(count)

    def of_range(a: int, b: int) -> None:
        _nearest(
            points._replace(starts=points.starts[a:]),
            by_feature,
            lengths,
            labels[a:b],
            squares[a:b],
        )

    over_ranges(count, of_range, 2048)
    return labels, squares


@kernel
def _nearest(
    points: Lines, by_feature: Lines, lengths: Floats, labels: Ints, squares: Floats
) -> None:
    """Fill the (n,) `labels` and `squares` for the first n points, from |x|² - 2·x·c + |c|²."""
    products = np.zeros(len(lengths))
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
            score = lengths[centre] - 2 * products[centre]
            products[centre] = 0
            if score < least:
                best, least = centre, score
        labels[row], squares[row] = best, max(own + least, 0.0)
