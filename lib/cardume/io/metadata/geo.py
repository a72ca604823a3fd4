"""GeoParquet's metadata, which names the geometry columns and their coordinate systems (CRS)."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from cardume.data.places import WGS_84, Crs
from cardume.errors import InputError
from cardume.io.metadata import geometry

KEY = b"geo"
DEFAULT_CRS = "OGC:CRS84"


def updated(schema: pa.Schema, sources: Sequence[pa.Schema]) -> bytes | None:
    """Return the metadata for a schema whose columns come from `sources`, or None if it needs none.

    A bounding box describes one file's rows, so it goes.
    """
    described = [found for source in sources if (found := _parse(source))]
    columns = {}
    for name in schema.names:
        if versions := [found["columns"][name] for found in described if name in found["columns"]]:
            columns[name] = _merge_column(versions, schema.names)
    if not columns:
        return None
    primary = described[0].get("primary_column")
    primary = primary if primary in columns else next(iter(columns))
    return json.dumps(described[0] | {"primary_column": primary, "columns": columns}).encode()


def refuse_mixed_crs(schemas: Mapping[str, pa.Schema]) -> None:
    """Raise if a geometry column's coordinates mean different things in two files, given by URI."""
    seen: dict[tuple[str, str], tuple[str, Any]] = {}
    for uri, schema in schemas.items():
        for name, column in geometry_columns(schema).items():
            meaning = {
                "CRS": _identify(column.get("crs", DEFAULT_CRS)),
                "epoch": column.get("epoch"),
                "edges": column.get("edges", "planar"),
                "encoding": column.get("encoding"),
            }
            for aspect, value in meaning.items():
                other_uri, other = seen.setdefault((name, aspect), (uri, value))
                if value != other:
                    raise InputError(
                        f"column {name!r} has the {aspect} {_shown(other)} in {other_uri} "
                        f"but {_shown(value)} in {uri}; convert the files to one"
                    )


def _parse(schema: pa.Schema) -> dict[str, Any] | None:
    try:
        found = json.loads((schema.metadata or {})[KEY])
    except (KeyError, ValueError):
        return None
    return found if isinstance(found, dict) and isinstance(found.get("columns"), dict) else None


def geometry_columns(schema: pa.Schema) -> dict[str, Any]:
    """Return each geometry column's description, from GeoParquet or else from its Parquet type."""
    typed = {
        field.name: {"encoding": "WKB"} | json.loads(field.metadata[geometry.KEY])
        for field in schema
        if geometry.KEY in (field.metadata or {})
    }
    return typed | (_parse(schema) or {}).get("columns", {})


def _merge_column(versions: Sequence[dict[str, Any]], names: Sequence[str]) -> dict[str, Any]:
    """Return what holds for a geometry column in all of its files."""
    column = {key: value for key, value in versions[0].items() if key != "bbox"}
    kinds = [version.get("geometry_types", []) for version in versions]
    if any(kinds):  # an empty list allows every type
        column["geometry_types"] = sorted(set().union(*kinds)) if all(kinds) else []
    for promise in ("orientation", "covering"):
        if any(version.get(promise) != column.get(promise) for version in versions):
            column.pop(promise, None)
    if any(path[0] not in names for path in column.get("covering", {}).get("bbox", {}).values()):
        del column["covering"]
    return column


def _identify(crs: Any) -> Any:
    """Return a CRS's code if it has one, since releases of PROJ describe one CRS differently."""
    if isinstance(crs, dict) and "id" in crs:
        crs = "{authority}:{code}".format(**crs["id"])
    # GeoParquet always puts the longitude first, which is all that tells these two apart.
    return DEFAULT_CRS if crs == "EPSG:4326" else crs


def _shown(value: Any) -> str:
    return str(value.get("name") if isinstance(value, dict) else value or "unknown")


def of_polygons(column: str, crs: Crs | None) -> dict[bytes, str]:
    """Return the metadata of a table with one column of polygons in WKB. `crs` is None if unknown."""
    described: dict[str, Any] = {"encoding": "WKB", "geometry_types": ["Polygon", "MultiPolygon"]}
    if crs != WGS_84:
        described["crs"] = json.loads(crs.projjson) if crs and crs.projjson else None
    return {
        KEY: json.dumps(
            {"version": "1.1.0", "primary_column": column, "columns": {column: described}}
        )
    }
