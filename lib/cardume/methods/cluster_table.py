"""The table of clusters: their sizes, centres and extents."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from cardume.data.array_blocks import ArrayBlock
from cardume.data.arrow_blocks import as_lists
from cardume.data.blocks import Block, LabelledBlock
from cardume.data.cluster_stats import ClustersById, ClusterStats, Members, describe
from cardume.data.keys import KEY_COLUMNS
from cardume.data.layout import Layout
from cardume.engine.dataset import Dataset
from cardume.numeric.arrays import Floats, Ints

_ROWS_PER_CLUSTER = 4  # with more in a block, it can afford a line for every cluster

Describe = Callable[[Block, Ints, int], ClusterStats]  # from a block, its labels, and their count


def describe_block(layout: Layout, block: Block, labels: Ints, count: int) -> ClusterStats:
    """Return the size, mean and bounds of the block's rows under each of `count` labels."""
    features, metric = block.points, layout.metric
    nothing = np.empty((len(features), 0))
    members = Members(
        nothing, metric.to_average(features), metric.to_bound(features), block.weights
    )
    return describe(members, labels, count)


def measure_clusters(
    labelled: Dataset[LabelledBlock], count: int, layout: Layout, of_block: Describe | None = None
) -> ClusterStats:
    """Return the statistics of all `count` clusters, from one pass over the rows."""
    of_block = of_block or partial(describe_block, layout)

    def measure(part: LabelledBlock) -> ClustersById:
        clusters = part.columns["cluster"]
        if count <= len(clusters) // _ROWS_PER_CLUSTER:
            return ClustersById(np.arange(count), of_block(part.block, clusters, count))
        ids = np.unique(clusters[clusters >= 0]).astype(np.int64)  # a block has few of very many
        labels = np.where(clusters >= 0, np.searchsorted(ids, clusters), -1).astype(np.int32)
        return ClustersById(ids, of_block(part.block, labels, len(ids)))

    found = labelled.map(measure).reduce_or_none(ClustersById.merge)
    if found is None:  # there are no rows
        return of_block(_empty_block(layout), np.empty(0, np.int32), count)
    return found.clusters.pooled(found.ids, count)


def _empty_block(layout: Layout) -> Block:
    weights = np.empty(0) if layout.weight else None
    width = bool(layout.time_parser) + KEY_COLUMNS * bool(layout.keys)
    return ArrayBlock(
        np.empty((0, layout.dimensions)), weights, np.empty((0, width)), layout.metric
    )


def stats_table(stats: ClusterStats, layout: Layout, first: int = 0) -> pa.Table:
    """Return the table of these clusters, which are numbered from `first`."""
    totals = {"size": stats.size} | ({"rows": stats.rows} if layout.weight else {})
    centres = stats.or_nan(layout.metric.centres(stats.center))
    return cluster_table(stats, centres, totals, layout, first)


def cluster_table(
    stats: ClusterStats,
    centres: Floats,
    totals: Mapping[str, np.ndarray],
    layout: Layout,
    first: int = 0,
) -> pa.Table:
    """Return `cluster`, the totals, and then the centre, the least and the greatest of each feature."""
    low, high = layout.metric.corners(stats.low, stats.high, centres.shape[1])
    columns: dict[str, object] = {"cluster": first + np.arange(len(centres), dtype=np.int32)}
    columns |= totals
    columns |= by_feature("center", centres, layout)
    columns |= by_feature("min", stats.or_nan(low), layout)
    columns |= by_feature("max", stats.or_nan(high), layout)
    return pa.table(columns)


def by_feature(prefix: str, values: Floats, layout: Layout) -> dict[str, pa.Array]:
    """Return (clusters, d) values as a column for each feature, with null for NaN."""
    if layout.is_array:
        return {f"{prefix}_{layout.names[0]}": as_lists(values)}
    return {
        f"{prefix}_{name}": pa.array(column, from_pandas=True)
        for name, column in zip(layout.names, values.T, strict=True)
    }
