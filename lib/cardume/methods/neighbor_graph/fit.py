"""The neighbour graph of a table's rows, as an edge list that names them by their ids.

Each row is a node. A `knn` graph has a directed edge from each node to its `neighbors` nearest nodes,
and `mutual-knn` keeps the pairs that choose each other. An `epsilon` graph joins all pairs within eps,
and a `complete` graph joins all pairs.

Space is cut into boxes, the *tiles*. Each tile fetches from the others the points that may be
neighbours of its own, and then searches alone (`search.py`); or given a recall, points search their
nearest cells (`approximate.py`). An edge of length d between the nodes
a and b gets the similarity exp(−d² / (σa·σb)), where a node's *local scale* σ is the distance to
one of its nearest distinct points (`build.py`).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from cardume.data.arrow_blocks import ArrowBlock
from cardume.data.blocks import LabelledBlock, Place
from cardume.data.layout import NO_FEATURES
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset
from cardume.methods.clustering import Clustering, FitContext
from cardume.methods.neighbor_graph.build import Links, neighbour_graph, refuse_size, scale_rank
from cardume.methods.neighbor_graph.ids import Ids, read_ids
from cardume.methods.neighbor_graph.settings import NeighborGraphSettings
from cardume.numeric.arrays import Floats, Ints
from cardume.progress import Timer

_EDGES_PER_BATCH = 500_000
_BATCHES_PER_PART = 8  # on threads, each part is written to a file of its own


@dataclass(frozen=True, kw_only=True)
class EdgeRows(Clustering):
    """A result whose rows are edges: source, target, distance and similarity."""

    links: Dataset[Links]  # the same edges, between the nodes' numbers
    scales: Floats  # each node's local scale; NaN if its row is invalid

    def all_statistics(self) -> dict[str, Any]:
        scales = np.sort(self.scales[~np.isnan(self.scales)])
        quantiles = np.interp(np.linspace(0, len(scales) - 1, 51), np.arange(len(scales)), scales)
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
    ids = None if table.layout.id is None else read_ids(table)
    found = neighbour_graph(rows, context.timer, settings, partial(_nodes_of, ids))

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
        **found.statistics,
    }
    return EdgeRows(
        labelled=labelled,
        count=0,
        statistics=statistics,
        table=edges,
        links=found.links,
        scales=found.scales,
    )


def _nodes_of(ids: Ids | None, block: Any) -> Ints:
    """Return the node of each of a block's points: the rank of its id, or its position in the array."""
    if ids is not None:
        numbers = ids.numbers(block.batch.column(block.layout.id))
    else:
        numbers = np.arange(len(block)) if block.positions is None else block.positions
    return numbers if block.valid is None else numbers[block.valid]


def _named(ids: Ids | None, links: Links) -> Iterator[LabelledBlock]:
    """Yield the edges as blocks of bounded size, with ids in place of node numbers."""
    for start in range(0, len(links.sources), _EDGES_PER_BATCH):
        piece = Links._make(column[start : start + _EDGES_PER_BATCH] for column in links)
        place = Place(*divmod(start // _EDGES_PER_BATCH, _BATCHES_PER_PART))
        yield LabelledBlock(ArrowBlock(_batch(ids, piece), NO_FEATURES, place), {})


def _batch(ids: Ids | None, links: Links) -> pa.RecordBatch:
    """Return the edges as rows. An isolated node gets one row, which is null but for its source."""
    is_isolated = links.targets < 0
    mask = is_isolated if is_isolated.any() else None
    source = pa.array(links.sources)
    target, distance, similarity = (pa.array(column, mask=mask) for column in links[1:])
    if ids is not None:
        source, target = ids.take(source), ids.take(target)
    columns = [source, target, distance, similarity]
    return pa.record_batch(columns, names=["source", "target", "distance", "similarity"])
