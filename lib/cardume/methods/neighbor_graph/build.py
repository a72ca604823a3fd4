"""Builds graphs from points: numbers the nodes, runs the search, and weighs the edges.

`neighbour_graph` makes a node of each row, for the `graph` command. `similarity_graph` makes a node
of each distinct point, for spectral clustering. An *arc* is a directed edge.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from cardume.data.blocks import Block, Rows
from cardume.data.graph.nodes import MAX_NODES
from cardume.data.graph.shards import Arcs, Graph, Merging, assemble
from cardume.data.scaling import fit_space
from cardume.data.tiling import tasks_for, tiles_needed
from cardume.engine.dataset import DRIVER, Dataset
from cardume.errors import InputError, confirm_count
from cardume.methods.approximate.choice import exact_statistics, is_approximate, warn_if_slow
from cardume.methods.approximate.search import open_search
from cardume.methods.neighbor_graph.approximate import (
    one_node_each,
    search_cells,
    tagged_nodes,
    wanted_by,
)
from cardume.methods.neighbor_graph.search import Found, Places, Query, search_tiles
from cardume.methods.neighbor_graph.settings import NeighborGraphSettings
from cardume.methods.trees.leaves import Leaves
from cardume.methods.trees.numbering import number_leaves
from cardume.methods.trees.tiles import (
    DistinctTile,
    TreePlan,
    distinct_tiles,
    plan_tiles,
)
from cardume.methods.trees.unit import in_own_unit
from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.jit import lean_kernel
from cardume.numeric.parallel import over_ranges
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
    statistics: dict[str, Any]  # of the search


class _Search(NamedTuple):
    """A search whose results are not yet computed."""

    found: Dataset[tuple[Found, Floats]]  # with the scales of the nodes
    query: Query
    statistics: dict[str, Any]
    leaves: Leaves | None = None  # if they are the nodes


def neighbour_graph(
    rows: Rows, timer: Timer, settings: NeighborGraphSettings, node_of: Callable[[Block], Ints]
) -> Neighbours:
    """Return the graph of the kind that the settings ask for, with a node for each row.

    `node_of` gives each of a block's points its own number, below the count of all rows.
    """
    nodes = rows.count + rows.invalid
    plan = _plan(rows, settings)
    query = Query(min(settings.neighbors, rows.count - 1), scale_rank(rows.count))
    if settings.kind in ("epsilon", "complete"):
        radius = plan.space.to_radius(settings.distance.parse_length(settings.eps))
        query = Query(0, query.scale_rank, radius)
    with timer.phase("search", f"finding the neighbours of {rows.count:,} rows"):
        search = _search(rows, settings, plan, query, node_of)
        arcs, scales, degrees = _searched(rows, plan, search.found, nodes)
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
    edges = int(degrees.sum()) // times_counted
    return Neighbours(links, edges, len(isolated), scales, search.statistics)


def similarity_graph(
    rows: Rows, timer: Timer, settings: NeighborGraphSettings
) -> tuple[Graph, Leaves, dict[str, Any]]:
    """Return the graph that joins each distinct point to its nearest, its leaves, and statistics."""
    plan = _plan(rows, settings)
    with timer.phase("search", f"finding the neighbours of {rows.count:,} rows"):
        search = _search(rows, settings, plan, Query(settings.neighbors, scale_rank(rows.count)))
        leaves = cast(Leaves, search.leaves)
        nodes = len(leaves.copies)
        arcs, scales, _ = _searched(rows, plan, search.found, nodes)
        weigh = partial(_links, scales, settings.unweighted)
        arcs = arcs.map(lambda piece: piece._replace(weights=weigh(piece).similarities))
        merging = Merging("mean", are_distances=False)
        count = nodes * search.query.neighbors
        graph = assemble(arcs, count, nodes, merging, rows.slots, settings.partitions)
        arcs.release()
    return graph, leaves, {"distributed": graph.is_distributed} | search.statistics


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


def _plan(rows: Rows, settings: NeighborGraphSettings) -> TreePlan:
    """Measure the space, and plan its tiles."""
    refuse_size(rows, settings)
    partitions = settings.partitions
    if rows.distributed and not partitions:  # a tile must hold its edges too
        edges = rows.count * (rows.count if settings.kind == "complete" else settings.neighbors)
        partitions = max(tiles_needed(rows), math.ceil(edges / _ARCS_PER_TILE))
    space = fit_space(rows, settings.distance, settings.scale)
    if settings.kind == "knn":  # its nodes may be numbered by their hashes
        space = in_own_unit(space, rows)
    return plan_tiles(rows, space, 1, partitions)


def _search(
    rows: Rows,
    settings: NeighborGraphSettings,
    plan: TreePlan,
    query: Query,
    node_of: Callable[[Block], Ints] | None = None,
) -> _Search:
    """Prepare the search. Without `node_of`, the nodes are the distinct points."""
    recall = settings.recall
    if recall and is_approximate(rows, settings.distance, recall) and settings.kind != "complete":
        wanted = wanted_by(query, plan.radius)
        cells = open_search(
            rows, plan, wanted, recall, settings.partitions, query.places - 1, node_of
        )
        everyone = tagged_nodes(cells.points) if node_of else one_node_each(cells.points.count)
        query = query.among(len(everyone.members))
        found = search_cells(cells, everyone, query, plan.radius)
        return _Search(found, query, cells.statistics, cells.points.leaves)

    warn_if_slow(rows, settings.distance, plan.locate, plan.radius, query.places)
    tiles, leaves = distinct_tiles(rows, plan, node_of), None
    if node_of:
        places = tiles.flat_map(_with_members)
    else:
        tiles = tiles.cache()
        leaves, numbers = number_leaves(rows, tiles)
        places = tiles.with_values(attrgetter("number"), numbers).flat_map(_one_member_each)
        query = query.among(len(leaves.copies))
    found = search_tiles(places, plan, query, tasks_for(rows, plan.partition.tiles, copies=4))
    return _Search(found, query, exact_statistics(recall), leaves)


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
    found: Dataset[tuple[Found, Floats]],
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
    cached, reports = found.cache_and_emit(report)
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
