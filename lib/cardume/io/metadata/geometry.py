"""Keeps Parquet's GEOMETRY and GEOGRAPHY types, which GeoParquet 2 requires.

Arrow reads them as plain binary unless the process has registered GeoArrow's extension type, and
registering it would change what the user's own code reads. So the field remembers its type instead.
"""

import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

KEY = b"parquet.geometry"


class _Wkb(pa.ExtensionType):
    """GeoArrow's well-known binary, which Arrow's writer stores as GEOMETRY or GEOGRAPHY."""

    def __init__(self, storage: pa.DataType, description: bytes) -> None:
        self._description = description
        super().__init__(storage, "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return self._description

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, description: bytes) -> "_Wkb":
        return cls(storage, description)


def remember(field: pa.Field, column: pq.ColumnSchema) -> pa.Field:
    """Return the field with a note of its Parquet column's type, if that is a spatial one."""
    if field.type not in (pa.binary(), pa.large_binary()):
        return field
    logical = json.loads(column.logical_type.to_json())
    if logical["Type"] not in ("Geometry", "Geography"):
        return field
    description = {"crs": logical.get("crs") or "OGC:CRS84"}
    with suppress(ValueError):
        if isinstance(projjson := json.loads(description["crs"]), dict):
            description["crs"] = projjson
    if logical["Type"] == "Geography":
        description["edges"] = logical.get("algorithm", "spherical")
    return field.with_metadata((field.metadata or {}) | {KEY: json.dumps(description)})


def written_type(field: pa.Field) -> pa.DataType:
    """Return the type in which Arrow's writer must get the field to restore its Parquet type."""
    description = (field.metadata or {}).get(KEY)
    return _Wkb(field.type, description) if description else field.type


def forget(field: pa.Field) -> pa.Field:
    """Return the field without the note, which a written file does not need."""
    metadata = field.metadata or {}
    return (
        field.with_metadata({k: v for k, v in metadata.items() if k != KEY}) if metadata else field
    )
