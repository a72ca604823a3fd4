"""Opens ORC files as splits, for runs without Spark."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import orc

from cardume.io.read.columnar.common import batch_rows, for_each_file, reading, row_bytes
from cardume.io.read.columnar.merging import conform, merge_schemas
from cardume.io.read.splits import InputFile, Splits


def open_orc(files: Sequence[InputFile], keys: pa.Schema) -> Splits:
    """Return the files as one table, whose last columns are the `keys` of their folders."""
    footers = list(zip(files, for_each_file(_read_footer, files), strict=True))
    schema = merge_schemas({file.uri: stored for file, (stored, _) in footers}, keys)
    width = row_bytes(schema, [file for file, (_, counts) in footers if counts][:1], _first_stripe)
    splits = [
        OrcSplit(file, keys, stripe, rows, round(rows * width))
        for file, (_, counts) in footers
        for stripe, rows in enumerate(counts)
        if rows
    ]
    return Splits(schema, splits, [file.uri for file in files])


@dataclass(frozen=True)
class OrcSplit:
    """One stripe of a file."""

    file: InputFile
    keys: pa.Schema
    stripe: int
    rows: int
    size: int

    def read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Yield the columns of `schema`, from the file as it was listed."""
        self.file.confirm_unchanged()
        with _opened(self.file) as reader:
            names = [name for name in reader.schema.names if name in schema.names]
            stripe = _read_columns(reader, self.stripe, names) if names else pa.record_batch({})
        self.file.confirm_unchanged()
        step = batch_rows(schema, self.rows, self.size)
        for start in range(0, self.rows, step):
            columns = {name: stripe[name].slice(start, step) for name in names}
            yield conform(columns, min(step, self.rows - start), schema, self.file, self.keys)


@contextmanager
def _opened(file: InputFile) -> Iterator[orc.ORCFile]:
    with reading(file, "ORC"), file.system.open_input_file(file.path) as stream:
        yield orc.ORCFile(stream)


def _read_columns(reader: orc.ORCFile, stripe: int, names: list[str]) -> pa.RecordBatch:
    """Return at least these columns of a stripe. Arrow would take a dot in a name for a path."""
    return reader.read_stripe(stripe, None if any("." in name for name in names) else names)


def _read_footer(file: InputFile) -> tuple[pa.Schema, list[int]]:
    """Return a file's schema, and the number of rows in each stripe."""
    with _opened(file) as reader:
        if reader.nstripes <= 1:
            return reader.schema, [reader.nrows] if reader.nrows else []
        # Arrow does not tell how many rows a stripe has, so a narrow column is read to count them.
        narrow = min(reader.schema, key=lambda field: not pa.types.is_primitive(field.type)).name
        stripes = range(reader.nstripes)
        return reader.schema, [len(_read_columns(reader, at, [narrow])) for at in stripes]


def _first_stripe(file: InputFile, names: list[str]) -> pa.RecordBatch:
    with _opened(file) as reader:
        stored = [name for name in reader.schema.names if name in names]
        return _read_columns(reader, 0, stored).select(stored) if stored else pa.record_batch({})
