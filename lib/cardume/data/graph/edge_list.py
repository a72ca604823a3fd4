"""Reads an edge list into a graph, and turns similarities into distances or back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cardume.data.graph.checking import CheckedEdges, EdgeInput
from cardume.data.graph.nodes import Nodes, distinct, of_one_kind
from cardume.data.graph.shards import Arcs, Graph, Merging, assemble
from cardume.data.weighted import MAX_MAGNITUDE
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.numeric.arrays import Floats
from cardume.options.edges import EdgeSettings
from cardume.progress import Timer
from cardume.spelling import spell


@dataclass(frozen=True)
class InputGraph:
    """A graph as the user gave it."""

    graph: Graph
    nodes: pa.RecordBatch  # node, and perhaps side
    batches: Dataset[pa.RecordBatch]  # no longer cached; they show which engine the run is on
    settings: EdgeSettings
    statistics: dict[str, Any]  # for the summary
    slots: int  # tasks that can run at once

    def with_weights_as(self, kind: str) -> Graph:
        """Return the graph with weights of this kind, "similarity" or "distance"."""
        if kind == (self.settings.weights_are or "similarity"):
            return self.graph
        convert = _conversion(self.graph, self.settings)
        return self.graph.changed(lambda shard: shard._replace(weights=convert(shard.weights)))


def read_graph(given: EdgeInput, partitions: int | None, timer: Timer) -> InputGraph:
    """Read the edges, number their nodes, and merge repeats into an undirected graph."""
    source, settings = given.source, given.settings
    given.require_kind_of_weights()

    def distinct_ids(edges: CheckedEdges) -> list[pa.Array]:
        return list(map(distinct, ids_by_side(edges, settings.bipartite)))

    with timer.phase("read", "reading the edges"):
        batches = source.read()
        checked = given.check(batches)
        counts = given.count(
            checked,
            distinct_ids,
            lambda a, b: [distinct(list(pair)) for pair in zip(a, b, strict=True)],
        )
        sides = [Nodes.of(ids, source.is_text) for ids in counts.measured]
        nodes = node_table([side.ids for side in sides])

    with timer.phase("assemble", f"joining {counts.rows:,} edges of {len(nodes):,} nodes"):
        rule = settings.symmetrize or ("equal" if given.has_weights else "max")
        merging = Merging(rule, settings.weights_are == "distance")
        arcs = checked.map(lambda edges: _arcs(sides, edges))
        listed = counts.rows - counts.invalid
        graph = assemble(arcs, listed, len(nodes), merging, source.slots, partitions)
        count = _count_merged_edges(graph, nodes)
        batches.release()
    statistics = {
        "edges": count,
        "invalid_edges": counts.invalid,
        "distributed": graph.is_distributed,
    }
    return InputGraph(graph, nodes, batches, settings, statistics, source.slots)


def ids_by_side(edges: CheckedEdges, bipartite: bool) -> list[list[pa.Array]]:
    """Return the columns of ids for each kind of node, of which a bipartite graph has two."""
    return [[edges.sources], [edges.targets]] if bipartite else [[edges.sources, edges.targets]]


def node_table(sides: list[pa.Array]) -> pa.RecordBatch:
    """Return a row for each id of each kind of node. A bipartite graph adds its side."""
    if len(sides) == 1:
        return pa.record_batch({"node": sides[0]})
    side = pa.array(["source", "target"]).take(np.repeat([0, 1], list(map(len, sides))))
    return pa.record_batch(
        {"node": pa.concat_arrays(of_one_kind(sides, or_text=True)), "side": side}
    )


def _arcs(sides: list[Nodes], edges: CheckedEdges) -> Arcs:
    """Return the valid edges, with node numbers in place of ids."""
    sources, targets, weights, valid = edges[:4]
    if len(sides) == 1:
        ends = sides[0].numbered(pa.chunked_array([sources, targets])).reshape(2, -1)
        arcs = Arcs(ends[0], ends[1], weights)
    else:
        numbers = sides[1].numbered(targets)
        # The targets are numbered after all the sources, and a missing one stays -1.
        numbers = numbers + np.int32(len(sides[0].ids)) * (numbers >= 0)
        arcs = Arcs(sides[0].numbered(sources), numbers, weights)
    return arcs if valid.all() else arcs.take(valid)


def _count_merged_edges(graph: Graph, nodes: pa.RecordBatch) -> int:
    """Return the number of undirected edges. Raise if one broke the rule "equal"."""
    reports = graph.shards.map(lambda shard: (len(shard.targets), shard.clash)).collect()
    if clashes := [clash for _, clash in reports if clash]:
        a, b = nodes["node"].take(list(min(clashes))).to_pylist()
        raise InputError(
            f"the edge between {a!r} and {b!r} has another weight in each direction; "
            f"say how to join them: {spell('symmetrize', 'mean')}, geometric or max"
        )
    return sum(count for count, _ in reports) // 2


def _conversion(graph: Graph, settings: EdgeSettings) -> Callable[[Floats], Floats]:
    """Return the function that turns distances into similarities or back, as `convert` asks."""
    if settings.convert == "exp":
        sigma = settings.sigma or _mean_weight(graph) or 1.0
        return lambda weights: np.exp(-weights / sigma)
    least, most = graph.shards.map(
        lambda shard: (shard.weights.min(initial=np.inf), shard.weights.max(initial=0))
    ).reduce(lambda a, b: (min(a[0], b[0]), max(a[1], b[1])))
    if settings.convert == "max-minus":
        if least == most:
            raise InputError(
                f"every weight is {most:g}, so {spell('convert', 'max-minus')} would make every "
                f"edge zero; use {spell('convert', 'inverse')} or exp"
            )
        return lambda weights: most - weights
    if least < 1 / MAX_MAGNITUDE:
        raise InputError(f"a weight of {least:g} has no inverse; use {spell('convert', 'exp')}")
    return lambda weights: 1 / weights


def _mean_weight(graph: Graph) -> float:
    totals, counts = graph.by_node(
        lambda shard: np.column_stack([shard.totals(shard.weights), np.diff(shard.starts)])
    ).T
    return float(totals.sum() / max(counts.sum(), 1))
