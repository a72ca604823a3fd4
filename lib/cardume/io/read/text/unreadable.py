"""Recognises files that are no table of text, so that the error can say what to do with them."""

import re

from cardume.errors import InputError
from cardume.io.read.text.dialect import ReadOptions
from cardume.io.read.text.encoding import decode_head, wide_encoding

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TO_GEOPARQUET = "convert it to GeoParquet, as `ogr2ogr points.parquet FILE` does"
# Only the outermost object counts, because a row of JSON Lines may hold GeoJSON in a column.
_GEOJSON = re.compile(
    rb'\s*\{[^{]*("type"\s*:\s*"FeatureCollection"'
    rb'|"features"\s*:\s*\[\s*\{\s*("type"\s*:\s*"Feature"|"geometry"\s*:))'
)


def refuse_unreadable(head: bytes, name: str, reading: ReadOptions) -> None:
    """Raise if a file's first bytes, after decompression, show a format that cannot be read.

    The message calls the file "it", and so belongs after "cannot read INPUT: ".
    """
    if head.startswith(_WORKBOOKS):
        raise InputError("it is a workbook or a zip archive; save or unpack it as CSV")
    if head.startswith(b"SQLite format 3\0"):
        if head[68:70] == b"GP" or name.lower().endswith(".gpkg"):
            raise InputError(f"it is a GeoPackage; {_TO_GEOPARQUET}")
        raise InputError("it is an SQLite database; export the table as CSV or Parquet")
    if reading.input_format == "csv":
        return
    _, text = decode_head(head, wide_encoding(head))
    if _GEOJSON.match(text) or re.search(r"(?i)\.geojson(\.\w+)?$", name):
        raise InputError(f"it is GeoJSON, which is not a table; {_TO_GEOPARQUET}")
    if wide_encoding(head) and re.match(rb'\s*(\[\s*)?\{\s*"', text):
        raise InputError(
            "it is JSON in UTF-16; save it as UTF-8, as `iconv -f UTF-16 -t UTF-8 FILE` does"
        )
