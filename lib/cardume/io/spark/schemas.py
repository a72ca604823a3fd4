"""Describes the columns of a DataFrame in Arrow."""

import pyarrow as pa
from pyspark.sql import types as sql_types
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import ArrayType, DataType, StructType, TimestampType

from cardume.io.metadata.spark import ROW_METADATA, SPARK_FIELD, VERSION
from cardume.io.spark.types import spark_schema

_SCALARS = (
    sql_types.NumericType,
    sql_types.BooleanType,
    sql_types.StringType,
    sql_types.DateType,
    TimestampType,
    sql_types.TimestampNTZType,
)


def to_arrow_schema(schema: StructType) -> pa.Schema:
    """Return the schema in Arrow. Each field remembers its exact Spark type."""
    return pa.schema(
        pa.field(field.name, _arrow_type(field.dataType), metadata={SPARK_FIELD: field.json()})
        for field in schema
    )


def as_spark_writes(schema: pa.Schema, version: str) -> pa.Schema | None:
    """Return the schema of files in which Spark finds its own types again.

    It is None unless the columns are scalars or arrays of them, which Arrow and Spark store alike.
    """
    described = spark_schema(schema)
    kinds = (field.dataType for field in described)
    leaves = (kind.elementType if isinstance(kind, ArrayType) else kind for kind in kinds)
    if not all(isinstance(kind, _SCALARS) for kind in leaves):
        return None
    # With a version, Spark takes the dates as proleptic Gregorian.
    metadata = {ROW_METADATA: described.json(), VERSION: version}
    return pa.schema([field.remove_metadata() for field in schema], metadata)


def _arrow_type(kind: DataType) -> pa.DataType:
    """Return the type in Arrow, or the null type for one that PySpark cannot name there.

    Such a column is only carried along.
    """
    if isinstance(kind, TimestampType):  # PySpark's releases differ in how they take the time zone
        return pa.timestamp("us", "UTC")
    if isinstance(kind, StructType):
        return pa.struct([(field.name, _arrow_type(field.dataType)) for field in kind])
    try:
        return to_arrow_type(kind)
    except TypeError:
        return pa.null()
