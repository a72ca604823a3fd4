"""Reads and writes the folder of a stored model: `model.json` and Parquet files, never a pickle."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cardume.engine.dataset import Dataset
from cardume.engine.sessions import Session
from cardume.engine.threads import ThreadDataset
from cardume.errors import InputError, confirm_count
from cardume.io.outputs import tasks_reach
from cardume.io.read.batching import large_batches
from cardume.io.storage.base import Storage
from cardume.io.storage.locations import escape_glob
from cardume.numeric.memory import require_memory

_DESCRIPTION = "model.json"
_BYTES_PER_ROW = 200  # of a model in few dimensions, with the index that searches it


@dataclass(frozen=True)
class ModelFolder:
    """The folder of one model. The model itself decides what its files hold."""

    spark: Session
    storage: Storage
    path: str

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
        pq.write_table(table, sink)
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
            tables = [self.read_table(f"{name}/{file}") for file in files]
            batches = ThreadDataset(batch for table in tables for batch in table.to_batches())
            found = sum(map(len, tables))
        else:
            from cardume.engine.spark.dataset import SparkDataset

            frame = self.spark.read.parquet(escape_glob(f"{self.uri}/{name}"))
            batches = SparkDataset(frame, large_batches)
            found = frame.count()
        if found != count:
            raise ValueError(f"it has {found:,} of its {count:,} {name}")
        return batches

    def write_batches(self, name: str, batches: Any, schema: pa.Schema, count: int) -> None:
        """Write `count` rows as a subfolder, from the driver or from the executors.

        The folder must hold a file already, by which the executors prove that they can see it.
        """
        if isinstance(batches, ThreadDataset):
            table = pa.Table.from_batches(batches.collect(), schema)
            self.write_table(f"{name}/part-00000.parquet", table)
            return
        from cardume.io.spark.types import spark_schema
        from cardume.io.spark.writer import write_frame

        witness = f"{self.path}/{min(self.storage.names(self.path))}"
        tasks_reach(self.spark, self.storage, witness, "folder for the model")
        frame = batches.to_frame(iter, spark_schema(schema))
        confirm_count(name, count, write_frame(frame, f"{self.uri}/{name}", "parquet"))
