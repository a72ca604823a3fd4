"""Regroups Arrow batches into blocks, whose edges depend on the rows and not on how those arrived."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.arrow_blocks import array_lengths, join_batches
from cardume.data.layout import Layout
from cardume.data.sparse import LEAST_DIMENSIONS
from cardume.data.validation import refuse_dimensions
from cardume.io.read.fields import Fields

BLOCK_BYTES = 16 * 2**20


def large_batches(
    batches: Iterable[pa.RecordBatch],
    layout: Layout | None = None,
    fields: Fields | None = None,
    exactly: bool = True,
) -> Iterator[pa.RecordBatch]:
    """Regroup the rows into batches of BLOCK_BYTES. The layout's positions are among the `fields`.

    A reader whose own batches are always the same need not have that size `exactly`, and so saves a
    copy.
    """
    waiting = []
    room = BLOCK_BYTES
    for batch, sizes in _with_row_sizes(batches, layout, fields):
        totals = np.cumsum(sizes) if np.ndim(sizes) else range(sizes, sizes * len(batch) + 1, sizes)
        start = 0
        used = 0  # bytes of the rows before `start`
        while start < len(batch):
            stop = min(bisect_left(totals, used + room) + 1, len(batch))
            waiting.append(batch.slice(start, stop - start))
            room -= int(totals[stop - 1]) - used
            start = stop
            used = int(totals[stop - 1])
            if room <= 0 or (not exactly and room <= BLOCK_BYTES * 0.9):
                yield waiting[0] if len(waiting) == 1 and not exactly else join_batches(waiting)
                waiting = []
                room = BLOCK_BYTES
    if waiting:
        yield join_batches(waiting)


def _with_row_sizes(
    batches: Iterable[pa.RecordBatch], layout: Layout | None, fields: Fields | None
) -> Iterator[tuple[pa.RecordBatch, Any]]:
    """Yield each batch with the bytes of each of its rows, or one number if all have as many.

    A sparse or null vector counts at its dense size, from the first row that shows that size,
    unless it is to stay sparse.
    """
    dimensions = layout.dimensions if layout else 0
    for batch in batches:
        dense: Any = max(8 * dimensions, 1)
        if layout and layout.is_array:
            vectors = (fields.extract(batch) if fields else batch).column(layout.positions[0])
            longest = max(array_lengths(vectors), default=0)
            if longest > dimensions:
                is_known = np.maximum.accumulate(vectors.is_valid().to_numpy(False))
                dense = np.where(is_known, 8 * longest, dense)
                dimensions = longest
        if layout:
            refuse_dimensions(dimensions, layout.metric, layout.keeps_sparse)
            dense = 1 if layout.keeps_sparse and dimensions >= LEAST_DIMENSIONS else dense
        yield batch, np.maximum(sum(map(_cell_sizes, batch.columns)), dense)


def _cell_sizes(column: pa.Array) -> Any:
    """Return the bytes of each cell, or one number if the type has a fixed width."""
    kind = column.type
    if pa.types.is_struct(kind):
        return sum(map(_cell_sizes, column.flatten()))
    if isinstance(column, pa.ListArray | pa.LargeListArray):
        items = _cell_sizes(column.values)
        offsets = column.offsets.to_numpy().astype(np.int64)
        ends = np.append(0, np.cumsum(items))[offsets] if np.ndim(items) else offsets * items
        return 4 + np.diff(ends)
    if pa.types.is_fixed_size_list(kind):
        return 8 * kind.list_size
    if kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        return 4 + pc.binary_length(column).fill_null(0).to_numpy().astype(np.int64)
    return 1 if pa.types.is_null(kind) else max(1, kind.bit_width // 8)
