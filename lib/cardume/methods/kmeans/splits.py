"""Bisecting k-means. The splits are found on a sample, then all adjusted together on all rows.

A cluster's height is the root of twice its sum of squares, and the highest is split next.
"""

import heapq
from functools import partial
from typing import NamedTuple

import numpy as np

from cardume.data.weighted import WeightedBlock, WeightedPoints
from cardume.methods.centres.lloyd_step import ClusterSums, lloyd_step
from cardume.methods.centres.plusplus import greedy_plus_plus
from cardume.methods.centres.problem import Problem
from cardume.methods.kmeans.descent import descend, new_assignment
from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.jit import lean_kernel
from cardume.numeric.parallel import in_parallel, over_ranges
from cardume.spatial.distance import squared_between

MAX_LEAVES = 10_000
_TRIES = 4  # runs of 2-means for each split
_PASSES = 3  # over all rows, to adjust the centres that a sample gave


class Limits(NamedTuple):
    """When to stop splitting."""

    leaves: int
    height: float = 0.0  # a cluster is split only if it is higher
    weight: float = 0.0  # and only if it weighs at least this
    steps: int = 100  # the most iterations in a run of 2-means


class Splits(NamedTuple):
    """A binary tree of centres. Node 0 is the root, and siblings are adjacent, after their parent."""

    centres: Floats  # (nodes, d)
    left: Ints  # (nodes,) the left child, or 0 in a leaf

    @property
    def leaves(self) -> Ints:
        """Return the nodes that are not split."""
        return np.flatnonzero(self.left == 0)

    def leaf_of(self, points: Floats) -> Ints:
        """Return each point's position in `leaves`, found by going to the nearer child at each split."""
        labels = np.empty(len(points), np.int32)
        leaf = np.cumsum(self.left == 0) - 1
        over_ranges(len(points), lambda a, b: _descend_tree(*self, leaf, points[a:b], labels[a:b]))
        return labels


def find_splits(problem: Problem, limits: Limits) -> tuple[Splits, ClusterSums]:
    """Split as far as the limits allow. Return the splits, and each leaf's sums about its own mean."""
    splits = _split_sample(problem.sample, limits, problem.random())
    found = _leaf_sums(problem.all_points, splits)
    for _ in range(0 if problem.sampler.is_whole else _PASSES):
        moved = splits._replace(centres=pooled(splits, found)[0])
        again = _leaf_sums(problem.all_points, moved)
        if not again.rows.all():
            break
        splits, found = moved, again
    return splits, found


def _split_sample(sample: WeightedBlock, limits: Limits, random: np.random.Generator) -> Splits:
    """Split the highest cluster in turn, until the limits allow no more."""
    centres: list[Floats] = []
    left: list[int] = []
    waiting: list[tuple[float, int, WeightedBlock]] = []  # a heap of the leaves, the highest first

    def add(members: WeightedBlock, centre: Floats) -> None:
        offsets = members.points - members.points[0]
        offsets -= np.average(offsets, axis=0, weights=members.weights)
        height = np.sqrt(2 * np.einsum("i,ij,ij", members.weights, offsets, offsets))
        if members.weights.sum() < limits.weight:
            height = 0
        heapq.heappush(waiting, (-height, len(left), members))
        centres.append(centre)
        left.append(0)

    add(sample, sample.points[0])
    while len(waiting) < limits.leaves and -waiting[0][0] > limits.height:
        _, node, members = heapq.heappop(waiting)
        tries = in_parallel(partial(_two_means, members, limits.steps), random.spawn(_TRIES))
        pair = min(tries, key=lambda tried: tried[0])[1]
        side = Splits(pair[[0, 0, 1]], np.array([1, 0, 0])).leaf_of(members.points)
        left[node] = len(left)
        for at in (0, 1):
            add(members.part(side == at), pair[at])
    return Splits(np.array(centres), np.array(left))


def _two_means(
    members: WeightedBlock, steps: int, random: np.random.Generator
) -> tuple[float, Floats]:
    """Run 2-means once, and return its cost and its two centres."""
    pair = greedy_plus_plus(members, 2, random)
    return descend(*members, pair, new_assignment(len(members.points)), np.inf, steps)[0], pair


def _leaf_sums(all_points: WeightedPoints, splits: Splits) -> ClusterSums:
    """Return each leaf's cluster sums over all points, with its cost taken about its own mean."""
    centres = splits.centres[splits.leaves]
    found = lloyd_step(all_points, centres, splits.leaf_of)
    excess = found.weights * ((found.means - centres) ** 2).sum(axis=1)
    return found._replace(costs=(found.costs - excess).clip(min=0))


def pooled(splits: Splits, found: ClusterSums) -> tuple[Floats, Floats]:
    """Return every node's mean and sum of squares, pooled upwards from those of the leaves."""
    means = splits.centres.copy()
    weights, costs = np.zeros((2, len(splits.left)))
    means[splits.leaves] = found.means
    weights[splits.leaves] = found.weights
    costs[splits.leaves] = found.costs
    for node in np.flatnonzero(splits.left)[::-1]:
        a, b = splits.left[node], splits.left[node] + 1
        weights[node] = weights[a] + weights[b]
        apart = means[b] - means[a]
        means[node] = means[a] + apart * weights[b] / weights[node]
        costs[node] = costs[a] + costs[b] + apart @ apart * weights[a] * weights[b] / weights[node]
    return means, costs


@lean_kernel
def _descend_tree(centres: Floats, left: Ints, leaf: Ints, points: Floats, labels: Ints) -> None:
    """Write the leaf that each of the (n, d) points descends to into the (n,) labels.

    `leaf`, (nodes,), has the number of each node that is a leaf. A tie goes to the left child.
    """
    for row in range(len(points)):
        node = 0
        while left[node]:
            node = left[node]
            to_right = squared_between(points[row], centres[node + 1])
            to_left = squared_between(points[row], centres[node])
            node += to_right < to_left
        labels[row] = leaf[node]
