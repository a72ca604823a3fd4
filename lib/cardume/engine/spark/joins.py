"""Brings records to the elements of the task that their key names.

DataFrames cannot zip partitions. So the records are broadcast, or if they are too many for that, the
cached chunks are shuffled with them. Either way a task reads its records first, and then its elements.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from cardume.engine.dataset import by_key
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


def with_every_key(records: DataFrame, keys: DataFrame) -> DataFrame:
    """Add an empty chunk for each `id` in `keys`, so that a key without records still reaches a task."""
    zeros = ["0L"] * (len(chunks.COLUMNS) - 2)
    return records.union(keys.selectExpr("CAST(id AS INT)", *zeros, "X''"))


def read_by_key(elements: Sequence[Any], batches: Batches) -> Iterator[tuple[Any, list[Any]]]:
    """Yield the element at each key that has a chunk, with the values of that key's records."""
    keys: set[int] = set()

    def noting_keys(batch: pa.RecordBatch) -> pa.RecordBatch:
        keys.update(batch["key"].to_pylist())
        return batch

    values = dict(by_key(chunks.decode_in_order(map(noting_keys, batches))))
    return ((elements[key], values.get(key, [])) for key in sorted(keys))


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
