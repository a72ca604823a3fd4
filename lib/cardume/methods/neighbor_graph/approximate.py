"""Turns the leaves' neighbours from the approximate search into those of their nodes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cardume.engine.dataset import Dataset
from cardume.methods.approximate.leaf_points import LeafPoints
from cardume.methods.approximate.recall import Wanted
from cardume.methods.approximate.search import ApproximateSearch, Shard
from cardume.methods.neighbor_graph.search import Found, Places, Query, refuse_many
from cardume.methods.trees.tiles import DistinctTile
from cardume.numeric.arrays import Floats, Ints
from cardume.spatial.cell_scan import NO_PAIRS
from cardume.spatial.distance import Radius
from cardume.spatial.neighbour_lists import Pairs


def wanted_by(query: Query, radius: Radius) -> Wanted:
    """Return the neighbours on which the query's recall is measured."""
    if query.radius is None:
        return Wanted(radius._replace(limit=NO_PAIRS), query.neighbors)
    return Wanted(radius.within(query.radius))


def one_node_each(leaves: int) -> Places:
    """Return the leaves as places without points, each of which is the node of its own number."""
    return Places(np.empty((leaves, 0)), np.arange(leaves + 1), np.arange(leaves, dtype=np.int32))


def tagged_nodes(points: LeafPoints) -> Places:
    """Return the leaves as places without points, whose members are the tags of their rows."""

    def of_tile(tile: DistinctTile) -> Iterator[tuple[int, Ints, Ints]]:
        if tile.tags is not None:
            yield tile.number, tile.leaf, tile.tags

    copies = points.leaves.copies
    tiles = points.tiles.flat_map(of_tile).collect(16 * int(copies.sum()))
    keys = [points.numbers[tile][leaf].astype(np.int64) << 32 | tags for tile, leaf, tags in tiles]
    members = np.sort(np.concatenate(keys)).astype(np.int32)  # the cast keeps the low half
    return Places(np.empty((len(copies), 0)), np.append(0, np.cumsum(copies)), members)


def search_cells(
    search: ApproximateSearch, everyone: Places, query: Query, radius: Radius
) -> Dataset[tuple[Found, Floats]]:
    """Return what `search_tiles` does, for ranges of leaves."""
    count = max(1, min(query.places - 1, search.points.count - 1))
    shards = search.neighbours(
        count, wanted_by(query, radius).radius, lambda pairs: refuse_many(2 * pairs)
    )
    return shards.map(partial(_found, everyone, query))


def _found(everyone: Places, query: Query, shard: Shard) -> tuple[Found, Floats]:
    """Return the neighbours of a range of leaves, and the scales of their nodes."""
    own = np.arange(shard.first, shard.first + len(shard.lists.ids), dtype=np.int32)
    near = np.column_stack([own, shard.lists.ids])  # a place is its own first neighbour
    squares = np.column_stack([np.zeros(len(own)), shard.lists.squares])
    if len(everyone.points) == 1:
        near, squares = near[:, :1], squares[:, :1]
    scales = np.sqrt(squares[:, min(query.scale_rank, squares.shape[1] - 1)])
    list_starts = np.arange(len(own) + 1) * near.shape[1]
    degrees = np.full(len(own), query.neighbors, np.int32)
    if query.radius is not None:
        pairs = Pairs.stack([Pairs(own, own, np.zeros(len(own))), shard.pairs])
        firsts, near, squares = pairs.take(np.lexsort((pairs.seconds, pairs.firsts)))
        list_starts = np.searchsorted(firsts, np.append(own, own[-1] + 1))
        degrees = (np.add.reduceat(everyone.copies[near], list_starts[:-1]) - 1).astype(np.int32)
        refuse_many(float(degrees @ everyone.copies[own]))

    is_other = np.zeros(len(everyone.points), np.bool_)
    is_other[near] = True
    is_other[own] = False
    # `Found` has its own places first.
    listed = np.concatenate([own, np.flatnonzero(is_other)], dtype=np.int64)
    position = np.empty(len(is_other), np.int32)
    position[listed] = np.arange(len(listed))
    known, near = everyone.take(listed, 2**31), position[near.ravel()]
    found = Found(known, own - shard.first, list_starts, near, degrees, np.sqrt(squares.ravel()))
    return found, np.repeat(scales, everyone.copies[own])
