"""Hands Arrow's rows to Spark, which has fewer types."""

import inspect

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DataType, StructField, StructType

from cardume.errors import InputError
from cardume.io import nested
from cardume.io.cells import cell_text, is_uuid
from cardume.io.metadata import spark

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}


def spark_schema(schema: pa.Schema) -> StructType:
    """Return the schema in Spark's types, or raise if Spark cannot hold one of the columns."""
    recorded = spark.recorded_fields(schema)
    return StructType([_spark_field(field, recorded.get(field.name)) for field in schema])


def as_spark_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Return a batch, which matches `schema` by position, in the types of `spark_schema(schema)`."""
    columns = []
    for column, field in zip(batch.columns, spark_schema(schema), strict=True):
        try:
            columns.append(nested.convert(column, _arrow_type(field.dataType), _cast_exactly))
        except pa.ArrowInvalid as error:
            raise InputError(
                f"Spark cannot hold column {field.name!r} ({column.type}) without loss: {error}"
            ) from error
    return pa.record_batch(columns, names=schema.names)


def comparable(column: pa.Array) -> pa.Array:
    """Return a column in a type that Spark has, for a condition to test. It may lose detail.

    Nanoseconds are rounded down to microseconds. Times of day, UUIDs and decimals of over 38 digits
    become text. Whatever else Spark lacks becomes null. The type depends only on the column's type.
    """
    return nested.convert(column, _widen(column.type, lenient=True), _cast_leniently)


def _spark_field(field: pa.Field, recorded: dict | None) -> StructField:
    try:
        described = spark.describe(field.with_type(_widen(field.type)), recorded)
        converted = StructField.fromJson(described | {"nullable": True})
        if spark.SPARK_FIELD not in (field.metadata or {}):
            # Spark also has types that cannot travel through Arrow, or not as files store them.
            travels = _arrow_type(converted.dataType)
            same_shape = pa.types.is_nested(travels) == pa.types.is_nested(
                nested.value_type(field.type)
            )
            if not same_shape or (_is_shredded(field.type) and spark.has_own_type(described)):
                raise spark.NoSparkType
    except (spark.NoSparkType, TypeError, ValueError, ImportError) as error:
        raise InputError(
            f"Spark cannot hold column {field.name!r} ({field.type}); convert it or leave it out"
        ) from error
    return converted


def _arrow_type(kind: DataType) -> pa.DataType:
    """Return the type in which Spark expects a column. Only its later releases ask for a time zone."""
    takes_zone = "timezone" in inspect.signature(to_arrow_type).parameters
    return to_arrow_type(kind, timezone="UTC") if takes_zone else to_arrow_type(kind)


def _is_shredded(kind: pa.DataType) -> bool:
    """Return whether the type holds a variant that is spread over typed Parquet columns."""
    children = nested.child_fields(nested.value_type(kind))
    return any(child.name == "typed_value" or _is_shredded(child.type) for child in children)


def _widen(kind: pa.DataType, lenient: bool = False) -> pa.DataType:
    """Return the type in which Spark takes these values. One that it cannot take stays as it is."""
    if is_uuid(kind):
        return pa.string()
    kind = nested.value_type(kind)
    if children := nested.child_fields(kind):
        fields = [child.with_type(_widen(child.type, lenient)) for child in children]
        if pa.types.is_map(kind) and pa.types.is_null(fields[0].type):
            return pa.null()
        return (
            pa.list_(fields[0]) if nested.is_list(kind) else nested.with_child_fields(kind, fields)
        )
    if nested.is_text(kind):
        return pa.string()
    if nested.is_bytes(kind):
        return pa.binary()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= spark.MAX_PRECISION:
        return pa.decimal128(kind.precision, kind.scale)
    if lenient and (pa.types.is_decimal(kind) or pa.types.is_time(kind)):
        return pa.string()
    if lenient and (pa.types.is_nested(kind) or pa.types.is_interval(kind)):
        return pa.null()
    return _WIDER.get(kind, kind)


def _cast_exactly(leaf: pa.Array, kind: pa.DataType) -> pa.Array:
    return cell_text(leaf) if kind == pa.string() else nested.values_of(leaf).cast(kind)


def _cast_leniently(leaf: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        leaf = nested.values_of(leaf)
        if leaf.type.unit == "ns":
            nanos = leaf.cast(pa.int64())
            micros = pc.divide(nanos, 1000)  # it rounds towards zero, and so up before 1970
            too_late = pc.greater(pc.multiply(micros, 1000), nanos)
            return pc.subtract(micros, too_late.cast(pa.int64())).cast(kind)
        return leaf.cast(kind, safe=False)
    return _cast_exactly(leaf, kind)
