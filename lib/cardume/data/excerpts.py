"""Rows stay where they were read. Their points travel, and their labels come back.

An *excerpt* is a copy of some points of the input, which a shuffle can carry. Its *origins* say which
block each point came from, so that labels for the points can be sent back to their rows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cardume.data.array_blocks import ArrayBlock
from cardume.data.blocks import Block, LabelledBlock, Place, Rows
from cardume.engine.dataset import Dataset, Shuffle
from cardume.errors import INPUT_CHANGED, CardumeError, confirm_count
from cardume.numeric.arrays import Ints, Values, take_rows
from cardume.numeric.parallel import in_parallel

Columns = dict[str, NDArray[Any]]

_SPARSE = 32  # below one point in so many, positions take fewer bytes than a bitmap


@dataclass(frozen=True)
class Origin:
    """Some of the points of one block, in their order."""

    place: Place
    fingerprint: int  # of the block, which must be the same when the labels return
    count: int
    chosen: NDArray[Any] | None  # their positions; or as bytes, a bitmap; or None for all

    @classmethod
    def of(cls, block: Block, positions: Ints | None) -> "Origin":
        """Return the origin of the block's points at these rising positions, or of all of them."""
        total = block.count
        if positions is None or len(positions) == total:
            return cls(block.place, block.fingerprint, total, None)
        chosen: NDArray[Any] = positions.astype(np.int32)
        if len(positions) * _SPARSE > total:
            flags = np.zeros(total, np.bool_)
            flags[positions] = True
            chosen = np.packbits(flags)
        return cls(block.place, block.fingerprint, len(positions), chosen)

    @property
    def positions(self) -> Ints | slice:
        """Return the points' positions among those of their block."""
        if self.chosen is None:
            return slice(None)
        if self.chosen.dtype == np.uint8:
            return np.flatnonzero(np.unpackbits(self.chosen).view(np.bool_))
        return self.chosen


class Excerpt(NamedTuple):
    """Points of one or more blocks, with their weights, times and keys."""

    block: ArrayBlock  # all of whose rows are valid
    origins: list[Origin]  # of its consecutive runs of points

    @classmethod
    def of(cls, block: Block, positions: Ints | None = None) -> "Excerpt":
        """Return the block's points at these rising positions, or all of them."""
        return cls(copy_points(block, positions), [Origin.of(block, positions)])

    @classmethod
    def stack(cls, excerpts: Sequence["Excerpt"]) -> "Excerpt":
        """Concatenate one or more excerpts."""
        if len(excerpts) == 1:
            return excerpts[0]
        blocks = [excerpt.block for excerpt in excerpts]
        pieces = zip(
            *((b.features, b.row_weights, b.row_time_and_keys) for b in blocks), strict=True
        )
        columns = [None if values[0] is None else _concatenate(values) for values in pieces]
        origins = [origin for excerpt in excerpts for origin in excerpt.origins]
        return cls(_valid_block(columns, blocks[0]), origins)


def copy_points(block: Block, positions: Ints | None) -> ArrayBlock:
    """Return a block of the points at these positions, or of all, that has no other columns."""
    columns = [block.compact_points, block.weights, block.time_and_keys]
    if positions is not None:
        columns = [None if values is None else take_rows(values, positions) for values in columns]
    return _valid_block(columns, block)


def _concatenate(pieces: Sequence[Any]) -> Values:
    """Concatenate the arrays on several threads."""
    starts = np.cumsum([0, *map(len, pieces)])
    joined = np.empty(
        (starts[-1], *pieces[0].shape[1:]), np.result_type(*{p.dtype for p in pieces})
    )
    in_parallel(
        lambda at: np.copyto(joined[starts[at] : starts[at + 1]], pieces[at]), range(len(pieces))
    )
    return joined


def _valid_block(columns: list[Any], like: Block) -> ArrayBlock:
    """Return a block of features, weights, and times and keys that need no validating."""
    features, weights, time_and_keys = columns
    block = ArrayBlock(features, weights, time_and_keys, like.metric)
    block.faults = {}
    return block


class Labels(NamedTuple):
    """Columns that a method has computed for the points of an excerpt."""

    origins: list[Origin]
    columns: Columns


def label_rows(
    rows: Rows, labels: Dataset[Labels], types: Mapping[str, Any]
) -> Dataset[LabelledBlock]:
    """Send the labels back, and return the input's blocks with them. `types` has each column's dtype."""
    return receive_labels(rows, labels.emit(to_parts), types, lambda _, received: received)


def label_in_place(rows: Rows, labels: Labels) -> Dataset[LabelledBlock]:
    """Return the input's blocks with labels that the driver holds for all of them."""
    records = list(to_parts(labels))
    types = {name: values.dtype for name, values in labels.columns.items()}
    if not rows.blocks.can_carry(labels):
        return receive_labels(rows, rows.blocks.scatter(records), types, lambda _, own: own)
    by_place = {own.origins[0].place: [own] for _, own in records}
    return rows.blocks.map(lambda block: _assemble(block, by_place.get(block.place, []), types))


def receive_labels(
    rows: Rows,
    sent: Shuffle[Any],
    types: Mapping[str, Any],
    finish: Callable[[Block, list[Any]], list[Labels]],
) -> Dataset[LabelledBlock]:
    """Return the input's blocks, in order, with the labels that `finish` makes of what each was sent.

    Each record must have `origins`, which is a list of one, and the part of that origin as its key.
    """

    def assemble(block_and_records: tuple[Block, list[Any]]) -> LabelledBlock:
        block, records = block_and_records
        own = [record for record in records if record.origins[0].place == block.place]
        return _assemble(block, finish(block, own), types)

    if rows.join is None:
        return rows.blocks.join(lambda block: block.place.part, sent, rows.slots).map(assemble)
    size = rows.count * sum(np.dtype(kind).itemsize for kind in types.values())
    return rows.join(sent, size).map(assemble)


def to_parts(labels: Labels) -> Iterator[tuple[int, Labels]]:
    """Yield the labels of each origin to its part."""
    start = 0
    for origin in labels.origins:
        own = {
            name: values[start : start + origin.count] for name, values in labels.columns.items()
        }
        yield origin.place.part, Labels([origin], own)
        start += origin.count


def _assemble(block: Block, pieces: list[Labels], types: Mapping[str, Any]) -> LabelledBlock:
    """Put labels of one origin each in the order of the block. Raise unless they are its own."""
    if any(piece.origins[0].fingerprint != block.fingerprint for piece in pieces):
        raise CardumeError(INPUT_CHANGED)
    count = block.count
    confirm_count("labels", count, sum(piece.origins[0].count for piece in pieces))
    if len(pieces) == 1:
        return LabelledBlock(block, pieces[0].columns)
    columns = {name: np.empty(count, kind) for name, kind in types.items()}
    for (origin,), values in pieces:
        positions = origin.positions
        for name, column in columns.items():
            column[positions] = values[name]
    return LabelledBlock(block, columns)
