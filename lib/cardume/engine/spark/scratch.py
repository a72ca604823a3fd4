"""Files in a shared folder, which take the place of Spark's cache where a session has none.

Each cache is a folder. A task writes its elements and its records there as two Arrow streams of
chunks. Every attempt has files of its own, and only those of the attempt that Spark accepts are read.
"""

import atexit
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs as arrow_fs

from cardume.engine.scope import release_with_scope
from cardume.engine.spark.chunks import ELEMENT
from cardume.errors import InputError
from cardume.spelling import spell

_FOLDER = re.compile(r"_cardume-(\d+)-[0-9a-f]{32}")  # readers pass over a leading underscore
_ABANDONED_SECONDS = 7 * 24 * 3600
_WITNESS = "shared"


class CacheFolder(NamedTuple):
    """The files of one cache."""

    system: arrow_fs.FileSystem
    path: str

    def write(self, batches: Iterable[pa.RecordBatch]) -> str:
        """Write one task's chunks, of which there is at least one, and return the files' name."""
        if not self.system.get_file_info(f"{self.path}/{_WITNESS}").is_file:
            raise InputError(
                f"{spell('scratch')} must be a folder that the executors share with the driver"
            )
        name = uuid.uuid4().hex
        with ExitStack() as files:
            writers: dict[str, pa.RecordBatchStreamWriter] = {}
            for batch in batches:
                is_element = pc.equal(batch["key"], ELEMENT)
                for kind, chosen in {
                    "elements": is_element,
                    "records": pc.invert(is_element),
                }.items():
                    if kind not in writers:
                        file = self.system.open_output_stream(f"{self.path}/{name}.{kind}")
                        writer = pa.ipc.new_stream(files.enter_context(file), batch.schema)
                        writers[kind] = files.enter_context(writer)
                    if chosen.true_count:
                        writers[kind].write_batch(
                            batch.filter(chosen) if chosen.false_count else batch
                        )
        return name

    def read(self, kind: str, name: str | None) -> Iterator[pa.RecordBatch]:
        """Yield the chunks of a task's "elements" or "records". A task that never ran has no name."""
        if name:
            with self.system.open_input_stream(f"{self.path}/{name}.{kind}") as file:
                yield from pa.ipc.open_stream(file)

    def delete(self) -> None:
        """Delete the folder, if it is still there."""
        with suppress(OSError):
            self.system.delete_dir(self.path)


class Scratch(NamedTuple):
    """The folder that the user has given."""

    system: arrow_fs.FileSystem
    path: str

    def new_cache(self) -> CacheFolder:
        """Make a folder that is deleted with the current cache scope, or else when Python exits."""
        cache = CacheFolder(
            self.system, f"{self.path}/_cardume-{int(time.time())}-{uuid.uuid4().hex}"
        )
        atexit.register(cache.delete)
        release_with_scope(cache.delete)
        try:
            self.system.create_dir(cache.path)
            self.system.open_output_stream(f"{cache.path}/{_WITNESS}").close()
        except OSError as error:
            raise InputError(f"cannot write to {spell('scratch')}: {error}") from error
        return cache

    def sweep(self) -> None:
        """Delete the caches that runs which crashed have left, once they are a week old."""
        with suppress(OSError):
            for info in self.system.get_file_info(arrow_fs.FileSelector(self.path)):
                ours = _FOLDER.fullmatch(info.base_name)
                if ours and time.time() - int(ours[1]) > _ABANDONED_SECONDS:
                    CacheFolder(self.system, info.path).delete()


current_scratch: ContextVar[Scratch | None] = ContextVar("scratch", default=None)
