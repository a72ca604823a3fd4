"""Reads CSV and TSV files in this process, without Spark."""

import posixpath
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from cardume.data.number_format import NumberFormat
from cardume.errors import InputError
from cardume.io.read.splits import InputFile
from cardume.io.read.text.dialect import HEAD_LINES, ReadOptions, find_number_formats, inspect_head
from cardume.io.read.text.records import parse_piece
from cardume.numeric.parallel import cores

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".deflate": "gzip"}
_CHUNK_BYTES = 16 * 2**20
_HEAD_CHUNK_BYTES = 2**18


@dataclass(frozen=True)
class TextTable:
    """A table in text files."""

    schema: pa.Schema
    number_formats: Mapping[int, NumberFormat]  # by position, of the text columns that hold numbers
    read: Callable[[], list[pa.RecordBatch]]  # gives the rows in the order of the files


def read_delimited_files(
    files: Sequence[InputFile], reading: ReadOptions, wanted: Sequence[str]
) -> TextTable:
    """Return the files as a table of text columns, having read only the head of one.

    The dialect comes from the first file that is not blank. The names in `wanted` help to tell the
    header from a title above it.
    """
    heads = ((file.path, _read_head(file)) for file in files)
    path, head = next(((path, head) for path, head in heads if head.strip()), ("", b""))
    dialect, samples = inspect_head(head, path, reading, wanted)
    named = dict(enumerate(zip(dialect.columns, samples, strict=True)))
    schema = with_key_columns(pa.schema(dict.fromkeys(dialect.columns, pa.string())), files)

    def read() -> list[pa.RecordBatch]:
        return [
            with_keys(batch, file, schema)
            for file in files
            for batch in parse_piece(read_chunks(file), dialect, file.path, threads=cores() > 1)
        ]

    return TextTable(schema, find_number_formats(named, reading, dialect.is_comma_free), read)


def read_chunks(file: InputFile, size: int = _CHUNK_BYTES) -> Generator[bytes, None, None]:
    """Yield the file's bytes, decompressed as its suffix says."""
    codec = _CODECS.get(posixpath.splitext(file.path)[1].lower())
    with file.system.open_input_stream(file.path, compression=codec) as stream:
        try:
            yield from iter(lambda: stream.read(size), b"")
        except OSError as error:
            if codec is None:
                raise
            raise InputError(f"it cannot be unpacked as {codec}: {error}") from None


def with_key_columns(schema: pa.Schema, files: Iterable[InputFile]) -> pa.Schema:
    """Append a text column for each key of the files' folders, unless a column has its name."""
    keys = dict.fromkeys(key for file in files for key in file.keys if key not in schema.names)
    return pa.schema([*schema, *(pa.field(key, pa.string()) for key in keys)])


def with_keys(batch: pa.RecordBatch, file: InputFile, schema: pa.Schema) -> pa.RecordBatch:
    """Fill the columns that `with_key_columns` has appended to `schema`."""
    keys = [
        pa.repeat(pa.scalar(file.keys.get(key), pa.string()), len(batch))
        for key in schema.names[batch.num_columns :]
    ]
    return pa.record_batch([*batch.columns, *keys], schema=schema)


def _read_head(file: InputFile) -> bytes:
    """Return the file's first `HEAD_LINES` lines, decompressed but not decoded."""
    head = b""
    with closing(read_chunks(file, _HEAD_CHUNK_BYTES)) as chunks:
        for chunk in chunks:
            head += chunk
            if max(head.count(b"\n"), head.count(b"\r")) > HEAD_LINES or len(head) > _CHUNK_BYTES:
                end = b"\n" if b"\n" in head else b"\r"
                return end.join(head.split(end, HEAD_LINES)[:-1]) + end if end in head else head
    return head
