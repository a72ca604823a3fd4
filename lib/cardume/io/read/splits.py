"""Files that Arrow opens, and the *splits* that tasks read from them without Spark's help."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa
from pyarrow import fs as arrow_fs

from cardume.errors import CardumeError


@dataclass(frozen=True)
class InputFile:
    """A file as it was when the run listed it."""

    system: arrow_fs.FileSystem
    path: str  # within `system`
    uri: str  # as Spark names it
    size: int
    modified: int | None  # nanoseconds
    # The `key=value` folders between INPUT and the file, outermost first. None stands for null.
    keys: Mapping[str, str | None] = field(default_factory=dict)

    def confirm_unchanged(self) -> None:
        """Raise if the file has been rewritten or deleted since it was listed."""
        now = self.system.get_file_info(self.path)
        times = {self.modified}
        if self.modified and not isinstance(self.system, arrow_fs.LocalFileSystem):
            # An object store may list milliseconds, yet give one object's time in whole seconds.
            times.add(self.modified - self.modified % 10**9)
        if now.size != self.size or now.mtime_ns not in times:
            raise CardumeError(
                f"{self.uri} changed during the run; run again when nothing is writing to it"
            )


class Split(Protocol):
    """Some consecutive rows of a table, which any task can read. It is small, and can be pickled."""

    @property
    def rows(self) -> int:
        """Return the number of rows, or an upper bound if some may have been deleted."""

    @property
    def size(self) -> int:
        """Return about how many bytes all its columns take in memory."""

    def read(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Yield the columns of `schema`, which are one or more of the table's, in its types.

        Every call gives the same rows in the same order, whichever columns it asks for. No batch
        is much larger than 64 MiB.
        """


@dataclass(frozen=True)
class Splits:
    """A table as its splits, in the order of its rows."""

    schema: pa.Schema  # with the metadata that the result's files are to keep
    splits: Sequence[Split]
    files: Sequence[str]  # the URIs of all that the splits read
    # These are columns that the files do not store, and globs pass over.
    unlisted: frozenset[str] = frozenset()
