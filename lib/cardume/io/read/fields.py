"""All that an option can name: a table's columns, and the fields of its structs, as `position.lat`.

A column of points has its coordinates as fields too: `x` and `y`, which are also `lon` and `lat`.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.arrow_blocks import by_position
from cardume.data.arrow_types import is_vector, plain, plain_type
from cardume.io.read.points import coordinates, describe_geometries

Path = tuple[int, ...]  # a column's position, and then that of the field within each struct

X, Y = -1, -2  # the last step of a path to a coordinate
COORDINATE = b"coordinate"  # marks a column of points that stands for one coordinate alone: X or Y
_GEOMETRY = b"geometry"  # on a column of points and on its coordinates: its description, as JSON
_COORDINATES = {"x": X, "y": Y, "lon": X, "lat": Y}
_UNLISTED = {b"unlisted": b""}


class Fields(NamedTuple):
    """The columns in their own positions, and after them the fields of structs. All types are plain."""

    schema: pa.Schema
    paths: list[Path]

    @classmethod
    def of(cls, table: pa.Schema, unlisted: frozenset[str] = frozenset()) -> "Fields":
        """Return the fields of a table. A column hides a struct's field of the same name."""
        geometries = describe_geometries(table)
        found: list[tuple[pa.Field, Path]] = []
        nested: list[tuple[pa.Field, Path]] = []
        for at, column in enumerate(table):
            field = pa.field(
                column.name,
                plain_type(column.type),
                True,
                _UNLISTED if column.name in unlisted else None,
            )
            if step := (column.metadata or {}).get(COORDINATE):
                found.append((field.with_type(pa.float64()), (at, int(step))))
            elif at in geometries:
                field = field.with_metadata(
                    (field.metadata or {}) | {_GEOMETRY: json.dumps(geometries[at])}
                )
                found.append((field, (at,)))
                nested += _coordinates_of(field, (at,))
                nested += [
                    each for each in _within(field, (at,)) if each[0].name[-2:] not in (".x", ".y")
                ]
            else:
                found.append((field, (at,)))
                nested += _within(field, (at,))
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
        for name, (first, *inner) in zip(self.schema.names, self.paths, strict=True):
            column = plain(batch.column(first))
            for at in inner:
                if at in (X, Y):
                    column = coordinates(column, int(at == Y), name.rpartition(".")[0])
                else:
                    column = plain(pc.struct_field(column, [at]))
            columns.append(column)
        return by_position(columns) if columns else batch.select([])


def is_unlisted(field: pa.Field) -> bool:
    """Return whether a field of `Fields` lies within a struct, or is otherwise no column to a glob."""
    return _UNLISTED.keys() <= (field.metadata or {}).keys()


def geometry_of(field: pa.Field) -> dict[str, Any] | None:
    """Return the description of the points that a field of `Fields` is, or is a coordinate of."""
    return json.loads((field.metadata or {}).get(_GEOMETRY, "null"))


def _coordinates_of(points: pa.Field, path: Path) -> Iterator[tuple[pa.Field, Path]]:
    for name, step in _COORDINATES.items():
        field = pa.field(f"{points.name}.{name}", pa.float64(), True, points.metadata | _UNLISTED)
        yield field, (*path, step)


def _within(outer: pa.Field, path: Path) -> Iterator[tuple[pa.Field, Path]]:
    if pa.types.is_struct(outer.type) and not is_vector(outer.type):
        for at, inner in enumerate(outer.type):
            field = pa.field(f"{outer.name}.{inner.name}", plain_type(inner.type), True, _UNLISTED)
            yield field, (*path, at)
            yield from _within(field, (*path, at))
