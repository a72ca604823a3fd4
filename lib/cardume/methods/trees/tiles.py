"""Cuts the rows into tiles with no halo, and finds each tile's distinct points.

A *score* is a distance as the searches compare it, which is squared under the Euclidean norm.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from cardume.data import tiling
from cardume.data.blocks import Block, LabelledBlock, Rows
from cardume.data.excerpts import Columns, Labels, Origin, label_rows
from cardume.data.located import Located
from cardume.data.space import Space
from cardume.data.weighted import MAX_MAGNITUDE
from cardume.engine.dataset import Dataset
from cardume.errors import INPUT_CHANGED, CardumeError, InputError
from cardume.numeric.arrays import Floats, Ints, take_rows
from cardume.numeric.hashing import hash_rows
from cardume.numeric.jit import lean_kernel
from cardume.numeric.sorting import distinct_in_z_order
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.distance import Radius
from cardume.spatial.neighbours import Search
from cardume.spatial.norms import EUCLIDEAN
from cardume.spatial.partition import Partition, plan_partition

NO_CORE_SCORES = np.empty(0)
_ROUGH_FROM = 100  # times the neighbours; fewer points are searched at once
_UNSURE = 0.25  # the share of a tile's points that may ask other tiles on rough bounds


class DistinctTile(NamedTuple):
    """A tile's distinct points, and which of them each of its rows has.

    The points' values decide their order, so a tile that is recomputed numbers them the same.
    """

    number: int
    origins: list[Origin]
    tags: Ints | None  # for each row, as `route_to_tiles` carried them
    leaf: Ints  # for each row, its position in `points`
    located: Located
    copies: Ints  # the number of rows at each point

    @property
    def points(self) -> Floats:
        """Return the distinct points."""
        return self.located.points


class TreePlan(NamedTuple):
    """How the points are tiled and measured. Every task gets a copy."""

    space: Space
    radius: Radius
    partition: Partition
    min_points: int
    locate: tiling.Locate

    def clearances(self, tile: DistinctTile) -> Floats:
        """Return the scores of the points' distances to the tile's border."""
        apart = self.partition.clearance(tile.number, tile.points)
        return apart**2 if self.radius.norm == EUCLIDEAN else apart

    def distances(self, scores: Floats) -> Floats:
        """Return the distances between points that these scores stand for."""
        return np.sqrt(scores) if self.radius.norm == EUCLIDEAN else scores

    def rough_radii(self, tile: int, points: Floats, count: int) -> Floats | None:
        """Return quick upper bounds on how far a tile's distinct points must reach to find `count`.

        Return None if the bounds are too loose to rule out other tiles for nearly all the points.
        """
        if len(points) < _ROUGH_FROM * count:
            return None
        radii = np.full(len(points), np.inf)
        # Where Z-order jumps within one run, it seldom does in the other.
        for first in (0, count // 2):
            _bound_by_runs(points[first:], count, radii[first:])
        radii[-count:] = np.minimum(radii[-count:], np.ptp(points[-count:], axis=0).sum())
        unsure = np.flatnonzero(radii >= self.partition.clearance(tile, points))
        if len(unsure) > _UNSURE * len(points):
            return None
        # These lie along the border, and hold most of each other's neighbours.
        if len(unsure) >= count:
            near_border = points[unsure]
            search = Search(near_border, near_border, self.radius, count)
            scores = search.least_scores(np.ones(len(unsure), np.int64), count, 1).ravel()
            radii[unsure] = np.minimum(radii[unsure], self.distances(scores))
        return radii

    def search(self, points: Floats) -> Search:
        """Return a search for the points' neighbours among themselves."""
        return Search(points, points, self.radius, self.min_points)

    def core_scores(self, search: Search, copies: Ints) -> Floats:
        """Return the score within which each point of the search has `min_points` rows."""
        return search.least_scores(copies, self.min_points, 1).ravel()


def plan_tiles(rows: Rows, space: Space, min_points: int, partitions: int | None) -> TreePlan:
    """Cut the space into tiles that have about equal shares of a sample of the rows."""
    radius = Radius(space.metric.norm, math.inf, space.metric.axes(rows.dimensions), np.empty(0))
    locate = partial(_locate, space)
    return TreePlan(
        space, radius, equal_tiles(rows, locate, radius, partitions), min_points, locate
    )


def equal_tiles(
    rows: Rows, locate: tiling.Locate, radius: Radius, partitions: int | None
) -> Partition:
    """Return tiles with about equally many of the points that `locate` gives."""
    wanted = partitions or tiling.tiles_needed(rows)
    sample = np.empty((0, len(radius.along)))
    if wanted > 1:
        sample = tiling.sample_points(rows, locate, tiling.sample_size(rows, wanted)).points
    return plan_partition(sample, wanted, np.zeros(len(radius.along)), forced=True)


def distinct_tiles(
    rows: Rows, plan: TreePlan, tag: Callable[[Block], Ints] | None = None
) -> Dataset[DistinctTile]:
    """Shuffle the points and any tags to their tiles, and find each tile's distinct points."""
    no_halo = np.zeros(len(plan.radius.along))
    routed = tiling.route_to_tiles(rows, plan.locate, plan.partition, no_halo, tag=tag)
    return routed.map(partial(_distinct, plan.locate))


class TileColumns(NamedTuple):
    """Columns that the driver has for a tile, with a value for each of its distinct points."""

    fingerprint: int  # the sum of the points' hashes, as the driver saw it
    columns: Columns


def label_leaves(
    rows: Rows, tiles: Dataset[DistinctTile], by_tile: Mapping[int, TileColumns]
) -> Dataset[LabelledBlock]:
    """Give each row the values of its distinct point. Raise if a tile has changed."""

    def without_points(tile: DistinctTile) -> tuple[int, int, list[Origin], Ints]:
        return tile.number, int(hash_rows(tile.points).sum()), tile.origins, tile.leaf

    def label(pair: tuple[Any, TileColumns | None]) -> Labels:
        (_, fingerprint, origins, leaf), own = pair
        if own is None or own.fingerprint != fingerprint:
            raise CardumeError(INPUT_CHANGED)
        return Labels(origins, {name: values[leaf] for name, values in own.columns.items()})

    types = {name: values.dtype for name, values in next(iter(by_tile.values())).columns.items()}
    return label_rows(
        rows, tiles.map(without_points).with_values(itemgetter(0), by_tile).map(label), types
    )


@lean_kernel
def _bound_by_runs(points: Floats, count: int, radii: Floats) -> None:
    """Lower the (n,) `radii` to the size of the box around each run of `count` of the (n, d) points.

    The sum of a box's sides bounds the distances in it under every norm.
    """
    for start in range(0, len(points) - count + 1, count):
        size = 0.0
        for axis in range(points.shape[1]):
            low = high = points[start, axis]
            for row in range(start + 1, start + count):
                low, high = min(low, points[row, axis]), max(high, points[row, axis])
            size += high - low
        for row in range(start, start + count):
            radii[row] = min(radii[row], size)


def _locate(space: Space, block: Block) -> CountedPoints:
    return CountedPoints(space.embed(block.compact_points))


def _distinct(locate: tiling.Locate, routed: tiling.Tile) -> DistinctTile:
    """Find a tile's distinct points."""
    first, leaf, copies = distinct_in_z_order(routed.counted.points)
    points = take_rows(routed.counted.points, first)
    if len(points) and max(points.max(), -points.min()) > MAX_MAGNITUDE:
        raise InputError(f"a feature is past the limit of {MAX_MAGNITUDE:g}")
    located = Located.of(routed.own.block, first, locate, points)
    return DistinctTile(routed.number, routed.own.origins, routed.tags, leaf, located, copies)
