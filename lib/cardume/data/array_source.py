"""The arrays and tables of a Python program, as sources for the engine on threads."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from cardume.data.array_blocks import ArrayBlock, array_rows
from cardume.data.arrow_blocks import by_position
from cardume.data.arrow_types import is_number, plain
from cardume.data.blocks import Block
from cardume.data.features import Features
from cardume.data.keys import encode_time_and_keys, key_kind
from cardume.data.layout import Layout
from cardume.data.sources import EdgeSource, Table
from cardume.data.sparse import is_sparse
from cardume.data.tables import NamedTable, as_column, as_table
from cardume.data.times import TimeParser, check_time_options
from cardume.engine.dataset import Dataset
from cardume.engine.threads import ThreadDataset
from cardume.errors import InputError
from cardume.metrics import Metric
from cardume.numeric.arrays import Floats
from cardume.numeric.parallel import cores
from cardume.options.inputs import DATE_ORDER

SPARSE_FEATURES = ("features",)  # the name of a sparse matrix, which counts as one column
_EDGES_PER_BATCH = 2**22
_NO_POSITION = -1  # of a column that is not in the blocks


@dataclass(eq=False)
class _BlockWithCells(ArrayBlock):
    """All rows, with the Arrow columns that an `ArrowBlock` has."""

    batch: pa.RecordBatch | None = None  # the time and the keys
    rest: pa.RecordBatch | None = None  # the whole rows


@dataclass(frozen=True)
class ArraySource:
    """Features in memory, with a value for each row in each of the other columns."""

    features: Features
    metric: Metric
    weight: ArrayLike | None = None
    group_by: Any = None  # a column of keys, or a table with a column for each part of the key
    time: ArrayLike | None = None
    time_eps: float | str | None = None
    date_order: str | None = None
    labels: ArrayLike | None = None  # to be scored, in place of a time and keys
    truth: ArrayLike | None = None
    table: NamedTable | None = None  # that the features came from
    name: str = "the rows"
    keeps_sparse: bool = False

    def keeping_sparse(self) -> "ArraySource":
        """Return the source for a method that takes a sparse matrix as it is."""
        is_kept = is_sparse(self.features.matrix) and self.group_by is None
        return replace(self, keeps_sparse=True) if is_kept else self

    def read(self, on_invalid: str) -> Table:
        """Validate the rows, without copying features that are float64 already."""
        layout = self.layout
        if is_sparse(self.features.matrix) and not self.keeps_sparse:
            raise InputError(
                "X is sparse, which only k-means takes: with one k, and with no scaling, groups, "
                "batches or other repair than greedy. Otherwise give X.toarray()"
            )
        if self.labels is None:
            time_and_keys = encode_time_and_keys(self._times[0], list(self._keys.values()))
        else:
            time_and_keys = _label_keys(self.labels, self.truth)
        others = layout.weight[0] if layout.weight else "", layout.time_and_keys.time or ""
        rows = array_rows(
            self.features, self.weight, self.metric, on_invalid, time_and_keys, others
        )
        return Table(rows, layout, schema=None)

    @cached_property
    def layout(self) -> Layout:
        """Return the layout. The positions of the time and the keys are those in `with_cells`."""
        columns = self.features.columns
        dimensions = self.features.matrix.shape[1]
        names = SPARSE_FEATURES if is_sparse(self.features.matrix) else columns.names
        names = names or unnamed_features(dimensions, columns.longitude_first)
        first_key = int(self.time is not None)
        return Layout(
            names=names,
            positions=(_NO_POSITION,) * len(names),
            is_array=len(names) != dimensions,
            dimensions=dimensions,
            number_formats={},
            metric=self.metric,
            weight=None if self.weight is None else (_name(self.weight, "weight"), _NO_POSITION),
            time_parser=self._times[1],
            keys=tuple((name, at) for at, name in enumerate(self._keys, first_key)),
            key_kinds=tuple(key_kind(key.type) for key in self._keys.values()),
            crs=columns.crs,
            longitude_first=columns.longitude_first,
        )

    def with_cells(self, table: Table, whole_rows: pa.RecordBatch | None) -> Table:
        """Return what `read` did, with the cells from which the table of clusters takes its keys."""
        times = [] if self.time is None else [as_column(self.time, "time")]
        cells = by_position(list(map(plain, [*times, *self._keys.values()])))
        (block,) = table.rows.blocks.collect()
        values = {field.name: getattr(block, field.name) for field in fields(ArrayBlock)}
        blocks: Dataset[Block] = ThreadDataset(
            [_BlockWithCells(**values, batch=cells, rest=whole_rows)]
        )
        whole_schema = None if whole_rows is None else whole_rows.schema
        return Table(replace(table.rows, blocks=blocks), table.layout, cells.schema, whole_schema)

    def readable_columns(self, names: Sequence[str]) -> pa.Table:
        """Return these columns in Arrow, or if the rows have none, a column of nulls.

        One that Arrow cannot hold, such as a column of arbitrary objects, is left out.
        """
        pieces = []
        for name in names:
            with suppress(InputError):
                assert self.table is not None
                pieces.append(self.table.take([self.table.names.index(name)]).to_arrow())
        if not pieces:
            return pa.table({"": pa.nulls(self.features.matrix.shape[0])})
        schema = pa.schema((piece.field(0) for piece in pieces), pieces[0].schema.metadata)
        return pa.Table.from_arrays([piece.column(0) for piece in pieces], schema=schema)

    @cached_property
    def _keys(self) -> dict[str, pa.Array]:
        parts = key_columns(self.group_by)
        names = [_name(part, f"key{at}") for at, part in enumerate(parts)]
        return {name: as_column(part, "group_by") for name, part in zip(names, parts, strict=True)}

    @cached_property
    def _times(self) -> tuple[Floats | None, TimeParser | None]:
        """Return the times as numbers, and the parser with the order of dates that they prove."""
        check_time_options(self.time, self.time_eps)
        if self.time is None:
            return None, None
        column = as_column(self.time, "time")
        for key in self._keys.values():
            if len(column) != len(key):
                raise InputError(f"time has {len(column):,} values, and group_by {len(key):,}")
        order = DATE_ORDER.check(self.date_order)
        parser = TimeParser(_name(self.time, "time"), 0, isinstance(self.time_eps, str), order)
        if not parser.dated and not (is_number(column.type) or pa.types.is_null(column.type)):
            raise InputError(
                f"{parser.name} holds {column.type}, not numbers; give time_eps a unit, as in 10min"
            )
        times = parser.read(column)
        settled = parser.settled(times.seen)
        if settled.order != parser.order:
            times = settled.read(column)
        return times.values, settled


def unnamed_features(dimensions: int, longitude_first: bool) -> tuple[str, ...]:
    """Return the names that the columns of a bare array get, in the order in which they are read."""
    names = tuple(f"x{axis}" for axis in range(dimensions))
    return names[::-1] if longitude_first else names


def _name(column: Any, default: str) -> str:
    """Return the name of a table's column, or the default for an array."""
    name = getattr(column, "name", None)
    return name if name and isinstance(name, str) else default


def key_columns(group_by: Any) -> list[Any]:
    """Return a column for each part of the key."""
    if group_by is None:
        return []
    if (table := as_table(group_by)) is not None:
        return table.columns
    shape = group_by.shape if hasattr(group_by, "shape") else np.shape(group_by)
    if len(shape) != 2:
        return [group_by]
    # A list may mix text, numbers and None, which NumPy would turn into text.
    return list(np.asarray(group_by, None if hasattr(group_by, "dtype") else object).T)


def _label_keys(labels: ArrayLike, truth: ArrayLike | None) -> Floats | None:
    """Encode the labels that are to be scored, and any known classes, as key columns."""
    clusters = as_column(labels, "labels")
    classes = None if truth is None else as_column(truth, "truth")
    if classes is not None and len(classes) != len(clusters):
        raise InputError(f"truth has {len(classes):,} values, and labels {len(clusters):,}")
    return encode_time_and_keys(None, [clusters], classes)


def array_edges(edges: Any) -> EdgeSource:
    """Return a table, an array, or a list of (source, target[, weight]) as a source of edges."""
    batch = _edge_batch(edges)

    def read() -> Dataset[pa.RecordBatch]:
        step = min(len(batch) // cores() + 1, _EDGES_PER_BATCH)
        return ThreadDataset(batch.slice(start, step) for start in range(0, len(batch), step))

    return EdgeSource(batch.schema.names, read, cores())


def _source_first(table: NamedTable) -> NamedTable:
    """Move the columns named `source` and `target` to the front, if the table has both."""
    names = table.names
    if not {"source", "target"} <= set(names):
        return table
    ends = [names.index("source"), names.index("target")]
    return table.take(ends + [at for at in range(len(names)) if at not in ends])


def _edge_batch(edges: Any) -> pa.RecordBatch:
    """Return the edges as a batch with the columns source, target and perhaps weight."""
    columns: list[Any]
    if (table := as_table(edges)) is not None:
        columns = _source_first(table).columns
    elif len(getattr(edges, "shape", ())) == 2:
        columns = list(np.asarray(edges, None if hasattr(edges, "dtype") else object).T)
    elif isinstance(edges, Mapping) and any(isinstance(key, str) for key in edges):
        columns = []  # the characters of its keys would pass for nodes
    else:
        try:
            columns = list(zip(*edges, strict=True))
        except (TypeError, ValueError):
            columns = []
    if len(columns) not in (2, 3):
        raise InputError("edges must have rows of a source, a target, and perhaps a weight")
    names = ["source", "target", "weight"][: len(columns)]
    batch = pa.record_batch(list(map(as_column, columns, names)), names=names)
    if "weight" not in names or batch[2].type == pa.float32():
        return batch
    try:
        return batch.set_column(2, "weight", batch[2].cast(pa.float64(), safe=False))
    except pa.ArrowException as error:
        raise InputError(f"the weights must be numbers: {error}") from None
