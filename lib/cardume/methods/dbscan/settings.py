"""The options and settings of DBSCAN."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cardume import quantities
from cardume.options.kinds import number, whole_number, with_unit
from cardume.options.option import Kind, Option
from cardume.options.settings import MetricSettings, setting
from cardume.options.shared import EPS, RECALL, SEED

MAX_TRIED = 50
MIN_POINTS = Option(
    "min_points", whole_number(1), "how many neighbours make a row core, itself included", 5
)
TIME_EPS = Option(
    "time_eps",
    Kind(
        "a duration such as 30s, 10min, 2h or 7d, or for a column of numbers, a number",
        with_unit(number(0, 1e300), quantities.microseconds),
        "SPAN",
        "float | str | timedelta",
    ),
    "neighbours are also at most this far apart in time, such as 10min; a bare number for numbers",
)


def _to_eps_list(value: Any) -> list[float | str]:
    values = value.split(",") if isinstance(value, str) else value
    values = list(values) if isinstance(values, Iterable) else [values]
    whole_number(1, MAX_TRIED).convert(len(values))
    return [EPS.kind.convert(each.strip() if isinstance(each, str) else each) for each in values]


TRIED_EPS = Option(
    "eps",
    Kind(f"up to {MAX_TRIED} values, each {EPS.kind.description}", _to_eps_list, "X,Y", "Any"),
    "the values to try, such as 25m,50m,100m; default: the proposal, and four around it",
    is_length=True,
)
ROLES = ("noise", "border", "core")
LABEL_TYPES = {"cluster": "int32", "role": "int8"}


@dataclass(frozen=True, kw_only=True)
class DensitySettings(MetricSettings):
    """What makes a row core, apart from eps."""

    min_points: int = setting(MIN_POINTS)
    time_eps: Any = setting(TIME_EPS)  # once checked, a number, text with a unit, or None


@dataclass(frozen=True, kw_only=True)
class DBSCANSettings(DensitySettings):
    """The settings of DBSCAN."""

    eps: float | str = setting(EPS)
    recall: float | None = setting(RECALL)


@dataclass(frozen=True, kw_only=True)
class SuggestSettings(DensitySettings):
    """The settings of the search for an eps."""

    eps: Any = setting(TRIED_EPS)  # once checked, a list or None
    seed: int = setting(SEED)
