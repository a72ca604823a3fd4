"""Finds the file system of a path or URI: through Hadoop if there is a JVM, or else through Arrow."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from pyarrow import fs as arrow_fs

from cardume.engine.sessions import Session
from cardume.errors import InputError, SparkNeeded
from cardume.io.storage.arrow import ArrowStorage
from cardume.io.storage.base import Storage
from cardume.io.storage.local import LocalStorage

_URI = re.compile(r"(\w+:(?://[^/]*)?)(/.*)", re.DOTALL)
_ARROW_SCHEMES = {"s3a": "s3", "s3n": "s3"}
# The object stores that Arrow reaches, with the prefixes of Hadoop's settings for them.
_OBJECT_STORES = {"s3": "s3a?", "s3a": "s3a", "gs": "gs", "abfs": "azure", "abfss": "azure"}


def locate(spark: Session, location: str, follow_links: bool = True) -> tuple[Storage, str]:
    """Return the file system of a path or URI, and the path within it.

    Raise `SparkNeeded` if there is no session and the location is not local.
    """
    if spark is None and _scheme(location) not in ("", "file"):
        raise SparkNeeded(f"{location} is not a local path")
    try:
        scheme, storage, path = _resolve(spark, location)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach {location}: {error}") from error
    if scheme != "file":
        return storage, path
    return LocalStorage(), (os.path.realpath if follow_links else os.path.abspath)(path)


def locate_with_arrow(spark: Session, location: str) -> tuple[Storage, str] | None:
    """Return a storage that has an Arrow `system` for reading the location, or None if there is none.

    An object store is left to Hadoop if the session has an endpoint or credentials for it, as Arrow
    might otherwise reach another store, or the same one as someone else.
    """
    scheme = _scheme(location)
    if spark is None or scheme in ("", "file"):
        storage, path = locate(spark, location, follow_links=False)
        return (storage, path) if storage.system else None
    if scheme in _OBJECT_STORES and not _has_access_settings(spark, _OBJECT_STORES[scheme]):
        with suppress(OSError, ValueError):
            return _with_arrow(location)[1:]
    return None


def _has_access_settings(spark: Any, store: str) -> bool:
    """Return whether the session says where an object store is, or as whom to reach it."""
    from cardume.engine.spark.session import is_connect

    pattern = rf"fs\.{store}\..*(endpoint|key|credential|auth|role|token|url)"
    if not is_connect(spark):
        from cardume.io.storage.hadoop import has_settings

        return has_settings(spark, pattern)
    with suppress(Exception):  # a platform that hides its settings may have any
        return any(re.search(pattern, row.key) for row in spark.sql("SET").collect())
    return True


def _scheme(location: str) -> str:
    return (
        urlsplit(location).scheme if _URI.match(location + "/") or "file:" in location[:5] else ""
    )


def _resolve(spark: Any, location: str) -> tuple[str, Storage, str]:
    """Return the location's scheme, file system and path."""
    if spark is None:
        return _with_arrow(location)
    from cardume.engine.spark.session import is_connect

    if is_connect(spark):
        return _with_arrow(location)
    from cardume.io.storage.hadoop import resolve

    try:
        return resolve(spark, location)
    except OSError as error:
        if _scheme(location) in _OBJECT_STORES and re.search("not found|No FileSystem", str(error)):
            return _with_arrow(location)  # this Spark has no connector for the store
        raise


def _with_arrow(location: str) -> tuple[str, Storage, str]:
    """Return the location's scheme, file system and path, as Arrow resolves them."""
    scheme = _scheme(location)
    if scheme in ("", "file"):
        return "file", LocalStorage(), location.removeprefix("file:").removeprefix("//")
    _, _, rest = location.partition("://")
    authority, _, key = rest.partition("/")
    arrow_scheme = _ARROW_SCHEMES.get(scheme, scheme)
    query = _s3_query() if arrow_scheme == "s3" else ""
    system, root = arrow_fs.FileSystem.from_uri(f"{arrow_scheme}://{authority}/{query}")
    storage = ArrowStorage(system, f"{scheme}://{authority}", root.rstrip("/"))
    return scheme, storage, "/" + key.strip("/")


def _s3_query() -> str:
    """Return the region and endpoint from AWS's environment variables, as a URI's query.

    Without a region, Arrow would ask Amazon for the bucket's.
    """
    given = {
        "region": os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION"),
        "endpoint_override": os.getenv("AWS_ENDPOINT_URL"),
    }
    return "?" + urlencode({key: value for key, value in given.items() if value})


def escape_glob(path: str) -> str:
    """Escape the wildcards in a path, so that Spark reads it literally."""
    return "".join(f"\\{char}" if char in "[]{}*?\\" else char for char in path)


def canonical_uris(spark: Session, locations: Iterable[str]) -> Iterator[str]:
    """Yield each location as a URI that can be compared with others, with local links resolved.

    Each remote file system is asked only once, for the spelling of its root.
    """
    roots: dict[str, str | None] = {}
    for location in locations:
        match = _URI.fullmatch(location)
        root, path = (match[1], match[2]) if match else (location, "")
        if root == "file:" or root == "file://":
            yield LocalStorage().uri(os.path.realpath(path))
            continue
        if root not in roots:
            roots[root] = None
            with suppress(InputError):  # what we cannot reach, we cannot overwrite
                storage, inside = locate(spark, root + "/")
                roots[root] = storage.uri(inside).rstrip("/")
        yield (roots[root] or root) + path
