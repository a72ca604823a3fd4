"""Opens INPUT: a file, folder, glob or URI, a lake table, or `table:NAME`.

Parquet and lake tables become splits that tasks read with Arrow, wherever they can reach them. All else
is read once and held: by Spark's readers if there is a session, and otherwise in memory. Spark's
modules are imported only where there is one.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from cardume.data.names import normalise_name, split_terms
from cardume.engine.dataset import Dataset
from cardume.engine.sessions import Session
from cardume.engine.threads import ThreadDataset
from cardume.errors import ClusterError, InputError, SparkNeeded, diagnose, root_cause
from cardume.io.read.columnar.common import for_each_file
from cardume.io.read.folder_keys import key_schema
from cardume.io.read.formats import COMPRESSED, format_of
from cardume.io.read.held import MemoryTable
from cardume.io.read.lakes.finding import Lake, find_lake
from cardume.io.read.listing import files_in, matches
from cardume.io.read.parts import Part, plan_parts
from cardume.io.read.split_table import SplitTable
from cardume.io.read.splits import InputFile, Splits
from cardume.io.read.table import InputTable
from cardume.io.read.text.csv_files import read_chunks, read_delimited_files
from cardume.io.read.text.dialect import ReadOptions, find_number_formats
from cardume.io.storage.base import Storage
from cardume.io.storage.local import LocalStorage
from cardume.io.storage.locations import canonical_uris, locate_with_arrow
from cardume.numeric.memory import require_memory
from cardume.numeric.parallel import cores

TABLE_PREFIX = "table:"
_HADOOP_CODECS = (".deflate", ".lz4", ".snappy")  # in framings of its own
# As it stands in a condition.
_OF_SPARKS_SCAN = re.compile(r"\binput_file_|\b_metadata\b|[(,.]\s*\*\s*[,)]", re.IGNORECASE)
_COLLATED = b'"__COLLATIONS"'  # in the schema that Spark stores
_HEAD_BYTES = 2**16
_BYTES_PER_CELL = 6  # of text, at the least that is usual
_COMPRESSION = 6  # how many times text grows when it is unpacked


@dataclass(frozen=True)
class OpenedInput:
    """An opened input, and the files that it reads."""

    table: InputTable
    files: Sequence[str]  # URIs
    listed: Sequence[InputFile] = ()  # those of them whose size and time the driver can watch

    def confirm_unchanged(self) -> None:
        """Raise if a file has changed since it was listed."""
        for_each_file(InputFile.confirm_unchanged, self.listed)


def open_location(
    spark: Session, location: str, reading: ReadOptions, wanted: Sequence[str]
) -> OpenedInput:
    """Detect the input's format, and return it as a table that is filtered by `reading.where`.

    The names in `wanted` help to tell a header from a title, and say in which text columns to look for
    numbers. Raise `SparkNeeded` if there is no session and the input needs one.
    """
    if spark is None and (reading.where or location.startswith(TABLE_PREFIX)):
        raise SparkNeeded("--where needs it" if reading.where else f"{location} is in its catalog")
    if reading.where:
        from cardume.io.spark.where import with_seeds

        reading = replace(reading, where=with_seeds(reading.where))
    with _as_input_error(f"cannot read {location}"):
        if opened := _Opener(spark, reading, wanted).with_arrow(location):
            return opened
        if spark is None:
            raise InputError("there is no such file or folder")
        from cardume.io.spark import reader

        if location.startswith(TABLE_PREFIX):
            frame = spark.table(location.removeprefix(TABLE_PREFIX))
            return OpenedInput(*reader.open_frame(frame, reading, wanted))
        return OpenedInput(*reader.open_path(spark, location, reading, wanted))


@contextmanager
def _as_input_error(doing: str) -> Iterator[None]:
    """Turn any failure in the block into an InputError whose message starts with `doing`."""
    try:
        yield
    except SparkNeeded:
        raise
    except Exception as error:
        ours = diagnose(error)
        if isinstance(ours, ClusterError):
            raise ClusterError(str(ours)) from error
        raise InputError(f"{doing}: {ours or root_cause(error)}") from error


def _without_links(storage: Storage, uris: list[str]) -> list[str]:
    return list(canonical_uris(None, uris)) if isinstance(storage, LocalStorage) else uris


@dataclass(frozen=True)
class _Opener:
    """Opens the locations that Arrow can list."""

    spark: Session
    reading: ReadOptions
    wanted: Sequence[str]

    def with_arrow(self, location: str) -> OpenedInput | None:
        """Return the opened location, or None if Arrow finds nothing there that tasks can reach."""
        located = (
            None if location.startswith(TABLE_PREFIX) else locate_with_arrow(self.spark, location)
        )
        if located is None:
            return None
        storage, path = located
        try:
            matched = matches(storage, path)
        except OSError:
            if self.spark is None:
                raise
            return None  # Hadoop may have credentials that Arrow lacks
        if not matched:
            return None

        uris = [storage.uri(info.path.removeprefix(storage.root)) for info in matched]
        is_one = len(matched) == 1 and matched[0].path.rstrip("/") == storage.root + path
        if is_one and ".metadata.json" in posixpath.basename(path):
            return self._lake(storage, Lake("iceberg", uris[0]))
        lake = self._lake_around(storage, uris) if is_one and not matched[0].is_file else None
        if lake and [lake.root] == _without_links(storage, uris):
            return self._lake(storage, lake)
        files = files_in(storage, matched)
        if lake := self._lake_around(storage, [file.uri for file in files] or uris):
            raise lake.refusal(is_root=False)
        if self.reading.input_format in ("delta", "iceberg"):
            raise InputError(f"it is not the root of a table in {self.reading.input_format} format")
        return self._files(location, files)

    def _lake_around(self, storage: Storage, uris: list[str]) -> Lake | None:
        canonical = _without_links(storage, uris)
        folders = map(posixpath.dirname, canonical) if len(uris) > 1 else canonical
        return find_lake(storage, set(folders))

    def _lake(self, storage: Storage, lake: Lake) -> OpenedInput:
        """Open a lake table: through the session's connector if it has one, or else with Arrow."""
        if self.reading.input_format in ("delta", "iceberg"):
            lake = lake._replace(kind=self.reading.input_format)
        if self.spark:
            from cardume.io.spark.reader import open_lake

            if opened := open_lake(self.spark, lake, self.reading, self.wanted):
                return OpenedInput(*opened)
        if lake.kind == "hudi":
            raise lake.refusal(is_root=True)
        from cardume.io.read.lakes.delta import open_delta
        from cardume.io.read.lakes.iceberg import open_iceberg

        def in_arrow(uri: str) -> str:
            return storage.root + uri.removeprefix(storage.uri(""))

        open_table = open_delta if lake.kind == "delta" else open_iceberg
        found = open_table(storage.system, in_arrow(lake.root), lake.root)
        if found.files and not self._tasks_see(storage.system, in_arrow(found.files[0])):
            raise lake.refusal(is_root=True)
        return OpenedInput(self._split_table(found, self.reading.where), [lake.root, *found.files])

    def _files(self, location: str, files: list[InputFile]) -> OpenedInput | None:
        """Open plain files. Return None if only Spark's reader can bring them to the tasks."""
        uris = [file.uri for file in files]
        if codec := next((end for end in _HADOOP_CODECS if uris and uris[0].endswith(end)), None):
            if self.spark is None:
                raise SparkNeeded(f"only Hadoop unpacks its {codec} files")
            return None
        kind = format_of(uris, lambda: next(read_chunks(files[0], _HEAD_BYTES), b""), self.reading)
        with_arrow = kind == "parquet" and not _OF_SPARKS_SCAN.search(self.reading.where or "")
        with_arrow = with_arrow and self._tasks_see(files[0].system, files[0].path)
        if with_arrow and (in_splits := self._parquet(files)):
            return in_splits
        if self.spark is None:
            return OpenedInput(
                self._with_key_numbers(self._on_threads(kind, files), files), uris, files
            )
        from cardume.io.spark.reader import open_files

        table, _ = open_files(self.spark, location, uris, kind, self.reading, self.wanted)
        listed = () if self.reading.where and files[0].keys else files  # some may never be read
        return OpenedInput(self._with_key_numbers(table, files), uris, listed)

    def _with_key_numbers(self, table: InputTable, files: list[InputFile]) -> InputTable:
        """Return the table with the formats of the folders' keys that are named, if they are text."""
        names = table.schema.names
        named = {
            normalise_name(term) for value in self.wanted for term in split_terms(value, names)
        }
        samples = {
            at: (key.name, pa.array([file.keys.get(key.name) for file in files], pa.string()))
            for at, key in enumerate(table.schema)
            if key.name in files[0].keys
            and key.type == pa.string()
            and normalise_name(key.name) in named
        }
        formats = find_number_formats(samples, self.reading, comma_free=True)
        return replace(table, number_formats={**formats, **table.number_formats})

    def _parquet(self, files: list[InputFile]) -> OpenedInput | None:
        from cardume.io.read.columnar.parquet import open_parquet, recorded_keys

        keys = key_schema([file.keys for file in files], recorded_keys(files[0]))
        where = self.reading.where
        matching = files
        if self.spark and where:
            from cardume.io.spark.where import files_that_may_match

            matching, all_rows_match = files_that_may_match(self.spark, files, keys, where)
            where = None if all_rows_match else where
        found = open_parquet(matching or files[:1], keys)
        if where and _COLLATED in b"".join((found.schema.metadata or {}).values()):
            return None  # only Spark's reader compares such text by its collation
        table = self._split_table(found if matching else replace(found, splits=[]), where)
        return OpenedInput(table, [file.uri for file in files], matching)

    def _on_threads(self, kind: str, files: list[InputFile]) -> InputTable:
        if kind == "orc":
            from cardume.io.read.columnar.orc import open_orc

            return self._split_table(open_orc(files, key_schema([f.keys for f in files])), None)
        size = sum(
            f.size * (_COMPRESSION if f.path.lower().endswith(COMPRESSED) else 1) for f in files
        )
        require_memory(3 * size)  # the text, its cells, and the features
        if kind == "csv":
            text = read_delimited_files(files, self.reading, self.wanted)
        else:
            from cardume.io.read.text.json_files import read_json_files

            text = read_json_files(files, self.reading)
        return MemoryTable(
            schema=text.schema,
            number_formats=text.number_formats,
            is_text=kind == "csv",
            most_rows=size // (_BYTES_PER_CELL * len(text.schema) or 1),
            converts_text=True,
            load=text.read,
        )

    def _split_table(self, found: Splits, where: str | None) -> InputTable:
        slots = cores()
        distribute: Callable[[Any], Dataset[Part]] = ThreadDataset
        if self.spark:
            from cardume.engine.spark.dataset import parallelize
            from cardume.engine.spark.session import task_slots
            from cardume.io.spark.where import RowFilter

            slots = task_slots(self.spark)
            distribute = partial(parallelize, self.spark)
            if where:
                distribute = RowFilter(self.spark, found.schema, where)
        table = SplitTable(
            schema=found.schema,
            unlisted=found.unlisted,
            most_rows=sum(split.rows for split in found.splits),
            parts=plan_parts(found.splits, slots),
            task_slots=slots,
            distribute=distribute,
        )
        return table.with_numbers_in_text(self.wanted, self.reading)

    def _tasks_see(self, system: pa.fs.FileSystem, path: str) -> bool:
        if self.spark is None:
            return True
        from cardume.io.spark.reach import executors_see

        return executors_see(self.spark, system, path)
