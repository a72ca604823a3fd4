"""Reads a DataFrame once: packs its rows into cached blocks, and validates them on the way.

Later passes read the blocks, so the source is parsed once, and all passes see the same rows even
if it has `rand()` or `limit` upstream.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as sql_types
from pyspark.sql.types import DoubleType, StructField, StructType

from cardume.data.arrow_blocks import ArrowBlock, array_lengths
from cardume.data.blocks import Block, InvalidRows, Rows
from cardume.data.layout import NO_FEATURES, Layout
from cardume.data.sources import Table
from cardume.data.validation import refuse_invalid_rows
from cardume.engine.dataset import DRIVER, Dataset, T
from cardume.engine.spark.dataset import SparkDataset, SparkShuffle
from cardume.engine.spark.overrides import overridden
from cardume.engine.spark.session import task_slots
from cardume.errors import InputError, raised_by_worker
from cardume.io.read.ordering import in_repeatable_order, large_batches
from cardume.io.read.table import SparkTable
from cardume.io.read.vectors import with_null_indices, without_null_indices
from cardume.io.schemas import to_arrow_schema

# At this value Spark does not measure the size of its Arrow batch after every row.
NO_BYTE_LIMIT = {"spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1)}
_FIXED_WIDTH = (
    sql_types.NumericType,
    sql_types.BooleanType,
    sql_types.DateType,
    sql_types.TimestampType,
)


class _BatchStatistics(NamedTuple):
    """What validating one batch reports to the driver."""

    rows: int
    valid: int
    size: int  # bytes
    lengths: list[int]  # of an array column's values
    invalid_rows: list[InvalidRows]
    unreadable: frozenset[int]  # positions of features with text that is no number
    times_seen: dict[str, str]  # what the time column has shown of its spelling


def read_blocks(table: SparkTable, layout: Layout, on_invalid: str) -> Table:
    """Read the table once into cached blocks, and validate them."""
    return _with_settings(table, lambda: _read_blocks(table, layout, on_invalid, frozenset()))


def _with_settings(table: SparkTable, read: Callable[[], T]) -> T:
    spark = table.frame.sparkSession
    try:
        with overridden(spark, table.settings):
            return read()
    except Exception as error:
        if not (table.careful_settings and isinstance(raised_by_worker(error), InputError)):
            raise
    with overridden(spark, table.careful_settings):
        return read()


def _read_blocks(
    table: SparkTable, layout: Layout, on_invalid: str, left_as_text: frozenset[int]
) -> Table:
    """Read the table, and convert its numeric text columns except those in `left_as_text`.

    If a converted column turns out to hold text that is no number, the table is read again with
    that column left as text, so that the output keeps its cells.
    """
    validate = partial(_parse_and_validate, layout=layout, left_as_text=left_as_text)
    batches, emitted = _batches(table, layout, repeatable=True).cache_and_emit(validate)
    statistics = emitted.collect(batching=_batch_settings(table.frame.schema, layout))
    lengths = {length for stats in statistics for length in stats.lengths}
    dimensions = _common_length(lengths, layout)
    layout = layout.settled({k: v for stats in statistics for k, v in stats.times_seen.items()})
    if on_invalid == "error":
        refuse_invalid_rows(invalid for stats in statistics for invalid in stats.invalid_rows)
    unreadable = frozenset().union(*(stats.unreadable for stats in statistics))
    if unreadable - left_as_text:  # converting these columns would lose the text in them
        batches.release()
        return _read_blocks(table, layout, on_invalid, unreadable | left_as_text)

    converted = set(layout.number_formats) - left_as_text
    fields = [
        StructField(column.name, DoubleType()) if at in converted else column
        for at, column in enumerate(table.frame.schema)
    ]
    layout = replace(_after_parsing(layout, left_as_text), dimensions=dimensions)
    blocks: SparkDataset[Block] = batches.flat_map(lambda batch: [ArrowBlock(batch, layout)])
    count = sum(stats.rows for stats in statistics)
    valid = sum(stats.valid for stats in statistics)
    size = sum(stats.size for stats in statistics)
    slots = task_slots(table.frame.sparkSession)
    rows = Rows(blocks, valid, count - valid, dimensions, size, slots, distributed=True)
    return Table(rows, layout, to_arrow_schema(StructType(fields)))


def stream(table: DataFrame, layout: Layout, on_invalid: str) -> Dataset[Block]:
    """Return blocks for one lazy pass, with nothing cached. Invalid rows raise when reached."""

    def checked(batch: pa.RecordBatch) -> Block:
        lengths = array_lengths(batch.column(layout.positions[0])) if layout.is_array else []
        _common_length(set(lengths), layout)
        block = ArrowBlock(batch, layout.settled(ArrowBlock(batch, layout).times.seen))
        if on_invalid == "error":
            refuse_invalid_rows(block.invalid_rows())
        return block

    return _batches(SparkTable(table), layout, repeatable=False).map(checked)


def read_columns(table: SparkTable, positions: list[int]) -> Dataset[pa.RecordBatch]:
    """Read only the columns at these positions, once, into cached batches."""
    batching = _batch_settings(
        StructType([table.frame.schema[at] for at in positions]), NO_FEATURES
    )

    def read() -> Dataset[pa.RecordBatch]:
        nothing: SparkShuffle[None]
        batches, nothing = _column_batches(table, positions).cache_and_emit(
            lambda batch: (batch, [])
        )
        nothing.collect(batching=batching)
        return batches

    return _with_settings(table, read)


def _column_batches(table: SparkTable, positions: list[int]) -> SparkDataset[pa.RecordBatch]:
    if table.batches is None:
        frame = with_plain_names(table.frame).select([f"c{at}" for at in positions])
        return SparkDataset(in_repeatable_order(frame), large_batches)
    chosen = table.batches.flat_map(lambda batch: [batch.select(positions)])
    read = chosen.read
    return SparkDataset(chosen.source, lambda rows: large_batches(read(rows)))


def with_plain_names(table: DataFrame) -> DataFrame:
    """Rename the columns c0, c1, ..., so that no later step has to quote dots and backticks."""
    return table.toDF(*(f"c{position}" for position in range(len(table.columns))))


def _batches(table: SparkTable, layout: Layout, repeatable: bool) -> SparkDataset[pa.RecordBatch]:
    """Return the table's rows as large Arrow batches, in a repeatable order if that is asked for."""
    if table.batches is not None:
        read = table.batches.read
        return SparkDataset(table.batches.source, lambda rows: large_batches(read(rows), layout))
    plain = with_plain_names(table.frame)
    plain, vectors = without_null_indices(in_repeatable_order(plain) if repeatable else plain)
    batches = SparkDataset(plain, partial(large_batches, layout=layout))
    return batches.flat_map(lambda batch: [with_null_indices(batch, vectors)])


def _batch_settings(schema: StructType, layout: Layout) -> dict[str, str]:
    """Return the Spark settings under which these rows pass to Python fastest.

    Spark 4 measures its batch after every row, which costs more than the rest of the transfer. Rows
    of a bounded width need no such guard, because their count bounds the batch.
    """
    others = [column.dataType for at, column in enumerate(schema) if at not in layout.positions]
    if not all(isinstance(kind, _FIXED_WIDTH) for kind in others):
        nested = any(not isinstance(kind, sql_types.AtomicType) for kind in others)
        # The measuring takes quadratic time in a batch of null arrays.
        return {"spark.sql.execution.arrow.maxRecordsPerBatch": "1000"} if nested else {}
    if layout.is_array or len(schema) > 1_000:
        return NO_BYTE_LIMIT | {"spark.sql.execution.arrow.maxRecordsPerBatch": "2500"}
    return NO_BYTE_LIMIT


def _after_parsing(layout: Layout, left_as_text: frozenset[int]) -> Layout:
    """Return the layout of a batch whose numeric text has been converted, but for `left_as_text`."""
    parser = layout.time_parser
    if parser and parser.position in layout.number_formats.keys() - left_as_text:
        # The time column is a feature too, so it has been converted with the others.
        layout = replace(layout, time_parser=replace(parser, number_format=None))
    return replace(layout, number_formats={at: layout.number_formats[at] for at in left_as_text})


def _parse_and_validate(
    batch: pa.RecordBatch, layout: Layout, left_as_text: frozenset[int]
) -> tuple[pa.RecordBatch, list[tuple[int, _BatchStatistics]]]:
    """Return the batch with its numeric text converted, and its statistics keyed to the driver."""
    as_typed = ArrowBlock(batch, layout)
    parsed = {
        at: number_format.parse(batch.column(at))
        for at, number_format in layout.number_formats.items()
    }
    for at in parsed.keys() - left_as_text:
        batch = batch.set_column(at, batch.schema.names[at], parsed[at].numbers)
    unreadable = frozenset(at for at, column in parsed.items() if len(column.unreadable))

    layout = _after_parsing(layout, left_as_text)
    lengths = array_lengths(batch.column(layout.positions[0])) if layout.is_array else []
    if len(lengths) > 1 or lengths == [0]:  # the driver raises the error
        return batch, [(DRIVER, _BatchStatistics(len(batch), 0, 0, lengths, [], unreadable, {}))]
    fallback = layout.dimensions or (2 if layout.is_array else 0)  # if every array is null
    block = ArrowBlock(batch, replace(layout, dimensions=max(lengths, default=fallback)))
    invalid_rows = block.invalid_rows(as_typed if parsed else None)
    size = max(batch.nbytes, block.features.nbytes)  # sparse vectors grow when they are read
    valid = len(block.points)
    stats = _BatchStatistics(
        len(batch), valid, size, lengths, invalid_rows, unreadable, block.times.seen
    )
    return batch, [(DRIVER, stats)]


def _common_length(lengths: set[int], layout: Layout) -> int:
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
