"""One approximate neighbour search, for every method that takes a recall.

k-means on a sample cuts the space into *cells*. Each distinct point lies in the cell of its nearest
centre, and *probes* the nearest few. Two points are compared if either probes the other's cell. Every
distance is measured in full, so the search can miss a neighbour, but never invents one.

How many cells a point must probe is measured on a sample (`recall.py`). Samples are drawn by the points'
hashes, and ties go by their numbers, so the result depends on the points alone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cardume.data import tiling
from cardume.data.blocks import Block, Rows
from cardume.engine.dataset import Dataset, U
from cardume.methods.approximate.cell_tiles import (
    CellTile,
    divide_cells,
    plan_cell_tiles,
    to_cell_tiles,
)
from cardume.methods.approximate.leaf_points import LeafPoints
from cardume.methods.approximate.recall import TruePairs, Wanted, depth_for, true_pairs, with_spare
from cardume.methods.trees.tiles import TreePlan, distinct_tiles
from cardume.numeric.arrays import Ints, grouped
from cardume.progress import log
from cardume.spatial.cell_scan import Coded, Scan
from cardume.spatial.cells import Cells, fit_cells
from cardume.spatial.codes import Coder
from cardume.spatial.distance import Radius
from cardume.spatial.neighbour_lists import Lists, Pairs

V = TypeVar("V")

_QUERIES = 2_000
_SAMPLE_PER_CELL = 16
_SAMPLE_BYTES = 2**27  # of codes
_MAX_CELLS = 2**15 - 1  # they travel in 16 bits
_MAX_DEPTH = 256  # if more probes are needed, fewer and larger cells serve as well
# Cells for each root of the points. Pairs within a radius are nearer, and need fewer probes.
_CELLS_FOR_NEAREST, _CELLS_FOR_RADIUS = 8, 2
_MOST_LOST = 0.05  # of the neighbours that may be missed, to save measuring every candidate
_ENTRIES_PER_SHARD = 4_000_000


class Shard(NamedTuple):
    """What was found for a range of leaves."""

    first: int
    lists: Lists
    pairs: Pairs  # within the radius, whose first leaf is in the range


@dataclass(frozen=True)
class ApproximateSearch:
    """Points that are ready to be compared, as often as a method needs."""

    points: LeafPoints
    coder: Coder
    tiles: Dataset[CellTile]
    trusts: bool  # whether estimates may rank the lists
    tile_count: int
    tasks: int  # that share the leaves
    statistics: dict[str, Any]  # for the summary

    def each_tile(self, work: Callable[[Callable[..., Scan[Any]]], U]) -> Dataset[U]:
        """Call `work` for each tile, with a function of (count, radius, consume) that scans it."""
        coder, trusts = self.coder, self.trusts
        return self.tiles.map(lambda tile: work(partial(_scan, coder, trusts, tile)))

    def neighbours(
        self, count: int, radius: Radius, admit: Callable[[int], None] = lambda pairs: None
    ) -> Dataset[Shard]:
        """Return each leaf's `count` nearest and those within the radius, in ranges of leaves.

        `admit` is told how many pairs a tile has found so far, and may raise.
        """
        leaves = self.points.count
        shards = max(self.tasks, math.ceil(leaves * count / _ENTRIES_PER_SHARD))
        span = math.ceil(leaves / shards)
        listed = with_spare(count)

        def address(scan_tile: Callable[..., Scan[Pairs]]) -> list[tuple[int, Any]]:
            sizes = []

            def keep(pairs: Pairs) -> Pairs:
                sizes.append(len(pairs.firsts))
                admit(sum(sizes))
                return pairs

            return list(_to_shards(scan_tile(listed, radius, keep), span, shards))

        def merge(key_and_records: tuple[int, list[Any]]) -> Shard:
            shard, records = key_and_records
            first = shard * span
            lists = Lists.empty(min(span, leaves - first), listed)
            for own, found in (each for each in records if not isinstance(each, Pairs)):
                lists.absorb(own - first, found)
            pairs = Pairs.stack([each for each in records if isinstance(each, Pairs)])
            return Shard(first, lists.by_distance(count), pairs)

        return self.each_tile(address).emit(iter).group_by_key(shards).map(merge)


def open_search(
    rows: Rows,
    plan: TreePlan,
    wanted: Wanted,
    recall: float,
    partitions: int | None,
    listed: int = 0,
    tag: Callable[[Block], Ints] | None = None,
) -> ApproximateSearch:
    """Find the distinct points, and cells in which they have this recall.

    Each point is then compared with at least `listed` others, if there are as many.
    """
    points = LeafPoints.of(rows, distinct_tiles(rows, plan, tag), len(plan.radius.along))
    coder, queries = _queries(points, plan.radius.axes)
    wanted = wanted._replace(nearest=min(wanted.nearest, points.count - 1))
    pairs = true_pairs(points, coder, queries, wanted)
    trusts = pairs.lost <= _MOST_LOST * (1 - recall)
    lost = pairs.lost if trusts else 0
    per_root = _CELLS_FOR_NEAREST if wanted.nearest else _CELLS_FOR_RADIUS
    on_sphere = plan.space.metric.on_sphere
    cells, depth, measured = _cells(
        points, coder, on_sphere, per_root, pairs, recall + lost, listed
    )
    measured -= lost
    log.info(
        "search: probing %d of %s cells, for a recall of %.3f",
        depth,
        f"{len(cells.sizes):,}",
        measured,
    )
    if partitions:
        tile_of = divide_cells(cells, partitions)
    else:
        tile_of = plan_cell_tiles(rows, points, cells, cells.probes(queries.codes, depth))
    tiles = to_cell_tiles(points, coder, cells, depth, tile_of)
    statistics = {"recall": measured, "cells": len(cells.sizes), "probes": depth}
    tasks = tiling.tasks_for(rows, points.count) if rows.distributed else rows.slots
    return ApproximateSearch(
        points, coder, tiles, trusts, int(tile_of.max()) + 1, tasks, statistics
    )


def _least(keys: np.ndarray, count: int) -> Ints:
    """Return the positions of the `count` least keys, by rising key."""
    chosen = np.argpartition(keys, min(count, len(keys)) - 1)[:count]
    return chosen[np.argsort(keys[chosen])]


def _queries(points: LeafPoints, axes: int) -> tuple[Coder, Coded]:
    """Return a coder that suits the points, and a sample of them by rising number."""
    # The low half of a hash is unrelated to the high half, which draws the cells' sample.
    leaves = np.sort(_least(points.leaves.keys << np.uint64(32), _QUERIES)).astype(np.int32)
    sample = points.points_of(leaves)
    coder = Coder.around(sample[:, :axes])
    return coder, Coded(sample, coder.encode(sample), leaves, coder.unit)


def _cells(
    points: LeafPoints,
    coder: Coder,
    on_sphere: bool,
    per_root: float,
    pairs: TruePairs,
    recall: float,
    listed: int,
) -> tuple[Cells, int, float]:
    """Return the cells, the depth of probes that reaches the recall, and the recall measured."""
    room = min(points.count, _SAMPLE_BYTES // points.columns)
    count = max(1, min(round(per_root * points.count**0.5), room // _SAMPLE_PER_CELL, _MAX_CELLS))
    sample = points.codes_of(_least(points.leaves.keys, count * _SAMPLE_PER_CELL), coder)
    while True:  # it ends, because probing all cells finds all pairs
        cells = fit_cells(coder, sample, count, on_sphere)
        # Even the smallest cells must hold enough points between them to fill a list.
        least = int(np.searchsorted(np.cumsum(np.sort(cells.sizes)), listed, "right")) + 1
        for most in (_MAX_DEPTH // 3, _MAX_DEPTH):  # the first is quicker to try, and mostly enough
            depths = range(min(least, len(cells.sizes)), min(most, len(cells.sizes)) + 1)
            if depths and (found := depth_for(recall, pairs, cells, depths)):
                return cells, *found
        count = count // 3


def _scan(
    coder: Coder,
    trusts: bool,
    tile: CellTile,
    count: int,
    radius: Radius,
    consume: Callable[[Pairs], V],
) -> Scan[V]:
    scan = Scan(tile.numbered.coded(coder), count, radius, consume)
    scan.compare_probed(tile.probes, tile.owns, trusts)
    return scan


def _to_shards(scan: Scan[Pairs], span: int, shards: int) -> Iterator[tuple[int, Any]]:
    """Address the lists to the shards of their leaves, and each pair to those of both its ends."""
    leaves = scan.asking.ids
    for shard, rows in grouped(leaves // span, shards):
        yield shard, (leaves[rows], scan.lists.take(rows))
    pairs = Pairs.stack(scan.consumed)
    pairs = Pairs.stack([pairs, Pairs(pairs.seconds, pairs.firsts, pairs.squares)])
    pairs = pairs.take(np.lexsort((pairs.seconds, pairs.firsts)))
    for shard, rows in grouped(pairs.firsts // span, shards):
        yield shard, pairs.take(rows)
