"""What Arrow's many types are to us: numbers, arrays, keys or times, and how to simplify them."""

import pyarrow as pa
from pyarrow import types

from cardume.numeric.arrays import Ints

_VECTOR_FIELDS = ["type", "size", "indices", "values"]  # of an MLlib vector
_SQL_NAMES = {
    pa.bool_(): "boolean",
    pa.int8(): "tinyint",
    pa.int16(): "smallint",
    pa.int32(): "int",
    pa.int64(): "bigint",
    pa.uint64(): "decimal(20,0)",
    pa.date32(): "date",
}


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the simplest type that holds the same values, which all of Arrow's functions take."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if kind in (pa.large_string(), pa.string_view()):
        return pa.string()
    if kind in (pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return pa.binary()
    if types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    return {pa.float16(): pa.float32(), pa.date64(): pa.date32()}.get(kind, kind)


def plain(column: pa.Array) -> pa.Array:
    """Return the column in its `plain_type`."""
    if isinstance(column, pa.ExtensionArray):
        return plain(column.storage)
    if isinstance(column, pa.DictionaryArray):
        return plain(column.dictionary).take(column.indices)
    kind = plain_type(column.type)
    return column if kind == column.type else column.cast(kind)


def is_number(kind: pa.DataType) -> bool:
    """Return whether the type holds single numbers."""
    return types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)


def is_list(kind: pa.DataType) -> bool:
    """Return whether the type holds lists, of any length or of one."""
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def is_vector(kind: pa.DataType) -> bool:
    """Return whether the type is the struct in which MLlib stores a vector."""
    return types.is_struct(kind) and [field.name for field in kind] == _VECTOR_FIELDS


def is_array(kind: pa.DataType) -> bool:
    """Return whether the type is a list of numbers or an MLlib vector."""
    return is_number(kind.value_type) if is_list(kind) else is_vector(kind)


def is_sortable(kind: pa.DataType) -> bool:
    """Return whether a plain type holds single values that can be compared."""
    return not (types.is_nested(kind) or types.is_null(kind) or types.is_interval(kind))


def sql_name(kind: pa.DataType) -> str:
    """Return a plain type's name as Spark SQL has it. Models store the names of their keys' types."""
    if types.is_timestamp(kind):
        return "timestamp" if kind.tz else "timestamp_ntz"
    if types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if is_list(kind):
        return f"array<{sql_name(kind.value_type)}>"
    return _SQL_NAMES.get(kind, "bigint" if types.is_integer(kind) else str(kind))


def take_any(batch: pa.RecordBatch, rows: Ints) -> pa.RecordBatch:
    """Return these rows, even of the types for which Arrow has no `take`, such as string views."""
    try:
        return batch.take(rows)
    except pa.ArrowNotImplementedError:
        slices = [batch.slice(0, 0), *(batch.slice(row, 1) for row in rows.tolist())]
        return pa.concat_batches(slices)
