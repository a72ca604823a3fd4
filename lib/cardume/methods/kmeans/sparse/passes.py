"""The passes of k-means over sparse rows. All their sums are exact, and sparse where they can be."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cardume.data import sparse
from cardume.data.blocks import Block, Rows
from cardume.data.weighted import Extent, measure_extent
from cardume.engine.dataset import Passes
from cardume.errors import InputError, TooFewPoints
from cardume.methods.centres.lloyd_step import ClusterSums
from cardume.methods.kmeans.sparse.model import SparseCentres
from cardume.metrics import Metric
from cardume.numeric.arrays import Floats, Hashes, Ints
from cardume.numeric.fixedpoint import quanta_for, sum_by_group, to_floats


class SparseBlock(NamedTuple):
    """Some points, and their weights, which are above zero."""

    points: sparse.Sparse
    weights: Floats


class Chosen(NamedTuple):
    """Distinct points in the order of a score, and then of their hashes."""

    points: sparse.Sparse
    scores: Floats
    hashes: Hashes
    limbs: Ints  # the weight of all copies of each, in fixed point

    def least(self, count: int) -> "Chosen":
        """Return the `count` first distinct points, each with the weight of its copies."""
        order = np.lexsort((self.hashes, self.scores))
        hashes = self.hashes[order]
        starts = np.flatnonzero(np.diff(hashes, prepend=~hashes[:1]))
        limbs = np.add.reduceat(self.limbs[order], starts) if len(starts) else self.limbs
        first = order[starts[:count]]
        return Chosen(self.points[first], self.scores[first], self.hashes[first], limbs[:count])

    def merge(self, other: "Chosen", count: int) -> "Chosen":
        """Return the `count` first of both."""
        return Chosen._make(map(sparse.stack, map(list, zip(self, other, strict=True)))).least(
            count
        )


@dataclass(frozen=True)
class SparsePoints:
    """All points, ready for many passes."""

    passes: Passes[SparseBlock]
    extent: Extent
    dimensions: int

    def quanta(self, largest: float = 1, smallest: float = 1) -> Floats:
        """Return the quanta for an exact sum, over all rows, of weight times a value in this range."""
        rows, _, weights = self.extent
        return quanta_for(largest * weights.largest, smallest * weights.smallest, rows)

    def first_by(self, count: int, seed: int, centres: sparse.Sparse = None) -> Chosen:
        """Return `count` distinct points: those farthest from the centres, or else any by their hash."""
        index, quanta = None if centres is None else SparseCentres(centres), self.quanta()

        def of_block(block: SparseBlock) -> Chosen:
            points, weights = block
            scores = -index.nearest(points)[1] if index else np.zeros(len(weights))
            limbs = sum_by_group(weights, np.arange(len(weights)), len(weights), quanta)
            return Chosen(points, scores, sparse.hash_rows(points, seed), limbs).least(count)

        return self.passes.aggregate(of_block, lambda a, b: a.merge(b, count))

    def lloyd_step(self, centres: sparse.Sparse) -> ClusterSums:
        """Assign each point to its nearest centre. The mean of an empty cluster is zero."""
        k, index = centres.shape[0], SparseCentres(centres)
        largest, smallest = self.extent.values
        farthest = 2 * self.dimensions * (largest + float(abs(centres.data).max(initial=0))) ** 2
        of_points, of_weights = self.quanta(largest, smallest), self.quanta()
        of_costs = self.quanta(farthest, (smallest * 2.0**-27) ** 2)

        def of_block(block: SparseBlock) -> list[sparse.Sparse]:
            points, weights = block
            labels, squares = index.nearest(points)
            return [
                np.bincount(labels, minlength=k),
                sum_by_group(weights, labels, k, of_weights),
                sum_by_group(weights * squares, labels, k, of_costs),
                *sparse.sum_by_group(points, weights, labels, k, of_points),
            ]

        rows, weights, costs, *limbs = self.passes.aggregate(
            of_block, lambda a, b: list(map(operator.add, a, b))
        )
        weights = to_floats(weights, of_weights)
        totals = sum(
            limb * quantum for limb, quantum in zip(limbs[::-1], of_points[::-1], strict=True)
        )
        means = sparse.divided(sparse.canonical(totals), weights)
        return ClusterSums(rows, weights, to_floats(costs, of_costs), means)


@contextmanager
def open_sparse_points(rows: Rows, metric: Metric) -> Iterator[SparsePoints]:
    """Yield the rows' points, leaving out those of weight 0."""
    if not rows.count:
        raise InputError("the input has no valid rows")

    def of_run(_: int, blocks: Iterable[Block]) -> Iterator[SparseBlock]:
        """Join a task's blocks, as each result is nearly as large as the centres."""
        pieces = [
            (block.sparse_points, np.ones(block.count) if block.weights is None else block.weights)
            for block in blocks
        ]
        if pieces:
            points, weights = map(sparse.stack, map(list, zip(*pieces, strict=True)))
            yield SparseBlock(sparse.embed(points[weights > 0], metric), weights[weights > 0])

    with closing(
        rows.blocks.map_runs(lambda block: block.place.part, of_run).for_passes()
    ) as passes:
        extent = passes.aggregate(
            lambda block: measure_extent(len(block.weights), block.points.data, block.weights),
            Extent.join,
        ).checked()
        if not extent.rows:
            raise TooFewPoints("every row has the weight 0")
        yield SparsePoints(passes, extent, rows.dimensions)
