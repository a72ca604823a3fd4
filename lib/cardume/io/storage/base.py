"""The operations that every file system must offer."""

from abc import ABC, abstractmethod

from pyarrow import fs as arrow_fs


class Storage(ABC):
    """One file system. Paths are absolute within it, and every failure is an OSError."""

    renames_atomically: bool
    system: arrow_fs.FileSystem | None = None  # None if only Hadoop reaches the files
    root = ""  # what Arrow puts before a path, such as a bucket's name

    @abstractmethod
    def uri(self, path: str) -> str:
        """Return the URI by which Spark names the path."""

    @abstractmethod
    def exists(self, path: str) -> bool:
        """Return whether there is a file or a folder at the path."""

    @abstractmethod
    def files(self, folder: str) -> list[str]:
        """Return the sorted relative paths of all files under the folder, at any depth.

        The result is `[""]` if the path is itself a file, and `[]` if it does not exist.
        """

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """Return the names of the files and folders directly in the folder, if it exists."""

    @abstractmethod
    def read(self, path: str, limit: int | None = None) -> bytes:
        """Return a file's bytes, or only the first `limit` of them."""

    @abstractmethod
    def write(self, path: str, data: bytes) -> None:
        """Create or replace a file, and any folder above it."""

    @abstractmethod
    def copy(self, source: str, target: str) -> None:
        """Copy one file."""

    @abstractmethod
    def rename(self, source: str, target: str) -> None:
        """Move a file, or where renames are atomic a folder, to a path that does not exist."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Delete a file or a whole folder, if it exists."""

    @abstractmethod
    def delete_if_empty(self, folder: str) -> None:
        """Delete the folder if it holds nothing, and ignore any failure."""
