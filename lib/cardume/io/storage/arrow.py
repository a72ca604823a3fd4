"""Reaches files through `pyarrow.fs`, which needs no JVM."""

from contextlib import suppress

import pyarrow as pa
from pyarrow import fs as arrow_fs

from cardume.io.storage.base import Storage


class ArrowStorage(Storage):
    """A remote file system that Arrow supports.

    `prefix` is the scheme and authority that Spark puts before a path.
    """

    system: arrow_fs.FileSystem

    def __init__(self, system: arrow_fs.FileSystem, prefix: str, root: str) -> None:
        self.system = system
        self._prefix = prefix
        self.root = root
        self.renames_atomically = system.type_name == "hdfs"

    def _kind(self, path: str) -> arrow_fs.FileType:
        return self.system.get_file_info(self.root + path).type

    def _list(self, folder: str, recursive: bool) -> list[arrow_fs.FileInfo]:
        selector = arrow_fs.FileSelector(
            self.root + folder, allow_not_found=True, recursive=recursive
        )
        return self.system.get_file_info(selector)

    def uri(self, path: str) -> str:
        return self._prefix + path

    def exists(self, path: str) -> bool:
        return self._kind(path) != arrow_fs.FileType.NotFound

    def files(self, folder: str) -> list[str]:
        if self._kind(folder) == arrow_fs.FileType.File:
            return [""]
        start = len(self.root + folder) + 1
        return sorted(
            info.path[start:] for info in self._list(folder, recursive=True) if info.is_file
        )

    def names(self, folder: str) -> list[str]:
        return [info.base_name for info in self._list(folder, recursive=False)]

    def read(self, path: str, limit: int | None = None) -> bytes:
        with self.system.open_input_file(self.root + path) as file:
            return file.read(min(file.size(), limit or file.size()))

    def write(self, path: str, data: bytes) -> None:
        with self.system.open_output_stream(self.root + path, compression=None) as file:
            file.write(pa.py_buffer(data))

    def copy(self, source: str, target: str) -> None:
        self.system.copy_file(self.root + source, self.root + target)

    def rename(self, source: str, target: str) -> None:
        self.system.move(self.root + source, self.root + target)

    def delete(self, path: str) -> None:
        kind = self._kind(path)
        if kind == arrow_fs.FileType.File:
            self.system.delete_file(self.root + path)
        elif kind == arrow_fs.FileType.Directory:
            self.system.delete_dir(self.root + path)

    def delete_if_empty(self, folder: str) -> None:
        with suppress(OSError):
            if not self.files(folder):
                self.delete(folder)
