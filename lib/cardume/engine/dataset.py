"""The interface that a method is written against, whichever engine runs it.

A `Dataset` is like an RDD whose *elements* are large: each is a whole block of rows, a tile, or a
partial result. A *record* is a pair of a whole-number key and a value, which an element emits for a
`Shuffle`. A typical step maps the elements to records, groups those by key, and maps the groups:

    blocks.emit(to_tiles).group_by_key(tasks).map(cluster).collect()

On Spark a dataset is lazy, and a lost element is computed again. Functions must therefore be pure.
Every task gets a copy of all that a function refers to, so what grows with the rows goes through
`with_values` or `scatter` instead.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar, cast

T = TypeVar("T")  # an element
U = TypeVar("U")  # what a function makes of one
V = TypeVar("V")  # the value of a record

DRIVER = -1  # the key of a record that the driver collects, and that is never shuffled
MAX_KEY = 2**31 - 1


class _Element(NamedTuple):
    """An element among the records of a shuffle."""

    element: Any


class Dataset(ABC, Generic[T]):
    """Elements that are spread over the workers."""

    @abstractmethod
    def flat_map(self, function: Callable[[T], Iterable[U]]) -> "Dataset[U]":
        """Replace each element with all that the function yields for it."""

    def map(self, function: Callable[[T], U]) -> "Dataset[U]":
        """Replace each element with what the function returns for it."""
        return self.flat_map(lambda element: [function(element)])

    @abstractmethod
    def emit(self, to_records: Callable[[T], Iterable[tuple[int, V]]]) -> "Shuffle[V]":
        """Return the (key, value) records that the function makes of each element."""

    @abstractmethod
    def cache_and_emit(
        self, work: Callable[[T], tuple[U, Iterable[tuple[int, V]]]]
    ) -> "tuple[Dataset[U], Shuffle[V]]":
        """Run costly work once on each element, and keep both of its outputs.

        `work` returns a new element, which is cached at its worker, and some records. The cache
        belongs to the current `cache_scope`.
        """

    def cache(self) -> "Dataset[T]":
        """Return the same elements, which are cached in the current scope when they are first read."""
        return self.cache_and_emit(lambda element: (element, []))[0]

    @abstractmethod
    def map_runs(
        self, key_of: Callable[[T], int], function: Callable[[int, Iterable[T]], Iterable[U]]
    ) -> "Dataset[U]":
        """Cut the elements into numbered runs, and replace each with what the function yields for it.

        Consecutive elements that have the same key are in one run, in order. A run may be empty.
        """

    def join(
        self, key_of: Callable[[T], int], shuffle: "Shuffle[V]", tasks: int, broadcast: bool = False
    ) -> "Dataset[tuple[T, list[V]]]":
        """Pair each element with the values of the records that have its key.

        The key is the number of the task that made the element, below `tasks`. `broadcast` says that
        the records are few enough to go to every worker, so that cached elements need not move.
        """

        def pair(key_and_values: tuple[int, list[Any]]) -> Iterator[tuple[T, list[V]]]:
            _, values = key_and_values
            records = [value for value in values if not isinstance(value, _Element)]
            return ((value.element, records) for value in values if isinstance(value, _Element))

        elements = self.emit(lambda element: [(key_of(element), _Element(element))])
        return elements.union(shuffle).group_by_key(tasks).flat_map(pair)

    def with_values(
        self, key_of: Callable[[T], int], values: Mapping[int, V]
    ) -> "Dataset[tuple[T, V | None]]":
        """Pair each element with the value that the driver has for its key, or with None.

        If the values are too large for every task to get them all, the elements are shuffled to them.
        """
        return self.map(lambda element: (element, values.get(key_of(element))))

    @abstractmethod
    def can_carry(self, value: object) -> bool:
        """Return whether the value is small enough for every task of this dataset to get a copy."""

    @abstractmethod
    def scatter(self, records: list[tuple[int, V]]) -> "Shuffle[V]":
        """Return (key, value) records of the driver as a shuffle on the same engine as this dataset."""

    @abstractmethod
    def collect(self, size: int | None = None) -> list[T]:
        """Return all elements at the driver, in as many Spark jobs as their bytes need.

        Without `size`, a bound on those bytes, elements that prove to be large are computed twice.
        """

    @abstractmethod
    def reduce_or_none(self, combine: Callable[[T, T], T]) -> T | None:
        """Combine the elements in any order and grouping, or return None if there are none.

        Most of the combining happens at the workers, so the driver sees only a few results.
        """

    def reduce(self, combine: Callable[[T, T], T]) -> T:
        """Combine the elements of a dataset that is known to have at least one."""
        return cast(T, self.reduce_or_none(combine))

    def map_reduce(self, function: Callable[[T], U], combine: Callable[[U, U], U]) -> U | None:
        """Return `map(function).reduce_or_none(combine)`, without holding all results at once.

        `combine` may change its first argument.
        """
        return self.map(function).reduce_or_none(combine)

    @abstractmethod
    def parallelize(self, values: list[U]) -> "Dataset[U]":
        """Return values of the driver as a dataset on the same engine as this one."""

    @abstractmethod
    def union(self, other: "Dataset[T]") -> "Dataset[T]":
        """Return the elements of both."""

    @abstractmethod
    def for_passes(self) -> "Passes[T]":
        """Prepare the elements to be read many times. The caller closes the result."""

    def release(self) -> None:
        """Free this dataset's cache before its scope ends. Using it again computes it again."""


class Shuffle(ABC, Generic[V]):
    """Records that wait at the workers that emitted them. A key is 0 or more, or else `DRIVER`.

    A record's key and bytes must follow from the values of its rows, because a lost worker's records
    are emitted again. Only a small record for `DRIVER` may hold anything else, such as a timing.
    """

    @abstractmethod
    def group_by_key(self, tasks: int) -> Dataset[tuple[int, list[V]]]:
        """Return each key from 0 up with its values. Key k goes to task k modulo `tasks`."""

    @abstractmethod
    def collect(self) -> list[V]:
        """Return the values whose key is `DRIVER`, in as many Spark jobs as their bytes need."""

    @abstractmethod
    def with_keys(self, keys: range) -> "Shuffle[V]":
        """Return the records that have these keys, which are then numbered from 0."""

    @abstractmethod
    def union(self, other: "Shuffle[Any]") -> "Shuffle[Any]":
        """Return the records of both."""


class Passes(ABC, Generic[T]):
    """Elements that an iterative method reads many times. One *pass* reads each of them once."""

    @abstractmethod
    def aggregate(self, function: Callable[[T], U], combine: Callable[[U, U], U]) -> U:
        """Make a pass: apply the function to each element, and combine its results in any order.

        `combine` may change its first argument.
        """

    def close(self) -> None:
        """Free what was stored to make the passes cheap."""


def by_key(records: Iterable[tuple[int, Any]]) -> list[tuple[int, list[Any]]]:
    """Return each key, rising, with its values in the order in which they came."""
    groups = defaultdict(list)
    for key, value in records:
        groups[key].append(value)
    return sorted(groups.items())
