"""Reads CSV and TSV. Spark finds, decompresses and splits the files; Arrow parses their lines.

Spark's own CSV reader nulls bad values, pairs columns by position across files, and lacks
windows-1252. Here every cell arrives as the text that was typed.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import DoubleType, StringType, StructField, StructType

from cardume.data.number_format import NumberFormat
from cardume.engine.spark.dataset import SparkDataset
from cardume.engine.spark.overrides import accepts
from cardume.engine.spark.read_ahead import Batches
from cardume.engine.spark.session import analysed
from cardume.errors import InputError
from cardume.io.read.text.dialect import (
    HEAD_LINES,
    Dialect,
    ReadOptions,
    find_number_formats,
    inspect_head,
)
from cardume.io.read.text.records import parse_piece
from cardume.io.spark.table import NO_BYTE_LIMIT, SparkTable, quoted
from cardume.io.spark.where import blaming_where

_LINE_COLUMNS = 5  # those before the folders' partition columns
_SHORT_LINE = 4096  # bytes
# Each file is then one task, which sees its lines in order.
_UNSPLIT = dict.fromkeys(
    ("spark.sql.files.maxPartitionBytes", "spark.sql.files.openCostInBytes"), str(2**45)
)
_IS_TEXT = r"^\s*(0\d|\d{16})"  # codes and long ids, which --where must not see as floats


class _Piece(NamedTuple):
    """A file, or one task's part of it."""

    identity: int  # a hash of the file's path and the offset in it
    file: str
    has_header: bool
    is_whole: bool
    partition: tuple[Any, ...]  # the values of the partition columns


def read_head(spark: SparkSession, file: str) -> bytes:
    """Return the file's first `HEAD_LINES` lines, decompressed but not decoded."""
    lines = spark.read.text(file, lineSep="\n").select(sql.col("value").cast("binary"))
    return b"".join(bytes(row[0]) + b"\n" for row in lines.limit(HEAD_LINES).collect())


def read_delimited(
    spark: SparkSession,
    location: str,
    files: Sequence[str],
    reading: ReadOptions,
    features: Sequence[str],
) -> SparkTable:
    """Return the files at `location` as a table of text columns, filtered by `reading.where`.

    The dialect comes from the first of `files` that is not blank. The names in `features` help to
    tell the header from a title above it.
    """
    heads = ((file, read_head(spark, file)) for file in files[:100])
    file, head = next(((file, head) for file, head in heads if head.strip()), ("", b""))
    dialect, samples = inspect_head(head, file, reading, features)
    named = dict(enumerate(zip(dialect.columns, samples, strict=True)))
    number_formats = find_number_formats(named, reading, dialect.is_comma_free)

    is_small = len(files) == 1 and head.count(b"\n") < HEAD_LINES
    settings = dict(NO_BYTE_LIMIT) if max(map(len, head.split(b"\n"))) < _SHORT_LINE else {}
    if b"\0" in head or is_small or dialect.syntax.may_span_lines(head):
        settings |= _UNSPLIT
    # A task refuses a part of a file that it cannot read alone, and then the files are read whole.
    careful = None if _UNSPLIT.items() <= settings.items() else settings | _UNSPLIT
    lines, where = _lines(spark, location, reading.where, dialect)
    if not accepts(spark, _UNSPLIT) and not (careful and _parses(lines, dialect)):
        lines, where = _lines(spark, location, reading.where, dialect, as_one_line=True)
    partition_fields = lines.schema.fields[_LINE_COLUMNS:]
    schema = StructType(
        [*(StructField(name, StringType()) for name in dialect.columns), *partition_fields]
    )
    batches = SparkDataset(lines, partial(_parse_lines, dialect=dialect))
    as_table = partial(
        SparkTable.of,
        number_formats=number_formats,
        is_text=True,
        converts_text=True,
        settings=settings,
        careful_settings=careful,
    )
    if where is None:
        frame = batches.to_frame(iter, _with_plain_names(schema)).toDF(*schema.names)
        return as_table(frame, batches=batches)
    as_numbers = {
        position: number_formats[position]
        for position, (name, cells) in named.items()
        if position in number_formats
        and name.casefold() in where.casefold()
        and len(cells)
        and pc.match_substring_regex(cells, r"\d").true_count
        and not pc.match_substring_regex(cells, _IS_TEXT).true_count
    }
    with blaming_where(where):
        return as_table(analysed(_filtered(batches, schema, as_numbers, where)))


def _column(name: str) -> Column:
    return sql.col(quoted(name))


def _with_plain_names(fields: Iterable[StructField]) -> StructType:
    """Return a schema of the same types, whose columns are named c0, c1, ..."""
    return StructType([StructField(f"c{at}", field.dataType) for at, field in enumerate(fields)])


def _parses(lines: DataFrame, dialect: Dialect) -> bool:
    """Return whether the tasks can parse their parts of the files alone."""
    try:
        SparkDataset(lines, partial(_parse_lines, dialect=dialect)).flat_map(
            lambda _: ()
        ).start_fetch(batching={})
    except InputError:
        return False
    return True


def _lines(
    spark: SparkSession,
    location: str,
    where: str | None,
    dialect: Dialect,
    as_one_line: bool = False,
) -> tuple[DataFrame, str | None]:
    """Return each line with its origin, and the condition that is still to be applied.

    A condition on partition columns alone is applied here, so that Spark skips whole folders.
    `as_one_line` keeps each file whole without any setting, but a task must then hold it in memory.
    """
    names = spark.read.text(location).columns  # as text, a folder day=01 keeps its zero
    as_text = StructType([StructField(name, StringType()) for name in names])
    text = spark.read.schema(as_text).text(location, as_one_line, lineSep="\n")
    start = sql.col("_metadata.file_block_start")
    is_whole = sql.col("_metadata.file_block_length") == sql.col("_metadata.file_size")
    lines = text.select(
        sql.col("value").cast("binary").alias("cardume_line"),
        sql.xxhash64("_metadata.file_path", start).alias("cardume_piece"),
        sql.col("_metadata.file_name").alias("cardume_file"),
        (start == 0).alias("cardume_first"),
        is_whole.alias("cardume_whole"),
        *map(_column, text.columns[1:]),
    )
    if where and len(text.columns) > 1:
        with suppress(AnalysisException):  # it names a column of the files
            lines, where = analysed(lines.where(where)), None
    shadowed = [name for name in text.columns[1:] if name in dialect.columns]
    return lines.drop(*shadowed) if shadowed else lines, where


def _parse_lines(batches: Batches, dialect: Dialect) -> Iterator[pa.RecordBatch]:
    """Parse one task's lines into batches of text columns, followed by the partition columns."""
    for piece, chunks in groupby(_chunks(batches), lambda chunk: chunk[0]):
        data = (chunk for _, chunk in chunks)
        for batch in parse_piece(data, dialect, piece.file, piece.has_header, piece.is_whole):
            keys = [pa.repeat(pa.scalar(key, pa.string()), len(batch)) for key in piece.partition]
            columns = [*batch.columns, *keys]
            yield pa.record_batch(columns, names=[f"c{at}" for at in range(len(columns))])


def _chunks(batches: Batches) -> Iterator[tuple[_Piece, bytes]]:
    """Yield each run of lines from one piece, joined into the bytes that the file has."""
    previous = None
    for batch in batches:
        starts = np.flatnonzero(np.diff(batch.column(1).to_numpy())) + 1
        for start, stop in pairwise([0, *starts.tolist(), len(batch)] if len(batch) else []):
            identity, file, first, whole, *partition = (
                column[start].as_py() for column in batch.columns[1:]
            )
            lines = pa.ListArray.from_arrays([start, stop], batch.column(0).cast(pa.binary()))
            joined = pc.binary_join(lines, b"\n")[0].as_py()
            line_break = b"\n" if identity == previous else b""
            yield _Piece(identity, file, first, whole, tuple(partition)), line_break + joined
            previous = identity


def _filtered(
    batches: SparkDataset[pa.RecordBatch],
    schema: StructType,
    as_numbers: dict[int, NumberFormat],
    where: str,
) -> DataFrame:
    """Return the rows that meet `where`.

    The condition sees the columns in `as_numbers` as numbers, while the rows keep their text.
    """

    def with_numbers(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        for position, number_format in as_numbers.items():
            numbers = number_format.parse(batch.column(position)).numbers
            batch = batch.append_column(f"c{batch.num_columns}", numbers)
        yield batch

    extended = _with_plain_names([*schema, *(StructField("", DoubleType()) for _ in as_numbers)])
    frame = batches.flat_map(with_numbers).to_frame(iter, extended)
    source = dict(zip(as_numbers, extended.names[len(schema) :], strict=True))
    seen = [sql.col(source.get(at, f"c{at}")).alias(name) for at, name in enumerate(schema.names)]
    row = sql.struct(*extended.names[: len(schema)]).alias("cardume_row")
    return frame.select(row, *seen).where(where).select("cardume_row.*").toDF(*schema.names)
