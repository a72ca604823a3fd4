"""The first pass over a table: each block is validated, and the driver adds up what they found."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cardume.data.arrow_blocks import ArrowBlock, array_lengths
from cardume.data.blocks import Block, InvalidRows, Join, Place, Rows
from cardume.data.excerpts import copy_points
from cardume.data.keys import KEY_COLUMNS
from cardume.data.layout import Layout
from cardume.data.sparse import is_worth_keeping, stored_values
from cardume.data.tiling import random_rows
from cardume.data.validation import refuse_dimensions, refuse_invalid_rows
from cardume.engine.dataset import Dataset
from cardume.engine.threads import ThreadDataset
from cardume.errors import InputError

_SAMPLED_DIMENSIONS = 16  # with more, a sample would weigh on the methods that do not use it


class BlockStatistics(NamedTuple):
    """What validating one block reports to the driver."""

    place: Place
    rows: int
    valid: int
    lengths: list[int]  # of an array column's values
    invalid_rows: list[InvalidRows]
    times_seen: dict[str, str]  # what the time column has shown of its spelling
    sample: Block | None = None  # of its points, from which tiles can be planned without a pass
    stored: int = 0  # values, if the vectors may stay sparse


def validate(
    block: ArrowBlock, as_typed: ArrowBlock | None = None, sampled: float = 0
) -> BlockStatistics:
    """Validate a block whose arrays' length may not be known yet, and draw the share `sampled` of it.

    `as_typed` is the same block with its text unparsed.
    """
    layout = block.layout
    lengths = array_lengths(block.batch.column(layout.positions[0])) if layout.is_array else []
    if len(lengths) > 1 or lengths == [0]:  # the driver raises the error
        return BlockStatistics(block.place, len(block), 0, lengths, [], {})
    if layout.is_array:
        dimensions = max(lengths, default=layout.dimensions or 2)  # every array may be null
        block = ArrowBlock(block.batch, replace(layout, dimensions=dimensions), block.place)
    invalid_rows = block.invalid_rows(as_typed)
    is_simple = 0 < layout.dimensions <= _SAMPLED_DIMENSIONS and not layout.time_parser
    sample = (
        copy_points(block, random_rows(block.count, sampled)) if sampled and is_simple else None
    )
    stored = stored_values(block.batch.column(layout.positions[0])) if layout.keeps_sparse else 0
    return BlockStatistics(
        block.place,
        len(block),
        block.count,
        lengths,
        invalid_rows,
        block.times.seen,
        sample,
        stored,
    )


def settle(statistics: Sequence[BlockStatistics], layout: Layout, on_invalid: str) -> Layout:
    """Return the layout with what only all the rows can show. Raise if they are to be refused."""
    dimensions = common_length({n for stats in statistics for n in stats.lengths}, layout)
    layout = layout.settled({k: v for stats in statistics for k, v in stats.times_seen.items()})
    if on_invalid == "error":
        refuse_invalid_rows(invalid for stats in statistics for invalid in stats.invalid_rows)
    return replace(layout, dimensions=dimensions)


def rows_of(
    blocks: Dataset[Block],
    statistics: Sequence[BlockStatistics],
    layout: Layout,
    slots: int,
    join: Join | None,
) -> Rows:
    """Return the validated blocks with their totals."""
    valid = sum(stats.valid for stats in statistics)
    invalid = sum(stats.rows for stats in statistics) - valid
    others = bool(layout.weight) + bool(layout.time_parser) + KEY_COLUMNS * bool(layout.keys)
    size = 8 * valid * (layout.dimensions + others + 1)  # the last is for origins and labels
    stored = sum(stats.stored for stats in statistics)
    is_sparse = layout.keeps_sparse and is_worth_keeping(stored, valid + invalid, layout.dimensions)
    refuse_dimensions(layout.dimensions, layout.metric, is_sparse)
    if is_sparse:
        size = 12 * stored + 8 * valid * (others + 2)
    distributed = not isinstance(blocks, ThreadDataset)
    sample = [stats.sample for stats in statistics if stats.sample is not None]
    whole_sample = sample if len(sample) == len(statistics) else []
    return Rows(
        blocks,
        valid,
        invalid,
        layout.dimensions,
        size,
        slots,
        distributed,
        join,
        whole_sample,
        is_sparse,
    )


def common_length(lengths: set[int], layout: Layout) -> int:
    """Return the number of features, and raise if an array column's lengths do not allow one."""
    if not layout.is_array:
        return layout.dimensions
    column = layout.names[0]
    if len(lengths) > 1:
        raise InputError(
            f"column {column!r} holds arrays of unequal length, "
            f"such as {min(lengths)} and {max(lengths)}"
        )
    if lengths == {0}:
        raise InputError(f"column {column!r} holds only empty arrays")
    if layout.dimensions and lengths - {layout.dimensions}:
        raise InputError(
            f"the model has {layout.dimensions} features, and {column!r} {min(lengths)}"
        )
    return layout.dimensions or min(lengths, default=2)
