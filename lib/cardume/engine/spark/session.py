"""What the engine asks of a Spark session."""

import os
import site
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

import cardume
from cardume.errors import root_cause

_choosing_python = threading.Lock()


@contextmanager
def own_python(spark: SparkSession) -> Iterator[None]:
    """In local mode, give our tasks this interpreter and this Cardume, not `python3` on the PATH."""
    if not is_local(spark):
        yield
        return
    context = spark.sparkContext
    with _choosing_python:  # or a second thread would take our values for the user's
        before = context.pythonExec, context.environment
        if "PYSPARK_PYTHON" not in os.environ:
            context.pythonExec = sys.executable
        if (home := str(Path(cardume.__file__).parents[1])) not in site.getsitepackages():
            inherited = context.environment.get("PYTHONPATH")
            paths = os.pathsep.join(filter(None, (home, inherited)))
            context.environment = {**context.environment, "PYTHONPATH": paths}
        try:
            yield
        finally:
            context.pythonExec, context.environment = before


def is_local(spark: SparkSession) -> bool:
    """Return whether the tasks run within the driver's own JVM."""
    return not is_connect(spark) and str(spark.sparkContext.master).partition("[")[0] == "local"


def is_connect(spark: SparkSession) -> bool:
    """Return whether the session is a Spark Connect client, or a platform's subclass of one."""
    return any(kind.__module__.startswith("pyspark.sql.connect") for kind in type(spark).__mro__)


def setting(spark: SparkSession, key: str) -> str | None:
    """Return a setting of the session, or None if it is not set or the platform hides it."""
    with suppress(Exception):
        return spark.conf.get(key, None)
    return None


def persist(frame: DataFrame) -> str | None:
    """Have Spark cache the frame. If the session will not, return why."""
    try:
        frame.persist()
        level = frame.storageLevel if is_connect(frame.sparkSession) else None
    except Exception as error:
        return root_cause(error)
    return (
        None
        if level is None or level.useMemory or level.useDisk
        else "persist does nothing, as for SQL with an unseeded rand()"
    )


def analysed(frame: DataFrame) -> DataFrame:
    """Raise now if the plan is wrong. Under Connect, it would be checked only when it is used."""
    frame.inputFiles()
    return frame


def plan_of(frame: DataFrame) -> str:
    """Return the text of the logical and physical plans, which `explain` would only print."""
    # Spark queries it through a temporary view, and uncaches what a dropped view stood for.
    distinct = frame.withColumn("cardume_plan", sql.lit(0))
    query = "EXPLAIN EXTENDED SELECT * FROM {frame}"
    return frame.sparkSession.sql(query, frame=distinct).collect()[0][0]


def task_slots(spark: SparkSession) -> int:
    """Return how many tasks the cluster runs at once."""
    if not is_connect(spark):
        cpus = float(setting(spark, "spark.task.cpus") or 1)
        return max(1, int(spark.sparkContext.defaultParallelism / cpus))
    # A range is cut into as many partitions as there are cores.
    partitions = spark.range(100_000).select(sql.spark_partition_id().alias("number"))
    return partitions.select(sql.max("number")).collect()[0][0] + 1


def partition_by_key(chunk_rows: DataFrame, tasks: int, key: str = "key") -> DataFrame:
    """Shuffle key k to task k mod `tasks`. `key` is an SQL expression.

    Spark hashes what it partitions by, so keys would collide. Each task is therefore addressed by
    a number that hashes to it. Were Spark's hash to change, only the balance would suffer.
    """
    candidates = np.arange(40 * tasks, dtype=np.uint32)
    address = np.zeros(tasks, np.int64)
    address[_murmur3(candidates).view(np.int32) % tasks] = candidates
    lookup = f"array({','.join(map(str, address))})[CAST(({key}) % {tasks} AS INT)]"
    return chunk_rows.repartition(tasks, sql.expr(lookup))


def _murmur3(values: np.ndarray) -> np.ndarray:
    """Return Spark's `hash` of 32-bit integers."""

    def rotate(bits: np.ndarray, by: int) -> np.ndarray:
        return bits << np.uint32(by) | bits >> np.uint32(32 - by)

    block = rotate(values * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    state = rotate(block ^ np.uint32(42), 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= np.uint32(4)  # the length in bytes
    state = (state ^ state >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    state = (state ^ state >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    return state ^ state >> np.uint32(16)
