"""Cuts the Parquet files of a Delta or Iceberg snapshot into splits, and reads their live rows.

Tasks need only Arrow and NumPy. The lake libraries are used where the table is opened.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cardume.errors import InputError
from cardume.io.read.lakes.columns import Column, Projection, field_id
from cardume.io.read.lakes.root import REQUESTS_AT_ONCE, LakeRoot, needs_connector
from cardume.io.read.splits import InputFile, Splits
from cardume.numeric.parallel import cores

if TYPE_CHECKING:
    from pyroaring import BitMap64

_SPLIT_BYTES = 32 << 20  # smaller row groups share a split, since each split parses the footer
_BATCH_BYTES = 64 << 20
_BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class DataFile:
    """A Parquet file as the snapshot describes it."""

    path: str
    uri: str
    rows: int | None  # deleted ones included; None if the snapshot does not say
    partition_values: Mapping[int | str, Any]  # by `Column.key`
    deleted: "BitMap64 | None"  # the positions of its deleted rows


@dataclass(frozen=True)
class LakeSplit:
    """Consecutive row groups of a data file, without their deleted rows."""

    file: InputFile
    columns: Mapping[str, Column]
    projection: Projection
    row_groups: range
    live: bytes | None  # a compressed bit for each stored row; None if no row is deleted
    rows: int
    size: int

    def read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Yield the live rows of the columns in `schema`."""
        self.file.confirm_unchanged()
        try:
            for batch in self._live_batches([self.columns[name] for name in schema.names]):
                batch = pa.RecordBatch.from_arrays(batch.columns, schema=schema)
                # The footer can understate what dictionaries and partition values expand to.
                step = max(1, len(batch) * _BATCH_BYTES // max(1, batch.nbytes))
                yield from (batch.slice(start, step) for start in range(0, len(batch), step))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise needs_connector(self.file.uri, str(error)) from error

    def _live_batches(self, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
        live = None if self.live is None else _unpack(self.live)
        start = 0
        for stored in self._stored_batches(columns):
            fields = list(stored.schema)
            arrays = [
                self.projection.fill(column, len(stored))
                if (at := self.projection.find(column, fields)) is None
                else self.projection.convert(column, stored.column(at))
                for column in columns
            ]
            batch = pa.record_batch(arrays, names=[column.field.name for column in columns])
            yield batch if live is None else batch.filter(live.slice(start, len(stored)))
            start += len(stored)

    def _stored_batches(self, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
        with self.file.system.open_input_file(self.file.path) as source:
            # INT96 is read as nanoseconds by default, which overflow outside 1677-2262.
            parquet = pq.ParquetFile(
                source, coerce_int96_timestamp_unit="us", buffer_size=1 << 20, pre_buffer=False
            )
            fields = list(parquet.schema_arrow)
            found = [self.projection.find(column, fields) for column in columns]
            yield from parquet.iter_batches(
                batch_size=max(1, min(_BATCH_ROWS, self.rows * _BATCH_BYTES // max(1, self.size))),
                row_groups=self.row_groups,
                columns=[fields[at].name for at in found if at is not None],
                use_threads=cores() > 1,
            )


def split_snapshot(root: LakeRoot, columns: Sequence[Column], files: Sequence[DataFile]) -> Splits:
    """Read each data file's footer, and return the table's splits in the order of `files`."""
    by_name = {column.field.name: column for column in columns}
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        by_file = pool.map(partial(_split_file, root, by_name), files)
        splits = [split for of_file in by_file for split in of_file]
    schema = pa.schema([column.field for column in columns])
    return Splits(schema, splits, [file.uri for file in files])


def _split_file(root: LakeRoot, columns: Mapping[str, Column], data: DataFile) -> list[LakeSplit]:
    info = root.system.get_file_info(data.path)
    if not info.is_file:
        raise InputError(f"{data.uri} is in the table's current snapshot, but does not exist")
    file = InputFile(root.system, data.path, data.uri, info.size, info.mtime_ns)
    footer = pq.read_metadata(data.path, filesystem=root.system)
    projection = _projection(data, list(columns.values()), footer)
    live = _live_rows(data, footer.num_rows)
    splits = []
    start = 0
    for row_groups, stored_rows, size in _runs_of_row_groups(footer):
        mask = None if live is None else live[start : start + stored_rows]
        rows = stored_rows if mask is None else int(np.count_nonzero(mask))
        if rows:
            packed = None if mask is None or rows == stored_rows else _pack(mask)
            live_size = size * rows // stored_rows
            splits.append(LakeSplit(file, columns, projection, row_groups, packed, rows, live_size))
        start += stored_rows
    return splits


def _projection(data: DataFile, columns: Sequence[Column], footer: pq.FileMetaData) -> Projection:
    """Decide how a file's columns are matched with the table's."""
    has_ids = any(field_id(stored) is not None for stored in footer.schema.to_arrow_schema())
    by_id = has_ids and all(column.id is not None for column in columns)
    if not by_id and not any(column.stored_names for column in columns):
        raise needs_connector(data.uri, "it has no field ids, and its table has no name mapping")
    written = footer.metadata or {}
    julian = written.get(b"org.apache.spark.version", b"").startswith(b"2.") or any(
        key.startswith(b"org.apache.spark.legacy") for key in written
    )
    return Projection(by_id, julian, data.partition_values)


def _live_rows(data: DataFile, rows: int) -> np.ndarray | None:
    """Return which of a file's rows are not deleted, or None if none is."""
    if data.rows not in (None, rows) or (data.deleted and data.deleted.max() >= rows):
        raise InputError(
            f"{data.uri} has {rows:,} rows, which is not what its table's snapshot says; "
            "the file has been replaced, or the table is damaged"
        )
    if not data.deleted:
        return None
    live = np.ones(rows, bool)
    live[np.asarray(data.deleted.to_array())] = False
    return live


def _runs_of_row_groups(footer: pq.FileMetaData) -> Iterator[tuple[range, int, int]]:
    """Yield each split's row groups, its stored rows, and about how many bytes they take."""
    first = rows = size = 0
    for at in range(footer.num_row_groups):
        group = footer.row_group(at)
        rows += group.num_rows
        size += sum(_decoded_size(group.column(leaf)) for leaf in range(group.num_columns))
        if size >= _SPLIT_BYTES or at == footer.num_row_groups - 1:
            yield range(first, at + 1), rows, size
            first = at + 1
            rows = size = 0


def _decoded_size(chunk: pq.ColumnChunkMetaData) -> int:
    """Estimate a column chunk's bytes in memory, which a dictionary's own size understates."""
    width = 8
    if chunk.physical_type == "BYTE_ARRAY" and chunk.is_stats_set and chunk.statistics.has_min_max:
        width += (len(chunk.statistics.min_raw) + len(chunk.statistics.max_raw)) // 2
    return max(chunk.total_uncompressed_size, chunk.num_values * width)


def _pack(mask: np.ndarray) -> bytes:
    return zlib.compress(np.packbits(mask, bitorder="little").tobytes(), 1)


def _unpack(packed: bytes) -> pa.BooleanArray:
    """Return a packed mask, padded with False to a whole number of bytes."""
    bits = zlib.decompress(packed)
    return pa.Array.from_buffers(pa.bool_(), 8 * len(bits), [None, pa.py_buffer(bits)])
