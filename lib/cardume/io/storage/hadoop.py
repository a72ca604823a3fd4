"""Reaches files through Hadoop, in the session's JVM."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from cardume.io.storage.base import Storage

_ATOMIC_SCHEMES = {"hdfs", "viewfs", "webhdfs", "swebhdfs", "ofs"}
_NOT_THE_USERS = re.compile(r"-default\.xml$|^Set by Spark( to default values| .*from AWS_\w+)?$")


@contextmanager
def java_errors() -> Iterator[None]:
    """Turn the JVM's exceptions into OSError, or FileNotFoundError for a missing file."""
    try:
        yield
    except Py4JJavaError as error:
        kind = error.java_exception.getClass().getSimpleName()
        failure = FileNotFoundError if kind == "FileNotFoundException" else OSError
        raise failure(error.java_exception.getMessage() or kind) from error
    except PySparkException as error:
        raise OSError(str(error)) from error


def resolve(spark: Any, location: str) -> tuple[str, Storage, str]:
    """Return the location's scheme, file system and path, as Hadoop resolves them."""
    with java_errors():
        path = spark._jvm.org.apache.hadoop.fs.Path(location)
        system = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
        uri = system.makeQualified(path).toUri()
        return uri.getScheme(), HadoopStorage(spark._jvm, system), uri.getPath()


def has_settings(spark: Any, pattern: str) -> bool:
    """Return whether the user or the site has set one of Hadoop's settings that match the pattern.

    Hadoop's defaults do not count, nor what Spark copies from the environment, which Arrow reads too.
    """
    settings = spark._jsparkSession.sessionState().newHadoopConf()
    sources = (settings.getPropertySources(key) for key in settings.getValByRegex(pattern))
    return any(not source or not _NOT_THE_USERS.search(source[-1]) for source in sources)


class HadoopStorage(Storage):
    """A Hadoop `FileSystem`, called through Py4J."""

    def __init__(self, jvm: Any, system: Any) -> None:
        self._hadoop = jvm.org.apache.hadoop
        self._streams = jvm.org.apache.commons.io.IOUtils  # Spark's own; not every Hadoop shades it
        self._system = system
        self.renames_atomically = system.getUri().getScheme() in _ATOMIC_SCHEMES

    def _path(self, path: str) -> Any:
        return self._system.makeQualified(self._hadoop.fs.Path(path))

    def uri(self, path: str) -> str:
        return self._path(path).toString()

    @java_errors()
    def exists(self, path: str) -> bool:
        return self._system.exists(self._path(path))

    @java_errors()
    def files(self, folder: str) -> list[str]:
        if not self.exists(folder):
            return []
        found = []
        statuses = self._system.listFiles(self._path(folder), True)
        while statuses.hasNext():
            found.append(statuses.next().getPath().toUri().getPath()[len(folder) + 1 :])
        return sorted(found)

    @java_errors()
    def names(self, folder: str) -> list[str]:
        statuses = self._system.listStatus(self._path(folder)) if self.exists(folder) else []
        return [status.getPath().getName() for status in statuses]

    @java_errors()
    def read(self, path: str, limit: int | None = None) -> bytes:
        size = self._system.getFileStatus(self._path(path)).getLen()
        stream = self._system.open(self._path(path))
        try:
            return bytes(self._streams.toByteArray(stream, min(size, limit or size)))
        finally:
            stream.close()

    @java_errors()
    def write(self, path: str, data: bytes) -> None:
        stream = self._system.create(self._path(path), True)
        try:
            stream.write(bytearray(data))
        finally:
            stream.close()

    @java_errors()
    def copy(self, source: str, target: str) -> None:
        system = self._system
        self._hadoop.fs.FileUtil.copy(
            system, self._path(source), system, self._path(target), False, system.getConf()
        )

    @java_errors()
    def rename(self, source: str, target: str) -> None:
        self._system.mkdirs(self._path(target).getParent())
        # Hadoop moves a folder *into* a target that exists, and reports failure by its result.
        if self.exists(target) or not self._system.rename(self._path(source), self._path(target)):
            raise OSError(f"could not rename {self.uri(source)} to {self.uri(target)}")

    @java_errors()
    def delete(self, path: str) -> None:
        if not self._system.delete(self._path(path), True) and self.exists(path):
            raise OSError(f"could not delete {self.uri(path)}")

    def delete_if_empty(self, folder: str) -> None:
        with suppress(OSError), java_errors():
            self._system.delete(self._path(folder), False)
