"""The exact neighbour graph of a table's rows, as an edge list that names them by their ids.

Each row is a node. A `knn` graph has a directed edge from each node to its `neighbors` nearest nodes,
and `mutual-knn` keeps the pairs that choose each other. An `epsilon` graph joins all pairs within eps,
and a `complete` graph joins all pairs.

Space is cut into boxes, the *tiles*. Each tile fetches from the others the points that may be
neighbours of its own, and then searches alone (`search.py`). An edge of length d between the nodes
a and b gets the similarity exp(−d² / (σa·σb)), where a node's *local scale* σ is the distance to
one of its nearest distinct points (`build.py`).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from cardume.data.arrow_blocks import ArrowBlock
from cardume.data.blocks import Block, LabelledBlock, Place
from cardume.data.graph.nodes import Nodes, as_ids, distinct
from cardume.data.layout import NO_FEATURES
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.methods.clustering import Clustering, FitContext
from cardume.methods.neighbor_graph.build import Links, neighbour_graph, refuse_size, scale_rank
from cardume.methods.neighbor_graph.settings import NeighborGraphSettings
from cardume.numeric.arrays import Floats, Ints
from cardume.progress import Timer
from cardume.spelling import spell

_EDGES_PER_BATCH = 500_000
_BATCHES_PER_PART = 8  # on threads, each part is written to a file of its own


@dataclass(frozen=True, kw_only=True)
class EdgeRows(Clustering):
    """A result whose rows are edges: source, target, distance and similarity."""

    links: Dataset[Links]  # the same edges, between the nodes' numbers
    scales: Floats  # each node's local scale; NaN if its row is invalid

    def all_statistics(self) -> dict[str, Any]:
        quantiles = np.nanquantile(self.scales, np.linspace(0, 1, 51))
        return self.statistics | {"scales": quantiles.tolist()}

    def cluster_pages(self, table: Table, timer: Timer) -> Iterator[pa.Table]:
        yield pa.table({"cluster": np.empty(0, np.int32), "size": np.empty(0, np.int64)})


def fit_neighbor_graph(
    table: Table, settings: NeighborGraphSettings, context: FitContext
) -> EdgeRows:
    """Number the rows, find each one's neighbours, and name the ends of the edges by their ids.

    The rows of an array have no ids, and are named by their positions.
    """
    rows = table.rows
    refuse_size(rows, settings)
    ids: pa.Array | None = None
    node_of: Callable[[Block], Ints] = _positions
    if table.layout.id is not None:
        ids, node_of = _number_by_ids(table)
    found = neighbour_graph(rows, context.timer, settings, node_of)

    labelled = found.links.flat_map(partial(_named, ids))
    no_links = Links(*np.empty((2, 0), np.int32), *np.empty((2, 0)))
    edges = Table.made_by_method(
        labelled, found.edges + found.isolated, _batch(ids, no_links).schema
    )
    statistics = {
        "points": list(table.layout.names),
        "nodes": rows.count + rows.invalid,
        "edges": found.edges,
        "isolated": found.isolated,
        "invalid_points": rows.invalid,
        "scale_rank": scale_rank(rows.count),
    }
    return EdgeRows(
        labelled=labelled,
        count=0,
        statistics=statistics,
        table=edges,
        links=found.links,
        scales=found.scales,
    )


def _positions(block: Any) -> Ints:
    """Return the position in the input array of each of a block's points."""
    positions = np.arange(len(block)) if block.positions is None else block.positions
    return positions if block.valid is None else positions[block.valid]


def _number_by_ids(table: Table) -> tuple[pa.Array, Callable[[Block], Ints]]:
    """Return the sorted ids, and a function from a block to its valid rows' indexes among them."""
    position = table.layout.id
    is_text = table.layout.is_text

    def ids_of(block: Any) -> pa.Array:
        return as_ids(block.batch.column(position), is_text)

    of_blocks = table.rows.blocks.map(lambda block: distinct([ids_of(block)]))
    nodes = Nodes.of(of_blocks.reduce(lambda a, b: distinct([a, b])), is_text)
    total = table.rows.count + table.rows.invalid
    if len(nodes.ids) < total:
        assert table.schema is not None
        raise InputError(
            f"column {table.schema.names[position]!r} has {len(nodes.ids):,} distinct values for "
            f"{total:,} rows; {spell('id')} must name each row once, with no nulls"
        )

    def node_of(block: Any) -> Ints:
        numbers = nodes.numbered(ids_of(block))
        return numbers if block.valid is None else numbers[block.valid]

    return nodes.ids, node_of


def _named(ids: pa.Array | None, links: Links) -> Iterator[LabelledBlock]:
    """Yield the edges as blocks of bounded size, with ids in place of node numbers."""
    for start in range(0, len(links.sources), _EDGES_PER_BATCH):
        piece = Links._make(column[start : start + _EDGES_PER_BATCH] for column in links)
        place = Place(*divmod(start // _EDGES_PER_BATCH, _BATCHES_PER_PART))
        yield LabelledBlock(ArrowBlock(_batch(ids, piece), NO_FEATURES, place), {})


def _batch(ids: pa.Array | None, links: Links) -> pa.RecordBatch:
    """Return the edges as rows. An isolated node gets one row, which is null but for its source."""
    is_isolated = links.targets < 0
    mask = is_isolated if is_isolated.any() else None
    source = pa.array(links.sources)
    target, distance, similarity = (pa.array(column, mask=mask) for column in links[1:])
    if ids is not None:
        source, target = ids.take(source), ids.take(target)
    columns = [source, target, distance, similarity]
    return pa.record_batch(columns, names=["source", "target", "distance", "similarity"])
