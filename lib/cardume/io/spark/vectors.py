"""Passes MLlib's vectors from Spark to Python.

A dense vector has null `indices`, and Spark 4 takes quadratic time to measure a batch of null
arrays. So they are sent as empty arrays, and are made null again on arrival.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import DataType

_SPARSE = 0


def is_vector(kind: DataType) -> bool:
    """Return whether the type is MLlib's vector."""
    return type(kind).__name__ == "VectorUDT"  # importing it would load all of pyspark.ml


def vector_fields(column: Column) -> Column:
    """Return a vector as a struct of type, size, indices and values, whose indices are not null."""
    vector = sql.unwrap_udt(column)
    indices = sql.coalesce(vector["indices"], sql.array().cast("array<int>"))
    return vector.withField("indices", indices)


def without_null_indices(table: DataFrame) -> tuple[DataFrame, list[int]]:
    """Return the table with its vectors as `vector_fields`, and the positions of those columns.

    The table's column names must be plain.
    """
    positions = [at for at, field in enumerate(table.schema) if is_vector(field.dataType)]
    for name in [table.columns[at] for at in positions]:
        table = table.withColumn(name, vector_fields(sql.col(name)))
    return table, positions


def with_null_indices(batch: pa.RecordBatch, positions: Sequence[int]) -> pa.RecordBatch:
    """Return the batch with null `indices` again in the dense vectors at these positions."""
    for at in positions:
        column = batch.column(at)
        kind, size, indices, values = (column.field(child) for child in range(4))
        offsets = indices.offsets
        dense = pc.not_equal(kind, _SPARSE).fill_null(True)
        indices = pa.ListArray.from_arrays(offsets, indices.values, indices.type, mask=dense)
        children = [kind, size, indices, values]
        fields = [field.with_nullable(True) for field in column.type]
        column = pa.StructArray.from_arrays(children, fields=fields, mask=column.is_null())
        batch = batch.set_column(at, batch.schema.names[at], column)
    return batch
