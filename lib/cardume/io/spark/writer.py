"""Hands labelled rows to Spark: as a DataFrame, or to its writer where Arrow cannot write them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import cast

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import IntegerType, StructField, StructType

from cardume.data.arrow_blocks import by_position
from cardume.data.labelled_rows import LabelledRows, field_of
from cardume.engine.spark.dataset import SparkDataset
from cardume.engine.spark.overrides import CHUNK_BATCHES, overridden
from cardume.io.metadata.spark import SPARK_FIELD
from cardume.io.spark.types import as_spark_batch, spark_schema
from cardume.io.storage.locations import escape_glob
from cardume.io.write.files import with_columns

_BATCH_ROWS = 65_536
# Spark's defaults drop microseconds, outer spaces and null fields, and escape with a backslash.
_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_WRITER_OPTIONS = {
    "parquet": {},
    "json": {**_TIMES, "ignoreNullFields": "false"},
    "csv": {
        **_TIMES,
        "header": "true",
        "escape": '"',
        "ignoreLeadingWhiteSpace": "false",
        "ignoreTrailingWhiteSpace": "false",
    },
}


def to_frame(rows: LabelledRows) -> DataFrame:
    """Return the rows as a lazy DataFrame, with the output's names and with words as text."""
    added = [rows.added[key] for key in rows.names]
    as_codes = [
        field_of(name, rows.added[key]._replace(words=())) for key, name in rows.names.items()
    ]
    schema = with_columns(rows.inputs, as_codes, rows.table.replaced)
    fields = [
        StructField(f"c{at}", field.dataType, True, field.metadata)
        for at, field in enumerate(spark_schema(schema))
    ]
    columns = [sql.col(field.name) for field in fields]
    for at, column in enumerate(added, len(fields) - len(added)):
        if column.words:
            columns[at] = word_at(columns[at], column.words)
    # What came out of a DataFrame has Spark's types already.
    is_sparks = all(SPARK_FIELD in (field.metadata or {}) for field in rows.inputs)
    batches = rows.map_runs(partial(_for_spark, None if is_sparks else schema))
    frame = cast(SparkDataset, batches).to_frame(iter, StructType(fields))
    return frame.select(columns).toDF(*schema.names)


def word_at(code: Column, words: tuple[str, ...]) -> Column:
    """Return the word that each code indexes, or null for -1."""
    return sql.get(
        sql.from_json(sql.lit(json.dumps(words)), "array<string>"), code.cast(IntegerType())
    )


def _for_spark(
    schema: pa.Schema | None, _number: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield the rows in Spark's types, in slices of at most `_BATCH_ROWS` rows and about 8 MiB."""
    for batch in batches:
        batch = by_position((batch if schema is None else as_spark_batch(batch, schema)).columns)
        step = max(1, min(_BATCH_ROWS, len(batch) * 2**23 // max(batch.nbytes, 1)))
        for start in range(0, len(batch), step):
            yield batch.slice(start, step)


def write_frame(
    frame: DataFrame, uri: str, file_format: str, partition_by: Sequence[str] = ()
) -> int:
    """Write the frame with Spark's writer, and return how many rows the folder then holds."""
    spark: SparkSession = frame.sparkSession
    writer = frame.write.options(**_WRITER_OPTIONS[file_format]).format(file_format)
    with overridden(spark, CHUNK_BATCHES):
        writer.save(uri, partitionBy=list(partition_by) or None)
    reader = spark.read.schema("cardume_unread string")  # so that no cell is converted
    if file_format == "csv":
        reader = reader.options(header=True, escape='"', multiLine=True, maxColumns=2**17)
    return reader.format(file_format.replace("json", "text")).load(escape_glob(uri)).count()
