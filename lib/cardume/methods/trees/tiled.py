"""The exact minimum spanning tree of points that lie in tiles.

Within a tile, the whole tree uses only edges of the tile's own tree. Between tiles, it uses only
edges of the tree over the *exposed* points, which are those that `exposure.py` cannot rule out. The
driver picks from the two by Kruskal's algorithm. The tree's *leaves* are the distinct points.
"""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from cardume.data import tiling
from cardume.data.blocks import LabelledBlock, Rows
from cardume.data.scaling import fit_space
from cardume.data.space import Space
from cardume.engine.dataset import DRIVER, Dataset
from cardume.errors import INPUT_CHANGED, CardumeError, InputError, confirm_count
from cardume.methods.trees.core_distances import settle_core_distances
from cardume.methods.trees.exposure import exposed_rows
from cardume.methods.trees.kruskal import kruskal
from cardume.methods.trees.leaves import Leaves
from cardume.methods.trees.tiles import (
    NO_CORE_SCORES,
    DistinctTile,
    TileColumns,
    TreePlan,
    distinct_tiles,
    label_leaves,
    plan_tiles,
)
from cardume.numeric.arrays import Floats, Hashes, Ints, grouped
from cardume.numeric.hashing import hash_rows
from cardume.numeric.memory import require_driver_memory
from cardume.options.settings import MethodSettings
from cardume.progress import Timer
from cardume.spatial.spanning import NO_KEYS, Edges, spanning_tree

MAX_ROWS = 2**31 - 1  # leaves are numbered in 32 bits
DRIVER_BYTES_PER_ROW = 120
_EDGE_BYTES = 16


class SpanningTree(NamedTuple):
    """The minimum spanning tree over the distinct points."""

    leaves: Leaves
    ends: Ints  # (leaves - 1, 2) by rising length
    lengths: Floats  # under the metric
    core_distances: Floats  # each leaf's core distance; empty if min_points is 1
    statistics: dict[str, Any]  # for the summary
    gather_points: Callable[[], Floats]  # brings each leaf's point to the driver


class _TileReport(NamedTuple):
    """What the driver learns of a tile."""

    tile: int
    edges: Edges
    copies: Ints
    keys: Hashes
    core_scores: Floats
    exposed: int


class _Exposed(NamedTuple):
    """Exposed points, with their numbers as leaves."""

    leaves: Ints
    points: Floats
    core_scores: Floats

    def take(self, rows: Ints) -> "_Exposed":
        """Return the points at these positions."""
        core_scores = self.core_scores[rows] if len(self.core_scores) else NO_CORE_SCORES
        return _Exposed(self.leaves[rows], self.points[rows], core_scores)


def space_to_span(rows: Rows, settings: MethodSettings) -> Space:
    """Refuse rows that are too few or too many for a spanning tree, and measure their space."""
    if not rows.count:
        raise InputError("the input has no valid rows")
    if rows.count > MAX_ROWS:
        raise InputError(
            f"{rows.count:,} rows are past the limit of {MAX_ROWS:,} for a spanning tree"
        )
    if rows.distributed:
        require_driver_memory(
            rows.count * DRIVER_BYTES_PER_ROW, f"a spanning tree of {rows.count:,} rows"
        )
    return fit_space(rows, settings.distance, settings.scale)


def build_spanning_tree(
    rows: Rows, timer: Timer, space: Space, min_points: int, partitions: int | None
) -> SpanningTree:
    """Return the exact minimum spanning tree of at least one row."""
    with timer.phase("plan", f"splitting the space of {rows.count:,} rows into tiles"):
        plan = plan_tiles(rows, space, min_points, partitions)
    tiles = distinct_tiles(rows, plan).cache()
    with timer.phase("span", f"spanning {plan.partition.tiles:,} tile(s)"):
        local, starts, across = _span_tiles(rows, plan, tiles)

    with timer.phase("merge", "joining the tiles' trees"):
        copies = np.concatenate([report.copies for report in local])
        keys = np.concatenate([report.keys for report in local])
        core_scores = np.concatenate([report.core_scores for report in local])
        within = [Edges(r.edges.ends + np.int32(starts[r.tile]), r.edges.scores) for r in local]
        ends, scores = kruskal([*within, *across], keys if min_points == 1 else NO_KEYS, len(keys))

    fingerprints = {report.tile: int(report.keys.sum()) for report in local}
    spans = {r.tile: slice(starts[r.tile], starts[r.tile] + len(r.keys)) for r in local}
    loads = [{"tile": r.tile, "rows": int(r.copies.sum()), "exposed": r.exposed} for r in local]

    def label(columns: dict[str, Any]) -> Dataset[LabelledBlock]:
        by_tile = {
            tile: TileColumns(
                fingerprints[tile], {name: of_all[span] for name, of_all in columns.items()}
            )
            for tile, span in spans.items()
        }
        return label_leaves(rows, tiles, by_tile)

    def gather_points() -> Floats:
        size = 8 * len(keys) * plan.radius.axes
        by_tile = dict(tiles.map(lambda tile: (tile.number, tile.points)).collect(size))
        points = np.concatenate([by_tile[report.tile] for report in local])
        if not np.array_equal(hash_rows(points), keys):
            raise CardumeError(INPUT_CHANGED)
        return points

    leaves = Leaves(copies, keys, label)
    lengths = space.to_distances(plan.distances(scores))
    cores = space.to_distances(plan.distances(core_scores))
    return SpanningTree(leaves, ends, lengths, cores, {"tiles": loads}, gather_points)


def _span_tiles(
    rows: Rows, plan: TreePlan, tiles: Dataset[DistinctTile]
) -> tuple[list[_TileReport], dict[int, int], list[Edges]]:
    """Return the tiles' reports, the number of each one's first leaf, and the edges between tiles."""
    settled = tiles.with_values(attrgetter("number"), settle_core_distances(rows, plan, tiles))
    exposed, reports = settled.cache_and_emit(lambda pair: _span_tile(plan, *pair))
    local = sorted(reports.collect(), key=lambda report: report.tile)
    confirm_count("rows", rows.count, sum(int(report.copies.sum()) for report in local))
    firsts = accumulate((len(report.copies) for report in local), initial=0)
    starts = {report.tile: next(firsts) for report in local}
    count = sum(report.exposed for report in local)
    across = _span_across(plan, exposed, starts, count) if len(local) > 1 else []
    exposed.release()
    return local, starts, across


def _span_tile(
    plan: TreePlan, tile: DistinctTile, settled: tuple[Ints, Floats] | None
) -> tuple[tuple[int, _Exposed], list[tuple[int, _TileReport]]]:
    """Span one tile. Return its exposed points to cache, and its report for the driver."""
    everything = _Exposed(np.arange(len(tile.points)), tile.points, NO_CORE_SCORES)
    if not len(tile.points):
        return (tile.number, everything), []
    search = plan.search(tile.points)
    keys = hash_rows(tile.points)
    core_scores = NO_CORE_SCORES
    if plan.min_points > 1:
        leaves, exact_scores = settled or ([], [])
        is_settled = len(leaves) == len(tile.points)  # as in many dimensions
        core_scores = np.empty(len(leaves)) if is_settled else plan.core_scores(search, tile.copies)
        core_scores[leaves] = exact_scores
    everything = everything._replace(core_scores=core_scores)
    edges = spanning_tree(search, core_scores, NO_KEYS if len(core_scores) else keys)

    leaves = np.empty(0, np.int64)
    if plan.partition.tiles > 1:
        on_globe = plan.space.metric.is_geographic
        leaves = np.flatnonzero(
            exposed_rows(tile.points, search, core_scores, plan.clearances(tile), on_globe)
        )
    report = _TileReport(tile.number, edges, tile.copies, keys, core_scores, len(leaves))
    return (tile.number, everything.take(leaves)), [(DRIVER, report)]


def _span_across(
    plan: TreePlan, exposed: Dataset[tuple[int, _Exposed]], starts: dict[int, int], count: int
) -> list[Edges]:
    """Return the candidate edges between tiles, from the `count` exposed points.

    The points are split into groups so that any two fit in a task, and each pair of groups is
    spanned. Every edge of the tree over all exposed points is in the tree of some pair.
    """
    groups = max(2, math.ceil(count * 8 * (plan.radius.axes + 16) / tiling.TILE_BYTES / 2))

    def send_to_pairs(element: tuple[int, _Exposed]) -> Iterator[tuple[int, _Exposed]]:
        tile, own = element
        for group, rows in grouped((own.leaves % groups).astype(np.int32), groups):
            members = own.take(rows)._replace(leaves=own.leaves[rows] + starts[tile])
            for other in (*range(group), *range(group + 1, groups)):
                yield math.comb(max(group, other), 2) + min(group, other), members

    def span_pair(key_and_records: tuple[int, list[_Exposed]]) -> Edges:
        leaves, points, core_scores = map(np.concatenate, zip(*key_and_records[1], strict=True))
        keys = NO_KEYS if len(core_scores) else hash_rows(points)
        ends, scores = spanning_tree(plan.search(points), core_scores, keys)
        ends = leaves.astype(np.int32)[ends]
        tiles = np.searchsorted(list(starts.values()), ends, "right")
        crossing = tiles[:, 0] != tiles[:, 1]  # the tiles' own trees stand for the others
        return Edges(ends[crossing], scores[crossing])

    pairs = exposed.emit(send_to_pairs).group_by_key(math.comb(groups, 2))
    return pairs.map(span_pair).collect(_EDGE_BYTES * count * groups)
