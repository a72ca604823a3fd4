"""Opens Parquet files as splits, which keep every type and the files' metadata."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq

from cardume.errors import InputError
from cardume.io import nested
from cardume.io.hive import KEY_TYPES
from cardume.io.metadata import geometry, pandas
from cardume.io.read.columnar.calendars import as_proleptic, legacy_calendar
from cardume.io.read.columnar.common import batch_rows, for_each_file, reading, row_bytes
from cardume.io.read.columnar.merging import conform, merge_schemas
from cardume.io.read.splits import InputFile, Splits
from cardume.numeric.parallel import cores

_TINY_BYTES = 4 * 2**20  # row groups share a split until it is this large
_BUFFER_BYTES = 2**20
_SAMPLE_ROWS = 1024


def open_parquet(files: Sequence[InputFile], keys: pa.Schema) -> Splits:
    """Return the files as one table, whose last columns are the `keys` of their folders."""
    footers = list(zip(files, for_each_file(_read_footer, files), strict=True))
    schema = merge_schemas({file.uri: footer.schema for file, footer in footers}, keys)
    width = row_bytes(schema, [file for file, footer in footers if any(footer.rows)], _first_rows)
    splits = [
        split
        for file, footer in footers
        for split in _cut(_Source(file, keys, footer.index), footer, width)
    ]
    unlisted = frozenset(footer.index.name for _, footer in footers if footer.index)
    return Splits(schema, splits, [file.uri for file in files], unlisted)


def recorded_keys(file: InputFile) -> pa.Schema | None:
    """Return the types of the keys of a file's folders, if we wrote the file and so recorded them."""
    if file.keys:
        with suppress(InputError, KeyError), _opened(file) as parquet:  # it may never need reading
            stored = base64.b64decode((parquet.metadata.metadata or {})[KEY_TYPES])
            return pa.ipc.read_schema(pa.py_buffer(stored))
    return None


@dataclass(frozen=True)
class _Footer:
    """A file's schema, and the rows and uncompressed bytes of each row group."""

    schema: pa.Schema
    rows: list[int]
    sizes: list[int]
    index: pandas.NamedRange | None  # which the schema has as its last column


@dataclass(frozen=True, eq=False)
class _Source:
    """What the splits of one file share. It is hashed by identity, so no run sees another's footer."""

    file: InputFile
    keys: pa.Schema
    index: pandas.NamedRange | None


@dataclass(frozen=True)
class ParquetSplit:
    """Consecutive row groups of one file."""

    source: _Source
    groups: range
    first_row: int
    rows: int
    size: int

    def read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Yield the columns of `schema`. Each batch is read from the file as it was listed."""
        file = self.source.file
        row = self.first_row
        file.confirm_unchanged()
        with _opened(file, _metadata(self.source)) as parquet:
            for columns, rows in self._read_stored(parquet, schema):
                file.confirm_unchanged()
                if index := self.source.index:
                    columns[index.name] = index.values(row, rows)
                row += rows
                yield conform(columns, rows, schema, file, self.source.keys)
        file.confirm_unchanged()

    def _read_stored(
        self, parquet: pq.ParquetFile, schema: pa.Schema
    ) -> Iterator[tuple[dict[str, pa.Array], int]]:
        """Yield those columns of `schema` that the file has, with their number of rows."""
        step = batch_rows(schema, self.rows, self.size)
        if not (leaves := _leaves(parquet, schema.names)):
            yield from (({}, min(step, self.rows - start)) for start in range(0, self.rows, step))
            return
        stored = parquet.schema_arrow
        # Arrow cannot join the dictionaries of two row groups inside a nested column.
        apart = len(self.groups) > 1 and any(map(_nests_dictionary, stored.types))
        if calendar := legacy_calendar(stored):
            stored = _stored_schema(parquet)
        for groups in [[group] for group in self.groups] if apart else [list(self.groups)]:
            for batch in parquet.reader.iter_batches(step, groups, leaves, use_threads=cores() > 1):
                columns = {
                    name: calendar.rebase(column, stored.field(name).type) if calendar else column
                    for name, column in zip(batch.schema.names, batch.columns, strict=True)
                }
                yield columns, batch.num_rows


@contextmanager
def _opened(
    file: InputFile, metadata: pq.FileMetaData | None = None, whole_chunks: bool = True
) -> Iterator[pq.ParquetFile]:
    """Open a file. A remote one is fetched in few requests, unless only its first rows are wanted."""
    with reading(file, "Parquet"), file.system.open_input_file(file.path) as stream:
        yield pq.ParquetFile(
            stream,
            metadata=metadata,
            pre_buffer=whole_chunks and file.system.type_name != "local",
            buffer_size=_BUFFER_BYTES,
            coerce_int96_timestamp_unit="us",  # nanoseconds overflow after the year 2262
        )


@lru_cache(maxsize=8)
def _metadata(source: _Source) -> pq.FileMetaData:
    """Return a file's footer, which would otherwise be parsed again for each of its row groups."""
    with _opened(source.file) as parquet:
        return parquet.metadata


def _read_footer(file: InputFile) -> _Footer:
    with _opened(file) as parquet:
        groups = [parquet.metadata.row_group(at) for at in range(parquet.num_row_groups)]
        schema, index = pandas.with_index_column(_stored_schema(parquet), parquet.metadata.num_rows)
        return _Footer(
            as_proleptic(schema),
            [group.num_rows for group in groups],
            [group.total_byte_size for group in groups],
            index,
        )


def _stored_schema(parquet: pq.ParquetFile) -> pa.Schema:
    """Return the file's schema, with what Arrow leaves out of it."""
    schema = parquet.schema_arrow
    columns = map(parquet.schema.column, range(parquet.metadata.num_columns))
    fields = [
        _stored_field(field, [next(columns) for _ in nested.leaf_types(field.type)])
        for field in schema
    ]
    # The footer's own keys count too: Arrow hides those that were added after its stored schema.
    metadata = (parquet.metadata.metadata or {}) | (schema.metadata or {})
    for key in (b"ARROW:schema", KEY_TYPES):
        metadata.pop(key, None)
    return pa.schema(fields, metadata or None)


def _stored_field(field: pa.Field, columns: Sequence[pq.ColumnSchema]) -> pa.Field:
    """Return a field that these columns store, with INT96 as the instants that Spark means by it."""
    is_int96 = (column.physical_type == "INT96" for column in columns)
    instant = pa.timestamp("us", "UTC")
    kind = nested.map_leaves(field.type, lambda leaf: instant if next(is_int96) else leaf)
    return geometry.remember(field.with_type(kind), columns[0])


def _leaves(parquet: pq.ParquetFile, names: Sequence[str]) -> list[int]:
    """Return the Parquet columns that store these columns. By name, Arrow takes a dot for a path."""
    wanted = set(names)
    return [at for at, path in enumerate(parquet.reader.column_paths) if path[0] in wanted]


def _nests_dictionary(kind: pa.DataType) -> bool:
    return not pa.types.is_dictionary(kind) and any(
        map(pa.types.is_dictionary, nested.leaf_types(kind))
    )


def _first_rows(file: InputFile, names: list[str]) -> pa.RecordBatch:
    with _opened(file, whole_chunks=False) as parquet:
        groups = range(parquet.num_row_groups)
        first = next(at for at in groups if parquet.metadata.row_group(at).num_rows)
        leaves = _leaves(parquet, names)
        batches = parquet.reader.iter_batches(_SAMPLE_ROWS, [first], leaves, use_threads=False)
        return next(batches, pa.record_batch({}))


def _cut(source: _Source, footer: _Footer, width: float) -> Iterator[ParquetSplit]:
    """Yield a split for each row group, or for each run of tiny ones. Rows take `width` bytes."""
    sizes = [
        max(size, round(rows * width)) for rows, size in zip(footer.rows, footer.sizes, strict=True)
    ]
    first_row = 0
    start = 0
    size = 0
    for stop in range(1, len(sizes) + 1):
        size += sizes[stop - 1]
        if stop == len(sizes) or size + sizes[stop] > _TINY_BYTES:
            if rows := sum(footer.rows[start:stop]):
                yield ParquetSplit(source, range(start, stop), first_row, rows, size)
            first_row += rows
            start = stop
            size = 0
