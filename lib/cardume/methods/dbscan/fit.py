"""Exact DBSCAN (Ester, Kriegel, Sander and Xu 1996), tile by tile.

Space is cut into boxes, the *tiles*, and each task clusters one. Besides its own points, a tile gets its
*halo*: the points within 2·eps of its box. It therefore knows which points within eps of the box are
core, and settles its own border rows. All that is left is to find which clusters of different tiles
are one, and to number the clusters.

Two cases need more. A *hotspot* is a region so dense that all its rows are core and in one
cluster. They would overload a tile, so they skip the shuffle and are labelled in their input blocks
(`hotspots.py`). Where halos would cover nearly everything, as in many dimensions, each task compares
two tiles without halos instead (`pairs.py`).
"""

from functools import partial
from typing import Any

from cardume.data.blocks import Rows
from cardume.data.excerpts import label_rows
from cardume.data.layout import Layout
from cardume.data.sources import Table
from cardume.errors import confirm_count
from cardume.methods.clustering import FitContext
from cardume.methods.dbscan.clustering import DBSCANClustering
from cardume.methods.dbscan.merge import Merged, find_links, merge_across_borders
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.methods.dbscan.numbering import number_clusters
from cardume.methods.dbscan.pairs import cluster_in_pairs
from cardume.methods.dbscan.plan import TilePlan, make_plan
from cardume.methods.dbscan.settings import LABEL_TYPES, DBSCANSettings
from cardume.methods.dbscan.tiles import cluster_with_halos, relabel
from cardume.methods.gather import on_driver_if_small


def fit_dbscan(table: Table, settings: DBSCANSettings, context: FitContext) -> DBSCANClustering:
    """Cluster the table's rows, at the driver if they are few."""
    cluster = partial(cluster_in_tiles, layout=table.layout, settings=settings, context=context)
    return on_driver_if_small(table.rows, settings.partitions, cluster)


def cluster_in_tiles(
    rows: Rows, layout: Layout, settings: DBSCANSettings, context: FitContext
) -> DBSCANClustering:
    """Plan the tiles, cluster each, merge across their borders, and send the labels to the rows."""
    timer = context.timer
    with timer.phase("plan", f"splitting the space of {rows.count:,} rows into tiles"):
        neighbourhood = Neighbourhood.fit(
            rows, layout, settings, settings.eps, with_extents=context.describe_clusters
        )
        plan = make_plan(rows, neighbourhood, settings.partitions)

    with timer.phase("cluster", f"clustering {plan.purpose}"):
        routed = plan.routed(rows)
        cluster = cluster_in_pairs if plan.in_pairs else cluster_with_halos
        # Each tile emits its report and its boundary core points. Shared clusters belong to no tile.
        tiles, emitted, shared = cluster(routed, plan)
        reports: list[Any] = emitted.collect()
        confirm_count("rows", routed.count, sum(report.load.rows for report in reports))
        links = []
        if plan.tiles > 1 and not plan.in_pairs:
            links = emitted.group_by_key(min(plan.tiles, rows.slots)).map(find_links).collect()

    with timer.phase("merge", "joining clusters across borders"):
        merged = merge_across_borders(reports, links, shared, plan.tiles)
        numbering = number_clusters(merged, tiles, plan, rows.distributed)

    in_place = None
    if plan.hotspots:  # their clusters are numbered as one extra tile, after the last
        in_place = partial(
            plan.hotspots.label, neighbourhood, numbering.by_tile[plan.tiles].numbers
        )
    labels = tiles.map(partial(relabel, numbering.by_tile))
    labelled = label_rows(rows, labels, LABEL_TYPES, in_place)

    noise = rows.count - int(numbering.sizes.sum())
    return DBSCANClustering(
        labelled=labelled,
        count=len(numbering.sizes),
        statistics={"noise": noise} | _division_of_work(plan, merged),
        neighbourhood=neighbourhood,
        shares=numbering.sizes / max(rows.count, 1),
        pages=numbering.pages,
        sample=plan.sample,
    )


def _division_of_work(plan: TilePlan, merged: Merged) -> dict[str, Any]:
    """Return the summary's statistics on the tiles, the hotspots and the merge."""
    return {
        "tiles": [report.load._asdict() for report in merged.reports],
        "in_pairs": plan.in_pairs,
        "crowd_rows": plan.hotspots.rows if plan.hotspots else 0,  # the stored name for hotspots
        "merge": {"clusters": len(merged.pieces), "links": merged.links},
    }
