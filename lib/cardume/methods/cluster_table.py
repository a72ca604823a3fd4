"""The table of clusters: their sizes, centres and extents."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from cardume.data.array_blocks import ArrayBlock
from cardume.data.arrow_blocks import as_lists
from cardume.data.blocks import Block, LabelledBlock
from cardume.data.cluster_stats import ClustersById, ClusterStats, Members, describe
from cardume.data.keys import KEY_COLUMNS
from cardume.data.layout import Layout
from cardume.data.lookup import PointLookup
from cardume.data.sources import Table
from cardume.data.tiling import Locate
from cardume.engine.dataset import Dataset
from cardume.numeric.arrays import Floats, Ints, join_columns, stack_columns
from cardume.spatial.counted_points import CountedPoints

_ROWS_PER_CLUSTER = 4  # with more in a block, it can afford a line for every cluster

Describe = Callable[[Block, Ints, int], ClusterStats]  # from a block, its labels, and their count


class ClusterValues(NamedTuple):
    """What a fit or a model knows of each cluster, and no pass over the rows could measure."""

    centres: Floats | None = None  # (k, d) in the input's units, where they are not the means
    totals: Mapping[str, np.ndarray] = {}  # (k,) columns that follow the sizes
    by_feature: Mapping[str, Floats] = {}  # (k, d) values, by the prefix of their columns
    are_rows: bool = False  # whether each centre is a row of the input
    rows: Ints | None = None  # (k,) how many rows shaped each cluster

    @classmethod
    def stack(cls, pieces: Sequence["ClusterValues"]) -> "ClusterValues":
        """Concatenate the clusters of any number of fits by one method."""
        pieces = [piece for piece in pieces if piece.centres is not None]
        if not pieces:
            return NO_VALUES
        return cls(
            np.concatenate([cast(Floats, piece.centres) for piece in pieces]),
            stack_columns([piece.totals for piece in pieces]),
            stack_columns([piece.by_feature for piece in pieces]),
            pieces[0].are_rows,
            None
            if pieces[0].rows is None
            else np.concatenate([cast(Ints, p.rows) for p in pieces]),
        )


NO_VALUES = ClusterValues()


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

    measure = partial(measure_block, count=count, of_block=of_block)
    found = labelled.map_reduce(measure, lambda a, b: a.absorb(b, count))
    if found is None:  # there are no rows
        return of_block(_empty_block(layout), np.empty(0, np.int32), count)
    return found.of_all(count)


def measure_block(part: LabelledBlock, count: int, of_block: Describe) -> ClustersById:
    """Return the statistics of those of `count` clusters that a block has, or of all if they are few."""
    clusters = part.columns["cluster"]
    if count <= len(clusters) // _ROWS_PER_CLUSTER:
        return ClustersById(np.arange(count), of_block(part.block, clusters, count))
    ids = np.unique(clusters[clusters >= 0]).astype(np.int64)
    labels = np.where(clusters >= 0, np.searchsorted(ids, clusters), -1).astype(np.int32)
    return ClustersById(ids, of_block(part.block, labels, len(ids)))


def _empty_block(layout: Layout) -> Block:
    weights = np.empty(0) if layout.weight else None
    width = bool(layout.time_parser) + KEY_COLUMNS * bool(layout.keys)
    return ArrayBlock(
        np.empty((0, layout.dimensions)), weights, np.empty((0, width)), layout.metric
    )


def stats_table(
    stats: ClusterStats, layout: Layout, first: int = 0, values: ClusterValues = NO_VALUES
) -> pa.Table:
    """Return the table of these clusters, which are numbered from `first`."""
    totals = {"size": stats.size} | ({"rows": stats.rows} if layout.weight else {})
    centres = values.centres
    if centres is None:
        centres = stats.or_nan(layout.metric.centres(stats.center))
    return cluster_table(stats, centres, {**totals, **values.totals}, layout, first)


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
        return {
            f"{prefix}_{layout.names[0]}": as_lists(
                values[:, ::-1] if layout.is_reversed else values
            )
        }
    return {
        f"{prefix}_{name}": pa.array(column, from_pandas=True)
        for name, column in zip(layout.names, values.T, strict=True)
    }


def with_columns(page: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    """Return the table with these columns at its end, unless it has one of that name."""
    for name, column in columns.items():
        if name not in page.column_names:
            page = page.append_column(name, column)
    return page


def own_columns(
    values: ClusterValues, table: Table, keys: Floats | None = None
) -> dict[str, pa.Array]:
    """Return the columns that end a fit's table. `keys` has each cluster's, if the rows have any.

    A centre that is a row gives all its cells. Of several rows there, it is the one that sorts first.
    """
    columns: dict[str, pa.Array] = {}
    for prefix, of_clusters in values.by_feature.items():
        columns |= by_feature(prefix, of_clusters, table.layout)
    if values.are_rows and values.centres is not None and table.whole_schema is not None:

        def locate(block: Block) -> CountedPoints:
            return CountedPoints(_with_keys(block.points, block.time_and_keys))

        cells = PointLookup(_with_keys(values.centres, keys), locate).whole_rows(table.rows.blocks)
        names = [f"medoid_{name}" for name in table.whole_schema.names]
        columns |= dict(zip(names, cells, strict=True))
    return columns


def _with_keys(features: Floats, keys: Floats | None) -> Floats:
    return features if keys is None else join_columns([features, keys])


def key_columns(table: Table, wanted: Floats, locate: Locate, at: Ints) -> dict[str, pa.Array]:
    """Return the columns of each cluster's key, from a row at the point `wanted[at]`, or null for -1.

    A method knows a key only by its hash, so the values must be fetched from the rows.
    """
    if not table.layout.keys or table.schema is None:
        return {}
    names, positions = zip(*table.layout.keys, strict=True)
    keys = [pa.array([], table.schema.types[position]) for position in positions]
    if len(wanted):
        keys = PointLookup(wanted, locate).cells(table.rows.blocks, positions)
    places = pa.array(at, mask=at < 0)
    return {f"group_{name}": key.take(places) for name, key in zip(names, keys, strict=True)}
