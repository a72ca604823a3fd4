"""Brings records to the cached elements of the task that their key names.

DataFrames cannot zip partitions. So the records are broadcast, or if they are too many for that, the
cached chunks are shuffled with them. Either way a task reads its records first, and then its elements.
"""

from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from cardume.engine.spark import chunks
from cardume.engine.spark.read_ahead import Batches
from cardume.engine.spark.session import partition_by_key


def broadcast_to_tasks(cached: DataFrame, records: DataFrame) -> DataFrame:
    """Replace the opening chunk of each cached partition with the records for that partition."""
    theirs = records.toDF(*(f"record_{name}" for name in chunks.COLUMNS))
    task_if_opening = sql.expr("CASE WHEN size = 0 AND number = 0 THEN sender END")
    joined = cached.join(sql.broadcast(theirs), task_if_opening == sql.col("record_key"), "left")
    return joined.select(
        *(sql.coalesce(f"record_{name}", name).alias(name) for name in chunks.COLUMNS)
    )


def shuffle_together(cached: DataFrame, records: DataFrame, tasks: int) -> DataFrame:
    """Shuffle the records and the cached chunks to the same tasks, which keep their numbers."""
    task = f"CASE WHEN key = {chunks.ELEMENT} THEN sender ELSE key END"
    shuffled = partition_by_key(cached.union(records), tasks, task)
    return shuffled.sortWithinPartitions(sql.expr(task), sql.desc("key"), "number", "start")


def read_joined(batches: Batches) -> Iterator[tuple[Any, list[Any]]]:
    """Yield each element with the values of its task's records."""
    waiting: list[chunks.Record] = []
    task = None
    values: list[Any] = []
    for record in chunks.decode(batches):
        if record.key != chunks.ELEMENT:
            waiting.append(record)
            continue
        if record.sender != task:
            task = record.sender
            own = [other for other in waiting if other.key == task]
            values = [other.value for other in sorted(own, key=lambda other: other[:3])]
            waiting = []
        yield record.value, values
