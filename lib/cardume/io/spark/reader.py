"""Opens INPUT: a file, folder, glob or URI, or `table:NAME`."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import StringType

from cardume.data.names import normalise_name
from cardume.engine.spark.session import analysed
from cardume.errors import CardumeError, InputError, root_cause
from cardume.io.read.columns import quoted
from cardume.io.read.delimited import read_delimited, read_head
from cardume.io.read.dialect import HEAD_LINES, ReadOptions, find_number_formats
from cardume.io.read.lakes import refuse_lake_tables
from cardume.io.read.table import SparkTable
from cardume.io.storage.locations import escape_glob, locate

TABLE_PREFIX = "table:"
_COMPRESSED = (".gz", ".bz2", ".zst", ".deflate", ".lz4", ".snappy")
_BY_SUFFIX = {
    ".parquet": "parquet",
    ".orc": "orc",
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_BY_FIRST_BYTES = {b"PAR1": "parquet", b"ORC": "orc", b"{": "json"}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class OpenedInput:
    """An opened input, and the files that it reads."""

    table: SparkTable
    files: list[str]  # URIs


def open_location(
    spark: SparkSession, location: str, reading: ReadOptions, features: Sequence[str]
) -> OpenedInput:
    """Detect the input's format, and return it as a table that is filtered by `reading.where`.

    The names in `features` help to tell a header from a title, and say in which text columns to
    look for numbers.
    """
    with _as_input_error(f"cannot read {location}"):
        if location.startswith(TABLE_PREFIX):
            frame = spark.table(location.removeprefix(TABLE_PREFIX))
            table = SparkTable(frame)
            files = [unquote(file) for file in frame.inputFiles()]
        else:
            files = _list_files(spark, location)
            literal = [escape_glob(file) for file in files[:100]]
            kind = reading.input_format or _format_of(spark, files, literal)
            if kind == "csv":
                table = read_delimited(spark, location, literal, reading, features)
                return OpenedInput(replace(table, is_text=True), files)
            if kind == "json":
                table = _read_json(spark, location, literal, reading)
            else:
                reader = spark.read.option("mergeSchema", len(files) > 1)
                table = SparkTable(reader.format(kind).load(location))
        if not table.number_formats:  # a result keeps a feature as text if it had unreadable cells
            table = _with_number_formats(table.frame, reading, features)
        analysed(table.frame)
    if reading.where:
        with _as_input_error(f"cannot apply --where {reading.where}"):
            table = replace(table, frame=analysed(table.frame.where(reading.where)))
    return OpenedInput(table, files)


@contextmanager
def _as_input_error(doing: str) -> Iterator[None]:
    """Turn any failure in the block into an InputError whose message starts with `doing`."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, CardumeError) else root_cause(error)
        raise InputError(f"{doing}: {cause}") from error


def _list_files(spark: SparkSession, location: str) -> list[str]:
    """Return the files' URIs, none of which lies in a lake table."""
    files: list[str] = []
    try:
        files = sorted(map(unquote, spark.read.format("binaryFile").load(location).inputFiles()))
    finally:  # a table's root may list as empty, or fail to
        folders = {posixpath.dirname(file) for file in files}
        refuse_lake_tables(spark, folders or [_before_any_glob(spark, location)])
    return files


def _before_any_glob(spark: SparkSession, location: str) -> str:
    """Return the longest leading path that has no wildcard, as a URI."""
    literal = re.sub(r"[^/]*(?<!\\)[*?\[{].*", "", location, flags=re.DOTALL) or "."
    if urlsplit(literal).scheme:
        return literal
    storage, path = locate(spark, literal)
    return storage.uri(path)


def _format_of(spark: SparkSession, files: list[str], literal: list[str]) -> str:
    """Return the files' format, from their suffixes or else from the first file's first bytes.

    `literal` has the first files' URIs with their wildcards escaped.
    """
    if not files:
        raise InputError(
            "it holds no files; for files in subfolders, give a glob such as 'folder/*/*'"
        )
    if any(posixpath.basename(file) == "summary.json" for file in files):
        raise InputError("it is a result folder; give its rows/")
    examples = {}
    for file in files:
        stem, suffix = posixpath.splitext(file.lower())
        if suffix in _COMPRESSED:
            suffix = posixpath.splitext(stem)[1]
        examples[_BY_SUFFIX.get(suffix)] = file
    if len(examples) > 1:
        first, second = (posixpath.basename(file) for file in list(examples.values())[:2])
        raise InputError(f"it mixes files such as {first} and {second}; pick one kind with a glob")
    if kind := next(iter(examples)):
        return kind
    head = read_head(spark, literal[0]).lstrip()
    if head.startswith(_WORKBOOKS):
        raise InputError("it is a workbook or a zip archive; save or unpack it as CSV")
    return next((kind for start, kind in _BY_FIRST_BYTES.items() if head.startswith(start)), "csv")


def _read_json(
    spark: SparkSession, location: str, files: list[str], reading: ReadOptions
) -> SparkTable:
    """Read JSON Lines or a JSON array.

    Spark makes a column text if any of its values is, so every text column may hold numbers.
    """
    is_array = read_head(spark, files[0]).lstrip().startswith(b"[")
    reader = spark.read.options(mode="FAILFAST", multiLine=is_array)
    if reading.encoding:
        reader = reader.option("encoding", reading.encoding)
    frame = reader.json(location)
    return _with_number_formats(frame, reading, frame.columns)


def _with_number_formats(
    frame: DataFrame, reading: ReadOptions, names: Sequence[str]
) -> SparkTable:
    """Return the frame as a table, with the formats of the named text columns that hold numbers."""
    wanted = {normalise_name(term) for name in names for term in (name, *name.split(","))}
    texts = {
        at: field.name
        for at, field in enumerate(frame.schema)
        if field.dataType == StringType() and normalise_name(field.name) in wanted
    }
    columns = [sql.col(quoted(name)) for name in texts.values()]
    head = frame.select(columns).head(HEAD_LINES) if texts else []
    samples = {
        position: (name, pa.array([row[at] for row in head], pa.string()))
        for at, (position, name) in enumerate(texts.items())
    }
    return SparkTable(frame, find_number_formats(samples, reading, comma_free=True))
