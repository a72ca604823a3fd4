"""Packs a task for its way to the executors, and says so in one line when one cannot run it."""

import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyspark import cloudpickle

import cardume
from cardume.engine.spark.limits import limits_of
from cardume.engine.spark.session import is_connect
from cardume.errors import SHIP_IT


def guarded(
    task: Callable[[Any], Any], spark: Any = None, is_last: bool = False
) -> Callable[[Any], Any]:
    """Return the task inside a function that needs nothing but Python to arrive.

    Spark would otherwise fail while it unpickles the task, before any check of ours could run.
    Classic Spark broadcasts a large function by itself. Connect would put it into the plan, whose size
    is limited, so there it is uploaded as a file. `is_last` is as for `SparkDataset.to_frame`.
    """
    # These are local names, so that `run` refers to nothing of ours.
    buffers: list[Any] = []
    payload = cloudpickle.dumps(task, protocol=5, buffer_callback=buffers.append)
    uploaded = None
    if is_connect(spark):
        limits = limits_of(spark)
        size = len(payload) + sum(buffer.raw().nbytes for buffer in buffers)
        if size > (limits.last_closure if is_last else limits.closure):
            uploaded, payload, buffers = _upload(spark, task), b"", []
    arrays = [bytearray(buffer.raw()) for buffer in buffers]  # outside, they are not copied again
    version = cardume.__version__
    remedy = SHIP_IT

    def run(batches):  # type: ignore[no-untyped-def]  # annotations would travel too
        import importlib
        import pickle
        import socket
        import sys

        failure = type("CardumeError", (Exception,), {})
        executor = f"the executor on {socket.gethostname()} ({sys.executable})"
        try:
            theirs = importlib.import_module("cardume").__version__
            if theirs != version:
                raise failure(
                    f"{executor} has Cardume {theirs}, and the driver {version}; {remedy}"
                )
            if uploaded:
                with open(
                    importlib.import_module("pyspark").SparkFiles.get(uploaded), "rb"
                ) as file:
                    loaded = pickle.load(file)
            else:
                loaded = pickle.loads(payload, buffers=arrays)
        except ImportError as error:
            problem = f"{executor} cannot import {error.name or 'Cardume'}: {error}; {remedy}"
        else:
            return loaded(batches)
        raise failure(problem)

    return run


def _upload(spark: Any, task: Callable[[Any], Any]) -> str:
    """Give the session the task as a file, which it keeps until it ends. Return the file's name."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"cardume-{uuid.uuid4().hex}.task")
        with path.open("wb") as file:
            cloudpickle.dump(task, file, protocol=5)
        spark.addArtifact(str(path), file=True)
    return path.name
