"""Combines a dataset's elements in a tree, whose depth follows the tasks and the bytes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from cardume.engine.dataset import T
from cardume.engine.spark.limits import limits_of

if TYPE_CHECKING:
    from cardume.engine.spark.dataset import SparkDataset

DRIVER_FAN_IN = 64  # the most partial results that the driver combines
_TASK_FAN_IN = 16  # likewise a task, if they are too large for the driver to fetch together


class Reduction(NamedTuple):
    """The combined elements, and the size of the partial results on the way."""

    value: Any  # None if there were no elements
    size: int  # bytes of the largest, if they were too large to fetch together; otherwise 0


def reduce_on_spark(
    elements: SparkDataset[T], combine: Callable[[T, T], T], size: int = 0
) -> Reduction:
    """Combine the elements within each task, and then the tasks' results.

    Results that prove too large for one fetch are computed again, and combined by fewer and fewer
    tasks. The `size` of an earlier, similar reduction spares that first attempt.
    """

    def each_task(dataset: SparkDataset[T]) -> SparkDataset[T]:
        return dataset.map_runs(id, lambda _, own: _reduce_evenly(combine, own))

    results = each_task(elements)
    if results.tasks > DRIVER_FAN_IN:
        results = each_task(results.in_fewer_tasks(_fewer(results.tasks)))
    if not size:
        fetch = results.start_fetch()
        if fetch.is_complete:
            return Reduction(_reduce_or_none(combine, fetch.finish()), 0)
        size = fetch.largest

    limit = limits_of(elements.spark).fetch
    while results.tasks > 1 and results.tasks * size > limit:
        results = each_task(results.in_fewer_tasks(_fewer(results.tasks)))
    return Reduction(
        _reduce_or_none(combine, results.collect(size if size > limit else None)), size
    )


def _fewer(tasks: int) -> int:
    return min(DRIVER_FAN_IN, math.ceil(tasks / _TASK_FAN_IN))


def _reduce_or_none(combine: Callable[[T, T], T], values: list[T]) -> T | None:
    return reduce(combine, values) if values else None


def _reduce_evenly(combine: Callable[[T, T], T], values: Iterable[T]) -> Iterator[T]:
    """Yield the combined values, if there are any.

    They are combined like a binary counter, so that a growing result is not copied once per value.
    """
    waiting: list[T] = []
    for count, value in enumerate(values, 1):
        waiting.append(value)
        for _ in range((count & -count).bit_length() - 1):
            waiting.append(combine(waiting.pop(), waiting.pop()))
    if waiting:
        yield reduce(combine, waiting)
