"""Walks Arrow's nested types, and converts arrays from one to another leaf by leaf."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

LeafCast = Callable[[pa.Array, pa.DataType], pa.Array]

_LISTS = {
    pa.ListType: pa.list_,
    pa.LargeListType: pa.large_list,
    pa.ListViewType: pa.list_view,
    pa.LargeListViewType: pa.large_list_view,
}


def is_text(kind: pa.DataType) -> bool:
    """Return whether the type is a string in any of Arrow's layouts."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes(kind: pa.DataType) -> bool:
    """Return whether the type is binary in any of Arrow's layouts."""
    variable = kind in (pa.binary(), pa.large_binary(), pa.binary_view())
    return variable or pa.types.is_fixed_size_binary(kind)


def is_list(kind: pa.DataType) -> bool:
    """Return whether the type is a list in any of Arrow's layouts. A map is not a list."""
    return type(kind) in _LISTS or pa.types.is_fixed_size_list(kind)


def extension_name(kind: pa.DataType) -> str | None:
    """Return the name of an extension type, and None for any other type."""
    return kind.extension_name if isinstance(kind, pa.BaseExtensionType) else None


def value_type(kind: pa.DataType) -> pa.DataType:
    """Return the type that holds the values of a dictionary or an extension, or else the type."""
    if extension_name(kind):
        return value_type(kind.storage_type)
    return value_type(kind.value_type) if pa.types.is_dictionary(kind) else kind


def values_of(array: pa.Array) -> pa.Array:
    """Return the array in its `value_type`."""
    if extension_name(array.type):
        return values_of(array.storage)
    return values_of(array.dictionary_decode()) if pa.types.is_dictionary(array.type) else array


def child_fields(kind: pa.DataType) -> list[pa.Field]:
    """Return the fields of a struct, a list's item, or a map's key and item. A leaf has none."""
    if pa.types.is_map(kind):
        return [kind.key_field, kind.item_field]
    return [kind.value_field] if is_list(kind) else list(kind) if pa.types.is_struct(kind) else []


def with_child_fields(kind: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    """Return the nested type with these in place of its `child_fields`."""
    if pa.types.is_struct(kind):
        return pa.struct(fields)
    if pa.types.is_map(kind):
        return pa.map_(*fields, keys_sorted=kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(fields[0], kind.list_size)
    return _LISTS[type(kind)](fields[0])


def leaf_types(kind: pa.DataType) -> Iterator[pa.DataType]:
    """Yield the type's leaves, in the order of Parquet's columns."""
    children = child_fields(value_type(kind))
    if not children:
        yield kind
    for child in children:
        yield from leaf_types(child.type)


def map_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Return the type with each leaf changed. A nested extension stays only if its leaves do."""
    stored = value_type(kind)
    if not (children := child_fields(stored)):
        return change(kind)
    changed = [child.with_type(map_leaves(child.type, change)) for child in children]
    return kind if changed == children else with_child_fields(stored, changed)


def without_views(kind: pa.DataType) -> pa.DataType:
    """Return the type with large strings for its views, which Arrow cannot always slice or reorder."""
    large = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return map_leaves(kind, lambda leaf: large.get(value_type(leaf), leaf))


def list_items(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Return the offsets of a list or map array, from 0, and the items that they point into."""
    if pa.types.is_fixed_size_list(array.type):
        size = array.type.list_size
        items = array.values.slice(array.offset * size, len(array) * size)
        return np.arange(len(array) + 1) * size, items
    if len(array) and isinstance(array, pa.ListArray | pa.LargeListArray):
        offsets = array.offsets.to_numpy()
        return offsets - offsets[0], array.values[offsets[0] : offsets[-1]]
    if not len(array):
        return np.zeros(1, np.int64), array.values[:0]
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    return np.concatenate([[0], np.cumsum(lengths)]), array.flatten()


def convert(array: pa.Array, kind: pa.DataType, cast_leaf: LeafCast | None = None) -> pa.Array:
    """Return the array in another type of the same shape. A struct's missing fields are null.

    Leaves are cast safely, or by `cast_leaf`, which then sees even those that keep their type.
    Arrow's own cast lacks many pairs of nested types, and differs between releases.
    """
    if cast_leaf is None and array.type == kind:
        return array
    if pa.types.is_null(array.type) or pa.types.is_null(kind):
        return pa.nulls(len(array), kind)
    if extension_name(kind):
        return pa.ExtensionArray.from_storage(kind, convert(array, kind.storage_type, cast_leaf))
    if pa.types.is_dictionary(kind):
        return pc.dictionary_encode(array).cast(kind)
    if not child_fields(kind):
        return cast_leaf(array, kind) if cast_leaf else values_of(array).cast(kind)
    array = values_of(array)
    buffers = [array.is_valid().buffers()[1] if array.null_count else None]
    if pa.types.is_struct(kind):
        masked = array.flatten()  # what lies under a null struct may be anything
        present = {
            field.name: masked[at] if field.nullable else array.field(at)
            for at, field in enumerate(array.type)
        }
        absent = pa.nulls(len(array))
        children = [convert(present.get(f.name, absent), f.type, cast_leaf) for f in kind]
    else:
        offsets, items = list_items(array)
        if pa.types.is_map(kind):  # its entries go by position, whatever they are called
            pair = [
                convert(items.field(at), f.type, cast_leaf)
                for at, f in enumerate(child_fields(kind))
            ]
            children = [pa.StructArray.from_arrays(pair, fields=child_fields(kind))]
        else:
            children = [convert(items, kind.value_type, cast_leaf)]
        buffers += _offset_buffers(offsets, kind)
    return pa.Array.from_buffers(kind, len(array), buffers, children=children)


def _offset_buffers(offsets: np.ndarray, kind: pa.DataType) -> list[pa.Buffer]:
    """Return the buffers that say where each list of this type starts and ends."""
    if pa.types.is_fixed_size_list(kind):
        return []
    large = isinstance(kind, pa.LargeListType | pa.LargeListViewType)
    offsets = offsets.astype(np.int64 if large else np.int32)
    if isinstance(kind, pa.ListViewType | pa.LargeListViewType):
        return [pa.py_buffer(offsets[:-1]), pa.py_buffer(np.diff(offsets))]
    return [pa.py_buffer(offsets)]
