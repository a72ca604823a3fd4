"""Writes CSV and JSON Lines as Spark does with our options, a column at a time."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.io import nested
from cardume.io.cells import cell_text, has_text

_SLICE_BYTES = 4 * 2**20
_SLICE_ROWS = 2**16


def holds(file_format: str, kind: pa.DataType) -> bool:
    """Return whether CSV or JSON Lines stores this type without loss."""
    if has_text(kind):
        return True
    if file_format == "csv":
        return False
    if pa.types.is_map(kind) and not nested.is_text(nested.value_type(kind.key_type)):
        return False  # JSON turns every key into text
    children = nested.child_fields(kind)
    return bool(children) and all(holds(file_format, child.type) for child in children)


def write_csv(stream: pa.NativeFile, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    """Write a header and the batches, and return their number of rows."""
    header = _csv_cells(pa.array(schema.names, pa.string()))
    stream.write((",".join(header.to_pylist()) + "\n").encode())
    return _write_lines(stream, batches, _csv_lines)


def write_json(stream: pa.NativeFile, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> int:
    """Write an object on a line for each row, and return the number of rows."""
    return _write_lines(stream, batches, partial(_json_objects, schema.names, end="}\n"))


def _write_lines(
    stream: pa.NativeFile,
    batches: Iterable[pa.RecordBatch],
    lines_of: Callable[[Sequence[pa.Array]], pa.Array],
) -> int:
    rows = 0
    for batch in batches:
        step = min(_SLICE_ROWS, batch.num_rows * _SLICE_BYTES // (batch.nbytes + 1) + 1)
        for start in range(0, batch.num_rows, step):
            stream.write(_characters(lines_of(batch.slice(start, step).columns)))
        rows += batch.num_rows
    return rows


def _characters(texts: pa.Array) -> pa.Buffer:
    """Return the strings end to end, without copying them."""
    _, offsets, characters = texts.buffers()
    if not len(texts) or characters is None:
        return pa.py_buffer(b"")
    ends = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return characters[ends[0] : ends[-1]]


def _bytes_in(texts: pa.Array) -> np.ndarray:
    """Return how often each byte occurs, which spares most columns every search and replacement."""
    return np.bincount(np.frombuffer(_characters(texts), np.uint8), minlength=256)


def _join(*pieces: pa.Array | str) -> pa.Array:
    """Concatenate row by row. The result is null where any piece is."""
    return pc.binary_join_element_wise(*pieces, "")


def _csv_lines(columns: Sequence[pa.Array]) -> pa.Array:
    cells = [_csv_cells(column).fill_null("") for column in columns]
    return pc.binary_join_element_wise(*cells[:-1], _join(cells[-1], "\n"), ",")


def _csv_cells(column: pa.Array) -> pa.Array:
    texts = cell_text(column)
    if not nested.is_text(nested.value_type(column.type)):
        return texts
    needs_quotes = pc.equal(texts, "")
    if _bytes_in(texts)[list(b'",\r\n')].any():
        needs_quotes = pc.match_substring_regex(texts, '^$|[",\r\n]')
    if not needs_quotes.true_count:
        return texts
    return pc.if_else(needs_quotes, _join('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def _json_objects(names: Sequence[str], columns: Sequence[pa.Array], end: str = "}") -> pa.Array:
    pieces: list[pa.Array | str] = []
    for name, column in zip(names, columns, strict=True):
        opening = "," if pieces else "{"
        pieces += [f"{opening}{json.dumps(name, ensure_ascii=False)}:", _json_values(column)]
    return _join(*pieces, end)


def _json_values(column: pa.Array) -> pa.Array:
    """Return each value as JSON, and a null as `null`."""
    kind = column.type
    if not nested.child_fields(kind):
        return _json_scalars(column).fill_null("null")
    if pa.types.is_struct(kind):
        values = _json_objects([field.name for field in kind], column.flatten())
    else:
        offsets, items = nested.list_items(column)
        if pa.types.is_map(kind):
            opening, closing = "{}"
            items = _join(_json_values(items.field(0)), ":", _json_values(items.field(1)))
        else:
            opening, closing = "[]"
            items = _json_values(items)
        lists = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items)
        values = _join(opening, pc.binary_join(lists, ","), closing)
    return pc.if_else(column.is_valid(), values, "null") if column.null_count else values


def _json_scalars(column: pa.Array) -> pa.Array:
    kind = nested.value_type(column.type)
    texts = cell_text(column)
    if pa.types.is_floating(kind):  # JSON has no NaN or Infinity, so Spark quotes them
        finite = pc.is_finite(nested.values_of(column).cast(pa.float64()))
        return pc.if_else(finite, texts, _join('"', texts, '"')) if finite.false_count else texts
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        return texts
    if nested.is_text(kind):
        present = _bytes_in(texts)
        for code in (*b'\\"', *range(32)):  # the backslash goes first, since the others add one
            if present[code]:
                texts = pc.replace_substring(texts, chr(code), json.dumps(chr(code))[1:-1])
    return _join('"', texts, '"')
