"""Cuts the rows into tiles with no halo, and finds each tile's distinct points.

A *score* is a distance as the searches compare it, which is squared under the Euclidean norm.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cardume.data import tiling
from cardume.data.blocks import Block, Rows
from cardume.data.excerpts import Labels, Origin
from cardume.data.space import Space
from cardume.data.weighted import MAX_MAGNITUDE
from cardume.engine.dataset import Dataset
from cardume.errors import INPUT_CHANGED, CardumeError, InputError
from cardume.numeric.arrays import Floats, Ints, take_rows
from cardume.numeric.hashing import hash_rows
from cardume.numeric.sorting import distinct_in_z_order
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.distance import Radius
from cardume.spatial.neighbours import Search
from cardume.spatial.norms import EUCLIDEAN
from cardume.spatial.partition import Partition, plan_partition

NO_CORE_SCORES = np.empty(0)


class DistinctTile(NamedTuple):
    """A tile's distinct points, and which of them each of its rows has.

    The points' values decide their order, so a tile that is recomputed numbers them the same.
    """

    number: int
    origins: list[Origin]
    tags: Ints | None  # for each row, as `route_to_tiles` carried them
    leaf: Ints  # for each row, its position in `points`
    points: Floats
    copies: Ints  # the number of rows at each point
    core_scores: Floats  # from this tile's rows alone; empty for a lone tile, or if min_points is 1


class TreePlan(NamedTuple):
    """How the points are tiled and measured. Every task gets a copy."""

    space: Space
    radius: Radius
    partition: Partition
    min_points: int

    def clearances(self, tile: DistinctTile) -> Floats:
        """Return the scores of the points' distances to the tile's border."""
        apart = self.partition.clearance(tile.number, tile.points)
        return apart**2 if self.radius.norm == EUCLIDEAN else apart

    def distances(self, scores: Floats) -> Floats:
        """Return the distances between points that these scores stand for."""
        return np.sqrt(scores) if self.radius.norm == EUCLIDEAN else scores

    def search(self, points: Floats) -> Search:
        """Return a search for the points' neighbours among themselves."""
        return Search(points, points, self.radius, self.min_points)

    def core_scores(self, search: Search, copies: Ints) -> Floats:
        """Return the score within which each point of the search has `min_points` rows."""
        return search.least_scores(copies, self.min_points, 1).ravel()


def plan_tiles(rows: Rows, space: Space, min_points: int, partitions: int | None) -> TreePlan:
    """Cut the space into tiles that have about equal shares of a sample of the rows."""
    axes = space.metric.axes(rows.dimensions)
    wanted = partitions or tiling.tiles_needed(rows)
    sample = np.empty((0, axes))
    if wanted > 1:
        size = tiling.sample_size(rows, wanted)
        sample = tiling.sample_points(rows, partial(_locate, space), size).points
    partition = plan_partition(sample, wanted, np.zeros(axes), forced=True)
    return TreePlan(
        space, Radius(space.metric.norm, math.inf, axes, np.empty(0)), partition, min_points
    )


def cache_distinct_tiles(
    rows: Rows, plan: TreePlan, tag: Callable[[Block], Ints] | None = None
) -> Dataset[DistinctTile]:
    """Shuffle the points and any tags to their tiles, and cache each tile's distinct points."""
    locate = partial(_locate, plan.space)
    no_halo = np.zeros(plan.radius.axes)
    routed = tiling.route_to_tiles(rows, locate, plan.partition, no_halo, tag=tag)
    return routed.cache_and_emit(lambda tile: (_distinct(plan, tile), []))[0]


def label_tile(tile: DistinctTile, mark: int, columns: dict[str, Any]) -> Labels:
    """Label the tile's rows from columns that have a value for each of its distinct points.

    `mark` is the sum of the points' hashes as the driver saw it. Raise if the tile has
    changed.
    """
    if mark != int(hash_rows(tile.points).sum()):
        raise CardumeError(INPUT_CHANGED)
    return Labels(tile.origins, {name: values[tile.leaf] for name, values in columns.items()})


def _locate(space: Space, block: Block) -> CountedPoints:
    return CountedPoints(space.embed(block.points))


def _distinct(plan: TreePlan, routed: tiling.Tile) -> DistinctTile:
    """Find a tile's distinct points and, if other tiles exist, bounds on their core scores."""
    first, leaf, copies = distinct_in_z_order(routed.counted.points)
    points = take_rows(routed.counted.points, first)
    core_scores = NO_CORE_SCORES
    if len(points) and max(points.max(), -points.min()) > MAX_MAGNITUDE:
        raise InputError(f"a feature is past the limit of {MAX_MAGNITUDE:g}")
    if plan.min_points > 1 and plan.partition.tiles > 1 and len(points):
        core_scores = plan.core_scores(plan.search(points), copies)
    return DistinctTile(
        routed.number, routed.own.origins, routed.tags, leaf, points, copies, core_scores
    )
