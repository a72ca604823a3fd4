"""A spanning tree from the approximate search: that of each point's nearest, joined into one.

Every edge is a real pair at its real distance. A core distance or a merge can therefore come out
higher than the exact one, and never lower.
"""

import numpy as np

from cardume.data.blocks import Rows
from cardume.data.space import Space
from cardume.methods.approximate.leaf_points import LeafPoints
from cardume.methods.approximate.recall import Wanted
from cardume.methods.approximate.search import open_search
from cardume.methods.trees.kruskal import kruskal
from cardume.methods.trees.tiled import SpanningTree
from cardume.methods.trees.tiles import NO_CORE_SCORES, TreePlan, plan_tiles
from cardume.numeric.arrays import Floats, Ints
from cardume.numeric.memory import require_driver_memory
from cardume.numeric.unionfind import connected_components
from cardume.progress import Timer
from cardume.spatial.cell_scan import NO_PAIRS
from cardume.spatial.neighbour_lists import Lists
from cardume.spatial.spanning import NO_KEYS, Edges, spanning_tree

_LEAST_NEIGHBOURS = 15  # with fewer, the graph would lack many of the tree's edges
_MOST_EDGES = 30  # for each point; farther neighbours only set its core distance
_JOINING_POINTS = 8_000
_DRIVER_BYTES_PER_EDGE = 60


def approximate_spanning_tree(
    rows: Rows, timer: Timer, space: Space, min_points: int, recall: float, partitions: int | None
) -> SpanningTree:
    """Return what `build_spanning_tree` does, from neighbours that have this recall."""
    count = max(min_points - 1, _LEAST_NEIGHBOURS)
    edges = rows.count * min(count, _MOST_EDGES)
    if rows.distributed:
        require_driver_memory(edges * _DRIVER_BYTES_PER_EDGE, f"a graph of {edges:,} edges")
    with timer.phase("search", f"finding the neighbours of {rows.count:,} rows"):
        plan = plan_tiles(rows, space, min_points, partitions)
        wanted = Wanted(plan.radius._replace(limit=NO_PAIRS), count)
        search = open_search(rows, plan, wanted, recall, partitions, count)
        points, copies = search.points, search.points.leaves.copies
        shards = search.neighbours(count, wanted.radius).map(
            lambda shard: (shard.first, *_summary(shard.first, shard.lists, copies, min_points))
        )
        _, *columns = zip(
            *sorted(shards.collect(16 * edges), key=lambda each: each[0]), strict=True
        )
        core_scores, near, squares = map(np.concatenate, columns)

    with timer.phase("span", "spanning the graph of neighbours"):
        forest = kruskal([_edges(near, squares, core_scores)], NO_KEYS, points.count, is_tree=False)
        ends, scores = kruskal(
            [forest, _joining(plan, points, forest, core_scores)], NO_KEYS, points.count
        )
    lengths = space.to_distances(plan.distances(scores))
    cores = space.to_distances(plan.distances(core_scores if min_points > 1 else NO_CORE_SCORES))
    return SpanningTree(
        points.leaves,
        ends,
        lengths,
        cores,
        search.statistics,
        lambda: points.points_of(np.arange(points.count)),
    )


def _summary(
    first: int, lists: Lists, copies: Ints, min_points: int
) -> tuple[Floats, Ints, Floats]:
    """Return the core scores of the leaves from `first` on, and the start of their lists."""
    own = copies[first : first + len(lists.ids)]
    reached = own[:, None] + np.cumsum(copies[lists.ids], axis=1) >= min_points
    core_scores = lists.squares[np.arange(len(own)), reached.argmax(axis=1)]
    near, squares = lists.ids[:, :_MOST_EDGES].copy(), lists.squares[:, :_MOST_EDGES].copy()
    return np.where(own >= min_points, 0, core_scores), near, squares


def _edges(near: Ints, squares: Floats, core_scores: Floats) -> Edges:
    """Return the edges to each leaf's neighbours, scored by their mutual reachability."""
    scores = np.maximum(np.maximum(squares, core_scores[:, None]), core_scores[near])
    is_listed = near >= 0
    sources = np.repeat(np.arange(len(near), dtype=np.int32), is_listed.sum(axis=1))
    return Edges(np.column_stack([sources, near[is_listed]]), scores[is_listed])


def _joining(plan: TreePlan, points: LeafPoints, forest: Edges, core_scores: Floats) -> Edges:
    """Return edges that join the forest's trees, from the exact tree over a sample of each."""
    tree, trees = connected_components(points.count, forest.ends)
    if trees == 1:
        return Edges(forest.ends[:0], forest.scores[:0])
    order = np.lexsort((points.leaves.keys, tree))
    rank_in_tree = np.arange(points.count) - np.searchsorted(tree[order], tree[order])
    chosen = order[np.argsort(rank_in_tree, kind="stable")[: max(_JOINING_POINTS, trees)]]
    search = plan.search(points.points_of(chosen))
    ends, scores = spanning_tree(search, core_scores[chosen], NO_KEYS)
    return Edges(chosen[ends].astype(np.int32), scores)
