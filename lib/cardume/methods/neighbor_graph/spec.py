"""The spec of the neighbour graph: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from cardume.methods.neighbor_graph.settings import NeighborGraphSettings
from cardume.methods.spec import Method
from cardume.options.inputs import ID

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import ReportView
    from cardume.data.sources import Table
    from cardume.methods.clustering import Clustering, FitContext


class NeighborGraphMethod(Method[NeighborGraphSettings]):
    """The neighbour graph. Its result is an edge list, so it adds no column and finds no cluster."""

    name = "graph"
    title = "Neighbour graph"
    purpose = "the neighbour graph of points, as an edge list"
    settings_type = NeighborGraphSettings
    added: ClassVar = {}
    inputs = (ID,)

    def fit(self, table: Table, settings: NeighborGraphSettings, context: FitContext) -> Clustering:
        from cardume.methods.neighbor_graph.fit import fit_neighbor_graph

        return fit_neighbor_graph(table, settings, context)

    def outcome(self, summary: Mapping[str, Any]) -> str:
        return " for {edges:,} edges and {isolated:,} isolated of {nodes:,} nodes".format(**summary)

    def bytes_per_row(self, settings: NeighborGraphSettings) -> int:
        return 150 + 50 * settings.neighbors

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.methods.neighbor_graph.panels import scales

        return scales(view)
