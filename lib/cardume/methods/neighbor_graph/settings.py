"""The options and settings of the neighbour graph."""

from dataclasses import dataclass, replace

from cardume.errors import InputError
from cardume.options.kinds import one_of
from cardume.options.option import Option
from cardume.options.settings import MetricSettings, setting
from cardume.options.shared import EPS, NEIGHBORS, RECALL, UNWEIGHTED_EDGES
from cardume.spelling import spell

KIND = Option(
    "kind",
    one_of("knn", "mutual-knn", "epsilon", "complete"),
    "join a point to its nearest; to those whose nearest it is among too; to all within eps; or to all",
    "knn",
)
GRAPH_EPS = replace(
    EPS,
    help="the longest edge of an epsilon graph; for places with m, km or mi",
    required=False,
)


@dataclass(frozen=True, kw_only=True)
class NeighborGraphSettings(MetricSettings):
    """The settings of a neighbour graph."""

    kind: str = setting(KIND)
    neighbors: int = setting(NEIGHBORS)
    eps: float | str | None = setting(GRAPH_EPS)
    unweighted: bool = setting(UNWEIGHTED_EDGES)
    recall: float | None = setting(RECALL)

    def check(self) -> None:
        if (self.kind == "epsilon") != (self.eps is not None):
            raise InputError(
                f"{spell('kind', 'epsilon')} and {spell('eps')} go together; give both, or neither"
            )
