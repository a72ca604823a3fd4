"""The options and settings of k-means."""

from dataclasses import dataclass

from cardume.methods.centres.settings import CentreSettings
from cardume.options.kinds import number, one_of, whole_number
from cardume.options.option import Option
from cardume.options.settings import MetricSettings, setting
from cardume.options.shared import MAX_ITER, MEANS_METRIC

INIT = Option(
    "init",
    one_of("auto", "kmeans++", "kmeans-parallel", "random", "random-partition", "ward"),
    "how the first centres are chosen; auto searches a sample for the best",
    "auto",
)
REPAIR = Option(
    "repair",
    one_of(
        "greedy",
        "random",
        "epsilon-random",
        "epsilon-greedy",
        "mixed",
        "bipartition",
        "m-kmeans",
        "none",
    ),
    "where a centre that lost its rows goes",
    "greedy",
)
REPAIR_TIMING = Option(
    "repair_timing",
    one_of("first", "last"),
    "repair after every iteration, or on convergence",
    "first",
)
TOL = Option(
    "tol",
    number(0, 1e9),
    "stop when the centres' squared shifts sum to this share of the mean variance",
    1e-4,
)
RESTARTS = Option(
    "restarts",
    whole_number(1, 10_000),
    "how many runs from different starts to keep the best of",
    1,
)
BATCH_SIZE = Option(
    "batch_size", whole_number(1, 10_000_000), "how many rows each iteration samples; default: all"
)


@dataclass(frozen=True, kw_only=True)
class KMeansSettings(CentreSettings, MetricSettings):
    """The settings of k-means."""

    init: str = setting(INIT)
    repair: str = setting(REPAIR)
    repair_timing: str = setting(REPAIR_TIMING)
    max_iter: int = setting(MAX_ITER)
    tol: float = setting(TOL)
    restarts: int = setting(RESTARTS)
    batch_size: int | None = setting(BATCH_SIZE)
    metric: str = setting(MEANS_METRIC)
