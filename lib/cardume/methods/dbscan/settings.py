"""The options and settings of DBSCAN."""

from dataclasses import dataclass
from typing import Any

from cardume import quantities
from cardume.options.kinds import number, whole_number, with_unit
from cardume.options.option import Kind, Option
from cardume.options.settings import MethodSettings, setting
from cardume.options.shared import EPS, METRIC, SEED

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
ROLES = ("noise", "border", "core")
LABEL_TYPES = {"cluster": "int32", "role": "int8"}


@dataclass(frozen=True, kw_only=True)
class DensitySettings(MethodSettings):
    """What makes a row core, apart from eps."""

    min_points: int = setting(MIN_POINTS)
    metric: str = setting(METRIC)
    time_eps: Any = setting(TIME_EPS)  # once checked, a number, text with a unit, or None


@dataclass(frozen=True, kw_only=True)
class DBSCANSettings(DensitySettings):
    """The settings of DBSCAN."""

    eps: float | str = setting(EPS)

    def check(self) -> None:
        self.distance.parse_length(self.eps)


@dataclass(frozen=True, kw_only=True)
class SuggestSettings(DensitySettings):
    """The settings of the search for an eps."""

    seed: int = setting(SEED)
