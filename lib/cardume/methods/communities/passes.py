"""Moves and aggregates the nodes of a graph whose edges stay where they lie.

In a pass, every node looks at the labels that the pass began with, and proposes a move. The driver then
grants the proposals in the order of the nodes, if they still gain. Nothing depends on the shards.
"""

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from cardume.data.graph.shards import Arcs, Graph, Merging, Shard, assemble
from cardume.engine.dataset import DRIVER
from cardume.methods.communities.adjacency import (
    Lists,
    between_groups,
    compacted,
    lists_of,
    room_for_neighbours,
    total_by_label,
)
from cardume.methods.graphs.cuts import modularity
from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.jit import kernel
from cardume.progress import Timer

LEAST_GROUPS = 1_000  # no group gets more than this share of the volume, so the driver has a choice
_SPREADING_PASSES = 3
_GROUPING_PASSES = 6
_POLISHING_PASSES = 8
_LEAST_GAIN = 1e-3  # of the modularity, for which another pass is made
_EXACT_BITS = 50  # whole numbers that sum to this many bits do so exactly, in any order


class Level(NamedTuple):
    """A graph, whose nodes may be groups of those of a finer one."""

    graph: Graph
    edges: int
    volumes: Floats  # of each node, with the edges within it
    resolution: float
    slots: int
    is_grouped: bool = False  # if not, a node's volume is the weight of its edges in its shard

    @classmethod
    def of(cls, graph: Graph, resolution: float, slots: int) -> "Level":
        """Return the level of a graph that has no edges within its nodes."""
        pieces = graph.by_shard(lambda shard: (len(shard.targets), shard.totals(shard.weights)))
        arcs, volumes = zip(*pieces, strict=True)
        return cls(graph, sum(arcs) // 2, np.concatenate(volumes), resolution, slots)


class _Proposals(NamedTuple):
    """The nodes that would move, and for all nodes, the weight of their edges to other labels."""

    nodes: Ints
    labels: Ints
    gained: Floats  # the weight to the new label, less that to the old one
    leaving: Floats


def form_groups(level: Level, random: np.random.Generator, limited: bool) -> Ints:
    """Return each node's group, numbered from 0. `limited` keeps the groups small."""
    labels = random.permutation(level.graph.nodes).astype(np.int32)
    limit = level.volumes.sum() / LEAST_GROUPS if limited else np.inf
    for number in range(_GROUPING_PASSES):
        spreads = number < _SPREADING_PASSES
        labels = _granted(level, labels, _proposals(level, labels, limit, spreads), limit, spreads)
    return labels


def polish(level: Level, labels: Ints) -> Ints:
    """Move nodes between the communities for as long as that pays, and return the best labels."""
    best, most = labels, -np.inf
    for _ in range(_POLISHING_PASSES):
        proposals = _proposals(level, labels, np.inf, spreads=False)
        totals = np.bincount(labels, level.volumes)
        quality = modularity(proposals.leaving.sum(), totals, level.resolution)
        if quality <= most:  # neighbours that moved at once have undone each other's gains
            break
        best, most = labels, quality
        if 2 * proposals.gained.sum() <= _LEAST_GAIN * abs(quality) * totals.sum():
            break
        labels = _granted(level, labels, proposals, np.inf, spreads=False)
    return best


def _proposals(level: Level, labels: Ints, limit: float, spreads: bool) -> _Proposals:
    """Make a pass. Each task gets the labels, and their volumes as float32."""
    whole = level.volumes.sum()
    shares = (np.bincount(labels, level.volumes) / whole).astype(np.float32)
    within = (level.volumes / whole).astype(np.float32) if level.is_grouped else shares[:0]
    resolution = level.resolution

    def of_shard(shard: Shard) -> _Proposals:
        own = within[shard.nodes] * whole if len(within) else shard.totals(shard.weights)
        wanted, gained, leaving = _propose(
            lists_of(shard),
            shard.first,
            own.astype(np.float64),
            labels,
            shares,
            (resolution, whole, limit, spreads),
            room_for_neighbours(shard),
        )
        moving = np.flatnonzero(wanted != labels[shard.nodes]).astype(np.int32)
        return _Proposals(moving + shard.first, wanted[moving], gained[moving], leaving)

    return _Proposals(*map(np.concatenate, zip(*level.graph.by_shard(of_shard), strict=True)))


@kernel
def _propose(
    lists: Lists,
    first: int,
    volumes: Floats,
    labels: Ints,
    shares: np.ndarray,
    rules: tuple[float, float, float, bool],
    met: Ints,
) -> tuple[Ints, Floats, Floats]:
    """Return, for each of the shard's nodes, its best label, the weight gained, and the weight leaving.

    `volumes` is (shard's nodes,), and `shares` has each label's share of the `whole` volume. While
    labels *spread*, a slight difference in volume counts as none, and the lowest of equal labels wins.
    Where all weights are equal, groups would otherwise stay tiny, as the smallest is always the best.
    """
    resolution, whole, limit, spreads = rules
    wanted = np.empty(len(volumes), np.int32)
    gained, leaving = np.empty(len(volumes)), np.empty(len(volumes))
    to = np.zeros(len(shares))
    for row, volume in enumerate(volumes):
        own, cost = labels[first + row], resolution * volume
        count = total_by_label(lists, row, labels, to, met, 0)
        slight = volume / (lists[0][row + 1] - lists[0][row] + 1) / 4 if spreads else 0.0
        kept = to[own]
        best, most = own, kept - max(cost * (shares[own] - volume / whole), slight)
        reached, outward = kept, 0.0
        for label in met[:count]:
            weight = to[np.uintp(label)]
            to[np.uintp(label)] = 0
            if label == own:
                continue
            outward += weight
            if weight - slight < most:  # so most labels' shares are never read
                continue
            gain = weight - max(cost * shares[label], slight)
            is_better = gain > most or (spreads and gain == most and label < best and weight > 0)
            if is_better and shares[label] * whole + volume <= limit:
                best, most, reached = label, gain, weight
        wanted[row], gained[row], leaving[row] = best, reached - kept, outward
    return wanted, gained, leaving


def _granted(
    level: Level, labels: Ints, proposals: _Proposals, limit: float, spreads: bool
) -> Ints:
    """Return the labels after the moves, numbered from 0 in their own order."""
    labels = labels.copy()
    totals = np.bincount(labels, level.volumes)
    rate = 0.0 if spreads else level.resolution / totals.sum()
    _grant(*proposals[:3], level.volumes, rate, limit, labels, totals, np.bincount(labels))
    return compacted(labels)[0]


@kernel
def _grant(
    nodes: Ints,
    wanted: Ints,
    gained: Floats,
    volumes: Floats,
    rate: float,
    limit: float,
    labels: Ints,
    totals: Floats,
    sizes: Ints,
) -> None:
    """Make each of the (m,) moves that still gains, and update the labels and their `totals`.

    `sizes` are the labels' counts before. A lone node that another has joined stays, or two would swap.
    """
    is_joined = np.zeros(len(totals), np.bool_)
    for move, node in enumerate(nodes):
        old, new, volume = labels[node], wanted[move], volumes[node]
        if (sizes[old] == 1 and is_joined[old]) or totals[new] + volume > limit:
            continue
        if gained[move] >= rate * volume * (totals[new] - totals[old] + volume):
            labels[node] = new
            totals[old] -= volume
            totals[new] += volume
            is_joined[new] = True


@contextmanager
def aggregate(level: Level, groups: Ints, timer: Timer) -> Iterator[Level]:
    """Yield the level that has a node for each group. Its weights are whole numbers, in a new unit."""
    count = int(groups.max()) + 1
    exponent = _EXACT_BITS - math.frexp(level.volumes.sum())[1]

    def of_shard(shard: Shard) -> tuple[Arcs, list[tuple[int, int]]]:
        whole_numbers = shard._replace(weights=np.rint(np.ldexp(shard.weights, exponent)))
        arcs = between_groups(whole_numbers, groups, count).once
        return arcs, [(DRIVER, len(arcs.targets))]

    with timer.phase("aggregate", f"joining the edges of {count:,} groups"):
        arcs, counts = level.graph.shards.cache_and_emit(of_shard)
        merging = Merging("max", are_distances=False)
        graph = assemble(arcs, sum(counts.collect()), count, merging, level.slots, None)
        arcs.release()
    with graph.for_passes() as graph:
        edges = graph.aggregate(lambda shard: len(shard.targets), operator.add) // 2
        volumes = np.ldexp(np.bincount(groups, level.volumes), exponent)
        yield level._replace(graph=graph, edges=edges, volumes=volumes, is_grouped=True)
    graph.shards.release()
