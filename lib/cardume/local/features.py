"""Reads the features that a user names in a table.

Columns of plain numbers are copied straight into a matrix. All others are read as the command reads
them: lists, fields of structs, points, times and text.
"""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa

from cardume.data.arrow_blocks import ArrowBlock, array_lengths, copy_arrays, feature_type
from cardume.data.features import FeatureColumns, Features, read_features
from cardume.data.layout import Columns, Layout
from cardume.data.names import normalise_name, position_of, split_terms
from cardume.data.places import choose_metric
from cardume.data.tables import NamedTable
from cardume.io.read.held import MemoryTable
from cardume.io.read.text.dialect import ReadOptions
from cardume.io.read.validation import common_length
from cardume.metrics import Metric
from cardume.numeric.parallel import in_parallel
from cardume.options.settings import MethodSettings

_BATCH_ROWS = 2**16


def select_features(
    table: NamedTable, wanted: Sequence[str], settings: MethodSettings
) -> tuple[Features, Metric]:
    """Return the features that these names and globs stand for, and the metric that suits them."""
    axis_order = getattr(settings, "axis_order", None)
    if tuple(wanted) == table.names:
        chosen = table
    else:
        terms = [term for value in wanted for term in split_terms(value, table.names)]
        positions = [position_of(term, table.names) for term in terms]
        found = [at for at in dict.fromkeys(positions) if at is not None]
        chosen = table.take([] if None in positions else found)
    if chosen.are_numbers and (chosen.names or not table.names):
        metric = choose_metric(settings, chosen.names)
        return read_features(chosen, metric, "X", axis_order), metric

    opened = open_columns(table, wanted)
    layout = opened.find(Columns(features=wanted, axis_order=axis_order), settings)
    return read_layout(opened, layout), layout.metric


def columns_meant(table: NamedTable, wanted: Sequence[str]) -> NamedTable:
    """Return the columns that the names and globs may mean, or whose fields they may mean."""
    names = table.names
    if tuple(wanted) == names:
        return table
    terms = {normalise_name(term) for value in wanted for term in split_terms(value, names)}
    patterns = terms - set(map(normalise_name, names))
    patterns |= {term[:at] for term in patterns for at, mark in enumerate(term) if mark == "."}
    return table.take(
        [
            at
            for at, name in enumerate(map(normalise_name, names))
            if name in terms or any(fnmatchcase(name, pattern) for pattern in patterns)
        ]
    )


def open_columns(table: NamedTable, wanted: Sequence[str]) -> MemoryTable:
    """Return the wanted columns as the command would open them.

    The other columns of numbers come along, so that an error can list them.
    """
    meant = set(columns_meant(table, wanted).names)
    kinds = zip(table.names, table.frame.schema.values(), strict=True)
    kept = [at for at, (name, kind) in enumerate(kinds) if name in meant or kind.is_numeric()]
    return as_input(table.take(kept).to_arrow()).with_numbers_in_text(wanted, ReadOptions())


def as_input(rows: pa.Table) -> MemoryTable:
    """Return Arrow's table as one of ours. A column that has only nulls counts as numbers."""
    for at, column in enumerate(rows.schema):
        if pa.types.is_null(column.type):
            rows = rows.set_column(at, column.name, rows[at].cast(pa.float64()))
    return MemoryTable(schema=rows.schema, load=lambda: rows.to_batches(_BATCH_ROWS))


def read_layout(table: MemoryTable, layout: Layout) -> Features:
    """Return the layout's features as one matrix."""
    fields = table.fields.select(layout.used)
    layout = layout.for_columns(layout.used)
    batches = in_parallel(fields.extract, table.load())
    if layout.is_array:
        lengths = {length for batch in batches for length in array_lengths(batch[0])}
        layout = replace(layout, dimensions=common_length(lengths, layout))
    starts = np.cumsum([0, *map(len, batches)])
    matrix = np.empty(
        (starts[-1], layout.dimensions), feature_type(fields.schema.types, layout.dimensions)
    )

    def copy_batch(at: int) -> None:
        rows = matrix[starts[at] : starts[at + 1]]
        if layout.is_array and not layout.is_reversed:
            copy_arrays(batches[at][0], rows)
        else:
            rows[:] = ArrowBlock(batches[at], layout).features

    in_parallel(copy_batch, range(len(batches)))
    return Features(matrix, FeatureColumns(layout.names, layout.longitude_first, layout.crs))
