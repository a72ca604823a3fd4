"""Opens INPUT, and finds the columns that the flags name."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from cardume.data.arrow_blocks import array_lengths
from cardume.data.arrow_types import is_vector
from cardume.data.layout import NO_FEATURES, Columns, Layout
from cardume.data.sparse import stored_values
from cardume.data.validation import MAX_DIMENSIONS
from cardume.engine.sessions import Session
from cardume.errors import InputError
from cardume.io.inputs import OpenedInput, open_location
from cardume.io.read.table import InputTable, TableSource
from cardume.io.read.text.dialect import ReadOptions
from cardume.io.storage.locations import escape_glob
from cardume.io.write.publish import Output
from cardume.metrics import METRICS, Metric
from cardume.numeric.memory import require_memory
from cardume.options.inputs import EDGES, MISSING, READ_OPTIONS
from cardume.options.settings import MethodSettings

_BYTES_PER_ROW = 100
_BYTES_PER_VALUE = 40  # as Arrow read it, as a feature, scaled, and in an index
_MEASURED_ARRAYS = 100
_CSV_AS_WRITTEN = {
    "encoding": "utf-8",
    "separator": ",",
    "quote_escape": "double",
    "header_line": 1,
    "last_row": "data",
    "has_empty_text": True,
}


def open_input(
    spark: Session, location: str, values: Mapping[str, Any], columns: Sequence[str]
) -> OpenedInput:
    """Open a location as the reading options in `values` say. `columns` tell a header from a title."""
    reading = ReadOptions(
        **{each.name: values.get(each.name, each.default) for each in fields(ReadOptions)}
    )
    return open_location(spark, location, reading, columns)


def open_points(
    spark: Session,
    location: str,
    values: Mapping[str, Any],
    metric: Metric | MethodSettings,
    bytes_per_row: int = _BYTES_PER_ROW,
) -> tuple[OpenedInput, TableSource]:
    """Open a location as a source of the points that the options in `values` describe."""
    columns = Columns.from_values(values)
    numeric = [columns.weight, None if isinstance(values.get("time_eps"), str) else columns.time]
    opened = open_input(
        spark, location, values, [*(columns.features or ()), *filter(None, numeric)]
    )
    if columns.features == []:  # as the summary of a graph's result has it
        position = opened.table.schema.names.index(columns.id) if columns.id else None
        return opened, TableSource(opened.table, replace(NO_FEATURES, id=position), location)
    if not columns.features and EDGES.name in values:
        names = ", ".join(map(repr, opened.table.schema.names[:30]))
        raise InputError(f"--features is required, or for a graph --edges; the columns are {names}")
    layout = opened.table.find(columns, metric, values.get("time_eps"))
    require_room(spark, opened.table, bytes_per_row, layout)
    return opened, TableSource(opened.table, layout, location)


def require_room(
    spark: Session,
    table: InputTable,
    bytes_per_row: int = _BYTES_PER_ROW,
    layout: Layout = NO_FEATURES,
) -> None:
    """Raise `SparkNeeded` if the run is on threads, and the table's rows may not fit in memory."""
    if spark is not None:
        return
    dimensions = layout.dimensions
    if layout.is_array and not dimensions:
        first = table.head(layout.positions, _MEASURED_ARRAYS).column(0).combine_chunks()
        dimensions = max(array_lengths(first), default=0)
        if dimensions > MAX_DIMENSIONS and is_vector(first.type):  # they are never made dense
            dimensions = 2 * stored_values(first) // len(first)
    values = dimensions + len(layout.used) - len(layout.positions)
    require_memory(table.most_rows * (bytes_per_row + _BYTES_PER_VALUE * values))


def open_result_rows(
    spark: Session, result: Output, parameters: Mapping[str, Any], added: str
) -> tuple[OpenedInput, TableSource]:
    """Open the `rows/` of a result, with the columns that its run read, and an `added` one as its id."""
    reading = dict.fromkeys(option.name for option in READ_OPTIONS if option is not MISSING)
    reading["input_format"] = parameters["format"]
    if parameters["format"] == "csv":
        reading |= _CSV_AS_WRITTEN
    values = {**parameters, **reading, "id": parameters["column_prefix"] + added}
    if "time_eps" not in values:  # a prediction's summary may name a time, but has no limit for it
        values["time"] = None
    values.setdefault("axis_order", "lat-lon")  # which format 1 took for granted
    rows = escape_glob(result.storage.uri(f"{result.path}/rows"))
    return open_points(spark, rows, values, METRICS[parameters["metric"]])
