"""Looks for lake tables with Spark's listing, on the file systems that Arrow cannot reach."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import unquote

from pyspark.sql import SparkSession

from cardume.io.read.lakes.finding import MARKERS, Lake, enclosing_folders
from cardume.io.storage.locations import canonical_uris, escape_glob

_FOLDERS_PER_GLOB = 64
_GLOBS_AT_ONCE = 8


def find_lake(spark: SparkSession, paths: Iterable[str]) -> Lake | None:
    """Return the lake table that one of these files or folders is, or lies in."""
    groups = [
        (system, folders[start : start + _FOLDERS_PER_GLOB])
        for system, folders in enclosing_folders(canonical_uris(spark, paths)).items()
        for start in range(0, len(folders), _FOLDERS_PER_GLOB)
    ]
    with ThreadPoolExecutor(_GLOBS_AT_ONCE) as pool:
        listings = pool.map(partial(_markers_in, spark), groups)
        return Lake.with_markers(file for listing in listings for file in listing)


def _markers_in(spark: SparkSession, group: tuple[str, list[str]]) -> list[str]:
    """Return the markers in a group of folders on one file system.

    Spark does the listing, because under Connect only the server may have access.
    """
    system, folders = group
    prefixes = ",".join(
        escape_glob(f"{folder}/".lstrip("/")).replace(",", "\\,") for folder in folders
    )
    endings = ",".join(pattern for _, pattern in MARKERS.values())
    try:
        reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
        found = reader.load(f"{system}/{{{prefixes}}}{{{endings}}}").inputFiles()
    except Exception as error:
        if "PATH_NOT_FOUND" in str(error) or len(folders) == 1:
            return []
        # A folder that we may not list must not hide the others.
        halves = folders[: len(folders) // 2], folders[len(folders) // 2 :]
        return [file for half in halves for file in _markers_in(spark, (system, half))]
    return [unquote(file) for file in found]
