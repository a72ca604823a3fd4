"""Carries columns into a vectorised UDF without loss, even where they must pass through pandas.

pandas turns whole numbers with nulls into floats, NaN into null, and timestamps into local times.
Keys, times and decimals therefore cross as text, and a vector crosses as its four fields.
"""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as sql
from pyspark.sql import types as sql_types
from pyspark.sql.pandas.types import to_arrow_type

from cardume.data.layout import Layout
from cardume.io.spark.vectors import is_vector, vector_fields

Decoder = Callable[[pa.RecordBatch], pa.RecordBatch]

_AS_TEXT = (sql_types.DecimalType, sql_types.DateType, sql_types.TimestampNTZType)
_VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


def encode_columns(
    columns: Sequence[Column], schema: sql_types.StructType, layout: Layout
) -> tuple[Column, Decoder]:
    """Return the columns as one flat struct, and the function that restores them from its fields."""
    exact = {at for _, at in layout.keys}  # the positions of the columns that must not be rounded
    exact |= layout.number_formats.keys()
    if layout.time_parser:
        exact.add(layout.time_parser.position)
    fields: list[Column] = []
    kinds: list[pa.DataType] = []
    for at, (column, field) in enumerate(zip(columns, schema, strict=True)):
        encoded, kind = _encode(column, field.dataType, at in exact)
        fields += encoded
        kinds.append(kind)
    struct = sql.struct(*(field.alias(f"c{at}") for at, field in enumerate(fields)))
    return struct, partial(_decode, kinds)


def _encode(
    column: Column, kind: sql_types.DataType, exact: bool
) -> tuple[list[Column], pa.DataType]:
    """Return the fields that cross, and the type that they are restored to."""
    if is_vector(kind):
        vector = vector_fields(column)
        return [vector[field.name] for field in _VECTOR], _VECTOR
    if isinstance(kind, sql_types.ArrayType):
        if isinstance(kind.elementType, sql_types.FloatType | sql_types.DecimalType):
            return [column], pa.list_(to_arrow_type(kind.elementType))
        return [column.cast("array<double>")], pa.list_(pa.float64())
    if isinstance(kind, sql_types.TimestampType):
        return [sql.unix_micros(column).cast("string")], pa.timestamp("us", "UTC")
    if isinstance(kind, sql_types.BinaryType):
        return [column], pa.binary()
    if isinstance(kind, sql_types.DayTimeIntervalType):
        return [column], to_arrow_type(kind)
    if exact or isinstance(kind, _AS_TEXT):
        return [column.cast("string")], to_arrow_type(kind)
    return [column.cast("double")], pa.float64()


def _decode(kinds: Sequence[pa.DataType], batch: pa.RecordBatch) -> pa.RecordBatch:
    """Restore the columns, of the types `kinds`, from the fields that `_encode` made."""
    fields = iter(batch.columns)
    columns = []
    for kind in kinds:
        if kind == _VECTOR:
            children = [next(fields).cast(field.type) for field in _VECTOR]
            is_null = children[0].is_null()
            columns.append(pa.StructArray.from_arrays(children, fields=list(_VECTOR), mask=is_null))
        elif pa.types.is_timestamp(kind) and kind.tz:
            columns.append(next(fields).cast(pa.int64()).cast(kind))
        else:
            columns.append(next(fields).cast(kind))
    return pa.record_batch(columns, names=[f"c{at}" for at in range(len(columns))])
