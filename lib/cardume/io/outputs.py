"""Writes a result's `rows/`. Tasks write their own files with Arrow, where they can."""

from collections.abc import Iterator, Sequence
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


@dataclass(frozen=True)
class RowWriter:
    """How a run writes its rows."""

    spark: Session
    output: Output
    file_format: str
    partition_by: Sequence[str]
    with_arrow: bool  # whether the tasks reach the output through Arrow

    def write(self, rows: LabelledRows, count: int) -> None:
        """Write the rows into the output's draft, and confirm that there are `count` of them."""
        storage, folder = self.output.storage, f"{self.output.draft}/rows"
        schema = self._arrow_schema(rows) if self.with_arrow else None
        if schema is None:
            from cardume.io.spark.writer import to_frame, write_frame

            keys = self.partition_by if count else ()  # or there would be no file
            written = write_frame(to_frame(rows), storage.uri(folder), self.file_format, keys)
        else:
            written = self._write_with_arrow(rows, schema, folder)
        if not any("part-" in name for name in storage.files(folder)):
            raise CardumeError(unshared(self.output.path))
        confirm_count("rows", count, written)

    def _arrow_schema(self, rows: LabelledRows) -> pa.Schema | None:
        """Return the schema of the files, or None for a DataFrame with types that only Spark writes."""
        inputs: pa.Schema | None = rows.inputs
        if self.spark and any(SPARK_FIELD in (field.metadata or {}) for field in rows.inputs):
            from cardume.io.spark.schemas import as_spark_writes

            inputs = as_spark_writes(rows.inputs, self.spark.version)
        return (
            None if inputs is None else with_columns(inputs, rows.added_fields, rows.table.replaced)
        )

    def _write_with_arrow(self, rows: LabelledRows, schema: pa.Schema, folder: str) -> int:
        storage = self.output.storage
        assert storage.system is not None
        if isinstance(storage, LocalStorage):  # a task that does not find it is on another disk
            storage.system.create_dir(folder)
        files = RowFiles(
            storage.system,
            storage.root + folder,
            storage.root + self.output.scratch,
            schema,
            self.file_format,
            tuple(self.partition_by),
        )
        words = [rows.added[key].words for key in rows.names]
        written = sum(rows.map_runs(partial(_write_run, files, words)).collect())
        if not written:
            files.write_empty()
        return written


def _write_run(
    files: RowFiles, words: list[tuple[str, ...]], number: int, batches: Iterator[pa.RecordBatch]
) -> list[int]:
    """Write one run of rows, whose last columns index these words if they have any."""

    def with_words(batch: pa.RecordBatch) -> pa.RecordBatch:
        for at, own in enumerate(words, batch.num_columns - len(words)):
            if own:
                cells = pa.DictionaryArray.from_arrays(batch[at], pa.array(own), safe=False)
                batch = batch.set_column(at, f"c{at}", cells)
        return batch

    return [files.write(number, map(with_words, batches))]
