"""Writes a result's `rows/`. Tasks write their own files with Arrow, where they can."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from cardume.data.labelled_rows import LabelledRows
from cardume.engine.sessions import Session
from cardume.errors import CardumeError, InputError, confirm_count, root_cause
from cardume.io.metadata.spark import SPARK_FIELD
from cardume.io.storage.base import Storage
from cardume.io.storage.local import LocalStorage
from cardume.io.write.files import RowFiles, unshared, with_columns
from cardume.io.write.publish import Output

# Takes a numbered run of rows, and returns how many there were.
Consume = Callable[[int, Iterator[pa.RecordBatch]], int]
# Passes all rows to such a function. Returns their count, and a table of what it measured on the way.
Measure = Callable[[LabelledRows, Consume], tuple[int, pa.Table]]


def tasks_reach(spark: Session, storage: Storage, witness: str, shown: str) -> bool:
    """Return whether tasks see through Arrow the file `witness`, which the driver has written.

    If they do not, Spark's writer must do. Raise if that would not reach the same folder either.
    """
    if spark is None:
        return True
    from cardume.engine.spark.session import is_connect
    from cardume.io.spark.reach import executors_see

    if storage.system and executors_see(spark, storage.system, storage.root + witness):
        return True
    if isinstance(storage, LocalStorage):
        raise InputError(unshared(shown))
    if is_connect(spark):  # the client and the server each reach the folder by means of their own
        try:
            spark.read.text(storage.uri(witness)).inputFiles()
        except Exception as error:
            raise InputError(
                f"the Spark server cannot reach {shown}: {root_cause(error)}"
            ) from error
    return False


def row_files(
    storage: Storage,
    folder: str,
    scratch: str,
    schema: pa.Schema,
    file_format: str,
    partition_by: Sequence[str] = (),
) -> RowFiles:
    """Return the files of a new folder, for tasks that reach the storage through Arrow."""
    assert storage.system is not None
    if isinstance(storage, LocalStorage):  # a task that does not find it is on another disk
        storage.system.create_dir(folder)
    root = storage.root
    return RowFiles(
        storage.system, root + folder, root + scratch, schema, file_format, tuple(partition_by)
    )


@dataclass(frozen=True)
class RowWriter:
    """How a run writes its rows."""

    spark: Session
    output: Output
    file_format: str
    partition_by: Sequence[str]
    with_arrow: bool  # whether the tasks reach the output through Arrow

    def write(
        self, rows: LabelledRows, count: int, measure: Measure | None = None
    ) -> pa.Table | None:
        """Write the `count` rows into the output's draft, and return what `measure` finds in them."""
        storage, folder = self.output.storage, f"{self.output.draft}/rows"
        schema = self._arrow_schema(rows) if self.with_arrow else None
        measured = None
        if schema is None:
            from cardume.io.spark.writer import to_frame, write_frame

            keys = self.partition_by if count else ()  # or there would be no file
            written = write_frame(to_frame(rows), storage.uri(folder), self.file_format, keys)
            if measure:
                _, measured = measure(rows, lambda _, batches: sum(map(len, batches)))
        else:
            files = row_files(
                storage, folder, self.output.scratch, schema, self.file_format, self.partition_by
            )
            write_run = partial(_write_run, files, [rows.added[key].words for key in rows.names])
            if measure:
                written, measured = measure(rows, write_run)
            else:
                written = sum(rows.map_runs(lambda *run: [write_run(*run)]).collect())
            if not written:
                files.write_empty()
        if not any("part-" in name for name in storage.files(folder)):
            raise CardumeError(unshared(self.output.path))
        confirm_count("rows", count, written)
        return measured

    def _arrow_schema(self, rows: LabelledRows) -> pa.Schema | None:
        """Return the schema of the files, or None for a DataFrame with types that only Spark writes."""
        inputs: pa.Schema | None = rows.inputs
        if self.spark and any(SPARK_FIELD in (field.metadata or {}) for field in rows.inputs):
            from cardume.io.spark.schemas import as_spark_writes

            inputs = as_spark_writes(rows.inputs, self.spark.version)
        return (
            None if inputs is None else with_columns(inputs, rows.added_fields, rows.table.replaced)
        )


def _write_run(
    files: RowFiles, words: list[tuple[str, ...]], number: int, batches: Iterator[pa.RecordBatch]
) -> int:
    """Write one run of rows, whose last columns index these words if they have any."""

    def with_words(batch: pa.RecordBatch) -> pa.RecordBatch:
        for at, own in enumerate(words, batch.num_columns - len(words)):
            if own:
                cells = pa.DictionaryArray.from_arrays(batch[at], pa.array(own), safe=False)
                batch = batch.set_column(at, f"c{at}", cells)
        return batch

    return files.write(number, map(with_words, batches))
