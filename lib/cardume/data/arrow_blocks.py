"""Blocks of Arrow rows: how their features are read, and how columns are added to them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, groupby
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cardume.data import sparse
from cardume.data.added import AddedColumn
from cardume.data.arrow_types import is_list
from cardume.data.blocks import FIRST_PLACE, Block, InvalidRows, LabelledBlock, Place, stays_float32
from cardume.data.feature_values import feature_values
from cardume.data.keys import encode_time_and_keys, tidy_text
from cardume.data.layout import Layout
from cardume.data.number_format import as_floats
from cardume.data.times import Times
from cardume.data.validation import TIME_AXIS, find_invalid_rows
from cardume.numeric.arrays import Floats, Ints, Values, all_finite
from cardume.numeric.hashing import hash_in_order
from cardume.numeric.interleave import interleave
from cardume.numeric.memory import pooled_bytes

WithCells = tuple["ArrowBlock", Sequence[pa.Array]]  # a block, and more columns for its rows


class PartOnDisk(Protocol):
    """A part of the input whose other columns are still in its files."""

    def whole_rows(self, blocks: Iterable[WithCells]) -> Iterator[pa.RecordBatch]:
        """Read those columns, and yield what the function `whole_rows` does for all its blocks."""


# Where a block's other columns are: in its whole rows, in files, or nowhere as it has them all.
Rest: TypeAlias = pa.RecordBatch | PartOnDisk | None


class ArrowBlock(Block):
    """The columns that a method reads, as a record batch. They are converted when first needed."""

    def __init__(
        self, batch: pa.RecordBatch, layout: Layout, place: Place = FIRST_PLACE, rest: Rest = None
    ) -> None:
        self.batch = batch
        self.layout = layout
        self.metric = layout.metric
        self.place = place
        self.rest = rest

    def __reduce__(self) -> tuple[Any, ...]:
        # Features are cheaper to read again than to send.
        return ArrowBlock, (self.batch, self.layout, self.place, self.rest)

    def __len__(self) -> int:
        return len(self.batch)

    @cached_property
    def features(self) -> Values:  # type: ignore[override]
        columns = [self._numbers(position) for position in self.layout.positions]
        if not columns:
            return np.empty((len(self), 0))
        if self.layout.keeps_sparse and sparse.stays_sparse(columns[0], self.layout.dimensions):
            matrix = sparse.from_vectors(columns[0], self.layout.dimensions)
            self._markers_to_nan(matrix.data)
            return matrix
        kind = feature_type([column.type for column in columns], self.layout.dimensions)
        if self.layout.is_array:
            features = pooled_bytes(kind.itemsize * len(self) * self.layout.dimensions).view(kind)
            features = copy_arrays(columns[0], features.reshape(-1, self.layout.dimensions))
            return self._markers_to_nan(
                features[:, ::-1].copy() if self.layout.is_reversed else features
            )
        features = interleave(list(map(feature_values, columns)))
        return self._markers_to_nan(features.astype(kind, copy=False))

    @cached_property
    def row_weights(self) -> Floats | None:  # type: ignore[override]
        if not self.layout.weight:
            return None
        return self._markers_to_nan(np.array(feature_values(self._numbers(self.layout.weight[1]))))

    @cached_property
    def times(self) -> Times:
        """Return each row's parsed time. The values are empty if there is no time column."""
        time_parser = self.layout.time_parser
        if not time_parser:
            return Times(np.empty(0), {})
        values, seen = time_parser.read(self.batch.column(time_parser.position))
        return Times(values if time_parser.dated else self._markers_to_nan(np.array(values)), seen)

    @cached_property
    def row_time_and_keys(self) -> Floats | None:  # type: ignore[override]
        times = self.times.values if self.layout.time_parser else None
        truth = None if self.layout.truth is None else self.batch.column(self.layout.truth)
        keys = [self.batch.column(position) for _, position in self.layout.keys]
        if self.layout.is_text:
            keys = list(map(tidy_text, keys))
            truth = None if truth is None else tidy_text(truth)
        return encode_time_and_keys(times, keys, truth)

    def _numbers(self, position: int) -> pa.Array:
        """Return a column, parsed if it holds numbers as text."""
        column = self.batch.column(position)
        number_format = self.layout.number_formats.get(position)
        return number_format.parse(column).numbers if number_format else column

    def _markers_to_nan(self, values: Floats) -> Floats:
        """Replace the markers of a missing value, also as float32 rounds them, with NaN in place."""
        if self.layout.missing:
            markers = np.array(self.layout.missing)
            values[np.isin(values, [markers, markers.astype(np.float32)])] = np.nan
        return values

    @cached_property
    def fingerprint(self) -> int:
        return hash(tuple(map(_hash_of_column, self.batch.columns)))

    def take(self, rows: Ints) -> Block:
        return ArrowBlock(self.batch.take(rows), self.layout)

    def invalid_rows(self, as_typed: "ArrowBlock | None" = None) -> list[InvalidRows]:
        """Describe the invalid rows. Examples come from `as_typed`, the unparsed block, if given."""
        layout = self.layout
        weight = layout.weight[0] if layout.weight else None
        time = layout.time_parser.name if layout.time_parser else None
        shown = self if as_typed is None else as_typed
        return list(find_invalid_rows(self, layout.names, shown.show, weight, time))

    def show(self, row: int, axis: int) -> str:
        """Format a feature's value, or for `TIME_AXIS` the time, for an error message."""
        if axis == TIME_AXIS and self.layout.time_parser:
            cell = self.batch.column(self.layout.time_parser.position)[row]
            return repr(cell.as_py()) if cell.is_valid else "null"
        cell = self.batch.column(self.layout.positions[0 if self.layout.is_array else axis])[row]
        if not cell.is_valid:
            return "null"
        if self.layout.is_array:
            return f"{self.features[row, axis]} at index {axis ^ self.layout.is_reversed}"
        return repr(cell.as_py())


def feature_type(kinds: Sequence[pa.DataType], dimensions: int) -> np.dtype[Any]:
    """Return the type in which features are kept, given those of their columns."""
    items = {kind.value_type if is_list(kind) else kind for kind in kinds}
    is_narrow = items == {pa.float32()} and stays_float32(dimensions)
    return np.dtype(np.float32 if is_narrow else np.float64)


def _hash_of_column(column: pa.Array) -> int:
    """Return a hash of the column's values in their order, whatever lies behind its nulls."""
    kind = column.type
    if pa.types.is_struct(kind):
        return hash(tuple(map(_hash_of_column, column.flatten())))
    if is_list(kind):
        return hash(
            (_hash_of_column(pc.list_value_length(column)), _hash_of_column(column.flatten()))
        )
    if pa.types.is_temporal(kind) and kind.bit_width <= 64:
        return _hash_of_column(column.view(pa.int64() if kind.bit_width == 64 else pa.int32()))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return hash_in_order(_numbers_of(column))
    return hash_in_order(cast(Floats, encode_time_and_keys(None, [column])))


def join_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Concatenate one or more batches that have the same schema."""
    columns = [
        pa.concat_arrays(chunks) for chunks in zip(*(b.columns for b in batches), strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, schema=batches[0].schema)


def added_cells(labelled: LabelledBlock, added: Mapping[str, AddedColumn]) -> list[pa.Array]:
    """Return the added columns for all the block's rows. They are null in the invalid ones."""
    block = labelled.block
    cells = []
    for name, column in added.items():
        values = labelled.columns[name].astype(column.type, copy=False)
        if block.valid is not None:
            of_points = values
            values = np.zeros((len(block), *values.shape[1:]), column.type)
            values[block.valid] = of_points
        mask = None if block.valid is None else ~block.valid
        if column.words and len(values) and values.min() < 0:
            mask = (values < 0) | (False if mask is None else mask)
        if column.is_positive:
            mask = values <= 0
        if column.type == "float64" and not all_finite(values):  # a model has none for a new group
            absent = np.isnan(values).reshape(len(values), -1).all(axis=1)
            mask = absent | (False if mask is None else mask)
        cells.append(as_lists(values, mask) if column.is_array else pa.array(values, mask=mask))
    return cells


def whole_rows(blocks: Iterable[WithCells]) -> Iterator[pa.RecordBatch]:
    """Yield the blocks' rows with all the input's columns, and then the cells that come with them.

    The blocks must be those of whole parts, in order.
    """
    for _, run in groupby(blocks, lambda pair: pair[0].place.part):
        for block, cells in run:
            if block.rest is None or isinstance(block.rest, pa.RecordBatch):
                whole = block.batch if block.rest is None else block.rest
                yield by_position([*whole.columns, *cells])
            else:
                yield from block.rest.whole_rows(chain([(block, cells)], run))  # noqa: B031


def by_position(columns: Sequence[pa.Array]) -> pa.RecordBatch:
    """Return the columns as a batch in which they are named c0, c1, ..."""
    return pa.record_batch(list(columns), names=[f"c{at}" for at in range(len(columns))])


def as_lists(matrix: np.ndarray, nulls: np.ndarray | None = None) -> pa.Array:
    """Return each row of a matrix as an Arrow list, nested if there are more than two dimensions.

    NaN becomes null, and so does each row that `nulls` flags.
    """
    flat = matrix.reshape(-1, *matrix.shape[2:])
    values = as_lists(flat) if flat.ndim > 1 else pa.array(flat, from_pandas=True)
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
    return pa.ListArray.from_arrays(
        offsets, values, mask=None if nulls is None else pa.array(nulls)
    )


def columns_to_table(columns: Mapping[str, np.ndarray]) -> pa.Table:
    """Return equally long arrays as a table, in which a matrix is a column of lists."""
    return pa.table({name: as_lists(a) if a.ndim > 1 else a for name, a in columns.items()})


def table_to_columns(table: pa.Table) -> dict[str, np.ndarray]:
    """Undo `columns_to_table`."""

    def to_array(column: pa.Array) -> np.ndarray:
        if not is_list(column.type):
            return np.array(column.to_numpy(zero_copy_only=False))
        items = to_array(column.flatten())
        return items.reshape(len(column), len(items) // max(len(column), 1), *items.shape[1:])

    return {name: to_array(table[name].combine_chunks()) for name in table.column_names}


def array_lengths(column: pa.Array) -> list[int]:
    """Return the distinct lengths in an array or vector column, in rising order."""
    if pa.types.is_struct(column.type):
        _, size, _, values = column.flatten()
        lengths = pc.coalesce(size, pc.list_value_length(values).cast(size.type))
    else:
        lengths = pc.list_value_length(column)
    return sorted(pc.unique(lengths).drop_null().to_pylist())


def copy_arrays(column: pa.Array, features: Values) -> Values:
    """Copy an array or vector column into the (n, d) `features`, and return them. Null becomes NaN."""
    dimensions = features.shape[1]
    present = column.is_valid().to_numpy(zero_copy_only=False)
    features[~present] = np.nan
    if pa.types.is_struct(column.type):  # an MLlib vector: (type, size, indices, values)
        kind, _, indices, column = column.flatten()
        sparse = pc.equal(kind, 0).fill_null(False)
        indices, values = indices.filter(sparse), column.filter(sparse)
        sparse = sparse.to_numpy(zero_copy_only=False)
        features[sparse] = 0
        rows = np.flatnonzero(sparse)[pc.list_parent_indices(values).to_numpy()]
        features[rows, indices.flatten().to_numpy()] = as_floats(values.flatten())
        present = present & ~sparse
    if present.all():
        features[:] = _numbers_of(column.flatten()).reshape(features.shape)
    elif present.any():
        features[present] = as_floats(column.filter(present).flatten()).reshape(-1, dimensions)
    return features


def _numbers_of(column: pa.Array) -> np.ndarray:
    """Return the numbers in their own type if that needs no copy, and otherwise as float64."""
    is_plain = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return column.to_numpy() if is_plain and not column.null_count else as_floats(column)
