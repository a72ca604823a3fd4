"""Weighted points, ready for the many passes of an iterative method.

Sums over them are taken in fixed point, so that their order does not matter. The *quanta* are the
units of such a sum's integer *limbs*: see `numeric/fixedpoint.py`.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cardume.data.blocks import Block, Rows
from cardume.data.excerpts import copy_points
from cardume.engine.dataset import DRIVER, Dataset, Passes, Shuffle, U
from cardume.engine.threads import ThreadDataset
from cardume.errors import InputError, TooFewPoints, confirm_count
from cardume.numeric.arrays import Floats, Hashes, Index, grouped
from cardume.numeric.fixedpoint import quanta_for
from cardume.numeric.hashing import hash_rows
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import over_ranges

MAX_MAGNITUDE = 1e100  # of a coordinate or weight: weighted sums of squares must stay finite
_LEAST_MAGNITUDE = 1e-200  # below which `own_unit` would underflow
UNWEIGHTED = np.empty(0)
_PARTITION_SEED = 0x5EED_DEA1  # apart from the seeds of samples, which hash the same points


class WeightedBlock(NamedTuple):
    """Some points and their weights."""

    points: Floats  # (n, d)
    weights: Floats  # above zero; empty if every point counts once

    @property
    def each_weight(self) -> Floats:
        """Return the (n,) weights, which are ones if the points are unweighted."""
        return self.weights if len(self.weights) else np.ones(len(self.points))

    def part(self, rows: slice | np.ndarray) -> "WeightedBlock":
        """Return the block of these rows."""
        weights = self.weights[rows] if len(self.weights) else UNWEIGHTED
        return WeightedBlock(self.points[rows], weights)


@helper
def weight_of(weights: Floats, row: Index) -> float:
    """Return a row's weight from the (n,) `weights`, or 1 if they are empty."""
    return weights[row] if len(weights) else 1.0


def own_unit(largest: float) -> float:
    """Return the power of two that brings the largest value to just below `MAX_MAGNITUDE`.

    Dividing by it rounds nothing, and gives the same points if the input's unit is doubled or halved.
    """
    exponent = math.frexp(max(largest, _LEAST_MAGNITUDE))[1]
    return math.ldexp(1, exponent + 1 - math.frexp(MAX_MAGNITUDE)[1])


class Range(NamedTuple):
    """The largest and the smallest magnitude among some values, not counting zero."""

    largest: float
    smallest: float

    def join(self, other: "Range") -> "Range":
        """Return the range that covers both."""
        return Range(max(self.largest, other.largest), min(self.smallest, other.smallest))


class Extent(NamedTuple):
    """The number of some points, and the ranges of their coordinates and weights."""

    rows: int
    values: Range
    weights: Range

    def join(self, other: "Extent") -> "Extent":
        """Return the extent of both sets of points."""
        return Extent(
            self.rows + other.rows, self.values.join(other.values), self.weights.join(other.weights)
        )

    def checked(self) -> "Extent":
        """Return the extent, or raise if a value is too large to compute with."""
        for what, found in (("feature", self.values), ("weight", self.weights)):
            if found.largest > MAX_MAGNITUDE:
                raise InputError(
                    f"a {what} of {found.largest:g} is past the limit of {MAX_MAGNITUDE:g}"
                )
        return self


@dataclass(frozen=True)
class WeightedPoints:
    """A distributed set of `WeightedBlock`s. One pass measures their count and ranges on demand."""

    passes: Passes[WeightedBlock]
    dimensions: int

    @classmethod
    def of(cls, points: WeightedBlock) -> "WeightedPoints":
        """Return the set of one block that is at the driver."""
        return cls(ThreadDataset([points]), points.points.shape[1])

    @cached_property
    def _extent(self) -> Extent:
        return self.passes.aggregate(_measure, Extent.join).checked()

    def with_passes(self, passes: Passes[WeightedBlock]) -> "WeightedPoints":
        """Return the same points, read through other `passes`, without measuring them again."""
        other = WeightedPoints(passes, self.dimensions)
        vars(other)["_extent"] = self._extent
        return other

    @property
    def count(self) -> int:
        """Return the number of points."""
        return self._extent.rows

    @property
    def values(self) -> Range:
        """Return the range of the coordinates' magnitudes."""
        return self._extent.values

    @property
    def weights(self) -> Range:
        """Return the range of the weights."""
        return self._extent.weights

    def hasher(self, seed: int) -> Callable[[Floats], Hashes]:
        """Return a seeded hash of points, for random choices that do not depend on their unit."""
        return partial(hash_rows, seed=seed, factor=1 / own_unit(self.values.largest))

    def quanta(self, largest: float = 1, smallest: float = 1) -> Floats:
        """Return the quanta for an exact sum, over all rows, of weight times a value in this range."""
        weights = self.weights
        return quanta_for(largest * weights.largest, smallest * weights.smallest, self.count)


@contextmanager
def open_weighted_points(
    rows: Rows, embed: Callable[[Block], Floats], partitions: int | None, axes: int = 0
) -> Iterator[WeightedPoints]:
    """Yield the points that `embed` makes of the rows, leaving out those of weight 0.

    If `partitions` is given, they are first shuffled into that many partitions. `axes` is their
    number of coordinates, if it is not that of the features.
    """
    if not rows.count:
        raise InputError("the input has no valid rows")

    def prepare(block: Block) -> WeightedBlock:
        weights = block.weights
        return _with_weight(WeightedBlock(embed(block), UNWEIGHTED if weights is None else weights))

    def to_store(block: Block) -> Block | WeightedBlock:
        """Return float32 features as they are, where the executors must keep them between passes."""
        is_narrow = is_distributed and block.features.dtype == np.float32
        return copy_points(block, None) if is_narrow else prepare(block)

    is_distributed = rows.distributed
    with ExitStack() as cleanup:
        blocks = rows.blocks
        if partitions:
            blocks, counts = _repartitioned(blocks, partitions)
            cleanup.callback(blocks.release)
            confirm_count("rows", rows.count, sum(counts.collect()))
        stored = cleanup.enter_context(closing(blocks.map(to_store).for_passes()))
        passes = _PreparedPasses(stored, prepare)
        all_points = WeightedPoints(passes, axes or rows.dimensions)
        if not all_points.count:
            raise TooFewPoints("every row has the weight 0")
        yield all_points


def _with_weight(block: WeightedBlock) -> WeightedBlock:
    return block if block.weights.all() else block.part(block.weights > 0)


@dataclass(frozen=True)
class _PreparedPasses(Passes[WeightedBlock]):
    """Passes over elements of which some are still blocks of features."""

    stored: Passes[Block | WeightedBlock]
    prepare: Callable[[Block], WeightedBlock]

    def aggregate(self, function: Callable[[WeightedBlock], U], combine: Callable[[U, U], U]) -> U:
        prepare = self.prepare
        return self.stored.aggregate(
            lambda each: function(prepare(each) if isinstance(each, Block) else each), combine
        )


def _repartitioned(blocks: Dataset[Block], count: int) -> tuple[Dataset[Block], Shuffle[int]]:
    """Shuffle the points by their hashes into `count` cached partitions, and count each piece."""

    def address(block: Block) -> Iterator[tuple[int, Block]]:
        keys = (hash_rows(block.points, _PARTITION_SEED) % np.uint64(count)).astype(np.int32)
        return ((key, copy_points(block, rows)) for key, rows in grouped(keys, count))

    groups = blocks.emit(address).group_by_key(count)
    pieces = groups.flat_map(lambda key_and_records: key_and_records[1])
    return pieces.cache_and_emit(lambda piece: (piece, [(DRIVER, piece.count)]))


def _measure(block: WeightedBlock) -> Extent:
    return measure_extent(len(block.points), block.points.reshape(-1), block.weights)


def measure_extent(rows: int, values: Floats, weights: Floats) -> Extent:
    """Return the extent of rows with these values in all. `weights` is empty if each is 1."""
    ranges = np.array(over_ranges(len(values), lambda a, b: _magnitudes(values[a:b]), 2**18))
    is_unweighted = len(values) > 0 and not len(weights)
    of_weights = Range(1, 1) if is_unweighted else Range(*_magnitudes(weights))
    of_values = Range(float(ranges[:, 0].max()), float(ranges[:, 1].min()))
    return Extent(rows, of_values, of_weights)


@kernel
def _magnitudes(values: Floats) -> tuple[float, float]:
    """Return the largest and the smallest nonzero magnitude of the (n,) values, or 0 and inf."""
    # Magnitudes order as their bits do, and unlike floats, integers reduce in vectors.
    bits = values.view(np.uint64)
    one = np.uint64(1)
    largest = np.uint64(0)
    below_smallest = np.float64(math.inf).view(np.uint64) - one
    # Subtracting one wraps zero round to the greatest integer, so it is never the smallest.
    for at in range(len(bits)):
        magnitude = bits[at] << one >> one
        largest = max(largest, magnitude)
        below_smallest = min(below_smallest, magnitude - one)
    greatest = float(np.uint64(largest).view(np.float64))
    least = float(np.uint64(below_smallest + one).view(np.float64))
    return greatest, least
