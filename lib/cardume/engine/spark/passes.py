"""Cheap repeated passes on Spark.

Moving elements from the JVM into Python costs more than a pass over them. So in the first pass each
task saves its elements on its executor's disk, and in later passes it maps those files into memory.
The files are only a cache. A task that lands on an executor without its files returns nothing. A
second job then reads those partitions from the source DataFrame, and saves them again.
In a session that has no cache, tasks cannot be drawn to their files, and every pass reads the source.
"""

from __future__ import annotations

import mmap
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from cardume.engine.dataset import Passes, T, U
from cardume.engine.spark import chunks
from cardume.engine.spark.read_ahead import Batches
from cardume.engine.spark.reduction import reduce_on_spark
from cardume.engine.spark.session import persist
from cardume.engine.spark.task import task_number
from cardume.errors import INPUT_CHANGED, CardumeError, is_indeterminate

if TYPE_CHECKING:
    from cardume.engine.spark.dataset import SparkDataset


class _Outcome(NamedTuple):
    """What some tasks have contributed to a pass."""

    results: list[Any]  # none, or one that combines those of all the tasks in `done`
    done: list[int]


_NOTHING = _Outcome([], [])


class SparkPasses(Passes[T]):
    """A dataset whose elements are also kept in files on the executors."""

    def __init__(self, dataset: SparkDataset[T]) -> None:
        self._dataset = dataset
        self._name = f"cardume-{uuid.uuid4().hex}"
        self._tasks: set[int] = set()  # those that have elements, once the first pass is over
        # Spark runs a task where its cached partition lies. These few bytes for each partition are
        # cached beside the elements, and so draw each task to the executor that has its files.
        self._placeholders = dataset.source.select(sql.lit(self._name))
        self._has_files = persist(self._placeholders) is None
        self._result_size = 0  # of a task, once results have proved too large for one fetch

    def aggregate(self, function: Callable[[T], U], combine: Callable[[U, U], U]) -> U:
        run_pass = partial(self._run_pass, function=function, combine=combine)
        if not self._has_files:
            return run_pass(self._dataset).results[0]
        if not self._tasks:
            outcome = run_pass(self._saving(self._dataset.source))
            self._tasks = set(outcome.done)
            return outcome.results[0]

        outcome = self._from_files(run_pass)
        if missing := self._tasks - set(outcome.done):
            lost = self._dataset.source.where(sql.spark_partition_id().isin(sorted(missing)))
            outcome = _merge(outcome, run_pass(self._saving(lost)), combine)
        if self._tasks != set(outcome.done):
            raise CardumeError(INPUT_CHANGED)
        return outcome.results[0]

    def close(self) -> None:
        with suppress(Exception):  # Spark deletes what is left when the executor ends
            if self._tasks:
                self._at_files(_delete).collect()
        with suppress(Exception):
            self._placeholders.unpersist()

    def _saving(self, source: DataFrame) -> SparkDataset[T]:
        """Return the elements of these partitions of the source, and save them on the way."""
        name = self._name
        return replace(self._dataset.map_runs(id, lambda _, own: _save(name, own)), source=source)

    def _at_files(self, read: Callable[[str, Batches], Iterable[T]]) -> SparkDataset[T]:
        return replace(self._dataset.reading(partial(read, self._name)), source=self._placeholders)

    def _from_files(self, run_pass: Callable[[SparkDataset[T]], _Outcome]) -> _Outcome:
        try:
            return run_pass(self._at_files(_load))
        except Exception as error:
            # With many tasks the results are shuffled. A task that is lost then runs again without
            # its files, and Spark may give up on seeing that its output has changed.
            if not is_indeterminate(error):
                raise
            return _NOTHING

    def _run_pass(
        self, elements: SparkDataset[T], function: Callable[[T], U], combine: Callable[[U, U], U]
    ) -> _Outcome:
        merge = partial(_merge, combine=combine)
        outcomes = elements.flat_map(
            lambda element: [_Outcome([function(element)], [task_number()])]
        )
        outcome, self._result_size = reduce_on_spark(outcomes, merge, self._result_size)
        return outcome or _NOTHING


def _merge(a: _Outcome, b: _Outcome, combine: Callable[[Any, Any], Any]) -> _Outcome:
    results = a.results + b.results
    if len(results) == 2:
        results = [combine(*results)]
    return _Outcome(results, sorted({*a.done, *b.done}))


def _folder(name: str) -> Path:
    disks = os.environ.get("SPARK_LOCAL_DIRS", tempfile.gettempdir()).split(",")
    return Path(disks[task_number() % len(disks)], f"{name}-{task_number()}")


def _save(name: str, elements: Iterable[T]) -> Iterator[T]:
    """Yield the elements, and write each to a file. Their folder appears only once it is whole."""
    folder, draft = _folder(name), None
    with suppress(OSError):
        draft = tempfile.mkdtemp(prefix=name, dir=folder.parent)
    try:
        for number, element in enumerate(elements):
            try:
                if draft:
                    Path(draft, str(number)).write_bytes(chunks.serialise(element).data)
            except OSError:
                shutil.rmtree(str(draft), ignore_errors=True)
                draft = None
            yield element
        with suppress(OSError):
            if draft:
                os.rename(draft, folder)
    finally:
        if draft:
            shutil.rmtree(draft, ignore_errors=True)


def _load(name: str, placeholders: Batches) -> Iterator[Any]:
    list(placeholders)  # a worker that leaves input unread is not reused
    folder = _folder(name)
    paths = folder.iterdir() if folder.exists() else ()
    for path in sorted(paths, key=lambda path: int(path.name)):
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        yield chunks.deserialise(np.frombuffer(data, np.uint8))


def _delete(name: str, placeholders: Batches) -> list[Any]:
    list(placeholders)
    shutil.rmtree(_folder(name), ignore_errors=True)
    return []
