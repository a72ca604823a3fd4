"""Finds the rows that lie at given points, such as the rows of medoids."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.arrow_blocks import by_position, join_batches, whole_rows
from cardume.data.arrow_types import is_sortable, plain, take_any
from cardume.data.blocks import Block
from cardume.data.tiling import Locate
from cardume.engine.dataset import Dataset
from cardume.errors import INPUT_CHANGED, CardumeError
from cardume.numeric.arrays import Floats, Hashes, Ints
from cardume.numeric.hashing import hash_rows
from cardume.numeric.jit import kernel
from cardume.numeric.sorting import lexicographic_order


class PointLookup:
    """A hash table of the distinct points that are wanted. A point's *place* is its index in them."""

    def __init__(self, points: Floats, locate: Locate) -> None:
        self._hashes = hash_rows(points)
        self._locate = locate
        self._slots = _build_table(self._hashes)

    def places(self, points: Floats) -> Ints:
        """Return the place of each of these points, or -1 if it is not wanted."""
        return _look_up(self._slots, self._hashes, hash_rows(points))

    def in_block(self, block: Block) -> tuple[Ints, Ints]:
        """Return the positions and places of the block's wanted points that have weight."""
        places = self.places(self._locate(block).points)
        is_wanted = places >= 0
        if block.weights is not None:
            is_wanted &= block.weights > 0
        rows = np.flatnonzero(is_wanted)
        return rows, places[rows]

    def features(self, blocks: Dataset[Block]) -> Floats:
        """Return, for each wanted point, the lexicographically least features of a row there."""

        def least(found: Floats) -> Floats:
            found = found[lexicographic_order(found)]
            return found[np.unique(found[:, 0], return_index=True)[1]]

        def of_block(block: Block) -> Floats:
            rows, places = self.in_block(block)
            return least(np.column_stack([places, block.points[rows]]))

        found = blocks.map(of_block).reduce(lambda a, b: least(np.vstack([a, b])))
        return self._confirm_complete(found)[:, 1:].copy()

    def cells(self, blocks: Dataset[Block], positions: Sequence[int]) -> list[pa.Array]:
        """Return these columns of the blocks, from any one row at each wanted point."""

        def of_block(block: Any) -> pa.RecordBatch:
            cells = [*block.batch.select(positions).columns, self._place_of_each_row(block)]
            return _first_at_each_place(_at_wanted_points(by_position(cells)), sort=False)

        return self._gathered(blocks.map(of_block), sort=False)

    def whole_rows(self, blocks: Dataset[Block]) -> list[pa.Array]:
        """Return all the input's columns, from the row that sorts first at each wanted point."""

        def of_run(_: int, run: Iterable[Any]) -> Iterator[pa.RecordBatch]:
            for batch in whole_rows((block, [self._place_of_each_row(block)]) for block in run):
                yield _first_at_each_place(_at_wanted_points(batch), sort=True)

        return self._gathered(blocks.map_runs(lambda block: block.place.part, of_run), sort=True)

    def _place_of_each_row(self, block: Block) -> pa.Array:
        rows, places = self.in_block(block)
        of_rows = np.full(len(block), -1, np.int32)
        of_rows[rows if block.valid is None else np.flatnonzero(block.valid)[rows]] = places
        return pa.array(of_rows)

    def _gathered(self, found: Dataset[pa.RecordBatch], sort: bool) -> list[pa.Array]:
        first = _first_at_each_place(join_batches(found.collect()), sort)
        return self._confirm_complete(first).columns[:-1]

    def _confirm_complete(self, found: Any) -> Any:
        """Return `found`, or raise if a point is missing, which means that the input has changed."""
        if len(found) != len(self._hashes):
            raise CardumeError(INPUT_CHANGED)
        return found


def _at_wanted_points(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Return the rows whose place, which is their last column, is not -1."""
    return take_any(rows, np.flatnonzero(rows.columns[-1].to_numpy() >= 0))


def _first_at_each_place(rows: pa.RecordBatch, sort: bool) -> pa.RecordBatch:
    """Return one row for each place, rising. With `sort`, it is the least by its simple columns."""
    if sort:
        keys = by_position([plain(column) for column in rows.columns])
        simple = [(field.name, "ascending") for field in keys.schema if is_sortable(field.type)]
        rows = take_any(rows, pc.sort_indices(keys, simple).to_numpy())
    return take_any(rows, np.unique(rows.columns[-1].to_numpy(), return_index=True)[1])


@kernel
def _build_table(hashes: Hashes) -> Ints:
    """Return a linear-probing table of indices into the (n,) `hashes`, with -1 in empty slots.

    Its size is a power of two, and it is less than half full.
    """
    slots = np.full(2 ** int(np.log2(4 * len(hashes) + 4)), -1, np.int32)
    for place, value in enumerate(hashes):
        slot = np.int64(value >> np.uint64(1))
        while slots[slot & len(slots) - 1] >= 0:
            slot += 1
        slots[slot & len(slots) - 1] = place
    return slots


@kernel
def _look_up(slots: Ints, known: Hashes, hashes: Hashes) -> Ints:
    """Return the index in `known` of each of the (n,) `hashes`, or -1. `slots` is `known`'s table."""
    places = np.empty(len(hashes), np.int32)
    for row, value in enumerate(hashes):
        slot = np.int64(value >> np.uint64(1))
        while slots[slot & len(slots) - 1] >= 0 and known[slots[slot & len(slots) - 1]] != value:
            slot += 1
        places[row] = slots[slot & len(slots) - 1]
    return places
