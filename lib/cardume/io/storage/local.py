"""Reaches files on a mounted file system."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from pyarrow import fs as arrow_fs

from cardume.io.storage.base import Storage


class LocalStorage(Storage):
    """The file system of `file:` paths.

    It bypasses Hadoop, which would fall back from a failed rename to a copy, and fork for each
    file.
    """

    renames_atomically = True
    system = arrow_fs.LocalFileSystem()

    def uri(self, path: str) -> str:
        return f"file://{path}"

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def files(self, folder: str) -> list[str]:
        if os.path.isfile(folder):
            return [""]
        found = (path for path in Path(folder).rglob("*") if path.is_symlink() or not path.is_dir())
        return sorted(str(path.relative_to(folder)) for path in found)

    def names(self, folder: str) -> list[str]:
        return os.listdir(folder) if os.path.isdir(folder) else []

    def read(self, path: str, limit: int | None = None) -> bytes:
        with open(path, "rb") as file:
            return file.read(limit)

    def write(self, path: str, data: bytes) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(path).write_bytes(data)

    def copy(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.copyfile(source, target)

    def rename(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(source, target)

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            if os.path.isdir(path):
                shutil.rmtree(path)
            else:
                os.remove(path)

    def delete_if_empty(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(folder)
