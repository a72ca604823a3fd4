"""Merges the schemas of a table's files, and gives each file's rows the merged columns."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pyarrow as pa

from cardume.errors import InputError
from cardume.io import nested
from cardume.io.metadata import geo, pandas
from cardume.io.metadata.carry import schema_from
from cardume.io.read.folder_keys import key_scalar
from cardume.io.read.splits import InputFile

_EXACT_BITS = {pa.float16(): 11, pa.float32(): 24, pa.float64(): 53}
_INTEGERS = (pa.int16(), pa.int32(), pa.int64())
_UNITS = ("s", "ms", "us", "ns")


class _Lossy(Exception):
    """No type holds the values of both types."""


def merge_schemas(schemas: Mapping[str, pa.Schema], keys: pa.Schema) -> pa.Schema:
    """Return the columns of all the files, given by URI, and then the keys of their folders."""
    distinct: dict[bytes, tuple[str, pa.Schema]] = {}
    for uri, schema in schemas.items():
        distinct.setdefault(schema.serialize().to_pybytes(), (uri, schema))
    sources = dict(distinct.values())
    geo.refuse_mixed_crs(sources)
    columns: dict[str, dict[str, pa.Field]] = {}
    for uri, schema in sources.items():
        for name, count in Counter(schema.names).items():
            if count > 1:
                raise InputError(f"{count} columns of {uri} are named {name!r}; rename all but one")
        for field in schema:
            columns.setdefault(field.name, {})[uri] = field
    for uri, schema in sources.items():
        stored = {name.casefold() for name in schema.names}
        for key in keys:
            if key.name.casefold() not in stored:
                columns.setdefault(key.name, {})[uri] = key
    fields = [_merge_column(versions, len(sources)) for versions in columns.values()]
    merged = schema_from(fields, list(sources.values()))
    return pandas.without_range_index(merged) if len(schemas) > 1 else merged


def conform(
    columns: Mapping[str, pa.Array], rows: int, schema: pa.Schema, file: InputFile, keys: pa.Schema
) -> pa.RecordBatch:
    """Return some rows of a file in `schema`. A column that it lacks is a folder's key, or null."""
    arrays = []
    for field in schema:
        if field.name in columns:
            array = columns[field.name]
        elif field.name in keys.names:
            array = pa.repeat(key_scalar(file.keys[field.name], keys.field(field.name).type), rows)
        else:
            array = pa.nulls(rows)
        try:
            arrays.append(nested.convert(array, field.type))
        except pa.ArrowInvalid as error:
            raise InputError(
                f"column {field.name!r} of {file.uri} does not fit {field.type}, "
                f"which other files give it: {error}"
            ) from error
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _merge_column(versions: Mapping[str, pa.Field], files: int) -> pa.Field:
    """Return a field that holds the column of each file that has it."""
    merged = next(iter(versions.values()))
    for uri, field in versions.items():
        try:
            merged = _merge_fields(merged, field)
        except _Lossy:
            others = [other for other in versions if versions[other].type != field.type]
            other = min(others, key=lambda other: _can_merge(versions[other], field))
            raise InputError(
                f"column {field.name!r} is {versions[other].type} in {other} but {field.type} "
                f"in {uri}, and no type holds both without loss; convert the files to one type"
            ) from None
    return merged if len(versions) == files else _optional(merged)


def _optional(field: pa.Field) -> pa.Field:
    """Return the field for a column that some files lack."""
    return field.with_type(_without_fixed_lists(field.type)).with_nullable(True)


def _without_fixed_lists(kind: pa.DataType) -> pa.DataType:
    """Return the type with plain lists, since Arrow cannot always read back a null fixed-size one."""
    stored = kind.storage_type if nested.extension_name(kind) else kind
    if pa.types.is_fixed_size_list(stored):
        return pa.list_(stored.value_field)
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_without_fixed_lists(field.type)) for field in kind)
    return kind


def _can_merge(one: pa.Field, other: pa.Field) -> bool:
    try:
        _merge_fields(one, other)
    except _Lossy:
        return False
    return True


def _merge_fields(one: pa.Field, other: pa.Field) -> pa.Field:
    kind = _merge_types(one.type, other.type)
    return one.with_type(kind).with_nullable(one.nullable or other.nullable)


def _merge_types(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    if pa.types.is_dictionary(one) and pa.types.is_dictionary(other):
        values = _merge_types(one.value_type, other.value_type)
        indices = _merge_types(one.index_type, other.index_type)
        return pa.dictionary(indices, values, one.ordered and other.ordered)
    if pa.types.is_dictionary(one) or pa.types.is_dictionary(other):
        return _merge_types(nested.value_type(one), nested.value_type(other))
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        return _merge_structs(one, other)
    if nested.is_list(one) and nested.is_list(other):
        item = _merge_fields(one.value_field, other.value_field)
        if nested.with_child_fields(one, [item]) == nested.with_child_fields(other, [item]):
            return nested.with_child_fields(one, [item])
        return pa.list_(item)
    if pa.types.is_map(one) and pa.types.is_map(other):
        return pa.map_(*map(_merge_fields, nested.child_fields(one), nested.child_fields(other)))
    return _merge_leaves(one, other)


def _merge_structs(one: pa.StructType, other: pa.StructType) -> pa.StructType:
    ours = {field.name: field for field in one}
    theirs = {field.name: field for field in other}
    return pa.struct(
        _merge_fields(ours[name], theirs[name])
        if name in ours and name in theirs
        else _optional(field)
        for name, field in (ours | theirs).items()
    )


def _merge_leaves(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if nested.extension_name(one) or nested.extension_name(other):
        raise _Lossy
    candidates: Sequence[pa.DataType] = [one, other, *_INTEGERS, *_EXACT_BITS]
    if nested.is_text(one):
        candidates = [pa.large_string()]
    elif nested.is_bytes(one):
        candidates = [pa.large_binary()]
    elif pa.types.is_decimal(one) and pa.types.is_decimal(other):
        scale = max(one.scale, other.scale)
        precision = scale + max(one.precision - one.scale, other.precision - other.scale)
        if precision <= 76:
            return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
    for kind in candidates:
        if _holds(kind, one) and _holds(kind, other):
            return kind
    raise _Lossy


def _holds(wide: pa.DataType, narrow: pa.DataType) -> bool:
    """Return whether `wide` has every digit of `narrow`. A time's range is checked as it is read."""
    types = pa.types
    if wide == narrow:
        return True
    if types.is_integer(narrow):
        if types.is_integer(wide):
            keeps_sign = types.is_signed_integer(wide) or types.is_unsigned_integer(narrow)
            return keeps_sign and wide.bit_width > narrow.bit_width
        if types.is_decimal(wide):
            return wide.precision - wide.scale >= len(str(2**narrow.bit_width))
        return wide != pa.float16() and _EXACT_BITS.get(wide, 0) >= narrow.bit_width
    if types.is_floating(narrow):
        return _EXACT_BITS.get(wide, 0) > _EXACT_BITS[narrow]
    for is_sort in (types.is_timestamp, types.is_time, types.is_duration):
        if is_sort(wide) and is_sort(narrow):
            same_zone = getattr(wide, "tz", None) == getattr(narrow, "tz", None)
            return same_zone and _UNITS.index(wide.unit) > _UNITS.index(narrow.unit)
    return any(is_sort(wide) and is_sort(narrow) for is_sort in (nested.is_text, nested.is_bytes))
