"""Opens with Spark's own readers what Arrow does not: catalog tables, text, ORC, and Hadoop's paths."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from cardume.engine.spark.session import analysed
from cardume.io.hive import keys_in
from cardume.io.read.folder_keys import key_schema
from cardume.io.read.formats import format_of
from cardume.io.read.lakes.finding import Lake
from cardume.io.read.listing import before_any_glob
from cardume.io.read.text.dialect import ReadOptions
from cardume.io.spark.connectors import read_with_connector
from cardume.io.spark.delimited import read_delimited, read_head
from cardume.io.spark.lakes import find_lake
from cardume.io.spark.table import SparkTable
from cardume.io.spark.where import blaming_where
from cardume.io.storage.locations import canonical_uris, escape_glob, locate

Opened = tuple[SparkTable, list[str]]  # with the URIs of its files


def open_frame(frame: DataFrame, reading: ReadOptions, wanted: Sequence[str]) -> Opened:
    """Return the rows of a DataFrame that meet `reading.where`."""
    files = [unquote(file) for file in frame.inputFiles()]
    table = SparkTable.of(frame).with_numbers_in_text(wanted, reading)
    if reading.where:
        with blaming_where(reading.where):
            table = replace(table, frame=analysed(frame.where(reading.where)))
    return table, files


def open_lake(
    spark: SparkSession, lake: Lake, reading: ReadOptions, wanted: Sequence[str]
) -> Opened | None:
    """Open a lake table through the session's connector, or return None if it has none."""
    frame = None if lake.kind == "hudi" else read_with_connector(spark, lake.kind, lake.root)
    if frame is None:
        return None
    table, files = open_frame(frame, reading, wanted)
    return table, [lake.root, *files]


def open_path(
    spark: SparkSession, location: str, reading: ReadOptions, wanted: Sequence[str]
) -> Opened:
    """Open a file, folder or glob that only Hadoop can list."""
    files: list[str] = []
    failure = None
    try:
        files = sorted(map(unquote, spark.read.format("binaryFile").load(location).inputFiles()))
    except Exception as error:  # a lake table's root may fail to list
        failure = error
    (literal,) = canonical_uris(spark, [_as_uri(spark, before_any_glob(location) or ".")])
    if lake := find_lake(spark, {posixpath.dirname(file) for file in files} or [literal]):
        (root,) = canonical_uris(spark, [lake.root])
        is_root = root == literal.rstrip("/") and before_any_glob(location) == location
        if is_root and (opened := open_lake(spark, lake, reading, wanted)):
            return opened
        raise lake.refusal(is_root)
    if failure:
        raise failure
    kind = format_of(files, lambda: read_head(spark, escape_glob(files[0])), reading)
    return open_files(spark, location, files, kind, reading, wanted)


def open_files(
    spark: SparkSession,
    location: str,
    files: list[str],
    kind: str,
    reading: ReadOptions,
    wanted: Sequence[str],
) -> Opened:
    """Open the `files` at a location, which are in this format."""
    literal = [escape_glob(file) for file in files[:100]]
    if kind == "csv":
        return read_delimited(spark, location, literal, reading, wanted), files
    reader = spark.read.format(kind).option("mergeSchema", len(files) > 1)
    if kind != "json":
        return open_frame(_load(reader, location, files), reading, wanted)[0], files

    is_array = read_head(spark, literal[0]).lstrip().startswith(b"[")
    reader = reader.options(mode="FAILFAST", multiLine=is_array)
    if reading.encoding:
        reader = reader.option("encoding", reading.encoding)
    frame = _load(reader, location, files)
    # Spark makes a column text if any of its values is, so every text column may hold numbers.
    table, _ = open_frame(frame, reading, frame.columns)
    return replace(table, converts_text=True), files


def _load(reader: DataFrameReader, location: str, files: list[str]) -> DataFrame:
    """Load the files. A key of their folders stays text if Spark would read 007 as 7."""
    frame = reader.load(location)
    in_folders = (keys_in(posixpath.dirname(file)) for file in files)
    keys = key_schema([{k: v for k, v in own.items() if k in frame.columns} for own in in_folders])
    texts = {key.name for key in keys if key.type == pa.string()}
    fields = [StructField(f.name, StringType()) if f.name in texts else f for f in frame.schema]
    if all(frame.schema[name].dataType == StringType() for name in texts):
        return frame
    return reader.schema(StructType(fields)).load(location)


def _as_uri(spark: SparkSession, path: str) -> str:
    if urlsplit(path).scheme:
        return path
    storage, inside = locate(spark, path)
    return storage.uri(inside)
