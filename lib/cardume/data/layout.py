"""The columns that a method reads: as the user names them, and as they lie in a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from cardume.data.names import fitted_order
from cardume.data.number_format import NumberFormat
from cardume.data.places import Crs, are_latitude_and_longitude, is_longitude_first
from cardume.data.times import TimeParser
from cardume.errors import InputError
from cardume.metrics import DEFAULT_METRIC, Metric


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The columns that the user names. A `Layout` says where they were found."""

    features: Sequence[str] | None = None
    axis_order: str | None = None
    weight: str | None = None
    group_by: Sequence[str] | None = None
    time: str | None = None
    date_order: str | None = None
    id: str | None = None
    cluster: str | None = None
    truth: str | None = None
    missing: Sequence[str] | None = None  # the markers of a missing feature

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "Columns":
        """Take the columns from options by name, and ignore the other options."""
        return cls(**{field.name: values.get(field.name) for field in fields(cls)})


class TimeAndKeyColumns(NamedTuple):
    """The time and group-by columns that a model must find again in new rows."""

    time: str | None = None
    date_order: str | None = None
    group_by: Sequence[str] = ()
    group_kinds: Sequence[str] = ()


NO_TIME_OR_KEYS = TimeAndKeyColumns()


@dataclass(frozen=True)
class Layout:
    """Where a table keeps its features: in scalar columns, or in one array or vector column."""

    names: tuple[str, ...]
    positions: tuple[int, ...]
    is_array: bool
    dimensions: int  # of an array column: 0 until its rows have been seen
    number_formats: Mapping[int, NumberFormat]  # by position, for the columns that are text
    metric: Metric = DEFAULT_METRIC
    weight: tuple[str, int] | None = None  # its name and position
    missing: tuple[float, ...] = ()  # the numbers that mark a missing value
    time_parser: TimeParser | None = None
    keys: tuple[tuple[str, int], ...] = ()  # the name and position of each group-by column
    key_kinds: tuple[str, ...] = ()  # a model needs the same kinds, or no key would match
    truth: int | None = None  # the position of the known classes, when the key is the cluster
    id: int | None = None  # the position of the column that names the rows of a neighbour graph
    is_text: bool = False  # whether the table comes from a file in which everything is text
    crs: Crs | None = None  # if the features are a column of points that has one
    # Under haversine. Two columns are listed here with the latitude first all the same.
    longitude_first: bool = False
    keeps_sparse: bool = False  # whether the method takes sparse vectors as they are

    @property
    def is_reversed(self) -> bool:
        """Return whether the features are an array that must be read backwards."""
        return self.is_array and self.longitude_first

    def with_metric(self, metric: Metric, axis_order: str | None) -> "Layout":
        """Return the layout under this metric, which on the globe reads the latitude first."""
        metric.check_features(self.dimensions)
        layout = replace(self, metric=metric)
        if not (metric.is_geographic and is_longitude_first(self.names, axis_order)):
            return layout
        return replace(
            layout, names=self.names[::-1], positions=self.positions[::-1], longitude_first=True
        )

    @property
    def used(self) -> list[int]:
        """Return the positions of all the columns that a method reads, each once."""
        weight = [self.weight[1]] if self.weight else []
        time = [self.time_parser.position] if self.time_parser else []
        keys = [position for _, position in self.keys]
        others = [position for position in (self.truth, self.id) if position is not None]
        return list(dict.fromkeys([*self.positions, *weight, *time, *keys, *others]))

    @property
    def time_and_keys(self) -> "TimeAndKeyColumns":
        """Return the time and group-by columns as a model records them."""
        time = self.time_parser.name if self.time_parser else None
        order = self.time_parser.order if self.time_parser else None
        return TimeAndKeyColumns(time, order, [name for name, _ in self.keys], list(self.key_kinds))

    def for_columns(self, kept: list[int]) -> "Layout":
        """Return the layout of a table cut down to the `kept` positions, which include `used`."""
        moved = kept.index
        parser = self.time_parser
        return replace(
            self,
            positions=tuple(map(moved, self.positions)),
            number_formats={moved(at): each for at, each in self.number_formats.items()},
            weight=self.weight and (self.weight[0], moved(self.weight[1])),
            time_parser=parser and replace(parser, position=moved(parser.position)),
            keys=tuple((name, moved(at)) for name, at in self.keys),
            truth=None if self.truth is None else moved(self.truth),
            id=None if self.id is None else moved(self.id),
        )

    def settled(self, seen: dict[str, str]) -> "Layout":
        """Return the layout with its time parser settled by `seen`, the column's `Times.seen`."""
        return replace(self, time_parser=self.time_parser and self.time_parser.settled(seen))

    def for_model(
        self,
        trained_on: Sequence[str],
        dimensions: int,
        time_and_keys: TimeAndKeyColumns = NO_TIME_OR_KEYS,
    ) -> "Layout":
        """Return the layout with its features and keys in the model's order, or raise if they differ.

        The model's own columns are matched by name, in whatever order they were asked for.
        """
        if not self.is_array and self.dimensions != dimensions:
            raise InputError(
                f"the model has {dimensions} features, and the input {self.dimensions}"
            )
        keys, key_kinds = self.keys, self.key_kinds
        if len(keys) == len(time_and_keys.group_by):
            order = fitted_order(time_and_keys.group_by, [name for name, _ in keys])
            keys = tuple(keys[at] for at in order)
            key_kinds = tuple(key_kinds[at] for at in order)
        if key_kinds != tuple(time_and_keys.group_kinds):
            fitted = ", ".join(time_and_keys.group_kinds) or "nothing"
            given = ", ".join(key_kinds) or "nothing"
            raise InputError(f"the model groups by {fitted}, and the input by {given}")
        layout = replace(self, dimensions=dimensions, keys=keys, key_kinds=key_kinds)
        is_in_order = self.metric.is_geographic and are_latitude_and_longitude(self.names)
        # With unequal counts of names, one of the two is an array column.
        if is_in_order or len(trained_on) != len(self.names):
            return layout
        order = fitted_order(trained_on, self.names)
        names = tuple(self.names[at] for at in order)
        return replace(layout, names=names, positions=tuple(self.positions[at] for at in order))


NO_FEATURES = Layout((), (), False, 0, {})  # of the rows of a graph
