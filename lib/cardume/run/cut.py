"""Cuts the tree of an earlier result again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from cardume.data.added import RANK_COLUMNS, with_ranks
from cardume.data.sources import PointSource
from cardume.engine.scope import cache_scope
from cardume.methods.hierarchical.recut import check_cut, cut_again
from cardume.methods.hierarchical.settings import CutSettings
from cardume.methods.hierarchical.spec import HierarchicalMethod
from cardume.methods.trees.dendrogram import Dendrogram
from cardume.progress import Timer
from cardume.run.fit import read_points
from cardume.run.representatives import rank_rows
from cardume.run.result import Result


@dataclass(frozen=True)
class CutRequest:
    """The rows and the tree of a hierarchy, and where to cut it."""

    source: PointSource  # of the earlier result's rows, with their leaves as its ids
    tree: Dendrogram
    settings: CutSettings
    column_prefix: str = ""  # of the earlier result's added columns
    micro_clusters: int | None = None  # how many, if the tree's leaves are those
    representatives: int | None = None  # if the earlier result has them, and they are chosen again
    scale: str = "none"  # of the earlier run

    def __post_init__(self) -> None:
        check_cut(self.tree, self.settings)


@contextmanager
def cut(request: CutRequest, timer: Timer | None = None) -> Iterator[Result]:
    """Read the rows and relabel them. What the run has cached is freed when the block ends."""
    timer, method, prefix = timer or Timer(), HierarchicalMethod(), request.column_prefix
    with cache_scope() as caches:
        table = read_points(request.source, "keep", timer)
        with timer.phase("cut", "cutting the tree"):
            found = cut_again(
                table, request.tree, request.settings, f"{prefix}leaf", f"{prefix}cluster"
            )
        if request.micro_clusters:
            found.statistics["micro_clusters"] = request.micro_clusters
        table = found.table or table
        if count := request.representatives:
            ranked = rank_rows(table, found, request.source, request.scale, count)
            replaced = (*table.replaced, *(prefix + name for name in RANK_COLUMNS))
            table, found = replace(table, replaced=replaced), replace(found, labelled=ranked)
        yield Result(method, table, found, with_ranks(method.added, count), timer, caches)
