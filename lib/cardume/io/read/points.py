"""Columns of points: how to know one, and how to read its coordinates.

They are well-known binary (WKB), GeoArrow's structs or arrays, or Spark's struct around WKB. All have
x first, which on the globe is the longitude.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data.arrow_types import is_list, is_number, plain_type
from cardume.errors import InputError
from cardume.io.metadata import geo
from cardume.io.metadata.spark import SPARK_FIELD
from cardume.numeric.arrays import Flags, Floats, Ints
from cardume.numeric.jit import helper, lean_kernel
from cardume.numeric.parallel import over_ranges

_SHAPES = (
    "",
    "Point",
    "LineString",
    "Polygon",
    "MultiPoint",
    "MultiLineString",
    "MultiPolygon",
    "GeometryCollection",
)
_POINT, _NOT_WKB = 1, 0
_HAS_SRID = 0x2000_0000  # PostGIS's flags are in the top bits of the type
_USUAL_POINT = np.dtype([("order", "u1"), ("shape", "<u4"), ("x", "<f8"), ("y", "<f8")])
_POINT_BYTES = _USUAL_POINT.itemsize


def describe_geometries(schema: pa.Schema) -> dict[int, Mapping[str, Any]]:
    """Return, by position, the `crs` and `encoding` of each column that may hold geometries."""
    declared = geo.geometry_columns(schema)
    found: dict[int, Mapping[str, Any]] = {}
    for at, field in enumerate(schema):
        described = declared.get(field.name) or _by_type(field)
        if described or plain_type(field.type) == pa.binary():
            found[at] = {"crs": geo.DEFAULT_CRS} | described if described else {"crs": None}
    return found


def _by_type(field: pa.Field) -> dict[str, Any] | None:
    """Return what GeoArrow's or Spark's type says of a column, if it has one of those."""
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    details = metadata.get(b"ARROW:extension:metadata")
    if isinstance(field.type, pa.ExtensionType):
        name, details = field.type.extension_name, field.type.__arrow_ext_serialize__()
    if name.startswith("geoarrow."):
        return {"encoding": name.partition(".")[2], "crs": json.loads(details or "{}").get("crs")}
    in_spark = str(json.loads(metadata.get(SPARK_FIELD, "{}")).get("type"))
    if found := re.match(r"geo(?:metry|graphy)\(([^,)]+)", in_spark):
        return {"crs": found[1]}
    return None


def refuse_other_shapes(name: str, described: Mapping[str, Any], kind: pa.DataType) -> None:
    """Raise if a column's metadata shows that it does not hold points."""
    encoding = described.get("encoding", "WKB").lower()
    shapes = described.get("geometry_types", []) if encoding == "wkb" else [encoding]
    if others := [shape for shape in shapes if not shape.lower().startswith("point")]:
        raise _not_points(name, f"the shape {others[0]}")
    if is_list(kind) and not is_number(kind.value_type):
        raise _not_points(name, str(kind))


def _not_points(name: str, what: str) -> InputError:
    return InputError(f"column {name!r} holds {what}, not points; take their centroids first")


def coordinates(column: pa.Array, axis: int, name: str) -> pa.Array:
    """Return x or y of each point. It is null for a null, and NaN for an empty point."""
    if pa.types.is_struct(column.type):
        if column.type.get_field_index("wkb") < 0:
            return pc.struct_field(column, "xy"[axis]).cast(pa.float64())
        column = pc.struct_field(column, "wkb")
    if is_list(column.type):
        return pc.list_element(column, axis).cast(pa.float64())

    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets or bytes(4), np.int32)[column.offset :][: len(column) + 1]
    blob = np.frombuffer(data or b"", np.uint8)
    if not column.null_count and (np.diff(ends) == _POINT_BYTES).all():
        records = blob[ends[0] : ends[-1]].view(_USUAL_POINT)
        if (records["order"] == 1).all() and (records["shape"] == _POINT).all():
            return pa.array(records["xy"[axis]].copy())
    ends.flags.writeable = blob.flags.writeable = False  # so that Numba compiles one variant
    nulls = column.is_null().to_numpy(zero_copy_only=False)
    values = np.empty(len(column))
    shapes = over_ranges(
        len(column),
        lambda a, b: _decode(blob, ends[a : b + 1], nulls[a:b], axis, values[a:b]),
        2**17,
    )
    for shape in set(shapes) - {_POINT}:
        if not _NOT_WKB < shape < len(_SHAPES):
            raise InputError(f"column {name!r} holds bytes that are no point in well-known binary")
        raise _not_points(name, f"the shape {_SHAPES[shape]}")
    return pa.array(values, mask=nulls if column.null_count else None)


@lean_kernel
def _decode(blob: np.ndarray, ends: Ints, nulls: Flags, axis: int, values: Floats) -> int:
    """Fill the (n,) `values` from the WKB in `blob[ends[row]:ends[row + 1]]`.

    Stop at the first shape that is no point, and return its code.
    """
    for row in range(len(values)):
        values[row] = 0
        if nulls[row]:
            continue
        start, size = ends[row], ends[row + 1] - ends[row]
        if size < 5 or blob[start] > 1:
            return _NOT_WKB
        is_little = blob[start] == 1
        kind = np.int64(_word(blob, start + 1, 4, is_little))
        header = 4 if kind & _HAS_SRID else 0
        shape = int(kind & 0xFFFF) % 1000  # the thousands say that there is a Z or an M
        if shape != _POINT or size < _POINT_BYTES + header:
            return _NOT_WKB if shape == _POINT else shape
        bits = _word(blob, start + 5 + header + 8 * axis, 8, is_little)
        values[row] = np.uint64(bits).view(np.float64)
    return _POINT


@helper
def _word(blob: np.ndarray, start: int, size: int, is_little: bool) -> np.uint64:
    """Return the unsigned number in so many bytes, which have its low end first or last."""
    little = big = np.uint64(0)
    for at in range(size):
        byte = np.uint64(blob[np.uintp(start) + np.uintp(at)])
        little |= byte << np.uint64(8 * at)
        big = big << np.uint64(8) | byte
    return np.uint64(little if is_little else big)
