"""Joins the clusters of different tiles that share a core point."""

from typing import Any, NamedTuple

import numpy as np

from cardume.data.cluster_stats import ClustersById
from cardume.methods.dbscan.listing import ids_of
from cardume.methods.dbscan.tiles import Shared, TileReport
from cardume.numeric.arrays import Ints, distinct_pairs
from cardume.numeric.sorting import lexicographic_order
from cardume.numeric.unionfind import connected_components


class Merged(NamedTuple):
    """The tiles' reports, and the clusters that were put together from pieces in several tiles."""

    reports: list[TileReport]
    joined: ClustersById  # their ids have the tile number after that of the shared clusters
    pieces: Ints  # the ids of the clusters that were joined
    wholes: Ints  # for each piece, the id of the joined cluster that it is part of
    links: int


def find_links(boundaries: list[Any]) -> Ints:
    """Turn all tiles' views of some `BoundaryCores` into (m, 2) ids of clusters that are one.

    Equal cores are in one cluster, so a point needs no identity but its coordinates.
    """
    points, ids = map(np.concatenate, zip(*boundaries, strict=True))
    order = lexicographic_order(points)
    points, ids = points[order], ids[order]
    linked = (points[1:] == points[:-1]).all(axis=1) & (ids[1:] != ids[:-1])
    return distinct_pairs(np.column_stack([ids[1:][linked], ids[:-1][linked]]))


def merge_across_borders(
    reports: list[TileReport], borders: list[Ints], shared: Shared, tiles: int
) -> Merged:
    """Join the linked clusters by union-find, at the driver. Those within one tile take no part."""
    reports = sorted(reports, key=lambda report: report.load.tile)
    shared_by_id = ClustersById(
        ids_of(tiles, np.arange(len(shared.clusters.rows))), shared.clusters
    )
    pieces, clusters = ClustersById.stack([*(report.crossing for report in reports), shared_by_id])
    links = np.concatenate(
        [ids_of(tiles, shared.links), *borders, *(report.links for report in reports)]
    )
    component, count = connected_components(len(pieces), np.searchsorted(pieces, links))
    joined = ClustersById(ids_of(tiles + 1, np.arange(count)), clusters.pooled(component, count))
    return Merged(reports, joined, pieces, joined.ids[component], len(links))
