"""All that an option can name: a table's columns, and the fields of its structs, as `position.lat`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.arrow_blocks import by_position
from cardume.data.arrow_types import is_vector, plain, plain_type

Path = tuple[int, ...]  # a column's position, and then that of the field within each struct

_UNLISTED = {b"unlisted": b""}


class Fields(NamedTuple):
    """The columns in their own positions, and after them the fields of structs. All types are plain."""

    schema: pa.Schema
    paths: list[Path]

    @classmethod
    def of(cls, table: pa.Schema, unlisted: frozenset[str] = frozenset()) -> "Fields":
        """Return the fields of a table. A column hides a struct's field of the same name."""
        found = [
            (
                pa.field(
                    f.name, plain_type(f.type), True, _UNLISTED if f.name in unlisted else None
                ),
                (at,),
            )
            for at, f in enumerate(table)
        ]
        nested = [inner for field, path in found for inner in _within(field, path)]
        names = set(table.names)
        listed = [*found, *((field, path) for field, path in nested if field.name not in names)]
        return cls(pa.schema(field for field, _ in listed), [path for _, path in listed])

    def select(self, positions: Sequence[int]) -> "Fields":
        """Return only these fields."""
        schema = pa.schema(self.schema.field(at) for at in positions)
        return Fields(schema, [self.paths[at] for at in positions])

    @property
    def columns(self) -> list[int]:
        """Return the positions of the table's columns that hold the fields, rising."""
        return sorted({path[0] for path in self.paths})

    def within(self, columns: Sequence[int]) -> "Fields":
        """Return the same fields, as they lie in a table that is cut down to these columns."""
        return self._replace(paths=[(columns.index(first), *rest) for first, *rest in self.paths])

    def extract(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the fields from some of the table's rows."""
        columns = []
        for first, *inner in self.paths:
            column = plain(batch.column(first))
            for at in inner:
                column = plain(pc.struct_field(column, [at]))
            columns.append(column)
        return by_position(columns) if columns else batch.select([])


def is_unlisted(field: pa.Field) -> bool:
    """Return whether a field of `Fields` lies within a struct, or is otherwise no column to a glob."""
    return field.metadata == _UNLISTED


def _within(outer: pa.Field, path: Path) -> Iterator[tuple[pa.Field, Path]]:
    if pa.types.is_struct(outer.type) and not is_vector(outer.type):
        for at, inner in enumerate(outer.type):
            field = pa.field(f"{outer.name}.{inner.name}", plain_type(inner.type), True, _UNLISTED)
            yield field, (*path, at)
            yield from _within(field, (*path, at))
