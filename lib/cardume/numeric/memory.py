"""Memory: how much is free, and how to reuse it between blocks."""

import ctypes
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from cardume.errors import InputError, SparkNeeded

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_USABLE = 0.8
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # their numbers in malloc.h
_KEPT_BYTES = 2**27


def total_bytes() -> int:
    """Return the machine's memory, or the limit of the container if that is less."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # "max" stands for no limit
            limits.append(int(Path(path).read_text()))
    return min(limits)


def free_bytes() -> int:
    """Return how much memory the process can take, within the limit of any container."""
    own = psutil.Process().memory_info().rss
    return min(psutil.virtual_memory().available, total_bytes() - own)


def require_memory(size: float) -> None:
    """Raise `SparkNeeded` unless a run on threads has room for so many bytes."""
    if size > _USABLE * (free := free_bytes()):
        raise SparkNeeded(
            f"without it the run would take about {size / 1e9:.1f} GB of memory, "
            f"and {free / 1e9:.1f} GB are free"
        )


def require_driver_memory(size: float, purpose: str) -> None:
    """Raise unless the driver has room for so many bytes."""
    if size > (free := free_bytes()):
        raise InputError(
            f"{purpose} needs about {size / 1e9:.1f} GB of memory in the driver's Python, and "
            f"{free / 1e9:.1f} GB are free; raise spark.driver.memoryOverhead, or use a larger driver"
        )


@cache
def reuse_heap() -> None:
    """Have this process keep some freed memory for its next arrays, as fresh pages cost far more.

    Under a limit on its address space, which `spark.executor.pyspark.memory` sets, it instead reserves
    as little as it can: each thread's arena and Arrow's own pool would use up the limit.
    """
    with suppress(OSError, AttributeError, TypeError):  # only glibc has these settings
        library = ctypes.CDLL(None)
        if psutil.Process().rlimit(psutil.RLIMIT_AS)[0] == psutil.RLIM_INFINITY:
            library.mallopt(_MMAP_THRESHOLD, _KEPT_BYTES)
            library.mallopt(_TRIM_THRESHOLD, 2 * _KEPT_BYTES)
        else:
            library.mallopt(_ARENA_MAX, 1)
            pa.set_memory_pool(pa.system_memory_pool())


def pooled_bytes(size: int) -> np.ndarray:
    """Return `size` uninitialised bytes from Arrow's memory pool.

    The pool reuses its pages, whereas NumPy would fault in fresh ones every time.
    """
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)
