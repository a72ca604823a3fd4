"""The spec of community detection: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from cardume.methods.communities.settings import CommunitiesSettings
from cardume.methods.spec import Method

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import ReportView
    from cardume.data.graph.edge_list import InputGraph
    from cardume.data.sources import Table
    from cardume.methods.clustering import Clustering, FitContext


class CommunitiesMethod(Method[CommunitiesSettings]):
    """The Leiden algorithm, which takes points or an edge list."""

    name = "communities"
    title = "Communities"
    purpose = "communities of a graph, or topics among embeddings, without a k"
    settings_type = CommunitiesSettings
    takes_edges = True
    headline: ClassVar = {"modularity": "modularity"}

    def fit(self, table: Table, settings: CommunitiesSettings, context: FitContext) -> Clustering:
        from cardume.methods.communities.fit import fit_communities

        return fit_communities(table, settings, context.timer)

    def fit_graph(
        self, given: InputGraph, settings: CommunitiesSettings, context: FitContext
    ) -> Clustering:
        from cardume.methods.communities.fit import communities_of_graph

        return communities_of_graph(given, settings, context.timer)

    def outcome(self, summary: Mapping[str, Any]) -> str:
        return f", modularity {summary['modularity']:.4f}"

    def bytes_per_row(self, settings: CommunitiesSettings) -> int:
        return 300 + 100 * settings.neighbors

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.methods.communities.panels import cohesion

        return cohesion(view)
