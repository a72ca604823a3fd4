"""Brings a data file's columns to a lake table's current schema.

A file keeps the names and types that the table had when it was written. Since then, columns and
the fields within them may have been renamed, added, dropped or widened.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Column:
    """A column of the table, or a field within one."""

    field: pa.Field  # as the table shows it now
    id: int | None  # its Parquet field id, if the table finds columns by id
    stored_names: tuple[str, ...]  # what it may be called in a file that is matched by name
    # A struct's fields, a list's element, or a map's key and value.
    children: tuple["Column", ...] = ()
    default: Any = None  # its value in files that were written before it was added

    @property
    def key(self) -> int | str:
        """Return what identifies the column among a file's partition values."""
        return self.field.name if self.id is None else self.id


def nested_type(kind: str, children: Sequence[Column]) -> pa.DataType:
    """Return the type of a "struct", "list" or "map" with these children."""
    fields = [child.field for child in children]
    if kind == "struct":
        return pa.struct(fields)
    return pa.list_(*fields) if kind == "list" else pa.map_(*fields)


def field_id(stored: pa.Field) -> int | None:
    """Return the id that a Parquet file gives a field, if it gives one."""
    number = int((stored.metadata or {}).get(b"PARQUET:field_id", -1))
    return number if number >= 0 else None


@dataclass(frozen=True)
class Projection:
    """How the columns of one data file become the table's."""

    by_id: bool
    julian: bool  # Spark wrote the file in its legacy calendar
    partition_values: Mapping[int | str, Any] = field(default_factory=dict)  # by `Column.key`

    def find(self, column: Column, stored: Sequence[pa.Field]) -> int | None:
        """Return the position of the stored field that holds a column, or None if none does."""
        if column.key in self.partition_values:
            return None  # as in the connectors, the table's metadata overrules the file
        if self.by_id:
            return next((at for at, one in enumerate(stored) if field_id(one) == column.id), None)
        for spelling in (str, str.lower):  # as in Spark, case matters only if it must
            names = [spelling(one.name) for one in stored]
            for name in map(spelling, column.stored_names):
                if name in names:
                    return names.index(name)
        return None

    def fill(self, column: Column, rows: int) -> pa.Array:
        """Return a column that the file does not hold."""
        value = self.partition_values.get(column.key, column.default)
        if value is None:
            return pa.nulls(rows, column.field.type)
        stored_type = getattr(column.field.type, "storage_type", column.field.type)
        return pa.repeat(pa.scalar(value, stored_type), rows).cast(column.field.type)

    def convert(self, column: Column, stored: pa.Array) -> pa.Array:
        """Return a stored array in the column's current type."""
        wanted = column.field.type
        if pa.types.is_null(stored.type):
            return pa.nulls(len(stored), wanted)
        if pa.types.is_struct(wanted):
            fields = [self._struct_field(child, stored) for child in column.children]
            return pa.StructArray.from_arrays(fields, fields=list(wanted), mask=stored.is_null())
        if pa.types.is_map(wanted):
            keys, items = map(self.convert, column.children, (stored.keys, stored.items))
            return pa.MapArray.from_arrays(
                stored.offsets, keys, items, wanted, mask=stored.is_null()
            )
        if pa.types.is_list(wanted):
            stored = stored.cast(pa.list_(stored.type.value_field))
            values = self.convert(column.children[0], stored.values)
            return pa.ListArray.from_arrays(stored.offsets, values, wanted, mask=stored.is_null())
        if self.julian:
            _refuse_ancient_times(column, stored)
        return pc.cast(stored, options=pc.CastOptions(wanted, allow_time_truncate=True))

    def _struct_field(self, column: Column, struct: pa.StructArray) -> pa.Array:
        # Delta names its partition columns, and a nested field may have the same name.
        nested = self if column.id is not None else Projection(self.by_id, self.julian)
        at = nested.find(column, list(struct.type))
        if at is None:
            return nested.fill(column, len(struct))
        return nested.convert(column, struct.field(at))


def _refuse_ancient_times(column: Column, stored: pa.Array) -> None:
    """Raise if there are times that Spark's legacy calendar counts otherwise than Arrow does."""
    if pa.types.is_date(stored.type):
        limit = date(1582, 10, 15)
    elif pa.types.is_timestamp(stored.type):
        limit = datetime(1900, 1, 1)
    else:
        return
    if pc.any(pc.less(stored, pa.scalar(limit, stored.type))).as_py():
        raise pa.ArrowInvalid(
            f"{column.field.name} has times before {limit.year} in Spark's legacy calendar"
        )
