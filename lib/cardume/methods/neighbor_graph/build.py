"""Builds graphs from points: numbers the nodes, runs the search, and weighs the edges.

`neighbour_graph` makes a node of each row, for the `graph` command. `similarity_graph` makes a node
of each distinct point, for spectral clustering. An *arc* is a directed edge.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from cardume.data.blocks import Block, Rows
from cardume.data.graph.nodes import MAX_NODES
from cardume.data.graph.shards import Arcs, Graph, Merging, assemble
from cardume.data.scaling import fit_space
from cardume.data.tiling import tasks_for, tiles_needed
from cardume.engine.dataset import DRIVER, Dataset
from cardume.errors import InputError, confirm_count
from cardume.methods.neighbor_graph.search import Found, Places, Query, search_tiles
from cardume.methods.neighbor_graph.settings import NeighborGraphSettings
from cardume.methods.trees.leaves import Leaves
from cardume.methods.trees.tiles import (
    DistinctTile,
    TileColumns,
    TreePlan,
    distinct_tiles,
    label_leaves,
    plan_tiles,
)
from cardume.methods.trees.unit import in_own_unit
from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.hashing import hash_rows
from cardume.numeric.jit import lean_kernel
from cardume.numeric.parallel import over_ranges
from cardume.numeric.sorting import lexicographic_order
from cardume.progress import Timer
from cardume.spelling import spell

MAX_COMPLETE = 10_000
MAX_LOCAL_ARCS = 400_000_000
_ARCS_PER_TILE = 8_000_000
_LEAST_LOG = math.log(1e-30)  # of a similarity, so that an edge stays an edge


class Links(NamedTuple):
    """Edges between node numbers. An isolated node is listed as a source with the target -1."""

    sources: Ints
    targets: Ints
    distances: Floats  # under the metric
    similarities: Floats


class Neighbours(NamedTuple):
    """A neighbour graph as an edge list, with its numbers of edges and of isolated nodes."""

    links: Dataset[Links]
    edges: int
    isolated: int
    scales: Floats  # of each node; NaN if it has no point


def neighbour_graph(
    rows: Rows, timer: Timer, settings: NeighborGraphSettings, node_of: Callable[[Block], Ints]
) -> Neighbours:
    """Return the graph of the kind that the settings ask for, with a node for each row.

    `node_of` gives each of a block's points its own number, below the count of all rows.
    """
    nodes = rows.count + rows.invalid
    with timer.phase("search", f"finding the neighbours of {rows.count:,} rows"):
        plan, tiles = _tiled(rows, settings, node_of)
        query = Query(min(settings.neighbors, rows.count - 1), scale_rank(rows.count))
        if settings.kind in ("epsilon", "complete"):
            radius = plan.space.to_radius(settings.distance.parse_length(settings.eps))
            query = Query(0, query.scale_rank, radius)
        places = tiles.flat_map(_with_members)
        arcs, scales, degrees = _searched(rows, plan, places, query, nodes)
        confirm_count("rows", rows.count, int(np.count_nonzero(~np.isnan(scales))))
        if settings.kind == "mutual-knn":
            merging = Merging("mutual", are_distances=True)
            partitions = rows.slots if rows.distributed else 1
            graph = assemble(arcs, int(degrees.sum()), nodes, merging, rows.slots, partitions)
            arcs = graph.shards.map(lambda shard: shard.once)
            degrees = graph.by_node(lambda shard: np.diff(shard.starts))
        elif settings.kind != "knn":
            arcs = arcs.map(lambda piece: piece.take(piece.sources < piece.targets))
        isolated = np.flatnonzero(degrees == 0).astype(np.int32)
        times_counted = 1 if settings.kind == "knn" else 2
        if len(isolated):
            alone = Arcs(isolated, np.full_like(isolated, -1), np.zeros(len(isolated)))
            arcs = arcs.union(arcs.parallelize([alone]))
        links = arcs.map(partial(_links, scales, settings.unweighted))
    return Neighbours(links, int(degrees.sum()) // times_counted, len(isolated), scales)


def similarity_graph(
    rows: Rows, timer: Timer, settings: NeighborGraphSettings
) -> tuple[Graph, Leaves]:
    """Return the graph that joins each distinct point to its nearest, and its nodes as leaves."""
    with timer.phase("search", f"finding the neighbours of {rows.count:,} rows"):
        plan, tiles = _tiled(rows, settings)
        tiles = tiles.cache()
        leaves, numbers = _numbered(rows, tiles)
        confirm_count("rows", rows.count, int(leaves.copies.sum()))
        nodes = len(leaves.copies)
        places = tiles.with_values(attrgetter("number"), numbers).flat_map(_one_member_each)
        query = Query(min(settings.neighbors, nodes - 1), scale_rank(rows.count))
        arcs, scales, _ = _searched(rows, plan, places, query, nodes)
        weigh = partial(_links, scales, settings.unweighted)
        arcs = arcs.map(lambda piece: piece._replace(weights=weigh(piece).similarities))
        merging = Merging("mean", are_distances=False)
        count = nodes * query.neighbors
        graph = assemble(arcs, count, nodes, merging, rows.slots, settings.partitions)
        arcs.release()
    return graph, leaves


def scale_rank(rows: int) -> int:
    """Return which nearest neighbour sets a point's local scale.

    It grows with the rows: few points trace thin shapes only at a small scale, and among many a
    small scale is mostly chance.
    """
    return max(3, round(math.log(rows) / 2))


def refuse_size(rows: Rows, settings: NeighborGraphSettings) -> None:
    """Raise if there are no valid rows, or too many for this kind of graph."""
    if not rows.count:
        raise InputError("the input has no valid rows")
    if settings.kind == "complete" and rows.count > MAX_COMPLETE:
        raise InputError(
            f"{rows.count:,} rows are past the limit of {MAX_COMPLETE:,} for a complete graph"
        )
    if rows.count > MAX_NODES:
        raise InputError(f"{rows.count:,} rows are past the limit of {MAX_NODES:,} for a graph")
    if not rows.distributed and rows.count * min(settings.neighbors, rows.count) > MAX_LOCAL_ARCS:
        raise InputError(
            f"rows times {spell('neighbors')} are past the limit of {MAX_LOCAL_ARCS:,}"
        )


def _tiled(
    rows: Rows, settings: NeighborGraphSettings, node_of: Callable[[Block], Ints] | None = None
) -> tuple[TreePlan, Dataset[DistinctTile]]:
    """Plan the tiles, and find each one's distinct points, and its rows' nodes if they have any."""
    refuse_size(rows, settings)
    partitions = settings.partitions
    if rows.distributed and not partitions:  # a tile must hold its edges too
        edges = rows.count * (rows.count if settings.kind == "complete" else settings.neighbors)
        partitions = max(tiles_needed(rows), math.ceil(edges / _ARCS_PER_TILE))
    space = fit_space(rows, settings.distance, settings.scale)
    if settings.kind == "knn":  # its nodes may be numbered by their hashes
        space = in_own_unit(space, rows)
    plan = plan_tiles(rows, space, 1, partitions)
    return plan, distinct_tiles(rows, plan, node_of)


def _numbered(rows: Rows, tiles: Dataset[DistinctTile]) -> tuple[Leaves, dict[int, Ints]]:
    """Number the distinct points, and return them as leaves, with the node numbers of each tile.

    They are ordered by their first coordinate, which keeps neighbours near in memory.
    """
    reports = tiles.map(
        lambda tile: (tile.number, tile.points[:, 0].copy(), hash_rows(tile.points), tile.copies)
    ).collect(24 * rows.count)
    tile_numbers, first_coordinates, keys, copies = zip(*reports, strict=True)
    order = lexicographic_order(
        np.column_stack([np.concatenate(first_coordinates), np.concatenate(keys)])
    )
    number = np.empty(len(order), np.int32)
    number[order] = np.arange(len(order))
    numbers = dict(
        zip(tile_numbers, np.split(number, np.cumsum(list(map(len, keys)))[:-1]), strict=True)
    )
    checksums = {
        tile_number: int(own.sum()) for tile_number, own in zip(tile_numbers, keys, strict=True)
    }

    def label(columns: dict[str, Any]) -> Any:
        by_tile = {
            tile: TileColumns(
                checksums[tile], {name: of_all[own] for name, of_all in columns.items()}
            )
            for tile, own in numbers.items()
        }
        return label_leaves(rows, tiles, by_tile)

    return Leaves(np.concatenate(copies)[order], np.concatenate(keys)[order], label), numbers


def _with_members(tile: DistinctTile) -> Iterator[tuple[int, Places]]:
    """Yield a tile's places, with a node for each row."""
    if tile.tags is not None:
        # Sort by distinct point and then by node. The cast keeps the low half, which is the node.
        members = np.sort(tile.leaf.astype(np.int64) << 32 | tile.tags).astype(np.int32)
        yield tile.number, Places(tile.points, np.append(0, np.cumsum(tile.copies)), members)


def _one_member_each(pair: tuple[DistinctTile, Any]) -> Iterator[tuple[int, Places]]:
    """Yield a tile's places, with one node at each. An empty tile yields nothing."""
    tile, nodes = pair
    if len(tile.points):
        starts = np.arange(len(tile.points) + 1)
        yield tile.number, Places(tile.points, starts, nodes)


def _searched(
    rows: Rows,
    plan: TreePlan,
    places: Dataset[tuple[int, Places]],
    query: Query,
    nodes: int,
) -> tuple[Dataset[Arcs], Floats, Ints]:
    """Return the arcs with distances under the metric, and each node's scale and out-degree."""

    def report(searched: tuple[Found, Floats]) -> tuple[Found, list[tuple[int, Any]]]:
        found, scales = searched
        return found, [(DRIVER, (found.nodes, plan.space.to_distances(scales), found.node_degrees))]

    def to_arcs(found: Found) -> Arcs:
        arcs = found.arcs(plan.radius, by_source=not rows_are_distributed)
        return arcs._replace(weights=plan.space.to_distances(arcs.weights))

    rows_are_distributed = rows.distributed
    tasks = tasks_for(rows, plan.partition.tiles, copies=4)
    cached, reports = search_tiles(places, plan, query, tasks).cache_and_emit(report)
    scales = np.full(nodes, np.nan)
    degrees = np.zeros(nodes, np.int32)
    for own, own_scales, own_degrees in reports.collect():
        scales[own] = own_scales
        degrees[own] = own_degrees
    scales[scales == 0] = 1e-150
    return cached.map(to_arcs), scales, degrees


def _links(scales: Floats, unweighted: bool, arcs: Arcs) -> Links:
    """Add a similarity to each arc: 1 if `unweighted`, and otherwise the locally scaled Gaussian."""
    similarities = np.ones(len(arcs.weights)) if unweighted else np.empty(len(arcs.weights))

    def of_range(start: int, stop: int) -> None:
        own = similarities[start:stop]
        _log_similarities(*arcs.take(slice(start, stop)), scales, own)
        np.exp(own, out=own)

    if not unweighted:
        over_ranges(len(similarities), of_range, 2**18)
    return Links(*arcs, similarities)


@lean_kernel
def _log_similarities(
    sources: Ints, targets: Ints, distances: Floats, scales: Floats, logs: Floats
) -> None:
    """Write −distance² / (source's scale · target's scale), at least `_LEAST_LOG`, into `logs`.

    `scales` is (nodes,), and the other arrays are (arcs,).
    """
    for arc, distance in enumerate(distances):
        logs[arc] = max(
            -distance * distance / (scales[sources[arc]] * scales[targets[arc]]), _LEAST_LOG
        )
