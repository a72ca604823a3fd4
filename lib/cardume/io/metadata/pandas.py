"""The metadata from which pandas restores a table's index, and types such as nullable integers."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

KEY = b"pandas"
_TEXT = {"pandas_type": "unicode", "numpy_type": "object", "metadata": None}


def updated(schema: pa.Schema, sources: Sequence[pa.Schema]) -> bytes | None:
    """Return the metadata for a schema whose columns come from `sources`, or are new.

    Return None if no source has any.
    """
    described = [(source, found) for source in sources if (found := _parse(source))]
    if not described:
        return None
    first = described[0][1]
    types = dict(zip(schema.names, schema.types, strict=True))
    entries: dict[str, Any] = {}
    for source, found in described:
        # An entry for another type would have pandas convert the column back to that type.
        unchanged = {field.name for field in source if types.get(field.name) == field.type}
        for entry in found["columns"]:
            name = entry.get("field_name", entry["name"])
            if name in unchanged and (name not in entries or _is_nullable(entry)):
                entries[name] = entry
    index = [
        level
        for level in first["index_columns"]
        if (isinstance(level, dict) or level in types)
        and all(level in found["index_columns"] for _, found in described)
    ]
    levels = first.get("column_indexes", [])
    if len(entries) < len(schema):  # pandas would parse the new names as it does the others
        levels = [level if level["pandas_type"] == "unicode" else level | _TEXT for level in levels]
    columns = [entries.get(field.name) or _entry(field, len(levels)) for field in schema]
    changes = {"index_columns": index, "column_indexes": levels, "columns": columns}
    return json.dumps(first | changes).encode()


class NamedRange(NamedTuple):
    """A RangeIndex that has a name, and so identifies the rows. It is stored only as metadata."""

    name: str
    start: int
    step: int

    def values(self, first: int, count: int) -> pa.Array:
        """Return the index of `count` rows of the file, from the row `first` on."""
        return pa.array(self.start + self.step * np.arange(first, first + count))


def with_index_column(schema: pa.Schema, rows: int) -> tuple[pa.Schema, NamedRange | None]:
    """Return a file's schema with a named RangeIndex as a column, which then stays with its rows."""
    found = _parse(schema) or {"index_columns": []}
    level = found["index_columns"][0] if len(found["index_columns"]) == 1 else None
    if not (isinstance(level, dict) and isinstance(level["name"], str)):
        return schema, None
    if (
        level["name"] in schema.names
        or len(range(level["start"], level["stop"], level["step"])) != rows
    ):
        return schema, None
    field = pa.field(level["name"], pa.int64())
    changes = {"index_columns": [field.name], "columns": [*found["columns"], _entry(field, 1)]}
    metadata = schema.metadata | {KEY: json.dumps(found | changes)}
    return schema.append(field).with_metadata(metadata), NamedRange(
        field.name, level["start"], level["step"]
    )


def without_range_index(schema: pa.Schema) -> pa.Schema:
    """Return the schema without a RangeIndex, which is right only for one file's rows in order.

    A subset of those rows needs no such care: pandas ignores a range of the wrong length.
    """
    if not (found := _parse(schema)):
        return schema
    index = [level for level in found["index_columns"] if not isinstance(level, dict)]
    return schema.with_metadata(
        schema.metadata | {KEY: json.dumps(found | {"index_columns": index})}
    )


def _parse(schema: pa.Schema) -> dict[str, Any] | None:
    try:
        found = json.loads((schema.metadata or {})[KEY])
    except (KeyError, ValueError):
        return None
    return found if isinstance(found, dict) and {"columns", "index_columns"} <= set(found) else None


def _is_nullable(entry: dict[str, Any]) -> bool:
    """Return whether the entry is of a type such as Int64, which holds nulls without rounding."""
    return str(entry.get("numpy_type")).startswith(("Int", "UInt", "boolean"))


def _entry(field: pa.Field, levels: int) -> dict[str, Any]:
    """Return an entry that leaves the column to Arrow's default conversion."""
    name = str((field.name, *[""] * (levels - 1))) if levels > 1 else field.name
    entry = {"name": name, "field_name": field.name, **_TEXT}
    if pa.types.is_integer(field.type) or pa.types.is_floating(field.type):
        number = np.dtype(field.type.to_pandas_dtype()).name
        return entry | {"pandas_type": number, "numpy_type": number}
    return entry if field.type == pa.string() else entry | {"pandas_type": "object"}
