"""The data of the report's table of clusters."""

import json
import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from cardume.charts.legend import PALETTE, Legend
from cardume.data.arrow_types import is_number, plain
from cardume.data.number_format import as_floats
from cardume.run.outlines import GEOMETRY

_MAX_BYTES = 700_000
_MAX_COLUMNS = 40
_MAX_LETTERS = 80
_MAX_CENTRES = 3  # features whose centres are listed


def list_clusters(listed: pa.Table, legend: Legend, features: Sequence[str]) -> dict[str, Any]:
    """Return the columns that are worth showing, for as many of the first rows as the page has room."""
    names = _shown_columns(listed, features)
    cells = [_cells(name, listed[name].combine_chunks()) for name in names]
    size = len(json.dumps(cells))
    count = len(listed) if size <= _MAX_BYTES else len(listed) * _MAX_BYTES // size
    shades = legend.shades(legend.positions(listed["cluster"].to_numpy()[:count]))
    return {
        "names": names,
        "columns": [column[:count] for column in cells],
        "colours": [PALETTE[shade] for shade in shades.tolist()],
    }


def _shown_columns(listed: pa.Table, features: Sequence[str]) -> list[str]:
    """Return the numbers, names and keys first, and the centres last. A medoid's row is left out."""
    centres = [f"center_{name}" for name in features]
    hidden = {f"{prefix}_{name}" for prefix in ("min", "max", "deviation") for name in features}
    hidden |= {GEOMETRY, *(centres if len(features) > _MAX_CENTRES else ())}
    names = [
        field.name
        for field in listed.schema
        if not (
            field.name in hidden
            or field.name.startswith("medoid_")
            or pa.types.is_nested(field.type)
        )
    ]
    leading = ("cluster", "name")
    names.sort(
        key=lambda name: (name not in leading, not name.startswith("group_"), name in centres)
    )
    return names[:_MAX_COLUMNS]


def _cells(name: str, column: pa.Array) -> list[Any]:
    """Return numbers as numbers, and all else as text. A key is text, so that it keeps every digit."""
    column = plain(column)
    if is_number(column.type) and not name.startswith("group_"):
        digits = 15 if pa.types.is_integer(column.type) else 8
        values = as_floats(column).tolist()
        return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values]
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("s", column.type.tz), safe=False).cast(pa.string())
    return [None if value is None else str(value)[:_MAX_LETTERS] for value in column.to_pylist()]
