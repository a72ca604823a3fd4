"""Reads JSON Lines and JSON arrays in this process, as the table that Spark's reader would give."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from cardume.errors import InputError
from cardume.io.read.splits import InputFile
from cardume.io.read.text.csv_files import TextTable, read_chunks, with_key_columns, with_keys
from cardume.io.read.text.dialect import HEAD_LINES, ReadOptions, find_number_formats
from cardume.io.read.text.encoding import utf8_blocks
from cardume.numeric.parallel import cores

_BATCH_BYTES = 16 * 2**20
_BATCH_ROWS = 100_000
_ONE_FOR_EACH_ROW = "JSON needs an object for each row, one on each line or all in one array"


def read_json_files(files: Sequence[InputFile], reading: ReadOptions) -> TextTable:
    """Read the files now, because any row may add a column or change a column's type.

    Columns are sorted by name. One whose values are of several kinds becomes text.
    """
    texts = [_read_text(file, reading) for file in files]
    tables = _parse_with_arrow(texts) or _parse_with_python(texts, files)
    if not tables or not tables[0].num_columns:
        raise InputError(f"it has no columns; {_ONE_FOR_EACH_ROW}")
    schema = with_key_columns(tables[0].schema, files)
    batches = [
        with_keys(batch, file, schema)
        for file, table in zip(files, tables, strict=True)
        for batch in table.to_batches(_BATCH_ROWS)
        if len(batch)
    ]
    head = pa.Table.from_batches(batches, schema)[:HEAD_LINES]
    samples = {
        at: (field.name, head.column(at).combine_chunks())
        for at, field in enumerate(tables[0].schema)
        if field.type == pa.string()
    }
    return TextTable(schema, find_number_formats(samples, reading, comma_free=True), batches.copy)


def _read_text(file: InputFile, reading: ReadOptions) -> bytes:
    try:
        blocks = utf8_blocks(read_chunks(file), reading.encoding or "utf-8")
        return b"".join(block for _, block in blocks)
    except InputError as error:
        raise InputError(f"{file.path}: {error}") from None


def _parse_with_arrow(texts: list[bytes]) -> list[pa.Table] | None:
    """Parse JSON Lines whose columns each hold one kind of value, or else return None."""

    def parse(text: bytes, schema: pa.Schema | None = None) -> pa.Table:
        reading = pyarrow.json.ReadOptions(use_threads=cores() > 1, block_size=_BATCH_BYTES)
        parsing = pyarrow.json.ParseOptions(schema, False, "ignore" if schema else "infer")
        return pyarrow.json.read_json(pa.BufferReader(text), reading, parsing)

    if not texts or not all(re.match(rb"\s*\{", text) for text in texts):
        return None
    try:
        tables = [parse(text) for text in texts]
        found = pa.unify_schemas([table.schema for table in tables], promote_options="permissive")
        schema = pa.schema(_as_spark_has_it(pa.struct(found)))
        tables = [
            table.select(schema.names) if set(table.schema) == set(schema) else parse(text, schema)
            for text, table in zip(texts, tables, strict=True)
        ]
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        return None
    return (
        None if any(_may_be_rounded(col) for table in tables for col in table.columns) else tables
    )


def _as_spark_has_it(kind: pa.DataType) -> pa.DataType:
    """Return the type with sorted fields, without empty structs, and with text for dates and nulls."""
    if pa.types.is_struct(kind):
        fields = {field.name: _as_spark_has_it(field.type) for field in kind}
        return pa.struct([(name, fields[name]) for name in sorted(fields) if _holds(fields[name])])
    if pa.types.is_list(kind):
        return pa.list_(_as_spark_has_it(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) or pa.types.is_null(kind) else kind


def _holds(kind: pa.DataType) -> bool:
    """Return whether the type can hold a value, which an empty struct or a list of them cannot."""
    return _holds(kind.value_type) if pa.types.is_list(kind) else kind != pa.struct([])


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Return whether Arrow may have read whole numbers past int64, such as ids, as floats."""
    if pa.types.is_struct(column.type):
        return any(map(_may_be_rounded, column.flatten()))
    if pa.types.is_list(column.type):
        return _may_be_rounded(pc.list_flatten(column))
    return column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**63


def _parse_with_python(texts: list[bytes], files: Sequence[InputFile]) -> list[pa.Table]:
    rows = [_load(text, file.path) for text, file in zip(texts, files, strict=True)]
    kind = _as_spark_has_it(_common_type([row for of_file in rows for row in of_file] or [{}]))
    return [
        pa.Table.from_pylist([_convert(row, kind) for row in of_file], pa.schema(kind))
        for of_file in rows
    ]


def _load(text: bytes, file: str) -> list[dict[str, Any]]:
    """Return the objects in a file. Fractions are Decimals, which remember how they were typed."""
    decode = json.JSONDecoder(parse_float=Decimal).decode
    lines = text.splitlines()
    if re.match(rb"\s*\[", text):
        lines = [text]
    rows = []
    for before, line in enumerate(lines):
        try:
            value = decode(line.decode()) if line.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(
                f"{file}: line {before + error.lineno} is broken ({error.msg}); {_ONE_FOR_EACH_ROW}"
            ) from None
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(row, dict) for row in values):
            raise InputError(f"{file}: line {before + 1} has a bare value; {_ONE_FOR_EACH_ROW}")
        rows += values
    return rows


def _common_type(values: list[Any]) -> pa.DataType:
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if kinds == {dict}:
        names = {name for value in values for name in value}
        return pa.struct({name: _common_type([row.get(name) for row in values]) for name in names})
    if kinds == {list}:
        return pa.list_(_common_type([item for value in values for item in value]))
    if kinds == {int}:
        if min(values) >= -(2**63) and max(values) < 2**63:
            return pa.int64()
        with suppress(ValueError):  # past 38 digits they are floats
            return pa.decimal128(max(20, len(str(max(map(abs, values))))))
    if kinds and kinds <= {int, float, Decimal}:
        return pa.float64()
    return pa.bool_() if kinds == {bool} else pa.string()


def _convert(value: Any, kind: pa.DataType) -> Any:
    """Return the value as Arrow takes it for a column of this type."""
    if value is None or isinstance(value, str):
        return value
    if kind == pa.string():
        if isinstance(value, Decimal):
            return str(value)
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=float)
    if isinstance(value, dict):
        return {field.name: _convert(value.get(field.name), field.type) for field in kind}
    if isinstance(value, list):
        return [_convert(item, kind.value_type) for item in value]
    return float(value) if kind == pa.float64() else value
