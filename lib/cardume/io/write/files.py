"""Writes a task's rows to files with Arrow, as Parquet, CSV or JSON Lines."""

import base64
import uuid
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
from pyarrow import fs as arrow_fs

from cardume.errors import CardumeError, InputError
from cardume.io import nested
from cardume.io.hive import KEY_TYPES
from cardume.io.metadata import pandas, spark
from cardume.io.metadata.carry import schema_from
from cardume.io.write import text
from cardume.io.write.parquet import write_parquet
from cardume.io.write.partitions import by_folder, check_partition_by

__all__ = ["RowFiles", "check_partition_by", "refuse_lossy_format", "unshared", "with_columns"]

_FORMATS = {
    "parquet": (write_parquet, "snappy.parquet"),
    "csv": (text.write_csv, "csv"),
    "json": (text.write_json, "json"),
}
_OBJECT_STORES = ("s3", "gcs", "abfs")


def with_columns(
    schema: pa.Schema, added: Sequence[pa.Field], without: Sequence[str] = ()
) -> pa.Schema:
    """Return the schema less some columns and with others at its end, and metadata to match."""
    kept = [field for field in schema if field.name not in without]
    # A new column may take the name of one that goes, and must not inherit its description.
    source = schema_from(kept, [schema]) if without else schema
    return schema_from([*kept, *added], [source])


def refuse_lossy_format(schema: pa.Schema, file_format: str) -> None:
    """Raise if two columns share a name, or if the format cannot hold a column's type."""
    for name, count in Counter(name.casefold() for name in schema.names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}; rename all but one")
    if file_format == "parquet":
        return
    recorded = spark.recorded_fields(schema)
    for field in schema:
        own_type = spark.has_own_type(recorded.get(field.name, ""))
        if own_type or not text.holds(file_format, field.type):
            shown = "one of Spark's own types" if own_type else field.type
            raise InputError(
                f"--format {file_format} cannot hold column {field.name!r} "
                f"({shown}) without loss; use parquet"
            )


def unshared(path: str) -> str:
    """Return the error message for a path that the executors and the driver do not share."""
    return f"the executors and the driver do not see the same {path}; use a shared file system"


@dataclass(frozen=True)
class RowFiles:
    """The files of one table, of which each task writes its own.

    A file is written in `scratch` and then moved, and its name depends only on the task's number and
    its folder. So a failed, retried or speculative task does no harm.
    """

    system: arrow_fs.FileSystem
    folder: str
    scratch: str
    schema: pa.Schema
    file_format: str
    partition_by: tuple[str, ...] = ()

    def write(self, number: int, batches: Iterable[pa.RecordBatch]) -> int:
        """Write the rows of task `number` in order, and return how many there were.

        Batches match the schema by position. A column of text may come as a dictionary.
        """
        self._confirm_shared()
        filled = (batch for batch in batches if batch.num_rows)
        if (first := next(filled, None)) is None:
            return 0
        batches = chain([first], filled)
        name = f"part-{number:05d}"
        if not self.partition_by:
            return self._write_file(self.folder, name, self.schema, batches)
        schema = pandas.without_range_index(with_columns(self.schema, [], self.partition_by))
        keys = pa.schema(
            (key, nested.value_type(self.schema.field(key).type)) for key in self.partition_by
        )
        recorded = {KEY_TYPES: base64.b64encode(keys.serialize())}
        schema = schema.with_metadata((schema.metadata or {}) | recorded)
        rows = 0
        for folder, pieces in by_folder(batches, self.schema, self.partition_by):
            # Where letter case does not tell two folders apart, the checksum tells their files apart.
            distinct = f"{name}-{zlib.crc32(folder.encode()):08x}"
            rows += self._write_file(f"{self.folder}/{folder}", distinct, schema, pieces)
        return rows

    def write_empty(self) -> None:
        """Write one file with no rows. It has every column, since no folder names the keys."""
        self._confirm_shared()
        self._write_file(self.folder, "part-00000", self.schema, [])

    def _confirm_shared(self) -> None:
        local = self.system.type_name == "local"
        if local and self.system.get_file_info(self.folder).type != arrow_fs.FileType.Directory:
            raise CardumeError(unshared(self.folder))

    def _write_file(
        self, folder: str, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
    ) -> int:
        # An upload straight to its place would not do: Arrow completes it even after an error.
        write, suffix = _FORMATS[self.file_format]
        draft = f"{self.scratch}/{uuid.uuid4().hex}"
        target = f"{folder}/{name}.{suffix}"
        has_folders = self.system.type_name not in _OBJECT_STORES
        if has_folders:
            self.system.create_dir(self.scratch)
        try:
            with self.system.open_output_stream(draft, compression=None) as stream:
                rows = write(stream, schema, batches)
            if has_folders:
                self.system.create_dir(folder)
                self.system.move(draft, target)
            else:
                self.system.copy_file(draft, target)
        finally:
            with suppress(OSError):
                self.system.delete_file(draft)
        return rows
