"""The options and settings of a cut of the spanning tree."""

from dataclasses import dataclass

from cardume.options.kinds import number
from cardume.options.option import Option
from cardume.options.settings import MetricSettings, setting
from cardume.options.shared import CUT_K

CUT_OUTLIERS = Option(
    "cut_outliers",
    number(0, 1e9),
    "in place of k, remove the edges that are this many standard deviations above the mean",
)


@dataclass(frozen=True, kw_only=True)
class MSTSettings(MetricSettings):
    """The settings of a cut of the spanning tree."""

    k: int | None = setting(CUT_K)
    cut_outliers: float | None = setting(CUT_OUTLIERS)

    def check(self) -> None:
        self.require_one_of("k", "cut_outliers")
