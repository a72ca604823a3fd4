"""Settings: typed groups of options, whose values are checked when they are made."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Self

from cardume.errors import InputError
from cardume.metrics import DEFAULT_METRIC, METRICS, Metric
from cardume.options.option import Option
from cardume.options.shared import AXIS_ORDER, METRIC, PARTITIONS, SCALE
from cardume.spelling import spell


def setting(option: Option) -> Any:
    """Declare a field of a `Settings` dataclass. It has the option's name and default."""
    return field(default=option.default, metadata={"option": option})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is declared with `setting`. None stands for the option's default."""

    def __post_init__(self) -> None:
        for option in self.options():
            object.__setattr__(self, option.name, option.check(getattr(self, option.name)))
        self.check()

    def check(self) -> None:
        """Raise if values that are each allowed do not go together."""

    @classmethod
    @cache
    def options(cls) -> tuple[Option, ...]:
        """Return the options of the fields, with the required first and the general ones last."""
        declared = [field.metadata["option"] for field in fields(cls)]
        declared.sort(key=lambda option: (not option.required, option in (SCALE, PARTITIONS)))
        return tuple(declared)

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Make settings from values by name. Names that the class does not have are ignored."""
        return cls(**{option.name: values.get(option.name) for option in cls.options()})

    def values(self) -> dict[str, Any]:
        """Return each option's value by its name."""
        return {option.name: getattr(self, option.name) for option in self.options()}

    def changed_options(self) -> list[Option]:
        """Return the options whose values are not their defaults."""
        return [option for option in self.options() if getattr(self, option.name) != option.default]

    def require_one_of(self, first: str, second: str) -> None:
        """Raise unless exactly one of two options has a value."""
        if (getattr(self, first) is None) == (getattr(self, second) is None):
            raise InputError(f"give either {spell(first)} or {spell(second)}")


@dataclass(frozen=True, kw_only=True)
class MethodSettings(Settings):
    """The options of every method."""

    scale: str = setting(SCALE)
    partitions: int | None = setting(PARTITIONS)

    @property
    def distance(self) -> Metric:
        """Return the metric, which is Euclidean unless a subclass offers a choice."""
        return DEFAULT_METRIC


@dataclass(frozen=True, kw_only=True)
class MetricSettings(MethodSettings):
    """The options of a method that offers a choice of metric. `data/places.py` settles `auto`."""

    metric: str = setting(METRIC)
    axis_order: str | None = setting(AXIS_ORDER)

    @property
    def distance(self) -> Metric:
        return METRICS.get(self.metric, DEFAULT_METRIC)

    @property
    def suits_the_globe(self) -> bool:
        """Return whether the other settings can go with haversine."""
        return self.scale == "none"

    @property
    def lengths(self) -> list[tuple[str, float | str]]:
        """Return each length that is given, after the name of its option."""
        values = {o.name: getattr(self, o.name) for o in self.options() if o.is_length}
        return [
            (name, length)
            for name, value in values.items()
            for length in (value if isinstance(value, list) else [value])
            if length
        ]
