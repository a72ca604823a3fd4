"""The options and settings of bisecting k-means."""

from dataclasses import dataclass

from cardume.methods.centres.settings import CentreSettings
from cardume.options.kinds import number, whole_number
from cardume.options.option import Option
from cardume.options.settings import MetricSettings, setting
from cardume.options.shared import MEANS_METRIC

MOST_K = Option("k", whole_number(1, 10_000), "the most clusters to split the rows into", 4)
SPLIT_ITER = Option("max_iter", whole_number(1), "the most iterations of 2-means in a split", 20)
MIN_DIVISIBLE = Option(
    "min_divisible_cluster_size",
    number(1e-300),
    "split only a cluster that has this many rows, or below 1, this share of all rows",
    1.0,
)


@dataclass(frozen=True, kw_only=True)
class BisectingSettings(CentreSettings, MetricSettings):
    """The settings of bisecting k-means."""

    k: int = setting(MOST_K)
    max_iter: int = setting(SPLIT_ITER)
    min_divisible_cluster_size: float = setting(MIN_DIVISIBLE)
    metric: str = setting(MEANS_METRIC)
