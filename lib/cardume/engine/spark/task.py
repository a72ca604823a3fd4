"""What surrounds our code in a Spark task."""

import gc
import os
import socket
import stat
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import pyarrow as pa
from pyspark import TaskContext

from cardume.engine.spark.read_ahead import Batches, with_read_ahead
from cardume.numeric.memory import reuse_heap
from cardume.numeric.parallel import using_cores
from cardume.spelling import current_spelling, spelled_with

_FIRST_DESCRIPTORS = 32


def as_task(work: Callable[[Batches], Batches]) -> Callable[[Batches], Iterator[pa.RecordBatch]]:
    """Wrap the work of one task so that it runs on an executor as it would at the driver."""
    spelling = current_spelling()
    identity = uuid.uuid4()

    def task(batches: Batches) -> Iterator[pa.RecordBatch]:
        # Spark would serve an equal plan from its cache, though the input's files may have changed.
        assert identity
        _acknowledge_at_once()
        reuse_heap()
        context = TaskContext.get()
        with using_cores(int(context.cpus()) if context else 1), spelled_with(spelling):
            yield from with_read_ahead(work, batches)
        _spare_the_collector(len(sys.modules))

    return task


def _acknowledge_at_once() -> None:
    """Spare the task 40 ms, in which the JVM holds its input back until Linux acknowledges the rest."""
    for descriptor in _connections(os.getpid()) if hasattr(socket, "TCP_QUICKACK") else ():
        with (
            suppress(OSError),
            socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as link,
        ):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


@cache
def _connections(_process: int) -> list[int]:
    """Return the descriptors of the worker's sockets. Before its first task, all lead to the JVM."""
    found = []
    for descriptor in range(3, _FIRST_DESCRIPTORS):
        with suppress(OSError):
            found += [descriptor] if stat.S_ISSOCK(os.fstat(descriptor).st_mode) else []
    return found


@cache
def _spare_the_collector(_modules_loaded: int) -> None:
    """A worker collects garbage after every task, which takes 0.1 s if it must walk our imports."""
    gc.collect()
    gc.freeze()


def task_number() -> int:
    """Return the partition that the running task computes."""
    context = TaskContext.get()
    return context.partitionId() if context else 0
