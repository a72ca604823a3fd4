"""The engine on threads. Every element is in memory, and each step runs as soon as it is called."""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import chain, groupby
from threading import Lock
from typing import Any

from cardume.engine.dataset import DRIVER, Dataset, Passes, Shuffle, T, U, V, by_key
from cardume.numeric.parallel import in_parallel
from cardume.progress import task_count


class ThreadDataset(Dataset[T], Passes[T]):
    """A list of elements, on which the cores work side by side."""

    def __init__(self, elements: Iterable[T]) -> None:
        self._elements = list(elements)

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> Dataset[U]:
        results = _as_tasks(lambda element: list(function(element)), self._elements)
        return ThreadDataset(chain.from_iterable(results))

    def emit(self, to_records: Callable[[T], Iterable[tuple[int, V]]]) -> Shuffle[V]:
        return self.cache_and_emit(lambda element: (None, to_records(element)))[1]

    def cache_and_emit(
        self, work: Callable[[T], tuple[U, Iterable[tuple[int, V]]]]
    ) -> tuple[Dataset[U], Shuffle[V]]:
        def finish(element: T) -> tuple[U, list[tuple[int, V]]]:
            cached, records = work(element)
            return cached, list(records)

        done = _as_tasks(finish, self._elements)
        shuffle = ThreadShuffle([record for _, records in done for record in records])
        return ThreadDataset(cached for cached, _ in done), shuffle

    def map_runs(
        self, key_of: Callable[[T], int], function: Callable[[int, Iterable[T]], Iterable[U]]
    ) -> Dataset[U]:
        runs = enumerate(list(run) for _, run in groupby(self._elements, key_of))
        return ThreadDataset(runs).flat_map(lambda run: function(*run))

    def can_carry(self, value: object) -> bool:
        return True

    def scatter(self, records: list[tuple[int, V]]) -> Shuffle[V]:
        return ThreadShuffle(records)

    def collect(self, size: int | None = None) -> list[T]:
        return self._elements

    def reduce_or_none(self, combine: Callable[[T, T], T]) -> T | None:
        return reduce(combine, self._elements) if self._elements else None

    def parallelize(self, values: list[U]) -> Dataset[U]:
        return ThreadDataset(values)

    def union(self, other: Dataset[T]) -> Dataset[T]:
        return ThreadDataset(self._elements + other.collect())

    def for_passes(self) -> Passes[T]:
        return self

    def aggregate(self, function: Callable[[T], U], combine: Callable[[U, U], U]) -> U:
        done: list[U] = []  # one value, for the elements before `turn`
        waiting: dict[int, U] = {}
        turn, lock = 0, Lock()

        def add(at: int) -> None:
            nonlocal turn
            result = function(self._elements[at])
            with lock:
                waiting[at] = result
                while turn in waiting:  # in order, so that floats round alike in every run
                    done[:] = [reduce(combine, [*done, waiting.pop(turn)])]
                    turn += 1

        _as_tasks(add, list(range(len(self._elements))))
        return done[0]

    def map_reduce(self, function: Callable[[T], U], combine: Callable[[U, U], U]) -> U | None:
        return self.aggregate(function, combine) if self._elements else None


class ThreadShuffle(Shuffle[V]):
    """A list of records."""

    def __init__(self, records: list[tuple[int, V]]) -> None:
        self._records = records

    def group_by_key(self, tasks: int) -> Dataset[tuple[int, list[V]]]:
        return ThreadDataset(by_key(record for record in self._records if record[0] != DRIVER))

    def collect(self) -> list[V]:
        return [value for key, value in self._records if key == DRIVER]

    def with_keys(self, keys: range) -> Shuffle[V]:
        return ThreadShuffle(
            [(key - keys.start, value) for key, value in self._records if key in keys]
        )

    def union(self, other: Any) -> Shuffle[Any]:
        return ThreadShuffle(self._records + other._records)


def _as_tasks(work: Callable[[T], U], elements: list[T]) -> list[U]:
    """Work on the elements side by side, and count them for a progress bar."""
    count = task_count.get()
    if count is None:
        return in_parallel(work, elements)

    def counted(element: T) -> U:
        result = work(element)
        count.done += 1
        return result

    count.started += len(elements)
    return in_parallel(counted, elements)
