"""Exact DBSCAN (Ester, Kriegel, Sander and Xu 1996), tile by tile.

Space is cut into boxes, the *tiles*, and each task clusters one. Besides its own points, a tile gets its
*halo*: the points within 2·eps of its box. It therefore knows which points within eps of the box are
core, and settles its own border rows. All that is left is to find which clusters of different tiles
are one, and to number the clusters.

Two cases need more. A *hotspot* is a region so dense that all its rows are core and in one
cluster. They would overload a tile, so they skip the shuffle and are labelled in their input blocks
(`hotspots.py`). Where halos would cover nearly everything, as in many dimensions, each task compares
two tiles without halos instead (`pairs.py`).

Given a recall, many features are clustered another way (`approximate.py`).
"""

from operator import attrgetter
from typing import Any

from cardume.data.blocks import Block, LabelledBlock, Rows
from cardume.data.excerpts import Labels, receive_labels, to_parts
from cardume.data.layout import Layout
from cardume.data.sources import Table
from cardume.engine.dataset import MAX_KEY, Dataset, Shuffle
from cardume.errors import confirm_count
from cardume.methods.approximate.choice import exact_statistics, is_approximate, warn_if_slow
from cardume.methods.clustering import FitContext
from cardume.methods.dbscan.approximate import cluster_approximately
from cardume.methods.dbscan.clustering import DBSCANClustering
from cardume.methods.dbscan.merge import Merged, find_links, merge_across_borders
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.methods.dbscan.numbering import number_clusters
from cardume.methods.dbscan.pairs import cluster_in_pairs
from cardume.methods.dbscan.plan import TilePlan, make_plan
from cardume.methods.dbscan.settings import LABEL_TYPES, DBSCANSettings
from cardume.methods.dbscan.tiles import (
    BoundaryCores,
    TileNumbers,
    TileReport,
    cluster_with_halos,
    relabel,
)
from cardume.methods.gather import on_driver_if_small


def fit_dbscan(table: Table, settings: DBSCANSettings, context: FitContext) -> DBSCANClustering:
    """Cluster the table's rows, at the driver if they are few."""
    layout, recall, partitions = table.layout, settings.recall, settings.partitions

    def cluster(rows: Rows) -> DBSCANClustering:
        if not (recall and is_approximate(rows, settings.distance, recall)):
            return cluster_in_tiles(rows, layout, settings, context)
        neighbourhood = Neighbourhood.fit(rows, layout, settings, settings.eps)
        return cluster_approximately(rows, layout, neighbourhood, recall, partitions, context.timer)

    return on_driver_if_small(table.rows, partitions, cluster, recall=recall)


def cluster_in_tiles(
    rows: Rows, layout: Layout, settings: DBSCANSettings, context: FitContext
) -> DBSCANClustering:
    """Plan the tiles, cluster each, merge across their borders, and send the labels to the rows."""
    timer = context.timer
    with timer.phase("plan", f"splitting the space of {rows.count:,} rows into tiles"):
        neighbourhood = Neighbourhood.fit(
            rows, layout, settings, settings.eps, with_extents=context.describe_clusters
        )
        metric, radius = neighbourhood.space.metric, neighbourhood.radius
        warn_if_slow(rows, metric, neighbourhood.locate, radius, settings.min_points, scans=0.5)
        plan = make_plan(rows, neighbourhood, settings.partitions)

    with timer.phase("cluster", f"clustering {plan.purpose}"):
        routed = plan.routed(rows)
        cluster = cluster_in_pairs if plan.in_pairs else cluster_with_halos
        # Each tile emits its report, boundary cores and labels. Shared clusters belong to no tile.
        tiles, emitted, shared = cluster(routed, plan)
        at_driver = emitted.collect()
        reports = [record for record in at_driver if isinstance(record, TileReport)]
        confirm_count("rows", routed.count, sum(report.load.rows for report in reports))
        borders = [record for record in at_driver if isinstance(record, BoundaryCores)]
        links = [find_links(borders)] if borders else []
        if not (plan.has_small_borders or plan.in_pairs):
            by_owner = emitted.with_keys(range(plan.tiles)).group_by_key(
                min(plan.tiles, rows.slots)
            )
            links = by_owner.map(lambda group: find_links(group[1])).collect()

    with timer.phase("merge", "joining clusters across borders"):
        merged = merge_across_borders(reports, links, shared, plan.tiles)
        numbering = number_clusters(merged, tiles, plan, rows.distributed)

    sent = emitted.with_keys(range(plan.tiles, MAX_KEY))
    labelled = _label_rows(rows, plan, sent, numbering.by_tile)

    noise = rows.count - int(numbering.sizes.sum())
    return DBSCANClustering(
        labelled=labelled,
        count=len(numbering.sizes),
        statistics={"noise": noise}
        | exact_statistics(settings.recall)
        | _division_of_work(plan, merged),
        neighbourhood=neighbourhood,
        shares=numbering.sizes / max(rows.count, 1),
        pages=numbering.pages,
        sample=plan.sample,
    )


def _label_rows(
    rows: Rows, plan: TilePlan, sent: Shuffle[Any], by_tile: dict[int, TileNumbers]
) -> Dataset[LabelledBlock]:
    """Return the input's blocks with their final labels. `sent` has the tiles' `LocalLabels`.

    Labels are renumbered as they reach their rows. If the numbers are too many for every task to
    have, the labels first go to those of their tile.
    """
    # The hotspots' clusters are numbered as one extra tile, after the last.
    of_hotspots = by_tile[plan.tiles].numbers if plan.hotspots else None
    carried = by_tile if rows.blocks.can_carry(by_tile) else None
    if carried is None:
        local = sent.group_by_key(plan.tiles).flat_map(lambda group: group[1])
        sent = local.with_values(attrgetter("tile"), by_tile).emit(
            lambda pair: to_parts(relabel(*pair))
        )

    def finish(block: Block, received: list[Any]) -> list[Labels]:
        if carried is not None:
            received = [relabel(local, carried.get(local.tile)) for local in received]
        if plan.hotspots and of_hotspots is not None:
            return [*received, plan.hotspots.label(plan.neighbourhood, of_hotspots, block)]
        return received

    return receive_labels(rows, sent, LABEL_TYPES, finish)


def _division_of_work(plan: TilePlan, merged: Merged) -> dict[str, Any]:
    """Return the summary's statistics on the tiles, the hotspots and the merge."""
    return {
        "tiles": [report.load._asdict() for report in merged.reports],
        "in_pairs": plan.in_pairs,
        "crowd_rows": plan.hotspots.rows if plan.hotspots else 0,  # the stored name for hotspots
        "merge": {"clusters": len(merged.pieces), "links": merged.links},
    }
