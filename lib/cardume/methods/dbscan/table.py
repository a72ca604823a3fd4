"""DBSCAN's table of clusters, which adds their spans of time and their keys."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from cardume.data.blocks import Block, LabelledBlock
from cardume.data.cluster_stats import ClusterStats
from cardume.data.excerpts import copy_points
from cardume.data.layout import Layout
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset
from cardume.methods.cluster_table import key_columns, measure_clusters, stats_table, with_columns
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.numeric.arrays import Ints


def measure_table(
    neighbourhood: Neighbourhood, table: Table, labelled: Dataset[LabelledBlock], count: int
) -> tuple[pa.Table, int]:
    """Return the table of `count` clusters from a pass over the rows, and how many rows are noise."""
    neighbourhood = replace(neighbourhood, with_extents=True)
    stats = measure_stats(neighbourhood, table, labelled, count)
    return dbscan_table(neighbourhood, table, stats), table.rows.count - int(stats.rows.sum())


def measure_stats(
    neighbourhood: Neighbourhood, table: Table, labelled: Dataset[LabelledBlock], count: int
) -> ClusterStats:
    """Return the statistics of `count` clusters, from a pass over the rows."""

    def of_block(block: Block, labels: Ints, count: int) -> ClusterStats:
        if 2 * len(clustered := np.flatnonzero(labels >= 0)) < len(labels):  # noise needs no point
            block, labels = copy_points(block, clustered), labels[clustered]
        return neighbourhood.describe(block, neighbourhood.locate(block).points, labels, count)

    return measure_clusters(labelled, count, table.layout, of_block)


def dbscan_table(
    neighbourhood: Neighbourhood,
    table: Table,
    stats: ClusterStats,
    first: int = 0,
) -> pa.Table:
    """Return the table of these clusters, which are numbered from `first`."""
    page = stats_table(stats, table.layout, first)
    if table.schema is None:
        return page
    has_rows = stats.rows > 0
    members = np.where(has_rows, np.cumsum(has_rows) - 1, -1)
    keys = key_columns(table, stats.least[has_rows], neighbourhood.locate, members)
    return with_columns(page, _time_spans(stats, table.layout, table.schema) | keys)


def _time_spans(stats: ClusterStats, layout: Layout, schema: pa.Schema) -> dict[str, pa.Array]:
    """Return the columns of each cluster's first and last time, if the rows have times."""
    parser = layout.time_parser
    if not parser:
        return {}
    earliest, latest = (stats.or_nan(ends)[:, -1] for ends in (stats.low, stats.high))
    first, last = parser.bounds(earliest, latest, schema.types[parser.position])
    return {f"min_{parser.name}": first, f"max_{parser.name}": last}
