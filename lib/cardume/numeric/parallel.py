"""Runs kernels on a budget of cores. Nested calls share the budget, and never multiply it."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")

_budget: ContextVar[int | None] = ContextVar("cores", default=None)
_CGROUP = Path("/sys/fs/cgroup")
_RANGES_PER_CORE = 8  # skewed data makes ranges of one length unequal in cost


def cores() -> int:
    """Return how many cores the caller may use: its budget, or else all that the process has."""
    if budget := _budget.get():
        return budget
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(allowed or 1, _quota(_CGROUP)))


@cache
def _quota(cgroup: Path) -> float:
    """Return the cores' worth of time that a container's limit allows, rounded up, or infinity."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # versions 2, 1
        with suppress(OSError, ValueError):  # "max" stands for no limit, and so does -1
            quota, period = (int(n) for name in names for n in (cgroup / name).read_text().split())
            return math.ceil(quota / period) if quota > 0 else math.inf
    return math.inf


@contextmanager
def using_cores(count: int | None) -> Iterator[None]:
    """Set the budget of cores within the `with` block. None keeps the current budget."""
    token = _budget.set(count or cores())
    try:
        yield
    finally:
        _budget.reset(token)


def in_parallel(work: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Call `work` on each item, on as many threads as the budget allows. Return the results in order."""
    threads = min(cores(), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = deque(range(len(items)))
    share = cores() // threads

    def drain() -> None:
        try:
            with using_cores(share):
                while (at := _next(waiting)) is not None:
                    results[at] = work(items[at])
        finally:
            waiting.clear()  # after an error, the others stop too

    others = [_pool(os.getpid()).submit(copy_context().run, drain) for _ in range(threads - 1)]
    try:
        drain()  # the caller works too, and need not wake for each item
    finally:
        wait(others)
    for other in others:
        other.result()
    return results


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """Return the thread pool of a process, which starts a thread whenever none is idle.

    Pools are cached by process id, because a forked process has none of its parent's threads.
    """
    return ThreadPoolExecutor(2**16, "cardume")


def _next(waiting: deque[int]) -> int | None:
    """Pop the next item's index, or return None if other threads have taken them all."""
    with suppress(IndexError):
        return waiting.popleft()
    return None


def over_ranges(count: int, work: Callable[[int, int], U], grain: int = 16_384) -> list[U]:
    """Call `work(start, stop)` in parallel on ranges that cover `range(count)`.

    Return the results in order. If there are several ranges, each has at least `grain` items.
    """
    if count < 2 * grain or cores() == 1:
        return [work(0, count)]
    pieces = min(count // grain, cores() * _RANGES_PER_CORE)
    edges = [count * piece // pieces for piece in range(pieces + 1)]
    return in_parallel(lambda span: work(*span), list(pairwise(edges)))
