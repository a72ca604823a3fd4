"""A distributed undirected graph over the nodes 0 to n - 1.

An *arc* is a directed edge as the input lists it. `assemble` merges the arcs between two nodes into
one edge. A *shard* holds the adjacency lists of a range of nodes, in compressed sparse row form, so
each edge is stored at both its ends.
"""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cardume.engine.dataset import DRIVER, Dataset, Passes, U
from cardume.engine.threads import ThreadDataset
from cardume.errors import confirm_count
from cardume.numeric.arrays import Flags, Floats, Ints, grouped
from cardume.numeric.jit import helper, kernel
from cardume.numeric.sorting import sort_keys, tied_positions
from cardume.numeric.unionfind import join_pairs, number_sets, point_to_roots, union

DRIVER_EDGES = 12_000_000  # as listed; the driver needs about 100 bytes for each
_EDGES_PER_SHARD = 3_000_000
_EDGES_PER_TASK = 12_000_000  # tasks are large, as each gets a copy of the vectors in a product
_ARC_BYTES = 16
ALL_ONE = np.empty(0)
# What becomes of the weights that an edge has in its two directions.
RULES = ("equal", "max", "mean", "geometric", "mutual")
_EQUAL, _MAX, _MEAN, _GEOMETRIC, _MUTUAL = range(len(RULES))


class Arcs(NamedTuple):
    """Directed edges. A target of -1 says only that the source exists."""

    sources: Ints
    targets: Ints
    weights: Floats  # empty if each is 1

    def take(self, rows: Ints | Flags | slice) -> "Arcs":
        """Return the arcs that `rows` selects."""
        weights = self.weights[rows] if len(self.weights) else ALL_ONE
        return Arcs(self.sources[rows], self.targets[rows], weights)

    @classmethod
    def stack(cls, pieces: list["Arcs"]) -> "Arcs":
        """Concatenate one or more sets of arcs."""
        if len(pieces) == 1:
            return pieces[0]
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))


class Shard(NamedTuple):
    """The adjacency lists of a range of nodes, with no loops and no repeated edges.

    Node `first + i` has the neighbours `targets[starts[i]:starts[i + 1]]`, in rising order.
    """

    first: int
    starts: Ints
    targets: Ints
    weights: Floats
    clash: tuple[int, int] | None = None  # an edge that broke the rule "equal"

    @classmethod
    def stack(cls, shards: list["Shard"]) -> "Shard":
        """Join one or more shards whose ranges follow each other."""
        if len(shards) == 1:
            return shards[0]
        counts = np.concatenate([[0], *(np.diff(shard.starts) for shard in shards)])
        targets = np.concatenate([shard.targets for shard in shards])
        weights = np.concatenate([shard.weights for shard in shards])
        return cls(shards[0].first, np.cumsum(counts), targets, weights)

    @property
    def nodes(self) -> slice:
        """Return the range of nodes that the shard holds."""
        return slice(self.first, self.first + len(self.starts) - 1)

    @property
    def sources(self) -> Ints:
        """Return the source node of each entry of `targets`."""
        nodes = np.arange(self.nodes.start, self.nodes.stop, dtype=np.int32)
        return np.repeat(nodes, np.diff(self.starts))

    @property
    def once(self) -> Arcs:
        """Return the edges that lead to a higher node, so that all shards list each edge once."""
        arcs = Arcs(self.sources, self.targets, self.weights)
        return arcs.take(arcs.sources < arcs.targets)

    def totals(self, values: Floats) -> Floats:
        """Return, for each node, the sum of the `values` of its edges."""
        return _totals(self.starts, values)

    def only(self, kept: Flags) -> "Shard":
        """Return the shard with only the flagged edges."""
        if kept.all():
            return self
        starts = np.append(0, np.cumsum(kept))[self.starts]
        return Shard(self.first, starts, self.targets[kept], self.weights[kept])


@dataclass(frozen=True)
class Graph:
    """An undirected weighted graph, as a dataset of shards."""

    nodes: int
    shards: Dataset[Shard]  # each edge is with both its ends
    passes: Passes[Shard] | None = None  # the same shards, if they are ready to be read many times

    @contextmanager
    def for_passes(self) -> Iterator["Graph"]:
        """Yield the graph in a form that is cheap to `aggregate` many times."""
        with closing(self.shards.for_passes()) as passes:
            yield replace(self, passes=passes)

    def aggregate(self, function: Callable[[Shard], U], combine: Callable[[U, U], U]) -> U:
        """Apply the function to each shard, and combine its results in any order."""
        if self.passes:
            return self.passes.aggregate(function, combine)
        return self.shards.map(function).reduce(combine)

    def by_shard(self, measure: Callable[[Shard], U]) -> list[U]:
        """Collect what `measure` gives for each shard, in the order of their nodes."""
        if self.passes:
            pieces = self.aggregate(lambda shard: [(shard.first, measure(shard))], operator.add)
        else:
            pieces = self.shards.map(lambda shard: (shard.first, measure(shard))).collect()
        return [values for _, values in sorted(pieces, key=operator.itemgetter(0))]

    def gathered(self) -> Shard:
        """Return the whole graph as one shard at the driver."""
        return Shard.stack(self.by_shard(lambda shard: shard))

    @property
    def is_distributed(self) -> bool:
        """Return whether the shards are at the executors, and not at the driver."""
        return not isinstance(self.shards, ThreadDataset)

    def changed(self, change: Callable[[Shard], Shard]) -> "Graph":
        """Return the graph with `change` applied to each shard."""
        return Graph(self.nodes, self.shards.map(change))

    def by_node(self, measure: Callable[[Shard], Any]) -> Any:
        """Collect the values that `measure` gives for each shard's nodes, in the order of the nodes.

        A sum over the result therefore does not depend on the sharding.
        """
        return np.concatenate(self.by_shard(measure))

    def components(self, counts: Callable[[Shard], Shard] = lambda shard: shard) -> Ints:
        """Return each node's connected component, using only the edges that `counts` keeps.

        Components are numbered in the order of their first nodes.
        """
        nodes = self.nodes

        def forest(shard: Shard) -> Ints:
            parent = np.arange(nodes, dtype=np.int32)
            counted = counts(shard)
            _join_upwards(counted.first, counted.starts, counted.targets, parent)
            point_to_roots(parent)
            return parent

        def joined(parent: Ints, other: Ints) -> Ints:
            parent = parent.copy()
            join_pairs(parent, np.arange(nodes, dtype=np.int32), other)
            return parent

        component = self.aggregate(forest, joined).astype(np.int64)
        number_sets(component, np.ones(nodes, np.bool_))
        return component


class Merging(NamedTuple):
    """How the arcs between two nodes become one edge."""

    rule: str  # one of RULES
    are_distances: bool  # if so, repeats take their least weight; similarities are summed


def assemble(
    arcs: Dataset[Arcs],
    count: int,
    nodes: int,
    merging: Merging,
    slots: int,
    partitions: int | None,
) -> Graph:
    """Merge `count` arcs into an undirected graph, and cache its shards.

    A small graph is gathered at the driver, unless `partitions` is given.
    """
    if partitions is None and (count <= DRIVER_EDGES or isinstance(arcs, ThreadDataset)):
        arcs = ThreadDataset(arcs.collect(count * _ARC_BYTES))
    wanted = partitions or math.ceil(max(count, 1) / _EDGES_PER_SHARD / slots) * slots
    nodes_per_shard = math.ceil(nodes / (wanted if partitions or count > 50_000 else 1))
    shards = math.ceil(nodes / nodes_per_shard)
    tasks = min(shards, partitions or math.ceil(max(count, 1) / _EDGES_PER_TASK / slots) * slots)

    def build(key_and_records: tuple[int, list[Arcs]]) -> tuple[Shard, list[tuple[int, int]]]:
        key, records = key_and_records
        first = key * nodes_per_shard
        arrived = Arcs.stack(records)
        stop = min(first + nodes_per_shard, nodes)
        outgoing = np.count_nonzero((first <= arrived.sources) & (arrived.sources < stop))
        return _build_shard(arrived, first, stop, nodes, merging), [(DRIVER, int(outgoing))]

    groups = arcs.emit(partial(_to_both_ends, nodes_per_shard, shards)).group_by_key(tasks)
    built, counts = groups.cache_and_emit(build)
    confirm_count("edges", count, sum(counts.collect()))
    return Graph(nodes, built)


def _to_both_ends(nodes_per_shard: int, shards: int, arcs: Arcs) -> Iterator[tuple[int, Arcs]]:
    """Address each arc to the shards of its ends. Every shard gets a record, so that it exists."""
    if shards == 1:
        yield 0, arcs
        return
    source_shard, target_shard = arcs.sources // nodes_per_shard, arcs.targets // nodes_per_shard
    crossing = np.flatnonzero((source_shard != target_shard) & (target_shard >= 0))
    rows = np.concatenate([np.arange(len(source_shard)), crossing])
    records = dict(grouped(np.concatenate([source_shard, target_shard[crossing]]), shards))
    for shard in range(shards):
        yield shard, arcs.take(rows[records.get(shard, rows[:0])])


def _build_shard(arcs: Arcs, first: int, stop: int, nodes: int, merging: Merging) -> Shard:
    """Build the shard of the nodes [first, stop) from the arcs that touch them."""
    bits = nodes.bit_length()
    keys, weights = _half_edges(*arcs, first, stop, bits)
    if len(weights):
        weights = weights[sort_keys(keys, (stop - first).bit_length() + bits + 1)]
        tied = tied_positions(keys)
        weights[tied] = weights[tied][np.lexsort((weights[tied], keys[tied]))]  # one order of sums
    else:
        keys.sort()
    starts = np.zeros(stop - first + 1, np.int64)
    targets, merged, clash = _merge(
        keys, weights, bits, RULES.index(merging.rule), merging.are_distances, starts
    )
    ends = (first + (clash >> bits), clash & (1 << bits) - 1) if clash >= 0 else None
    return Shard(first, np.cumsum(starts), targets, merged, ends)


@kernel
def _half_edges(
    sources: Ints, targets: Ints, weights: Floats, first: int, stop: int, bits: int
) -> tuple[Ints, Floats]:
    """Return a sort key and a weight for each end of an arc that lies in [first, stop).

    The inputs are (arcs,), though `weights` may be empty, and the returned weights then are too.
    From its high bits down, a key holds the end's row in the shard, the other end in `bits` bits,
    and a bit that is set if the arc comes in. Loops and arcs with no target are dropped.
    """
    # Every end is written, but only those that count are kept, so one spare entry is needed.
    keys = np.empty(2 * len(sources) + 1, np.int64)
    values = np.empty(2 * len(weights) + 1)
    count = 0
    for arc in range(len(sources)):
        a, b = np.int64(sources[arc]), np.int64(targets[arc])
        for inward, (own, other) in enumerate(((a, b), (b, a))):
            keys[count] = ((own - first) << bits | other) << 1 | inward
            if len(weights):
                values[count] = weights[arc]
            count += (first <= own) & (own < stop) & (b >= 0) & (a != b)
    return keys[:count], values[: count if len(weights) else 0]


@kernel
def _merge(
    keys: Ints, weights: Floats, bits: int, rule: int, are_distances: bool, counts: Ints
) -> tuple[Ints, Floats, int]:
    """Merge the sorted keys of `_half_edges` into edges, and return their targets and weights.

    `weights` matches `keys` or is empty. Each row's degree is added to `counts[row + 1]`. The third
    result is the first edge that breaks the rule "equal", as its key without the last bit, or -1.
    """
    targets = np.empty(len(keys), np.int32)
    merged = np.empty(len(keys))
    edges = 0
    at = 0
    clash = -1
    while at < len(keys):
        edge = keys[at] >> 1
        outward, at = _pooled(keys, weights, at, edge << 1, are_distances)
        inward, at = _pooled(keys, weights, at, edge << 1 | 1, are_distances)
        if rule == _EQUAL and clash < 0 and abs(outward - inward) > 1e-12 * outward:
            clash = edge
        weight = _both_ways(outward, inward, rule, are_distances)
        if not math.isnan(weight):
            targets[edges] = edge & (1 << bits) - 1
            merged[edges] = weight
            counts[(edge >> bits) + 1] += 1
            edges += 1
    return targets[:edges], merged[:edges], clash


@helper
def _pooled(
    keys: Ints, weights: Floats, at: int, key: int, are_distances: bool
) -> tuple[float, int]:
    """Return the weight of the repeats of `key` that start at `at`, or NaN for none, and their end.

    Similarities are summed. Of distances the first counts, which is the least as they are sorted.
    """
    start = at
    total = 0.0
    while at < len(keys) and keys[at] == key:
        if at == start or not are_distances:
            total += weights[at] if len(weights) else 1.0
        at += 1
    return total if at > start else math.nan, at


@helper
def _both_ways(a: float, b: float, rule: int, are_distances: bool) -> float:
    """Return an edge's weight from those of its two directions. NaN, in and out, means no edge."""
    if math.isnan(a) or math.isnan(b):
        given = b if math.isnan(a) else a
        if rule == _MUTUAL or (rule == _GEOMETRIC and not are_distances):
            return math.nan
        return given / 2 if rule == _MEAN and not are_distances else given
    if rule == _GEOMETRIC:
        return math.sqrt(a * b)
    return (a + b) / 2 if rule == _MEAN else max(a, b)


@kernel
def _join_upwards(first: int, starts: Ints, targets: Ints, parent: Ints) -> None:
    """Join each node of a shard to its higher neighbours in the (all nodes,) `parent`."""
    for row in range(len(starts) - 1):
        node = parent[first + row]  # which is in its set, and has the type of the targets
        for target in targets[starts[row] : starts[row + 1]]:
            if target > first + row:
                union(parent, node, target)


@kernel
def _totals(starts: Ints, values: Floats) -> Floats:
    """Return each node's sum of the (edges,) `values`, given the (nodes + 1,) offsets `starts`."""
    totals = np.zeros(len(starts) - 1)
    for node in range(len(totals)):
        for value in values[starts[node] : starts[node + 1]]:
            totals[node] += value
    return totals
