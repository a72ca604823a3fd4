"""Reads a Delta or Iceberg table by its path, through the Spark session's own connector."""

import re

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from cardume.io.read.lakes.iceberg_metadata import current_metadata, is_metadata_file
from cardume.io.storage.locations import escape_glob

_DELTA_UNCONFIGURED = "DELTA_CONFIGURE_SPARK_SESSION_WITH_EXTENSION_AND_CATALOG"


def read_with_connector(spark: SparkSession, kind: str, uri: str) -> DataFrame | None:
    """Return the current snapshot of a "delta" or "iceberg" table, or None without a connector.

    Delta's connector counts as absent if the session has its jar but not its settings. Any other
    failure of a connector is raised.
    """
    if not _has_connector(spark, kind):
        return None
    if kind == "iceberg" and not is_metadata_file(uri):
        # Given the root, the connector finds only v3.metadata.json, and not what catalogs write.
        uri = _iceberg_metadata_file(spark, uri.rstrip("/"))
    try:
        return _load(spark, kind, uri)
    except Exception as error:
        if _DELTA_UNCONFIGURED in str(error):
            return None
        raise


def _load(spark: SparkSession, kind: str, uri: str | None) -> DataFrame:
    frame = spark.read.format(kind).load(uri)
    _ = frame.schema  # under Connect, nothing is resolved until it is asked for
    return frame


def _has_connector(spark: SparkSession, kind: str) -> bool:
    """Load no path at all, which a connector refuses in other words than Spark does without one."""
    try:
        _load(spark, kind, None)
    except Exception as error:
        return not re.search(rf"DATA_SOURCE_NOT_FOUND.*\b{kind}\b", str(error))
    return True


def _iceberg_metadata_file(spark: SparkSession, uri: str) -> str:
    """Return the URI of the current metadata file. Spark lists, as Arrow may have no access."""
    folder = f"{uri}/metadata"
    reader = spark.read.format("binaryFile").option("pathGlobFilter", "*.{json,json.gz,text}")
    listing = reader.load(escape_glob(folder)).select(
        F.substring_index("path", "/", -1), F.unix_millis("modificationTime")
    )

    def read(name: str) -> bytes:
        file = spark.read.format("binaryFile").load(escape_glob(f"{folder}/{name}"))
        return b"".join(row.content for row in file.select("content").collect())

    modified = {row[0]: row[1] for row in listing.collect()}
    return f"{folder}/{current_metadata(uri, modified, read)}"
