"""Labels new rows by a model that is too large for one task to hold.

The new rows are cut into tiles, and each tile gets the cores within the radius of it. If those
would not fit in a task, they come in several *turns*, and only the nearest so far are kept between
turns.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cardume.data import tiling
from cardume.data.blocks import Block, LabelledBlock, Rows
from cardume.data.excerpts import Labels, label_rows
from cardume.data.tiling import Tagged
from cardume.engine.dataset import Dataset, Shuffle
from cardume.methods.dbscan.cores import CoreIndex, Cores, clusters_by_cores
from cardume.methods.dbscan.neighbourhood import Neighbourhood
from cardume.methods.dbscan.settings import LABEL_TYPES
from cardume.numeric.arrays import Hashes, Ints, grouped
from cardume.numeric.hashing import hash_rows
from cardume.spatial.partition import Partition, plan_partition


class _Meeting(NamedTuple):
    """The rows of one sub-partition, and the cores that they may reach."""

    sub_partition: int
    cores: Cores
    rows: Tagged


class _SubPartitions(NamedTuple):
    """The shuffle keys at which rows meet cores.

    A tile with too many rows has several sub-partitions, and each gets all the tile's cores.
    """

    neighbourhood: Neighbourhood
    partition: Partition
    first: Ints  # (tiles + 1,) tile t has the sub-partitions [first[t], first[t + 1])

    def for_rows(self, block: Block, tags: Ints | None = None) -> Iterator[tuple[int, Tagged]]:
        """Split a block's points among the sub-partitions of their tiles."""
        points = self.neighbourhood.locate(block).points
        tile = self.partition.route(points, 0 * self.neighbourhood.radius.along)[0]
        sub_partition = self.first[tile]
        if self.first[-1] > self.partition.tiles:
            choices = np.diff(self.first)[tile]
            shared = np.flatnonzero(choices > 1)
            sub_partition[shared] += _spread(hash_rows(points[shared])) % choices[shared]
        for key, positions in grouped(sub_partition.astype(np.int32), int(self.first[-1])):
            yield key, Tagged.of(block, tags, positions)

    def tiles_of(self, cores: Cores) -> tuple[Ints, Ints]:
        """Return, as parallel arrays, each core's position and each tile within its radius."""
        owner, copied, receiver = self.partition.route(
            cores.points, self.neighbourhood.radius.along
        )
        return np.concatenate([np.arange(len(owner)), copied]), np.concatenate([owner, receiver])

    def for_cores(self, turn: int, turns: int, cores: Cores) -> Iterator[tuple[int, Cores]]:
        """Yield this turn's share of the cores to every sub-partition that may need them."""
        if turns > 1:
            cores = cores.take(hash_rows(cores.points) % np.uint64(turns) == turn)
        rows, tiles = self.tiles_of(cores)
        for tile, at in grouped(tiles, self.partition.tiles):
            for sub_partition in range(self.first[tile], self.first[tile + 1]):
                yield sub_partition, cores.take(rows[at])

    def with_cores(self, key_and_records: tuple[int, list[Any]]) -> Iterator[_Meeting]:
        """Yield a sub-partition with its cores and its rows, unless it has no rows."""
        sub_partition, records = key_and_records
        if rows := [record for record in records if isinstance(record, Tagged)]:
            pieces = [record for record in records if isinstance(record, Cores)]
            yield _Meeting(
                sub_partition, Cores.stack(self.neighbourhood, pieces), Tagged.stack(rows)
            )

    def carried_over(self, meeting: _Meeting) -> list[tuple[int, Tagged | Cores]]:
        """Return the next turn's records: the rows, and the cores that are nearest to one so far."""
        sub_partition, cores, rows = meeting
        cores = Cores.gather(self.neighbourhood, [cores])
        points = self.neighbourhood.locate(rows.excerpt.block).points
        found = CoreIndex(self.neighbourhood, cores).nearest(points)
        return [(sub_partition, rows), (sub_partition, cores.take(np.unique(found[found >= 0])))]


def _spread(hashes: Hashes) -> Ints:
    """Return each hash plus the number of equal ones before it, so that copies of a row spread out."""
    order = np.argsort(hashes)
    copy = np.empty(len(hashes), np.int64)
    copy[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    return (hashes >> np.uint64(2)).astype(np.int64) + copy


def predict_in_tiles(
    neighbourhood: Neighbourhood,
    cores: Dataset[Cores],
    count: int,
    rows: Rows,
    partitions: int | None,
) -> Dataset[LabelledBlock]:
    """Label the rows by the `count` cores, shuffling both to tiles of the rows."""

    def label(meeting: _Meeting) -> Labels:
        block, origins = meeting.rows.excerpt
        distinct = Cores.gather(neighbourhood, [meeting.cores])
        return Labels(origins, CoreIndex(neighbourhood, distinct).label(block).columns)

    meetings = _meet(
        neighbourhood, cores, count, rows, partitions, lambda plan: rows.blocks.emit(plan.for_rows)
    )
    return label_rows(rows, meetings.map(label).cache(), LABEL_TYPES)


def compare_in_tiles(
    neighbourhood: Neighbourhood,
    cores: Dataset[Cores],
    count: int,
    rows: Rows,
    labelled: Dataset[LabelledBlock],
    partitions: int | None,
) -> Dataset[tuple[Ints, Ints]]:
    """Return each tile's clusters by the cores, beside those that its rows have in `labelled`."""

    def send(plan: _SubPartitions) -> Shuffle[Tagged]:
        return labelled.emit(lambda part: plan.for_rows(part.block, part.columns["cluster"]))

    def compare(meeting: _Meeting) -> tuple[Ints, Any]:
        excerpt, tags = meeting.rows
        return clusters_by_cores(neighbourhood, meeting.cores, excerpt.block), tags

    return _meet(neighbourhood, cores, count, rows, partitions, send).map(compare)


def _meet(
    neighbourhood: Neighbourhood,
    cores: Dataset[Cores],
    count: int,
    rows: Rows,
    partitions: int | None,
    send: Callable[[_SubPartitions], Shuffle[Any]],
) -> Dataset[_Meeting]:
    """Plan the tiles, have `send` route the rows, and return the meetings of the last turn."""
    core_bytes = 8 * len(neighbourhood.radius.along)
    both = replace(rows, size=rows.size + count * core_bytes)
    wanted = partitions or tiling.tiles_needed(both)
    sample = Cores.none(neighbourhood).points
    if rows.count:
        sample = tiling.sample_points(
            rows, neighbourhood.locate, tiling.sample_size(rows, wanted)
        ).points
    partition = plan_partition(sample, wanted, 0 * neighbourhood.radius.along, forced=True)
    owned, _ = tiling.tile_loads(partition, sample, 0 * neighbourhood.radius.along)
    shares = np.maximum(1, np.round(owned * wanted / max(len(sample), 1))).astype(np.int64)
    sub_partitions = _SubPartitions(
        neighbourhood, partition, np.concatenate([[0], np.cumsum(shares)])
    )

    turns = 1
    if rows.distributed and count * core_bytes > 2 * tiling.TILE_BYTES:
        loads = cores.map(
            lambda piece: np.bincount(sub_partitions.tiles_of(piece)[1], minlength=partition.tiles)
        )
        most_bytes = loads.reduce(operator.add).max() * core_bytes
        turns = max(1, math.ceil(most_bytes / (2 * tiling.TILE_BYTES)))
    shuffle = send(sub_partitions)
    tasks = tiling.tasks_for(both, int(sub_partitions.first[-1]), turns)
    for turn in range(turns):
        with_cores = (
            shuffle.union(cores.emit(partial(sub_partitions.for_cores, turn, turns)))
            .group_by_key(tasks)
            .flat_map(sub_partitions.with_cores)
        )
        if turn + 1 < turns:
            shuffle = with_cores.emit(sub_partitions.carried_over)
    return with_cores
