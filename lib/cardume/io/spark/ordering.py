"""Makes a task's blocks the same each time that it runs.

Rows that come out of a shuffle stand in the order of their arrival, and Spark cuts them into Arrow
batches by the settings of the moment. Neither may decide the bytes that the task sends on.
"""

import re

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from cardume.engine.spark.session import is_local, plan_of

_UNORDERED_STEP = re.compile(r"\bExchange\b|ExistingRDD|JDBC")
_UNHASHABLE_TYPE = re.compile(r"map<|variant|geometry|geography")


def in_repeatable_order(table: DataFrame) -> DataFrame:
    """Sort each partition by a hash of its rows, if a second reading could give another order.

    Files are read in one order, and local mode has no executor to lose. Column names must be plain.
    """
    if is_local(table.sparkSession) or not _UNORDERED_STEP.search(plan_of(table)):
        return table
    columns = [
        sql.col(name).cast("string") if _UNHASHABLE_TYPE.search(kind) else sql.col(name)
        for name, kind in table.dtypes
    ]
    nulls = [column.isNull() for column in columns]  # which Spark's hash would skip
    return table.sortWithinPartitions(sql.xxhash64(*columns, *nulls))


def with_repeatable_bytes(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return a copy whose bytes depend only on its rows.

    Arrow has several ways to mark nulls in memory but one in its wire format, so the batch is
    serialised and read back.
    """
    return pa.ipc.read_record_batch(batch.serialize(), batch.schema)
