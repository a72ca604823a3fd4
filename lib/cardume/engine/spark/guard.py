"""Says so in one line when an executor cannot run our code."""

from collections.abc import Callable
from typing import Any

from pyspark import cloudpickle

import cardume
from cardume.errors import SHIP_IT


def guarded(task: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return the task inside a function that needs nothing but Python to arrive.

    Spark would otherwise fail while it unpickles the task, before any check of ours could run.
    """
    # These are local names, so that `run` refers to nothing of ours.
    buffers: list[Any] = []
    payload = cloudpickle.dumps(task, protocol=5, buffer_callback=buffers.append)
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
            loaded = pickle.loads(payload, buffers=arrays)
        except ImportError as error:
            problem = f"{executor} cannot import {error.name or 'Cardume'}: {error}; {remedy}"
        else:
            return loaded(batches)
        raise failure(problem)

    return run
