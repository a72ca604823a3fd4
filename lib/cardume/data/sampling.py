"""Samples that depend on the points and the seed, never on order or partitioning.

A point is drawn by a hash of its values, so its copies are drawn together or not at all. Samples
therefore list each point once, with the weight of all its copies, and a sketch of those weights
makes sure that a heavy point is drawn.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from cardume.data.weighted import WeightedBlock, WeightedPoints, weight_of
from cardume.numeric.arrays import Flags, Floats, Hashes, Ints
from cardume.numeric.fixedpoint import sum_by_group, to_floats
from cardume.numeric.hashing import mix, uniform
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import in_parallel, over_ranges
from cardume.spatial.distance import squares_to_own

_CONVERTED_VALUES = 1 << 19
_SKETCH = (2, 1 << 15)  # tables, buckets
_CHUNK = 1 << 16

Convert = Callable[[Floats], np.ndarray]  # gives a row for each point


class _Distinct(NamedTuple):
    """Distinct points in the order of their hashes."""

    hashes: Hashes
    points: Floats
    limbs: Ints  # each one's total weight, in fixed point
    chances: Floats  # of being drawn


def _unsigned_zeros(points: Floats) -> Floats:
    return points + 0.0


@dataclass(frozen=True)
class Sampler:
    """Draws weighted samples of the points. `make_sampler` builds one."""

    all_points: WeightedPoints
    seed: int
    uniform: WeightedBlock  # the distinct points of least hash, each with its copies' weight
    is_whole: bool  # whether those are all that there are
    sketch: Ints  # of the weight at each point, in quanta

    @cached_property
    def excess(self) -> Floats:
        """Return the weight in each bucket of the sketch beyond what hash collisions explain."""
        loads = self.sketch * self.all_points.quanta()[0]
        typical = np.median(loads)
        return loads - (typical + 6 * np.median(abs(loads - typical)))

    def draw_about(self, size: int, convert: Convert = _unsigned_zeros) -> WeightedBlock:
        """Draw about `size` points by their weights, or all if there are no more rows than that."""
        quanta = self.all_points.quanta()

        def total_weight(block: WeightedBlock) -> Ints:
            return sum_by_group(block.each_weight, np.zeros(len(block.points), np.int64), 1, quanta)

        rate = np.inf
        if size < self.all_points.count:
            limbs = self.all_points.passes.aggregate(total_weight, operator.add)
            rate = size / to_floats(limbs, quanta)[0]
        return self.draw(lambda points: np.full(len(points), rate), 0, convert)

    def draw(
        self, rate: Callable[[Floats], Floats], salt: int, convert: Convert = _unsigned_zeros
    ) -> WeightedBlock:
        """Draw each point with the chance weight · rate(points), and weigh it by the inverse.

        The weighted sample estimates any sum over the rows without bias. Tasks send what `convert`
        makes of the points.
        """
        hash_points = self.all_points.hasher(self.seed)
        quanta = self.all_points.quanta()
        excess = self.excess
        typical = float(np.median(self.uniform.weights))

        def of_block(block: WeightedBlock) -> _Distinct:
            def of_range(start: int, stop: int) -> tuple[Ints, Hashes, Floats]:
                points = block.points[start:stop]
                hashes = hash_points(points)
                chances = rate(points)
                drawn = np.flatnonzero(
                    _draw_by_hash(hashes, np.uint64(salt), excess, typical, chances)
                )
                return start + drawn, hashes[drawn], chances[drawn]

            found = zip(*over_ranges(len(block.points), of_range, _CHUNK), strict=True)
            rows, hashes, chances = (np.concatenate(column) for column in found)
            return _collapse(block, rows, hashes, chances, quanta, convert)

        drawn = self.all_points.passes.aggregate(of_block, _union)
        return WeightedBlock(drawn.points, to_floats(drawn.limbs, quanta) / drawn.chances)


def make_sampler(all_points: WeightedPoints, least: int, most: int, seed: int) -> Sampler:
    """Return a sampler whose uniform sample has from `least` to `most` distinct points.

    If there are at most `most` distinct points, it has them all. Hashes are uniform, so a bound on
    them picks a known share. One pass is enough, unless copies make that share too few points.
    """
    quanta = all_points.quanta()
    share = 1.0 if all_points.count <= most else (1.2 * least + 100) / all_points.count
    while True:
        bound = np.uint64(min(int(share * 2**64), 2**64 - 1))
        scan = partial(
            _sample_and_sketch,
            bound=bound,
            size=most + 1,
            hash_points=all_points.hasher(seed),
            quanta=quanta,
        )
        found, sketch = all_points.passes.aggregate(
            scan, lambda a, b: (_union(a[0], b[0], most + 1), a[1] + b[1])
        )
        count = len(found.hashes)
        if share >= 1 or (count >= least and count / share > 1.1 * most):
            break
        share = 1.0 if count / share <= 1.1 * most else share * 1.2 * least / count
    uniform = WeightedBlock(found.points[:most], to_floats(found.limbs[:most], quanta))
    return Sampler(all_points, seed, uniform, share >= 1 and count <= most, sketch)


def sample_of(all_points: WeightedPoints, size: int, seed: int) -> tuple[WeightedBlock, bool]:
    """Return about `size` distinct points, weighted to stand for all rows, and whether that is all."""
    sampler = make_sampler(all_points, size, size, seed)
    if sampler.is_whole:
        return sampler.uniform, True
    return sampler.draw_about(size), False


def subsample(sample: WeightedBlock, size: int, random: np.random.Generator) -> WeightedBlock:
    """Return about `size` of a sample's points, reweighted. Heavy and far points are favoured."""
    points, weights = sample
    if len(points) <= size:
        return sample
    centre = np.average(points, axis=0, weights=weights)
    costs = weights * np.sqrt(squares_to_own(points, np.zeros(len(points), np.int32), centre[None]))
    importance = weights / weights.sum() + costs / (costs.sum() or 1) + 1 / len(points)
    chances = np.zeros(len(points))
    for _ in range(3):  # what a certain point cannot use goes to the others
        sure = chances >= 1
        chances = np.minimum(1, importance * (size - sure.sum()) / importance[~sure].sum() + sure)
    # Systematic sampling: a point is drawn if the running sum passes a whole number there.
    start = random.random()
    drawn = np.diff(np.floor(np.cumsum(chances) + start), prepend=np.floor(start)) > 0
    return WeightedBlock(points[drawn], weights[drawn] / chances[drawn])


def _sample_and_sketch(
    block: WeightedBlock,
    bound: np.uint64,
    size: int,
    hash_points: Callable[[Floats], Hashes],
    quanta: Floats,
) -> tuple[_Distinct, Ints]:
    """Return up to `size` distinct points with hashes up to `bound`, and the whole block's sketch."""
    points = block.points
    hashes = np.concatenate(over_ranges(len(points), lambda a, b: hash_points(points[a:b])))
    rows = np.flatnonzero(hashes <= bound)
    found = _collapse(block, rows, hashes[rows], np.ones(len(rows)), quanta)
    sample = _Distinct._make(column[:size] for column in found)
    return sample, _sketch(hashes, block.weights, quanta[0])


def _collapse(
    block: WeightedBlock,
    rows: Ints,
    hashes: Hashes,
    chances: Floats,
    quanta: Floats,
    convert: Convert = _unsigned_zeros,
) -> _Distinct:
    """Return the distinct points among `rows`, each with the weight of all its copies there."""
    order, starts, group = _runs(hashes)
    weights = block.weights[rows[order]] if len(block.weights) else np.ones(len(rows))
    first = order[starts]
    limbs = sum_by_group(weights, group, len(first), quanta)
    chunks = np.array_split(
        rows[first], len(first) * block.points.shape[1] // _CONVERTED_VALUES + 1
    )
    points = np.concatenate(in_parallel(lambda chunk: convert(block.points[chunk]), chunks))
    return _Distinct(hashes[first], points, limbs, chances[first])


def _union(a: _Distinct, b: _Distinct, size: int | None = None) -> _Distinct:
    """Merge two samples, adding the weights of shared points, and keep the `size` of least hash."""
    hashes, points, limbs, chances = _Distinct._make(map(np.concatenate, zip(a, b, strict=True)))
    order, starts, _ = _runs(hashes, "stable")  # which merges two sorted runs in linear time
    first = order[starts[:size]]
    limbs = np.add.reduceat(limbs[order], starts)[:size] if len(starts) else limbs
    return _Distinct(hashes[first], points[first], limbs, chances[first])


def _runs(
    hashes: Hashes, kind: Literal["stable", "quicksort"] = "quicksort"
) -> tuple[Ints, Ints, Ints]:
    """Return the sorting order, where each run of equal hashes starts in it, and each entry's run."""
    order = np.argsort(hashes, kind=kind)
    is_new = np.diff(hashes[order], prepend=~hashes[order[:1]]) != 0
    return order, np.flatnonzero(is_new), np.cumsum(is_new) - 1


@helper
def _bucket(point_hash: np.uint64, table: int) -> np.uint64:
    """Return the hash's bucket in one table of the sketch. Each table reads bits of its own."""
    return point_hash >> np.uint64(16 * table) & np.uint64(_SKETCH[1] - 1)


@kernel
def _sketch(hashes: Hashes, weights: Floats, quantum: float) -> Ints:
    """Return a count-min sketch (Cormode and Muthukrishnan 2005) of the weight at each point.

    `hashes` is (n,), and `weights` is (n,) or empty. The sketch has the shape `_SKETCH` and counts
    in whole quanta, so the sketches of blocks add up exactly.
    """
    tables = np.zeros(_SKETCH, np.int64)
    for row in range(len(hashes)):
        for table in range(_SKETCH[0]):
            tables[table, _bucket(hashes[row], table)] += int(weight_of(weights, row) / quantum)
    return tables


@kernel
def _draw_by_hash(
    hashes: Hashes, salt: np.uint64, excess: Floats, typical: float, chances: Floats
) -> Flags:
    """Flag the drawn points, and turn the (n,) `chances` from rates into probabilities, in place.

    A point's weight is estimated from the (tables, buckets) `excess`, and is at least `typical`.
    The random number comes from its hash and the salt, so its copies all get the same one.
    """
    drawn = np.empty(len(hashes), np.bool_)
    mixed_salt = mix(salt)
    for row in range(len(hashes)):
        weight = min(excess[0, _bucket(hashes[row], 0)], excess[1, _bucket(hashes[row], 1)])
        chances[row] = min(1.0, chances[row] * max(weight, typical))
        drawn[row] = uniform(hashes[row] ^ mixed_salt) < chances[row]
    return drawn
