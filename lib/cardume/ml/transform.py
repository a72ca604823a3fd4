"""Adds a model's columns to a DataFrame, as `withColumn` does.

The labels come from a vectorised UDF, so the result keeps the input's own columns, and only the
columns that the model reads cross into Python.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import StructType

from cardume.data.added import AddedColumn
from cardume.data.arrow_blocks import added_cells
from cardume.data.blocks import Block, LabelledBlock
from cardume.data.labelled_rows import field_of
from cardume.data.layout import Layout
from cardume.engine.dataset import Dataset
from cardume.engine.spark.dataset import SparkDataset
from cardume.engine.spark.guard import guarded
from cardume.engine.spark.read_ahead import Batches
from cardume.engine.spark.session import own_python
from cardume.engine.spark.task import as_task
from cardume.io.spark.table import SparkTable
from cardume.io.spark.types import spark_schema
from cardume.io.spark.writer import word_at
from cardume.ml.udf_arguments import Decoder, encode_columns

Labeller = Callable[[Dataset[Block]], Dataset[LabelledBlock]]

_RESULT = "__cardume_labels"
_BATCH_ROWS = 65_536


def with_labels_added(
    table: SparkTable,
    layout: Layout,
    on_invalid: str,
    label: Labeller,
    added: Mapping[str, AddedColumn],
    names: Mapping[str, str],
) -> DataFrame:
    """Return the dataset with the added columns. `label` must keep each block's rows in order."""
    dataset = table.frame
    lowered = [name.lower() for name in dataset.columns]
    used = table.fields.select(layout.used).columns
    if any(lowered.count(lowered[at]) > 1 for at in used):  # Spark cannot refer to them by name
        plain = replace(
            table, frame=dataset.toDF(*(f"{_RESULT}_{at}" for at in range(len(lowered))))
        )
        renamed = with_labels_added(plain, layout, on_invalid, label, added, names)
        return renamed.toDF(*dataset.columns, *(names[name] for name in added))

    inputs = [table.column(dataset, at) for at in layout.used]
    narrow, layout = table.narrowed(layout)
    labelled = label(narrow.stream(layout, on_invalid))
    read = cast(SparkDataset, labelled.map(lambda block: added_cells(block, added))).read
    argument, decode = encode_columns(inputs, narrow.frame.schema, layout)
    # A column of words, such as the role, leaves the UDF as codes, and Spark looks the words up.
    result = spark_schema(
        pa.schema(field_of(name, kind._replace(words=())) for name, kind in added.items())
    )
    task = as_task(partial(_label_batches, decode, read, result.names))
    with own_python(dataset.sparkSession):
        labels = _vectorised(dataset.sparkSession, task, result)(argument)

    columns = []
    for name, kind in added.items():
        values = sql.col(_RESULT)[name]
        columns.append((word_at(values, kind.words) if kind.words else values).alias(names[name]))
    return dataset.select("*", labels.alias(_RESULT)).select("*", *columns).drop(_RESULT)


def _label_batches(
    decode: Decoder,
    read: Callable[[Batches], Iterable[list[pa.Array]]],
    added: list[str],
    batches: Batches,
) -> Iterator[pa.RecordBatch]:
    """Yield the added columns alone, for all of one task's rows."""
    for cells in read(map(decode, batches)):
        labels = pa.record_batch(cells, names=added)
        for start in range(0, len(labels), _BATCH_ROWS):
            yield labels.slice(start, _BATCH_ROWS)


def _vectorised(
    spark: SparkSession, task: Callable[[Batches], Batches], result: StructType
) -> Callable[[Column], Column]:
    """Return the task as a UDF from one struct to another. Before Spark 4.1 it must use pandas."""

    def on_arrow(structs: Iterable[pa.StructArray]) -> Iterator[pa.StructArray]:
        batches = map(pa.RecordBatch.from_struct_array, structs)
        return (batch.to_struct_array() for batch in task(batches))

    def on_pandas(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        batches = (pa.RecordBatch.from_pandas(frame, preserve_index=False) for frame in frames)
        return (batch.to_pandas() for batch in task(batches))

    version = tuple(map(int, spark.version.split(".")[:2]))
    define: Any
    hint: Any
    if hasattr(sql, "arrow_udf") and version >= (4, 1):
        define = sql.arrow_udf
        function = guarded(on_arrow, spark)
        hint = Iterator[pa.Array]
    else:
        define = sql.pandas_udf
        function = guarded(on_pandas, spark)
        hint = Iterator[pd.DataFrame]
    # Spark reads the kind of UDF from its type hints.
    function.__annotations__ = dict.fromkeys(
        [*inspect.signature(function).parameters, "return"], hint
    )
    # The labels are deterministic. Unless told otherwise, though, Spark copies the UDF into later
    # filters, and there runs it again, even on invalid rows that a join was about to remove.
    return define(function, result).asNondeterministic()
