"""DBSCAN where halos would cover everything: each task compares one pair of tiles.

A first round counts neighbours, and a second joins cores and places border rows. A row goes only to
the pairs in which it can have a neighbour. The hotspots' representatives act as one more tile.

The cores that connect within one tile are known to all tasks by a *node*: an id made of the tile,
and the position of the first of those cores.
"""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.tiling import Tile, tasks_for
from cardume.errors import INPUT_CHANGED, CardumeError
from cardume.methods.dbscan.components import NOISE, CoreComponents
from cardume.methods.dbscan.kernel import cluster_points
from cardume.methods.dbscan.listing import TILE_SHIFT, ids_of
from cardume.methods.dbscan.plan import TilePlan
from cardume.methods.dbscan.tiles import NO_LINKS, Clustered, Outcome, Shared, report_tile
from cardume.numeric.arrays import Floats, Ints, distinct_pairs, grouped
from cardume.numeric.hashing import hash_rows
from cardume.numeric.sorting import lexicographic_order
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.distance import distances
from cardume.spatial.neighbours import nearest, neighbour_weights

# A row's density: it has no neighbour but itself, too few to be core, or enough.
_ALONE, _SPARSE, _CORE = 0, 1, 2
_NO_NODE = -1


class _Side(NamedTuple):
    """The rows that one tile sends to one pair."""

    tile: int
    rows: Ints  # their places in the tile
    counted: CountedPoints
    nodes: Ints  # each core's node, in the second round; otherwise _NO_NODE


class _Counted(NamedTuple):
    """The weight that one pair found around some rows of a tile."""

    rows: Ints
    totals: Ints
    own: Ints | None  # the rows' own units, from the tile's pair with itself


class _Joined(NamedTuple):
    """What pairs have found out about one tile."""

    links: Ints  # (m, 2) nodes that are one
    rows: Ints  # the positions of border rows
    nodes: Ints  # the node of each border row's nearest core
    cores: Floats  # that core's distance, then its coordinates


class _Findings(NamedTuple):
    """All that one tile needs of the two rounds to label its rows."""

    densities: Ints
    border_rows: Ints
    border_nodes: Ints
    shared: Ints  # those of its rows' nodes that cross tiles, rising
    places: Ints  # their positions among all such nodes

    @classmethod
    def of(cls, tile: int, densities: Ints, joined: _Joined, shared: Ints) -> "_Findings":
        """Pick the tile's own out of the `shared` nodes of all tiles."""
        first, stop = np.searchsorted(shared, [tile << TILE_SHIFT, tile + 1 << TILE_SHIFT])
        foreign = joined.nodes[joined.nodes >> TILE_SHIFT != tile]
        places = np.union1d(np.arange(first, stop), np.searchsorted(shared, foreign))
        return cls(densities, joined.rows, joined.nodes, shared[places], places)


def cluster_in_pairs(rows: Rows, plan: TilePlan) -> Clustered:
    """Cluster the rows in two rounds over all pairs of tiles, and return what halos would give."""
    routed = plan.route(rows, 0 * plan.halo)
    tiles = routed.map(_sort_by_value).cache()
    pairs = math.comb(plan.tiles + 1 + bool(plan.hotspots), 2)
    reducers = min(plan.tiles, rows.slots)
    tasks = tasks_for(rows, pairs, copies=plan.tiles)

    sides = tiles.emit(lambda tile: _send_to_pairs(plan, tile, None))
    counted = sides.group_by_key(tasks).emit(partial(_count, plan))
    sums = counted.group_by_key(reducers).map(partial(_sum_counts, plan))
    densities = dict(sums.collect(rows.count))

    with_densities = tiles.with_values(_number_of, densities)
    sides = with_densities.emit(lambda pair: _send_to_pairs(plan, pair[0], _confirmed(*pair)))
    joined = sides.group_by_key(tasks).emit(partial(_join, plan))
    found = dict(joined.group_by_key(reducers).map(_keep_nearest).collect(32 * rows.count))

    links = np.concatenate([NO_LINKS, *(tile.links for tile in found.values())])
    known = plan.hotspots.clusters if plan.hotspots else plan.neighbourhood.no_clusters
    foreign = [own.nodes[own.nodes >> TILE_SHIFT != tile] for tile, own in found.items()]
    hotspots = ids_of(plan.tiles, np.arange(len(known.rows)))
    # The hotspots have the greatest ids, so they come last.
    shared = np.unique(np.concatenate([links.ravel(), *foreign, hotspots]))
    findings = {
        tile: _Findings.of(tile, densities[tile], own, shared) for tile, own in found.items()
    }
    with_findings = tiles.with_values(_number_of, findings)
    clustered, reports = with_findings.cache_and_emit(lambda pair: _finish(plan, *pair))
    clustered.map(lambda tile: tile.number).collect()  # fill this cache before the tiles' is freed
    tiles.release()
    clusters = known.stack([known.blank(len(shared) - len(hotspots)), known])
    return clustered, reports, Shared(clusters, np.searchsorted(shared, links))


class _Ordered(NamedTuple):
    """A tile whose points are sorted by value, so that they keep their positions if it is recomputed."""

    tile: Tile
    order: Ints


def _sort_by_value(tile: Tile) -> _Ordered:
    order = np.lexsort((tile.counted.each_units, hash_rows(tile.counted.points)))
    return _Ordered(tile._replace(counted=tile.counted.take(order)), order)


def _number_of(ordered: _Ordered) -> int:
    return ordered.tile.number


def _confirmed(ordered: _Ordered, densities: Ints | None) -> Ints:
    """Return the densities, or raise unless they are those of this tile's rows."""
    if densities is None or len(densities) != len(ordered.order):
        raise CardumeError(INPUT_CHANGED)
    return densities


def _pair_key(a: int, b: int) -> int:
    """Return the shuffle key of two tiles, in either order. They may be the same tile."""
    return math.comb(max(a, b) + 1, 2) + min(a, b)


def _send_to_pairs(
    plan: TilePlan, ordered: _Ordered, densities: Ints | None
) -> Iterator[tuple[int, _Side]]:
    """Yield a tile's rows to the pairs in which they can have a neighbour.

    In the second round, when `densities` are known, rows that have no neighbour are left out.
    """
    number, _, counted, _ = ordered.tile
    rows = np.arange(len(counted.points))
    nodes = np.full(len(rows), _NO_NODE)
    if densities is not None:
        nodes = _core_nodes(plan, ordered, densities)
        rows = np.flatnonzero(densities != _ALONE)
    _, near, reached = plan.partition.route(counted.points[rows], plan.neighbourhood.radius.along)
    receivers = [(number, rows)]
    receivers += [(other, rows[near[at]]) for other, at in grouped(reached, plan.tiles)]
    if plan.hotspots:
        receivers.append((plan.tiles, rows))
    for other, sent in receivers:
        yield _pair_key(number, other), _Side(number, sent, counted.take(sent), nodes[sent])


def _core_nodes(plan: TilePlan, ordered: _Ordered, densities: Ints) -> Ints:
    """Join the tile's cores among themselves, and return each row's node, or _NO_NODE if not core."""
    number, _, counted, _ = ordered.tile
    cores = np.flatnonzero(densities == _CORE)
    nodes = np.full(len(counted.points), _NO_NODE)
    core_points = CountedPoints(counted.points[cores])
    labels = cluster_points(core_points, plan.neighbourhood.radius, 1).labels
    nodes[cores] = ids_of(number, cores[np.unique(labels, return_index=True)[1]][labels])
    return nodes


def _sides(plan: TilePlan, key_and_records: tuple[int, list[_Side]]) -> list[_Side]:
    """Return the sides of a pair: one for a tile with itself, and two for different tiles.

    There are none if only one of two tiles has rows near the other.
    """
    key, sides = key_and_records
    if plan.hotspots and key == _pair_key(sides[0].tile, plan.tiles):
        representatives = plan.hotspots.representatives
        nodes = ids_of(plan.tiles, plan.hotspots.boxes.hotspot_of(representatives.points))
        return [*sides, _Side(plan.tiles, np.arange(len(nodes)), representatives, nodes)]
    return sides if key == _pair_key(sides[0].tile, sides[-1].tile) else []


def _count(
    plan: TilePlan, key_and_records: tuple[int, list[_Side]]
) -> Iterator[tuple[int, _Counted]]:
    """Yield, for each tile of a pair, the weight that its rows have around them in the other."""
    sides = _sides(plan, key_and_records)
    if not sides:
        return
    weights = neighbour_weights(
        [side.counted for side in sides], plan.neighbourhood.radius, plan.neighbourhood.min_weight
    )
    for side, totals in zip(sides, weights, strict=True):
        if len(sides) == 1:
            yield side.tile, _Counted(side.rows, totals, side.counted.each_units)
        elif side.tile < plan.tiles:
            yield side.tile, _Counted(side.rows[totals > 0], totals[totals > 0], None)


def _sum_counts(plan: TilePlan, key_and_records: tuple[int, list[_Counted]]) -> tuple[int, Ints]:
    """Add up all pairs' counts for one tile, and return the density of each of its rows."""
    tile, counts = key_and_records
    own = next(count.own for count in counts if count.own is not None)
    totals = np.zeros(len(own), np.int64)
    min_weight = plan.neighbourhood.min_weight
    for count in counts:
        totals[count.rows] = np.minimum(totals[count.rows] + count.totals, min_weight)
    return tile, np.where((totals == min_weight) & (own > 0), _CORE, totals > own).astype(np.int8)


def _join(
    plan: TilePlan, key_and_records: tuple[int, list[_Side]]
) -> Iterator[tuple[int, _Joined]]:
    """Yield the links between a pair's nodes, and each other row's nearest core on the other side."""
    sides = _sides(plan, key_and_records)
    radius = plan.neighbourhood.radius
    cores = [_distinct_cores(side) for side in sides]
    links = NO_LINKS
    if len(sides) == 2 and all(len(nodes) for _, nodes in cores):
        points, nodes = map(np.concatenate, zip(*cores, strict=True))
        labels = cluster_points(CountedPoints(points), radius, 1).labels
        links = np.column_stack([nodes, nodes[np.unique(labels, return_index=True)[1]][labels]])
        links = distinct_pairs(links[links[:, 0] != links[:, 1]])
    for side, (points, nodes) in zip(sides, cores[::-1], strict=True):
        if side.tile < plan.tiles:
            sparse = np.flatnonzero(side.nodes == _NO_NODE)
            found = nearest(side.counted.points[sparse], points, radius)[:, 0]
            sparse, found = sparse[found >= 0], found[found >= 0]
            apart = distances(side.counted.points[sparse], points[found], radius)
            nearest_cores = np.column_stack([apart, points[found]])
            yield side.tile, _Joined(links, side.rows[sparse], nodes[found], nearest_cores)
            links = NO_LINKS  # one side is enough to carry them


def _distinct_cores(side: _Side) -> tuple[Floats, Ints]:
    """Return the side's distinct core points, and their nodes."""
    cores = np.flatnonzero(side.nodes != _NO_NODE)
    cores = cores[side.counted.take(cores).distinct_rows()]
    return side.counted.points[cores], side.nodes[cores]


def _keep_nearest(key_and_records: tuple[int, list[_Joined]]) -> tuple[int, _Joined]:
    """Combine the pairs' findings on one tile, keeping each border row's nearest core."""
    links, rows, nodes, cores = map(np.concatenate, zip(*key_and_records[1], strict=True))
    order = lexicographic_order(np.column_stack([rows, cores]))
    best = order[np.unique(rows[order], return_index=True)[1]]
    return key_and_records[0], _Joined(distinct_pairs(links), rows[best], nodes[best], cores[:0])


def _finish(plan: TilePlan, ordered: _Ordered, findings: _Findings | None) -> Outcome:
    """Label a tile's rows by their nodes, and report it."""
    if findings is None:
        raise CardumeError(INPUT_CHANGED)
    started = time.perf_counter()
    tile, order = ordered
    nodes = _core_nodes(plan, ordered, _confirmed(ordered, findings.densities))
    core = nodes != _NO_NODE
    nodes[findings.border_rows] = findings.border_nodes

    local = np.unique(nodes[nodes != _NO_NODE])
    labels = np.full(len(nodes), NOISE, np.int32)
    labels[nodes != _NO_NODE] = np.searchsorted(local, nodes[nodes != _NO_NODE])
    _, own, at = np.intersect1d(local, findings.shared, assume_unique=True, return_indices=True)
    back = np.argsort(order)
    found = CoreComponents(labels[back], core[back], len(local))
    tile = tile._replace(counted=tile.counted.take(back))
    return report_tile(plan, tile, found, np.column_stack([own, findings.places[at]]), [], started)
