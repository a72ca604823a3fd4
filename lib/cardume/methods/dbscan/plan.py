"""Decides how the work is divided: the tiles, the hotspots that stay out, and halos or pairs."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cardume.data import tiling
from cardume.data.blocks import Rows
from cardume.data.tiling import (
    Tile,
    route_to_tiles,
    sample_points,
    sample_size,
    tile_loads,
    tiles_needed,
)
from cardume.engine.dataset import Dataset
from cardume.errors import InputError
from cardume.methods.dbscan.hotspots import Hotspots, find_hotspots
from cardume.methods.dbscan.listing import page_size
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.numeric.arrays import Floats
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.partition import Partition, plan_partition
from cardume.spelling import spell

PAIRS_FROM_AXES = 8  # below which a tile's work is about linear, and pairs would only multiply it
MAX_PAIRED_ROWS = 200_000_000  # the driver holds a byte for each, and 16 for each border row
_BORDER_BYTES = 4 * 2**20  # of halos, up to which the driver links the tiles
_UNSEEN_COPIES = 10  # that a sample may miss by chance
_LOPSIDED = 1.5  # the heaviest tile, halo included, over an even share
_COVERED = 0.7  # of all rows in one tile
_SAMPLE_PER_POINT = 100  # of min_points, so that a sample can prove a hotspot


@dataclass(frozen=True)
class TilePlan:
    """How the rows are divided among tasks. Every task gets a copy."""

    neighbourhood: Neighbourhood
    partition: Partition
    hotspots: Hotspots | None
    in_pairs: bool
    has_small_borders: bool  # whether the driver links the tiles itself, which saves a job
    sample: CountedPoints  # of the rows; empty if one tile needed none
    page: int  # clusters that the driver takes in at once

    @property
    def tiles(self) -> int:
        """Return the number of tiles."""
        return self.partition.tiles

    @property
    def halo(self) -> Floats:
        """Return the halo's width along each axis, which is twice the radius."""
        return 2 * self.neighbourhood.radius.along

    @property
    def purpose(self) -> str:
        """Return the plan in a few words, for the progress message."""
        text = f"{self.tiles:,} tile(s)"
        if self.in_pairs:
            text += " in pairs"
        if self.hotspots:
            text += f"; {self.hotspots.rows:,} rows in hotspots stay where they are"
        return text

    def routed(self, rows: Rows) -> Rows:
        """Return the same blocks, with the count and size of the points that go to tiles."""
        return _without_hotspots(rows, self.hotspots) if self.hotspots else rows

    def route(self, rows: Rows, halo: Floats) -> Dataset[Tile]:
        """Send the points outside the hotspots to their tiles, with halos of this width."""
        is_sent = self.hotspots.are_outside if self.hotspots else None
        return route_to_tiles(
            rows, self.neighbourhood.locate, self.partition, halo, is_sent=is_sent
        )


def make_plan(rows: Rows, neighbourhood: Neighbourhood, partitions: int | None) -> TilePlan:
    """Plan the tiles from a sample. The plan decides only the speed: any gives the same result.

    If one tile would be much heavier than the rest, look for hotspots. If halos still make a tile
    too large, or in many dimensions give it most of the rows, compare the tiles in pairs.
    """
    wanted = partitions or tiles_needed(rows)
    halo = 2 * neighbourhood.radius.along
    sample = CountedPoints(np.empty((0, len(halo))))
    if wanted > 1 and rows.count:
        size = sample_size(rows, wanted, _SAMPLE_PER_POINT * neighbourhood.min_points)
        sample = sample_points(rows, neighbourhood.locate, size)
    points = sample.points
    sampled = max(len(points), 1)

    def split(tiles: int, halo: Floats, forced: bool) -> tuple[Partition, float, float]:
        """Return a partition, its heaviest tile's share of all rows, and its largest tile's bytes."""
        partition = plan_partition(points, tiles, halo, forced)
        owned, copies = (load / sampled for load in tile_loads(partition, points, halo))
        largest = (owned * rows.size + copies * 8.0 * len(halo) * rows.count).max()
        return partition, float((owned + copies).max()), float(largest) if wanted > 1 else rows.size

    partition, heaviest, largest = split(wanted, halo, partitions is not None)
    hotspots = None
    if heaviest > _LOPSIDED / wanted:
        hotspots = find_hotspots(rows, neighbourhood, sample, wanted)
    if hotspots:
        points = points[hotspots.boxes.hotspot_of(points) < 0]
        tiles = partitions or tiles_needed(_without_hotspots(rows, hotspots))
        partition, heaviest, largest = split(tiles, halo, partitions is not None)

    is_covered = heaviest > max(_COVERED * len(points) / sampled, _LOPSIDED / wanted)
    is_too_large = rows.distributed and largest > tiling.MAX_TILE_BYTES / 2
    has_many_axes = neighbourhood.radius.axes >= PAIRS_FROM_AXES
    in_pairs = wanted > 1 and (is_too_large or (is_covered and has_many_axes))
    if in_pairs:  # enough tiles to fit in memory, and to make a few pairs for each task wanted
        tiles = max(math.ceil(math.sqrt(4 * wanted)), math.ceil(rows.size / tiling.TILE_BYTES))
        partition, _, largest = split(tiles, 0 * halo, True)
    _check_limits(rows, largest, in_pairs)
    copies = len(partition.route(points, halo)[1]) + _UNSEEN_COPIES
    has_small_borders = partition.tiles == 1 or copies / sampled * rows.size <= _BORDER_BYTES
    page = page_size(neighbourhood.no_clusters)
    return TilePlan(neighbourhood, partition, hotspots, in_pairs, has_small_borders, sample, page)


def _without_hotspots(rows: Rows, hotspots: Hotspots) -> Rows:
    """Return the same blocks, with the count and size that remain once the hotspots are left out."""
    count = rows.count - hotspots.rows
    return replace(rows, count=count, size=rows.size * count // rows.count)


def _check_limits(rows: Rows, largest: float, in_pairs: bool) -> None:
    """Raise if the largest tile has too many bytes, or there are too many rows to compare in pairs."""
    if rows.distributed and largest > tiling.MAX_TILE_BYTES:
        raise InputError(
            f"one tile would hold about {largest / 2**30:.1f} GiB, past the limit of "
            f"{tiling.MAX_TILE_BYTES / 2**30:g} GiB; use more {spell('partitions')}"
        )
    if in_pairs and rows.count > MAX_PAIRED_ROWS:
        raise InputError(
            f"eps is too large to tile these {rows.count:,} rows, and comparing tiles in pairs has a "
            f"limit of {MAX_PAIRED_ROWS:,}; use a smaller eps, or fewer features"
        )
