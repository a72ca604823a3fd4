"""Datasets and shuffles on Spark.

A dataset is a DataFrame and a Python function that turns one task's Arrow batches into elements.
Mapping only wraps that function in another, so all steps between two shuffles run in one `mapInArrow`.
Elements and records that leave Python, for a cache, a shuffle or the driver, become rows of binary
*chunks*, which `chunks.py` writes and reads.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, groupby
from typing import Any, Generic, NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import StructType

from cardume.engine.dataset import DRIVER, Dataset, Passes, Shuffle, T, U, V, by_key
from cardume.engine.scope import cache_scope, release_with_scope
from cardume.engine.spark import chunks, joins
from cardume.engine.spark.chunks import ELEMENT
from cardume.engine.spark.fetch import Fetch
from cardume.engine.spark.guard import guarded
from cardume.engine.spark.limits import limits_of
from cardume.engine.spark.overrides import CHUNK_BATCHES, for_shuffles, overridden
from cardume.engine.spark.passes import SparkPasses
from cardume.engine.spark.read_ahead import Batches
from cardume.engine.spark.reduction import reduce_on_spark
from cardume.engine.spark.scratch import CacheFolder, current_scratch
from cardume.engine.spark.session import own_python, partition_by_key, persist
from cardume.engine.spark.task import as_task, task_number
from cardume.errors import InputError
from cardume.spelling import spell

_UNCOUNTED_TASKS = 64  # a guess for a DataFrame that Spark has divided, until it is held
_FETCHES_CARRIED = 3  # all tasks' copies of a value together may be as large as so many fetches

Work = Callable[[T], tuple[U, Iterable[tuple[int, V]]]]


class _Task(NamedTuple):
    """Tells the driver that a task has elements."""

    number: int


@dataclass(frozen=True)
class SparkDataset(Dataset[T], Generic[T]):
    """The elements that `read` makes of each task's share of `source`."""

    source: DataFrame
    read: Callable[[Batches], Iterable[T]]
    tasks: int = _UNCOUNTED_TASKS
    caches: tuple[DataFrame, ...] = ()  # that `source` reads

    @property
    def spark(self) -> SparkSession:
        """Return the session."""
        return self.source.sparkSession

    def reading(self, read: Callable[[Batches], Iterable[U]]) -> "SparkDataset[U]":
        """Return the elements that another function makes of the same source."""
        return SparkDataset(self.source, read, self.tasks, self.caches)

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> "SparkDataset[U]":
        read = self.read  # a closure over `self` would drag the DataFrame to the executors
        return self.reading(lambda batches: chain.from_iterable(map(function, read(batches))))

    def map_runs(
        self, key_of: Callable[[T], int], function: Callable[[int, Iterable[T]], Iterable[U]]
    ) -> "SparkDataset[U]":
        read = self.read
        return self.reading(lambda batches: function(task_number(), read(batches)))

    def emit(self, to_records: Callable[[T], Iterable[tuple[int, V]]]) -> "SparkShuffle[V]":
        return SparkShuffle(self.flat_map(to_records).to_frame(_encode, chunks.SCHEMA), self.tasks)

    def cache_and_emit(
        self, work: Work[T, U, V], batching: Mapping[str, str] = CHUNK_BATCHES
    ) -> "tuple[SparkDataset[U], SparkShuffle[V]]":
        def to_records(element: T) -> Iterator[tuple[int, Any]]:
            cached, records = work(element)
            return chain([(ELEMENT, cached)], records)

        # One cache holds both outputs, which their keys tell apart.
        records = self.flat_map(to_records)
        if scratch := current_scratch.get():
            return _in_files(records, scratch.new_cache(), batching)
        cache = records.to_frame(_encode_for_cache, chunks.SCHEMA)
        with overridden(self.spark, for_shuffles(self.spark)):  # a cache keeps these settings
            if refusal := persist(cache):
                raise InputError(
                    f"this run needs a cache, and the session has none ({refusal}); "
                    f"give {spell('scratch')}, a folder that the driver and the executors share"
                )
        release_with_scope(cache.unpersist)
        elements = SparkDataset(cache.where(f"key = {ELEMENT}"), _read_values, self.tasks, (cache,))
        return elements, SparkShuffle(cache.where(f"key != {ELEMENT}"), self.tasks)

    def hold(
        self, work: Work[T, U, V], batching: Mapping[str, str]
    ) -> "tuple[SparkDataset[U], list[V]]":
        """Run `cache_and_emit` now, and return the cached elements and the values for `DRIVER`.

        This is for a source of ordinary rows, which need other `batching` settings than chunks do.
        """

        def counted(element: T) -> tuple[U, Iterable[tuple[int, Any]]]:
            cached, records = work(element)
            return cached, chain(records, [(DRIVER, _Task(task_number()))])

        held, shuffle = self.cache_and_emit(counted, batching)
        values = Fetch.start(shuffle.chunk_rows, shuffle.tasks, batching).finish()
        last = max((value.number for value in values if isinstance(value, _Task)), default=0)
        return replace(held, tasks=last + 1), [v for v in values if not isinstance(v, _Task)]

    def join(
        self, key_of: Callable[[T], int], shuffle: Any, tasks: int, broadcast: bool = False
    ) -> "Dataset[tuple[T, list[Any]]]":
        if self.read is not _read_values:
            return super().join(key_of, shuffle, tasks)
        # Cached elements are chunks already, and need not pass through Python to meet the records.
        if broadcast:
            joined = joins.broadcast_to_tasks(self.source, shuffle.chunk_rows)
        else:
            joined = joins.shuffle_together(self.source, shuffle.chunk_rows, tasks)
        return SparkDataset(joined, joins.read_joined, tasks, self.caches)

    def with_values(
        self, key_of: Callable[[T], int], values: Mapping[int, V]
    ) -> "Dataset[tuple[T, V | None]]":
        if self.can_carry(values):
            return super().with_values(key_of, values)
        joined = Dataset.join(self, key_of, self.scatter(list(values.items())), self.tasks)
        return joined.map(lambda pair: (pair[0], next(iter(pair[1]), None)))

    def can_carry(self, value: object) -> bool:
        size, limits = chunks.size_of(value), limits_of(self.spark)
        return size <= limits.closure or size * self.tasks <= _FETCHES_CARRIED * limits.fetch

    def scatter(self, records: list[tuple[int, V]]) -> "SparkShuffle[V]":
        # Each piece is the closure of one task, so that no other has to load it.
        frames = [
            parallelize(self.spark, [piece]).to_frame(partial(_encode_piece, sender), chunks.SCHEMA)
            for sender, piece in enumerate(_in_pieces(records, limits_of(self.spark).fetch // 3))
        ]
        return SparkShuffle(reduce(lambda a, b: a.union(b), frames), len(frames))

    def collect(self, size: int | None = None) -> list[T]:
        if size is None or size <= limits_of(self.spark).fetch:
            fetch = self.start_fetch(is_small=size is not None)
            if fetch.is_complete:
                return fetch.finish()
        with cache_scope():
            return self.cache_and_emit(lambda element: (None, [(DRIVER, element)]))[1].collect()

    def start_fetch(
        self, is_small: bool = False, batching: Mapping[str, str] = CHUNK_BATCHES
    ) -> Fetch:
        """Run one job for the elements. If all of them are known to fit it, any task may fill it."""
        records = self.flat_map(lambda element: [(DRIVER, element)])
        frame = records.to_frame(_encode, chunks.SCHEMA, is_last=True)
        return Fetch.start(frame, 1 if is_small else self.tasks, batching)

    def reduce_or_none(self, combine: Callable[[T, T], T]) -> T | None:
        return reduce_on_spark(self, combine).value

    def in_fewer_tasks(self, tasks: int) -> "SparkDataset[T]":
        """Shuffle the elements to so many tasks, which read them one at a time and in a fixed order."""
        sent = self.emit(lambda element: [(task_number() % tasks, element)]).chunk_rows
        ordered = partition_by_key(sent, tasks).sortWithinPartitions("sender", "total")
        return SparkDataset(ordered, _read_values, tasks)

    def parallelize(self, values: list[U]) -> "SparkDataset[U]":
        carried = parallelize(self.spark, values)
        if carried.can_carry(values):
            return carried
        groups = self.scatter(list(enumerate(values))).group_by_key(len(values))
        return groups.flat_map(lambda group: group[1])

    def union(self, other: Any) -> "SparkDataset[T]":
        sides = [self._as_chunks(), other._as_chunks()]  # which have the same schema
        reads = [side.read for side in sides]  # a column `side` says which of them each row is for

        def read(batches: Batches) -> Iterator[T]:
            for side, pieces in groupby(_by_side(batches), lambda piece: piece[0]):
                yield from reads[side](batch for _, batch in pieces)

        first, second = (
            dataset.source.withColumn("side", sql.lit(place)) for place, dataset in enumerate(sides)
        )
        tasks = self.tasks + other.tasks
        return SparkDataset(first.union(second), read, tasks, self.caches + other.caches)

    def _as_chunks(self) -> "SparkDataset[T]":
        """Return the same elements, from a source whose rows are chunks."""
        if self.source.columns == chunks.COLUMNS:
            return self
        encoded = self.emit(lambda element: [(ELEMENT, element)])
        return SparkDataset(encoded.chunk_rows, _read_values, self.tasks, self.caches)

    def for_passes(self) -> Passes[T]:
        return SparkPasses(self)

    def release(self) -> None:
        for frame in self.caches:
            frame.unpersist()

    def to_frame(
        self,
        write: Callable[[Iterable[T]], Batches],
        schema: StructType | str,
        is_last: bool = False,
    ) -> DataFrame:
        """Return the DataFrame of the Arrow batches that `write` makes of each task's elements.

        `is_last` says that no further step in Python will be built on it.
        """
        read = self.read
        task = as_task(lambda batches: write(read(batches)))
        with own_python(self.spark):
            return self.source.mapInArrow(guarded(task, self.spark, is_last), schema)


@dataclass(frozen=True)
class SparkShuffle(Shuffle[V], Generic[V]):
    """Records as a DataFrame of chunks."""

    chunk_rows: DataFrame
    tasks: int  # that emit them

    def group_by_key(self, tasks: int) -> SparkDataset[tuple[int, list[V]]]:
        shuffled = partition_by_key(self.chunk_rows.where(f"key != {DRIVER}"), tasks)
        return SparkDataset(shuffled, lambda rows: by_key(chunks.decode_in_order(rows)), tasks)

    def collect(self) -> list[V]:
        return Fetch.start(self.chunk_rows, self.tasks).finish()

    def with_keys(self, keys: range) -> "SparkShuffle[V]":
        chosen = self.chunk_rows.where(f"key >= {keys.start} AND key < {keys.stop}")
        return SparkShuffle(chosen.withColumn("key", sql.expr(f"key - {keys.start}")), self.tasks)

    def union(self, other: Any) -> Shuffle[Any]:
        # Each side numbers its tasks from 0.
        first, second = (
            shuffle.chunk_rows.withColumn("sender", 2 * sql.col("sender") + side)
            for side, shuffle in enumerate((self, other))
        )
        return SparkShuffle(first.union(second), self.tasks + other.tasks)


@dataclass(frozen=True)
class _DriverValues(SparkDataset[T]):
    """Values that travel in the tasks' closure, so that a join need not shuffle them."""

    values: Sequence[T] = ()

    def join(
        self, key_of: Callable[[T], int], shuffle: Any, tasks: int, broadcast: bool = False
    ) -> "Dataset[tuple[T, list[Any]]]":
        values = self.values
        shuffled = partition_by_key(joins.with_every_key(shuffle.chunk_rows, self.source), tasks)
        return SparkDataset(shuffled, lambda rows: joins.read_by_key(values, rows), tasks)


def parallelize(spark: SparkSession, values: list[U]) -> SparkDataset[U]:
    """Return values of the driver as a dataset, in which task i has value i."""

    def look_up(batches: Batches) -> Iterator[U]:
        return (values[place] for batch in batches for place in batch.column(0).to_pylist())

    tasks = max(len(values), 1)
    return _DriverValues(spark.range(0, len(values), 1, tasks), look_up, tasks, values=values)


@dataclass(frozen=True, kw_only=True)
class _InFiles(SparkDataset[T]):
    """Elements in a scratch folder. A join moves no more than the name of each task's file."""

    names: SparkDataset[str | None]
    load: Callable[[str | None], Iterable[T]]

    def join(
        self, key_of: Callable[[T], int], shuffle: Any, tasks: int, broadcast: bool = False
    ) -> "Dataset[tuple[T, list[Any]]]":
        load = self.load
        joined = self.names.join(lambda _: task_number(), shuffle, self.names.tasks)
        return joined.flat_map(lambda pair: ((element, pair[1]) for element in load(pair[0])))


def _in_files(
    records: SparkDataset[tuple[int, Any]], folder: CacheFolder, batching: Mapping[str, str]
) -> tuple[SparkDataset[Any], SparkShuffle[Any]]:
    """Write the records to the folder now, and return the elements and the other records in it."""

    def load(name: str | None) -> Iterable[Any]:
        return _read_values(folder.read("elements", name))

    writing = records.map_runs(id, lambda task, own: [(task, folder.write(_encode_for_cache(own)))])
    written = dict(writing.start_fetch(is_small=True, batching=batching).finish())
    tasks = 1 + max(written, default=0)
    names = parallelize(records.spark, [written.get(task) for task in range(tasks)])
    elements = _InFiles(names.source, names.flat_map(load).read, tasks, names=names, load=load)
    others = names.flat_map(partial(folder.read, "records")).to_frame(iter, chunks.SCHEMA)
    return elements, SparkShuffle(others, tasks)


def _encode(records: Iterable[tuple[int, Any]]) -> Batches:
    return chunks.encode(records, task_number())


def _encode_for_cache(records: Iterable[tuple[int, Any]]) -> Batches:
    yield chunks.opening(task_number())
    yield from chunks.encode(records, task_number(), is_checksummed=lambda key: key == DRIVER)


def _encode_piece(sender: int, pieces: Iterable[list[tuple[int, Any]]]) -> Batches:
    return chunks.encode(chain.from_iterable(pieces), sender)


def _in_pieces(records: list[U], size: int) -> list[list[U]]:
    """Cut the records into at least one run, each of about `size` bytes or of one record."""
    total, pieces = 0, {0: list[U]()}
    for record in records:
        pieces.setdefault(total // size, []).append(record)
        total += chunks.size_of(record)
    return list(pieces.values())


def _by_side(batches: Batches) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield each run of rows that have one value in the last column, without that column."""
    for batch in batches:
        start = 0
        for side, run in groupby(batch.columns[-1].to_pylist()):
            length = len(list(run))
            yield side, batch.slice(start, length).select(range(batch.num_columns - 1))
            start += length


def _read_values(batches: Batches) -> Iterator[Any]:
    return (record.value for record in chunks.decode(batches))
