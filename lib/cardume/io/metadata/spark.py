"""Spark's row metadata: a file's schema as JSON, which Spark trusts over Parquet's own.

It is the only record of the types that Parquet lacks, such as MLlib's vectors and intervals.
"""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from cardume.io.nested import child_fields, is_bytes, is_list, is_text, value_type

ROW_METADATA = b"org.apache.spark.sql.parquet.row.metadata"
VERSION = b"org.apache.spark.version"
SPARK_FIELD = b"spark.field"
MAX_PRECISION = 38

_NAMES = {
    pa.null(): "void",
    pa.bool_(): "boolean",
    pa.int8(): "byte",
    pa.int16(): "short",
    pa.int32(): "integer",
    pa.int64(): "long",
    pa.uint8(): "short",
    pa.uint16(): "integer",
    pa.uint32(): "long",
    pa.uint64(): "decimal(20,0)",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.date32(): "date",
    pa.date64(): "date",
}
_STRUCTS = ("variant", "geometry", "geography")


class NoSparkType(Exception):
    """Spark has no type for an Arrow type."""


def recorded_fields(schema: pa.Schema) -> dict[str, Any]:
    """Return the fields of the schema's row metadata by name, or none if it has none."""
    try:
        return {f["name"]: f for f in json.loads((schema.metadata or {})[ROW_METADATA])["fields"]}
    except (KeyError, TypeError, ValueError):  # Spark, too, ignores what it cannot parse
        return {}


def updated(schema: pa.Schema, sources: Sequence[pa.Schema]) -> bytes | None:
    """Return row metadata for a schema whose columns come from `sources`, or are new.

    Return None if no source has any, or if Spark has no type for one of the columns.
    """
    recorded = {name: f for source in sources for name, f in recorded_fields(source).items()}
    if not any(ROW_METADATA in (source.metadata or {}) for source in sources):
        return None
    try:
        fields = [describe(field, recorded.get(field.name)) for field in schema]
    except NoSparkType:
        return None
    return json.dumps({"type": "struct", "fields": fields}, separators=(",", ":")).encode()


def describe(field: pa.Field, recorded: dict[str, Any] | None) -> dict[str, Any]:
    """Return a field as Spark's JSON, with as much of its recorded form as still fits its type."""
    if exact := (field.metadata or {}).get(SPARK_FIELD):
        return {**json.loads(exact), "name": field.name}
    recorded = recorded or {}
    return {
        "name": field.name,
        "type": _describe_type(value_type(field.type), recorded.get("type")),
        "nullable": field.nullable,
        "metadata": recorded.get("metadata", {}),
    }


def has_own_type(described: Any) -> bool:
    """Return whether a field or type in Spark's JSON holds a vector, an interval or the like."""
    if isinstance(described, str):
        return described.startswith(("interval", "udt", *_STRUCTS))
    inner = [described.get(key, "") for key in ("type", "elementType", "keyType", "valueType")]
    return any(map(has_own_type, [*inner, *described.get("fields", [])]))


def _describe_type(kind: pa.DataType, recorded: Any) -> Any:
    if _stores(kind, recorded):
        return recorded
    inner = recorded if isinstance(recorded, dict) else {}
    if pa.types.is_struct(kind):
        fields = {field["name"]: field for field in inner.get("fields", [])}
        return {"type": "struct", "fields": [describe(f, fields.get(f.name)) for f in kind]}
    if is_list(kind):
        element = _describe_type(value_type(kind.value_type), inner.get("elementType"))
        return {"type": "array", "elementType": element, "containsNull": kind.value_field.nullable}
    if pa.types.is_map(kind):
        key, item = child_fields(kind)
        return {
            "type": "map",
            "keyType": _describe_type(value_type(key.type), inner.get("keyType")),
            "valueType": _describe_type(value_type(item.type), inner.get("valueType")),
            "valueContainsNull": item.nullable,
        }
    return _leaf_name(kind)


def _stores(kind: pa.DataType, recorded: Any) -> bool:
    """Return whether `recorded` is a type that only Spark has, and `kind` is how it is stored.

    Other tools carry the row metadata along while they change the columns, so it may be stale.
    """
    if isinstance(recorded, dict):
        return recorded.get("type") == "udt" and _same_shape(kind, recorded.get("sqlType"))
    name = recorded or ""
    if name.startswith("interval"):
        return kind in (pa.int32(), pa.int64(), pa.duration("us"))
    if name.startswith(_STRUCTS):
        return pa.types.is_struct(kind) or is_bytes(kind)
    if name.startswith("time("):
        return pa.types.is_time(kind)
    if name.startswith(("timestamp_ntz(", "timestamp_ltz(")):
        return pa.types.is_timestamp(kind)
    return name == "void" and kind in (pa.bool_(), pa.int32())


def _same_shape(kind: pa.DataType, stored: Any) -> bool:
    """Return whether the Arrow type is of the same sort as the type that stores a user's type."""
    described = _describe_type(kind, stored)
    if isinstance(described, dict) and isinstance(stored, dict):
        return described["type"] == stored["type"]
    return bool(described == stored)


def _leaf_name(kind: pa.DataType) -> str:
    if kind in _NAMES:
        return _NAMES[kind]
    if is_text(kind):
        return "string"
    if is_bytes(kind):
        return "binary"
    if pa.types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= MAX_PRECISION:
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return "timestamp" if kind.tz else "timestamp_ntz"
    if pa.types.is_duration(kind):  # Parquet stores its bare count
        return "interval day to second" if kind.unit == "us" else "long"
    raise NoSparkType(str(kind))
