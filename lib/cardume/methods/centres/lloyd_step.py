"""One pass of Lloyd's iteration: assign every point, and return exact sums per cluster.

The sums are kept in fixed point, as integer *limbs* that each count multiples of one *quantum* (see
`numeric/fixedpoint.py`). They therefore do not depend on the order or partitioning of the rows.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from cardume.data.weighted import WeightedBlock, WeightedPoints, weight_of
from cardume.errors import INPUT_CHANGED, CardumeError
from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.fixedpoint import add, add_row, row_width, to_floats
from cardume.numeric.jit import kernel, lean_kernel
from cardume.numeric.parallel import cores, in_parallel, over_ranges
from cardume.spatial.distance import squares_to_own
from cardume.spatial.many_centres import CentreIndex, has_index
from cardume.spatial.nearest import Centres, find_nearest, grain_for, index_centres

_CHUNK = 256  # rows that are still in cache when they are summed
_SHARED_RUN = 16  # clusters that go to one thread, so that two seldom write to one cache line


class ClusterSums(NamedTuple):
    """The totals of each cluster's rows. `means` has the shape (k, d), and the others (k,)."""

    rows: Ints
    weights: Floats
    costs: Floats  # weighted squared distances to the centre that the rows were assigned to
    means: Floats  # an empty cluster's is its centre

    @property
    def sse(self) -> float:
        """Return the weighted sum of squared errors over all clusters."""
        return float(np.sort(self.costs).sum())  # sorted, so that renumbering changes no bit

    @property
    def rms_distances(self) -> Floats:
        """Return the root of each cluster's mean squared distance."""
        return np.sqrt(self.costs / np.maximum(self.weights, 1e-300))


class _Quanta(NamedTuple):
    """The quanta of each kind of sum. Those of `points` are empty if no means are wanted."""

    points: Floats
    weights: Floats
    costs: Floats


class _Sums(NamedTuple):
    """The fixed-point sums of some clusters."""

    clusters: Ints  # (k,) their numbers, rising
    rows: Ints  # (k,)
    points: Ints  # (k, limbs, d)
    weights: Ints  # (k, limbs); left at zero if rows are unweighted
    costs: Ints  # (k, limbs)

    def cut_to(self, dimensions: int) -> "_Sums":
        """Return the sums without the columns that `add_row` needs past the points' own."""
        return self._replace(points=np.ascontiguousarray(self.points[:, :, :dimensions]))

    def of_clusters(self, clusters: Ints) -> "_Sums":
        """Return the sums of these clusters, which include its own."""
        if len(clusters) == len(self.clusters):
            return self
        wider = [np.zeros((len(clusters), *column.shape[1:]), np.int64) for column in self[1:]]
        for wide, column in zip(wider, self[1:], strict=True):
            wide[np.searchsorted(clusters, self.clusters)] = column
        return _Sums(clusters, *wider)


def lloyd_step(
    all_points: WeightedPoints,
    centres: Floats,
    label: Callable[[Floats], Ints] | None = None,
    with_means: bool = True,
) -> ClusterSums:
    """Assign each point to a centre in one pass, and return each cluster's totals.

    A point goes to its nearest centre, or to the one that `label` gives it. The means cost the most
    to sum, so without `with_means` the centres stand in for them.
    """
    point_quanta = all_points.quanta(*all_points.values) if with_means else np.empty(0)
    quanta = _Quanta(point_quanta, all_points.quanta(), cost_quanta(all_points, centres))

    k = len(centres)
    combine = partial(_combine, k)
    is_indexed = has_index(centres) and not label
    nearest = CentreIndex(centres).nearest

    def sum_block(block: WeightedBlock) -> _Sums:
        if is_indexed:
            return _sums_of_labels(block, *nearest(block.points), quanta)
        index = index_centres(centres)
        count = len(block.points)

        def sum_range(start: int, stop: int) -> _Sums:
            piece = block.part(slice(start, stop))
            sums = _zeros(np.arange(k), centres.shape[1], quanta)
            if label:
                labels = label(piece.points)
                squares = squares_to_own(piece.points, labels, centres)
                _add_rows(*piece, labels, squares, quanta, sums)
            else:
                _assign_and_add(index, *piece, quanta, sums)
            return sums

        grain = max(grain_for(centres), count // (2 * cores()))
        return reduce(combine, over_ranges(count, sum_range, grain)).cut_to(centres.shape[1])

    sums = all_points.passes.aggregate(sum_block, combine).of_clusters(np.arange(k))
    if sums.rows.sum() != all_points.count:
        raise CardumeError(INPUT_CHANGED)
    filled = sums.rows > 0
    unweighted = all_points.weights == (1, 1)
    means = centres
    weights = (
        sums.rows.astype(np.float64) if unweighted else to_floats(sums.weights, quanta.weights)
    )
    if with_means and unweighted:
        means = to_floats(sums.points, quanta.points, np.maximum(sums.rows, 1))
    elif with_means:
        means = to_floats(sums.points, quanta.points) / np.where(filled, weights, 1)[:, None]
    costs = to_floats(sums.costs, quanta.costs)
    return ClusterSums(sums.rows, weights, costs, np.where(filled[:, None], means, centres))


def cost_quanta(all_points: WeightedPoints, centres: Floats) -> Floats:
    """Return the quanta for exact sums of weighted squared distances to these centres."""
    largest, smallest = all_points.values
    farthest = 2 * all_points.dimensions * (largest + float(abs(centres).max())) ** 2
    return all_points.quanta(farthest, (smallest * 2.0**-27) ** 2)


def _sums_of_labels(block: WeightedBlock, labels: Ints, squares: Floats, quanta: _Quanta) -> _Sums:
    """Return the sums of the clusters that have rows here. Threads share them, as they are large."""
    is_present = np.bincount(labels) > 0
    groups = (np.cumsum(is_present, dtype=np.int32) - np.int32(1))[labels]
    sums = _zeros(np.flatnonzero(is_present), block.points.shape[1], quanta)
    threads = cores()

    def add_share(thread: int) -> None:
        own = np.where(groups // _SHARED_RUN % threads == thread, groups, np.int32(-1))
        _add_rows(*block, own, squares, quanta, sums)

    in_parallel(add_share, range(threads))
    return sums.cut_to(block.points.shape[1])


def _zeros(clusters: Ints, dimensions: int, quanta: _Quanta) -> _Sums:
    k = len(clusters)
    shapes = (
        k,
        (k, len(quanta.points), row_width(dimensions)),
        (k, len(quanta.weights)),
        (k, len(quanta.costs)),
    )
    return _Sums(clusters, *(np.zeros(shape, np.int64) for shape in shapes))


def _combine(k: int, a: _Sums, b: _Sums) -> _Sums:
    """Return the sums of both. Once they cover much of the k clusters, they are added into `a`."""
    if len(a.clusters) == len(b.clusters) == k:
        return _Sums(a.clusters, *map(np.add, a[1:], b[1:]))
    clusters = np.union1d(a.clusters, b.clusters)
    a = a.of_clusters(np.arange(k) if 4 * len(clusters) > k else clusters)
    a = _Sums._make(np.require(column, requirements="W") for column in a)
    for total, column in zip(a[1:], b[1:], strict=True):
        total[np.searchsorted(a.clusters, b.clusters)] += column
    return a


@kernel
def _assign_and_add(
    centres: Centres, points: Floats, weights: Floats, quanta: _Quanta, sums: _Sums
) -> None:
    """Assign the (n, d) points to their nearest centres, a chunk at a time, and add them to `sums`.

    `weights` is (n,), or empty if the points are unweighted.
    """
    labels, squares = np.empty(_CHUNK, np.int32), np.empty(_CHUNK)
    for start in range(0, len(points), _CHUNK):
        chunk = points[start : start + _CHUNK]
        find_nearest(centres, chunk, labels, squares, squares[:0])
        _add_rows(chunk, weights[start : start + _CHUNK], labels, squares, quanta, sums)


@lean_kernel
def _add_rows(
    points: Floats, weights: Floats, labels: Ints, squares: Floats, quanta: _Quanta, sums: _Sums
) -> None:
    """Add each of the (n, d) points to the sums of its cluster.

    The first n `labels` and `squares` give each point's cluster, or -1 to leave it out, and its
    squared distance to the centre.
    `weights` is (n,), or empty if the points are unweighted.
    """
    for row in range(len(points)):
        if labels[row] < 0:
            continue
        label, weight = np.uintp(labels[row]), weight_of(weights, row)
        sums.rows[label] += 1
        if len(quanta.points):
            add_row(sums.points[label], quanta.points, points, row, weight)
        add(sums.costs[label], quanta.costs, squares[row] * weight)
        if len(weights):
            add(sums.weights[label], quanta.weights, weight)
