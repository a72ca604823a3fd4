"""The spec of a cut of the spanning tree: what its command, its stage and its report are made from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from cardume.methods.mst.settings import MSTSettings
from cardume.methods.spec import Method

if TYPE_CHECKING:
    from cardume.charts.chart import Panel
    from cardume.charts.view import ReportView
    from cardume.data.graph.edge_list import InputGraph
    from cardume.data.sources import Table
    from cardume.methods.clustering import Clustering, FitContext


class MSTMethod(Method[MSTSettings]):
    """Clustering by a cut of the minimum spanning tree, of points or of a graph."""

    name = "mst"
    title = "Spanning tree"
    purpose = "the exact minimum spanning tree, without its longest edges"
    settings_type = MSTSettings
    takes_edges = True

    def fit(self, table: Table, settings: MSTSettings, context: FitContext) -> Clustering:
        from cardume.methods.mst.fit import fit_mst

        return fit_mst(table, settings, context)

    def fit_graph(
        self, given: InputGraph, settings: MSTSettings, context: FitContext
    ) -> Clustering:
        from cardume.methods.mst.fit import mst_of_graph

        return mst_of_graph(given, settings, context.timer)

    def bytes_per_row(self, settings: MSTSettings) -> int:
        return 200

    def panels(self, view: ReportView) -> Iterable[Panel]:
        from cardume.methods.trees.panels import dendrogram

        return dendrogram(view)
