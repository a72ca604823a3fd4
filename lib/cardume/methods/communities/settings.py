"""The options and settings of community detection."""

from dataclasses import dataclass

from cardume.options.settings import MetricSettings, setting
from cardume.options.shared import NEIGHBORS, RECALL, RESOLUTION, SEED, UNWEIGHTED_EDGES


@dataclass(frozen=True, kw_only=True)
class CommunitiesSettings(MetricSettings):
    """The settings of community detection."""

    resolution: float = setting(RESOLUTION)
    neighbors: int = setting(NEIGHBORS)
    unweighted: bool = setting(UNWEIGHTED_EDGES)
    recall: float | None = setting(RECALL)
    seed: int = setting(SEED)
