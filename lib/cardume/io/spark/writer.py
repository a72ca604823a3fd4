"""Turns labelled blocks back into a DataFrame."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import cast

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql import types as sql_types
from pyspark.sql.types import StringType, StructField, StructType

from cardume.data.added import AddedColumn
from cardume.data.arrow_blocks import with_added
from cardume.data.blocks import LabelledBlock
from cardume.data.sources import Table
from cardume.engine.dataset import Dataset
from cardume.engine.spark.dataset import SparkDataset
from cardume.io.schemas import to_spark_schema

_BATCH_ROWS = 65_536
_SPARK_TYPES: dict[str, sql_types.DataType] = {
    "int8": sql_types.ByteType(),
    "int32": sql_types.IntegerType(),
    "float64": sql_types.DoubleType(),
}


@dataclass(frozen=True)
class LabelledTable:
    """The input's rows with a method's columns, not yet computed."""

    inputs: StructType
    labelled: Dataset[LabelledBlock]
    added: Mapping[str, AddedColumn]
    names: Mapping[str, str]  # what the user calls each added column

    @classmethod
    def of(
        cls,
        table: Table,
        labelled: Dataset[LabelledBlock],
        added: Mapping[str, AddedColumn],
        names: Mapping[str, str],
    ) -> "LabelledTable":
        """Return the table's rows with those of the added columns that have a name."""
        assert table.schema is not None
        return cls(
            to_spark_schema(table.schema), labelled, {key: added[key] for key in names}, names
        )

    @property
    def schema(self) -> StructType:
        """Return the schema of the output: the input's columns, and then the added ones."""
        fields = [
            StructField(self.names[name], StringType() if column.words else _stored_type(column))
            for name, column in self.added.items()
        ]
        return StructType([*self.inputs, *fields])

    @property
    def batches(self) -> SparkDataset[pa.RecordBatch]:
        """Return the rows as batches, with columns named by position and words still as indexes."""
        added = self.added
        return cast(SparkDataset, self.labelled.map(lambda block: with_added(block, added)))

    def to_frame(self) -> DataFrame:
        """Return the rows as a lazy DataFrame, with the output's names and with words as text."""
        inputs = list(self.inputs)
        fields = [
            StructField(f"c{at}", field.dataType, True, field.metadata)
            for at, field in enumerate(inputs)
        ]
        columns = [sql.col(field.name) for field in fields]
        for at, added in enumerate(self.added.values(), len(inputs)):
            fields.append(StructField(f"c{at}", _stored_type(added)))
            code = sql.col(f"c{at}")
            columns.append(_word_at(code, added.words) if added.words else code)
        frame = self.batches.to_frame(_small_batches, StructType(fields))
        return frame.select(columns).toDF(*self.schema.names)


def _stored_type(column: AddedColumn) -> sql_types.DataType:
    """Return the Spark type that an added column has in the batches."""
    kind = _SPARK_TYPES[column.type]
    return sql_types.ArrayType(kind) if column.is_array else kind


def _word_at(code: Column, words: tuple[str, ...]) -> Column:
    """Return the word that each code indexes, or null for -1."""
    return sql.get(sql.from_json(sql.lit(json.dumps(words)), "array<string>"), code.cast("int"))


def _small_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cut the batches into slices of at most `_BATCH_ROWS` rows and about 8 MiB."""
    for batch in batches:
        step = max(1, min(_BATCH_ROWS, len(batch) * 2**23 // max(batch.nbytes, 1)))
        for start in range(0, len(batch), step):
            yield batch.slice(start, step)
