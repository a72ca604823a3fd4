"""Reads and writes the folder of a stored model: `model.json` and Parquet files, never a pickle."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq

from cardume.engine.dataset import Dataset
from cardume.engine.sessions import Session
from cardume.engine.threads import ThreadDataset
from cardume.errors import InputError, confirm_count
from cardume.io.outputs import row_files, tasks_reach
from cardume.io.read.batching import large_batches
from cardume.io.storage.base import Storage
from cardume.io.storage.locations import escape_glob
from cardume.io.write.parquet import write_parquet
from cardume.numeric.memory import require_memory
from cardume.numeric.parallel import in_parallel

_DESCRIPTION = "model.json"
_ROWS_PER_FILE = 2**21
_BYTES_PER_ROW = 200  # of a model in few dimensions, with the index that searches it


@dataclass(frozen=True)
class ModelFolder:
    """The folder of one model. The model itself decides what its files hold."""

    spark: Session
    storage: Storage
    path: str
    scratch: str = ""  # of a folder that is being written: where its tasks draft their files

    @property
    def uri(self) -> str:
        """Return the folder's URI, as Spark names it."""
        return self.storage.uri(self.path)

    def find_model(self) -> ModelFolder:
        """Return this folder if it is a model, or the model within it if it is a result."""
        for path in (f"{self.path}/model", self.path):
            if self.storage.exists(f"{path}/{_DESCRIPTION}"):
                return replace(self, path=path)
        raise InputError(
            f"{self.uri} holds no model; save one first, with --save-model or a stage's save"
        )

    def read_description(self) -> dict[str, Any]:
        """Return the contents of `model.json`."""
        return json.loads(self.storage.read(f"{self.path}/{_DESCRIPTION}"))

    def write_description(self, description: Mapping[str, Any]) -> None:
        """Write the description as `model.json`."""
        text = json.dumps(description, indent=1) + "\n"
        self.storage.write(f"{self.path}/{_DESCRIPTION}", text.encode())

    def read_table(self, name: str) -> pa.Table:
        """Read one Parquet file of the folder at the driver."""
        return pq.ParquetFile(pa.BufferReader(self.storage.read(f"{self.path}/{name}"))).read()

    def write_table(self, name: str, table: pa.Table) -> None:
        """Write a table that the driver holds as one Parquet file of the folder."""
        sink = pa.BufferOutputStream()
        write_parquet(sink, table.schema, table.to_batches())
        self.storage.write(f"{self.path}/{name}", sink.getvalue().to_pybytes())

    def read_batches(self, name: str, count: int, at_driver: bool) -> Dataset[pa.RecordBatch]:
        """Return the rows of a subfolder, and raise ValueError unless there are `count` of them.

        With `at_driver` or without Spark, they are loaded now. Otherwise the executors read them when
        they are used.
        """
        names = self.storage.names(f"{self.path}/{name}")
        files = [file for file in names if file.startswith("part-")]
        batches: Dataset[pa.RecordBatch]
        if at_driver or not files or self.spark is None:
            if self.spark is None:
                require_memory(count * _BYTES_PER_ROW)
            tables = in_parallel(self.read_table, [f"{name}/{file}" for file in files])
            batches = ThreadDataset(batch for table in tables for batch in table.to_batches())
            found = sum(map(len, tables))
        else:
            batches, found = self._read_on_executors(f"{self.path}/{name}", files)
        if found != count:
            raise ValueError(f"it has {found:,} of its {count:,} {name}")
        return batches

    def _read_on_executors(
        self, folder: str, files: list[str]
    ) -> tuple[Dataset[pa.RecordBatch], int]:
        """Return the files' rows and their count. Tasks read them with Arrow where they can."""
        from cardume.engine.spark.dataset import SparkDataset, parallelize

        assert self.spark is not None
        system = self.storage.system
        witness = f"{folder}/{files[0]}"
        if not (tasks_reach(self.spark, self.storage, witness, "model") and system):
            frame = self.spark.read.parquet(escape_glob(self.storage.uri(folder)))
            return SparkDataset(frame, large_batches), frame.count()

        def read(path: str) -> Iterator[pa.RecordBatch]:
            with system.open_input_file(path) as file:
                opened = pq.ParquetFile(file)
                for group in range(opened.num_row_groups):
                    yield from opened.read_row_group(group, use_threads=False).to_batches()

        paths = [f"{self.storage.root}{folder}/{file}" for file in files]
        counts = in_parallel(lambda path: pq.read_metadata(path, filesystem=system).num_rows, paths)
        return parallelize(self.spark, paths).flat_map(read), sum(counts)

    def write_batches(
        self, name: str, batches: Dataset[pa.RecordBatch], schema: pa.Schema, count: int
    ) -> None:
        """Write `count` rows as a subfolder, from the driver or from the executors.

        The folder must hold a file already, by which the executors prove that they can see it.
        """
        storage, folder = self.storage, f"{self.path}/{name}"
        if isinstance(batches, ThreadDataset):
            table = pa.Table.from_batches(batches.collect(), schema)

            def write_file(number: int) -> None:
                piece = table.slice(number * _ROWS_PER_FILE, _ROWS_PER_FILE)
                self.write_table(f"{name}/part-{number:05d}.parquet", piece)

            in_parallel(write_file, range(len(table) // _ROWS_PER_FILE + 1))
            return

        witness = f"{self.path}/{min(storage.names(self.path))}"
        if tasks_reach(self.spark, storage, witness, "folder for the model"):
            files = row_files(storage, folder, self.scratch, schema, "parquet")
            written = sum(batches.map_runs(id, lambda *run: [files.write(*run)]).collect())
        else:
            from cardume.io.spark.types import spark_schema
            from cardume.io.spark.writer import write_frame

            frame = cast(Any, batches).to_frame(iter, spark_schema(schema))
            written = write_frame(frame, storage.uri(folder), "parquet")
        confirm_count(name, count, written)
