"""DBSCAN on the pairs that the approximate search finds.

Each of those is a true pair of neighbours. A core is therefore core in the exact result too, and two
cores share a cluster only if they do there. The driver holds a few numbers for each distinct point.
"""

from collections.abc import Callable, Iterator
from functools import partial
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cardume.data.blocks import Block, LabelledBlock, Rows
from cardume.data.cluster_stats import Members, describe
from cardume.data.layout import Layout
from cardume.engine.dataset import Dataset
from cardume.methods.approximate.leaf_points import LeafPoints
from cardume.methods.approximate.recall import Wanted
from cardume.methods.approximate.search import ApproximateSearch, open_search
from cardume.methods.cluster_table import measure_clusters
from cardume.methods.dbscan.clustering import DBSCANClustering
from cardume.methods.dbscan.components import NOISE
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.methods.dbscan.settings import ROLES
from cardume.methods.trees.tiles import DistinctTile, TreePlan, equal_tiles
from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import lean_kernel
from cardume.numeric.memory import require_driver_memory
from cardume.numeric.unionfind import join_pairs, number_sets, point_to_roots
from cardume.progress import Timer
from cardume.spatial.counted_points import CountedPoints, combine_weights
from cardume.spatial.distance import Radius
from cardume.spatial.neighbour_lists import Pairs

S = TypeVar("S")

GATHERED_PAIRS = 8_000_000  # more are never held, but found again for each step
_DRIVER_BYTES_PER_ROW = 100
_BORDER, _CORE = ROLES.index("border"), ROLES.index("core")


def cluster_approximately(
    rows: Rows,
    layout: Layout,
    neighbourhood: Neighbourhood,
    recall: float,
    partitions: int | None,
    timer: Timer,
) -> DBSCANClustering:
    """Find the pairs of neighbours, then the cores, and then their clusters."""
    if rows.distributed:
        require_driver_memory(rows.count * _DRIVER_BYTES_PER_ROW, f"labelling {rows.count:,} rows")
    radius, locate = neighbourhood.radius, neighbourhood.locate
    with timer.phase("search", f"finding the neighbours of {rows.count:,} rows"):
        tiles = equal_tiles(rows, locate, radius, partitions)
        plan = TreePlan(neighbourhood.space, radius, tiles, neighbourhood.min_points, locate)
        tag = (lambda block: neighbourhood.units(block.weights)) if layout.weight else None
        search = open_search(rows, plan, Wanted(radius), recall, partitions, tag=tag)
        pairs = _ClosePairs(search, radius)

    with timer.phase("cluster", "joining the cores"):
        units = _units(search.points) if layout.weight else search.points.leaves.copies
        is_core = _cores(pairs, units.astype(np.int64), neighbourhood.min_weight)
        labels = _clusters(pairs, is_core)
        leaves = search.points.leaves
        roles = np.where(is_core, _CORE, labels >= 0).astype(np.int8)
        sizes = np.bincount(labels + 1, leaves.copies)[1:]
        weights = sizes
        if layout.weight:
            weights = _weights(leaves.label({"cluster": labels}), len(sizes), layout)
        # Leaves rise with their first coordinate, so ties fall as they do in the exact result.
        first_leaves = np.unique(labels, return_index=True)[1][int(labels.min() < 0) :]
        order = np.lexsort((first_leaves, -weights))
        numbers = np.append(np.argsort(order), NOISE).astype(np.int32)
        labelled = leaves.label({"cluster": numbers[labels], "role": roles})

    return DBSCANClustering(
        labelled=labelled.map(_without_weightless_cores),
        count=len(sizes),
        statistics={"noise": rows.count - int(sizes.sum())} | search.statistics,
        neighbourhood=neighbourhood,
        shares=sizes[order] / rows.count,
        pages=None,
        sample=CountedPoints(np.empty((0, len(radius.along)))),
    )


class _ClosePairs:
    """The pairs within the radius. The driver holds them if they are few."""

    def __init__(self, search: ApproximateSearch, radius: Radius) -> None:
        self._search = search
        self._radius = radius
        room = GATHERED_PAIRS // search.tile_count

        def if_few(scan_tile: Callable[..., Any]) -> Pairs | None:
            sizes = []

            def keep(pairs: Pairs) -> Pairs:
                sizes.append(len(pairs.firsts))
                if sum(sizes) > room:
                    raise OverflowError
                return pairs

            try:
                return Pairs.stack(scan_tile(0, radius, keep).consumed)
            except OverflowError:
                return None

        found = search.each_tile(if_few).collect(16 * GATHERED_PAIRS)
        few = [pairs for pairs in found if pairs is not None]
        self._held = Pairs.stack(few) if len(few) == len(found) else None

    def fold(
        self, start: Callable[[], S], add: Callable[[S, Pairs], None], merge: Callable[[S, S], S]
    ) -> S:
        """Add every pair once, in any order, to a state that `start` makes, and merge the states."""
        if self._held is not None:
            add(state := start(), self._held)
            return state
        radius = self._radius

        def of_tile(scan_tile: Callable[..., Any]) -> S:
            state, lock = start(), Lock()

            def consume(pairs: Pairs) -> None:
                with lock:
                    add(state, pairs)

            scan_tile(0, radius, consume)
            return state

        return self._search.each_tile(of_tile).reduce(merge)


def _units(points: LeafPoints) -> Ints:
    """Return the weight of each leaf's rows, which their tags hold."""

    def of_tile(tile: DistinctTile) -> Iterator[tuple[int, Ints]]:
        if tile.tags is not None:
            yield tile.number, combine_weights(tile.tags, tile.leaf, len(tile.copies), False)

    units = np.empty(points.count, np.int64)
    for tile, own in points.tiles.flat_map(of_tile).collect(8 * points.count):
        units[points.numbers[tile]] = own
    return units


def _cores(pairs: _ClosePairs, units: Ints, min_weight: int) -> Flags:
    """Flag the leaves that have weight, and enough of it within the radius."""
    around = pairs.fold(
        lambda: np.zeros_like(units),
        lambda totals, found: _add_weights(found, units, min_weight, totals),
        lambda a, b: np.minimum(a + b, min_weight),
    )
    return (units > 0) & (units + around >= min_weight)


@lean_kernel
def _add_weights(pairs: Pairs, units: Ints, most: int, totals: Ints) -> None:
    """Add each leaf's (leaves,) `units` to the total of the other in each pair, up to `most`."""
    for at in range(len(pairs.firsts)):
        a, b = pairs.firsts[at], pairs.seconds[at]
        totals[a], totals[b] = min(totals[a] + units[b], most), min(totals[b] + units[a], most)


class _Links(NamedTuple):
    """What some pairs show, as (leaves,) arrays."""

    parent: Ints  # the cores as disjoint sets
    nearest: Ints  # for each other leaf, its nearest core or -1
    squares: Floats  # of the distance to that

    @classmethod
    def none(cls, leaves: int) -> "_Links":
        """Return the state before any pair."""
        parent = np.arange(leaves, dtype=np.int32)
        return cls(parent, np.full(leaves, -1, np.int32), np.full(leaves, np.inf))

    def add(self, pairs: Pairs, is_core: Flags) -> None:
        """Join the pairs of cores, and note the cores that are near other leaves."""
        of_cores = pairs.take(is_core[pairs.firsts] & is_core[pairs.seconds])
        join_pairs(self.parent, of_cores.firsts, of_cores.seconds)
        _note_nearest(pairs, is_core, self)

    def merge(self, other: "_Links", is_core: Flags) -> "_Links":
        """Return what the pairs of both show."""
        merged = _Links._make(column.copy() for column in self)
        leaves = np.arange(len(is_core), dtype=np.int32)
        join_pairs(merged.parent, leaves, other.parent)
        _note_nearest(
            Pairs(leaves, other.nearest, other.squares).take(other.nearest >= 0), is_core, merged
        )
        return merged


@lean_kernel
def _note_nearest(pairs: Pairs, is_core: Flags, links: _Links) -> None:
    """Update the nearest core of each leaf that is not core. Of equally near ones, the lower wins."""
    for at, square in enumerate(pairs.squares):
        core, other = pairs.firsts[at], pairs.seconds[at]
        if is_core[core] != is_core[other]:
            core, other = (core, other) if is_core[core] else (other, core)
            if (square, core) < (links.squares[other], links.nearest[other]):
                links.squares[other], links.nearest[other] = square, core


def _clusters(pairs: _ClosePairs, is_core: Flags) -> Ints:
    """Return each leaf's cluster, in no particular order, or NOISE."""
    labels, nearest, _ = pairs.fold(
        partial(_Links.none, len(is_core)),
        partial(_Links.add, is_core=is_core),
        partial(_Links.merge, is_core=is_core),
    )
    point_to_roots(labels)
    number_sets(labels, is_core)
    return np.where(nearest >= 0, labels[nearest], labels)


def _weights(labelled: Dataset[LabelledBlock], count: int, layout: Layout) -> Floats:
    """Return each cluster's total weight."""

    def of_block(block: Block, labels: Ints, count: int) -> Any:
        nothing = np.empty((block.count, 0))
        return describe(Members(nothing, nothing, nothing, block.weights), labels, count)

    return measure_clusters(labelled, count, layout, of_block).size


def _without_weightless_cores(labelled: LabelledBlock) -> LabelledBlock:
    """Make a border row of each row of weight 0 that lies on a core."""
    block, columns = labelled
    if block.weights is None:
        return labelled
    roles = np.where(block.weights > 0, columns["role"], np.minimum(columns["role"], _BORDER))
    return LabelledBlock(block, columns | {"role": roles})
