"""The spec of the linkages: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from cardume.data.added import CLUSTER_COLUMN, AddedColumn
from cardume.errors import InputError
from cardume.methods.hierarchical.settings import HierarchicalSettings, default_linkage
from cardume.methods.spec import Method
from cardume.spelling import spell

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import ReportView
    from cardume.data.graph.edge_list import InputGraph
    from cardume.data.sources import Table
    from cardume.methods.clustering import Clustering, FitContext


_NEW_POINTS = "creates new points, which a graph does not have"


class HierarchicalMethod(Method[HierarchicalSettings]):
    """Hierarchical clustering, which adds a cluster and a leaf of the tree to each row."""

    name = "hierarchical"
    title = "Hierarchy"
    purpose = "a tree of merges, and a cut of it"
    settings_type = HierarchicalSettings
    added: ClassVar = CLUSTER_COLUMN | {"leaf": AddedColumn("int32")}
    takes_edges = True

    def fit(self, table: Table, settings: HierarchicalSettings, context: FitContext) -> Clustering:
        from cardume.methods.hierarchical.fit import fit_hierarchy

        return fit_hierarchy(table, settings, context)

    def fit_graph(
        self, given: InputGraph, settings: HierarchicalSettings, context: FitContext
    ) -> Clustering:
        from cardume.methods.hierarchical.fit import hierarchy_of_graph

        return hierarchy_of_graph(given, settings, context.timer)

    def for_input(self, settings: HierarchicalSettings, has_edges: bool) -> HierarchicalSettings:
        if has_edges and settings.averages_points:
            raise InputError(
                f"{settings.linkage} linkage {_NEW_POINTS}; use {spell('linkage', 'average')}"
            )
        if has_edges and settings.micro_clusters:
            raise InputError(f"{spell('micro_clusters')} runs k-means, which {_NEW_POINTS}")
        return replace(settings, linkage=settings.linkage or default_linkage(has_edges))

    def outcome(self, summary: Mapping[str, Any]) -> str:
        if "micro_clusters" not in summary:
            return ""
        return f", from a tree over {summary['micro_clusters']:,} micro-clusters"

    def bytes_per_row(self, settings: HierarchicalSettings) -> int:
        return 200

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.methods.trees.panels import dendrogram

        return dendrogram(view)
