"""Distances in a graph: its spanning forest, and its missing edges filled by shortest paths."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cardume.data.graph.shards import Arcs, Graph, Shard
from cardume.errors import InputError
from cardume.methods.trees.dendrogram import Dendrogram
from cardume.methods.trees.kruskal import needed_edges
from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.jit import helper, lean_kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.simd import LANES
from cardume.numeric.unionfind import connected_components, first_members
from cardume.spatial.pairwise import FARTHEST, Distances

MAX_MATRIX_NODES = 20_000
_WIDEST_RANGE = 1e55  # the ratio of the longest edge to the shortest that float32 can hold


def spanning_forest(graph: Graph) -> Dendrogram:
    """Return the minimum spanning forest, as a dendrogram whose trees meet at an infinite height.

    An edge of the whole graph's forest is also in its shard's forest, so only those are merged.
    """
    forest = partial(_forest, graph.nodes)
    found = graph.shards.map(lambda shard: forest(shard.once)).reduce(
        lambda a, b: forest(Arcs.stack([a, b]))
    )
    ends = np.column_stack(found[:2])
    roots = first_members(connected_components(graph.nodes, ends)[0]).astype(np.int32)
    joins = np.column_stack([np.zeros_like(roots[1:]), roots[1:]])
    return Dendrogram(
        np.vstack([ends, joins]), np.append(found.weights, np.full(len(joins), np.inf))
    )


def _forest(nodes: int, arcs: Arcs) -> Arcs:
    """Return the minimum spanning forest by Kruskal's rule. Ties go to the edge of the lower nodes."""
    order = np.argsort(arcs.sources.astype(np.int64) << 32 | arcs.targets, kind="stable")
    arcs = arcs.take(order[np.argsort(arcs.weights[order], kind="stable")])
    return arcs.take(needed_edges(np.column_stack(arcs[:2]), nodes))


class Paths(NamedTuple):
    """A small graph at the driver, from which distances between any nodes can be computed."""

    whole: Shard
    components: int
    longest: float  # no distance within a component is greater

    @classmethod
    def of(cls, graph: Graph, method: str) -> "Paths":
        """Gather the graph, or raise if it is too large. `method` names the caller in that error."""
        if graph.nodes > MAX_MATRIX_NODES:
            raise InputError(
                f"{graph.nodes:,} nodes are past the limit of {MAX_MATRIX_NODES:,} for {method}, which "
                "needs every distance; use spectral, mst or single linkage"
            )
        whole = graph.gathered()
        components = int(graph.components().max()) + 1
        longest = float(whole.weights.max(initial=0)) * graph.nodes or 1.0
        return cls(whole, components, longest)

    def as_float32(self) -> Distances:
        """Return all distances as a float32 matrix.

        Two components are farther apart than any node is from all those of its own together.
        """
        nodes = len(self.whole.starts) - 1
        lengths = self.whole.weights
        if lengths.max(initial=0) > _WIDEST_RANGE * lengths[lengths > 0].min(initial=np.inf):
            raise InputError(
                f"the longest edge is over {_WIDEST_RANGE:g} times the shortest, which is past the limit"
            )
        unit = 2 * nodes * self.longest / FARTHEST
        return Distances(self.distances(np.arange(nodes), FARTHEST, unit, np.float32), unit)

    def distances(
        self, origins: Ints, apart: float, unit: float = 1, precision: Any = np.float64
    ) -> NDArray[Any]:
        """Return the distances from each origin to every node, as multiples of `unit`.

        They are capped at `apart`, which is also the distance between components. Each row is
        padded with NaN to a multiple of `LANES`.
        """
        nodes = len(self.whole.starts) - 1
        matrix = np.empty((len(origins), math.ceil(nodes / LANES) * LANES), precision)

        def of_range(start: int, stop: int) -> None:
            whole = self.whole
            capacity = len(whole.targets) + 2
            heap = _Heap(np.empty(capacity), np.empty(capacity, np.int32))
            found = np.empty(nodes)
            for row in range(start, stop):
                _dijkstra(whole.starts, whole.targets, whole.weights, origins[row], heap, found)
                matrix[row, :nodes] = np.minimum(found / unit, apart)
                matrix[row, nodes:] = np.nan

        over_ranges(len(origins), of_range, 16)
        return matrix


class _Heap(NamedTuple):
    """A binary min-heap of nodes, whose root is at index 1."""

    keys: Floats
    nodes: Ints


@lean_kernel
def _dijkstra(
    starts: Ints, targets: Ints, lengths: Floats, origin: int, heap: _Heap, found: Floats
) -> None:
    """Write the distance from `origin` to each node into the (nodes,) `found`, or inf for no path.

    `starts` is (nodes + 1,), `targets` and `lengths` are (edges,), and `heap` is scratch space. An
    edge of the origin keeps its given length, even if a path through other nodes is shorter.
    """
    for node in range(len(found)):
        found[node] = math.inf
    found[origin] = 0
    # An origin that has an edge to every other node needs no search.
    needs_search = starts[origin + 1] - starts[origin] < len(found) - 1
    size = _push(heap, 0, 0.0, origin) if needs_search else 0
    while size:
        so_far = heap.keys[1]
        node = heap.nodes[1]
        size = _pop(heap, size)
        if so_far == found[node]:
            for edge in range(np.uintp(starts[node]), np.uintp(starts[node + 1])):
                target = np.uint32(targets[edge])
                if so_far + lengths[edge] < found[target]:
                    found[target] = so_far + lengths[edge]
                    size = _push(heap, size, found[target], targets[edge])
    for edge in range(np.uintp(starts[origin]), np.uintp(starts[origin + 1])):
        found[targets[edge]] = lengths[edge]


@helper
def _push(heap: _Heap, size: int, key: float, node: int) -> int:
    """Add an entry to a heap that has `size` entries, and return the new size."""
    _sift_up(heap, size + 1, key, node)
    return size + 1


@helper
def _pop(heap: _Heap, size: int) -> int:
    """Remove the root of a heap that has `size` entries, and return the new size.

    The hole sinks to the bottom without a branch on the keys, and the last entry rises from there.
    """
    hole = 1
    while 2 * hole < size:
        child = 2 * hole + (heap.keys[np.uintp(2 * hole + 1)] < heap.keys[np.uintp(2 * hole)])
        _place(heap, hole, heap.keys[np.uintp(child)], heap.nodes[np.uintp(child)])
        hole = child
    if hole < size:
        _sift_up(heap, hole, heap.keys[size], heap.nodes[size])
    return size - 1


@helper
def _sift_up(heap: _Heap, hole: int, key: float, node: int) -> None:
    """Move the hole up until its parent's key is at most `key`, and put the entry there."""
    while hole > 1 and key < heap.keys[np.uintp(hole >> 1)]:
        _place(heap, hole, heap.keys[np.uintp(hole >> 1)], heap.nodes[np.uintp(hole >> 1)])
        hole >>= 1
    _place(heap, hole, key, node)


@helper
def _place(heap: _Heap, at: int, key: float, node: int) -> None:
    """Write an entry at index `at` of the heap."""
    heap.keys[np.uintp(at)] = key
    heap.nodes[np.uintp(at)] = node
