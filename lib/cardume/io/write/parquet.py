"""Writes one Parquet file, with an encoding chosen for each column."""

import base64
from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cardume.io import nested
from cardume.io.metadata import geometry

_GROUP_ROWS = 900_000  # a row group ends with the batch that passes either limit
_GROUP_BYTES = 64 * 2**20
_SAMPLE_VALUES = 2**15
# The share of a sample's values that may differ, for a dictionary to repay its cost. Snappy alone packs
# whole numbers well.
_DISTINCT_INTEGERS, _DISTINCT_FLOATS, _DISTINCT_OTHERS = 0.05, 0.3, 0.7
_WORDS = pa.dictionary(pa.int32(), pa.string())


def write_parquet(
    stream: pa.NativeFile, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> int:
    """Write the batches, which match the schema by position, and return their number of rows."""
    batches = iter(batches)
    first = next(batches, None)
    written = _written_schema(schema, first)
    groups = _row_groups(chain([first], batches) if first else [], written)
    group = next(groups, None)
    rows = 0
    with pq.ParquetWriter(
        stream,
        written,
        compression="snappy",
        use_dictionary=_repetitive_leaves(group) if group else False,
        data_page_version="1.0",  # as Spark writes; Arrow's default depends on its release
        write_batch_size=8192,
        store_schema=False,
    ) as writer:
        # Readers get the declared schema, in which text that came as a dictionary is plain.
        declared = pa.schema(map(geometry.forget, schema), schema.metadata)
        stored = {b"ARROW:schema": base64.b64encode(declared.serialize())}
        writer.add_key_value_metadata((schema.metadata or {}) | stored)
        while group is not None:
            writer.write_table(group, row_group_size=len(group))
            rows += len(group)
            group = next(groups, None)
    return rows


def _written_schema(schema: pa.Schema, first: pa.RecordBatch | None) -> pa.Schema:
    """Return the types that Arrow's writer is given: text that comes as a dictionary stays one."""
    fields = []
    for field, given in zip(schema, (first.schema if first else schema).types, strict=True):
        if nested.is_text(field.type) and pa.types.is_dictionary(given):
            fields.append(field.with_type(_WORDS))
        else:
            fields.append(field.with_type(nested.without_views(geometry.written_type(field))))
    return pa.schema(fields)


def _row_groups(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.Table]:
    """Gather the batches into tables of a row group each."""
    held: list[pa.RecordBatch] = []
    rows = 0
    size = 0
    for batch in batches:
        columns = list(map(nested.convert, batch.columns, schema.types))
        held.append(pa.RecordBatch.from_arrays(columns, schema=schema))
        rows += batch.num_rows
        size += held[-1].nbytes  # an older Arrow cannot measure views, and these have none
        if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held = []
            rows = 0
            size = 0
    if held:
        yield pa.Table.from_batches(held)


def _repetitive_leaves(table: pa.Table) -> list[str]:
    """Return the paths of the Parquet columns whose values repeat enough for a dictionary."""
    return [
        path
        for name, column in zip(table.schema.names, table.columns, strict=True)
        for path, values in _leaves(name, max(column.chunks, key=len))
        if _repeats(values)
    ]


def _leaves(path: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Yield the path and the first values of each Parquet column that stores the array."""
    array = array[:_SAMPLE_VALUES]
    if nested.extension_name(array.type):
        yield from _leaves(path, array.storage)
    elif pa.types.is_struct(array.type):
        for at, field in enumerate(array.type):
            yield from _leaves(f"{path}.{field.name}", array.field(at))
    elif pa.types.is_map(array.type):
        entries = nested.list_items(array)[1]
        yield from _leaves(f"{path}.key_value.key", entries.field(0))
        yield from _leaves(f"{path}.key_value.value", entries.field(1))
    elif nested.is_list(array.type):
        yield from _leaves(f"{path}.list.element", nested.list_items(array)[1])
    else:
        yield path, array


def _repeats(values: pa.Array) -> bool:
    if pa.types.is_dictionary(values.type):  # Parquet's dictionary keeps the categories' order
        return True
    share = _DISTINCT_FLOATS if pa.types.is_floating(values.type) else _DISTINCT_OTHERS
    share = _DISTINCT_INTEGERS if pa.types.is_integer(values.type) else share
    try:
        return len(pc.unique(values)) <= share * (len(values) - values.null_count) + 1
    except pa.ArrowNotImplementedError:
        return False
