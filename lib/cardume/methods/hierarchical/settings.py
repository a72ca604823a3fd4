"""The options and settings of the linkages."""

from dataclasses import dataclass

from cardume.errors import InputError
from cardume.options.kinds import number, one_of, whole_number
from cardume.options.option import Option
from cardume.options.settings import MetricSettings, Settings, setting
from cardume.options.shared import CUT_K, SEED
from cardume.spelling import spell

LINKAGE = Option(
    "linkage",
    one_of("ward", "single", "complete", "average", "divisive"),
    "how far apart two clusters are; divisive splits by 2-means instead; "
    "default: ward, and on a graph, average",
)
HEIGHT = Option(
    "height",
    number(0, 1e300),
    "in place of k, cut the tree above this height; under haversine, metres",
    is_length=True,
)
MICRO_CLUSTERS = Option(
    "micro_clusters",
    whole_number(2),
    "if there are more distinct rows than this, build the tree over this many k-means centres",
)


@dataclass(frozen=True, kw_only=True)
class CutSettings(Settings):
    """Where to cut a tree."""

    k: int | None = setting(CUT_K)
    height: float | None = setting(HEIGHT)

    def check(self) -> None:
        self.require_one_of("k", "height")


@dataclass(frozen=True, kw_only=True)
class HierarchicalSettings(CutSettings, MetricSettings):
    """The settings of a linkage, and of its cut."""

    linkage: str | None = setting(LINKAGE)
    micro_clusters: int | None = setting(MICRO_CLUSTERS)
    seed: int = setting(SEED)

    @property
    def averages_points(self) -> bool:
        """Return whether the linkage takes means of points, which not every metric or input allows."""
        return self.linkage in ("ward", "divisive")

    @property
    def suits_the_globe(self) -> bool:
        return super().suits_the_globe and self.linkage is not None and not self.averages_points

    def check(self) -> None:
        super().check()
        if self.averages_points and not self.distance.has_means:
            raise InputError(
                f"{self.linkage} linkage averages points, which {self.metric} cannot; "
                f"use {spell('linkage', 'average')}"
            )
        if self.micro_clusters and self.linkage in ("single", "divisive"):
            raise InputError(
                f"{self.linkage} linkage takes any number of rows, and no {spell('micro_clusters')}"
            )
        if self.k and self.micro_clusters and self.k > self.micro_clusters:
            raise InputError(f"{spell('k')} must be at most {spell('micro_clusters')}")


def default_linkage(has_edges: bool) -> str:
    """Return the linkage that is used if none is given."""
    return "average" if has_edges else "ward"
