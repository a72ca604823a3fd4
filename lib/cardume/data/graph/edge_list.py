"""Reads an edge list into a graph, and turns similarities into distances or back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cardume.data.blocks import InvalidRows
from cardume.data.graph.nodes import Nodes, as_ids, distinct, of_one_kind
from cardume.data.graph.shards import ALL_ONE, Arcs, Graph, Merging, assemble
from cardume.data.number_format import NumberFormat, as_floats
from cardume.data.sources import EdgeSource
from cardume.data.validation import check_row_count, refuse_invalid_rows
from cardume.data.weighted import MAX_MAGNITUDE
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.numeric.arrays import Flags, Floats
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

    def with_weights_as(self, kind: str) -> Graph:
        """Return the graph with weights of this kind, "similarity" or "distance"."""
        if kind == (self.settings.weights_are or "similarity"):
            return self.graph
        convert = _conversion(self.graph, self.settings)
        return self.graph.changed(lambda shard: shard._replace(weights=convert(shard.weights)))


class _CheckedEdges(NamedTuple):
    """One batch of edges, with its ids cleaned and its weights parsed."""

    sources: pa.Array
    targets: pa.Array
    weights: Floats  # empty if each is 1
    valid: Flags
    invalid_rows: list[InvalidRows]


class _EdgeCounts(NamedTuple):
    """The numbers of rows and of invalid rows in some batches, and their distinct node ids."""

    rows: int
    invalid: int
    sides: list[pa.Array]  # the distinct ids: of both columns, or if bipartite, of each
    invalid_rows: list[InvalidRows]

    def merge(self, other: "_EdgeCounts") -> "_EdgeCounts":
        sides = [distinct(list(pair)) for pair in zip(self.sides, other.sides, strict=True)]
        return _EdgeCounts(
            self.rows + other.rows,
            self.invalid + other.invalid,
            sides,
            self.invalid_rows + other.invalid_rows,
        )


def read_graph(
    source: EdgeSource,
    settings: EdgeSettings,
    on_invalid: str,
    min_rows: int,
    partitions: int | None,
    timer: Timer,
) -> InputGraph:
    """Read the edges, number their nodes, and merge repeats into an undirected graph."""
    has_weights = len(source.names) == 3
    if has_weights and not settings.weights_are:
        raise InputError(
            f"say what the weights are: {spell('weights_are', 'similarity')}, "
            f"or {spell('weights_are', 'distance')}"
        )
    with timer.phase("read", "reading the edges"):
        batches = source.read()
        check = partial(
            _check_batch, source.names, source.is_text, source.missing, source.weight_format
        )
        checked = batches.map(partial(check, settings))
        counts = _count_edges(checked, settings, on_invalid)
        check_row_count(counts.rows, min_rows)
        sides = [Nodes.of(ids, source.is_text) for ids in counts.sides]
        nodes = _node_table(sides)

    with timer.phase("assemble", f"joining {counts.rows:,} edges of {len(nodes):,} nodes"):
        rule = settings.symmetrize or ("equal" if has_weights else "max")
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
    return InputGraph(graph, nodes, batches, settings, statistics)


def _check_batch(
    names: Sequence[str],
    is_text: bool,
    missing: Sequence[str],
    weight_format: NumberFormat | None,
    settings: EdgeSettings,
    batch: pa.RecordBatch,
) -> _CheckedEdges:
    """Clean the ids, parse the weights, and find the rows that lack a source or a valid weight."""
    ends = [as_ids(column, is_text, missing) for column in batch.columns[:2]]
    sources, targets = ends if settings.bipartite else of_one_kind(ends)
    faults = {0: sources.is_null().to_numpy(zero_copy_only=False)}  # by the column's position
    weights = ALL_ONE
    if batch.num_columns == 3:
        cells = batch.column(2)
        weights = np.array(
            as_floats(weight_format.parse(cells).numbers if weight_format else cells)
        )
        is_edge = targets.is_valid().to_numpy(zero_copy_only=False)
        faults[2] = is_edge & ~((weights >= 0) & (weights <= MAX_MAGNITUDE))
    invalid_rows = [
        InvalidRows(names[at], int(rows.sum()), _shown(batch.column(at)[rows.argmax()], at))
        for at, rows in faults.items()
        if rows.any()
    ]
    valid = ~np.logical_or.reduce(list(faults.values()))
    return _CheckedEdges(sources, targets, weights, valid, invalid_rows)


def _shown(cell: pa.Scalar, position: int) -> str:
    """Describe an invalid cell of the column at this position, for an error message."""
    if not position:
        return "an edge with no source"
    value = repr(cell.as_py()) if cell.is_valid else "null"
    return f"{value}, where a weight from 0 to {MAX_MAGNITUDE:g} belongs"


def _count_edges(
    checked: Dataset[_CheckedEdges], settings: EdgeSettings, on_invalid: str
) -> _EdgeCounts:
    """Count the rows and gather the ids. Raise if there are no nodes, or rows that must be refused."""

    def of_batch(edges: _CheckedEdges) -> _EdgeCounts:
        sources, targets, _, valid, invalid_rows = edges
        sides = [[sources], [targets]] if settings.bipartite else [[sources, targets]]
        return _EdgeCounts(
            len(valid), int((~valid).sum()), list(map(distinct, sides)), invalid_rows
        )

    found = checked.map(of_batch).reduce_or_none(_EdgeCounts.merge)
    if found and on_invalid == "error":
        refuse_invalid_rows(found.invalid_rows, "leave those edges out")
    if not found or not any(map(len, found.sides)):
        raise InputError("the edge list has no nodes")
    return found


def _node_table(sides: list[Nodes]) -> pa.RecordBatch:
    """Return a row for each node, in the order of their numbers. A bipartite graph adds its side."""
    if len(sides) == 1:
        return pa.record_batch({"node": sides[0].ids})
    side = pa.array(["source", "target"]).take(np.repeat([0, 1], [len(each.ids) for each in sides]))
    ids = pa.concat_arrays(of_one_kind([each.ids for each in sides], or_text=True))
    return pa.record_batch({"node": ids, "side": side})


def _arcs(sides: list[Nodes], edges: _CheckedEdges) -> Arcs:
    """Return the valid edges, with node numbers in place of ids."""
    sources, targets, weights, valid, _ = edges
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
