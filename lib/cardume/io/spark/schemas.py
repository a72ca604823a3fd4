"""Converts schemas between Spark and Arrow. Only the readers and writers use Spark's."""

import json

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import DataType, StructField, StructType, TimestampType

_SPARK_FIELD = b"spark.field"  # Arrow has no name for some of Spark's types, such as vectors


def to_arrow_schema(schema: StructType) -> pa.Schema:
    """Return the schema in Arrow. Each field remembers its exact Spark type."""
    return pa.schema(
        pa.field(field.name, _arrow_type(field.dataType), metadata={_SPARK_FIELD: field.json()})
        for field in schema
    )


def to_spark_schema(schema: pa.Schema) -> StructType:
    """Return the schema in Spark, with the very types that `to_arrow_schema` was given."""
    return StructType([_to_spark_field(field) for field in schema])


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


def _to_spark_field(field: pa.Field) -> StructField:
    if remembered := (field.metadata or {}).get(_SPARK_FIELD):
        return StructField.fromJson(json.loads(remembered))
    return from_arrow_schema(pa.schema([field]), prefer_timestamp_ntz=True)[0]
