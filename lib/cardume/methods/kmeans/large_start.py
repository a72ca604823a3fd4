"""`--init auto` for hundreds of clusters or more, among many features.

The driver works on the byte codes of a large sample (see `spatial/codes.py`), in which each point keeps
a *shortlist* of its nearest centres. k-means++ picks more centres than are wanted, many at a time.
Points then move between the clusters on their shortlists, as in Hartigan's method, and the clusters
that cost least to merge are merged until k are left. Fresh shortlists and more moves follow.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cardume.methods.centres.problem import Problem
from cardume.methods.kmeans.settings import KMeansSettings
from cardume.numeric.arrays import Flags, Float32s, Floats, Ints
from cardume.numeric.jit import helper, kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import LANES, load, prefetch, splat, store, total
from cardume.spatial.cells import Shortlists
from cardume.spatial.codes import Bytes, Coder, Codes, Packs, decode

_LEAST_K, _LEAST_AXES = 512, 24  # a change to these changes labels
_ROWS_PER_CLUSTER = 256
_SAMPLE_BYTES = 2**28  # of codes, unless k needs more
_SPARE = 1 / 8  # of k: the centres that are picked only to be merged away
_SEEDING_ROUNDS = 24
_SHORTLIST = 8
_MOST_SWAPS = 8  # rounds, in each of which the costliest points get centres, and as many are merged
_SWAPPED_ONE_IN = 32
_LEAST_GAIN = 0.005  # of the error, for another such round
_MOST_BLUR = 0.05  # of the error, that the codes' own errors may amount to
_SWEEPS = 2  # over all points, with the same shortlists
_MOVED_AT_ONCE = 4_096  # points that choose their clusters side by side, before the means follow


class _Clusters(NamedTuple):
    """A partition of the sample."""

    labels: Ints  # (n,)
    means: Float32s  # (clusters, width) in the coder's unit, padded with zeros to whole vectors
    mass: Floats  # (clusters,)


def is_large(k: int, axes: int) -> bool:
    """Return whether such a problem gets this start, in place of the search."""
    return k >= _LEAST_K and axes >= _LEAST_AXES


def large_start(problem: Problem[KMeansSettings], random: Generator) -> Floats | None:
    """Return (k, d) centres near a local optimum, or None if the codes are too coarse to find them."""
    k, axes = problem.k, problem.all_points.dimensions
    coder = Coder.around(problem.sampler.uniform.points[:256])
    codes, weights = _sample(problem, coder)
    lists, seeds = _seeded(codes, weights, min(round(k * (1 + _SPARE)), len(weights)), random)
    labels = lists.centres[:, 0].copy()
    labels[seeds] = np.arange(len(seeds))  # so that no cluster is empty, even among equal codes
    clusters = _settled(codes, weights, lists, labels, k)
    squares = _squares(codes, clusters)
    blur = math.fsum(weights * codes.errors.astype(np.float64) ** 2)
    for _ in range(_MOST_SWAPS):  # k-means++ passes over some small, far groups
        labels, error = clusters.labels.copy(), math.fsum(weights * squares)
        farthest = _farthest(labels, weights * squares, k // _SWAPPED_ONE_IN)
        labels[farthest] = k + np.arange(len(farthest))
        lists.extend(codes, Packs.of(codes, farthest), k)
        clusters = _settled(codes, weights, lists, labels, k)
        squares = _squares(codes, clusters)
        if math.fsum(weights * squares) >= error * (1 - _LEAST_GAIN):
            break
    if blur > _MOST_BLUR * math.fsum(weights * squares):
        return None
    lists = Shortlists.empty(len(weights), _SHORTLIST)
    lists.extend(codes, Packs.of(Coder(np.zeros(axes), 1.0).encode(_means(clusters, axes))))
    _move_points(codes, weights, lists, clusters)
    return coder.origin + _means(clusters, axes) * coder.unit


def _settled(codes: Codes, weights: Floats, lists: Shortlists, labels: Ints, k: int) -> _Clusters:
    """Move the points from these labels, and merge down to k clusters, which the lists then name."""
    clusters = _clusters_of(codes, weights, labels, int(labels.max()) + 1)
    _move_points(codes, weights, lists, clusters)
    while len(clusters.mass) > k:
        merged = _merged(clusters, lists, k)
        lists.centres[:] = merged[lists.centres]
        clusters = _clusters_of(codes, weights, merged[clusters.labels], int(merged.max()) + 1)
    return clusters


def _farthest(labels: Ints, costs: Floats, count: int) -> Ints:
    """Return up to `count` of the costliest points, each from another cluster that it does not empty."""
    order = np.argsort(-costs, kind="stable")
    order = order[np.bincount(labels)[labels[order]] > 1]
    return order[np.sort(np.unique(labels[order], return_index=True)[1])[:count]]


def _squares(codes: Codes, clusters: _Clusters) -> Floats:
    return _squares_to_means(codes.words.view(np.uint8), codes.steps, clusters)


def _means(clusters: _Clusters, axes: int) -> Floats:
    return clusters.means[:, :axes].astype(np.float64)


def _sample(problem: Problem[KMeansSettings], coder: Coder) -> tuple[Codes, Floats]:
    """Return the codes of at least k distinct points in the order of their hashes, and their weights."""
    sampler, k = problem.sampler, problem.k
    size = max(min(_ROWS_PER_CLUSTER * k, _SAMPLE_BYTES // len(coder.origin)), 4 * k)
    table, weights = sampler.draw_about(size, lambda points: coder.encode(points).as_table())
    codes = Codes.from_table(table.view(np.int32))
    if len(weights) < len(sampler.uniform.weights):
        codes, weights = coder.encode(sampler.uniform.points), sampler.uniform.weights
    return codes, (weights / weights.max()).clip(min=1e-30)


def _seeded(
    codes: Codes, weights: Floats, count: int, random: Generator
) -> tuple[Shortlists, Ints]:
    """Pick `count` points as k-means++ would, in rounds. Return the shortlists among them, and them."""
    lists = Shortlists.empty(len(weights), _SHORTLIST)
    seeds = np.empty(count, np.int64)
    step = -(-count // (_SEEDING_ROUNDS * LANES)) * LANES
    for first in range(0, count, step):
        costs = weights * (lists.estimates[:, 0].clip(min=1e-30) if first else 1)
        # The least of these are a draw without replacement, in proportion to the costs.
        with np.errstate(divide="ignore", over="ignore"):
            waits = (random.exponential(size=len(costs)) / costs).clip(max=1e300)
        waits[seeds[:first]] = np.inf
        picked = seeds[first : first + step]
        picked[:] = np.sort(np.argpartition(waits, len(picked) - 1)[: len(picked)])
        lists.extend(codes, Packs.of(codes, picked), first)
    return lists, seeds


def _clusters_of(codes: Codes, weights: Floats, labels: Ints, count: int) -> _Clusters:
    width = -(-4 * codes.words.shape[1] // LANES) * LANES
    clusters = _Clusters(labels, np.zeros((count, width), np.float32), np.zeros(count))
    _add_points(codes.words.view(np.uint8), codes.steps, weights, clusters)
    return clusters


def _move_points(codes: Codes, weights: Floats, lists: Shortlists, clusters: _Clusters) -> None:
    """Move each point to the cluster on its shortlist where it costs least, for a few sweeps."""
    numbers, chosen = codes.words.view(np.uint8), np.empty(len(weights), np.int32)
    for _ in range(_SWEEPS):
        for first in range(0, len(weights), _MOVED_AT_ONCE):
            stop = min(first + _MOVED_AT_ONCE, len(weights))

            def choose(a: int, b: int, first: int = first) -> None:
                _choose(
                    numbers,
                    codes.steps,
                    weights,
                    lists.centres,
                    clusters,
                    first + a,
                    first + b,
                    chosen,
                )

            over_ranges(stop - first, choose, 1024)
            _move(numbers, codes.steps, weights, chosen, first, stop, clusters)


def _merged(clusters: _Clusters, lists: Shortlists, k: int) -> Ints:
    """Return each cluster's new number, after merging the cheapest pairs towards k clusters.

    A cluster's partners are on the shortlist of one of its points, or else next to it in number.
    """
    count = len(clusters.mass)
    a_point = np.empty(count, np.int64)
    a_point[clusters.labels] = np.arange(len(clusters.labels))
    partners = np.column_stack(
        [lists.centres[a_point], np.roll(np.arange(count, dtype=np.int32), 1)]
    )
    costs = _merge_costs(clusters, partners)
    into = _match(np.argsort(costs.ravel(), kind="stable"), partners, count - k)
    return np.unique(into, return_inverse=True)[1].astype(np.int32)


@kernel
def _merge_costs(clusters: _Clusters, partners: Ints) -> Floats:
    """Return by how much the error would rise if a cluster joined each of its (clusters, m) partners."""
    costs = np.empty(partners.shape)
    for own in range(len(partners)):
        for at, other in enumerate(partners[own]):
            a, b = clusters.mass[own], clusters.mass[other]
            costs[own, at] = a * b / (a + b) * _square(clusters.means[own], clusters.means[other])
    return costs


@kernel
def _match(order: Ints, partners: Ints, most: int) -> Ints:
    """Pair up to `most` clusters with partners, taken in flat `order`. Return what each one joins."""
    into = np.arange(len(partners))
    is_taken: Flags = np.zeros(len(partners), np.bool_)
    for entry in order:
        own, other = entry // partners.shape[1], partners.flat[entry]
        if most and own != other and not (is_taken[own] or is_taken[other]):
            is_taken[own] = is_taken[other] = True
            into[own] = other
            most -= 1
    return into


@kernel
def _add_points(numbers: Bytes, steps: Float32s, weights: Floats, clusters: _Clusters) -> None:
    """Add each of n codes, whose bytes are `numbers`, to the mean and the mass of its cluster."""
    point = np.zeros(clusters.means.shape[1], np.float32)
    for row in range(len(weights)):
        decode(numbers[row], steps[row], point)
        _shift(clusters, clusters.labels[row], point, weights[row])


@kernel
def _squares_to_means(numbers: Bytes, steps: Float32s, clusters: _Clusters) -> Floats:
    """Return the squared distance from each of n codes to the mean of its cluster."""
    point, squares = np.zeros(clusters.means.shape[1], np.float32), np.empty(len(steps))
    for row in range(len(steps)):
        decode(numbers[row], steps[row], point)
        squares[row] = _square(point, clusters.means[clusters.labels[row]])
    return squares


@kernel
def _choose(
    numbers: Bytes,
    steps: Float32s,
    weights: Floats,
    shortlists: Ints,
    clusters: _Clusters,
    start: int,
    stop: int,
    chosen: Ints,
) -> None:
    """Write into `chosen` where the points [start, stop) cost least, once the means have followed."""
    means, mass = clusters.means, clusters.mass
    point = np.zeros(means.shape[1], np.float32)
    for row in range(start, stop):
        for other in shortlists[min(row + 1, stop - 1)]:
            for axis in range(0, min(means.shape[1], 64), 16):
                prefetch(means, other * means.shape[1] + axis)
        decode(numbers[row], steps[row], point)
        own, weight = clusters.labels[row], weights[row]
        chosen[row] = own
        least = mass[own] / max(mass[own] - weight, 1e-300) * _square(point, means[own])
        for other in shortlists[row]:
            if other != own:
                cost = mass[other] / (mass[other] + weight) * _square(point, means[other])
                if cost < least:
                    chosen[row], least = other, cost


@kernel
def _move(
    numbers: Bytes,
    steps: Float32s,
    weights: Floats,
    chosen: Ints,
    start: int,
    stop: int,
    clusters: _Clusters,
) -> None:
    """Move the points [start, stop) to their `chosen` clusters. No cluster gives up its last point."""
    point = np.zeros(clusters.means.shape[1], np.float32)
    for row in range(start, stop):
        own = clusters.labels[row]
        if chosen[row] != own and clusters.mass[own] > weights[row] * (1 + 1e-3):
            decode(numbers[row], steps[row], point)
            _shift(clusters, own, point, -weights[row])
            _shift(clusters, chosen[row], point, weights[row])
            clusters.labels[row] = chosen[row]


@helper
def _shift(clusters: _Clusters, cluster: int, point: Float32s, weight: float) -> None:
    """Add a point to a cluster's mean and mass, or remove it if `weight` is negative."""
    clusters.mass[cluster] += weight
    mean, share = clusters.means[cluster], splat(np.float32(weight / clusters.mass[cluster]))
    for start in range(0, len(point), LANES):
        store(mean, start, load(mean, start) + (load(point, start) - load(mean, start)) * share)


@helper
def _square(a: Float32s, b: Float32s) -> np.float32:
    """Return the squared distance of two points whose width is a multiple of LANES."""
    sums = splat(np.float32(0))
    for start in range(0, len(a), LANES):
        apart = load(a, start) - load(b, start)
        sums = sums + apart * apart
    return total(sums)
