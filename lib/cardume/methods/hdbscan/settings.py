"""The options and settings of HDBSCAN."""

from dataclasses import dataclass, replace

from cardume import quantities
from cardume.options.kinds import SWITCH, number, one_of, whole_number, with_unit
from cardume.options.option import Option
from cardume.options.settings import MetricSettings, setting
from cardume.options.shared import EPS, RECALL

MIN_CLUSTER_SIZE = Option("min_cluster_size", whole_number(2), "the fewest rows in a cluster", 5)
CORE_POINTS = Option(
    "min_points",
    whole_number(1, 10_000),
    "a row's core distance reaches this many rows, itself included; default: the least cluster size",
)
SELECTION = Option(
    "selection",
    one_of("eom", "leaf"),
    "choose the most stable clusters, by excess of mass, or the smallest, which are the tree's leaves",
    "eom",
)
SELECTION_EPS = Option(
    "selection_eps",
    replace(
        EPS.kind,
        convert=with_unit(number(0, 1e150), quantities.metres),
        description="a number from 0 to 1e+150, or for places a length such as 250m",
    ),
    "never part two clusters that are closer than this",
    is_length=True,
)
ALLOW_SINGLE_CLUSTER = Option(
    "allow_single_cluster", SWITCH, "let the root of the tree be the only cluster", False
)


@dataclass(frozen=True, kw_only=True)
class HDBSCANSettings(MetricSettings):
    """The settings of HDBSCAN."""

    min_cluster_size: int = setting(MIN_CLUSTER_SIZE)
    min_points: int | None = setting(CORE_POINTS)
    selection: str = setting(SELECTION)
    selection_eps: float | str | None = setting(SELECTION_EPS)
    allow_single_cluster: bool = setting(ALLOW_SINGLE_CLUSTER)
    recall: float | None = setting(RECALL)

    @property
    def selection_length(self) -> float:
        """Return `selection_eps` as a distance under the metric, which is 0 if it is not given."""
        eps = self.selection_eps
        return self.distance.parse_length(eps, SELECTION_EPS.name) if eps else 0.0
