"""Adds an outline to each cluster. Tasks note which cells their rows are in, and others draw them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cardume.data.array_blocks import ArrayBlock
from cardume.data.blocks import Block, LabelledBlock
from cardume.data.cluster_stats import ClusterStats
from cardume.data.layout import Layout
from cardume.data.places import Crs
from cardume.data.plane import boxes_in, crs_of, is_y_first
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset
from cardume.errors import InputError, require_extra
from cardume.io.metadata import geo
from cardume.methods.cluster_table import describe_block, measure_clusters, stats_table
from cardume.numeric.arrays import Ints, grouped
from cardume.numeric.memory import require_driver_memory
from cardume.spelling import spell

GEOMETRY = "geometry"
MAX_CLUSTERS = 10_000_000
_BYTES_PER_OUTLINE = 2_000
_CLUSTERS_PER_TASK = 50_000


def check_outlines(layout: Layout) -> None:
    """Raise unless the rows can have outlines. An array's length may not be known yet."""
    if not layout.names or layout.dimensions not in (0, 2):
        raise InputError(
            f"{spell('outlines')} needs two features, and there are {layout.dimensions}"
        )
    require_extra("shapely", "geo", spell("outlines"))


@dataclass(frozen=True)
class Outlines:
    """Each cluster's polygon as WKB, by position. One that has no rows has None."""

    polygons: np.ndarray
    crs: Crs | None

    def added_to(self, page: pa.Table, first: int, as_text: bool) -> pa.Table:
        """Return a page that starts at this position with its polygons: as GeoParquet, or as WKT."""
        import shapely

        own = self.polygons[first : first + len(page)]
        if as_text:
            text = shapely.to_wkt(shapely.from_wkb(own), rounding_precision=-1)
            return page.append_column(GEOMETRY, pa.array(text, pa.string()))
        page = page.append_column(GEOMETRY, pa.array(own, pa.binary()))
        return page.replace_schema_metadata(geo.of_polygons(GEOMETRY, self.crs))


def draw_outlines(
    table: Table, labelled: Dataset[LabelledBlock], pages: Sequence[pa.Table]
) -> Outlines:
    """Return the outlines of the clusters in these pages. `labelled` has their positions."""
    from cardume.spatial import outlines

    layout, count = table.layout, sum(map(len, pages))
    check_outlines(layout)
    polygons = np.full(count, None, object)
    if not count:
        return Outlines(polygons, crs_of(layout))
    clusters = (
        _table_of_all_rows(labelled, count, layout) if layout.weight else pa.concat_tables(pages)
    )
    grids = outlines.Grids.over(*boxes_in(clusters, layout), layout.metric.is_geographic)
    tasks = max(table.rows.slots, math.ceil(count / _CLUSTERS_PER_TASK))
    axes = slice(None, None, -1 if is_y_first(layout) else 1)

    def send(part: LabelledBlock) -> Iterator[tuple[int, Ints]]:
        points = np.ascontiguousarray(part.block.points[:, axes])
        cells = grids.occupied(points, part.columns["cluster"])
        keys = ((cells >> outlines.CELL_BITS) % tasks).astype(np.int32)
        return ((key, cells[own]) for key, own in grouped(keys, tasks))

    def draw(key_and_cells: tuple[int, list[Ints]]) -> tuple[Ints, np.ndarray]:
        import shapely

        cells = outlines.distinct(np.concatenate(key_and_cells[1]))
        own, shapes = outlines.outline_cells(cells, grids)
        return own, shapely.to_wkb(shapes)

    drawn = labelled.emit(send).group_by_key(tasks).map(draw)
    for own, shapes in drawn.collect(count * _BYTES_PER_OUTLINE):
        polygons[own] = shapes
    return Outlines(polygons, crs_of(layout))


def refuse_many_outlines(count: int) -> None:
    """Raise if the driver cannot hold the outlines of so many clusters."""
    if count > MAX_CLUSTERS:
        raise InputError(
            f"{count:,} clusters are past the limit of {MAX_CLUSTERS:,} for {spell('outlines')}"
        )
    require_driver_memory(count * _BYTES_PER_OUTLINE, f"outlining {count:,} clusters")


def _table_of_all_rows(labelled: Dataset[LabelledBlock], count: int, layout: Layout) -> pa.Table:
    """Return a table of clusters whose boxes also hold the rows of weight 0."""
    unweighted = replace(layout, weight=None)

    def of_block(block: Block, labels: Ints, count: int) -> ClusterStats:
        return describe_block(
            layout, ArrayBlock(block.points, None, None, block.metric), labels, count
        )

    return stats_table(measure_clusters(labelled, count, unweighted, of_block), unweighted)
