"""Sizes the tiles of a run, and sends each tile its points and its halo.

A *tile* is a box of space that one task works on. It owns the points inside it, and its *halo* is a
copy of the points that lie just outside. `spatial/partition.py` chooses the boxes.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cardume.data.blocks import Block, Rows
from cardume.data.excerpts import Excerpt
from cardume.engine.dataset import Dataset
from cardume.numeric.arrays import Flags, Floats, Ints, grouped
from cardume.spatial.counted_points import CountedPoints
from cardume.spatial.partition import Partition

TILE_BYTES = 96 * 2**20  # of points; a task needs about six times as much
MAX_TILE_BYTES = 2 * 2**30
_SAMPLE_PER_TILE = 1_000
_SAMPLE_VALUES = 20_000_000  # the most coordinates that the driver gathers for a plan
_ROWS_PER_TASK = 50_000  # a task for fewer costs more to start than to run

Locate = Callable[[Block], CountedPoints]  # where each of a block's points lies


class Tile(NamedTuple):
    """The points that one tile's task receives."""

    number: int
    own: Excerpt  # the points inside it
    counted: CountedPoints  # those, then the halo's
    tags: Ints | None = None  # a number for each of its own points, if the method sent one along


class Tagged(NamedTuple):
    """An excerpt, and perhaps a number for each of its points."""

    excerpt: Excerpt
    tags: Ints | None

    @classmethod
    def of(cls, block: Block, tags: Ints | None, positions: Ints) -> "Tagged":
        """Return the block's points at these rising positions, with their `tags`."""
        return cls(Excerpt.of(block, positions), None if tags is None else tags[positions])

    @classmethod
    def stack(cls, pieces: list["Tagged"]) -> "Tagged":
        """Concatenate one or more pieces."""
        tags = [piece.tags for piece in pieces if piece.tags is not None]
        excerpt = Excerpt.stack([piece.excerpt for piece in pieces])
        return cls(excerpt, np.concatenate(tags) if tags else None)


def tiles_needed(rows: Rows) -> int:
    """Return the least number of tiles that fit in memory and give every slot as many."""
    if not rows.distributed:
        return 1  # the kernels share one tile among the threads
    return max(1, math.ceil(rows.size / TILE_BYTES / rows.slots)) * rows.slots


def sample_size(rows: Rows, tiles: int, least: int = 0) -> int:
    """Return how many rows to sample for a plan of so many tiles, within the driver's limit."""
    return min(max(max(tiles, 20) * _SAMPLE_PER_TILE, least), _SAMPLE_VALUES // rows.dimensions)


def sample_points(rows: Rows, locate: Locate, size: int) -> CountedPoints:
    """Return the points of about `size` rows, drawn without replacement.

    The sample depends on the blocks, so it serves only for plans: any plan gives the same result.
    """

    def draw(share: float, block: Block) -> CountedPoints:
        return locate(block.take(random_rows(len(block), min(share, 1.0))))

    at_hand = sum(block.count for block in rows.sample)
    if at_hand >= min(size, rows.count):
        return CountedPoints.stack([draw(size / at_hand, block) for block in rows.sample])
    return CountedPoints.stack(rows.blocks.map(partial(draw, size / rows.count)).collect())


def random_rows(count: int, share: float) -> Ints:
    """Return about this share of the positions below `count`. The same arguments give the same ones."""
    random = np.random.default_rng(count)
    return random.choice(count, random.binomial(count, share), replace=False)


def tile_loads(partition: Partition, points: Floats, halo: Floats) -> tuple[Ints, Ints]:
    """Return how many of the points each tile owns, and how many more are in its halo."""
    owner, _, receiver = partition.route(points, halo)
    owned = np.bincount(owner, minlength=partition.tiles)
    in_halo = np.bincount(receiver, minlength=partition.tiles)
    return owned, in_halo


def tasks_for(rows: Rows, keys: int, copies: int = 1) -> int:
    """Return the number of tasks for a shuffle of so many copies of the rows to so many keys."""
    filled = max(rows.count // _ROWS_PER_TASK, math.ceil(rows.size / TILE_BYTES))
    return min(keys, max(rows.slots, filled * copies))


def route_to_tiles(
    rows: Rows,
    locate: Locate,
    partition: Partition,
    halo: Floats,
    *,
    is_sent: Callable[[CountedPoints], Flags] | None = None,
    tag: Callable[[Block], Ints] | None = None,
) -> Dataset[Tile]:
    """Send each point to the tile that owns it, and to the other tiles within `halo`.

    `is_sent` flags the points to send, if not all. `tag` gives each of a block's points a number that
    goes with it. A tile that owns no points is left out of the result.
    """

    def address(block: Block) -> Iterator[tuple[int, Tagged | CountedPoints]]:
        tags = tag(block) if tag else None
        if partition.tiles == 1 and not is_sent:
            if block.count:
                yield 0, Tagged(Excerpt.of(block), tags)
            return
        counted = locate(block)
        sent = None
        if is_sent:
            sent = np.flatnonzero(is_sent(counted))
            counted = counted.take(sent)
        owner, copied, receiver = partition.route(counted.points, halo)
        for tile, owned in grouped(owner, partition.tiles):
            owned = owned if sent is None else sent[owned]
            yield tile, Tagged.of(block, tags, owned)
        for tile, copies in grouped(receiver, partition.tiles):
            yield tile, counted.take(copied[copies])

    def assemble(key_and_records: tuple[int, list[Tagged | CountedPoints]]) -> Iterator[Tile]:
        number, records = key_and_records
        copies = [record for record in records if isinstance(record, CountedPoints)]
        if pieces := [record for record in records if isinstance(record, Tagged)]:
            own, tags = Tagged.stack(pieces)
            del records[:], pieces[:]  # or every piece would stay in memory beside the whole
            yield Tile(number, own, CountedPoints.stack([locate(own.block), *copies]), tags)

    groups = rows.blocks.emit(address).group_by_key(tasks_for(rows, partition.tiles))
    return groups.flat_map(assemble)
