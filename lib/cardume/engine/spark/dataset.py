"""Datasets and shuffles on Spark.

A dataset is a DataFrame and a Python function that turns one task's Arrow batches into elements.
Mapping only wraps that function in another, so all steps between two shuffles run in one `mapInArrow`.
Elements and records that leave Python, for a cache, a shuffle or the driver, become rows of binary
*chunks*, which `chunks.py` writes and reads.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, groupby
from typing import Any, Generic

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import StructType

from cardume.engine.dataset import DRIVER, Dataset, Passes, Shuffle, T, U, V, by_key
from cardume.engine.scope import release_with_scope
from cardume.engine.spark import chunks, joins
from cardume.engine.spark.chunks import ELEMENT
from cardume.engine.spark.guard import guarded
from cardume.engine.spark.overrides import CHUNK_BATCHES, overridden
from cardume.engine.spark.passes import FAN_IN, SparkPasses
from cardume.engine.spark.read_ahead import Batches
from cardume.engine.spark.session import is_local, own_python, partition_by_key, task_slots
from cardume.engine.spark.task import as_task, task_number

# Spark's checksums of a shuffle matter only after an executor is lost, and local mode has none to lose.
_NO_CHECKSUMS = {
    f"spark.sql.shuffle.orderIndependentChecksum.{name}": "false"
    for name in ("enabled", "enableFullRetryOnMismatch")
}


@dataclass(frozen=True)
class SparkDataset(Dataset[T], Generic[T]):
    """The elements that `read` makes of each task's share of `source`."""

    source: DataFrame
    read: Callable[[Batches], Iterable[T]]
    caches: tuple[DataFrame, ...] = ()  # that `source` reads

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> "SparkDataset[U]":
        read = self.read  # a closure over `self` would drag the DataFrame to the executors

        def read_and_map(batches: Batches) -> Iterable[U]:
            return chain.from_iterable(map(function, read(batches)))

        return SparkDataset(self.source, read_and_map, self.caches)

    def emit(self, to_records: Callable[[T], Iterable[tuple[int, V]]]) -> "SparkShuffle[V]":
        return SparkShuffle(self.flat_map(to_records).to_frame(_encode, chunks.SCHEMA))

    def cache_and_emit(
        self, work: Callable[[T], tuple[U, Iterable[tuple[int, V]]]]
    ) -> "tuple[SparkDataset[U], SparkShuffle[V]]":
        def to_records(element: T) -> Iterator[tuple[int, Any]]:
            cached, records = work(element)
            return chain([(ELEMENT, cached)], records)

        # One cache holds both outputs, which their keys tell apart.
        cache = self.flat_map(to_records).to_frame(_encode_for_cache, chunks.SCHEMA)
        with overridden(cache.sparkSession, _for_shuffles(cache)):  # a cache keeps these settings
            cache.persist()
        release_with_scope(cache.unpersist)
        elements = SparkDataset(cache.where(f"key = {ELEMENT}"), _read_elements, (cache,))
        return elements, SparkShuffle(cache.where(f"key != {ELEMENT}"))

    def map_runs(
        self, key_of: Callable[[T], int], function: Callable[[int, Iterable[T]], Iterable[U]]
    ) -> "SparkDataset[U]":
        read = self.read
        return SparkDataset(
            self.source, lambda batches: function(task_number(), read(batches)), self.caches
        )

    def join(
        self, key_of: Callable[[T], int], shuffle: Any, tasks: int, broadcast: bool = False
    ) -> "Dataset[tuple[T, list[Any]]]":
        if self.read is not _read_elements:
            return super().join(key_of, shuffle, tasks)
        # Cached elements are chunks already, and need not pass through Python to meet the records.
        if broadcast:
            joined = joins.broadcast_to_tasks(self.source, shuffle.chunk_rows)
        else:
            joined = joins.shuffle_together(self.source, shuffle.chunk_rows, tasks)
        return SparkDataset(joined, joins.read_joined, self.caches)

    def collect(self) -> list[T]:
        return self.emit(lambda element: [(DRIVER, element)]).collect()

    def reduce_or_none(self, combine: Callable[[T, T], T]) -> T | None:
        partial_results = self.reduce_in_tasks(combine, many_tasks=True)
        return reduce(combine, partial_results) if partial_results else None

    def reduce_in_tasks(self, combine: Callable[[T, T], T], many_tasks: bool) -> list[T]:
        """Combine the elements of each task, and return the results at the driver.

        With `many_tasks`, a second stage first combines those results into at most `FAN_IN`.
        """
        read = self.read

        def in_task(batches: Batches) -> Iterator[tuple[int, T]]:
            elements = iter(read(batches))
            for first in elements:  # at most once, as the reduction takes all the others
                key = task_number() % FAN_IN if many_tasks else DRIVER
                yield key, _reduce_evenly(combine, chain([first], elements))

        shuffle = SparkDataset(self.source, in_task).emit(lambda record: [record])
        if not many_tasks:
            return shuffle.collect()
        groups = shuffle.group_by_key(min(FAN_IN, task_slots(self.source.sparkSession)))
        return groups.map(lambda group: reduce(combine, group[1])).collect()

    def parallelize(self, values: list[U]) -> "SparkDataset[U]":
        return parallelize(self.source.sparkSession, values)

    def union(self, other: Any) -> "SparkDataset[T]":
        sides = [self._as_chunks(), other._as_chunks()]  # which have the same schema
        reads = [side.read for side in sides]  # a column `side` says which of them each row is for

        def read(batches: Batches) -> Iterator[T]:
            for side, pieces in groupby(_by_side(batches), lambda piece: piece[0]):
                yield from reads[side](batch for _, batch in pieces)

        first, second = (
            dataset.source.withColumn("side", sql.lit(place)) for place, dataset in enumerate(sides)
        )
        return SparkDataset(first.union(second), read, self.caches + other.caches)

    def _as_chunks(self) -> "SparkDataset[T]":
        """Return the same elements, from a source whose rows are chunks."""
        if self.source.columns == chunks.COLUMNS:
            return self
        encoded = self.emit(lambda element: [(ELEMENT, element)])
        return SparkDataset(encoded.chunk_rows, _read_elements, self.caches)

    def for_passes(self) -> Passes[T]:
        return SparkPasses(self)

    def release(self) -> None:
        for frame in self.caches:
            frame.unpersist()

    def to_frame(
        self, write: Callable[[Iterable[T]], Batches], schema: StructType | str
    ) -> DataFrame:
        """Return the DataFrame of the Arrow batches that `write` makes of each task's elements."""
        read = self.read
        task = as_task(lambda batches: write(read(batches)))
        with own_python(self.source.sparkSession):
            return self.source.mapInArrow(guarded(task), schema)


@dataclass(frozen=True)
class SparkShuffle(Shuffle[V], Generic[V]):
    """Records as a DataFrame of chunks."""

    chunk_rows: DataFrame

    def group_by_key(self, tasks: int) -> SparkDataset[tuple[int, list[V]]]:
        shuffled = partition_by_key(self.chunk_rows.where(f"key != {DRIVER}"), tasks)
        return SparkDataset(shuffled, lambda rows: by_key(chunks.decode_in_order(rows)))

    def collect(self, jobs: int = 1, batching: Mapping[str, str] = CHUNK_BATCHES) -> list[V]:
        """Return the values for `DRIVER`. `batching` has the session's settings for the jobs."""
        for_driver = self.chunk_rows.where(f"key = {DRIVER}")
        job_of_chunk = f"(start div {chunks.CHUNK_BYTES}) % {jobs}"
        shares = (for_driver.where(f"{job_of_chunk} = {job}") for job in range(jobs))
        fetched = (_fetch(share, batching) for share in (shares if jobs > 1 else [for_driver]))
        return [value for _, value in chunks.decode_in_order(chain.from_iterable(fetched))]

    def with_keys(self, keys: range) -> "SparkShuffle[V]":
        chosen = self.chunk_rows.where(f"key >= {keys.start} AND key < {keys.stop}")
        return SparkShuffle(chosen.withColumn("key", sql.expr(f"key - {keys.start}")))

    def union(self, other: Any) -> Shuffle[Any]:
        # Each side numbers its tasks from 0.
        first, second = (
            shuffle.chunk_rows.withColumn("sender", 2 * sql.col("sender") + side)
            for side, shuffle in enumerate((self, other))
        )
        return SparkShuffle(first.union(second))


@dataclass(frozen=True)
class _DriverValues(SparkDataset[T]):
    """Values that travel in the tasks' closure, so that a join need not shuffle them."""

    values: Sequence[T] = ()

    def join(
        self, key_of: Callable[[T], int], shuffle: Any, tasks: int, broadcast: bool = False
    ) -> "Dataset[tuple[T, list[Any]]]":
        values = self.values
        shuffled = partition_by_key(joins.with_every_key(shuffle.chunk_rows, self.source), tasks)
        return SparkDataset(shuffled, lambda rows: joins.read_by_key(values, rows))


def parallelize(spark: SparkSession, values: list[U]) -> SparkDataset[U]:
    """Return values of the driver as a dataset, in which task i has value i."""

    def look_up(batches: Batches) -> Iterator[U]:
        return (values[place] for batch in batches for place in batch.column(0).to_pylist())

    return _DriverValues(
        spark.range(0, len(values), 1, max(len(values), 1)), look_up, values=values
    )


def _encode(records: Iterable[tuple[int, Any]]) -> Batches:
    return chunks.encode(records, task_number())


def _encode_for_cache(records: Iterable[tuple[int, Any]]) -> Batches:
    yield chunks.opening(task_number())
    yield from chunks.encode(records, task_number(), is_checksummed=lambda key: key == DRIVER)


def _for_shuffles(frame: DataFrame) -> Mapping[str, str]:
    return _NO_CHECKSUMS if is_local(frame.sparkSession) else {}


def _fetch(frame: DataFrame, batching: Mapping[str, str]) -> list[pa.RecordBatch]:
    """Run one Spark job, and return its rows at the driver."""
    with overridden(frame.sparkSession, {**batching, **_for_shuffles(frame)}):
        if hasattr(DataFrame, "toArrow"):  # from Spark 4; three times as fast
            return frame.toArrow().to_batches()
        rows = frame.collect()
    columns = {name: [row[name] for row in rows] for name in frame.columns}
    return [pa.record_batch(columns)] if rows else []


def _by_side(batches: Batches) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield each run of rows that have one value in the last column, without that column."""
    for batch in batches:
        start = 0
        for side, run in groupby(batch.columns[-1].to_pylist()):
            length = len(list(run))
            yield side, batch.slice(start, length).select(range(batch.num_columns - 1))
            start += length


def _reduce_evenly(combine: Callable[[T, T], T], values: Iterable[T]) -> T:
    """Combine like a binary counter, so that a growing result is not copied once per value."""
    waiting: list[T] = []
    for count, value in enumerate(values, 1):
        waiting.append(value)
        for _ in range((count & -count).bit_length() - 1):
            waiting.append(combine(waiting.pop(), waiting.pop()))
    return reduce(combine, waiting)


def _read_elements(batches: Batches) -> Iterator[Any]:
    return (record.value for record in chunks.decode(batches))
