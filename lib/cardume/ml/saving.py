"""`save` and `load` for the stages.

The layout is MLlib's, so a Pipeline can hold them. The writing is ours: it needs no JVM, and
`overwrite` keeps the earlier copy until the new one is whole.
"""

import json
import time
from typing import Any, Self

from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import SparkSession

from cardume.errors import InputError
from cardume.io.models import ModelFolder
from cardume.io.storage.locations import locate
from cardume.io.write.publish import FORMAT_VERSION, Output
from cardume.ml.params import StageParams

_METADATA = "metadata/part-00000"
_MLLIB_FILES = ("metadata/part-", "metadata/_SUCCESS", "data/part-", "data/_SUCCESS")


class Saved(StageParams, MLWritable, MLReadable):
    """A stage or a model that can be saved and loaded."""

    def save(self, path: str) -> None:
        """Save the params, and a model's data, in a new folder.

        To replace an earlier copy, use `write().overwrite().save(path)`.

        Parameters
        ----------
        path : str
            A path or a URI, on any file system that Spark reaches.
        """
        self.write().save(path)

    @classmethod
    def load(cls, path: str) -> Self:
        """Read a stage or a model of this class. One that MLlib saved cannot be read.

        Parameters
        ----------
        path : str
            A folder that `save` wrote. For a model, it may also be the result of a command that ran
            with `--save-model`, or that result's `model` folder.

        Returns
        -------
        An instance of this class
            It has the saved params. A loaded model has no training summary.
        """
        return cls.read().load(path)

    def write(self) -> MLWriter:
        """Return a writer. Its `overwrite()` keeps an earlier copy until the new one is whole."""
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        """Return a reader for this class. `load(path)` is short for `read().load(path)`."""
        return _Reader(cls)

    def _write_data(self, folder: ModelFolder) -> None:
        """Store what a model has besides its params."""

    @classmethod
    def _read_data(cls, folder: ModelFolder) -> Any:
        """Return an instance with the data that `_write_data` stored."""
        if not folder.storage.exists(f"{folder.path}/{_METADATA}"):
            raise InputError(f"{folder.uri} holds no saved {cls.__name__}")
        return cls()


class _Writer(MLWriter):
    """Writes the params and a model's data into a draft folder, and then publishes it."""

    def __init__(self, stage: Saved) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: str) -> None:
        stage = self._stage
        spark = self._sparkSession or SparkSession.active()
        metadata = {
            "class": f"cardume.{type(stage).__name__}",
            "format_version": FORMAT_VERSION,
            "timestamp": int(time.time() * 1000),
            "sparkVersion": spark.version,
            "uid": stage.uid,
            "paramMap": {p.name: stage.getOrDefault(p) for p in stage.params if stage.isSet(p)},
            "defaultParamMap": {},
        }
        output = Output(*locate(spark, str(path)), str(path), self.shouldOverwrite, _MLLIB_FILES)
        with output.locked():
            output.storage.write(
                f"{output.draft}/{_METADATA}", json.dumps(metadata).encode() + b"\n"
            )
            stage._write_data(ModelFolder(spark, output.storage, output.draft, output.scratch))
            output.publish({"command": "save"})


class _Reader(MLReader):
    """Reads a model's data, and then the params if any were saved."""

    def __init__(self, kind: type[Saved]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Saved:
        spark = self._sparkSession or SparkSession.active()
        storage, folder = locate(spark, str(path))
        stage = self._kind._read_data(ModelFolder(spark, storage, folder))
        if storage.exists(f"{folder}/{_METADATA}"):  # a model that the command saved has none
            metadata = json.loads(storage.read(f"{folder}/{_METADATA}"))
            if metadata["class"] != f"cardume.{self._kind.__name__}":
                raise InputError(f"{path} holds a {metadata['class']}, not a {self._kind.__name__}")
            if metadata["format_version"] > FORMAT_VERSION:
                raise InputError(f"a later Cardume wrote {path}; upgrade")
            stage._resetUid(metadata["uid"])._assign(metadata["paramMap"])
        return stage
